"""Synthetic inputs of the feature jobs only. Each `write_*` function writes inputs of `size` to `directory`."""

import shutil
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from scipy import ndimage

from parcelwalk import api
from parcelwalk.operations.demo.deliveries import DeliveryWriter
from parcelwalk.operations.demo.parcels import generate_parcels, load_paper_counts
from parcelwalk.semantics.language import wordnet

ORIGIN = np.array([350_000, 4_100_000])
CRS = "EPSG:32652"
PARCEL_SIDE_M = 30


def _make_rng(size: int, stream: int = 0) -> np.random.Generator:
    return np.random.default_rng([2027, size, stream])


def _add_label_noise(
    classes: np.ndarray, class_count: int, rng: np.random.Generator, noise_share: float = 0.08
) -> np.ndarray:
    return np.where(
        rng.random(classes.shape) < noise_share, rng.integers(class_count, size=classes.shape), classes % class_count
    )


def write_deliveries(directory: Path, size: int) -> None:
    """Write an AL_D195 and an AL_D003 file in CP949."""
    counts = load_paper_counts("jeonnam")
    parcels = generate_parcels(
        _make_rng(size).multinomial(size, (counts / counts.sum()).ravel()).reshape(counts.shape), 5
    )
    delivery = DeliveryWriter(
        parcels, "가상도", {f"44{130 + 20 * number}": f"제{number + 1}시" for number in range(12)}
    )
    delivery.write_land_use(directory / "AL_D195_44.csv")
    delivery.write_register(directory / "AL_D003_44.csv")


