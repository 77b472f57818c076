"""Build ontologies from rule texts. The inline texts are synthetic."""

import pytest
from resources import require_tagger, require_wordnet

from parcelwalk import api
from parcelwalk.errors import InputError, MissingResourceError
from parcelwalk.semantics.language import prose, tagging

ZONING = """TOWN ZONING BYLAW

Section 3. R-1 District
Residents may live and garden in the R-1 district. No person shall
manufacture or sell goods in this district.
7
Section 4. Industrial Zone
Companies may manufacture and repair goods in the industrial zone. It is unlawful to live in this zone.
The following are prohibited:
(a) camping;
(b) farming.

Section 5. Zone B
You must not manufacture goods in Zone B. Farming is allowed in agricultural districts.
"""


@pytest.fixture(autouse=True)
def _require_resources():
    require_wordnet()
    require_tagger()


def get_stated_links(result):
    return {(row.entity, row.action): row.stated for row in result.table("links").dropna().itertuples()}


def test_zones_are_entities(build_ontology):
    result = build_ontology(ZONING, "bylaw.txt", file_encoding="utf-16")
    links = get_stated_links(result)
    allowed = {("r-1 district", "live"), ("industrial zone", "manufacture"), ("agricultural district", "farm")}
    forbidden = {("r-1 district", "sell"), ("industrial zone", "live"), ("industrial zone", "camp")}
    assert all(links[pair] > 0.5 for pair in allowed)
    assert all(links[pair] == 0 for pair in {*forbidden, ("zone b", "manufacture")})
    parents = result.table("concepts").set_index("concept").parent
    assert parents["r-1 district"] == parents["agricultural district"] == "district"
    assert not parents.isin(["r-1 district"]).any()


def test_prohibition_lowers_link_probability_proportionally(build_ontology):
    allowed = [f"You may drive on the beach in {month}." for month in ("March", "April", "June")]
    result = build_ontology(
        " ".join([*allowed, "Don’t drive on the beach at night."]), "rules.txt", file_encoding="cp1252"
    )
    link = result.table("links").set_index(["entity", "action"]).loc["beach", "drive"]
    assert link.probability == 0.75
    assert list(link.supported_by) == allowed
    assert list(link.prohibited_by) == ["Don’t drive on the beach at night."]


def test_hypernyms_define_entity_and_action_hierarchies(build_ontology):
    text = "You may travel on a road. You may walk on a street or a footpath. You may drive on a motorway."
    result = build_ontology(text, "rules.md")
    parents = result.table("concepts").set_index("concept").parent
    assert [parents[name] for name in ("motorway", "street", "road", "footpath")] == ["road", "road", "way", "way"]
    assert parents["walk"] == "travel"
    assert float(api.ontology_ask(result, "road", given="motorway")) == 1
    assert float(api.ontology_ask(result, "travel", given="footpath")) == 1
    assert 0 < float(api.ontology_ask(result, "motorway", given="road")) < 1 / 3


@pytest.mark.parametrize(
    ("text", "word"),
    [
        (
            "You may fish from the bank of the river. Do not camp on the bank, as the slope by the water is steep.",
            "water",
        ),
        ("Customers may deposit money in the bank building. Do not smoke in a bank where business is done.", "bank"),
    ],
)
def test_context_disambiguates_the_sense(build_ontology, text, word):
    concept = build_ontology(text, "rules.txt", entities="bank").table("concepts").iloc[0]
    assert word in concept.definition
    assert ("slop" in concept.definition) == (word == "water")


def test_user_terms_accept_phrases_and_explicit_senses(build_ontology, tmp_path, caplog):
    (tmp_path / "entities.txt").write_text("# comment\nCycle Lanes\nlane\npavement.n.03\ntunnel\n")
    text = "Do not park in a cycle lane. You may park in a lane. Retail sales are allowed on the pavement."
    result = build_ontology(text, "rules.txt", entities=tmp_path / "entities.txt", actions="parking, retail sale")
    assert get_stated_links(result) == {("cycle lane", "park"): 0, ("lane", "park"): 1, ("pavement", "retail sale"): 1}
    concepts = result.table("concepts").set_index("concept")
    assert (concepts.sense["pavement"], concepts.parent["cycle lane"]) == ("sidewalk.n.01", "lane")
    assert "omitted: tunnel" in caplog.text


