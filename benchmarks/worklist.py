"""The worklist against planted errors: F1 on synthetic registers, and average precision on real layers.

    python -m benchmarks worklist registers
    python -m benchmarks worklist layers

On a real layer, 3% of the parcels get another parcel's class on one side. The peers rank every parcel. `listed` is
the average precision of the worklist alone, with all other parcels tied last. `ranked` is that of the scores when a
rule file lists every parcel, which is the like-for-like figure.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold

from benchmarks.registers import compute_f1, generate_register
from parcelwalk import api

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
FIRST_SEED = 1000
PLANTED_RATE = 0.03
MIN_BOOSTED_CLASS_SIZE = 10


def list_mismatches(parcels, **options):
    with tempfile.TemporaryDirectory() as directory:
        columns = {"source_class": "use", "target_class": "category", "key": "id"}
        return api.match(parcels, out=Path(directory, "result"), **columns, **options).table("mismatches")


def report_registers(seed_count):
    error_rates = (0.005, 0.02, 0.1, 0.25)
    print("| Parcels | " + " | ".join(f"{rate:.1%} errors" for rate in error_rates) + " |")
    for row_count in (500, 2_000, 20_000, 200_000):
        means = []
        for error_rate in error_rates:
            registers = (generate_register(FIRST_SEED + seed, row_count, error_rate) for seed in range(seed_count))
            means.append(np.mean([compute_f1(list_mismatches(rows).key, rows.id[rows.is_error]) for rows in registers]))
        print(f"| {row_count:,} | " + " | ".join(f"{mean:.2f}" for mean in means) + " |")


def to_points(layer, source_column, target_column):
    layer = layer.dropna(subset=[source_column, target_column])
    columns = {"use": layer[source_column].to_numpy(str), "category": layer[target_column].to_numpy(str)}
    return gpd.GeoDataFrame(columns, geometry=layer.make_valid().representative_point().to_numpy(), crs=layer.crs)


def read_cambridge():
    lots = gpd.read_file(DATA_DIRECTORY / "cambridge/parcels.topojson").set_crs(4326, allow_override=True).to_crs(2249)
    uses = pd.read_csv(DATA_DIRECTORY / "cambridge/tax.csv", dtype=str).drop_duplicates("ML")
    zones = gpd.read_file(DATA_DIRECTORY / "cambridge/zoning.geojson").to_crs(2249)
    points = lots.set_geometry(lots.make_valid().representative_point()).merge(uses, on="ML")
    return to_points(points.sjoin(zones), "UseCode", "ZONE_TYPE")


def read_corine():
    """Return 5,000 cells of the 250 m maps of 2006 and 2012, as points."""
    with (
        rasterio.open(DATA_DIRECTORY / "corine/ls250_06.tif") as earlier,
        rasterio.open(DATA_DIRECTORY / "corine/ls250_12.tif") as later,
    ):
        first, second = earlier.read(1, masked=True), later.read(1, masked=True)
        rows, columns = np.random.default_rng(0).permutation(np.argwhere(~first.mask & ~second.mask))[:5_000].T
        classes = {"use": first.data[rows, columns].astype(str), "category": second.data[rows, columns].astype(str)}
        return gpd.GeoDataFrame(classes, geometry=gpd.points_from_xy(*earlier.xy(rows, columns)), crs=earlier.crs)


LAYER_READERS = {
    "Cambridge": read_cambridge,
    "CORINE": read_corine,
    "PLUTO": lambda: to_points(gpd.read_file(DATA_DIRECTORY / "pluto/lots.shp"), "BldgClass", "LandUse"),
    "Gangnam": lambda: to_points(gpd.read_file(DATA_DIRECTORY / "gangnam/Parcels.shp"), "A17", "A10"),
}


def rank_by_mutual_information(parcels):
    """Return the negative pointwise mutual information of each parcel's pair, up to a constant."""
    pair_counts, use_counts, category_counts = (
        parcels.groupby(columns).id.transform("size") for columns in (["use", "category"], "use", "category")
    )
    return -np.log(pair_counts / use_counts / category_counts)


def rank_by_boosting(parcels, label_column):
    """Return 1 minus the out-of-fold probability of each recorded label, given the other record and the position.

    The peer is told which side has the errors. Labels that are too rare to learn are pooled.
    """
    other_column = "use" if label_column == "category" else "category"
    features = np.c_[pd.factorize(parcels[other_column])[0], parcels.geometry.x, parcels.geometry.y]
    labels = parcels[label_column]
    labels = labels.where(labels.map(labels.value_counts()) >= MIN_BOOSTED_CLASS_SIZE, "rare").to_numpy(str)
    probabilities = np.zeros(len(labels))
    for train, test in KFold(3, shuffle=True, random_state=0).split(features):
        model = HistGradientBoostingClassifier(
            max_iter=30, max_leaf_nodes=15, l2_regularization=1, categorical_features=[0], early_stopping=False
        ).fit(features[train], labels[train])
        is_recorded = model.classes_ == labels[test, None]
        probabilities[test] = (model.predict_proba(features[test]) * is_recorded).sum(axis=1)
    return 1 - probabilities


def score_planted_layer(layer, column, seed):
    """Return the average precision of each method, with errors planted in `column`."""
    random, parcels = np.random.default_rng(seed), layer.assign(id=np.arange(len(layer)).astype(str))
    is_redrawn = random.random(len(layer)) < PLANTED_RATE
    parcels[column] = np.where(is_redrawn, random.permutation(layer[column].to_numpy()), layer[column])
    every_pair = pd.DataFrame({"source": ["*"], "target": ["*"], "priority": ["conditional"]})
    rankings = [
        parcels.id.map(list_mismatches(parcels, **options).set_index("key").score).fillna(0)
        for options in ({}, {"expect": every_pair})
    ]
    rankings += [rank_by_mutual_information(parcels), rank_by_boosting(parcels, column)]
    return [average_precision_score(parcels[column] != layer[column], ranking) for ranking in rankings]


def report_layers(seed_count):
    print("| Layer | Errors in | Listed | Ranked | Pointwise mutual information | Gradient boosting |")
    for name, read_layer in LAYER_READERS.items():
        layer = read_layer()
        for side, column in (("source", "use"), ("target", "category")):
            means = np.mean([score_planted_layer(layer, column, FIRST_SEED + seed) for seed in range(seed_count)], 0)
            print(f"| {name} | {side} | " + " | ".join(f"{mean:.2f}" for mean in means) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("registers", "layers"))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    logging.getLogger("parcelwalk").setLevel(logging.ERROR)
    (report_registers if arguments.part == "registers" else report_layers)(arguments.seeds)
