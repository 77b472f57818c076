"""Conversion of curves, measured geometries and closed polylines to the simple features that later stages read."""

import io
import warnings

import pyarrow as pa

from parcelwalk.io.read.wkb_headers import has_curves, has_measures


def linearize_wkt(texts: list[str]) -> list[bytes | None]:
    """Return the WKB of each WKT in `texts`, with arcs approximated by line segments. Invalid WKT gives None."""
    import pyarrow.csv
    import pyogrio.raw

    from parcelwalk.io.write.staging import create_temporary_directory

    with create_temporary_directory() as directory, warnings.catch_warnings(action="ignore"):
        path = directory / "curves.csv"
        pyarrow.csv.write_csv(pa.table({"id": range(len(texts)), "WKT": texts}), path)
        return list(pyogrio.raw.read(path, columns=[], MAX_LINE_SIZE="-1")[2])


def convert_to_simple_features(wkb: pa.Array) -> pa.Array:
    """Return `wkb` with arcs approximated by line segments and M coordinates removed. Z coordinates are kept."""
    if has_curves(wkb):
        import pyogrio.raw

        buffer = io.BytesIO()
        options = {"driver": "GPKG", "geometry_name": "geometry", "geometry_type": "Unknown", "SPATIAL_INDEX": "NO"}
        with warnings.catch_warnings(action="ignore"):
            pyogrio.raw.write_arrow(pa.table({"geometry": wkb}), buffer, layer="curves", **options)
            wkb = pa.array(list(pyogrio.raw.read(buffer.getvalue())[2]), pa.binary())
    if has_measures(wkb):
        import shapely

        geometries = shapely.from_wkb(wkb.to_numpy(zero_copy_only=False), on_invalid="fix")
        has_z = shapely.has_z(geometries)
        values = shapely.to_wkb(geometries, output_dimension=2, flavor="iso")
        values[has_z] = shapely.to_wkb(geometries[has_z], output_dimension=3, flavor="iso")
        wkb = pa.array(values, pa.binary())
    return wkb


def polygonize_closed_lines(wkb: pa.Array) -> pa.Array:
    """Return `wkb` with each closed line string as a polygon, which is how CAD drawings represent an area."""
    import shapely

    values = wkb.to_numpy(zero_copy_only=False)
    geometries = shapely.from_wkb(values, on_invalid="ignore")
    is_ring = shapely.is_closed(geometries) & (shapely.get_num_points(geometries) >= 4)
    polygons = [shapely.Polygon(line) for line in geometries[is_ring]]
    values[is_ring] = shapely.to_wkb(polygons, flavor="iso")
    return pa.array(values, pa.binary())
