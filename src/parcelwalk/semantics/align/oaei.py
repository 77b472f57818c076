"""Write a crosswalk in the Alignment format of the Ontology Alignment Evaluation Initiative (OAEI)."""

from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa

from parcelwalk.crosswalk.sssom import build_iri, build_namespace, escape_iri
from parcelwalk.semantics.legends.model import Legend

RELATIONS = {"equivalent": "=", "narrower": "<", "broader": ">", "overlaps": ")("}

_HEADER_TEMPLATE = """<?xml version="1.0" encoding="utf-8"?>
<rdf:RDF xmlns="http://knowledgeweb.semanticweb.org/heterogeneity/alignment#"
         xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<Alignment>
  <xml>yes</xml>
  <level>0</level>
  <type>**</type>
  <onto1><Ontology rdf:about={}/></onto1>
  <onto2><Ontology rdf:about={}/></onto2>
"""
_CELL_TEMPLATE = """  <map><Cell>
    <entity1 rdf:resource={}/>
    <entity2 rdf:resource={}/>
    <relation>{}</relation>
    <measure rdf:datatype="http://www.w3.org/2001/XMLSchema#float">{:.6f}</measure>
  </Cell></map>
"""


def _get_ontology_iri(side: str, legend: Legend) -> str:
    return escape_iri(legend.iri or build_namespace(side, legend.name))


def _get_class_iri(side: str, legend: Legend, code: str) -> str:
    return build_iri(code, side, legend.name) if legend.iri is None else escape_iri(code)


def write_alignment(path: Path, crosswalk: pa.Table, source: Legend, target: Legend) -> None:
    """Write `crosswalk` to `path`, with one `Cell` per pair. The `source` and `target` legends supply the IRIs."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(
            _HEADER_TEMPLATE.format(
                quoteattr(_get_ontology_iri("source", source)), quoteattr(_get_ontology_iri("target", target))
            )
        )
        for row in crosswalk.to_pylist():
            entity_iris = (
                quoteattr(_get_class_iri("source", source, row["source"])),
                quoteattr(_get_class_iri("target", target, row["target"])),
            )
            file.write(_CELL_TEMPLATE.format(*entity_iris, escape(RELATIONS[row["relation"]]), row["score"]))
        file.write("</Alignment>\n</rdf:RDF>\n")
