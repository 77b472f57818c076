import xml.etree.ElementTree as ET

import pyarrow as pa
from sssom.parsers import parse_sssom_table
from sssom.validators import validate

from parcelwalk.crosswalk.sssom import write_sssom
from parcelwalk.semantics.align.oaei import write_alignment
from parcelwalk.semantics.legends.model import Concept, Legend

IRIS = [
    "http://example.org/a#숲",
    "http://example.org/b/",
    "http://example.org/c#Bank_(river)",
    "http://www.w3.org/2004/02/skos/core#Concept",
    "ftp://example.org/d",
]


def test_sssom_and_oaei_use_the_same_unique_iris(tmp_path):
    codes = [*IRIS, "-1", "대"]
    rows = pa.table({"source": codes, "target": codes[::-1], "relation": ["narrower"] * 7, "score": [0.5] * 7})
    legend = Legend.from_concepts("a\x80.csv", (Concept(code=code) for code in codes))
    write_sssom(tmp_path / "map.sssom.tsv", rows, legend.name, legend.name)
    write_alignment(tmp_path / "map.rdf", rows, legend, legend)
    mappings = parse_sssom_table(tmp_path / "map.sssom.tsv")
    assert all(not report.results for report in validate(mappings, fail_on_error=True).values())
    subjects = set(map(mappings.converter.expand, mappings.df.subject_id))
    entity_iris = {
        iri for entity in ET.parse(tmp_path / "map.rdf").findall(".//{*}entity1") for iri in entity.attrib.values()
    }
    assert subjects == entity_iris > set(IRIS) and len(subjects) == len(codes)


def test_sssom_confidence_is_the_share_for_the_relation(tmp_path):
    rows = {
        "source": list("abcd"),
        "target": list("wxyz"),
        "source_share": [0.9, 0.1, 0.9, 0],
        "target_share": [0.2, 0.8, 0.7, 0],
    }
    rows |= {"relation": ["narrower", "broader", "equivalent", "overlaps"], "is_pinned": [False, False, False, True]}
    write_sssom(tmp_path / "map.sssom.tsv", pa.table(rows), "use", "category")
    assert parse_sssom_table(tmp_path / "map.sssom.tsv").df.confidence.tolist() == [0.9, 0.8, 0.7, 1]
