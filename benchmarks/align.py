"""The accuracy and speed of `align` on published crosswalks and OAEI tasks.

    python -m benchmarks align [accuracy] [held-out] [ranking] [oaei] [blocking] [speed]

The default part is `speed`. It reads `../shared/data`, and needs `parcelwalk download`.
"""

import csv
import itertools
import sys
import tempfile
import time
import xml.etree.ElementTree as ET
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import timing
from parcelwalk.semantics.align import blocking, fuzzy, scoring
from parcelwalk.semantics.align import ranking as review
from parcelwalk.semantics.align.arrays import Pairs, rank_within_groups
from parcelwalk.semantics.align.comparison import Evidence
from parcelwalk.semantics.align.pipeline import Constraints, align_legends
from parcelwalk.semantics.language import embeddings, wordnet
from parcelwalk.semantics.legends.model import Concept, Legend
from parcelwalk.semantics.legends.read import read_legend

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
ANATOMY_DIRECTORY = DATA_DIRECTORY / "oaei" / "anatomy"

load_cached_encoder = cache(embeddings.load_encoder)


@cache
def load_baseline_encoder():
    """Return an encoder that reads 128 tokens, the length that the model was trained on."""
    with patch.object(embeddings, "MAX_TOKENS", 128):
        return embeddings.load_encoder()


@dataclass
class Case:
    name: str
    evidence: Evidence
    reference: dict
    """The relation, or None, of each (source index, target index) pair in the reference alignment."""

    @property
    def constraints(self):
        return Constraints(target_leaves=not any(self.evidence.target.children[target] for _, target in self.reference))

    def compute_hit_rates(self, pairs, scores, excluded_sources=()):
        """Return the top-1 and top-5 accuracy of `scores` over the reference's sources."""
        evaluated_sources = {source for source, _ in self.reference} - set(excluded_sources)
        is_correct, rank = pairs.is_in(Pairs.from_tuples(self.reference)), rank_within_groups(pairs.sources, scores)
        return [
            len(evaluated_sources & set(pairs.sources[is_correct & (rank <= max_rank)])) / len(evaluated_sources)
            for max_rank in (1, 5)
        ]


def load_case(name, source, target, rows):
    source_legend, target_legend = read_legend(source), read_legend(target)
    reference = {
        (source_legend.code_to_index[row["source"]], target_legend.code_to_index[row["target"]]): row.get("relation")
        for row in rows
        if row["source"] in source_legend.code_to_index
        and row["target"] in target_legend.code_to_index
        and row.get("relation") != "//"
    }
    return Case(
        name,
        Evidence(
            source=source_legend, target=target_legend, wordnet=wordnet.load_wordnet(), encoder=load_cached_encoder()
        ),
        reference,
    )


def read_first_existing_csv(*paths):
    return list(csv.DictReader(next(filter(Path.is_file, paths)).read_text("utf-8").splitlines()))


@cache
def load_crosswalk_cases():
    return [
        load_case(
            directory.name,
            directory / "source.csv",
            directory / "target.csv",
            read_first_existing_csv(directory / "relations.csv", directory / "reference.csv"),
        )
        for directory in sorted((DATA_DIRECTORY / "legends").iterdir())
    ]


@cache
def load_anatomy_case():
    cells = ET.parse(ANATOMY_DIRECTORY / "reference.rdf").findall(".//{*}Cell")
    entity_pairs = [
        [next(iter(cell.find(f"{{*}}entity{entity_number}").attrib.values())) for entity_number in "12"]
        for cell in cells
    ]
    rows = [{"source": source, "target": target, "relation": "="} for source, target in entity_pairs]
    return load_case("anatomy", ANATOMY_DIRECTORY / "mouse.owl", ANATOMY_DIRECTORY / "human.owl", rows)


def print_row(name, *numbers):
    print(f"{name:<44}", *(f"{number:8.3f}" for number in numbers))


def evaluate_baseline(case):
    """Return the hit rates of the baseline: the cosine similarity of the embeddings of label and definition."""
    source, target = case.evidence.source, case.evidence.target
    source_vectors, target_vectors = (
        load_baseline_encoder().encode(
            [
                f"{label}. {definition}" if definition else label
                for label, definition in zip(legend.labels, legend.definitions, strict=True)
            ]
        )
        for legend in (source, target)
    )
    is_disallowed = np.array([case.constraints.target_leaves and bool(children) for children in target.children])
    return case.compute_hit_rates(
        Pairs(*np.indices((len(source), len(target))).reshape(2, -1)),
        (source_vectors @ target_vectors.T - 9 * is_disallowed).ravel(),
    )


def measure_accuracy():
    print("First and first five: defaults; no model or WordNet; the baseline. Then F of the crosswalk's pairs.")
    table = []
    for case in load_crosswalk_cases():
        full = align_legends(case.evidence, case.constraints)
        without_resources = align_legends(replace(case.evidence, wordnet=None, encoder=None), case.constraints)
        reference_sources = {source for source, _ in case.reference}
        predicted_pairs = {
            pair for pair in full.pairs.take(full.accepted_rows).to_tuples() if pair[0] in reference_sources
        }
        f_measure = 2 * len(predicted_pairs & case.reference.keys()) / (len(predicted_pairs) + len(case.reference))
        table.append(
            [
                *case.compute_hit_rates(full.pairs, full.score),
                *case.compute_hit_rates(without_resources.pairs, without_resources.score),
                *evaluate_baseline(case),
                f_measure,
            ]
        )
        print_row(case.name, *table[-1])
    print_row("mean", *np.mean(table, axis=0))