def _compute_true_classes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the true class at each coordinate. The classes form sinusoidal bands."""
    return (np.sin(x / 310) * 4 + np.cos(y / 230) * 4 + (x + y) / 900).astype(int) % 15


def _make_voronoi_parcels(size: int, stream: int) -> geopandas.GeoDataFrame:
    """Return `size` Voronoi cells, with a vertex at least every 12 m."""
    rng, side = _make_rng(size, stream), size**0.5 * PARCEL_SIDE_M
    seeds, extent = rng.uniform(0, side, (size, 2)), shapely.box(*ORIGIN, *(ORIGIN + side))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds + ORIGIN), extend_to=extent))
    is_on_boundary = ~shapely.contains_properly(extent, cells)
    cells[is_on_boundary] = shapely.intersection(cells[is_on_boundary], extent)
    classes = _add_label_noise(
        _compute_true_classes(*(shapely.get_coordinates(shapely.centroid(cells)) - ORIGIN).T), 15, rng
    )
    return geopandas.GeoDataFrame({"class": classes.astype(str)}, geometry=shapely.segmentize(cells, 12), crs=CRS)


def write_cadastres(directory: Path, size: int) -> None:
    """Write two independent cadastres of the same extent."""
    for stream, name in enumerate(("source", "target")):
        _make_voronoi_parcels(size, stream).to_parquet(directory / f"{name}.parquet", row_group_size=65_536)


def _write_raster(path: Path, bands: np.ndarray, cell_m: float, nodata: int) -> None:
    count, height, width = bands.shape
    grid = {"crs": CRS, "transform": Affine(cell_m, 0, ORIGIN[0], 0, -cell_m, ORIGIN[1] + height * cell_m)}
    layout = {"dtype": bands.dtype, "nodata": nodata, "tiled": True, "compress": "lzw"}
    with rasterio.open(path, "w", "GTiff", width, height, count, **grid, **layout) as raster:
        raster.write(bands)


def _make_land_cover(side: int, cell_m: float, stream: int) -> np.ndarray:
    """Return the true classes in blocks of 7 × 7 cells, with label noise."""
    coordinates = np.arange(side // 7 + 2) * 7 * cell_m
    blocks = _add_label_noise(
        _compute_true_classes(coordinates, side * cell_m - coordinates[:, None]), 15, _make_rng(side, stream)
    ).astype("uint8")
    block_indices = (np.arange(side) + 3 * stream) // 7
    return blocks[:, block_indices][block_indices]


def write_rasters(directory: Path, size: int) -> None:
    """Write two land-cover rasters on the same grid."""
    for stream, name in enumerate(("source", "target")):
        _write_raster(directory / f"{name}.tif", _make_land_cover(round(size**0.5), 5, stream)[None], 5, 255)


def write_parcels_on_raster(directory: Path, size: int) -> None:
    """Write a cadastre and a raster of 10 m cells."""
    _make_voronoi_parcels(size, 0).to_parquet(directory / "source.parquet")
    _write_raster(directory / "target.tif", _make_land_cover(int(size**0.5 * PARCEL_SIDE_M / 10), 10, 1)[None], 10, 255)


def write_counts(directory: Path, size: int) -> None:
    """Write `size` classes per side, of unequal weight. Each source has one true target and twelve noise targets."""
    rng, sources = _make_rng(size), np.arange(size)
    weight = rng.lognormal(6, 1, size)
    rows = [pd.DataFrame({"source": sources, "target": sources // 3 * 3 + rng.integers(3, size=size), "n": weight})]
    rows += [pd.DataFrame({"source": sources, "target": rng.permutation(size), "n": weight / 80}) for _ in range(12)]
    table = pd.concat(rows).assign(weight=lambda frame: rng.poisson(frame.n)).query("weight > 0")
    table.groupby(["source", "target"]).weight.sum().to_csv(directory / "counts.csv")


def write_two_results(directory: Path, size: int) -> None:
    """Write two results of `match`, the second with three pairs forbidden."""
    write_counts(directory, size)
    first = api.match(table=directory / "counts.csv", out=directory / "first")
    overrides = first.table("crosswalk").head(3).assign(action="forbid")
    api.match(table=directory / "counts.csv", overrides=overrides, out=directory / "second")


def write_layer_and_result(directory: Path, size: int) -> None:
    """Write a GeoPackage of parcels with both classes, and its result, in which a quarter of them are mismatches."""
    layer = _make_voronoi_parcels(size, 0).rename(columns={"class": "use"})
    category = _add_label_noise(layer.use.to_numpy(int), 15, _make_rng(size, 1), 0.27).astype(str)
    layer.assign(pnu=[f"p{number}" for number in range(size)], category=category).to_file(directory / "parcels.gpkg")
    api.match(
        directory / "parcels.gpkg", source_class="use", target_class="category", key="pnu", out=directory / "result"
    )


def write_scene(directory: Path, size: int) -> None:
    """Write a six-band image of eight classes with overlapping spectra, and 2,000 labelled points."""
    side, rng = round(size**0.5), _make_rng(size)
    truth = _make_land_cover(side, 10, 0) % 8
    bands = np.empty((6, side, side), "uint16")
    for band, means in zip(bands, rng.uniform(1500, 3000, (6, 8)).astype("float32"), strict=True):
        band[:] = means[truth] + 700 * ndimage.uniform_filter(rng.standard_normal(truth.shape, "float32"), 2).clip(-2)
    _write_raster(directory / "image.tif", bands, 10, 0)
    row, column = rng.integers(side, size=(2, 2000))
    points = shapely.points(ORIGIN + np.column_stack([column + 0.5, side - row - 0.5]) * 10)
    geopandas.GeoDataFrame({"label": truth[row, column] + 1}, geometry=points, crs=CRS).to_file(
        directory / "labels.gpkg"
    )


def write_records(directory: Path, size: int) -> None:
    """Write parcels of twelve uses with five measurements and a category. 5% of the uses are null."""
    rng = _make_rng(size)
    use = rng.zipf(1.5, size) % 12
    names = ("area", "price", "frontage", "slope", "floor_space")
    columns = {name: np.exp(rng.uniform(3, 6, 12)[use] + rng.normal(0, 0.5, size)) for name in names}
    labels = pd.Series(use).map("use {}".format).mask(rng.random(size) < 0.05)
    category = pd.Series(_add_label_noise(use, 6, rng, 0.2)).map("category {}".format)
    pd.DataFrame({"use": labels, "category": category, **columns}).to_parquet(directory / "parcels.parquet")


def _collect_hyponyms(root_name: str, count: int) -> dict:
    """Return the first `count` synsets under `root_name` in breadth-first order, each mapped to its parent."""
    lexicon = wordnet.load_wordnet()
    parents = {lexicon.find_synset_by_name(root_name): None}
    for parent in (queue := list(parents)):
        queue += (children := [child for child in lexicon.get_linked_synsets(parent, "~")[:40] if child not in parents])
        parents |= dict.fromkeys(children, parent)
    assert len(parents) >= count
    return dict(list(parents.items())[:count])


def write_legends(directory: Path, size: int) -> None:
    """Write two legends of WordNet artefacts, with independently chosen synonyms, and counts that relate them."""
    senses = _collect_hyponyms("artifact.n.01", size)
    for stream, name in enumerate(("source", "target")):
        rng = _make_rng(size, stream)
        rows = [
            (f"c{sense.offset}", rng.choice(sense.words), parent and f"c{parent.offset}", sense.definition)
            for sense, parent in senses.items()
        ]
        table = pd.DataFrame(rows, columns=["code", "label", "parent", "definition"])
        table["definition"] = [" ".join(text.split()[stream:]) for text in table.definition]
        table.to_csv(directory / f"{name}.csv", index=False)
    pd.DataFrame({"source": table.code, "target": table.code, "weight": 50}).to_csv(
        directory / "counts.csv", index=False
    )


def write_rule_text(directory: Path, size: int) -> None:
    """Write `size` words of synthetic by-laws."""
    rng = _make_rng(size)
    locations = [
        "road",
        "lane",
        "bridge",
        "park",
        "pavement",
        "footpath",
        "square",
        "beach",
        "field",
        "forest",
        "harbour",
        "garden",
        "market",
        "tunnel",
    ]
    actions = [
        "walk",
        "drive",
        "cycle",
        "camp",
        "swim",
        "fish",
        "wait",
        "stop",
        "ride",
        "play",
        "trade",
        "run",
        "skate",
        "unload",
    ]
    templates = (
        "You may {} on the {} when it is safe to do so.",
        "Visitors must not {} in a {} after dark, unless a sign allows it.",
        "People often {} along the {}, and should give way to others there.",
    )
    sentences = (rng.choice(templates).format(rng.choice(actions), rng.choice(locations)) for _ in range(size // 13))
    lines = (sentence + ("\n\n" if number % 5 == 4 else " ") for number, sentence in enumerate(sentences))
    (directory / "rules.txt").write_text("".join(lines), "utf-8")


def write_ontologies(directory: Path, size: int) -> None:
    """Write two permitted-use tables of `size` districts and 120 uses, and their ontologies."""
    for stream, name in enumerate(("first", "second")):
        districts = pd.Index([f"{name} {number}" for number in range(size)], name="entity")
        values = _make_rng(size, stream).choice([0, 0, 0.5, 1], (size, 120))
        pd.DataFrame(values, districts, [f"use {number}" for number in range(120)]).to_csv(directory / f"{name}.csv")
        api.ontology_build(directory / f"{name}.csv", out=directory / name)


def write_workspace(directory: Path, size: int) -> None:
    """Write `size` provinces of 100,000 parcels. One is refreshed, and the others are copies of it."""
    write_deliveries(directory, 100_000)
    config_header = 'profile = "korea"\nsource = "AL_D195_44.csv"\ntarget = "AL_D003_44.csv"\n'
    (directory / "parcelwalk.toml").write_text(f"{config_header}[provinces.0]\n", "utf-8")
    api.refresh(config=directory)
    for code in range(1, size):
        shutil.copytree(
            directory / "workspace" / "0", directory / "workspace" / str(code), ignore=shutil.ignore_patterns("cache")
        )
    (directory / "parcelwalk.toml").write_text(
        config_header + "".join(f"[provinces.{code}]\n" for code in range(size)), "utf-8"
    )