def test_wrapped_lines_and_nested_lists_become_sentences():
    text = "RULES\nNo person shall:\n(a) park a motor-\ncycle on\n1. the lawn;\n2. a path.\n12\n(b) swim.\nIt is late."
    assert [passage.text for passage in prose.iter_passages(prose.parse_plain_text_blocks(text))] == [
        "No person shall:",
        "No person shall park a motorcycle on",
        "No person shall park a motorcycle on the lawn.",
        "No person shall park a motorcycle on a path.",
        "No person shall swim.",
        "It is late.",
    ]


@pytest.mark.parametrize(
    ("text", "name", "options", "message"),
    [
        ("", "rules.txt", {}, "no English text"),
        ("도로에서는 주차할 수 없다. 보도에서는 걸을 수 있다.", "rules.md", {}, "no English text"),
        ("Happiness is a warm feeling.", "rules.txt", {}, "no sentence links"),
        ("Walk on the road.", "rules.txt", {"entities": "lake"}, "none of lake.*road"),
        ("Walk on the road.", "rules.txt", {"entities": "road.n.09"}, "road.n.01"),
        ("Walk on the road.", "rules.txt", {"entities": "list.txt"}, "no such file"),
        ("%PDF", "rules.pdf", {}, "plain text or Markdown"),
    ],
)
def test_invalid_text_is_rejected(build_ontology, text, name, options, message):
    with pytest.raises(InputError, match=message):
        build_ontology(text, name, **options)


def test_text_over_the_size_limit_is_rejected(build_ontology):
    with pytest.raises(InputError, match="limit is 5 MB"):
        build_ontology("Walk on the road. " * 300_000, "rules.md")


@pytest.mark.parametrize(("option", "message"), [("wordnet", "wordnet-base"), ("tagger", "spacy download")])
def test_missing_resource_error_has_installation_instructions(build_ontology, tmp_path, option, message):
    with pytest.raises(MissingResourceError, match=message):
        build_ontology("Walk on the road.", "rules.txt", **{option: str(tmp_path / "absent")})


def test_highway_code_links(data, tmp_path):
    uk = api.ontology_build(data / "traffic/uk-highway-code.md", out=tmp_path / "uk")
    links, summary = get_stated_links(uk), uk.summary
    assert links["motorway", "drive"] > 0.5
    assert links["motorway", "walk"] == links["footpath", "drive"] == 0
    assert links["pavement", "walk"] > links["pavement", "drive"]
    assert summary["entities"] >= 50
    assert summary["read"] == summary["used"] + sum(summary["dropped"].values())


def test_question_does_not_support_a_link(build_ontology):
    links = get_stated_links(
        build_ontology("You must not park on the sidewalk. May you park on the sidewalk?", "quiz.txt")
    )
    assert links["sidewalk", "park"] == 0


def test_entity_with_insufficient_evidence_has_no_best_match(build_ontology):
    months = ("March", "April", "June", "July", "August")
    rules = [f"You may drive on the {location} in {month}." for location in ("road", "beach") for month in months]
    result = build_ontology(
        " ".join([*rules, "You may drive in the forest."]), "rules.txt", entities="road,beach,forest"
    )
    for built in (result, result.directory / "ontology.ttl"):
        best = api.ontology_compare(built).table().query("is_best")
        assert set(zip(best.source, best.target, strict=True)) == {("road", "beach"), ("beach", "road")}
    assert str(api.ontology_similar(result, "forest")).startswith("The text says too little")
    assert "Too little is said to compare these (1): forest." in str(api.ontology_similar(result, "road"))


@pytest.mark.parametrize("text_count", [0, 1, 64, 130])
def test_prefetched_tagging_equals_spacy_pipe(text_count):
    require_tagger()
    texts = [f"Drivers must not park on {number} bridges." for number in range(text_count)]
    expected_docs = tagging._load_pipeline("en_core_web_sm").pipe(texts)
    assert [doc.to_json() for doc in tagging.tag_texts(texts, "en_core_web_sm")] == [
        doc.to_json() for doc in expected_docs
    ]
