"""Virtual nodes: compare entities that no single network relates by the actions that they allow.

An instance is a uniformly distributed shared action and a uniform threshold in [0, 1]. An entity's virtual node is true
when P(action | entity) exceeds the threshold, so P(node | action) equals the link's probability. Hence

    P(e) = mean of p(e, a)        P(e, f) = mean of min(p(e, a), p(f, a))

over the shared actions a. Entities with identical links have similarity 1, and those with no common action 0.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from parcelwalk.core.parallel import get_cpu_count
from parcelwalk.semantics.ontology.model import Node
from parcelwalk.semantics.ontology.network import FloatArray, Network, divide_probabilities

_PLURAL_SUFFIX = re.compile(r"(?:(?<=ss|ch|sh)es|(?<=x)es|(?<=[bp]us)es|(?<=\w[^\Wsu])s)$")
_BLOCK_SIZE = 512
"""The number of target entities per block, chosen so that their links fit in the CPU cache."""
_ALL_ENTITIES = slice(None)


@dataclass(frozen=True)
class PairScores:
    """Matrices of shape (sources, targets): P(target | source) in `overlap`, and Jaccard `similarity`."""

    overlap: FloatArray
    similarity: FloatArray
    is_nested: NDArray[np.bool_]
    """Whether one entity is a subclass of the other, so that the scores come from the hierarchy."""


def find_informative_actions(network: Network) -> list[int]:
    """Return the indices of the actions that have a stated link or no children."""
    link_counts = np.count_nonzero(~np.isnan(network.stated_links), axis=0)
    return [index for index, children in enumerate(network.actions.children) if link_counts[index] or not children]


def _normalize_action_name(node: Node) -> str:
    """Normalize word order, case and plurals: `Dwellings, single-family` gives `single family dwelling`.

    Codes are unchanged.
    """
    if not re.search(r"[^\W\d_]{2}", node.name):
        return node.name
    text = " ".join(reversed(node.name.split(","))) if node.name.count(",") == 1 else node.name
    words = re.findall(r"[^\W_]+|[<>≤≥]", text.casefold().replace("&", " and "))
    return " ".join(_PLURAL_SUFFIX.sub("", re.sub(r"(?<=\w\w)(ies|ie)$", "y", word)) for word in words)


def match_actions(
    first: Network, second: Network, explicit_pairs: Iterable[tuple[int, int]] = ()
) -> list[tuple[int, int]]:
    """Return the sorted index pairs of equivalent actions in `first` and `second`.

    `explicit_pairs` come first. The remaining actions are matched by name, then normalized name, then WordNet sense,
    and
    such a pair is dropped if neither action is informative.
    """
    pairs = list(dict.fromkeys(explicit_pairs))
    keys: tuple[Callable[[Node], str | None], ...] = (
        lambda node: node.name,
        _normalize_action_name,
        lambda node: node.sense,
    )
    for key in keys:
        first_by_key = _index_unpaired_actions(first, key, {first_index for first_index, _ in pairs})
        second_by_key = _index_unpaired_actions(second, key, {second_index for _, second_index in pairs})
        pairs += [(index, second_by_key[name]) for name, index in first_by_key.items() if name in second_by_key]
    explicit, first_informative, second_informative = (
        set(explicit_pairs),
        set(find_informative_actions(first)),
        set(find_informative_actions(second)),
    )
    return sorted(
        pair for pair in pairs if pair in explicit or pair[0] in first_informative or pair[1] in second_informative
    )


def _index_unpaired_actions(
    network: Network, key: Callable[[Node], str | None], paired_indices: set[int]
) -> dict[str, int]:
    """Map `key` to action index for the actions outside `paired_indices`, omitting keys that are not unique."""
    key_by_index = {
        index: key(node) for index, node in enumerate(network.ontology.actions) if index not in paired_indices
    }
    counts = Counter(key_by_index.values())
    return {name: index for index, name in key_by_index.items() if name and counts[name] == 1}


def _compute_overlap_and_similarity(
    source_links: FloatArray, target_links: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the overlap and Jaccard similarity of virtual nodes, each of shape (sources, targets).

    `source_links` is (sources, actions) and `target_links` is (targets, actions). An intersection is the sum of
    element-wise
    minima over the source's nonzero actions. Blocks of targets are computed in threads.
    """
    overlap, similarity = np.empty((2, len(source_links), len(target_links)))
    source_sums, target_sums = source_links.sum(axis=1)[:, None], target_links.sum(axis=1)

    def fill_block(start: int) -> None:
        block = slice(start, start + _BLOCK_SIZE)
        links_by_action = np.ascontiguousarray(target_links[block].T)
        intersections = np.empty((len(source_links), links_by_action.shape[1]))
        for row, sums in zip(source_links, intersections, strict=True):
            allowed_links = links_by_action[row > 0]
            np.minimum(allowed_links, row[row > 0, None], out=allowed_links).sum(axis=0, out=sums)
        overlap[:, block], similarity[:, block] = (
            divide_probabilities(intersections, source_sums),
            divide_probabilities(intersections, source_sums + target_sums[block] - intersections),
        )

    with ThreadPoolExecutor(get_cpu_count()) as pool:
        list(pool.map(fill_block, range(0, len(target_links), _BLOCK_SIZE)))
    return overlap, similarity


def score_across_networks(
    first: Network, second: Network, shared_actions: Sequence[tuple[int, int]], entity_slice: slice = _ALL_ENTITIES
) -> PairScores:
    """Score the entities of `first` in `entity_slice` against all entities of `second`, over `match_actions`."""
    first_actions, second_actions = ([pair[side] for pair in shared_actions] for side in (0, 1))
    overlap, similarity = _compute_overlap_and_similarity(
        first.action_given_entity[entity_slice, first_actions], second.action_given_entity[:, second_actions]
    )
    return PairScores(overlap, similarity, np.zeros(overlap.shape, dtype=bool))


def score_within_network(network: Network, entity_slice: slice = _ALL_ENTITIES) -> PairScores:
    """Score the entities in `entity_slice` against all entities. For a nested pair, P(both) is P(subclass)."""
    probabilities = network.action_given_entity[:, find_informative_actions(network)]
    overlap, similarity = _compute_overlap_and_similarity(probabilities[entity_slice], probabilities)
    given_ancestor = np.eye(len(probabilities))
    for entity in network.entities.topological_order:
        for parent in network.entities.parents[entity]:
            given_ancestor[entity] += network.entity_given_parent[entity] * given_ancestor[parent]
    is_nested = network.is_subclass[entity_slice] | network.is_subclass.T[entity_slice]
    return PairScores(
        np.where(network.is_subclass[entity_slice], 1.0, np.where(is_nested, given_ancestor.T[entity_slice], overlap)),
        np.where(is_nested, np.maximum(given_ancestor[entity_slice], given_ancestor.T[entity_slice]), similarity),
        is_nested,
    )


def compute_probability(network: Network, true_entities: Sequence[int], false_entities: Sequence[int] = ()) -> float:
    """Return P(the virtual nodes of all `true_entities` are true and those of all `false_entities` are false)."""
    probabilities = network.action_given_entity[:, find_informative_actions(network)]
    interval_lengths = probabilities[list(true_entities)].min(axis=0, initial=1.0) - probabilities[
        list(false_entities)
    ].max(axis=0, initial=0.0)
    return float(np.maximum(interval_lengths, 0).mean())
