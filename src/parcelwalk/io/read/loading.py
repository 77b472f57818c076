"""Loading of an entire table or vector layer into memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pyarrow as pa

from parcelwalk.core.options import Source
from parcelwalk.io.read.base import Part, ReadOptions
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.datasets import Dataset, get_source_name, open_parts, select_table_parts
from parcelwalk.io.read.name_lookup import deduplicate_names, find_column_index, find_name_indices, require_column_index
from parcelwalk.io.write.staging import create_temporary_directory

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class LoadedTable:
    """An in-memory table with the metadata of its input."""

    table: pa.Table
    name: str
    """The input's name in messages."""
    crs: str | None = None
    """WKT of the `geometry` column."""
    dropped: dict[str, int] = field(default_factory=dict)
    """The number of dropped total, note and repeated header rows, by reason."""
    separator: str | None = None
    """The field separator of delimited text, which `parse_numbers` uses to infer the decimal mark."""
    headers: tuple[str, ...] = ()
    """The column names in the file, which may be blank or duplicated. The names in `table` are unique."""

    def resolve_column(self, name: str, option: str = "") -> str:
        """Return the column name in `table` that matches `name`, ignoring case and spacing. Errors mention `option`."""
        return str(self.table.column_names[require_column_index(name, self.table.column_names, self.name, option)])

    def to_dataframe(self) -> DataFrame:
        """Return a DataFrame, or a GeoDataFrame if the table has geometry."""
        if "geometry" not in self.table.column_names or self.table["geometry"].type != pa.binary():
            return self.table.to_pandas()
        import geopandas

        geometries = geopandas.GeoSeries.from_wkb(self.table["geometry"].to_numpy(), crs=self.crs, on_invalid="fix")
        return geopandas.GeoDataFrame(self.table.drop_columns("geometry").to_pandas(), geometry=geometries)


def read_table(
    source: Source,
    columns: Sequence[str] | None = None,
    *,
    optional: Sequence[str] = (),
    geometry: bool = False,
    layer: str | None = None,
    encoding: str | None = None,
    legacy_encoding: str | None = None,
    crs: str | None = None,
    option_prefix: str | None = None,
    keeps_totals: bool = False,
    limit: int | None = None,
) -> LoadedTable:
    """Read a table or vector layer into memory.

    Delimited text is read as trimmed strings, with null for blanks.

    Args:
        source: A file, zip archive, directory, glob or (Geo)DataFrame.
        columns: The required columns. They are matched ignoring case and spacing, and get the requested names.
            None selects all columns.
        optional: Columns that are matched in the same way, but may be absent.
        geometry: Whether to add a WKB column named `geometry` if the input has geometry.
        layer: The layer, sheet or file to read.
        encoding: The text encoding. None means that it is detected.
        legacy_encoding: The encoding to assume for text that is not UTF-8.
        crs: The CRS, which overrides the declared one.
        option_prefix: The prefix of option names in messages, such as `--source-`, if the input has options.
        keeps_totals: Whether to retain total rows.
        limit: The maximum row count. If set, only the first part is read.

    Returns:
        The table, with the input's name, CRS and dropped row counts.
    """
    options = ReadOptions(
        columns=(*(columns or ()), *optional),
        layer=layer,
        encoding=encoding,
        legacy_encoding=legacy_encoding,
        crs=crs,
        option_prefix=option_prefix,
        keeps_totals=keeps_totals,
    )
    with create_temporary_directory() as temporary_directory:
        dataset = Dataset(
            get_source_name(source),
            select_table_parts(open_parts(source, options, temporary_directory), options),
            options,
        )
        geometry = geometry and dataset.has_geometry
        batches: list[dict[str, pa.Array]] = []
        for part in dataset.parts:
            column_indices = _resolve_columns(part, dataset.parts[0], columns, optional)
            if geometry and "geometry" in column_indices:
                column_indices["geometry_2"] = column_indices.pop("geometry")
            if limit is not None:
                first_batch = next(
                    dataset.iter_batches(part, column_indices, geometry=geometry, batch_size=max(limit, 2000))
                )
                batches.append({name: values.slice(0, limit) for name, values in first_batch.items()})
                break
            batches += dataset.iter_batches(part, column_indices, geometry=geometry)
    table = pa.table({name: _concatenate_arrays([batch[name] for batch in batches]) for name in batches[0]})
    first_part, crs = dataset.parts[0], dataset.crs if geometry else None
    return LoadedTable(table, dataset.name, crs, dict(dataset.dropped), first_part.separator, tuple(first_part.columns))


def _resolve_columns(
    part: Part, first_part: Part, columns: Sequence[str] | None, optional: Sequence[str]
) -> dict[str, int]:
    """Return the index in `part` of each output column, by name. `columns=None` selects all columns of `first_part`."""
    requested_indices = {name: require_column_index(name, part.columns, part.name) for name in columns or ()}
    requested_indices |= {
        name: index for name in optional if (index := find_column_index(name, part.columns, part.name)) is not None
    }
    if columns is not None:
        return requested_indices
    unique_names = deduplicate_names(part.columns)
    requested_names = {index: name for name, index in requested_indices.items()}
    column_indices = {
        name: matches[0]
        for name in deduplicate_names(first_part.columns)
        if (matches := find_name_indices(name, unique_names))
    }
    return {requested_names.get(index, name): index for name, index in column_indices.items()}


def _concatenate_arrays(arrays: list[pa.Array]) -> pa.ChunkedArray:
    """Concatenate `arrays`, promoting different types to a common type, or to strings if there is none."""
    if len({array.type for array in arrays}) == 1:
        return pa.chunked_array(arrays)
    try:
        tables = [pa.table({"values": array}) for array in arrays]
        return pa.concat_tables(tables, promote_options="permissive")["values"]
    except pa.ArrowInvalid, pa.ArrowTypeError:
        return pa.chunked_array([to_codes(array) for array in arrays])
