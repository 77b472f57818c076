"""Extraction of permissions (+) and prohibitions (-) from rule sentences. The cases are model-drafted."""

import pytest
from resources import require_tagger, require_wordnet

from parcelwalk.semantics.ontology.options import BuildOptions
from parcelwalk.semantics.ontology.texts import read_text_ontology

EXPECTED_LINKS_BY_TEXT = {
    "You may park on the street.": "+park street",
    "You MUST NOT walk on motorways.": "-walk motorway",
    "Do not stop or park on the bridge.": "-stop bridge, -park bridge",
    "Never swim in the lake.": "-swim lake",
    "You cannot camp on the beach.": "-camp beach",
    "Don’t fish from the bridge.": "-fish bridge",
    "No person shall ride on any footpath or beach.": "-ride footpath, -ride beach",
    "No vehicle may be parked on the beach.": "-park beach",
    "A person shall not swim, fish or camp in the park.": "-swim park, -fish park, -camp park",
    "Swimming is prohibited in the lake.": "-swim lake",
    "Swimming in the lake is forbidden.": "-swim lake",
    "Camping and fishing are not allowed on the beach.": "-camp beach, -fish beach",
    "Camping is permitted in the forest.": "+camp forest",
    "Fishing is not prohibited in the lake.": "+fish lake",
    "It is illegal to park on the bridge.": "-park bridge",
    "It shall be unlawful for any person to camp in the forest.": "-camp forest",
    "It is an offence to drive on the footpath.": "-drive footpath",
    "It is not permitted to camp on the beach.": "-camp beach",
    "Visitors are not allowed to swim in the lake.": "-swim lake",
    "Visitors are prohibited from camping in the forest.": "-camp forest",
    "The council prohibits fishing in the lake.": "-fish lake",
    "Avoid parking on the bridge.": "-park bridge",
    "No parking on the bridge.": "-park bridge",
    "There shall be no camping on the beach.": "-camp beach",
    "Under no circumstances may you stop on the motorway.": "-stop motorway",
    "Do not attempt to swim in the lake.": "-swim lake",
    "Do not forget to stop at the bridge.": "+stop bridge",
    "You may walk on the beach, but you must not drive on the beach.": "+walk beach, -drive beach",
    "Do not park on the bridge; park on the street.": "-park bridge, +park street",
    "You may swim in the lake but not in the river.": "+swim lake, -swim river",
    "You may walk but not ride on the footpath.": "+walk footpath, -ride footpath",
    "You must not camp except in the forest.": "+camp forest",
    "You must not drive on the beach except in an emergency.": "-drive beach",
    "Camping is allowed everywhere except on the beach.": "-camp beach",
    "When on a motorway, do not stop.": "-stop motorway",
    "Pedestrians must not use the motorway.": "-walk motorway",
    "Pedestrians are prohibited on the bridge.": "-walk bridge",
    "The bridge is closed to pedestrians.": "-walk bridge",
    "You must not\n\n* park on the bridge\n* swim in the lake.": "-park bridge, -swim lake",
    "You must not park on\n\n* a bridge\n* a footpath.": "-park bridge, -park footpath",
    "No person shall:\n\n1. Camp on the beach;\n2. Fish in the lake.": "-camp beach, -fish lake",
    "The following are prohibited in the forest:\n\n- camping\n- hunting": "-camp forest, -hunt forest",
    "Prohibited on the beach:\n\n- camping\n- driving": "-camp beach, -drive beach",
    "The following are allowed on the lake:\n\n- fishing\n- swimming": "+fish lake, +swim lake",
    "# Motorways\n\nYou must not stop. You should drive in daylight.": "-stop motorway, +drive motorway",
    "# Beach\n\n## Prohibited activities\n\n- camping\n- hunting": "-camp beach, -hunt beach",
    "If you have not stopped on the bridge, walk along the street.": "+walk street",
}
TERMS = {
    "n": ["street", "motorway", "bridge", "lake", "river", "beach", "footpath", "forest", "park"],
    "v": ["park", "walk", "stop", "swim", "camp", "fish", "ride", "drive", "hunt"],
}


@pytest.mark.parametrize("text", EXPECTED_LINKS_BY_TEXT)
def test_sentence_yields_expected_links(text):
    require_wordnet(), require_tagger()
    links = read_text_ontology(text, "rules.md", TERMS, BuildOptions(), is_markdown=True).links
    actual = {f"+{link.action} {link.entity}" for link in links if link.supported_by}
    actual |= {f"-{link.action} {link.entity}" for link in links if link.prohibited_by}
    assert actual == set(EXPECTED_LINKS_BY_TEXT[text].split(", "))
