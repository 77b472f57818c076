"""Read the parcels to classify from a table, a layer or an ingested delivery."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.engine.categories import factorize_texts
from parcelwalk.classify.options import ClassifyOptions
from parcelwalk.classify.parcels import columns
from parcelwalk.core.options import Source
from parcelwalk.core.records import Inputs
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.applicability import create_unused_option_error
from parcelwalk.io.read.arrays import is_numeric_type, to_contiguous_array
from parcelwalk.io.read.codes import normalize_codes, to_codes
from parcelwalk.io.read.loading import read_table
from parcelwalk.io.read.name_lookup import normalize_name
from parcelwalk.io.read.spellings import count_codes, find_spelling_variants, replace_spellings

if TYPE_CHECKING:
    from parcelwalk.classify.model import Model

GEOMETRY_COLUMN = "geometry"
"""The geometry column, which is also the `--feature` value that selects the shape measures."""
CATEGORY_REGION = "category"
KOREAN_NUMERIC_COLUMNS = {"area": "area_m2", "price": "price"}
KOREAN_CATEGORICAL_COLUMNS = ("zoning", "terrain", "form", "road")


@dataclass(kw_only=True)
class Parcels:
    """The columns that classification uses, in input order."""

    name: str
    rows: Array
    classes: tuple[str, ...]
    labels: Array
    """Each parcel's index in `classes`, or −1 if blank."""
    selection: columns.FeatureSelection
    regions: dict[str, pa.Array]
    key: pa.Array | None = None
    geometry: pa.ChunkedArray | None = None
    crs: str | None = None
    uses_shape_measures: bool = True
    coordinates: Array | None = None
    """The x and y that define the cross-validation blocks. If None, blocks are runs of consecutive rows."""
    bands: tuple[str, ...] = ()
    class_names: dict[str, str] = field(default_factory=dict)
    drop_counts: dict[str, int] = field(default_factory=dict)


def _parse_feature_option(features: Sequence[str]) -> tuple[list[str], bool]:
    """Return the column names among `features`, and whether the shape measures are used."""
    column_names = [name for name in features if normalize_name(name) != GEOMETRY_COLUMN]
    return column_names, not features or len(column_names) < len(features)


