"""Synthetic cross-tabulations with a known crosswalk, under several kinds of error."""

from dataclasses import dataclass

import numpy as np

from parcelwalk.match.correspondence.contingency import ContingencyTable, from_cells

ERROR_MODELS = {
    "independent": "errors fall anywhere, unevenly",
    "neighbour": "80% of each group's errors go to the next group",
    "neighbour by target": "the same, with the sides swapped",
    "only neighbour": "all errors go to the next group, very unevenly",
    "random neighbour": "70% go to one group, which several may share",
    "mutual": "groups are confused in pairs, both ways",
    "uneven": "some groups leak much to their neighbour, and others hardly at all",
    "neighbour by class": "each source class has a neighbouring group of its own",
    "small sample": "independent errors, 2,000 parcels",
    "areas": "independent errors, 20,000 parcels, weighed by very unequal areas",
    "no counterpart": "independent errors, and four classes that are spread by chance",
    "dominant": "independent errors, and one group with 90% of the parcels",
    "editions": "one legend twice, with sizes over four orders of magnitude and 1 to 20% of a few classes changed",
    "exact": "no errors, so the table falls apart; 2,000 parcels",
}


@dataclass(frozen=True)
class PlantedTable:
    """`groups` is each class's true group, in the order of `counts`. −1 means no counterpart."""

    counts: ContingencyTable
    groups: np.ndarray

    def compute_pair_f1(self, predicted_groups: np.ndarray) -> float:
        """Return the F1 score of `predicted_groups`, over the source-target pairs that share a group."""
        source_count = self.counts.source_count
        true_pairs, predicted_pairs = (
            (groups[:source_count, None] == groups[source_count:]) & (groups[:source_count, None] >= 0)
            for groups in (self.groups, predicted_groups)
        )
        return 2 * (true_pairs & predicted_pairs).sum() / (true_pairs.sum() + predicted_pairs.sum())


def build_contingency_table(parcels: np.ndarray, weights: np.ndarray | None = None) -> ContingencyTable:
    """Convert the matrix `parcels` to a table with classes s0, s1, ... and t0, t1, ..., omitting empty classes."""
    weights = parcels if weights is None else weights
    rows, columns = np.nonzero(weights)
    (sources, row_indices), (targets, column_indices) = (
        np.unique(indices, return_inverse=True) for indices in (rows, columns)
    )
    names = [f"s{number}" for number in sources], [f"t{number}" for number in targets]
    return from_cells(
        *names, row_indices, column_indices, weights[rows, columns].astype(float), parcels[rows, columns].astype(float)
    )


def _sample_edition_counts(rng: np.random.Generator) -> np.ndarray:
    sizes = 10 ** rng.uniform(2, 6, rng.integers(10, 40))
    expected = np.diag(sizes)
    for old, new in rng.integers(0, len(sizes), (len(sizes), 2)):
        expected[old, new] += min(sizes[old], sizes[new]) * rng.uniform(0.01, 0.2)
    return expected


