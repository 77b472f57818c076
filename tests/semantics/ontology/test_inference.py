"""Compare inference with two references, enumeration and pgmpy, both built from conditional probability tables."""

import itertools
import math

import numpy as np
import pytest

from parcelwalk.semantics.ontology import queries, virtual_nodes
from parcelwalk.semantics.ontology.model import Link, Node, NodeRef, Ontology
from parcelwalk.semantics.ontology.network import Network


def make_random_network(seed, *, is_measured, entity_count=4, action_count=4):
    rng = np.random.default_rng(seed)

    def make_tree(prefix, count):
        parents = [int(rng.integers(-1, index)) for index in range(count)]
        return {f"{prefix}{index}": None if parent < 0 else f"{prefix}{parent}" for index, parent in enumerate(parents)}

    def sample_shares(parents, is_discrete):
        """Sample P(child | parent), with siblings summing to at most 1."""
        shares = {}
        for parent in dict.fromkeys(parents.values()):
            siblings = [name for name in parents if parents[name] == parent]
            weights = rng.choice([0, 1, 2, 5], len(siblings) + 1) if is_discrete else rng.random(len(siblings) + 1)
            shares |= dict(zip(siblings, (weights / (weights.sum() or 1)).tolist(), strict=False))
        return shares

    entity_parents, action_parents, links = make_tree("e", entity_count), make_tree("a", action_count), []
    for entity in entity_parents:
        shares = (
            sample_shares(action_parents, True)
            if is_measured
            else {action: rng.choice([0, 1, rng.random(), rng.random()]) for action in action_parents}
        )
        probabilities = {None: 1.0}
        for action, parent in action_parents.items():
            probabilities[action] = float(probabilities[parent] * shares[action])
            links.append(Link(entity, action, probabilities[action]))
    shares = sample_shares(entity_parents, False)
    return Network(
        Ontology(
            name="random",
            entities=[
                Node(name=name, parent=parent, probability=shares[name]) for name, parent in entity_parents.items()
            ],
            actions=[Node(name=name, parent=parent) for name, parent in action_parents.items()],
            links=links,
            is_measured=is_measured,
        )
    )


def build_conditional_tables(ontology):
    """Return {node: (its parents in the graph, a function from their states to P(true))}. Every node is Boolean."""
    link_probabilities = {(link.entity, link.action): link.probability for link in ontology.links}
    names = [node.name for node in ontology.entities]
    root_total = sum(node.probability for node in ontology.entities if not node.parent)
    share = {node.name: node.probability / (1 if node.parent else root_total) for node in ontology.entities}

    def build_table(node, preceding_nodes, inputs, get_probability):
        preceding_siblings = [other.name for other in preceding_nodes if other.parent == node.parent]

        def compute_conditional(state):
            if (node.parent and not state[node.parent]) or any(state[sibling] for sibling in preceding_siblings):
                return 0.0
            remainder = get_probability(state, node.parent, True) - sum(
                get_probability(state, sibling, False) for sibling in preceding_siblings
            )
            value = get_probability(state, node.name, False) / remainder if remainder > 1e-12 else 0.0
            return 1.0 if value > 1 - 1e-12 else value

        return [*filter(None, [node.parent]), *preceding_siblings, *inputs], compute_conditional

    def get_entity_probability(_, name, is_parent):
        return 1.0 if is_parent else share[name]

    def get_action_probability(state, name, _):
        most_specific = next((entity for entity in reversed(names) if state[entity]), names[0])
        return link_probabilities[most_specific, name] if name else 1.0

    tables = {
        node.name: build_table(node, ontology.entities[:index], [], get_entity_probability)
        for index, node in enumerate(ontology.entities)
    }
    for index, node in enumerate(ontology.actions):
        tables[node.name] = build_table(
            node, ontology.actions[:index] if ontology.is_measured else [], names, get_action_probability
        )
    return tables


def enumerate_states(ontology):
    tables = build_conditional_tables(ontology)
    for values in itertools.product([False, True], repeat=len(tables)):
        state = dict(zip(tables, values, strict=True))
        if weight := math.prod(
            conditional(state) if state[name] else 1 - conditional(state) for name, (_, conditional) in tables.items()
        ):
            yield state, weight


def to_node_refs(names):
    return [NodeRef("entity" if name[0] == "e" else "action", int(name[1:])) for name in names]


