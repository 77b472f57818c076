"""A `classify` result as a record: the class that its map gives a parcel, and the parcels that it cannot judge."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.records import Inputs, Side
from parcelwalk.io import database
from parcelwalk.io.read.arrays import to_contiguous_array
from parcelwalk.io.read.crs import transform_wkb
from parcelwalk.io.read.name_lookup import normalize_name
from parcelwalk.io.write.tables import read_parquet
from parcelwalk.review.criteria import WorklistCriteria
from parcelwalk.review.evidence.staging import JoinResult
from parcelwalk.schemas.classify import ACCURACY, LEGEND

MAP_NAME, PREDICTIONS_NAME = "landuse.tif", "predictions.parquet"
MIN_RECALL = 0.5
"""Below this recall, the map contradicts most of the correct records of a class."""

SUBPIXEL_REASON = "covering under a pixel of the map"
LOW_RECALL_REASON = "of a class that the map seldom finds"
ABSENT_REASON = "of a class that the map does not have"
UNMEASURED_REASON = "of a class that the map was not tested on"

_MAX_WINDOW_SIDE = 256
"""The pixels of a larger parcel are sampled."""


def find_classification_file(path: Path) -> Path | None:
    """Return the map or predictions of the `classify` result that `path` is, or is the map or predictions of."""
    candidates = [path / MAP_NAME, path / PREDICTIONS_NAME] if path.is_dir() else [path]
    return next(
        (
            candidate.absolute()
            for candidate in candidates
            if candidate.name in (MAP_NAME, PREDICTIONS_NAME)
            and candidate.is_file()
            and candidate.with_name("model.json").is_file()
        ),
        None,
    )


def _sample_pixels(raster: Any, geometry: Any) -> Any:
    """Return the non-zero values of the pixels whose centres are in `geometry`, or of the pixel under a point."""
    import shapely

    if geometry is None or geometry.is_empty or not np.isfinite(geometry.bounds).all():
        return np.zeros(0, np.uint8)
    columns, rows = ~raster.transform @ tuple(np.array(geometry.bounds)[[[0, 0, 2, 2], [1, 3, 1, 3]]])
    left, right = max(math.floor(columns.min()), 0), min(math.floor(columns.max()) + 1, raster.width)
    top, bottom = max(math.floor(rows.min()), 0), min(math.floor(rows.max()) + 1, raster.height)
    is_point = shapely.get_dimensions(geometry) == 0
    if left >= right or top >= bottom or (not is_point and geometry.area < abs(raster.transform.determinant)):
        return np.zeros(0, np.uint8)
    values = raster.read(1, window=((top, bottom), (left, right)))
    step = math.ceil(max(values.shape) / _MAX_WINDOW_SIDE)
    values, (rows, columns) = values[::step, ::step], np.mgrid[top:bottom:step, left:right:step] + 0.5
    is_inside = is_point or shapely.contains_xy(geometry, *(raster.transform @ (columns, rows)))
    return values[is_inside & (values > 0)]


def join_map(path: Path, geometries: pa.Array, crs: str) -> JoinResult:
    """Return the most frequent class of the map at `path` in each of `geometries` (WKB in `crs`), and its share."""
    import shapely

    from parcelwalk.io.read.rasters import open_raster

    label_by_value = {row["value"]: row["label"] for row in read_parquet(path.parent, LEGEND).to_pylist()}
    labels, shares, used_count = [], [], 0
    with open_raster(path) as raster:
        projected = transform_wkb(geometries, crs, raster.crs.to_wkt()) if len(geometries) else geometries
        for geometry in shapely.from_wkb(projected.to_pylist()):
            counts = np.bincount(_sample_pixels(raster, geometry), minlength=1)
            labels.append(label_by_value.get(int(counts.argmax())))
            shares.append(round(counts.max() / counts.sum(), 4) if counts.any() else None)
            used_count += bool(counts.any())
    return JoinResult(
        name=path.parent.name,
        kind="map",
        columns=pa.table(
            {"predicted": pa.array(labels, pa.string()), "predicted_share": pa.array(shares, pa.float64())}
        ),
        used_count=used_count,
        dropped_counts={SUBPIXEL_REASON: len(geometries) - used_count},
    )


def _find_unjudged_classes(directory: Path, target: Side, criteria: WorklistCriteria) -> dict[str, str]:
    """Return the reason, by source class, why the map in `directory` cannot judge it.

    A source class is the map's class of the same name, or else any that the rules or the crosswalk pair it with.
    """
    is_tested = (directory / f"{ACCURACY.name}.parquet").is_file()
    accuracy_rows = read_parquet(directory, ACCURACY).to_pylist() if is_tested else []
    recalls = {row["label"]: row["recall"] for row in accuracy_rows}
    label_by_value = {str(row["value"]): row["label"] for row in read_parquet(directory, LEGEND).to_pylist()}
    label_by_code = {label: label for label in label_by_value.values()} if target.cell_classes else label_by_value
    label_by_name = {normalize_name(label): label for label in (*label_by_value.values(), *recalls)}
    sources, targets = list(criteria.sources.codes), list(label_by_code)
    allowed_pairs = criteria.crosswalk
    if criteria.rules:
        indices = ({code: index for index, code in enumerate(codes)} for codes in (sources, targets))
        priorities = criteria.rules.compute_priorities(*indices)
        allowed_pairs = {(sources[row], targets[column]) for row, column in np.argwhere(priorities == 0)}
    reasons = {}
    for code in sources:
        names = map(normalize_name, (code, criteria.sources.get_label(code)))
        labels = [label_by_name[name] for name in names if name in label_by_name][:1] or [
            label for target_code, label in label_by_code.items() if (code, target_code) in allowed_pairs
        ]
        measured_recalls = [recalls[label] for label in labels if label in recalls]
        if not labels:
            reasons[code] = ABSENT_REASON
        elif is_tested and max(measured_recalls, default=0) < MIN_RECALL:
            reasons[code] = LOW_RECALL_REASON if measured_recalls else UNMEASURED_REASON
    return reasons


def _compute_pixel_counts(geometries: pa.Array, source: Side, target: Side) -> Any:
    """Return the area, in pixels, of each of the `geometries` of `source` within the extent of the raster `target`."""
    import shapely

    from parcelwalk.io.read.rasters import open_raster

    assert source.crs is not None and target.crs is not None
    with open_raster(target.path) as raster:
        extent, pixel_area = shapely.box(*raster.bounds), abs(raster.transform.determinant)
    projected = shapely.from_wkb(transform_wkb(geometries, source.crs, target.crs).to_pylist())
    return (shapely.area(shapely.intersection(shapely.make_valid(projected), extent)) / pixel_area).round(3)


def omit_unjudged_parcels(
    connection: database.Connection, listed: pa.Table, inputs: Inputs, criteria: WorklistCriteria
) -> tuple[pa.Table, dict[str, int]]:
    """Return `listed` without the parcels that a classified target map cannot judge, and their count by reason.

    `connection` has the views `source_rows`, `class_pairs` and `outcomes`. A confirmed parcel is kept.
    """
    if inputs.target.kind != "raster" or not find_classification_file(inputs.target.path) or not listed.num_rows:
        return listed, {}
    connection.register("listed_parts", listed.append_column("part_index", pa.arange(0, listed.num_rows)))
    parts = database.execute_query(connection, "review/evidence/mapped_parts").to_arrow_table()
    reason_by_class = _find_unjudged_classes(inputs.target.path.parent, inputs.target, criteria)
    reasons = pa.array([reason_by_class.get(code) for code in parts["source"].to_pylist()], pa.string())
    if inputs.source.kind == "polygons":
        pixel_counts = _compute_pixel_counts(to_contiguous_array(parts["geometry"]), inputs.source, inputs.target)
        reasons = pc.if_else(pixel_counts < 1, SUBPIXEL_REASON, reasons)
    is_kept = pc.or_(reasons.is_null(), parts["is_confirmed"])
    omitted = pa.table({"key": parts["key"], "reason": reasons}).filter(pc.invert(is_kept))
    omitted = omitted.filter(pc.invert(pc.is_in(omitted["key"], to_contiguous_array(parts["key"].filter(is_kept)))))
    reason_by_key = dict(zip(omitted["key"].to_pylist(), omitted["reason"].to_pylist(), strict=True))
    return listed.filter(is_kept), dict(sorted(Counter(reason_by_key.values()).items()))
