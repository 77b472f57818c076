"""The SQL query that writes an overlay's pairs, and the user-defined function through which it calls the kernels."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from parcelwalk.geometry.arrays import IntArray
from parcelwalk.io import database
from parcelwalk.io.write.pairs import write_pairs
from parcelwalk.match.overlay.aggregation import KEY_COLUMNS, SUM_COLUMNS, ClassAggregator
from parcelwalk.match.overlay.features import Features
from parcelwalk.match.overlay.intersection import Intersections


def write_overlay_pairs(
    source: Features, target: Features, intersect: Callable[[IntArray], Intersections], path: Path
) -> None:
    """Write the pairs of `source` and `target` to `path`. `intersect` is called with batches of source geometry
    indices.
    """
    aggregator = ClassAggregator(source, target)

    def intersect_geometries(batch: pa.ChunkedArray) -> pa.Array:
        rows = aggregator.aggregate_intersections(intersect(batch.to_numpy()))
        offsets = np.full(len(batch) + 1, len(rows), np.int32)
        offsets[0] = 0  # each row has its geometry index, so the first list can hold the rows of the whole batch
        return pa.ListArray.from_arrays(pa.array(offsets), rows)

    features = source.table.select(["row", "class", "density"])
    features = features.append_column("source_geometry", pa.array(source.geometry_indices))
    features = features.append_column("share", pa.array(1 / source.copies[source.geometry_indices]))
    classes = pa.Table.from_arrays(
        [pa.array(np.arange(len(aggregator.classes))), aggregator.classes], ["target_class", "class"]
    )
    with database.connect(threads=1) as connection:
        # DuckDB cannot estimate the function's output cardinality, and would build its hash tables from that side.
        connection.execute("set disabled_optimizers = 'join_order,build_side_probe_side'")
        integer_type, float_type = connection.type("bigint"), connection.type("double")
        row_type = connection.struct_type(
            dict.fromkeys(KEY_COLUMNS, integer_type) | dict.fromkeys(SUM_COLUMNS, float_type)
        )
        connection.create_function(
            "intersect_geometries", intersect_geometries, [integer_type], connection.list_type(row_type), type="arrow"
        )  # type: ignore[call-overload]
        connection.register("source_features", features)
        connection.register("target_classes", classes)
        write_pairs(connection, "match/overlay/pairs", path, {"geometry_count": len(source)})