@pytest.mark.parametrize("is_measured", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_against_enumeration(seed, is_measured):
    network, rng = make_random_network(seed, is_measured=is_measured, action_count=5), np.random.default_rng(seed)
    weighted_states = list(enumerate_states(network.ontology))

    def sum_probability(true_names, false_names=()):
        return sum(
            weight
            for state, weight in weighted_states
            if all(state[name] for name in true_names) and not any(state[name] for name in false_names)
        )

    for _ in range(60):
        true_names, false_names = (rng.choice(list(weighted_states[0][0]), rng.integers(4)).tolist() for _ in range(2))
        actual, expected = (
            network.compute_probability(to_node_refs(true_names), to_node_refs(false_names)),
            sum_probability(true_names, false_names),
        )
        assert actual == pytest.approx(expected, abs=1e-12)
        assert (actual == 0) == (expected == 0)
    for (row, entity), (column, action) in itertools.product(
        *(enumerate(legend.codes) for legend in network.ontology.legends.values())
    ):
        assert network.action_given_entity[row, column] == pytest.approx(
            sum_probability([entity, action]) / sum_probability([entity])
        )
    for concept in ("e0", "a1"):
        for row in queries.rank_similar_concepts(network, *to_node_refs([concept]), network, []).to_pylist():
            intersection, union = (
                sum_probability([concept, row["concept"]]),
                1 - sum_probability([], [concept, row["concept"]]),
            )
            if row["basis"] == "network" and union > 1e-12:
                assert row["similarity"] == pytest.approx(intersection / union)


def build_pgmpy_engine(cpds):
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork

    model = DiscreteBayesianNetwork()
    model.add_nodes_from(cpd.variable for cpd in cpds)
    model.add_edges_from((parent, cpd.variable) for cpd in cpds for parent in cpd.variables[1:])
    model.add_cpds(*cpds)
    return VariableElimination(model)


@pytest.mark.parametrize("is_measured", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_against_pgmpy(seed, is_measured):
    from pgmpy.factors.discrete import TabularCPD

    network, cpds = make_random_network(seed, is_measured=is_measured, entity_count=6, action_count=7), []
    for name, (parents, conditional) in build_conditional_tables(network.ontology).items():
        true_probabilities = np.array(
            [
                conditional(dict(zip(parents, states, strict=True)))
                for states in itertools.product([0, 1], repeat=len(parents))
            ]
        )
        cpds.append(TabularCPD(name, 2, [1 - true_probabilities, true_probabilities], parents, [2] * len(parents)))
    engine, rng, query_count = build_pgmpy_engine(cpds), np.random.default_rng(seed), 0
    while query_count < 20:
        concept, given, given_not = rng.choice([cpd.variable for cpd in cpds], 3, replace=False).tolist()
        answer = queries.query_probability(
            network, *to_node_refs([concept]), to_node_refs([given]), to_node_refs([given_not])
        )
        if answer.is_evidence_possible and not answer.is_virtual:
            query_count += 1
            expected = engine.query([concept], {given: 1, given_not: 0}, show_progress=False).values[1]
            assert answer.probability == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_virtual_nodes_against_pgmpy(seed):
    from pgmpy.factors.discrete import TabularCPD

    first, second = (
        make_random_network(seed + seed_offset, is_measured=False, entity_count=3) for seed_offset in (0, 50)
    )
    pairs = virtual_nodes.score_across_networks(first, second, virtual_nodes.match_actions(first, second))
    levels = np.unique([0, 1, *first.action_given_entity.ravel(), *second.action_given_entity.ravel()])
    cpds = [TabularCPD("action", 4, [[0.25]] * 4), TabularCPD("level", len(levels) - 1, np.diff(levels)[:, None])]
    for side, network in (("s", first), ("t", second)):
        for index, row in enumerate(network.action_given_entity):
            true_probabilities = (row[:, None] > levels[:-1]).ravel().astype(float)
            cpds.append(
                TabularCPD(
                    f"{side}{index}",
                    2,
                    [1 - true_probabilities, true_probabilities],
                    ["action", "level"],
                    [4, len(levels) - 1],
                )
            )
    engine = build_pgmpy_engine(cpds)
    for source, target in itertools.product(range(3), repeat=2):
        joint = engine.query([f"s{source}", f"t{target}"], show_progress=False).values
        assert pairs.overlap[source, target] * joint[1].sum() == pytest.approx(joint[1, 1])
        assert pairs.similarity[source, target] * (1 - joint[0, 0]) == pytest.approx(joint[1, 1])


@pytest.mark.parametrize("seed", range(10))
def test_compare_agrees_with_ask_and_with_the_jaccard_formula(seed):
    network = make_random_network(seed, is_measured=False, entity_count=7)
    pairs = virtual_nodes.score_within_network(network)
    for source, target in itertools.product(range(7), repeat=2):
        forward, backward = pairs.overlap[source, target], pairs.overlap[target, source]
        answer = queries.query_probability(network, NodeRef("entity", target), [NodeRef("entity", source)], [])
        assert answer.probability == pytest.approx(forward)
        assert pairs.similarity[source, target] == pytest.approx(1 / (1 / forward + 1 / backward - 1) if forward else 0)
