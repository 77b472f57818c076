from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from parcelwalk import api

TRANSFORM = rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)
SPECTRA = {"water": (300, 200, 100), "forest": (400, 700, 3000), "paddy": (900, 1400, 2000), "cane": (900, 1400, 2000)}


@dataclass
class SyntheticScene:
    """A synthetic scene in which paddy and cane have the same spectrum, and differ only in elevation."""

    directory: Path
    bands: np.ndarray
    elevations: np.ndarray
    true_labels: np.ndarray

    @staticmethod
    def write_raster(path, values, *, transform=TRANSFORM, crs="EPSG:32652", names=None, **profile):
        values = values.reshape(-1, *values.shape[-2:])
        dimensions = dict(zip(("count", "height", "width"), values.shape, strict=True))
        with rasterio.open(
            path, "w", "GTiff", dtype=values.dtype, transform=transform, crs=crs, **dimensions, **profile
        ) as file:
            file.write(values)
            file.descriptions = names or file.descriptions
        return path

    def sample_points(self, count, seed):
        pixel_indices = np.random.default_rng(seed).choice(self.true_labels.size, count, replace=False)
        rows, columns = np.divmod(pixel_indices, self.true_labels.shape[1])
        geometries = shapely.points(*(TRANSFORM @ (columns + 0.5, rows + 0.5)))
        return gpd.GeoDataFrame({"use": self.true_labels.ravel()[pixel_indices]}, geometry=geometries, crs=32652)

    def train_model(self, output_directory, *images, **options):
        arguments = {"labels": self.sample_points(600, 0), "label_class": "use", "dem": self.directory / "dem.tif"}
        if options.get("recipe") != "paper":
            arguments |= {"map_size": 4, "tuning": "full"}
        return api.classify(*images or [self.directory / "image.tif"], out=output_directory, **arguments | options)

    def apply_model(self, model, output_directory, *images, **options):
        arguments = {"model": model, "dem": self.directory / "dem.tif"} | options
        return api.classify(*images or [self.directory / "image.tif"], out=output_directory, **arguments)

    @staticmethod
    def read_map(result):
        with rasterio.open(result.directory / "landuse.tif") as file:
            return np.array(["", *result.table("legend").label])[file.read(1)]


@pytest.fixture(scope="session")
def synthetic_scene(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("scene"), np.random.default_rng(0)
    rows, columns = np.indices((120, 300))
    elevations = (rows * 2).astype("float32")
    true_labels = np.array(["water", "forest", "paddy"], object)[(rows // 20 + columns // 30) % 3]
    true_labels[(true_labels == "paddy") & (elevations >= 100)] = "cane"
    bands = (
        np.array([SPECTRA[name] for name in true_labels.ravel()]).T.reshape(3, 120, 300)
        + rng.normal(0, 20, (3, 120, 300))
    ).astype("uint16")
    SyntheticScene.write_raster(directory / "image.tif", bands, nodata=0, names=("green", "red", "nir"))
    SyntheticScene.write_raster(directory / "dem.tif", elevations)
    return SyntheticScene(directory, bands, elevations, true_labels)


@pytest.fixture(scope="session")
def trained_result(synthetic_scene):
    return synthetic_scene.train_model(
        synthetic_scene.directory / "trained",
        test=synthetic_scene.sample_points(2000, 1),
        neighbourhood="wide",
        smoothing=5,
    )


@pytest.fixture(scope="session")
def labelled_parcels():
    """Synthetic parcels, and their true uses. The first 30 records are blank, and the next 10 are wrong."""
    rng, count = np.random.default_rng(0), 1200
    class_indices = rng.integers(3, size=count)
    true_labels = np.array(["01", "02", "=shop"], object)[class_indices]
    recorded = np.concatenate(
        [[None] * 30, np.array(["02", "=shop", "01"], object)[class_indices[30:40]], true_labels[40:]]
    )
    frame = pd.DataFrame(
        {
            "parcel_id": [f"P{row}" for row in range(count)],
            "use": recorded,
            "area": np.exp(4 + 1.5 * class_indices + rng.normal(0, 0.2, count)),
            "floors": rng.integers(1, 5, count),
        }
    )
    return frame, true_labels
