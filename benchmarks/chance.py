"""Count the synthetic pairs of patchy maps that get groups, unrelated and related, for each kind of input."""

import argparse
import logging
import tempfile
from collections import Counter
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from scipy.ndimage import gaussian_filter
from threadpoolctl import threadpool_limits

from parcelwalk.core.options import MatchOptions
from parcelwalk.match import stages
from parcelwalk.match.correspondence.autocorrelation import read_autocorrelation
from parcelwalk.match.correspondence.contingency import read_contingency_table
from parcelwalk.match.correspondence.grouping import fit_groups

WIDTH, CELL_SIZE_M, CRS = 60, 20, "EPSG:5186"
ORIGIN_X, ORIGIN_Y = 200_000, 500_000
VILLAGE_WIDTH = 6
RADII, CLASS_COUNTS = (1, 2, 4, 8, 16), (2, 3, 6, 10)
KINDS = ("rasters", "polygons", "points", "parcels", "pnu")
ROWS, COLUMNS = np.divmod(np.arange(WIDTH**2), WIDTH)


def generate_map(rng, class_count, radius):
    """Return the flattened class indices of a square map that is autocorrelated over about `radius` cells."""
    while True:
        fields = gaussian_filter(rng.normal(size=(class_count, WIDTH, WIDTH)), (0, radius, radius))
        if np.ptp(classes := fields.argmax(axis=0).ravel()):
            return classes


def generate_pair(rng, class_count, radius, *, is_related):
    """Return two maps. If `is_related`, the target copies the source on about 75% of the area, in patches."""
    source, target = (generate_map(rng, class_count, radius) for _ in range(2))
    return source, np.where(generate_map(rng, 4, radius / 2) == 0, target, source) if is_related else target


def _build_polygons(columns, shift=0.0):
    x, y = ORIGIN_X + (COLUMNS + shift) * CELL_SIZE_M, ORIGIN_Y + (ROWS + shift) * CELL_SIZE_M
    return gpd.GeoDataFrame(columns, geometry=shapely.box(x, y, x + CELL_SIZE_M, y + CELL_SIZE_M), crs=CRS)


def _write_raster(path, classes):
    transform = Affine(CELL_SIZE_M, 0, ORIGIN_X, 0, -CELL_SIZE_M, ORIGIN_Y)
    with rasterio.open(path, "w", "GTiff", WIDTH, WIDTH, 1, CRS, transform, "uint8") as raster:
        raster.write(classes.reshape(1, WIDTH, WIDTH).astype("uint8"))
    return path


def build_options(kind, source, target, directory):
    """Return the options of `match` for the maps `source` and `target` as inputs of `kind`."""
    if kind == "rasters":
        return {
            "source": _write_raster(directory / "a.tif", source),
            "target": _write_raster(directory / "b.tif", target),
        }
    options = {"source_class": "use", "target_class": "category"}
    uses, categories = {"use": source}, {"category": target}
    if kind == "parcels":
        return options | {"source": _build_polygons(uses | categories)}
    if kind == "pnu":
        villages = ROWS // VILLAGE_WIDTH * (WIDTH // VILLAGE_WIDTH) + COLUMNS // VILLAGE_WIDTH
        keys = {"pnu": [f"11680{101 + village}001{index:04}0000" for index, village in enumerate(villages)]}
        return options | {"source": pd.DataFrame(keys | uses), "target": pd.DataFrame(keys | categories), "key": "pnu"}
    source_layer, target_layer = _build_polygons(uses, shift=0.2), _build_polygons(categories)
    if kind == "points":
        source_layer = source_layer.set_geometry(source_layer.centroid)
    return options | {"source": source_layer, "target": target_layer}


def has_groups(kind, source, target):
    """Return whether `match`, run up to its grouping stage, learns groups for two maps as inputs of `kind`."""
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        directory = Path(name)
        inputs = stages.ingest_inputs(MatchOptions(**build_options(kind, source, target, directory)), directory)
        tabulation = stages.tabulate_inputs(inputs, directory)
        counts = read_contingency_table(tabulation.crosstab_path)
        autocorrelation = read_autocorrelation(counts, tabulation.locations_path)
        return fit_groups(counts, autocorrelation=autocorrelation).status == "learnt"


def main():
    """Print the number of pairs with groups by kind of input and patch radius."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", choices=KINDS, help="default: all")
    parser.add_argument("--unrelated", type=int, default=8, help="unrelated pairs per kind and radius")
    parser.add_argument("--related", type=int, default=4, help="related pairs per kind and radius")
    arguments = parser.parse_args()
    logging.getLogger("parcelwalk").setLevel(logging.ERROR)
    kinds = arguments.kinds or KINDS
    for label, pair_count in (("unrelated", arguments.unrelated), ("related", arguments.related)):
        print(f"{label:10}", *(f"{f'radius {radius}':>10}" for radius in RADII), f"  of {pair_count} each")
        grouped_counts = Counter()
        for kind in kinds:
            for radius in RADII:
                for seed in range(pair_count):
                    rng = np.random.default_rng([KINDS.index(kind), radius, seed])
                    class_count = CLASS_COUNTS[seed % len(CLASS_COUNTS)]
                    maps = generate_pair(rng, class_count, radius, is_related=label == "related")
                    grouped_counts[kind, radius] += has_groups(kind, *maps)
            print(f"{kind:10}", *(f"{grouped_counts[kind, radius]:10}" for radius in RADII), flush=True)
        print(f"{grouped_counts.total()} of {pair_count * len(kinds) * len(RADII)} {label} pairs get groups\n")
