"""Feature selection for tables: measurements are kept, and ids, codes and copies of the label are excluded."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.classify.engine.arrays import Array, count_pairs
from parcelwalk.classify.engine.hyperparameters import MAX_CLASSES
from parcelwalk.errors import InputError
from parcelwalk.io.read.arrays import is_numeric_type, is_string_type, to_contiguous_array
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.numbers import is_number, parse_numbers

ID_REASON, CODE_REASON, LABEL_COPY_REASON = "an id", "a code", "a copy of the label"
_SAMPLE_SIZE = 20_000
_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ID_WORDS = {
    "id",
    "fid",
    "gid",
    "oid",
    "uid",
    "objectid",
    "geoid",
    "parcelid",
    "uuid",
    "key",
    "pk",
    "index",
    "idx",
    "unnamed",
}
_ID_WORDS |= {"pnu", "bbl", "apn", "pin", "serial", "rowid"}
_ID_SUFFIXES = {"no", "nr", "num", "number", "row"}
"""Words that mark an id only at the end of a name: `lot_no` is an id, and `num_floors` is not."""
_CODE_WORDS = {
    "code",
    "cd",
    "class",
    "type",
    "category",
    "cat",
    "zip",
    "fips",
    "zone",
    "district",
    "tract",
    "ward",
    "label",
}
_CODE_SUFFIXES = {"borough", "boro", "county", "municipality", "commune", "parish", "precinct", "council", "sector"}
_CODE_SUFFIXES |= {"nbhd", "neighborhood", "neighbourhood", "region", "zoning", "landuse", "kind", "group", "status"}
"""Words that mark a code only at the end of a name: `tax_county` is a code, and `county_income` is not."""
_MEASUREMENT_SUFFIXES = {
    "area",
    "size",
    "count",
    "share",
    "price",
    "value",
    "distance",
    "density",
    "length",
    "width",
    "height",
}
"""Final words that override the id and code words: `zone_area` is a measurement."""


@dataclass
class FeatureSelection:
    """The columns selected as features, and the reason for excluding each of the others."""

    numeric_columns: dict[str, Array] = field(default_factory=dict)
    categorical_columns: dict[str, pa.Array] = field(default_factory=dict)
    exclusions: dict[str, str] = field(default_factory=dict)


def _infer_role_from_name(name: str) -> str | None:
    """Return `ID_REASON` or `CODE_REASON` if the column `name` indicates an id or a code, and otherwise None.

    >>> [_infer_role_from_name(name) for name in ("OBJECTID", "lot_no", "NumFloors", "UseCode", "zone_area", "Borough")]
    ['an id', 'an id', None, 'a code', None, 'a code']
    """
    words = [word.lower() for word in _WORD_PATTERN.findall(name)] or [""]
    is_measure = len(words) > 1 and words[-1] == "index" and words[0] not in ("row", "parcel")  # `wetness_index`
    if words[-1] in _MEASUREMENT_SUFFIXES or is_measure:
        return None
    if _ID_WORDS.intersection(words) or words[-1] in _ID_SUFFIXES or words in (["block"], ["lot"]) or "번호" in name:
        return ID_REASON
    is_code = (
        _CODE_WORDS.intersection(words) or words[-1] in _CODE_SUFFIXES or words[-1].endswith("code") or "코드" in name
    )
    return CODE_REASON if is_code else None


def _is_id(values: Array) -> bool:
    """Return True if `values` are integers that enumerate the rows, or long integers with a fixed digit count."""
    valid_values = values[~np.isnan(values)]
    if len(valid_values) < 10 or (valid_values % 1).any():
        return False
    distinct_values, minimum, maximum = np.unique(valid_values), valid_values.min(), valid_values.max()
    is_unique = len(distinct_values) >= 0.98 * len(valid_values)
    has_fixed_length = minimum > 0 and len(f"{minimum:.0f}") == len(f"{maximum:.0f}")
    is_sequence = maximum - minimum < 1.5 * len(distinct_values) or bool((np.diff(valid_values) > 0).all())
    return bool(
        (is_unique and is_sequence)
        or (has_fixed_length and minimum >= 1e5 and (minimum >= 1e9 or is_unique) and (valid_values % 10).any())
    )


def _is_label_copy(values: Array, is_blank: Array, labels: Array) -> bool:
    """Return True if a few frequent `values` nearly determine `labels`, as a recoded or finer label column does."""
    is_labelled = labels >= 0
    is_complete = is_labelled & ~is_blank
    if is_complete.sum() < 10 or labels.max() >= MAX_CLASSES:
        return False
    value_codes = np.unique(values[is_complete], return_inverse=True)[1]
    label_codes = np.unique(labels[is_complete], return_inverse=True)[1]
    counts = count_pairs(value_codes, label_codes, (int(value_codes.max()) + 1, int(label_codes.max()) + 1))
    repeated_counts = counts[counts.sum(1) > 1]
    baseline_errors = repeated_counts.sum() - repeated_counts.sum(0).max(initial=0)
    if not baseline_errors or repeated_counts.sum() - repeated_counts.max(1).sum() > 0.1 * baseline_errors:
        return False
    is_concentrated = np.sort(counts.sum(1))[-3 * counts.shape[1] :].sum() >= 0.7 * counts.sum()
    is_blank_with_label = (~is_labelled).any() and is_blank[~is_labelled].mean() > 0.9 > is_blank[is_labelled].mean()
    return bool(is_concentrated or is_blank_with_label)


def is_mostly_numeric(column: pa.Array | pa.ChunkedArray) -> bool:
    """Return True if `column` has a numeric or boolean type, or is text of which at least 90% parses as numbers."""
    if is_numeric_type(column.type) or pa.types.is_boolean(column.type):
        return True
    values = to_contiguous_array(column.drop_null().slice(0, 500))
    if not is_string_type(values.type):
        return False
    texts = [text for text in values.to_pylist() if text.lower() not in ("", "-", "na", "n/a", "nan", "null")]
    return bool(texts) and sum(map(is_number, texts)) >= 0.9 * len(texts)


def to_float_array(column: pa.Array | pa.ChunkedArray, column_description: str, separator: str | None) -> Array:
    """Convert `column` to floats, with NaN for nulls and infinities. `column_description` is used in errors."""
    column = column.cast(pa.int8()) if pa.types.is_boolean(column.type) else column
    values = parse_numbers(column, column_description, separator=separator).to_numpy(zero_copy_only=False)
    return np.where(abs(values) < 1e30, values, np.nan)


def _has_leading_zeros(column: pa.Array) -> bool:
    return is_string_type(column.type) and bool(pc.match_substring_regex(column, r"^0\d").true_count)


def select_features(
    table: pa.Table, labels: Array, file_name: str, separator: str | None, *, is_requested: bool
) -> FeatureSelection:
    """Classify each column of `table` as a numeric feature, a categorical feature or excluded.

    If `is_requested`, the user named the columns: text and code columns become categorical features, and a column that
    would be excluded raises `InputError`. `labels` is each row's class index, or −1.
    """
    selection, sample_indices = FeatureSelection(), np.arange(0, len(table), len(table) // _SAMPLE_SIZE + 1)
    for name, column in zip(table.column_names, table.columns, strict=True):
        column_description = f"{file_name}: column {name!r}"
        sample = to_contiguous_array(column.take(sample_indices))
        reason = _infer_role_from_name(name)
        is_numeric_column = is_mostly_numeric(sample) and not _has_leading_zeros(sample)
        if is_numeric_column and reason is None:
            try:
                values = to_float_array(column, column_description, separator)
            except InputError as error:
                if is_requested:
                    raise
                selection.exclusions[name] = f"unreadable: {error}"
                continue
            is_copy = _is_label_copy(values[sample_indices], np.isnan(values[sample_indices]), labels[sample_indices])
            reason = LABEL_COPY_REASON if is_copy else ID_REASON if _is_id(values[:_SAMPLE_SIZE]) else None
            if reason is None:
                selection.numeric_columns[name] = values
                continue
        elif is_requested:
            codes = (
                to_codes(sample, column_label=column_description).dictionary_encode().indices.fill_null(-1).to_numpy()
            )
            is_id = codes.max(initial=0) >= max(len(codes) / 2, 10)
            reason = (
                ID_REASON
                if is_id
                else LABEL_COPY_REASON
                if _is_label_copy(codes, codes < 0, labels[sample_indices])
                else None
            )
            if reason is None and is_numeric_column and _infer_role_from_name(name) == ID_REASON:
                selection.numeric_columns[name] = to_float_array(column, column_description, separator)
                continue
            if reason is None:
                selection.categorical_columns[name] = to_codes(column, column_label=column_description)
                continue
        if is_requested:
            raise InputError(
                f"{column_description} is {reason}, and cannot be a feature. Leave it out, or pass it as a --region."
            )
        selection.exclusions[name] = reason or (CODE_REASON if is_mostly_numeric(sample) else "not a number")
    return selection
