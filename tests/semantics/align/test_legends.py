import pandas as pd
import pytest
from align_helpers import write_text

from parcelwalk.errors import InputError
from parcelwalk.semantics.legends.read import read_legend

PREFIXES = """@prefix : <http://example.org/land#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix obo: <http://www.geneontology.org/formats/oboInOwl#> .
"""
XML = """<?xml version="1.0" encoding="{}"?>
<!DOCTYPE rdf:RDF [<!ENTITY land "http://example.org/land#">]>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:owl="http://www.w3.org/2002/07/owl#"
         xmlns:rdfs="http://www.w3.org/2000/01/rdf-schema#">
  <owl:Class rdf:about="&land;F"><rdfs:label>Forêt</rdfs:label></owl:Class>
</rdf:RDF>
"""


def get_linked_labels(legend, links):
    return {
        legend.labels[index]: [legend.labels[linked_index] for linked_index in row]
        for index, row in enumerate(links)
        if row
    }


def test_table_codes_are_read_as_text(tmp_path):
    text = "Code;Label;Parent;Synonyms\n01;Wood;;Forest | Woodland\n1;Field;;\n;;;\n011;;01;\n2;Orchard;01|1;\n"
    legend = read_legend(write_text(tmp_path / "l.csv", text))
    assert legend.codes == ("01", "1", "011", "2")
    assert get_linked_labels(legend, legend.parents) == {"011": ["Wood"], "Orchard": ["Wood", "Field"]}
    assert legend.synonyms[0] == ("Forest", "Woodland")


def test_numeric_parents_resolve_to_text_codes():
    legend = read_legend(pd.DataFrame({"code": ["01", "11"], "label": ["a", "b"], "parent": [None, 1.0]}))
    assert legend.parents == ((), (0,))
    assert legend.depths == (1, 2)


def test_owl_classes_and_links_are_read(tmp_path):
    text = """<http://example.org/land> a owl:Ontology; owl:imports <file:///absent.owl> .
    :OpenWater a owl:Class; rdfs:subClassOf owl:Thing, :OpenWater; rdfs:comment "Not land." .
    :L a owl:Class; rdfs:label "Lac"@fr, "Lake"@en; obo:hasRelatedSynonym [ rdfs:label "Mere" ];
       rdfs:subClassOf :OpenWater, [ a owl:Restriction; owl:onProperty :in; owl:someValuesFrom :River_basin ] .
    :Tarn owl:equivalentClass [ owl:intersectionOf (:L [ a owl:Restriction; owl:hasValue 1 ]) ] .
    :River_basin a owl:Class . :Old a owl:Class; owl:deprecated true .
    :feeds a owl:ObjectProperty; rdfs:domain [ owl:unionOf (:River_basin :Tarn) ]; rdfs:range :OpenWater ."""
    legend = read_legend(write_text(tmp_path / "l.owl", PREFIXES + text))
    assert legend.labels == ("Lake", "Open Water", "River basin", "Tarn")
    assert legend.codes[0] == "http://example.org/land#L"
    assert set(legend.synonyms[0]) == {"Mere", "Lac"}
    assert legend.definitions[1] == "Not land."
    assert get_linked_labels(legend, legend.parents) == {"Lake": ["Open Water"], "Tarn": ["Lake"]}
    assert get_linked_labels(legend, legend.related) == {
        "Lake": ["River basin"],
        "River basin": ["Open Water"],
        "Tarn": ["Open Water"],
    }
    assert (legend.iri, legend.dropped) == ("http://example.org/land", {"deprecated": 1})


def test_skos_concepts_and_links_are_read(tmp_path):
    text = """:a a skos:Concept; skos:prefLabel "Wetland"; skos:narrower :b .
    :b a skos:Concept; skos:prefLabel "Bog"; skos:altLabel "Mire"; skos:definition "Peat."; skos:related :c .
    :c a skos:Concept; skos:prefLabel "Fen"; skos:broader :a ."""
    legend = read_legend(write_text(tmp_path / "l.ttl", PREFIXES + text))
    assert get_linked_labels(legend, legend.parents) == {"Bog": ["Wetland"], "Fen": ["Wetland"]}
    assert (legend.synonyms[1], legend.definitions[1], legend.related[1]) == (("Mire",), "Peat.", (2,))


