"""Write the parcels that are listed to `mismatches.parquet`."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from parcelwalk.core.records import Inputs, Mode, RowCounts, Side, Tabulation
from parcelwalk.ingest.views import create_rows_view
from parcelwalk.io import database
from parcelwalk.io.write.layers import build_geoparquet_metadata
from parcelwalk.schemas.match import MISMATCHES

_BATCH_ROWS = 100_000
_MAX_GEOS_GEOMETRIES = 50_000
_PAIR_COLUMNS = ("source", "target", "source_label", "target_label", "expected")
_MERGED_PARCEL_SCHEMA = pa.schema(
    {"row": pa.int64(), "source": pa.string(), "target": pa.string(), "area_m2": pa.float64(), "geometry": pa.binary()}
)


def get_geometry_side(inputs: Inputs) -> Side | None:
    """Return the side whose geometries the worklist shows: the source, or else a target that is joined by id."""
    sides = (inputs.source, inputs.target) if inputs.mode == "key" else (inputs.source,)
    return next((side for side in sides if "geometry" in side.columns), None)


def attach_district_names(connection: database.Connection, inputs: Inputs) -> None:
    """Register the view `district_names` on `connection`."""
    names = {"district": list(inputs.districts), "district_name": list(inputs.districts.values())}
    connection.register("district_names", pa.table(names, schema=pa.schema(dict.fromkeys(names, pa.string()))))


def _union_geometries(geometries: list[bytes] | None) -> bytes | None:
    if not geometries or len(geometries) == 1:
        return geometries[0] if geometries else None
    import shapely

    pieces = shapely.make_valid(shapely.from_wkb(geometries, on_invalid="fix"), method="structure")
    return bytes(shapely.to_wkb(shapely.union_all(pieces), flavor="iso"))


def _merge_parcel_rows(connection: database.Connection, side: Side, row_counts: RowCounts, mode: Mode) -> pa.Table:
    """Return the geometry and area of each listed parcel that `side` delivers as several rows."""
    has_repeats = row_counts.used_count + row_counts.dropped_counts.get("repeated row", 0) > row_counts.matched_size
    if mode == "overlay" or not has_repeats or not {"geometry", "area_m2"} & {*side.columns}:
        return _MERGED_PARCEL_SCHEMA.empty_table()
    connection.table(f"{side.side}_rows").create_view("side_rows")
    merged = database.execute_query(
        connection, "review/merged_parcels", is_source=side.side == "source"
    ).to_arrow_table()
    return pa.table(
        [*merged.columns[:-1], [_union_geometries(geometries) for geometries in merged["geometries"].to_pylist()]],
        schema=_MERGED_PARCEL_SCHEMA,
    )


def _attach_sides(connection: database.Connection, tabulation: Tabulation, geometry_side: Side | None) -> None:
    inputs = tabulation.inputs
    source, target = inputs.source, inputs.target
    has_target_area = inputs.mode == "key" and "area_m2" in target.columns
    if (
        inputs.mode != "single"
        and target.kind != "raster"
        and (target.keep_columns or has_target_area or geometry_side is target)
    ):
        create_rows_view(connection, "all_target_rows", [target.path], target.keep_columns)
        rows = connection.table("all_target_rows")
    else:
        rows = connection.table("source_rows").limit(0).project("* replace (null as kept)")
    # In an overlay the target is another feature, whose area is not this parcel's.
    rows.project("*" if has_target_area else "* replace (null::double as area_m2)").create_view("target_rows")
    for side, row_counts in ((source, tabulation.pairing.source), (target, tabulation.pairing.target)):
        connection.register(f"{side.side}_merged", _merge_parcel_rows(connection, side, row_counts, inputs.mode))


def _compute_areas_m2(geometries: pa.ChunkedArray, side: Side | None) -> pa.Array:
    if side is None or side.crs is None or side.kind == "points":
        return pa.nulls(len(geometries), pa.float64())
    from parcelwalk.geometry.projection import compute_areas_m2

    areas = compute_areas_m2(geometries.combine_chunks(), side.crs, use_kernels=side.read_count > _MAX_GEOS_GEOMETRIES)
    return pa.array(areas.round(2), pa.float64(), from_pandas=True)


def _build_output_table(
    batch: pa.RecordBatch, listed_pairs: pa.Table, inputs: Inputs, geometry_side: Side | None
) -> pa.Table:
    """Return the declared columns, then the `--keep` columns. One whose name is in use is prefixed with its side."""
    excluded_names = {"pair_row", "detail", "source_kept", "target_kept", "geometry"}
    if "district" not in inputs.source.columns:
        excluded_names |= {"district", "district_name"}
    if inputs.mode != "overlay":
        excluded_names.add("share")
    columns = {name: batch[name] for name in batch.schema.names if name not in excluded_names}
    columns |= {name: listed_pairs[name].take(batch["pair_row"]) for name in (*_PAIR_COLUMNS, "reason")}
    columns["reason"] = pc.binary_join_element_wise(columns["reason"], batch["detail"], "")
    used_names = {column.name for column in MISMATCHES.columns}
    for side in ("source", "target"):
        kept_columns = batch[f"{side}_kept"]
        for field in kept_columns.type if pa.types.is_struct(kept_columns.type) else ():
            name = field.name
            while name.lower() in used_names:
                name = f"{side}_{name}"
            used_names.add(name.lower())
            columns[name] = kept_columns.field(field.name)
    table = MISMATCHES.to_arrow(columns)
    return table.append_column("geometry", batch["geometry"].cast(pa.binary())) if geometry_side else table


def write_mismatches(
    connection: database.Connection, tabulation: Tabulation, listed_pairs: pa.Table, path: Path
) -> None:
    """Stream the mismatches to a (Geo)Parquet file at `path`.

    `connection` has the views `source_rows`, `listed` (from `select_parcels`) and `listed_pairs`.
    """
    inputs = tabulation.inputs
    geometry_side = get_geometry_side(inputs)
    _attach_sides(connection, tabulation, geometry_side)
    connection.create_function(  # type: ignore[call-overload]
        "ground_area",
        lambda geometries: _compute_areas_m2(geometries, geometry_side),
        ["blob"],
        "double",
        type="arrow",
        null_handling="special",
    )
    rows = database.execute_query(connection, "review/mismatches", is_source_geometry=geometry_side is inputs.source)
    batches = rows.to_arrow_reader(_BATCH_ROWS)
    schema = _build_output_table(
        pa.RecordBatch.from_pylist([], batches.schema), listed_pairs, inputs, geometry_side
    ).schema
    schema = schema.with_metadata(build_geoparquet_metadata(geometry_side.crs) if geometry_side else {})
    dictionary_columns = [name for name in schema.names if name not in ("key", "score", "area_m2", "geometry")]
    with pq.ParquetWriter(
        path, schema, use_dictionary=dictionary_columns, write_statistics=dictionary_columns
    ) as writer:
        for batch in batches:
            writer.write_table(_build_output_table(batch, listed_pairs, inputs, geometry_side))
