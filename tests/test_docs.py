"""Test the README and the manual: their commands run, their links resolve, and the data dictionary is current.

A page's `sh` and `python` blocks run in order, in a directory of `docs_samples` files. A block with `title="NAME"` is
written to that file. A command that ends in `# prints WORDS` must print them. Commands that need a persistent server,
a download or the checkout go in a `console` block, which is not run: its commands and options only have to exist.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from align_helpers import require_model
from docs_samples import write_samples
from markdown_it import MarkdownIt
from resources import require_tagger, require_wordnet

from parcelwalk.cli import cli

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REQUIREMENTS_BY_PAGE = {
    "aligning.md": (require_wordnet, require_model),
    "ontologies.md": (require_wordnet, require_tagger),
}
CONSOLE_ONLY = re.compile(r"\b(make|pip|uv|apt|prefect|python -m|parcelwalk (serve|download))\b")


def find_tokens(page, token_type):
    """Return the Markdown tokens of `page` that have `token_type`, including inline tokens."""
    block_tokens = MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))
    return [token for block in block_tokens for token in (block, *(block.children or ())) if token.type == token_type]


def find_code_blocks(page, *languages):
    return [block for block in find_tokens(page, "fence") if block.info in languages]


def split_command_lines(block):
    return block.content.replace("\\\n", " ").splitlines()


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def sample_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    write_samples(directory)
    return directory


@pytest.fixture
def run_line(sample_directory, tmp_path, monkeypatch, capsys, run_command):
    """A function that runs a shell line in a copy of the samples, without the user's Prefect profile or webhook."""
    monkeypatch.chdir(shutil.copytree(sample_directory, tmp_path / "page"))
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "PARCELWALK_WEBHOOK"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run_shell_line(line):
        arguments_list = shlex.split(line, comments=True)
        assert not CONSOLE_ONLY.search(" ".join(arguments_list)), f"This belongs in a console block: {line}"
        capsys.readouterr()
        match arguments_list:
            case ["cd", directory]:
                monkeypatch.chdir(directory)
            case ["parcelwalk", "demo", *options]:  # small, and with Prefect in a process of its own
                run_command("demo", *options, "--scale", 0.01)
            case ["parcelwalk", *arguments]:
                assert not cli.main(arguments, "parcelwalk", standalone_mode=False), line
            case _:
                subprocess.run(["bash", "-euo", "pipefail", "-c", line], check=True, timeout=120)
        output_words = capsys.readouterr().out.split()
        for word in line.partition("# prints ")[2].replace(",", " ").split():
            assert word in output_words, line

    return run_shell_line


@parametrize_pages([page for page in PAGES if find_code_blocks(page, "sh", "python")])
def test_commands_run(page, run_line):
    for require_resource in REQUIREMENTS_BY_PAGE.get(page.name, ()):
        require_resource()
    namespace = {}
    for block in find_tokens(page, "fence"):
        if title := re.search(r'title="(.+)"', block.info):
            Path(title[1]).write_text(block.content, "utf-8")
        elif block.info == "python":
            exec(compile(block.content, f"{page.name}, from line {block.map[0] + 1}", "exec"), namespace)
        elif block.info == "sh":
            for line in split_command_lines(block):
                run_line(line)


@parametrize_pages(PAGES)
def test_every_code_block_has_a_known_language(page):
    languages = {block.info.partition(" ")[0] for block in find_tokens(page, "fence")}
    assert languages <= {"sh", "python", "console", "text", "csv", "json", "toml", "turtle"}


def find_unknown_arguments(line):
    """Yield the commands and options in `line` that parcelwalk does not define."""
    for call in re.findall(r"(?:^|time |&& |bin/)parcelwalk ([^|;&#]+)", line):
        words, command = shlex.split(call), cli
        while isinstance(command, click.Group) and words and re.fullmatch("[a-z]+", words[0]):
            name = words.pop(0)
            command = command.get_command(click.Context(command), name)
        if command is None:
            yield name
        else:
            known_flags = {name for option in command.get_params(click.Context(command)) for name in option.opts}
            yield from (word for word in words if word.startswith("--") and word.partition("=")[0] not in known_flags)


def test_unknown_command_or_option_is_detected():
    line = "parcelwalk serve --port 0 --host x && parcelwalk ontology learn && parcelwalk ontology ask a --given=b"
    assert list(find_unknown_arguments(line)) == ["--host", "learn"]


@parametrize_pages(PAGES)
def test_commands_that_are_not_run_exist(page):
    command_lines = [line for block in find_code_blocks(page, "console") for line in split_command_lines(block)]
    command_lines += [span.content for span in find_tokens(page, "code_inline")]
    assert [(word, line) for line in command_lines for word in find_unknown_arguments(line)] == []


def get_heading_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    block_tokens = MarkdownIt().parse(page.read_text("utf-8"))
    headings = (
        block_tokens[index + 1].content for index, token in enumerate(block_tokens) if token.type == "heading_open"
    )
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@parametrize_pages(PAGES)
def test_links_resolve(page):
    links = [link.attrs["href"] for link in find_tokens(page, "link_open")]
    links += [image.attrs["src"] for image in find_tokens(page, "image")]

    def is_resolvable(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in get_heading_anchors(target))

    assert [link for link in links if "://" not in link and not is_resolvable(link)] == []


def test_data_dictionary_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "dictionary.py"))
    assert script["PAGE_PATH"].read_text("utf-8") == script["render_page"](), "Run python docs/dictionary.py"
