"""Test the conventions shared by every command and its Python function, and run the doctests."""

import ast
import doctest
import importlib
import inspect
import os
from pathlib import Path

import click
import pytest

import parcelwalk
from parcelwalk import api
from parcelwalk.cli import cli

PACKAGE_DIRECTORY = Path(parcelwalk.__file__).parent


def iter_commands(group=cli, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from (
            iter_commands(command, f"{name}_") if isinstance(command, click.Group) else [(prefix + name, command)]
        )


COMMANDS = dict(iter_commands())
CLI_ONLY_FLAGS = {"--json", "--set"}


def get_options(name):
    return [option for option in COMMANDS[name].params if isinstance(option, click.Option)]


def test_each_command_has_a_function():
    assert sorted(COMMANDS) == dir(api)


def test_type_checkers_see_every_api_function():
    tree = ast.parse(inspect.getsource(api))
    modules = {node.names[0].asname: node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert {name: modules.get(name) for name in dir(api)} == {name: getattr(api, name).__module__ for name in dir(api)}


def test_init_template_equals_the_top_level_prefect_yaml():
    (template_path,) = PACKAGE_DIRECTORY.rglob("prefect.yaml")
    assert template_path.read_text("utf-8") == (Path(__file__).parents[1] / "prefect.yaml").read_text("utf-8")


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_is_a_keyword_of_the_function(name):
    keywords = inspect.signature(getattr(api, name)).parameters
    expected_keywords = [option.name for option in get_options(name) if option.opts[0] not in CLI_ONLY_FLAGS]
    assert [keyword for keyword in expected_keywords if keyword not in keywords] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_has_help_text(name):
    assert [option.name for option in get_options(name) if not option.help] == []
    assert [option.name for option in get_options(name) if option.multiple and "Repeatable." not in option.help] == []


def find_doctest_modules():
    for directory, _, names in os.walk(PACKAGE_DIRECTORY, followlinks=True):
        for path in (Path(directory, name) for name in sorted(names) if name.endswith(".py")):
            if ">>> " in path.read_text("utf-8"):
                yield ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts)


@pytest.mark.parametrize("name", sorted(find_doctest_modules()))
def test_doctests_pass(name):
    assert doctest.testmod(importlib.import_module(name)).failed == 0
