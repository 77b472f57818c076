"""The base class of the result objects that the Python API returns."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parcelwalk.errors import InputError, format_names

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Result:
    """A directory of Parquet tables with a `summary.json`. `print(result)` gives the command's output."""

    directory: Path

    def __fspath__(self) -> str:
        """Return the directory, so that a result is accepted wherever a path is."""
        return str(self.directory)

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        summary: dict[str, Any] = json.loads((self.directory / "summary.json").read_text("utf-8"))
        return summary

    @property
    def report(self) -> Path:
        """The path of the HTML report."""
        return self.directory / "report.html"

    def table(self, name: str) -> DataFrame:
        """Read `<name>.parquet` as a DataFrame, or as a GeoDataFrame if it has geometry.

        Raise `InputError` if the result has no table `name`.
        """
        import pyarrow.parquet as pq

        path = self.directory / f"{name}.parquet"
        if not path.is_file():
            table_names = sorted(table_path.stem for table_path in self.directory.glob("*.parquet"))
            raise InputError(f"{self.directory} has no table {name!r}. Choose from: {format_names(table_names)}.")
        if b"geo" in (pq.read_schema(path).metadata or {}):
            import geopandas

            return geopandas.read_parquet(path)
        return pq.read_table(path).to_pandas()
