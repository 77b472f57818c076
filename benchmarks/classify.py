"""Classification accuracy against a random forest, and timings of a Sentinel-2 tile and the nearest-unit search."""

import argparse
import logging
import time
from functools import partial
from pathlib import Path

import numpy as np
import rasterio

from benchmarks import timing

IMAGERY = Path(__file__).resolve().parents[2] / "shared" / "data" / "imagery"
SCENES = (
    ("nc_landsat7", "train.gpkg"),
    ("nc_landsat7", "train_points1000.gpkg"),
    ("amazon_landsat5", "train.gpkg"),
    ("amazon_sentinel2", "train.gpkg"),
    ("slovenia_sentinel2", "train.gpkg"),
)


def rasterize_labels(labels, image):
    """Return the 1-based class index of each pixel of `image` (0 if unlabelled), and the class names."""
    import geopandas
    from rasterio.features import rasterize

    layer = geopandas.read_file(labels).to_crs(image.crs)
    classes, class_indices = np.unique(layer["label"].to_numpy(str), return_inverse=True)
    pairs = zip(layer.geometry, class_indices + 1, strict=True)
    return rasterize(pairs, image.shape, transform=image.transform, dtype="uint8"), classes


def classify_with_forest(path, labels, output_path):
    """Run the baseline: scikit-learn's random forest on all cores, with each band and its 3×3 and 7×7 means."""
    from scipy.ndimage import uniform_filter
    from sklearn.ensemble import RandomForestClassifier

    with rasterio.open(path) as image:
        bands, has_data, profile = image.read(out_dtype="float32"), image.read_masks().all(0), image.profile
        label_raster, classes = rasterize_labels(labels, image)
    stack = np.vstack([uniform_filter(bands, (1, size, size)) for size in (1, 3, 7)])
    is_labelled, result = has_data & (label_raster > 0), np.zeros_like(label_raster)
    model = RandomForestClassifier(n_jobs=-1, random_state=0).fit(stack[:, is_labelled].T, label_raster[is_labelled])
    for row_offset in range(0, len(result), 200):
        if (valid_mask := has_data[row_offset : row_offset + 200]).any():
            result[row_offset : row_offset + 200][valid_mask] = model.predict(
                stack[:, row_offset : row_offset + 200][:, valid_mask].T
            )
    with rasterio.open(output_path, "w", **profile | {"count": 1, "dtype": "uint8", "nodata": 0}) as file:
        file.write(result, 1)
    return result, classes


def _format_accuracy_range(accuracies):
    """Format the first seed's overall accuracy, and the range over all seeds."""
    overall = [100 * result["overall"] for result in accuracies]
    return f"{overall[0]:.1f} ({min(overall):.1f} to {max(overall):.1f})"


def measure_accuracy(options):
    from sklearn.metrics import f1_score

    from parcelwalk import api
    from parcelwalk.io.write.staging import create_temporary_directory

    logging.disable(logging.WARNING)
    print("| Scene, labels | Default | Macro F1 | Forest | Macro F1 | Paper | ISODATA |\n|---|---|---|---|---|---|---|")
    for name, labels in SCENES:
        scene = IMAGERY / name
        scene_options = {
            "labels": scene / labels,
            "label_class": "label",
            "dem": scene / "dem.tif",
            "test": scene / "test.gpkg",
        }
        with create_temporary_directory() as temporary_directory:
            run = partial(api.classify, scene / "image.tif", out=temporary_directory / "out", **scene_options)
            default_accuracies = [run(seed=seed).summary["accuracy"] for seed in range(options.seeds)]
            paper_summaries = [
                run(recipe="paper", baseline="isodata", seed=seed).summary for seed in range(options.seeds)
            ]
            forest_raster, classes = classify_with_forest(
                scene / "image.tif", scene / labels, temporary_directory / "peer.tif"
            )
        with rasterio.open(scene / "image.tif") as image:
            truth, names = rasterize_labels(scene / "test.gpkg", image)
        is_tested = (truth > 0) & (forest_raster > 0)
        truth, forest_predictions = names[truth[is_tested] - 1], classes[forest_raster[is_tested] - 1]
        cells = [
            _format_accuracy_range(default_accuracies),
            f"{default_accuracies[0]['macro_f1']:.2f}",
            f"{100 * (truth == forest_predictions).mean():.1f}",
            f"{f1_score(truth, forest_predictions, labels=names, average='macro'):.2f}",
            _format_accuracy_range([result["accuracy"] for result in paper_summaries]),
            f"{100 * paper_summaries[0]['baseline']['overall']:.1f}",
        ]
        print(f"| {name}, {labels} | {' | '.join(cells)} |", flush=True)


def write_tiled_scene(source, side_pixels, directory, **profile_overrides):
    """Tile the raster `source` into a square `image.tif` of `side_pixels`. Float reflectances are scaled to uint16."""
    with rasterio.open(source) as image:
        bands, profile = image.read(), image.profile
    bands = (bands * 10_000).astype("uint16") if bands.dtype.kind == "f" else bands
    size = {
        "width": side_pixels,
        "height": side_pixels,
        "dtype": bands.dtype,
        "tiled": True,
        "blockxsize": 512,
        "blockysize": 512,
    }
    with rasterio.open(directory / "image.tif", "w", **profile | size | profile_overrides) as file:
        tiled_rows = bands[:, :, np.arange(side_pixels) % bands.shape[2]]
        for row_offset in range(0, side_pixels, 512):
            rows = np.arange(row_offset, min(row_offset + 512, side_pixels))
            file.write(tiled_rows[:, rows % bands.shape[1]], window=((row_offset, rows[-1] + 1), (0, side_pixels)))


def measure_tile(options):
    scene_directory = IMAGERY / "amazon_sentinel2"
    directory = timing.get_cached_inputs(
        f"tile-{options.tile}", partial(write_tiled_scene, scene_directory / "image.tif", options.tile, compress=None)
    )
    arguments = (
        "classify",
        "image.tif",
        "--labels",
        scene_directory / "train.gpkg",
        "--label-class",
        "label",
        "--out",
        "out",
    )
    run = timing.measure_command(timing.build_parcelwalk_command(*arguments), directory)
    print(f"{options.tile**2:,} pixels, 12 bands: {run}")


def measure_nearest_unit(_):
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    from parcelwalk.classify.engine.som import Som

    points = np.random.default_rng(0).standard_normal((2_000_000, 6), np.float32)
    features = np.ascontiguousarray(points.T)
    print("| Nearest of 100 units, 6 bands, one thread | Million pixels a processor second |\n|---|---|")
    with threadpool_limits(1):
        kmeans = KMeans(100, n_init=1, random_state=0).fit(points[:2000])
        identity_transform = {"mean": np.zeros(6), "scale": np.ones(6), "projection": np.eye(6)}
        som = Som(shape=(10, 10), weights=kmeans.cluster_centers_, **identity_transform)
        for name, search in {
            "parcelwalk": lambda: som.predict_units(features),
            "KMeans.predict": lambda: kmeans.predict(points),
        }.items():
            intervals = [(time.process_time(), search(), time.process_time())[::2] for _ in range(5)]
            print(f"| {name} | {len(points) / 1e6 / min(end - start for start, end in intervals):.1f} |")


def main():
    parts = {"tile": measure_tile, "nearest": measure_nearest_unit, "accuracy": measure_accuracy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts), help="By default, all but accuracy.")
    parser.add_argument("--tile", type=int, default=10_980, help="The tile's side length in pixels.")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    selected_parts = options.parts or ["tile", "nearest"]
    if unknown := set(selected_parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    for name in selected_parts:
        parts[name](options)
