"""Read class labels from a label column of the input file."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.options import MatchOptions
from parcelwalk.core.records import Side
from parcelwalk.errors import InputError
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.loading import read_table

_SEPARATOR = "\0"
"""Joins a code and its label. Normalized text never contains it."""


def read_column_labels(options: MatchOptions, side: Side) -> dict[str, str]:
    """Return the most frequent label of each class code of `side`. The result is empty without a label column."""
    side_options = options.get_side(side.side)
    if side_options.label_column is None or side.kind == "raster":  # ingest reads the attribute table of a raster
        return {}
    if side.class_column is None:
        raise InputError(
            f"{side.name} has no class column for --{side_options.name}-label. "
            f"Give --{side_options.name}-legend instead."
        )
    file_options = side_options if side_options.data is not None else options.get_side("source")
    data = next(
        candidate for candidate in (side_options.table, file_options.data, options.table) if candidate is not None
    )
    table = read_table(
        data,
        list(dict.fromkeys([side.class_column, side_options.label_column])),
        layer=file_options.layer if side_options.table is None else None,
        encoding=file_options.encoding,
        option_prefix=f"--{file_options.name}-",
    ).table
    pair_counts = Counter[str]()
    for batch in table.to_batches():
        code_and_label = pc.binary_join_element_wise(
            to_codes(batch[0]), to_codes(batch[batch.num_columns - 1]), pa.scalar(_SEPARATOR)
        )
        pair_counts.update(
            {entry["values"]: entry["counts"] for entry in pc.value_counts(code_and_label.drop_null()).to_pylist()}
        )
    ascending_by_count = (
        code_and_label.partition(_SEPARATOR)
        for code_and_label in sorted(
            pair_counts, key=lambda code_and_label: (pair_counts[code_and_label], code_and_label)
        )
    )
    return {code: label for code, _, label in ascending_by_count}
