"""Detect the input type of `ontology build`, validate the options for it, and dispatch to its reader."""

import re
from collections.abc import Sequence
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Literal

from parcelwalk.core.option_fields import format_flag
from parcelwalk.core.options import Source
from parcelwalk.errors import InputError
from parcelwalk.io.read import encodings
from parcelwalk.io.read.applicability import create_unused_option_error, reject_unused_reader_options
from parcelwalk.io.read.base import ReadOptions
from parcelwalk.semantics.ontology.legend_adapter import is_ontology
from parcelwalk.semantics.ontology.match_results import is_match_result, read_match_ontology
from parcelwalk.semantics.ontology.model import Ontology
from parcelwalk.semantics.ontology.options import BuildOptions
from parcelwalk.semantics.ontology.permission_values import MarkParser
from parcelwalk.semantics.ontology.store import open_ontology
from parcelwalk.semantics.ontology.tables import read_table_ontology
from parcelwalk.semantics.ontology.texts import read_text_ontology

MAX_TEXT_BYTES = 5_000_000

_MARKDOWN_SUFFIXES = {".md", ".markdown"}
_UNSUPPORTED_SUFFIXES = {".pdf", ".doc", ".docx", ".odt", ".rtf", ".hwp", ".hwpx", ".html", ".htm"}


def _read_text(path: Path, encoding: str | None = None) -> str:
    """Decode the file `path` with `encoding`, or with the detected encoding if that is None."""
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise InputError(
            f"{path.name}: it has {size / 1e6:,.1f} MB of text, and the limit is {MAX_TEXT_BYTES / 1e6:g} MB. "
            "Use only the chapters that contain the rules."
        )
    content, request = path.read_bytes(), ReadOptions(encoding=encoding, option_prefix="--")
    detected_encoding = (
        encodings.resolve_encoding(encoding, path.name)
        if encoding
        else encodings.detect_unicode_signature(content[:4096])
    )
    detected_encoding = detected_encoding or encodings.detect_encoding(
        encodings.sample_words([content]), path.name, request
    )
    try:
        return content.decode(detected_encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise encodings.build_decode_error(
            path.name, detected_encoding, content[max(error.start - 20, 0) : error.end + 20], request
        ) from None


def _is_delimited(path: Path) -> bool:
    """Return True if `path` is not prose and at least 80% of its first lines have the same nonzero separator count."""
    with path.open("rb") as file:
        head = file.read(1 << 14)
    lines = [
        line
        for line in head.decode(encodings.detect_unicode_signature(head) or "latin-1", "ignore").splitlines()
        if line.strip()
    ]
    lines = lines[:-1] if len(head) == 1 << 14 else lines
    is_prose = any(re.search(r"[a-z]{3}[.!?]\s*$", line) for line in lines[:3])
    separator_counts = ([line.count(separator) for line in lines] for separator in "\t,;|")
    return (
        len(lines) > 1
        and not is_prose
        and any(
            line_counts[0] and line_counts.count(line_counts[0]) >= 0.8 * len(line_counts)
            for line_counts in separator_counts
        )
    )


def _detect_input_kind(source: Source) -> Literal["text", "table", "match", "turtle"]:
    if not isinstance(source, str | PathLike):
        return "table"
    path, suffix = Path(source), Path(source).suffix.lower()
    if path.is_dir():
        if not is_ontology(path) and not is_match_result(path):
            raise InputError(f"{path}: the directory is not a result of `match`. Pass a result, a text or a table.")
        return "turtle" if is_ontology(path) else "match"
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Pass a text, a table, or a result of `match`.")
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path.name}: {suffix} files are not supported. Save it as plain text or Markdown.")
    if suffix == ".ttl":
        return "turtle"
    return (
        "text"
        if suffix in _MARKDOWN_SUFFIXES or (suffix in {"", ".txt", ".text"} and not _is_delimited(path))
        else "table"
    )


def _parse_terms(file_or_list: str | Path, option_name: str) -> list[str]:
    """Return the terms in `file_or_list`, which is a file path or a comma-separated list."""
    if isinstance(file_or_list, Path) or (re.search(r"[/\\]|\.(txt|csv)$", file_or_list) and "," not in file_or_list):
        if not Path(file_or_list).is_file():
            raise InputError(
                f"{file_or_list}: there is no such file. Pass {option_name} a file or a comma-separated list."
            )
        file_or_list = re.sub(r"(?m)^#.*", "", _read_text(Path(file_or_list)))
    if not any(words := [word.strip(' \t\r"') for word in re.split(r"[,\n]", file_or_list)]):
        raise InputError(f"{option_name} is empty. List at least one term, or omit the option.")
    return list(filter(None, words))


def _parse_marks(conditional_probability: float, assignments: Sequence[str]) -> MarkParser:
    try:
        custom_marks = {
            mark.strip(): float(number) for mark, number in (assignment.rsplit("=", 1) for assignment in assignments)
        }
    except ValueError:
        raise InputError(f"--mark cannot be {', '.join(assignments)!r}. Use MARK=PROBABILITY, as in SP=0.5.") from None
    for number in custom_marks.values():
        if not 0 <= number <= 1:
            raise InputError(f"--mark has the value {number:g}. Use a probability from 0 to 1.")
    return MarkParser(conditional_probability, custom_marks)


def _reject_inapplicable_options(options: BuildOptions, input_kind: str) -> None:
    """Raise `InputError` if an option is set that has no effect on `input_kind`."""
    for option_field in fields(options):
        value, applicable_kinds = getattr(options, option_field.name), option_field.metadata["inputs"]
        if input_kind not in applicable_kinds and (hasattr(value, "columns") or value != option_field.default):
            raise InputError(
                f"{format_flag(option_field.name)} is for a {applicable_kinds[0]}, and the input "
                f"was read as a {input_kind}. Omit the option."
            )


def read_ontology(source: Source, options: BuildOptions) -> Ontology:
    """Read an ontology from `source`: a text, a table, a match result or a Turtle file."""
    _reject_inapplicable_options(options, input_kind := _detect_input_kind(source))
    if input_kind == "table":
        reject_unused_reader_options(source, layer=options.layer, encoding=options.encoding)
        marks = _parse_marks(options.conditional, options.mark)
        ontology = read_table_ontology(
            source, mark_parser=marks, rows=options.rows, layer=options.layer, encoding=options.encoding
        )
        if options.conditional != BuildOptions.conditional and all(
            link.probability != options.conditional for link in ontology.links
        ):
            raise create_unused_option_error(
                "--conditional", options.conditional, f"{ontology.name} has no conditional use"
            )
        return ontology
    path = Path(source)
    if input_kind == "match":
        return read_match_ontology(path, {"source": options.source_legend, "target": options.target_legend})
    if input_kind == "turtle":
        return open_ontology(path)
    entities = [term for value in options.entities for term in _parse_terms(value, "--entities")]
    actions = [term for value in options.actions for term in _parse_terms(value, "--actions")]
    text, is_markdown = _read_text(path, options.encoding), path.suffix.lower() in _MARKDOWN_SUFFIXES
    return read_text_ontology(text, path.name, {"n": entities, "v": actions}, options, is_markdown=is_markdown)
