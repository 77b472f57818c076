"""Run the embedding, hierarchy and grouping stages on a weight matrix."""

from dataclasses import dataclass

import numpy as np
import pyarrow.parquet as pq

from parcelwalk.io.write.tables import write_parquet
from parcelwalk.match.correspondence import stages
from parcelwalk.schemas.match import CROSSTAB


def get_member_codes(row):
    """Return the class codes of a merge or group `row`."""
    return frozenset(row["sources"] + row["targets"])


@dataclass
class CorrespondenceResult:
    directory: object
    evidence: dict

    def read_rows(self, name):
        return pq.read_table(self.directory / f"{name}.parquet").to_pylist()

    @property
    def merges(self):
        return [get_member_codes(row) for row in self.read_rows("hierarchy")]

    @property
    def groups(self):
        return {" ".join(sorted(get_member_codes(row))) for row in self.read_rows("groups")}

    @property
    def relations(self):
        return {(row["source"], row["target"]): row["relation"] for row in self.read_rows("crosswalk")}


def run_correspondence(directory, weights, parcels=None, *, names=None, shuffle_seed=0, resamples=5, seed=0, **options):
    """Run the stages in `directory`. Class codes are s0, s1, ... and t0, t1, ... unless `names` gives both lists."""
    weights = np.asarray(weights, float)
    parcels = weights if parcels is None else np.asarray(parcels, float)
    sources, targets = names or (
        [f"{side}{index}" for index in range(size)] for side, size in zip("st", weights.shape, strict=True)
    )
    rows, columns = np.random.default_rng(shuffle_seed).permutation(np.argwhere(weights)).T
    cells = {"source": [sources[row] for row in rows], "target": [targets[column] for column in columns]}
    directory.mkdir(exist_ok=True)
    numeric_columns = {"weight": weights[rows, columns], "parcels": parcels[rows, columns]}
    crosstab_path = write_parquet(directory, CROSSTAB, cells | numeric_columns)
    embedding_path = stages.write_embedding(crosstab_path, directory)
    stages.write_hierarchy(crosstab_path, embedding_path, directory, resamples=resamples, seed=seed)
    return CorrespondenceResult(
        directory,
        stages.write_groups(crosstab_path, embedding_path, directory, resamples=resamples, seed=seed, **options),
    )


def read_paper_table(data, region):
    """Return the published counts of `region`, and the source and target class codes."""
    counts = np.loadtxt(data / "paper" / f"{region}.csv", delimiter=",", skiprows=1)[:, 1:]
    return counts, ([str(number) for number in range(1, 22)], list("ABCDEFGHIJKLMNOPQRST"))
