"""Write a crosswalk in SSSOM, the Simple Standard for Sharing Ontological Mappings."""

import csv
import hashlib
import json
import re
import string
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from parcelwalk.io.write.tables import escape_formulas

# A SKOS predicate describes the object relative to the subject, so a narrower source has a broadMatch.
PREDICATES = {
    "equivalent": "skos:exactMatch",
    "narrower": "skos:broadMatch",
    "broader": "skos:narrowMatch",
    "overlaps": "skos:relatedMatch",
}

_STANDARD_PREFIXES = {
    "http://www.w3.org/2004/02/skos/core#": "skos",
    "https://w3id.org/semapv/vocab/": "semapv",
    "https://w3id.org/sssom/": "sssom",
    "http://www.w3.org/2002/07/owl#": "owl",
    "http://www.w3.org/1999/02/22-rdf-syntax-ns#": "rdf",
    "http://www.w3.org/2000/01/rdf-schema#": "rdfs",
}
"""SSSOM's built-in prefixes. Parsers reject a file that binds a second prefix to one of these namespaces."""
_BASE_IRI = "https://example.org/parcelwalk/"
"""The base for legends read from tables, which have no IRI. The domain is reserved, so it implies no real address."""
_HEADER = (
    "subject_id",
    "subject_label",
    "predicate_id",
    "object_id",
    "object_label",
    "mapping_justification",
    "confidence",
)


def build_namespace(side: str, legend_name: str) -> str:
    """Return the namespace IRI for the codes of the tabular legend `legend_name` on `side`."""
    return f"{_BASE_IRI}{side}/{quote(legend_name, safe='')}/"


def escape_iri(iri: str) -> str:
    """Return `iri` with the characters that are invalid in an IRI percent-encoded."""
    return re.sub(r'[\x00-\x20\x7f-\x9f<>"{}|\\^`]', lambda match: quote(match[0]), iri)


def build_iri(code: str, side: str, legend_name: str) -> str:
    """Return `code`, escaped, if it is an IRI. Otherwise return an IRI in the namespace of `side` and `legend_name`."""
    is_iri = re.match(r"[a-z][a-z\d+.-]*://|(urn|tag|info):[^:]+:", code)
    return escape_iri(code) if is_iri else build_namespace(side, legend_name) + quote(code, safe="")


def _build_curie(iri: str, side: str, prefix_by_namespace: dict[str, str]) -> str:
    """Return `iri` as a CURIE, adding its namespace to `prefix_by_namespace` if it is new.

    Parsers accept only unreserved and percent-encoded ASCII characters in the local part.
    """
    namespace = iri.rstrip(string.ascii_letters + string.digits + "_.%~-")
    if namespace not in prefix_by_namespace:
        prefix_by_namespace[namespace] = _STANDARD_PREFIXES.get(namespace) or (
            f"{side}{len(prefix_by_namespace) - 1}" if side in prefix_by_namespace.values() else side
        )
    return f"{prefix_by_namespace[namespace]}:{iri.removeprefix(namespace)}"


def _compute_confidence(row: dict[str, Any]) -> float | None:
    """Return 1 for a pinned pair, else its score, else the share of the class that the relation nests in the other."""
    if row.get("is_pinned") or "score" in row:
        return 1.0 if row.get("is_pinned") else float(row["score"])
    source_share, target_share = row.get("source_share"), row.get("target_share")
    if source_share is None or target_share is None:
        return None
    share_by_relation = {
        "narrower": source_share,
        "broader": target_share,
        "equivalent": min(source_share, target_share),
    }
    return float(share_by_relation.get(row["relation"], max(source_share, target_share)))


def _get_justification(row: dict[str, Any]) -> str:
    if row.get("is_pinned"):
        return "semapv:ManualMappingCuration"
    return "semapv:CompositeMatching" if "score" in row else "semapv:UnspecifiedMatching"


def _format_labels(crosswalk: pa.Table, side: str) -> list[str]:
    column = crosswalk[f"{side}_label" if f"{side}_label" in crosswalk.column_names else side]
    return [" ".join((label or "").split()) for label in escape_formulas(column).to_pylist()]


def write_sssom(path: Path, crosswalk: pa.Table, source_name: str, target_name: str) -> None:
    """Write one mapping per row of `crosswalk` to `path`. `source_name` and `target_name` identify the legends."""
    prefixes = dict(list(_STANDARD_PREFIXES.items())[:2])
    rows = []
    labels = _format_labels(crosswalk, "source"), _format_labels(crosswalk, "target")
    for row, source_label, target_label in zip(crosswalk.to_pylist(), *labels, strict=True):
        confidence = _compute_confidence(row)
        rows.append(
            (
                _build_curie(build_iri(row["source"], "source", source_name), "source", prefixes),
                source_label,
                PREDICATES[row["relation"]],
                _build_curie(build_iri(row["target"], "target", target_name), "target", prefixes),
                target_label,
                _get_justification(row),
                "" if confidence is None else f"{min(max(confidence, 0), 1):.6f}",
            )
        )
    metadata = {
        "mapping_set_id": f"{_BASE_IRI}crosswalk/{hashlib.sha256(repr((prefixes, rows)).encode()).hexdigest()[:16]}",
        "mapping_set_title": "".join(filter(str.isprintable, f"{source_name} to {target_name}")),
        "mapping_tool": "parcelwalk",
        "license": "https://w3id.org/sssom/license/unspecified",
    }
    curie_map = {prefix: namespace for namespace, prefix in prefixes.items()}
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("# curie_map:\n")
        for indent, values in (("  ", curie_map), ("", metadata)):  # a JSON string is a YAML string
            file.writelines(
                f"# {indent}{name}: {json.dumps(text, ensure_ascii=False)}\n" for name, text in values.items()
            )
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows([_HEADER, *rows])
