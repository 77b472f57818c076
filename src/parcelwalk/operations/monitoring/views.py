"""SQL over the current releases: a view per Parquet name, with the column `province`."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError, format_names
from parcelwalk.io import database
from parcelwalk.io.write.layers import get_geoparquet_crs
from parcelwalk.io.write.tables import to_csv_bytes
from parcelwalk.operations.config import Config
from parcelwalk.operations.monitoring.statements import execute_script, has_copy_statement
from parcelwalk.operations.release.integrity import require_intact

_BATCH_ROWS = 100_000
_UNQUOTED_TYPE = re.compile(r"u?(tiny|small|big|huge)int|u?integer|float|double|decimal|boolean")


def _find_view_files(config: Config) -> dict[str, dict[str, Path]]:
    """Map each view name to its Parquet file per province. `classify/rules.parquet` is the view `classify_rules`."""
    view_files: dict[str, dict[str, Path]] = defaultdict(dict)
    for code in config.provinces:
        province_directory = config.get_province_directory(code)
        if release := province_directory.read_current_release():
            release_directory = province_directory.releases_directory / release
            require_intact(province_directory, release)  # Or a view would silently omit the province.
            for path in sorted(release_directory.rglob("*.parquet")):
                view_files["_".join(path.relative_to(release_directory).with_suffix("").parts)][code] = path
    return view_files


def _quote_literal(value: object) -> str:
    return str(duckdb.ConstantExpression(str(value)))


def _get_geometry_crs(path: Path) -> str | None:
    """Return the CRS of the Parquet file at `path`: None if it has no geometry, and "" if the CRS is unknown."""
    schema = pq.read_schema(path)
    return (
        (get_geoparquet_crs(schema) or "") if "geometry" in schema.names and b"geo" in (schema.metadata or {}) else None
    )


def _register_reprojection(connection: database.Connection) -> None:
    """Define the SQL function `reproject_wkb(wkb, source_crs, target_crs)`, whose CRS arguments are constants."""
    from parcelwalk.geometry.crs import get_pyproj_executor
    from parcelwalk.io.read.crs import transform_wkb

    def reproject_wkb(wkb: pa.Array, source_crs: pa.Array, target_crs: pa.Array) -> pa.Array:
        return (
            get_pyproj_executor(os.getpid())
            .submit(transform_wkb, wkb, source_crs[0].as_py(), target_crs[0].as_py())
            .result()
        )

    connection.create_function("reproject_wkb", reproject_wkb, ["blob", "varchar", "varchar"], "blob", type="arrow")  # type: ignore[call-overload]


def _build_geometry_expressions(name: str, paths: dict[str, Path], *, keeps_crs: bool) -> dict[str, str]:
    """Return the SQL of the column `geometry` for each province that has one.

    An exported layer has one CRS, so with `keeps_crs` every province is reprojected to that of the first.
    """
    crs_by_province = {code: crs for code, path in paths.items() if (crs := _get_geometry_crs(path)) is not None}
    if not keeps_crs or not crs_by_province:
        return dict.fromkeys(crs_by_province, "st_geomfromwkb(geometry)")
    if not all(crs_by_province.values()):
        log.warning("%s: a province has no CRS, so any exported geometry has none.", name)
        return dict.fromkeys(crs_by_province, "st_geomfromwkb(st_aswkb(geometry))")
    first_code, target_crs = next(iter(crs_by_province.items()))
    if len(set(crs_by_province.values())) > 1:
        log.warning("%s: the provinces differ in CRS, so geometry is in that of province %s.", name, first_code)
    expressions = {}
    for code, crs in crs_by_province.items():
        wkb = "st_aswkb(geometry)"
        if crs != target_crs:
            wkb = f"reproject_wkb({wkb}::blob, {_quote_literal(crs)}, {_quote_literal(target_crs)})"
        expressions[code] = f"st_setcrs(st_geomfromwkb({wkb}), {_quote_literal(target_crs)})"
    return expressions


def _build_select_list(path: Path, geometry_expression: str | None) -> str:
    """Return the select list for `path`. A user's column named `province` becomes `kept_province`."""
    has_province_column = any(name.lower() == "province" for name in pq.read_schema(path).names)
    geometry_clause = f" replace ({geometry_expression} as geometry)" if geometry_expression else ""
    return "*" + geometry_clause + (" rename (province as kept_province)" if has_province_column else "")


def _create_view(connection: database.Connection, name: str, paths: dict[str, Path], *, keeps_crs: bool) -> None:
    """Create the view `name` as the union of `paths`, by column name because user columns differ between provinces.

    A view cannot have bound parameters, so DuckDB quotes the values as literals.
    """
    expressions = _build_geometry_expressions(name, paths, keeps_crs=keeps_crs)
    selects = [
        f"select {_quote_literal(code)} as province, {_build_select_list(path, expressions.get(code))} "
        f"from read_parquet({_quote_literal(database.escape_glob(path))}, hive_partitioning = false)"
        for code, path in paths.items()
    ]
    connection.execute(f"create view {database.quote_identifier(name)} as {' union all by name '.join(selects)}")


def _cast_to_text(rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Cast all but numbers and booleans to text (geometry to WKT). Select by position, as names may repeat."""
    columns = [
        f"#{position}{'' if _UNQUOTED_TYPE.fullmatch(str(column_type.id)) else '::varchar'} "
        f"as {database.quote_identifier(name)}"
        for position, (name, column_type) in enumerate(zip(rows.columns, rows.types, strict=True), 1)
    ]
    return rows.project(", ".join(columns))


@contextmanager
def execute_query(config: Config, query: str, *, as_text: bool = False) -> Iterator[pa.RecordBatchReader]:
    """Yield a reader for `query` on the current releases of `config`. `as_text` prepares the columns for CSV.

    Releases are immutable, so the query sees one consistent release per province.
    """
    view_files = _find_view_files(config)
    if not view_files:
        raise InputError(f"{config.workspace} has no release yet. Run `parcelwalk refresh` first.")
    keeps_crs = has_copy_statement(query) and bool(re.search(r"parquet|gdal", query, re.IGNORECASE))
    with database.connect(spatial=keeps_crs or bool(re.search(r"\bst_", query, re.IGNORECASE))) as connection:
        if keeps_crs:
            connection.execute("set enable_geoparquet_conversion = true")
            _register_reprojection(connection)
        try:
            for name in [name for name in view_files if name in query.lower()] or view_files:  # all, for "show tables"
                _create_view(connection, name, view_files[name], keeps_crs=keeps_crs)
            rows = execute_script(connection, query, config)
            if rows is None:
                raise InputError(
                    f"The query has no result set. Write a SELECT over: {format_names(sorted(view_files))}."
                )
            yield (_cast_to_text(rows) if as_text else rows).to_arrow_reader(_BATCH_ROWS)
        except (duckdb.Error, pa.ArrowException) as error:
            raise InputError(f"The query failed. {error}\nThe views are: {format_names(sorted(view_files))}.") from None


def iter_query_csv(config: Config, query: str) -> Iterator[bytes]:
    """Yield the rows of `query` on the current releases of `config` as CSV: the header, then one chunk per batch."""
    with execute_query(config, query, as_text=True) as rows:
        header = to_csv_bytes(rows.schema.empty_table())
        yield header.removeprefix(codecs.BOM_UTF8)
        for batch in rows:
            yield to_csv_bytes(pa.Table.from_batches([batch]))[len(header) :]
