"""Small synthetic input files, with the names that the manual's commands use."""

import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely

GRID_SIZE = 20
"""The number of parcels along each side of a square grid. Each is 30 m wide, and each use fills a vertical strip."""

WEST, NORTH = 200_000, 550_000
USES = np.array(["house", "shop", "rice", "road"])
CATEGORIES = np.array(["site", "site", "paddy", "way"])
KOREAN_USES = np.array(["110", "210", "610", "910"])
KOREAN_CATEGORIES = np.array(["08", "08", "02", "14"])
CATEGORY_SYMBOLS = np.array(["대", "대", "답", "도"])
SPECTRA = np.array([(900, 1100, 1300), (1500, 1600, 1500), (400, 600, 3000), (700, 700, 700)])

TEXT_BY_FILE_NAME = {
    "habitats.csv": "code,label\nF1,Beech forest\nF2,Pine forest\nG,Alpine grassland\nW,Mountain lake\n",
    "cover.csv": "code,label\n31,Forests\n32,Natural grassland\n5,Water bodies\n",
    "ranked.csv": "source,target,subsumption_rank,equivalence_rank\nF1,31,1,\nW,5,2,\nG,31,3,\n",
    "returned.csv": "key,outcome\n1168010100100010000,confirmed\n1168010100100240000,dismissed\n",
    "uk-highway-code.md": "You may drive on a motorway. You must not walk on a motorway. Walk on the footpath.\n",
    "ny-drivers-manual.txt": "You may drive on an expressway. Do not drive on a sidewalk. Walk on the sidewalk.\n",
}


def write_samples(directory):
    """Write every sample file to `directory`."""
    rng = np.random.default_rng(0)
    parcels = _create_parcels(rng)
    _write_records(directory, parcels)
    _write_korean_deliveries(directory, parcels)
    _write_rasters(directory, rng)
    for name, text in TEXT_BY_FILE_NAME.items():
        (directory / name).write_text(text, "utf-8")


def _create_parcels(rng):
    """Return the grid of parcels. One in 23 has the category of the next use, and so is a mismatch."""
    indices = np.arange(GRID_SIZE**2)
    row, column = np.divmod(indices, GRID_SIZE)
    use_indices = column * len(USES) // GRID_SIZE
    west, north = WEST + 30 * column, NORTH - 30 * row
    columns = {
        "pnu": [f"11680101001{lot + 1:04}0000" for lot in indices],
        "use_index": use_indices,
        "category_index": (use_indices + (indices % 23 == 0)) % len(USES),
        "price": rng.normal(1000 * (use_indices + 1), 100).round(),
    }
    parcels = gpd.GeoDataFrame(columns, geometry=shapely.box(west, north - 30, west + 30, north), crs=5186)
    return parcels.assign(
        use=USES[use_indices], category=CATEGORIES[parcels.category_index], zone=CATEGORIES[use_indices]
    )


def _write_records(directory, parcels):
    for name in ("uis.csv", "tax.csv"):
        parcels[["pnu", "use"]].to_csv(directory / name, index=False)
    for name in ("klis.gpkg", "klis.shp"):
        parcels[["pnu", "category", "geometry"]].to_file(directory / name)
    parcels[["pnu", "use", "category", "price", "geometry"]].to_file(directory / "parcels.gpkg")
    parcels[["pnu", "geometry"]].to_file(directory / "lots.shp")
    parcels[["zone", "geometry"]].dissolve("zone").to_file(directory / "zoning.shp")
    points = gpd.GeoDataFrame({"label": parcels.use}, geometry=parcels.centroid)
    points[::2].to_file(directory / "train.gpkg")
    points[1::2].to_file(directory / "test.gpkg")


def _write_korean_deliveries(directory, parcels):
    uses, categories = KOREAN_USES[parcels.use_index], KOREAN_CATEGORIES[parcels.category_index]

    def write_delivery(name, district, key, columns):
        frame = pd.DataFrame({key: district + parcels.pnu.str[5:], **columns})
        staging_directory = directory / "unpacked"
        staging_directory.mkdir()
        if "geometry" in columns:
            gpd.GeoDataFrame(frame).to_file(staging_directory / f"{name}.shp", encoding="cp949")
        else:
            frame.to_csv(staging_directory / f"{name}.csv", index=False, encoding="cp949")
        with zipfile.ZipFile(directory / f"{name}.zip", "w") as archive:
            for path in sorted(staging_directory.iterdir()):
                archive.write(path, path.name)
                path.unlink()
        staging_directory.rmdir()

    geometry_column = {"geometry": parcels.geometry}
    write_delivery(
        "AL_D194_11680_20260520",
        "11680",
        "A1",
        {"A10": categories, "A17": uses, "A25": parcels.price, **geometry_column},
    )
    class_columns = {"지목코드": categories, "토지이용상황코드": uses}
    write_delivery("AL_D195_46_20260520", "46230", "고유번호", class_columns)
    write_delivery("AL_D195_12_20261101", "12190", "고유번호", class_columns)
    lots = [f"{lot + 1}{symbol}" for lot, symbol in enumerate(CATEGORY_SYMBOLS[parcels.category_index])]
    write_delivery("LSMD_CONT_LDREG_46_202605", "46230", "PNU", {"JIBUN": lots, **geometry_column})


def _write_rasters(directory, rng):
    size = 3 * GRID_SIZE
    row, column = np.indices((size, size))
    use_indices = column * len(USES) // size
    grid = {"transform": rasterio.Affine(10, 0, WEST, 0, -10, NORTH), "crs": "EPSG:5186", "height": size, "width": size}

    def write_raster(name, values):
        bands = values.reshape(-1, size, size).astype("uint16")
        with rasterio.open(directory / name, "w", "GTiff", dtype="uint16", count=len(bands), **grid) as file:
            file.write(bands)

    for name in ("scene.tif", "next_year.tif"):
        write_raster(name, rng.normal(np.moveaxis(SPECTRA[use_indices], -1, 0), 20))
    write_raster("dem.tif", 5 * row)
    write_raster("landcover.tif", use_indices + 1)
    write_raster("cover_2006.tif", use_indices + 1)
    write_raster("cover_2012.tif", 10 * np.maximum(use_indices, 1))