def cross_validate_settings(results):
    """Return the leave-one-out mean of `results`, which has shape (data sets, settings, metrics).

    Each data set uses the setting with the best first metric on the other data sets.
    """
    results = np.array(results)
    return np.mean([row[np.argmax((results.sum(axis=0) - row)[:, 0])] for row in results], axis=0)


def measure_held_out_accuracy():
    grid = list(itertools.product((0, 0.25, 0.5, 0.75, 1), (0, 0.2, 0.4, 0.6, 0.8), (0, 0.25, 0.5, 0.75)))
    results = []
    for case in load_crosswalk_cases():
        alignment = align_legends(case.evidence, case.constraints)
        values, case_results = alignment.scores.values, []
        for embedding_weight, family_weight, distinctness_weight in grid:
            text_similarity = embedding_weight * values["embedding"] + (1 - embedding_weight) * values["ngrams"]
            score = (
                (1 - family_weight) * text_similarity
                + family_weight * values["family"]
                + distinctness_weight * values["distinctness"]
            )
            case_results.append(
                case.compute_hit_rates(
                    alignment.pairs, np.where(alignment.scores.is_equivalent, 9 + alignment.score, score)
                )
            )
        results.append(case_results)
    print_row(f"best of {len(grid)} weightings, on the sets that chose it", *max(np.mean(results, axis=0).tolist()))
    print_row("chosen on ten sets, scored on the eleventh", *cross_validate_settings(results))


def measure_ranking_gain(case, alignment):
    """Return the gain in top-1 accuracy on unranked classes, and the accuracy before and after a simulated ranking.

    The pairs of review.csv get rank 1 if they are in the reference, and otherwise rank 2.
    """
    review_pairs = alignment.pairs.take(review.select_review_rows(alignment))
    review_pairs = review_pairs.take(np.isin(review_pairs.sources, [source for source, _ in case.reference]))
    relations = [case.reference.get(pair, "no") for pair in review_pairs.to_tuples()]
    ranks = {"subsumption": np.array([2.0 if relation == "no" else 1.0 for relation in relations])}
    if "=" in relations:
        ranks["equivalence"] = np.array([1.0 if relation == "=" else 2.0 for relation in relations])
    rankings = {
        question: scoring.Ranking(review_pairs, question_ranks)
        for question, question_ranks in ranks.items()
        if len(set(question_ranks)) > 1
    }
    updated_scores = np.where(alignment.score < 0, -1, scoring.score_shortlist(alignment.comparison, rankings).score)
    accuracies = [
        case.compute_hit_rates(alignment.pairs, score, review_pairs.sources)[0]
        for score in (alignment.score, updated_scores)
    ]
    return [accuracies[1] - accuracies[0], *accuracies]


def measure_rankings():
    print("Gain in `first` on the classes that were not ranked; before; after.")
    settings = list(itertools.product((0, 20, 40, 80, 1e9), (0, 0.1, 0.2)))
    results = []
    for case in load_crosswalk_cases():
        alignment = align_legends(case.evidence, case.constraints)
        print_row(case.name, *measure_ranking_gain(case, alignment))
        results.append([])
        for half_weight_size, precedent_weight in settings:
            with patch.multiple(scoring, HALF_WEIGHT_RANKING_SIZE=half_weight_size, PRECEDENT_WEIGHT=precedent_weight):
                results[-1].append(measure_ranking_gain(case, alignment))
    means = dict(zip(settings, np.mean(results, axis=0), strict=True))
    print_row("mean", *means[scoring.HALF_WEIGHT_RANKING_SIZE, scoring.PRECEDENT_WEIGHT])
    print_row("the fitted utilities alone, as in the paper", *means[0, 0])
    print_row("mixed with the defaults, without precedents", *means[scoring.HALF_WEIGHT_RANKING_SIZE, 0])
    print_row("precedents alone", *means[1e9, scoring.PRECEDENT_WEIGHT])
    print_row("settings chosen on ten sets", *cross_validate_settings(results))
    before = align_legends(load_anatomy_case().evidence, Constraints())
    review_pairs = before.pairs.take(review.select_review_rows(before))
    ranks = 2.0 - review_pairs.is_in(Pairs.from_tuples(load_anatomy_case().reference))
    after = align_legends(
        load_anatomy_case().evidence, Constraints(rankings={"equivalence": scoring.Ranking(review_pairs, ranks)})
    )
    f_measures = [evaluate_equivalences(load_anatomy_case(), alignment)[2] for alignment in (before, after)]
    print_row("anatomy's F over all classes; before, after", *f_measures)


