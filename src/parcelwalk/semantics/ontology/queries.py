"""Queries on a network: conditional probabilities, and similarity rankings of concepts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa

from parcelwalk.errors import InputError
from parcelwalk.schemas.ontology import PAIRS, SIMILAR
from parcelwalk.semantics.ontology import virtual_nodes
from parcelwalk.semantics.ontology.model import ConceptKind, NodeRef
from parcelwalk.semantics.ontology.network import FloatArray, Network, divide_probabilities


@dataclass(frozen=True)
class Answer:
    """The result of a probability query. It supports `float(answer)` and `print(answer)`."""

    probability: float
    is_virtual: bool = False
    """Whether the entities were compared as virtual nodes, by the actions that they allow."""
    is_evidence_possible: bool = True
    """False if the evidence itself is unsatisfiable, in which case `probability` is 0 for every concept."""

    @property
    def is_satisfiable(self) -> bool:
        """Whether the concept and the evidence can be true together."""
        return self.probability > 0

    def __float__(self) -> float:
        return self.probability

    def __str__(self) -> str:
        return f"{self.probability:.10g}"


def query_probability(
    network: Network, concept: NodeRef, given: Sequence[NodeRef], given_not: Sequence[NodeRef]
) -> Answer:
    """Return P(`concept` | all of `given`, none of `given_not`).

    A text or table does not imply that its entities are mutually exclusive. So a query on entities only, with entities
    on
    different branches, uses virtual nodes. In a match result the entities are observed to be exclusive.
    """
    true_indices, false_indices = [index for _, index in (concept, *given)], [index for _, index in given_not]
    is_virtual = (
        not network.ontology.is_measured
        and all(kind == "entity" for kind, _ in (concept, *given, *given_not))
        and any(
            not network.is_subclass[first, second] and not network.is_subclass[second, first]
            for first, second in combinations(true_indices, 2)
        )
    )
    if is_virtual:
        joint_probability, evidence_probability = (
            virtual_nodes.compute_probability(network, indices, false_indices)
            for indices in (true_indices, true_indices[1:])
        )
    else:
        joint_probability, evidence_probability = (
            network.compute_probability(refs, given_not) for refs in ([concept, *given], given)
        )
    return Answer(
        min(joint_probability / evidence_probability, 1.0) if evidence_probability else 0.0,
        is_virtual,
        evidence_probability > 0,
    )


def mask_ineligible_scores(pair_scores: virtual_nodes.PairScores, first: Network, second: Network) -> FloatArray:
    """Return the similarities, with -1 for pairs that cannot be a best match.

    Those are an entity with itself, a grouping target, and any entity with insufficient evidence.
    """
    is_ineligible = first.has_insufficient_evidence[:, None] | second.has_insufficient_evidence | second.is_grouping
    scores = pair_scores.similarity.round(12)
    scores[is_ineligible] = -1.0
    if first is second:
        np.fill_diagonal(scores, -1.0)
    return scores


def build_pairs_table(pair_scores: virtual_nodes.PairScores, first: Network, second: Network) -> pa.Table:
    """Return the `PAIRS` table: a row per entity of `first` and entity of `second`."""
    scores = mask_ineligible_scores(pair_scores, first, second)
    source_indices = np.arange(len(scores), dtype=np.int32).repeat(scores.shape[1])
    return PAIRS.to_arrow(
        {
            "source": pa.array(first.entities.codes, pa.string()).take(source_indices),
            "target": pa.concat_arrays([pa.array(second.entities.codes, pa.string())] * len(scores)),
            "overlap": pa.array(pair_scores.overlap.ravel(), from_pandas=True),
            "similarity": pa.array(pair_scores.similarity.ravel(), from_pandas=True),
            "basis": pa.array(["actions", "network"], pa.string()).take(
                pa.array(pair_scores.is_nested.ravel().view(np.int8))
            ),
            "is_best": pa.array(((scores == scores.max(axis=1, keepdims=True)) & (scores > 0)).ravel(), pa.bool_()),
        }
    )


def _build_ranking_rows(
    network: Network, kind: ConceptKind, overlap: FloatArray, similarity: FloatArray, is_from_network: Sequence[bool]
) -> list[dict[str, object]]:
    """Return `SIMILAR` rows in descending order of `similarity`, omitting negative values."""
    nodes = network.ontology.get_nodes(kind)
    return [
        {
            "concept": nodes[index].name,
            "kind": kind,
            "label": nodes[index].label or nodes[index].name,
            "similarity": float(similarity[index]),
            "overlap": float(overlap[index]),
            "basis": "network" if is_from_network[index] else "actions",
            "is_thin": kind == "entity" and bool(network.has_insufficient_evidence[index]),
        }
        for index in np.argsort(-similarity.round(12), kind="stable")
        if similarity[index] >= 0
    ]


def _rank_network_nodes(network: Network, concept: NodeRef, kind: ConceptKind) -> list[dict[str, object]]:
    """Rank the nodes of `kind` by their Jaccard similarity to `concept` in the network's joint distribution."""
    priors = network.entity_priors if kind == "entity" else network.action_priors
    if kind != concept.kind:
        joint = network.action_given_entity * network.entity_priors[:, None]
        intersections = joint[concept.position] if concept.kind == "entity" else joint[:, concept.position]
    else:
        intersections = np.array(
            [network.compute_probability([concept, NodeRef(kind, index)]) for index in range(len(priors))]
        )
    prior = np.array(network.compute_probability([concept]))
    similarity = divide_probabilities(intersections, prior + priors - intersections)
    is_candidate = (
        ~network.is_grouping
        if kind == "entity"
        else np.isin(range(len(priors)), virtual_nodes.find_informative_actions(network))
    )
    is_candidate[concept.position if kind == concept.kind else []] = False
    return _build_ranking_rows(
        network,
        kind,
        divide_probabilities(intersections, prior),
        np.where(is_candidate, similarity, -1),
        [True] * len(priors),
    )


def rank_similar_concepts(
    network: Network, concept: NodeRef, other_network: Network, shared_actions: Sequence[tuple[int, int]]
) -> pa.Table:
    """Return the `SIMILAR` table of `concept`, by descending similarity within each kind.

    If `other_network` is `network`, rank its other concepts. Otherwise rank its entities over `shared_actions`.
    """
    if concept.kind == "action":
        if other_network is not network:
            raise InputError(
                f"{network.ontology.name}: {network.actions.codes[concept.position]!r} is an action, and only entities "
                "are compared across ontologies. Query the second ontology separately."
            )
        rows = _rank_network_nodes(network, concept, "entity")
    else:
        entity_slice = slice(concept.position, concept.position + 1)
        pair_scores = (
            virtual_nodes.score_within_network(network, entity_slice)
            if other_network is network
            else virtual_nodes.score_across_networks(network, other_network, shared_actions, entity_slice)
        )
        scores = np.where(other_network.is_grouping, -1.0, pair_scores.similarity[0].round(12))
        scores[entity_slice if other_network is network else []] = -1
        rows = _build_ranking_rows(
            other_network, "entity", pair_scores.overlap[0], scores, pair_scores.is_nested[0].tolist()
        )
    if other_network is network:
        rows += _rank_network_nodes(network, concept, "action")
    return SIMILAR.to_arrow({column.name: [row[column.name] for row in rows] for column in SIMILAR.columns})
