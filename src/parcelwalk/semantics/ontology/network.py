"""The Bayesian network of an ontology, and exact inference on it.

An instance is a location. Every concept is a Boolean node, which is false whenever its parent is. The true entities of
an instance form one path from a root, and the most specific one, its *class*, determines the probabilities of the
action nodes. Given the class, the actions form a tree, so a query is one upward message pass, summed over the classes.
"""

from collections.abc import Collection
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from parcelwalk.errors import InputError, format_names
from parcelwalk.semantics.legends.model import Legend
from parcelwalk.semantics.ontology.model import NodeRef, Ontology

type FloatArray = NDArray[np.float64]

SUM_TOLERANCE = 1e-6
"""The tolerance on sums of probabilities, which are rounded in the inputs."""

MIN_SENTENCE_COUNT = 3

_EPSILON = 1e-12


def divide_probabilities(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """Return `numerator / denominator`, broadcast and clipped to [0, 1], and 0 where `denominator` is 0."""
    shape = np.broadcast_shapes(np.shape(numerator), np.shape(denominator))
    quotient: FloatArray = np.divide(numerator, denominator, out=np.zeros(shape), where=denominator > 0)
    return quotient.clip(0, 1, out=quotient)


def get_path_to_root(legend: Legend, index: int) -> list[int]:
    """Return `index` followed by the indices of its ancestors in `legend`, following each first parent."""
    path = [index]
    while legend.parents[path[-1]]:
        path.append(legend.parents[path[-1]][0])
    return path


def _compute_complement(probability: FloatArray) -> FloatArray:
    """Return 1 − `probability`, snapped to 0 within `_EPSILON` so that impossible events have probability exactly 0."""
    return np.where(probability > 1 - _EPSILON, 0.0, 1 - probability)


class Network:
    """The probabilities derived from `ontology`. The constructor raises `InputError` if they are inconsistent.

    `stated_links`, if passed, is used instead of building that matrix from `ontology.links`.
    """

    def __init__(self, ontology: Ontology, stated_links: FloatArray | None = None) -> None:
        self.ontology = ontology
        self.entities, self.actions = ontology.legends["entity"], ontology.legends["action"]
        self.stated_links = self._build_link_matrix() if stated_links is None else stated_links
        """Link probabilities, shape (entities, actions). NaN where no link is stated."""
        self.is_grouping = np.isnan(self.stated_links).all(axis=1) & np.array(
            [bool(children) for children in self.entities.children]
        )
        """Per entity, whether it has children and no stated link."""
        self.entity_given_parent, self.no_child_given_entity = self._compute_entity_conditionals()
        """P(entity | parent) and P(no child is true | entity), each of shape (entities,)."""
        self.action_given_class = self._compute_action_given_class()
        """P(action | the entity is the instance's class), shape (entities, actions)."""

    def _build_link_matrix(self) -> FloatArray:
        matrix = np.full((len(self.entities), len(self.actions)), np.nan)
        links = self.ontology.links
        rows = [self.entities.code_to_index[link.entity] for link in links]
        matrix[rows, [self.actions.code_to_index[link.action] for link in links]] = [link.probability for link in links]
        return matrix

    def _compute_entity_conditionals(self) -> tuple[FloatArray, FloatArray]:
        """Return P(entity | parent) and P(no child is true | entity), filling unstated probabilities uniformly."""
        shares = np.array([node.probability for node in self.ontology.entities], dtype=float)
        remainders = np.ones(len(shares))
        for parent, children in enumerate(map(list, self.entities.children)):
            if not children:
                continue
            stated_sum = np.nansum(shares[children])
            unstated_children = [child for child in children if np.isnan(shares[child])]
            if stated_sum > 1 + SUM_TOLERANCE or (unstated_children and stated_sum > 1 - SUM_TOLERANCE):
                remainder_note = ", which leaves none for the others" if unstated_children else ""
                stated_names = [self.entities.codes[child] for child in children if child not in unstated_children]
                raise InputError(
                    f"{self.ontology.name}: the subclasses of {self.entities.codes[parent]!r} have probabilities "
                    f"that add up to {stated_sum:g}{remainder_note}. Lower one of: {format_names(stated_names)}."
                )
            shares[unstated_children] = (1 - stated_sum) / max(
                len(unstated_children) + (not self.is_grouping[parent]), 1
            )
            shares[children] /= max(stated_sum, 1)
            remainders[parent] = _compute_complement(shares[children].sum())
        roots = [index for index, parents in enumerate(self.entities.parents) if not parents]
        weights = shares[roots]
        weights[np.isnan(weights)] = np.nanmean(weights) if np.nansum(weights) else 1.0
        shares[roots] = divide_probabilities(weights, weights.sum())
        return shares, remainders

    def _compute_action_given_class(self) -> FloatArray:
        """Increase each action's probability to the lower bound from its children. Reject stated links below it."""
        probabilities = np.nan_to_num(self._inherit_links() if self.ontology.inherits_links else self.stated_links)
        for action in (*reversed(self.actions.topological_order), None):
            roots = (index for index, parents in enumerate(self.actions.parents) if not parents)
            children = list(roots if action is None else self.actions.children[action])
            if not children:
                continue
            lower_bounds = (
                probabilities[:, children].sum(axis=1)
                if self.ontology.is_measured
                else probabilities[:, children].max(axis=1)
            )
            upper_bounds = (
                np.ones(len(lower_bounds)) if action is None else np.nan_to_num(self.stated_links[:, action], nan=1.0)
            )
            for entity in np.flatnonzero(lower_bounds > upper_bounds + SUM_TOLERANCE):
                parent_description = "all actions" if action is None else repr(self.actions.codes[action])
                child_names = format_names(
                    self.actions.codes[child] for child in children if probabilities[entity, child]
                )
                raise InputError(
                    f"{self.ontology.name}: {self.entities.codes[entity]!r} allows {parent_description} with "
                    f"probability {upper_bounds[entity]:g}, but its subclasses ({child_names}) require "
                    f"{lower_bounds[entity]:g}. Change one of these links."
                )
            if action is not None:
                probabilities[:, action] = np.maximum(probabilities[:, action], np.minimum(lower_bounds, 1))
        return probabilities

    def _inherit_links(self) -> FloatArray:
        """Fill each missing link from the parent entity, or else from the parent action.

        An inherited value is capped by the entity's stated link to the nearest ancestor action.
        """
        probabilities = self.stated_links.copy()
        for entity in self.entities.topological_order:
            for parent in self.entities.parents[entity]:
                probabilities[entity] = np.where(
                    np.isnan(probabilities[entity]), probabilities[parent], probabilities[entity]
                )
        upper_bounds = self.stated_links.copy()
        for action in self.actions.topological_order:
            for parent in self.actions.parents[action]:
                filled = np.where(
                    np.isnan(probabilities[:, action]), probabilities[:, parent], probabilities[:, action]
                )
                is_stated = ~np.isnan(self.stated_links[:, action])
                probabilities[:, action] = np.where(is_stated, filled, np.fmin(filled, upper_bounds[:, parent]))
                upper_bounds[:, action] = np.where(is_stated, filled, upper_bounds[:, parent])
        return probabilities

    @cached_property
    def entity_priors(self) -> FloatArray:
        """P(entity), shape (entities,)."""
        priors = self.entity_given_parent.copy()
        for entity in self.entities.topological_order:
            for parent in self.entities.parents[entity]:
                priors[entity] *= priors[parent]
        return priors

    @cached_property
    def action_priors(self) -> FloatArray:
        """P(action), shape (actions,)."""
        return np.minimum((self.entity_priors * self.no_child_given_entity) @ self.action_given_class, 1)

    @cached_property
    def action_given_entity(self) -> FloatArray:
        """P(action | entity), shape (entities, actions)."""
        probabilities = self.action_given_class * self.no_child_given_entity[:, None]
        for entity in reversed(self.entities.topological_order):
            for parent in self.entities.parents[entity]:
                probabilities[parent] += self.entity_given_parent[entity] * probabilities[entity]
        return np.minimum(probabilities, 1)

    @cached_property
    def is_subclass(self) -> NDArray[np.bool_]:
        """Shape (entities, entities). Element [i, j] is True if entity i is entity j or a descendant of it."""
        is_subclass = np.eye(len(self.entities), dtype=bool)
        for entity in self.entities.topological_order:
            for parent in self.entities.parents[entity]:
                is_subclass[entity] |= is_subclass[parent]
        return is_subclass

    @cached_property
    def has_insufficient_evidence(self) -> NDArray[np.bool_]:
        """Per entity, whether a text mentions it too rarely for its links to be reliable.

        True if the number of sentences that support its links and its descendants' links is below both
        `MIN_SENTENCE_COUNT` and half the median per entity.
        """
        sentences: list[set[str]] = [set() for _ in self.entities.codes]
        has_uncited_link = np.zeros(len(sentences), bool)
        for link in self.ontology.links:
            sentences[self.entities.code_to_index[link.entity]].update(link.supported_by)
            has_uncited_link[self.entities.code_to_index[link.entity]] |= not (link.supported_by or link.prohibited_by)
        if not any(sentences):
            return np.zeros(len(sentences), bool)
        sentence_counts = np.array([len(entity_sentences) for entity_sentences in sentences])
        min_count = min(MIN_SENTENCE_COUNT, np.median(sentence_counts[~self.is_grouping]) / 2)
        is_insufficient: NDArray[np.bool_] = (sentence_counts @ self.is_subclass < min_count) & ~(
            has_uncited_link @ self.is_subclass
        )
        return is_insufficient

    def compute_probability(self, true_nodes: Collection[NodeRef], false_nodes: Collection[NodeRef] = ()) -> float:
        """Return P(all `true_nodes` are true and all `false_nodes` are false). Exactly 0 if that is unsatisfiable."""
        weights = self.entity_priors * self.no_child_given_entity
        for refs, state in ((true_nodes, True), (false_nodes, False)):
            for kind, index in refs:
                if kind == "entity":
                    weights = weights * (self.is_subclass[:, index] == state)
        true_actions, false_actions = (
            {index for kind, index in refs if kind == "action"} for refs in (true_nodes, false_nodes)
        )
        return float(weights @ self._compute_likelihood(true_actions, false_actions))

    def _compute_likelihood(self, true_actions: set[int], false_actions: set[int]) -> FloatArray:
        """Return P(action states | class), shape (entities,). Subtrees without evidence marginalize to 1."""
        required_actions = {ancestor for action in true_actions for ancestor in get_path_to_root(self.actions, action)}
        relevant_actions = required_actions | {
            ancestor for action in false_actions for ancestor in get_path_to_root(self.actions, action)
        }
        ones = np.ones(len(self.entities))
        messages: dict[int | None, list[tuple[FloatArray, FloatArray, bool]]] = {}
        for action in reversed(self.actions.topological_order):
            if action in relevant_actions:
                parent = next(iter(self.actions.parents[action]), None)
                given_parent = divide_probabilities(
                    self.action_given_class[:, action], ones if parent is None else self.action_given_class[:, parent]
                )
                likelihood_if_true = (
                    ones * (action not in false_actions) * self._combine_messages(messages.get(action, []))
                )
                messages.setdefault(parent, []).append((given_parent, likelihood_if_true, action in required_actions))
        return self._combine_messages(messages.get(None, []))

    def _combine_messages(self, child_messages: list[tuple[FloatArray, FloatArray, bool]]) -> FloatArray:
        """Return P(evidence in the subtree | node), per class.

        Each message is P(child | node), P(evidence | child), and whether the evidence requires the child to be true.
        Children are mutually exclusive in a measured ontology, and otherwise independent.
        """
        ones = np.ones(len(self.entities))
        if not self.ontology.is_measured:
            for given_parent, likelihood_if_true, is_required in child_messages:
                ones = ones * (
                    given_parent * likelihood_if_true + (0 if is_required else _compute_complement(given_parent))
                )
            return ones
        required_terms = [
            given_parent * likelihood_if_true
            for given_parent, likelihood_if_true, is_required in child_messages
            if is_required
        ]
        if required_terms:
            return required_terms[0] * (len(required_terms) == 1)
        return _compute_complement(
            sum(
                (given_parent * (1 - likelihood_if_true) for given_parent, likelihood_if_true, _ in child_messages),
                0 * ones,
            )
        )
