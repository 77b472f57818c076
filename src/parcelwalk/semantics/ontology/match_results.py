"""Build an ontology from a `match` result: source classes are the entities, and target classes the actions."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from parcelwalk.core.options import SIDES, SideName, Source
from parcelwalk.core.progress import log
from parcelwalk.io.read.codes import normalize_codes
from parcelwalk.io.write.tables import read_parquet
from parcelwalk.schemas.match import CLASSES, CROSSTAB, LEGENDS
from parcelwalk.semantics.legends.model import Concept, Legend
from parcelwalk.semantics.legends.read import read_legend
from parcelwalk.semantics.ontology.model import Link, Node, Ontology
from parcelwalk.semantics.ontology.network import get_path_to_root


def is_match_result(path: Path) -> bool:
    """Return True if `path` is an output directory of `match`, or a release."""
    return (path / f"{CROSSTAB.name}.parquet").is_file()


def _iter_stored_concepts(result_directory: Path, side: SideName) -> Iterator[Concept]:
    """Yield the concepts of `side` from the result's `classes` table, then from its `legends` table."""
    for table in (CLASSES, LEGENDS):
        if (result_directory / f"{table.name}.parquet").is_file():
            for row in read_parquet(result_directory, table).to_pylist():
                if row["side"] == side:
                    yield Concept(code=row["code"], label=row["label"], parents=list(filter(None, [row.get("parent")])))


def _iter_legend_concepts(source: Source, used_codes: list[str]) -> Iterator[Concept]:
    """Yield the concepts of the legend `source`, with their codes normalized to match `used_codes`."""
    legend = read_legend(source)
    codes = normalize_codes(
        pa.array(list(legend.codes), pa.string()), used_codes, is_numeric=legend.is_code_numeric
    ).to_pylist()
    if missing_count := len(set(used_codes) - set(codes)):
        log.warning(
            "%s lacks %d of the match's %d classes, which get no parent.", legend.name, missing_count, len(used_codes)
        )
    for code, label, definition, parents in zip(codes, legend.labels, legend.definitions, legend.parents, strict=True):
        yield Concept(code=code, label=label, definition=definition, parents=[codes[index] for index in parents[:1]])


def _build_root_paths(legend: Legend, codes: list[str]) -> dict[str, list[str]]:
    return {
        code: [legend.codes[index] for index in get_path_to_root(legend, legend.code_to_index[code])] for code in codes
    }


def _iter_nodes(legend: Legend, paths: Mapping[str, list[str]]) -> Iterator[Node]:
    """Yield a node for each class on one of `paths`: the classes that occur, and their ancestors."""
    for code in sorted({code for path in paths.values() for code in path}):
        index = legend.code_to_index[code]
        yield Node(
            name=code,
            parent=next((legend.codes[parent] for parent in legend.parents[index]), None),
            label="" if legend.labels[index] == code else legend.labels[index],
            definition=legend.definitions[index],
        )


def read_match_ontology(result_directory: Path, legends: Mapping[SideName, Source | None]) -> Ontology:
    """Return an ontology whose probabilities are weight shares of the cross-tabulation in `result_directory`.

    A side's entry in `legends`, unless None, overrides the legend stored in the result.
    """
    name = result_directory.resolve().name
    rows = read_parquet(result_directory, CROSSTAB).to_pylist()
    paths, nodes = {}, {}
    for side in SIDES:
        used_codes = sorted({row[side] for row in rows})
        legend_concepts = () if legends[side] is None else _iter_legend_concepts(legends[side], used_codes)
        concepts = {
            concept.code: concept
            for concept in (
                *(Concept(code=code) for code in used_codes),
                *_iter_stored_concepts(result_directory, side),
                *legend_concepts,
            )
        }
        legend = Legend.from_concepts(name, concepts.values())
        paths[side] = _build_root_paths(legend, used_codes)
        nodes[side] = list(_iter_nodes(legend, paths[side]))
    source_weights: Counter[str] = Counter()
    subtree_weights: Counter[str | None] = Counter()
    pair_weights: Counter[tuple[str, str]] = Counter()
    for row in rows:
        source_weights[row["source"]] += row["weight"]
        subtree_weights.update(dict.fromkeys([*paths["source"][row["source"]], None], row["weight"]))
        pair_weights.update({(row["source"], target): row["weight"] for target in paths["target"][row["target"]]})
    return Ontology(
        name=name,
        entities=[
            replace(node, probability=min(subtree_weights[node.name] / subtree_weights[node.parent], 1))
            for node in nodes["source"]
        ],
        actions=nodes["target"],
        links=[Link(*pair, min(weight / source_weights[pair[0]], 1)) for pair, weight in sorted(pair_weights.items())],
        is_measured=True,
        metadata={"input": "match", "read": len(rows), "used": len(rows), "dropped": {}},
    )