def read_table_parcels(source: Source, options: ClassifyOptions, model: Model | None) -> Parcels:
    """Read parcels from the table or layer `source`. A saved `model` determines the feature and region columns."""
    label_column, regions = options.label_class, list(options.region)
    features, uses_shape_measures = _parse_feature_option(options.feature)
    if model:
        label_column, features = label_column or model.label_class, list(model.columns)
        regions = [model.evidence.regions[region_index].name for region_index in model.rule_set.used_region_indices]
    if label_column and (
        label_duplicates := [
            name for name in (*features, *regions) if normalize_name(name) == normalize_name(label_column)
        ]
    ):
        raise InputError(f"{label_duplicates[0]} is the label, and cannot be a feature or a region too. Leave it out.")
    required_columns = [*features, *regions, *filter(None, [options.key, options.label_class])]
    reader_options = {"geometry": True, "layer": options.layer, "encoding": options.encoding, "crs": options.crs}
    reads_all_columns = not (model or options.feature)
    requested_columns = [*required_columns, *filter(None, [label_column])]
    loaded = read_table(
        source,
        None if reads_all_columns else list(dict.fromkeys(required_columns)),
        optional=requested_columns,
        option_prefix="--",
        **reader_options,  # type: ignore[arg-type]
    )
    table, name = loaded.table, loaded.name
    geometry = (
        table[GEOMETRY_COLUMN]
        if GEOMETRY_COLUMN in table.column_names and table[GEOMETRY_COLUMN].type == pa.binary()
        else None
    )
    if options.crs and geometry is None:
        raise create_unused_option_error("--crs", options.crs, f"{name} has no geometry")
    attribute_columns = [column for column in table.column_names if column != GEOMETRY_COLUMN]
    if missing_columns := [column for column in required_columns if column not in attribute_columns]:
        raise InputError(
            f"{name}: there is no column {missing_columns[0]!r}. Choose from: {format_names(attribute_columns)}."
        )
    if label_column is None and not model:
        raise InputError(
            f"{name}: name the column with the class in --label-class. Choose from: {format_names(attribute_columns)}."
        )
    if not len(table):
        raise InputError(f"{name}: there are no rows. Export it again.")

    def read_codes(column: str, known_values: Sequence[str] = ()) -> pa.Array:
        needs_normalization = known_values and is_numeric_type(table[column].type)
        column_description = f"{name}: column {column!r}"
        return (
            normalize_codes(table[column], known_values, is_numeric=False)
            if needs_normalization
            else to_codes(table[column], column_label=column_description)
        )

    known_values = {region.name: region.values for region in model.evidence.regions} if model else {}
    recorded = (
        read_codes(label_column, model.rule_set.classes if model else ())
        if label_column and label_column in attribute_columns
        else pa.nulls(len(table), pa.string())
    )
    variants = find_spelling_variants(
        count_codes(recorded), f"{name}: column {label_column!r}", (lambda: model.rule_set.classes) if model else None
    )
    classes, labels = factorize_texts(replace_spellings(recorded, variants))
    if model:
        selection = columns.FeatureSelection()
        for column in features:
            if values := [feature.value for feature in model.features if feature.source == column and feature.value]:
                selection.categorical_columns[column] = read_codes(column, values)
            else:
                selection.numeric_columns[column] = columns.to_float_array(
                    table[column], f"{name}: column {column!r}", loaded.separator
                )
    else:
        candidate_columns = (
            [column for column in attribute_columns if column not in requested_columns]
            if reads_all_columns
            else features
        )
        selection = columns.select_features(
            table.select(candidate_columns), labels, name, loaded.separator, is_requested=not reads_all_columns
        )
    id_columns = [
        column
        for column, reason in selection.exclusions.items()
        if reason == columns.ID_REASON and _can_convert_to_codes(table[column])
    ]
    key = options.key or next(iter(id_columns), None)
    return Parcels(
        name=name,
        rows=np.arange(len(table)) + 1,
        classes=classes,
        labels=labels,
        selection=selection,
        regions={region: read_codes(region, known_values.get(region, ())) for region in regions},
        key=read_codes(key) if key else None,
        geometry=geometry,
        crs=loaded.crs,
        uses_shape_measures=uses_shape_measures,
        drop_counts=loaded.dropped,
    )


def _can_convert_to_codes(column: pa.ChunkedArray) -> bool:
    try:
        to_codes(column)
    except InputError:
        return False
    return True


def list_extra_columns(options: ClassifyOptions) -> list[str]:
    """Return the feature and region columns of `options` that ingest does not keep by default."""
    profile_columns = (
        {*KOREAN_NUMERIC_COLUMNS, *KOREAN_CATEGORICAL_COLUMNS, CATEGORY_REGION} if options.profile else set()
    )
    return [
        name for name in (*_parse_feature_option(options.feature)[0], *options.region) if name not in profile_columns
    ]


