"""Fixtures that write small input files and ingest them."""

import itertools
from functools import partial

import geopandas as gpd
import pyarrow.parquet as pq
import pytest
import shapely

from parcelwalk.core.options import MatchOptions
from parcelwalk.ingest.run import ingest_sides
from parcelwalk.match.classes import load_legend_codes


@pytest.fixture
def write_text_file(tmp_path):
    """Return a function that writes text or bytes to a file under `tmp_path`."""

    def write_file(content, name="t.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write_file


@pytest.fixture
def write_square_layer(tmp_path):
    """Return a function that writes a layer of adjacent 10 m squares, one per row of `columns`."""

    def write_file(name, columns, crs=5186, **options):
        row_count = len(next(iter(columns.values())))
        geometries = [shapely.box(200_000 + 10 * i, 550_000, 200_010 + 10 * i, 550_010) for i in range(row_count)]
        frame = gpd.GeoDataFrame(columns, geometry=geometries, crs=5186).to_crs(crs)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (frame.to_parquet if path.suffix == ".parquet" else frame.to_file)(path, **options)
        return path

    return write_file


class IngestedInputs:
    """The result of `ingest`, with access to the rows of each side."""

    def __init__(self, inputs):
        self.inputs, self.source, self.target = inputs, inputs.source, inputs.target

    def read_rows(self, *columns, side="source"):
        table = pq.read_table(getattr(self, side).path, columns=list(columns))
        return list(zip(*table.to_pydict().values(), strict=True)) if len(columns) > 1 else table[0].to_pylist()


@pytest.fixture
def run_ingest(tmp_path_factory):
    """Return a function that ingests, and asserts that row counts balance and no extracted files remain."""
    work_root, run_numbers = tmp_path_factory.mktemp("work"), itertools.count()

    def ingest_and_verify(source=None, target=None, *, characteristics=False, **options):
        work_directory = work_root / str(next(run_numbers))
        try:
            match_options = MatchOptions(source=source, target=target, **options)
            load_codes = partial(load_legend_codes, match_options)
            inputs = ingest_sides(
                match_options, work_directory, include_characteristics=characteristics, load_legend_codes=load_codes
            )
        finally:
            assert not list(work_directory.glob("unpacked-*"))
        result = IngestedInputs(inputs)
        for side in (inputs.source, inputs.target):
            if side.kind != "raster":
                assert side.read_count == len(set(result.read_rows("row", side=side.side))) + sum(
                    side.dropped_counts.values()
                )
                assert list(side.columns) == pq.read_schema(side.path).names
        return result

    return ingest_and_verify
