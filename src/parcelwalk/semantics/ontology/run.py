"""The API functions that build an ontology, and query, rank and compare its concepts."""

from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from parcelwalk.core.command_options import SimilarOptions
from parcelwalk.core.option_fields import document_options, validate_keywords
from parcelwalk.core.options import Source
from parcelwalk.core.progress import log, log_step
from parcelwalk.core.validation import parse_options, to_tuple
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.write.staging import stage_directory, stage_file
from parcelwalk.io.write.tables import write_csv, write_json, write_parquet
from parcelwalk.schemas.ontology import CONCEPTS, FORMAT_VERSION, LINKS
from parcelwalk.semantics.ontology import queries, store, turtle, virtual_nodes
from parcelwalk.semantics.ontology.network import Network
from parcelwalk.semantics.ontology.options import BuildOptions
from parcelwalk.semantics.ontology.results import BuildResult, EntityComparison, SimilarityRanking
from parcelwalk.semantics.ontology.store import OntologyLocation

_PAIRS_METADATA = {b"parcelwalk": b"ontology compare", b"format_version": str(FORMAT_VERSION).encode()}


@document_options(BuildOptions)
def ontology_build(source: Source, *, out: str | Path, **keywords: Any) -> BuildResult:
    """Build an ontology from `source`: a rule text, a table, a `match` result or an edited `ontology.ttl`.

    `out` is the output directory, and `keywords` are the fields of `BuildOptions`. The result has the tables `concepts`
    and
    `links`.

        ontology_build("code.md", entities=["road", "footpath"], out="uk").table("links")
        ontology_build("uses.xlsx", mark={"BA": 0.3}, out="town")
    """
    from parcelwalk.semantics.ontology import inputs, report

    if isinstance(marks := keywords.get("mark"), Mapping):
        keywords["mark"] = [f"{mark}={number}" for mark, number in marks.items()]
    options = parse_options(BuildOptions, keywords, "ontology_build", "option")
    with stage_directory(out) as staging_directory:
        with log_step("Reading the inputs"):
            network = Network(inputs.read_ontology(source, options))
        with log_step("Writing the report"):
            concepts, links = store.build_concepts_table(network), store.build_links_table(network)
            turtle.write_turtle(network.ontology, staging_directory / turtle.FILE_NAME)
            summary = store.build_summary(network.ontology, staging_directory)
            write_parquet(staging_directory, CONCEPTS, concepts)
            write_parquet(staging_directory, LINKS, links)
            write_json(staging_directory / "summary.json", summary)
            report.write_report(staging_directory / "report.html", network, summary, concepts, links)
    return BuildResult(Path(out))


def ontology_ask(
    ontology: OntologyLocation, concept: str, *, given: str | Sequence[str] = (), given_not: str | Sequence[str] = ()
) -> queries.Answer:
    """Return P(`concept` | all of `given`, none of `given_not`) in `ontology`. 0 means that they are unsatisfiable.

    Each concept is a name or label, optionally prefixed with `entity:` or `action:`.

        float(ontology_ask("uk", "walk", given="motorway"))
    """
    network = store.open_network(ontology)
    true_nodes, false_nodes = (
        [network.ontology.find_concept(str(name)) for name in to_tuple(names)] for names in (given, given_not)
    )
    answer = queries.query_probability(network, network.ontology.find_concept(str(concept)), true_nodes, false_nodes)
    if not answer.is_evidence_possible:
        log.warning("The evidence (--given, --given-not) is unsatisfiable, so every concept has probability 0.")
    return answer


def _read_action_pairs(source: Source, first: Network, second: Network) -> list[tuple[int, int]]:
    """Read the `source,target` table `source` as pairs of action indices in `first` and `second`."""
    from parcelwalk.io.read.codes import to_codes
    from parcelwalk.io.read.loading import read_table

    loaded = read_table(source, ["source", "target"])
    indices_by_side = []
    for side, network in (("source", first), ("target", second)):
        names = to_codes(loaded.table[side]).to_pylist()
        if None in names:
            raise InputError(f"{loaded.name}: a row has no {side}. Fill it in, or remove the row.")
        indices_by_side.append([network.ontology.find_concept(f"action:{name}").position for name in names])
    return list(zip(*indices_by_side, strict=True))


