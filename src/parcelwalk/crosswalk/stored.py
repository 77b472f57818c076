"""Load the crosswalk from a result directory of `match` or `align`."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from parcelwalk.core.options import SideName
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.errors import InputError
from parcelwalk.io.write.tables import read_json
from parcelwalk.schemas.match import FORMAT_VERSION


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert errors from reading the result file `path`, which may be edited or truncated, to `InputError`."""
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or was not written by parcelwalk. Regenerate the result.") from error


def _read_json_value(path: Path, key: str) -> Any:
    with translate_read_errors(path):
        return read_json(path)[key]


def resolve_result_directory(result: str | os.PathLike[str]) -> Path:
    """Validate `result` and return its directory. A province directory resolves to its current release."""
    directory = Path(result)
    if (directory / "current.json").is_file():
        directory = directory / "releases" / _read_json_value(directory / "current.json", "release")
    if not all((directory / name).is_file() for name in ("crosswalk.parquet", "summary.json")):
        raise InputError(f"{directory} is not a result: it has no crosswalk.parquet. Pass the --out of match or align.")
    if (version := _read_json_value(directory / "summary.json", "format_version")) > FORMAT_VERSION:
        raise InputError(
            f"{directory}: format_version {version} is newer than the supported {FORMAT_VERSION}. Upgrade parcelwalk."
        )
    return directory


def _read_rows(path: Path) -> list[dict[str, Any]]:
    """Return the rows of the Parquet file `path`, or an empty list if it does not exist."""
    if not path.is_file():
        return []
    with translate_read_errors(path), pq.ParquetFile(path) as file:
        rows: list[dict[str, Any]] = file.read().to_pylist()
    return rows


@dataclass(frozen=True)
class StoredCrosswalk:
    """A stored result's summary, and the rows of its crosswalk (`pairs`), `classes` and `legends` tables."""

    summary: dict[str, Any]
    pairs: list[dict[str, Any]]
    classes: list[dict[str, Any]]
    legends: list[dict[str, Any]]

    @classmethod
    def from_result(cls, result: str | os.PathLike[str]) -> StoredCrosswalk:
        """Load the result directory or province directory `result`."""
        directory = resolve_result_directory(result)
        pairs = _read_rows(directory / "crosswalk.parquet")
        classes = _read_rows(directory / "classes.parquet")
        if not classes:
            label_by_class = {
                (side, row[side]): row.get(f"{side}_label") or row[side]
                for row in [*_read_rows(directory / "candidates.parquet"), *pairs]
                for side in ("source", "target")
            }
            classes = [{"side": side, "code": code, "label": label} for (side, code), label in label_by_class.items()]
        return cls(read_json(directory / "summary.json"), pairs, classes, _read_rows(directory / "legends.parquet"))

    def build_vocabulary(self, side: SideName) -> Vocabulary:
        """Return the class codes and labels of `side`."""
        labels = {
            row["code"]: {name: row[name] for name in ("label", "label_en") if row.get(name)}
            for row in [*self.legends, *self.classes]
            if row["side"] == side
        }
        side_summary = self.summary.get(side)
        codes = {row["code"] for row in self.classes if row["side"] == side}
        return Vocabulary(codes, isinstance(side_summary, dict) and side_summary.get("is_class_numeric", False), labels)

    def get_mapped_classes(self, side: SideName) -> dict[str, list[tuple[str, float]]]:
        """Return the other side's `(code, probability)` pairs per mapped class of `side`, most probable first."""
        other_side = "target" if side == "source" else "source"
        mapped_by_code = defaultdict(list)
        for row in self.pairs:
            mapped_by_code[row[side]].append((row[other_side], row.get(f"{side}_share", row.get("score")) or 0.0))
        return {
            code: sorted(mapped_classes, key=lambda mapping: (-mapping[1], mapping[0]))
            for code, mapped_classes in mapped_by_code.items()
        }
