"""Recovery of planted crosswalks by the learned groups, and stage timings on large tables."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.planted import ERROR_MODELS, build_contingency_table, make_block_table, plant_crosswalk
from parcelwalk.io.write.tables import write_parquet
from parcelwalk.match.correspondence import stages
from parcelwalk.match.correspondence.grouping import fit_groups
from parcelwalk.match.correspondence.moves import compute_link_partitions
from parcelwalk.schemas.match import CROSSTAB

TABLE_PARAMETERS = {
    "1:1, 100 errors a class": (1, 0.05),
    "groups of 5, 10 errors a class": (5, 0.005),
    "1:1, every cell filled": (1, 3),
}


def _print_accuracy(table_count: int) -> None:
    print("| Planted tables | Errors | Best links | parcelwalk |\n|---|---|---|---|")
    for kind, description in ERROR_MODELS.items():
        scores = []
        for seed in range(1000, 1000 + table_count):
            planted = plant_crosswalk(kind, seed)
            links = compute_link_partitions(planted.counts, np.zeros(planted.counts.class_count, np.intp))[0]
            scores.append(
                [
                    planted.compute_pair_f1(predicted_groups)
                    for predicted_groups in (links, fit_groups(planted.counts).groups)
                ]
            )
        print("| {} | {} | {:.3f} | {:.3f} |".format(kind, description, *np.mean(scores, axis=0)), flush=True)


def time_stages(parcels: np.ndarray, resamples: int = 100) -> tuple[list[float], int]:
    """Return the seconds of the embed, cluster and group stages, and the number of groups."""
    counts = build_contingency_table(parcels)
    codes = np.array(counts.codes)
    cells = {"source": codes[counts.source], "target": codes[counts.target]}
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        crosstab = write_parquet(directory, CROSSTAB, cells | {"weight": counts.weight, "parcels": counts.parcels})
        timestamps = [time.perf_counter()]
        embedding = stages.write_embedding(crosstab, directory)
        timestamps.append(time.perf_counter())
        stages.write_hierarchy(crosstab, embedding, directory, resamples=resamples)
        timestamps.append(time.perf_counter())
        evidence = stages.write_groups(crosstab, embedding, directory, resamples=resamples)
        return np.diff([*timestamps, time.perf_counter()]).tolist(), evidence["groups"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=0, help="planted tables of each kind to score")
    parser.add_argument("--classes", type=int, default=2000, help="classes per side of the timed tables; 0 for none")
    arguments = parser.parse_args()
    if arguments.tables:
        _print_accuracy(arguments.tables)
    if class_count := arguments.classes:
        print(
            f"\n| {class_count:,} × {class_count:,} classes | Filled cells | Groups | Embed | Cluster | Group |"
            f"\n{'|---' * 6}|"
        )
        for name, parameters in TABLE_PARAMETERS.items():
            table = make_block_table(class_count, *parameters)
            seconds, group_count = time_stages(table)
            times = " | ".join(f"{stage_seconds:.1f} s" for stage_seconds in seconds)
            print(f"| {name} | {np.count_nonzero(table):,} | {group_count:,} | {times} |", flush=True)
