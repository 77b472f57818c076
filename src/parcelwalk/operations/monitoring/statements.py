"""Execution of a user's SQL script, with its output paths checked so that it cannot modify a release."""

import re
from collections.abc import Iterator
from pathlib import Path

import duckdb

from parcelwalk.errors import InputError
from parcelwalk.io import database
from parcelwalk.io.write.staging import stage_file
from parcelwalk.operations.config import Config

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|\w+|\S""")
_DIRECTORY_OPTIONS = {"partition_by", "per_thread_output", "file_size_bytes", "row_groups_per_file"}
_PATH_STATEMENTS = {"attach", "export", "set", "pragma", "call"}


def _tokenize_script(script: str) -> list[re.Match[str]]:
    """Return DuckDB's tokens of `script`, without comments. DuckDB reports their offsets in bytes."""
    encoded, tokens, byte_offset, offset = script.encode(), [], 0, 0
    for start, _ in duckdb.tokenize(script):
        offset, byte_offset = offset + len(encoded[byte_offset:start].decode()), start
        if token := _TOKEN.match(script, offset):
            tokens.append(token)
    return tokens


def has_copy_statement(script: str) -> bool:
    """Return whether `script` has the keyword COPY outside its strings and comments."""
    return any(token[0].lower() == "copy" for token in _tokenize_script(script))


def _split_statements(script: str) -> Iterator[str]:
    start = None
    for token in _tokenize_script(script):
        if token[0] != ";":
            start = token.start() if start is None else start
        elif start is not None:
            yield script[start : token.start()]
            start = None
    if start is not None:
        yield script[start:]


def _parse_path(literal: str) -> Path:
    """Return the absolute path that the quoted SQL `literal` names."""
    text = literal[1:-1].replace(literal[0] * 2, literal[0])
    return Path(re.sub(r"^file:(//(localhost)?)?", "", text)).expanduser().absolute()


def _check_output_path(path: Path, config: Config) -> None:
    """Raise `InputError` if `path` is in or above a province's directory, or in any workspace's releases."""
    resolved = path.resolve()
    province_directories = [config.get_province_directory(code) for code in config.provinces]
    protected = [
        directory.resolve()
        for province_directory in province_directories
        for directory in (province_directory.path, province_directory.releases_directory)
    ]
    if any(resolved.is_relative_to(directory) or directory.is_relative_to(resolved) for directory in protected) or any(
        parent.name == "releases" and (parent.parent / "current.json").exists()
        for parent in (resolved, *resolved.parents)
    ):
        raise InputError(f"Writing to {path} could modify a published release. Choose a path outside the workspace.")


def _find_copy_target(tokens: list[re.Match[str]]) -> int | None:
    """Return the index of the token after TO in `COPY ... TO`, or None for any other statement."""
    depth, is_copy = 0, False
    for index, token in enumerate(tokens[:-1]):
        word = token[0].lower()
        depth += (word == "(") - (word == ")")
        is_copy |= word == "copy" and not depth
        if is_copy and word == "to" and not depth:
            return index + 1
    return None


def _execute_statement(
    connection: database.Connection, statement: str, config: Config
) -> duckdb.DuckDBPyRelation | None:
    tokens = _tokenize_script(statement)
    words = [token[0].lower() for token in tokens]
    if (index := _find_copy_target(tokens)) is None:
        if words[0] in _PATH_STATEMENTS or "export" in words[:3]:
            for token in tokens:
                if token[0][0] == "'" and len(token[0]) > 2:
                    _check_output_path(_parse_path(token[0]), config)
        return connection.sql(statement)
    target, options = tokens[index], [word.strip('"') for word in words[index + 1 :]]
    if words[0] != "copy" or target[0][0] not in "'\"":
        raise InputError("COPY must start its statement and have a quoted path, as in: copy mismatches to 'out.csv'.")
    if "filename_pattern" in options and any(".." in word or "/" in word for word in options):
        raise InputError("FILENAME_PATTERN contains a directory. Give the directory after TO.")
    path = _parse_path(target[0])
    _check_output_path(path, config)

    def copy_rows(output_path: Path) -> duckdb.DuckDBPyRelation:
        literal = duckdb.ConstantExpression(str(output_path))
        rewritten = f"{statement[: target.start()]}{literal}{statement[target.end() :]}"
        return connection.from_arrow(connection.execute(rewritten).to_arrow_table())

    if _DIRECTORY_OPTIONS.intersection(options) or path.is_relative_to("/dev") or path.is_fifo():
        return copy_rows(path)
    with stage_file(path) as staged_path:
        return copy_rows(staged_path)


def execute_script(connection: database.Connection, script: str, config: Config) -> duckdb.DuckDBPyRelation | None:
    """Execute each statement of `script`, and return the last one's rows. COPY returns its row count."""
    connection.extract_statements(script)  # Raise any syntax error before a statement writes a file.
    rows = None
    for statement in _split_statements(script):
        rows = _execute_statement(connection, statement, config)
    return rows
