"""Overlays by other tools. Each writes `<name>.csv` with the columns source, target and weight.

Run in an input directory: `python overlay_peers.py NAME`. None repairs geometries or corrects for self-overlap.
"""

import sys

AREA_QUERY = """
    select s.class as source, t.class as target, sum(ST_Area(ST_Intersection(s.geometry, t.geometry))) as weight
    from s join t on ST_Intersects(s.geometry, t.geometry)
    group by 1, 2
"""


def _read_layers():
    import geopandas

    return [geopandas.read_parquet(f"{side}.parquet").rename(columns={"class": side}) for side in ("source", "target")]


def _sum_by_class_pair(source, target, weight):
    import pandas as pd

    rows = pd.DataFrame({"source": source, "target": target, "weight": weight})
    return rows.groupby(["source", "target"], as_index=False).sum()


def overlay_with_sedonadb():
    import sedona.db

    connection = sedona.db.connect()
    for side in ("source", "target"):
        connection.read_parquet(f"{side}.parquet").to_view(side[0])
    return connection.sql(AREA_QUERY).to_pandas()


def overlay_with_duckdb():
    from parcelwalk.io import database

    with database.connect(spatial=True) as connection:
        connection.execute("set enable_geoparquet_conversion = true")
        for side in ("source", "target"):
            connection.read_parquet(f"{side}.parquet").create_view(side[0])
        return connection.sql(AREA_QUERY).df()


def overlay_with_geopandas():
    source, target = _read_layers()
    pieces = source.overlay(target, keep_geom_type=False, make_valid=False)
    return _sum_by_class_pair(pieces.source, pieces.target, pieces.area)


def overlay_with_tobler():
    from tobler.area_weighted.area_interpolate import _area_tables_binning

    source, target = _read_layers()
    table = _area_tables_binning(source, target, "auto").tocoo()
    return _sum_by_class_pair(
        source.source.to_numpy()[table.row], target.target.to_numpy()[table.col], table.data.astype(float)
    )


def overlay_with_numpy():
    import numpy as np
    import rasterio

    with rasterio.open("source.tif") as source, rasterio.open("target.tif") as target:
        pairs, counts = np.unique(source.read(1).astype("uint16") * 256 + target.read(1), return_counts=True)
        return _sum_by_class_pair(pairs // 256, pairs % 256, counts * source.res[0] ** 2).query(
            "source < 255 and target < 255"
        )


def overlay_with_exactextract():
    import geopandas
    import numpy as np
    import rasterio
    from exactextract import exact_extract

    source = geopandas.read_parquet("source.parquet")
    with rasterio.open("target.tif") as target:
        zonal_statistics = exact_extract(
            target, source, ["unique", "frac", "count"], strategy="raster-sequential", output="pandas"
        )
        lengths, cell_m2 = zonal_statistics["unique"].map(len), target.res[0] ** 2
    areas = (
        np.concatenate(zonal_statistics["frac"]) * np.repeat(zonal_statistics["count"].to_numpy(), lengths) * cell_m2
    )
    return _sum_by_class_pair(
        np.repeat(source["class"].to_numpy(), lengths), np.concatenate(zonal_statistics["unique"]).astype(int), areas
    )


if __name__ == "__main__":
    globals()[f"overlay_with_{sys.argv[1]}"]().to_csv(f"{sys.argv[1]}.csv", index=False)