def _sample_error_distribution(
    kind: str, rng: np.random.Generator, agreement: np.ndarray, row_groups: np.ndarray, column_groups: np.ndarray
):
    group_count, independence = row_groups.max() + 1, np.outer(agreement.sum(axis=1), agreement.sum(axis=0))
    background = independence * rng.gamma(0.4, size=agreement.shape)
    background /= background.sum()

    def sample_confusion(
        neighbours: np.ndarray, gamma_shape: float = 2, normalization_groups: np.ndarray = row_groups
    ) -> np.ndarray:
        weights = (neighbours[:, None] == column_groups) * independence * rng.gamma(gamma_shape, size=agreement.shape)
        return (
            weights
            * (
                np.bincount(normalization_groups, agreement.sum(axis=1))
                / np.bincount(normalization_groups, weights.sum(axis=1))
            )[normalization_groups, None]
        )

    next_groups = (row_groups + 1) % group_count
    match kind:
        case "neighbour" | "neighbour by target":
            return 0.8 * sample_confusion(next_groups) + 0.2 * background
        case "only neighbour":
            return sample_confusion(next_groups, 0.4)
        case "random neighbour":
            return (
                0.7
                * sample_confusion(
                    (row_groups + rng.integers(1, group_count, group_count)[row_groups]) % group_count, 0.4
                )
                + 0.3 * background
            )
        case "mutual":
            return 0.8 * sample_confusion((row_groups ^ 1) % group_count) + 0.2 * background
        case "uneven":
            return (
                sample_confusion(next_groups) * rng.choice([0.01, 0.3, 1.5], group_count)[row_groups, None]
                + 0.2 * background
            )
        case "neighbour by class":
            class_neighbours = (row_groups + rng.integers(1, group_count, len(row_groups))) % group_count
            return (
                0.8 * sample_confusion(class_neighbours, normalization_groups=np.arange(len(row_groups)))
                + 0.2 * background
            )
    return background * (kind != "exact")


def plant_crosswalk(kind: str, seed: int) -> PlantedTable:
    """Sample 5 to 15 groups of 1 to 5 classes per side, of very unequal sizes: 500,000 parcels with 5 to 35% errors."""
    rng = np.random.default_rng([seed, list(ERROR_MODELS).index(kind)])
    group_count = rng.integers(5, 16)
    row_groups, column_groups = (
        np.arange(group_count).repeat(rng.choice([1, 2, 3, 5], group_count, p=np.array([3, 2, 1, 1]) / 7)) for _ in "st"
    )
    sizes = rng.lognormal(0, 1.5, group_count)
    if kind == "dominant":
        sizes[0] = 9 * sizes[1:].sum()
    agreement = np.outer(rng.lognormal(size=len(row_groups)), rng.lognormal(size=len(column_groups)))
    agreement *= (row_groups[:, None] == column_groups) * rng.gamma(2, size=agreement.shape)
    agreement *= (sizes / sizes.sum() / np.bincount(row_groups, agreement.sum(axis=1)))[row_groups, None]
    error_share = rng.uniform(0.05, 0.35)
    expected = (1 - error_share) * agreement + error_share * _sample_error_distribution(
        kind, rng, agreement, row_groups, column_groups
    )
    expected *= {"small sample": 2e3, "exact": 2e3, "areas": 2e4}.get(kind, 5e5)
    if kind == "editions":
        expected = _sample_edition_counts(rng)
        row_groups = column_groups = np.arange(len(expected))
    if kind == "no counterpart":
        expected = np.vstack([expected, np.outer(rng.uniform(0.005, 0.1, 2), expected.sum(axis=0))])
        expected = np.hstack([expected, np.outer(expected.sum(axis=1), rng.uniform(0.005, 0.1, 2))])
        row_groups, column_groups = np.append(row_groups, [-1, -1]), np.append(column_groups, [-1, -1])
    parcels = rng.poisson(expected)
    if kind == "neighbour by target":
        parcels, row_groups, column_groups = parcels.T, column_groups, row_groups
    weights = rng.gamma(0.3 * parcels, 2000) * rng.lognormal(size=(len(row_groups), 1)) if kind == "areas" else None
    counts = build_contingency_table(parcels, weights)
    return PlantedTable(
        counts, np.array([(row_groups if code[0] == "s" else column_groups)[int(code[1:])] for code in counts.codes])
    )


def make_block_table(class_count: int, group_size: int, error_rate: float) -> np.ndarray:
    """Return a block-diagonal count matrix with uniform Poisson noise of mean `error_rate` per cell."""
    rng, groups = np.random.default_rng(0), np.arange(class_count) // group_size
    block_weights = (groups[:, None] == groups) * rng.lognormal(size=(class_count, 1))
    return rng.poisson(block_weights * (500 + 4 * error_rate * class_count) / group_size + error_rate)
