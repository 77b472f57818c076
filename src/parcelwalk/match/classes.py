"""Count the classes of each side, and label them from its legend."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.options import MatchOptions, SideName, Source
from parcelwalk.core.records import Inputs, Side, Tabulation
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.ingest.views import create_rows_view
from parcelwalk.io import database
from parcelwalk.io.write.tables import read_parquet, write_parquet
from parcelwalk.korea.codes import load_land_categories, load_land_use_groups
from parcelwalk.match.labels import read_column_labels
from parcelwalk.schemas.match import CLASS_COUNTS, CLASSES, CROSSTAB, LEGENDS
from parcelwalk.semantics.legends.read import read_legend


def _count_rows_by_class(connection: database.Connection, side: Side) -> dict[str | None, int]:
    if side.kind == "raster":
        return {}
    create_rows_view(connection, "side_rows", [side.path])
    return dict(database.execute_query(connection, "match/class_counts", side=side.side).fetchall())


def _apply_legend(side: Side, legend_source: Source | None, codes: set[str]) -> Side:
    """Return `side` with the labels and parents of `legend_source` added, normalizing its codes to match `codes`."""
    if legend_source is None:
        return side
    legend = read_legend(legend_source)
    known_classes = Vocabulary(codes | set(side.labels), side.is_class_numeric)
    normalized_codes = list(known_classes.build_code_mapping(legend.codes, is_numeric=legend.is_code_numeric).values())
    if side.kind == "raster" and side.is_class_numeric:  # cell values are not read yet, but are integers
        normalized_codes = [str(int(code)) if code.isdecimal() else code for code in normalized_codes]
    labels = {
        code: {**side.labels.get(code, {}), "label": label}
        for code, label in zip(normalized_codes, legend.labels, strict=True)
    }
    for code, label in zip(normalized_codes, legend.labels_en, strict=False):
        if label:
            labels[code]["label_en"] = label
    parents = {
        code: normalized_codes[parent_indices[0]]
        for code, parent_indices in zip(normalized_codes, legend.parents, strict=True)
        if parent_indices
    }
    return replace(side, labels=side.labels | labels, parents=side.parents | parents)


def _apply_column_labels(side: Side, options: MatchOptions, codes: set[str]) -> Side:
    """Return `side` with labels from its label column, if any. A code without a label is labelled with itself."""
    if not (labels_by_code := read_column_labels(options, side)):
        return side
    normalized_codes = Vocabulary(codes, side.is_class_numeric).build_code_mapping(list(labels_by_code))
    labels = dict(zip(codes, codes, strict=True)) | {
        normalized_codes[code]: label for code, label in labels_by_code.items()
    }
    return replace(side, labels={code: {"label": labels[code]} for code in sorted(codes)})


def label_classes(inputs: Inputs, options: MatchOptions, work_directory: Path) -> Inputs:
    """Write the row count of each class to `census.parquet` in `work_directory`.

    Return `inputs` with labels from the label columns and legends that `options` names.
    """
    sides, rows = {}, []
    with database.connect() as connection:
        counts_by_side = [(side, _count_rows_by_class(connection, side)) for side in (inputs.source, inputs.target)]
    for side, counts in counts_by_side:
        codes = {code for code in counts if code}
        labelled_side = _apply_legend(
            _apply_column_labels(side, options, codes), options.get_side(side.side).legend, codes
        )
        sides[side.side] = labelled_side
        for code, count in counts.items():
            rows.append(
                (side.side, code, count, code in labelled_side.labels if code and labelled_side.labels else None)
            )
    write_parquet(work_directory, CLASS_COUNTS, CLASS_COUNTS.transpose_rows(rows))
    return replace(inputs, source=sides["source"], target=sides["target"])


def _read_class_counts(work_directory: Path, side: SideName) -> dict[str, int]:
    rows = read_parquet(work_directory, CLASS_COUNTS).to_pylist()
    return {row["code"]: row["rows"] for row in rows if row["side"] == side and row["code"] is not None}


def read_class_counts(tabulation: Tabulation, side: SideName) -> dict[str, int]:
    """Return the row count of each non-null class code of `side`."""
    return _read_class_counts(tabulation.work_directory, side)


def _build_vocabulary(side: Side, codes: set[str], options: MatchOptions) -> Vocabulary:
    """Return the vocabulary of a side whose data has `codes`.

    The legend is complete if it is a file in `options` or an official list. Labels from the data itself are not.
    """
    has_legend = options.get_side(side.side).legend is not None
    is_official = any(
        official.labels.keys() <= side.labels.keys() for official in (load_land_use_groups(), load_land_categories())
    )
    return Vocabulary(codes, side.is_class_numeric, side.labels, "is_named" in side.metadata, has_legend or is_official)


def read_ingested_vocabulary(side: Side, options: MatchOptions, work_directory: Path) -> Vocabulary:
    """Return a side's vocabulary before tabulation. A raster has no `codes` yet."""
    return _build_vocabulary(side, set(_read_class_counts(work_directory, side.side)), options)


def read_vocabulary(
    tabulation: Tabulation, side_name: SideName, options: MatchOptions, *, paired_only: bool = False
) -> Vocabulary:
    """Return the vocabulary of the side `side_name`.

    Its `codes` are those in the cross-tabulation. Classes that occur in no pair are added to them or, if `paired_only`,
    listed separately as `unpaired_codes`.
    """
    side: Side = getattr(tabulation.inputs, side_name)
    codes = set(pc.unique(read_parquet(tabulation.work_directory, CROSSTAB)[side_name]).to_pylist())
    unpaired_codes = read_class_counts(tabulation, side_name).keys() - codes
    if paired_only:
        return replace(_build_vocabulary(side, codes, options), unpaired_codes=unpaired_codes)
    return _build_vocabulary(side, codes | unpaired_codes, options)


def complete_classes(tabulation: Tabulation, output_directory: Path) -> None:
    """Append the zero-weight classes, with a null group, to `classes.parquet`, and write `legends.parquet`."""
    classes = read_parquet(output_directory, CLASSES)
    existing_classes = set(zip(classes["side"].to_pylist(), classes["code"].to_pylist(), strict=True))
    zero_weight_rows, legend_rows = [], []
    for side in (tabulation.inputs.source, tabulation.inputs.target):
        for code in read_class_counts(tabulation, side.side):
            if (side.side, code) not in existing_classes:
                zero_weight_rows.append(
                    {"side": side.side, "code": code, "label": code, "weight": 0.0, **side.labels.get(code, {})}
                )
        legend_rows += [
            (side.side, code, labels["label"], side.parents.get(code)) for code, labels in side.labels.items()
        ]
    if zero_weight_rows:
        write_parquet(
            output_directory,
            CLASSES,
            pa.concat_tables([classes, pa.Table.from_pylist(zero_weight_rows, classes.schema)]),
        )
    if legend_rows:
        write_parquet(output_directory, LEGENDS, LEGENDS.transpose_rows(legend_rows))


def load_legend_codes(options: MatchOptions, side: SideName) -> list[str]:
    """Return the codes of the legend that `options` gives for `side`, or an empty list."""
    legend = options.get_side(side).legend
    return [] if legend is None else list(read_legend(legend).codes)
