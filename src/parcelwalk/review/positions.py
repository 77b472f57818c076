"""Parcel positions: the first vertex of each geometry, which is read without parsing the WKB."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.io.read.wkb_headers import read_first_vertices


def read_positions(path: Path, id_column: str) -> pa.Table:
    """Return `id_column, x, y`, with one row for each non-empty geometry in the Parquet file at `path`."""
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        batches = file.iter_batches(8192, columns=["geometry"], use_threads=False)
        x, y = np.concatenate([np.empty((0, 2)), *(read_first_vertices(batch["geometry"]) for batch in batches)]).T
        ids = file.read([id_column])[id_column]
    return pa.table({id_column: ids, "x": x, "y": y}).filter(np.isfinite(x) & np.isfinite(y))
