from align_helpers import WITHOUT_RESOURCES, get_rows, write_text

from parcelwalk import api

HEADER_TEMPLATE = """@prefix : <http://example.org/{}#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:Person a owl:Class . :Paper a owl:Class . :Author rdfs:subClassOf :Person .
"""
SOURCE_TURTLE = """:ProgramCommittee a owl:Class . :ProgramCommitteeMember rdfs:subClassOf :Person .
:hasAuthor a owl:ObjectProperty; rdfs:domain :Paper; rdfs:range :Author .
:hasPart a owl:ObjectProperty .
:venue a owl:ObjectProperty .
:email a owl:DatatypeProperty; rdfs:domain :Author .
:title a owl:DatatypeProperty; rdfs:domain :Person ."""
TARGET_TURTLE = """:PC_Member rdfs:subClassOf :Person . :PC_Chair rdfs:subClassOf :Person .
:authorOf a owl:ObjectProperty; rdfs:domain :Author; rdfs:range :Paper .
:has_an_author a owl:ObjectProperty; owl:inverseOf :authorOf .
:isPartOf a owl:ObjectProperty .
:venue a owl:DatatypeProperty .
:hasEmail a owl:DatatypeProperty; rdfs:domain :Person .
:title a owl:DatatypeProperty; rdfs:domain :Paper ."""


def test_properties_match_by_name_kind_direction_domain_and_range(tmp_path):
    paths = [
        write_text(tmp_path / f"{name}.ttl", HEADER_TEMPLATE.format(name) + text)
        for name, text in (("a", SOURCE_TURTLE), ("b", TARGET_TURTLE))
    ]
    result = api.align(*paths, out=tmp_path / "out", **WITHOUT_RESOURCES)
    assert get_rows(result.table("properties"), "source_label", "target_label", "kind", "score") == [
        ("has Author", "has an author", "object", 1.0),
        ("email", "has Email", "data", 0.85),
    ]
    assert "b#has_an_author" in (result.directory / "properties.rdf").read_text()
    assert "2 pairs of equivalent properties" in str(result)
    classes = get_rows(result.table("crosswalk"), "source_label", "target_label", "relation")
    assert ("Program Committee Member", "PC Member", "equivalent") in classes