@pytest.mark.parametrize(("declared", "encoding"), [("UTF-8", "utf-8-sig"), ("ISO-8859-1",) * 2, ("UTF-16",) * 2])
def test_xml_is_read_in_its_declared_encoding(tmp_path, declared, encoding):
    legend = read_legend(write_text(tmp_path / "l.rdf", XML.format(declared), encoding))
    assert (legend.codes, legend.labels) == (("http://example.org/land#F",), ("Forêt",))


NESTED_ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("file_name", "text", "expected_message"),
    [
        ("l.csv", "code,label,parent\na,A,b\nb,B,a\n", "cycle: (a → b → a|b → a → b)"),
        ("l.csv", "code,label,parent\na,A,z\n", r"undefined parent codes.*z \(of a\)"),
        ("l.csv", "code,label\na,A\na,B\n", "duplicate codes: a"),
        ("l.csv", "code,label\na,A\n,Bog\n", "blank code: Bog"),
        ("l.csv", "code,label,parent\n0,A,\n" + "".join(f"{n + 1},A,{n}\n" for n in range(100)), "101 levels"),
        ("l.csv", "code,title\na,A\n", "label"),
        ("l.ttl", PREFIXES + ":a rdfs:subClassOf :b . :b rdfs:subClassOf :a .", "cycle"),
        ("l.ttl", PREFIXES + ":a a owl:Class", "not valid Turtle"),
        ("l.ttl", PREFIXES + ":o a owl:Ontology; owl:imports :p .", "Imports are never fetched"),
        ("l.owl", '<?xml version="1.0"?><Ontology xmlns="http://www.w3.org/2002/07/owl#"/>', "OWL/XML"),
        ("l.owl", "Prefix(:=<http://example.org/>)\nOntology()", "functional"),
        ("l.owl", "Prefix: : <http://example.org/>\nClass: A", "Manchester"),
        ("l.obo", "format-version: 1.2\n[Term]\nid: A:1", "OBO"),
        ("l.jsonld", '{"@id": "a"}', "JSON-LD"),
        ("l.owl", XML.format("UTF-8").replace("</rdf:RDF>", ""), "truncated"),
        ("l.owl", XML.format("UTF-8").replace("]>", f'<!ENTITY e0 "ha">{NESTED_ENTITIES}]>'), "entity"),
    ],
)
def test_error_names_the_file_and_the_cause(tmp_path, file_name, text, expected_message):
    with pytest.raises(InputError, match=f"{file_name}.*{expected_message}"):
        read_legend(write_text(tmp_path / file_name, text))


def test_column_aliases_are_accepted(tmp_path):
    legend = read_legend(
        write_text(tmp_path / "l.csv", "Code,Name,Parent code,Description\n1,Wood,,Trees\n2,Pine,1,\n")
    )
    assert (legend.labels, legend.parents, legend.definitions) == (("Wood", "Pine"), ((), (0,)), ("Trees", ""))


def test_untyped_skos_concepts_are_read_and_schemes_are_excluded(tmp_path):
    text = """:s a skos:ConceptScheme; skos:hasTopConcept :a . :a skos:prefLabel "Wood"; skos:broader :s .
    :b skos:inScheme :s; skos:prefLabel "Bog" . :c skos:prefLabel "Pine"; skos:broaderTransitive :a .
    :ÉcolePrimaire_fullDay skos:broader :c; skos:broaderTransitive :c, :a ."""
    legend = read_legend(write_text(tmp_path / "l.ttl", PREFIXES + text))
    assert legend.labels == ("Wood", "Bog", "Pine", "École Primaire full Day")
    assert legend.parents == ((), (), (0,), (2,))