def _open_network_pair(
    ontology: OntologyLocation, other: OntologyLocation | None, same_actions: Source | None
) -> tuple[Network, Network, list[tuple[int, int]]]:
    """Return both networks and their shared actions or, if `other` is None, one network twice and no actions."""
    first = store.open_network(ontology)
    if other is None:
        if same_actions is not None:
            raise InputError(
                "--same-actions pairs the actions of two ontologies. Pass a second one, or omit the option."
            )
        return first, first, []
    second = store.open_network(other)
    explicit_pairs = [] if same_actions is None else _read_action_pairs(same_actions, first, second)
    if not (shared_actions := virtual_nodes.match_actions(first, second, explicit_pairs)):
        raise InputError(
            f"{first.ontology.name} and {second.ontology.name} share no action, so their entities cannot be compared. "
            f"Pair them with --same-actions FILE (source,target). "
            f"The first has: {format_names(first.actions.codes, 15)}. "
            f"The second has: {format_names(second.actions.codes, 15)}."
        )
    return first, second, shared_actions


@validate_keywords(SimilarOptions)
def ontology_similar(
    ontology: OntologyLocation,
    concept: str,
    *,
    other: OntologyLocation | None = None,
    same_actions: Source | None = None,
    top: int = 5,
) -> SimilarityRanking:
    """Rank the other concepts of `ontology`, or the entities of the ontology `other`, by similarity to `concept`.

    `same_actions` is a `source,target` table of equivalent actions in the two ontologies. The returned ranking is
    complete,
    and prints the `top` most and least similar.

        print(ontology_similar("uk", "motorway", other="ny"))
    """
    first, second, shared_actions = _open_network_pair(ontology, other, same_actions)
    node_ref = first.ontology.find_concept(str(concept))
    has_insufficient_evidence = node_ref.kind == "entity" and bool(first.has_insufficient_evidence[node_ref.position])
    return SimilarityRanking(
        concept, queries.rank_similar_concepts(first, node_ref, second, shared_actions), top, has_insufficient_evidence
    )


def ontology_compare(
    ontology: OntologyLocation,
    other: OntologyLocation | None = None,
    *,
    out: str | Path | None = None,
    same_actions: Source | None = None,
    overwrite: bool = False,
) -> EntityComparison:
    """Return the overlap and similarity of every ordered entity pair, within `ontology` or against `other`.

    `same_actions` is a `source,target` table of equivalent actions in the two ontologies. `out` is a `.parquet` or
    `.csv`
    file to write. Replacing any file except a previous Parquet comparison requires `overwrite`.

        ontology_compare("uk", "ny").table().query("is_best")
    """
    if out is not None and Path(out).suffix.lower() not in {".parquet", ".csv"}:
        raise InputError(f"{out}: the pairs are written as .parquet or .csv. Use one of those suffixes for --out.")
    first, second, shared_actions = _open_network_pair(ontology, other, same_actions)
    summary: dict[str, Any] = {"sources": len(first.entities), "targets": len(second.entities)}
    summary["thin_entities"] = list(compress(first.entities.codes, first.has_insufficient_evidence))
    if shared_actions:
        summary["shared_actions"] = list(dict.fromkeys(first.actions.codes[index] for index, _ in shared_actions))
        summary["unshared_actions"] = {
            side: [
                network.actions.codes[index]
                for index in virtual_nodes.find_informative_actions(network)
                if index not in paired_indices
            ]
            for side, network, paired_indices in zip(
                ("first", "second"), (first, second), map(set, zip(*shared_actions, strict=True)), strict=True
            )
        }
    pairs = queries.build_pairs_table(
        virtual_nodes.score_across_networks(first, second, shared_actions)
        if shared_actions
        else virtual_nodes.score_within_network(first),
        first,
        second,
    )
    if out is not None:
        with stage_file(out, replace=overwrite or _is_comparison_file(Path(out))) as path:
            if path.suffix.lower() == ".csv":
                write_csv(path, pairs)
            else:
                pq.write_table(
                    pairs.replace_schema_metadata(_PAIRS_METADATA), path, use_dictionary=["source", "target", "basis"]
                )
    return EntityComparison(pairs, summary, None if out is None else Path(out))


def _is_comparison_file(path: Path) -> bool:
    """Return True if `path` is a Parquet file written by `ontology_compare`, which is safe to replace."""
    try:
        return bool(pq.read_schema(path).metadata == _PAIRS_METADATA)
    except OSError, ValueError:
        return False
