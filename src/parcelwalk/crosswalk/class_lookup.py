"""Resolve the class names in an input file to codes: by code, else by label or by an official Korean spelling."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from parcelwalk.core.validation import to_tuple
from parcelwalk.io.read.arrays import map_distinct_values
from parcelwalk.io.read.codes import normalize_codes
from parcelwalk.korea.codes import to_official_codes


def to_strings(values: object) -> list[str]:
    """Convert None, a scalar or a sequence to a list of strings. API callers may pass a code or prefix as a number."""
    return [str(value) for value in to_tuple(values)]


@dataclass(frozen=True)
class Vocabulary:
    """The class codes and labels of the source or the target."""

    codes: Collection[str]
    is_numeric: bool = False
    """Whether `codes` were read from a numeric column, which drops leading zeros."""
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Per code, a mapping from `label` and any other label column to its text."""
    is_named: bool = False
    """Whether `codes` are only raster cell values, so that the labels identify the classes."""
    has_legend: bool = False
    """Whether `labels` covers every valid class, including those absent from the data."""
    unpaired_codes: Collection[str] = ()
    """Classes of the data that are excluded from `codes` because they have no weight."""

    def get_input_name(self, code: str) -> str:
        """Return the identifier of class `code` in the input data: its label if `is_named`, else the code."""
        return self.get_label(code) if self.is_named else code

    def get_label(self, code: str) -> str:
        """Return the label of class `code`, or `code` if it has none."""
        return self.labels.get(code, {}).get("label") or code

    def resolve_codes(self, column: pa.Array | pa.ChunkedArray, *, is_numeric: bool = False) -> pa.Array:
        """Return the class code for each code or unambiguous label in `column`.

        Blank values become null, and unresolved values are unchanged. If `is_numeric`, leading zeros are ignored.
        """
        known_codes = {*self.codes, *self.unpaired_codes, *self.labels}
        codes_by_label = defaultdict(set)
        for code, labels in self.labels.items():
            for label in labels.values():
                codes_by_label[label].add(code)
        code_by_label = {
            label: codes.pop()
            for label, codes in codes_by_label.items()
            if len(codes) == 1 and label not in known_codes
        }
        normalized_codes = normalize_codes(column, known_codes, is_numeric=is_numeric or self.is_numeric)
        return map_distinct_values(
            to_official_codes(normalized_codes, self.labels), lambda code: code_by_label.get(code, code)
        )

    def build_code_mapping(self, names: Sequence[str], *, is_numeric: bool = False) -> dict[str, str]:
        """Map each of `names` to its code by `resolve_codes`. Set `is_numeric` if they come from a numeric column."""
        resolved_codes = self.resolve_codes(pa.array(names, pa.string()), is_numeric=is_numeric).to_pylist()
        return {name: code or name for name, code in zip(names, resolved_codes, strict=True)}
