import inspect
import json
from dataclasses import fields

import click
import numpy as np
import pytest

from parcelwalk import api
from parcelwalk.cli.match import match as match_command
from parcelwalk.core.command_options import ApplyOptions, InspectOptions, SimilarOptions, WorklistOptions
from parcelwalk.core.option_fields import format_flag
from parcelwalk.core.options import MatchOptions
from parcelwalk.core.validation import parse_options
from parcelwalk.errors import InputError
from parcelwalk.operations.config import read_config
from parcelwalk.operations.job import RefreshRequest, create_jobs


def plan_job(directory, text):
    (directory / "parcelwalk.toml").write_text(text)
    return create_jobs(read_config(directory), ["11"], RefreshRequest())[0]


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [("seed", "3", 3), ("overlay", "yes", True), ("source_class", 5, "5"), ("prefix", 11, ("11",))],
)
def test_python_and_config_accept_the_same_value(tmp_path, name, value, expected):
    job = plan_job(tmp_path, f"[provinces.11]\n{name} = {json.dumps(value)}")
    assert vars(job.options)[name] == vars(parse_options(MatchOptions, {name: value}, "match"))[name] == expected


def test_numpy_scalars_are_accepted():
    assert parse_options(MatchOptions, {"seed": np.int64(2), "key": np.int32(4)}, "match") == MatchOptions(
        seed=2, key="4"
    )


@pytest.mark.parametrize(
    ("name", "value"), [("seed", "x"), ("resamples", "5"), ("profile", "mars"), ("f_threshold", "nan")]
)
def test_every_interface_gives_the_same_message(tmp_path, name, value):
    with pytest.raises(InputError) as python_error:
        api.match("a.csv", out=tmp_path / "out", **{name: value})
    with pytest.raises(InputError) as config_error:
        plan_job(tmp_path, f"[provinces.11]\n{name} = '{value}'")
    with pytest.raises(click.UsageError) as command_error:
        match_command.make_context("match", ["--out", "out", format_flag(name), value])
    (message_suffix,) = {
        str(error.value).partition(" cannot be ")[2] for error in (python_error, config_error, command_error)
    }
    assert message_suffix.startswith(repr(value))


@pytest.mark.parametrize(
    ("name", "options_class"),
    [
        ("worklist", WorklistOptions),
        ("apply", ApplyOptions),
        ("inspect", InspectOptions),
        ("ontology_similar", SimilarOptions),
    ],
)
def test_function_defaults_equal_the_declarations(name, options_class):
    parameters = inspect.signature(getattr(api, name)).parameters
    assert [parameters[field.name].default for field in fields(options_class)] == [
        field.default for field in fields(options_class)
    ]


@pytest.mark.parametrize("options", [{"source_layer": "x"}, {"source_crs": 5186}, {"target_key": "b", "key": "id"}])
def test_match_rejects_an_option_without_effect(tmp_path, options):
    path = tmp_path / "a.csv"
    path.write_text("id,a,b\n" + "".join(f"{index},x,y\n" for index in range(20)))
    with pytest.raises(InputError, match=f"{format_flag(next(iter(options)))} .* has no effect"):
        api.match(path, source_class="a", target_class="b", out=tmp_path / "out", **options)


def test_config_rejects_an_unused_option_only_if_the_province_sets_it(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n")
    assert plan_job(tmp_path, "source_layer = 'x'\n[provinces.11]\nsource = 'a.csv'").settings["source_layer"] == "x"
    with pytest.raises(InputError, match="source_layer 'x' has no effect"):
        plan_job(tmp_path, "[provinces.11]\nsource = 'a.csv'\nsource_layer = 'x'")
