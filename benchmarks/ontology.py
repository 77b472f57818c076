"""All-pairs similarity of two synthetic ontologies against pgmpy, and retrieval of same-named entities."""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import build_parcelwalk_command, get_cached_inputs, measure_command

LEVELS = 10
PGMPY_PAIRS = 200


def make_link_matrices(entity_count: int, action_count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, LEVELS + 1, (2, entity_count, action_count)) / LEVELS


def build_ontologies(entity_count: int, action_count: int, directory: Path) -> None:
    """Build two ontologies in `directory`, with every link stated."""
    import pandas as pd

    from parcelwalk import api

    for name, values in zip(("first", "second"), make_link_matrices(entity_count, action_count), strict=True):
        names = pd.Index([f"{name} {index}" for index in range(entity_count)], name="entity")
        pd.DataFrame(values, names, [f"use {index}" for index in range(action_count)]).to_csv(directory / f"{name}.csv")
        api.ontology_build(directory / f"{name}.csv", out=directory / name)


def estimate_pgmpy_seconds(entity_count: int, action_count: int) -> float:
    """Time variable elimination on the same virtual nodes for a sample of pairs, and extrapolate to all pairs."""
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork

    cpds = [TabularCPD(name, size, [[1 / size]] * size) for name, size in (("action", action_count), ("level", LEVELS))]
    for side, values in zip("st", make_link_matrices(entity_count, action_count), strict=True):
        for index, row in enumerate(values):
            true_probabilities = (row[:, None] * LEVELS > np.arange(LEVELS) + 0.5).ravel().astype(float)
            cpds.append(
                TabularCPD(
                    f"{side}{index}",
                    2,
                    [1 - true_probabilities, true_probabilities],
                    ["action", "level"],
                    [action_count, LEVELS],
                )
            )
    model = DiscreteBayesianNetwork([(parent, cpd.variable) for cpd in cpds for parent in cpd.variables[1:]])
    model.add_cpds(*cpds)
    engine, start = VariableElimination(model), time.process_time()
    for source, target in np.random.default_rng(0).integers(entity_count, size=(PGMPY_PAIRS, 2)):
        engine.query([f"s{source}", f"t{target}"], show_progress=False)
    return (time.process_time() - start) / PGMPY_PAIRS * entity_count**2


def evaluate_name_matches(first: str, second: str) -> None:
    """Print how often the entity of `second` with the same name or sense ranks first, and in the top five."""
    import pandas as pd

    from parcelwalk import api

    first_entities, second_entities = (
        pd.read_parquet(Path(directory, "concepts.parquet")).query("kind == 'entity' and mentions > 0")
        for directory in (first, second)
    )
    ranks = []
    for entity in first_entities.itertuples():
        expected_matches = second_entities.concept[
            (second_entities.concept == entity.concept) | (second_entities.sense == entity.sense)
        ]
        ranked = api.ontology_similar(first, f"entity:{entity.concept}", other=second).table()
        if len(match_scores := ranked.similarity[ranked.concept.isin(expected_matches)]):
            ranks.append(int((ranked.similarity >= match_scores.max()).sum()))
    top_five_count = sum(rank <= 5 for rank in ranks)
    print(f"Of {len(ranks)} namesakes, {ranks.count(1)} come first and {top_five_count} in the first five.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", nargs=2, type=int, default=(200, 200), metavar=("ENTITIES", "ACTIONS"))
    parser.add_argument("--namesakes", nargs=2, metavar="DIR", help="instead, score two ontologies built from texts")
    options = parser.parse_args()
    if options.namesakes:
        evaluate_name_matches(*options.namesakes)
        return
    directory = get_cached_inputs("ontology-{}-{}".format(*options.size), partial(build_ontologies, *options.size))
    print(
        "parcelwalk:",
        measure_command(
            build_parcelwalk_command("ontology", "compare", "first", "second", "--out", "pairs.parquet"), directory
        ),
    )
    print(f"pgmpy: {estimate_pgmpy_seconds(*options.size):,.1f} s of processor time, scaled from {PGMPY_PAIRS} pairs.")
