"""Nodes that describe an RDF vocabulary are not classes of its legend."""

import pytest

from parcelwalk.semantics.legends.rdf import OWL, RDFS, SKOS, read_rdf

PREFIXES = f"@prefix skos: <{SKOS}> . @prefix rdfs: <{RDFS}> . @prefix owl: <{OWL}> . @prefix : <http://example.org/> ."


@pytest.mark.parametrize(
    "statements",
    [
        ":Cover rdfs:subClassOf skos:Concept . :a a :Cover . :b a :Cover .",
        ":Cover rdfs:subClassOf skos:Concept . :Sub a owl:Class; rdfs:subClassOf :Cover . :a a :Sub . :b a :Cover .",
        ":Cover a owl:Class; owl:equivalentClass skos:Concept . :a a :Cover . :b a :Cover .",
        ":Cover a owl:Class . :a a :Cover, skos:Concept . :b a :Cover; skos:broader :a .",
        ":Rank rdfs:subClassOf owl:Class . :a a :Rank . :b a owl:Class .",
        ':L rdfs:subClassOf skos:Collection . :c a :L; skos:inScheme :s; skos:prefLabel "c" . :a skos:broader :b .',
        ":Scheme rdfs:subClassOf skos:ConceptScheme . :s a :Scheme . :a a skos:Concept . :b a skos:Concept .",
        ":a rdfs:subClassOf skos:Concept . :b rdfs:subClassOf :a .",
        ":a a owl:Class, skos:Concept . :b a owl:Class, skos:Concept; rdfs:subClassOf :a . :plot a :b .",
    ],
)
def test_only_the_legend_classes_are_read(tmp_path, statements):
    (tmp_path / "legend.ttl").write_text(f"{PREFIXES} {statements}")
    assert list(read_rdf(tmp_path / "legend.ttl").codes) == ["http://example.org/a", "http://example.org/b"]