def read_ingested_parcels(
    inputs: Inputs, options: ClassifyOptions, *, detected_columns: Sequence[str] = (), separator: str | None = None
) -> Parcels:
    """Read the source's rows from `inputs`, with the target class as a region.

    `detected_columns` are kept columns that were not requested, and become features only if they pass feature
    selection.
    """
    source, (features, uses_shape_measures) = inputs.source, _parse_feature_option(options.feature)
    kept_columns = {normalize_name(name): name for name in source.keep_columns}
    extra_columns = {
        name: kept_columns.get(normalize_name(f"input_{name}")) or kept_columns.get(normalize_name(name))
        for name in (*list_extra_columns(options), *detected_columns)
    }
    if missing_columns := [name for name, column in extra_columns.items() if column is None]:
        raise InputError(
            f"{source.name}: there is no column {missing_columns[0]!r} to classify by. Name one of the source's."
        )
    needed_columns = {
        "row",
        "key",
        "source",
        "target",
        CATEGORY_REGION,
        GEOMETRY_COLUMN,
        *KOREAN_NUMERIC_COLUMNS.values(),
        *KOREAN_CATEGORICAL_COLUMNS,
        *extra_columns.values(),
    }
    with pq.ParquetFile(source.path) as file:
        table = file.read([name for name in file.schema_arrow.names if name in needed_columns])
    classes, labels = factorize_texts(table["source"])
    candidate_columns = [name for name in (detected_columns or features) if name in extra_columns]
    candidates = pa.table({name: table[extra_columns[name]] for name in candidate_columns})
    selection = columns.select_features(candidates, labels, source.name, separator, is_requested=not detected_columns)
    profile_features = [
        name
        for name in (*KOREAN_NUMERIC_COLUMNS, *KOREAN_CATEGORICAL_COLUMNS)
        if options.profile and (name in features or not options.feature)
    ]
    for name in profile_features:
        if name in KOREAN_CATEGORICAL_COLUMNS and name in source.columns:
            selection.categorical_columns[name] = to_contiguous_array(table[name])
        elif KOREAN_NUMERIC_COLUMNS.get(name) in source.columns:
            selection.numeric_columns[name] = columns.to_float_array(table[KOREAN_NUMERIC_COLUMNS[name]], name, None)
    key = to_contiguous_array(table["key"]) if "key" in table.column_names else None
    category = _read_category(table, key, inputs)
    regions = {name: to_codes(table[extra_columns[name]]) for name in options.region if name in extra_columns}
    return Parcels(
        name=source.name,
        rows=table["row"].to_numpy(),
        classes=classes,
        labels=labels,
        selection=selection,
        regions=regions if category is None else {CATEGORY_REGION: category, **regions},
        key=key,
        geometry=table[GEOMETRY_COLUMN] if GEOMETRY_COLUMN in table.column_names else None,
        crs=source.crs,
        uses_shape_measures=uses_shape_measures,
        coordinates=_derive_pnu_coordinates(key) if options.profile and key is not None else None,
        class_names={code: source.labels[code]["label"] for code in classes if code in source.labels},
        drop_counts=source.dropped_counts,
    )


def _read_category(table: pa.Table, key: pa.Array | None, inputs: Inputs) -> pa.Array | None:
    """Return the source's legal category column, or else the target's class joined by `key`, or else None."""
    for name in (CATEGORY_REGION, "target"):
        if name in table.column_names and name not in inputs.source.keep_columns:
            return to_contiguous_array(table[name])
    if inputs.mode != "key" or key is None:
        return None
    with pq.ParquetFile(inputs.target.path) as file:
        target = file.read(["key", "target"]).drop_null()
    return to_contiguous_array(target["target"].take(pc.index_in(key, to_contiguous_array(target["key"]))))


def _derive_pnu_coordinates(pnu: pa.Array) -> Array:
    """Return PNU prefixes as coordinates. They encode village and main lot, so near values are spatially near."""
    prefixes = pc.utf8_slice_codeunits(pnu, 0, 15)
    numbers = pc.if_else(pc.ascii_is_decimal(prefixes), prefixes, "0").fill_null("0").cast(pa.int64()).to_numpy()
    return np.broadcast_to(numbers, (2, len(numbers)))


def read_delivery_parcels(
    source: Source, options: ClassifyOptions, model: Model | None, work_directory: Path
) -> Parcels:
    """Ingest the Korean delivery `source` into `work_directory`, and read its parcels."""
    from parcelwalk.core.options import MatchOptions
    from parcelwalk.ingest.run import ingest_sides

    if model:
        regions = tuple(
            model.evidence.regions[region_index].name for region_index in model.rule_set.used_region_indices
        )
        options = replace(options, profile="korea", feature=(*model.columns, GEOMETRY_COLUMN), region=regions)
    match_options = MatchOptions(
        source=source,
        profile="korea",
        source_class=options.label_class,
        key=options.key,
        source_layer=options.layer,
        source_crs=options.crs,
        source_encoding=options.encoding,
        keep=tuple(list_extra_columns(options)),
    )
    inputs = ingest_sides(match_options, work_directory, include_characteristics=True)
    if options.crs and inputs.source.crs is None:
        raise create_unused_option_error("--crs", options.crs, f"{inputs.source.name} has no geometry")
    return read_ingested_parcels(inputs, options)
