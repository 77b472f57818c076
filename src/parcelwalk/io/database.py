"""In-memory DuckDB connections, and execution of the packaged queries on Parquet files."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import duckdb

from parcelwalk.core.parallel import get_cpu_count
from parcelwalk.sql import load_query

Connection = duckdb.DuckDBPyConnection

MEMORY_LIMIT = "2GB"
"""Above this limit a connection spills to disk. Inputs are partitioned so that this is rare."""

MAX_THREADS = 16
"""DuckDB needs 125 MB of `MEMORY_LIMIT` per thread."""

PARQUET_COPY_OPTIONS = "format parquet, dictionary_size_limit 4096, write_bloom_filter false"
"""The dictionary limit is large enough for class codes, and stops dictionary encoding early for id columns."""


@contextmanager
def connect(*, spatial: bool = False, threads: int = MAX_THREADS) -> Iterator[Connection]:
    """Yield an in-memory database that never downloads extensions. Its spill directory is removed on exit.

    `spatial` loads the spatial extension. `threads` is the maximum thread count, further limited by the CPU count.
    """
    with tempfile.TemporaryDirectory(prefix="parcelwalk-") as spill_directory:
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": spill_directory,
            "threads": min(threads, get_cpu_count()),
        }
        with duckdb.connect(config=config) as connection, _translate_duckdb_errors(connection):
            # Without GeoParquet conversion, geometry columns are read as WKB blobs.
            connection.execute("set enable_progress_bar = false; set enable_geoparquet_conversion = false")
            if spatial:
                load_spatial_extension(connection)
            yield connection


@contextmanager
def _translate_duckdb_errors(connection: Connection) -> Iterator[None]:
    """Re-raise DuckDB's I/O and memory errors as `OSError`, and unwrap `KeyboardInterrupt` and `SystemExit`."""
    try:
        yield
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise OSError(f"{cause}. Check the free memory and disk, or set TMPDIR to a larger file system.") from error
    except RuntimeError as error:
        if not isinstance(error.__cause__, KeyboardInterrupt | SystemExit):
            raise
        connection.interrupt()  # otherwise the worker threads keep running, and close() blocks on them
        raise error.__cause__ from None


def load_spatial_extension(connection: Connection) -> None:
    """Load DuckDB's signed spatial extension into `connection` from its Python package, without network access."""
    extension_directory = files("duckdb_extension_spatial") / "extensions" / f"v{duckdb.__version__}"
    connection.load_extension(str(extension_directory / "spatial.duckdb_extension"))


def escape_glob(path: Path) -> str:
    """Return `path` with `[`, `*` and `?` escaped, because DuckDB's readers interpret them as a glob pattern."""
    return "".join(f"[{character}]" if character in "[*?" else character for character in str(path))


def create_views(connection: Connection, **views: Path | Sequence[Path]) -> None:
    """Create a view in `connection` for each of `views`, which maps a view name to one or more Parquet files."""
    for name, paths in views.items():
        escaped_paths = [escape_glob(path) for path in ([paths] if isinstance(paths, Path) else paths)]
        connection.read_parquet(escaped_paths, hive_partitioning=False).create_view(name)


def execute_query(connection: Connection, query_name: str, **parameters: object) -> Connection:
    """Execute `sql/<query_name>.sql` with bound `parameters`, and return `connection` for fetching the result."""
    return connection.execute(load_query(query_name), parameters)


def write_query_result(
    connection: Connection, query_name: str, path: Path, parameters: Mapping[str, object] | None = None
) -> int:
    """Stream the result of `sql/<query_name>.sql` with bound `parameters` to Parquet at `path`. Return the row
    count.
    """
    return copy_to_parquet(connection, load_query(query_name), path, parameters)


def copy_to_parquet(connection: Connection, sql: str, path: Path, parameters: Mapping[str, object] | None) -> int:
    """Stream the result of the SELECT statement `sql` into a Parquet file at `path`, and return the row count."""
    statement = f"copy (\n{sql}\n) to $_path ({PARQUET_COPY_OPTIONS})"
    ((row_count,),) = connection.execute(statement, {**(parameters or {}), "_path": str(path)}).fetchall()
    return int(row_count)


def create_table_from_query(
    connection: Connection, query_name: str, table_name: str, parameters: Mapping[str, object] | None = None
) -> None:
    """Materialize the result of `sql/<query_name>.sql` with bound `parameters` as the table `table_name`."""
    connection.execute(f"create table {table_name} as\n{load_query(query_name)}", parameters or {})


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted SQL identifier, which is safe for any user-supplied column name."""
    return '"' + name.replace('"', '""') + '"'