def evaluate_equivalences(case, alignment):
    """Return the precision, recall and F-measure of the equivalent pairs in `alignment`."""
    predicted, reference = (
        set(alignment.pairs.take(alignment.is_equivalent).to_tuples()),
        {pair for pair, relation in case.reference.items() if relation == "="},
    )
    return (
        len(predicted & reference) / len(predicted),
        len(predicted & reference) / len(reference),
        2 * len(predicted & reference) / (len(predicted) + len(reference)),
    )


def measure_oaei_tasks():
    print("Precision, recall and F of the equivalences; first and first five.")
    hydrography_directory = DATA_DIRECTORY / "oaei" / "hydrography"
    hydrography = load_case(
        "hydrography",
        hydrography_directory / "source.rdf",
        hydrography_directory / "target.rdf",
        read_first_existing_csv(hydrography_directory / "reference.csv"),
    )
    without_resources = replace(load_anatomy_case(), name="anatomy, no model or WordNet")
    without_resources.evidence = replace(without_resources.evidence, wordnet=None, encoder=None)
    for case in (load_anatomy_case(), without_resources, hydrography):
        alignment = align_legends(case.evidence, Constraints())
        print_row(
            case.name,
            *evaluate_equivalences(case, alignment),
            *case.compute_hit_rates(alignment.pairs, alignment.score),
        )


def make_synthetic_case(root_name):
    """Return two synthetic legends of WordNet's nouns under `root_name`.

    Each omits a random fifth of the synsets, and picks a random lemma as each label.
    """
    lexicon, rng = wordnet.load_wordnet(), np.random.default_rng(0)
    parents = {lexicon.find_synset_by_name(root_name): None}
    for parent in (queue := list(parents)):
        queue += (children := [child for child in lexicon.get_linked_synsets(parent, "~") if child not in parents])
        parents |= dict.fromkeys(children, parent)
    legends = []
    for name in ("source", "target"):
        representative_codes, concepts = {None: None}, []
        for sense, parent in parents.items():
            representative_codes[sense] = str(sense.offset) if rng.random() < 0.8 else representative_codes[parent]
            if representative_codes[sense] != representative_codes[parent]:
                label = sense.words[rng.integers(len(sense.words))]
                concepts.append(
                    Concept(
                        code=representative_codes[sense],
                        label=label,
                        parents=[*filter(None, [representative_codes[parent]])],
                    )
                )
        legends.append(Legend.from_concepts(name, concepts))
    source_legend, target_legend = legends
    reference = {
        (index, target_legend.code_to_index[code]): "="
        for index, code in enumerate(source_legend.codes)
        if code in target_legend.code_to_index
    }
    return Case(
        f"{len(source_legend):,} by {len(target_legend):,} synthetic",
        Evidence(source=source_legend, target=target_legend),
        reference,
    )


def measure_blocking():
    print("Partition coefficient and entropy.")
    for graph in load_anatomy_case().evidence.graphs:
        for make_distance in (fuzzy.make_context_distance, fuzzy.make_depth_distance):
            clusters = fuzzy.fit_c_medoids(graph, make_distance(graph), round(len(graph.legend) ** 0.5))
            print_row(
                f"{graph.legend.name}, {make_distance.__name__}",
                clusters.partition_coefficient,
                clusters.partition_entropy,
            )
    for case in (load_anatomy_case(), make_synthetic_case("artifact.n.01"), make_synthetic_case("organism.n.01")):
        print(f"{case.name}: the shares of pairs compared and of true pairs among them; then F and CPU seconds.")
        evidence, _ = case.evidence, case.evidence.vector_spaces
        for name, uses_exact_matches in (
            ("matched by medoids alone, as in the paper", False),
            ("and by exact name matches", True),
        ):
            plan = blocking.plan_fuzzy_blocks(
                evidence, np.arange(len(evidence.target)), uses_exact_matches=uses_exact_matches
            )
            print_row(
                name,
                plan.metadata["compared"],
                blocking.is_compared(plan.blocks, Pairs.from_tuples(case.reference)).mean(),
            )
        for method in ("none", "fuzzy"):
            start = time.process_time()
            alignment = align_legends(evidence, Constraints(blocking=method))
            print_row(f"--blocking {method}", evaluate_equivalences(case, alignment)[2], time.process_time() - start)
        print("auto picks:", blocking.plan_blocks(evidence, np.arange(len(evidence.target)), "auto").metadata)


def measure_speed():
    command = timing.build_parcelwalk_command(
        "align", ANATOMY_DIRECTORY / "mouse.owl", ANATOMY_DIRECTORY / "human.owl", "--out", "out"
    )
    with tempfile.TemporaryDirectory() as directory:
        print("Anatomy:", timing.measure_commands({"align": command}, Path(directory))["align"])


PARTS = {
    "accuracy": measure_accuracy,
    "held-out": measure_held_out_accuracy,
    "ranking": measure_rankings,
    "oaei": measure_oaei_tasks,
    "blocking": measure_blocking,
    "speed": measure_speed,
}


def main():
    for name in [argument for argument in sys.argv[1:] if argument in PARTS] or ["speed"]:
        print(f"\n## {name}")
        PARTS[name]()
