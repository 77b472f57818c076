"""Query, compare, edit and serialize built ontologies."""

import pandas as pd
import pytest
import rdflib
from browser import open_in_browser
from hypothesis import given
from hypothesis import strategies as st

from parcelwalk import api
from parcelwalk.errors import InputError
from parcelwalk.semantics.ontology import legend_adapter, store, turtle
from parcelwalk.semantics.ontology.model import Link, Node, Ontology

UK = "entity,drive,walk,park\nmotorway,1,0,0\nfootpath,0,1,0\nstreet,0.8,0.6,0.9\n"
NY = "entity,Drive,Walks,park,skate\navenue,0.7,0.7,0.8,1\nexpressway,0.95,0,0.05,0\nsidewalk,0.05,1,0,1\n"


def query_probability(ontology, concept, *given, **options):
    return float(api.ontology_ask(ontology, concept, given=given, **options))


def edit_turtle(result, old, new):
    path = result.directory / "ontology.ttl"
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new, 1), "utf-8")


def test_queries_match_analytic_probabilities(build_ontology):
    uk = build_ontology(UK)
    assert query_probability(uk, "walk", "motorway") == query_probability(uk, "motorway", "walk") == 0
    assert query_probability(uk, "drive", "Street") == pytest.approx(0.8)
    assert query_probability(uk, "drive") == pytest.approx(1.8 / 3)
    assert query_probability(uk, "street", "drive") == pytest.approx(0.8 / 1.8)
    assert query_probability(uk, "street", "drive", "walk") == 1
    assert query_probability(uk, "motorway", "drive", given_not="park") == pytest.approx(1 / 1.08)
    assert query_probability(uk, "street", "footpath") == pytest.approx(0.6)
    assert not api.ontology_ask(uk, "park", given=["motorway", "walk"]).is_evidence_possible


def test_unknown_or_ambiguous_concept_is_rejected(build_ontology):
    uk = build_ontology("entity,action,probability\npark,park,0.25\nstreet,walk,1\n")
    assert query_probability(uk, "action:park", "entity:park") == 0.25
    with pytest.raises(InputError, match="Choose from: entity:park, action:park"):
        query_probability(uk, "park")
    with pytest.raises(InputError, match="Did you mean 'street'"):
        query_probability(uk, "stret")


def test_similarity_across_two_ontologies(build_ontology):
    uk, ny = build_ontology(UK, "uk.csv"), build_ontology(NY, "ny.csv")
    result = api.ontology_compare(uk, ny)
    pairs = result.table().set_index(["source", "target"])
    assert set(pairs.query("is_best").index) == {
        ("motorway", "expressway"),
        ("footpath", "sidewalk"),
        ("street", "avenue"),
    }
    assert pairs.similarity["street", "avenue"] == pytest.approx(2.1 / 2.4)
    assert pairs.overlap["street", "avenue"] == pytest.approx(2.1 / 2.3)
    assert result.summary["unshared_actions"] == {"first": [], "second": ["skate"]}
    ranked = api.ontology_similar(uk, "motorway", other=ny, top=1)
    assert list(ranked.table().concept) == ["expressway", "avenue", "sidewalk"]
    assert "least similar to motorway:\n  0.025  sidewalk" in str(ranked)
    assert legend_adapter.compute_action_similarity(uk, ny)[
        legend_adapter.load_entity_legend(uk).code_to_index["street"],
        legend_adapter.load_entity_legend(ny).code_to_index["avenue"],
    ] == pytest.approx(2.1 / 2.4)


def test_action_names_are_normalized_but_codes_are_not(build_ontology):
    first_actions = ['"Dwellings, single-family"', "Bakeries", "Offices", "Bed & breakfast", "1.2", "08", "Car home"]
    first_actions += ["Houses", "Churches", "Buses", "Classes", "Movies", "Uses"]
    second_actions = ["single family dwelling", "bakery", "office", "Bed and Breakfast", "12", "8", "care home"]
    second_actions += ["house", "church", "bus", "class", "movie", "use"]
    first, second = (
        build_ontology("entity,action\n" + "".join(f"e,{action}\n" for action in actions), name)
        for actions, name in ((first_actions, "a.csv"), (second_actions, "b.csv"))
    )
    assert api.ontology_compare(first, second).summary["unshared_actions"]["second"] == ["12", "8", "care home"]


def test_same_actions_pairs_differently_named_actions(build_ontology):
    uk, fr = (
        build_ontology(UK, "uk.csv"),
        build_ontology("entity,rouler,marcher\nautoroute,1,0\nsentier,0,1\n", "fr.csv"),
    )
    with pytest.raises(InputError, match=r"share no action.*--same-actions"):
        api.ontology_compare(uk, fr)
    same_actions = pd.DataFrame({"source": ["drive", "walk"], "target": ["rouler", "marcher"]})
    pairs = api.ontology_compare(uk, fr, same_actions=same_actions).table().set_index(["source", "target"])
    assert pairs.similarity["motorway", "autoroute"] == pairs.similarity["footpath", "sentier"] == 1


def test_compare_overwrites_only_a_previous_comparison(build_ontology, tmp_path):
    uk, output_path = build_ontology(UK), tmp_path / "pairs.parquet"
    for _ in range(2):
        api.ontology_compare(uk, out=output_path)
    assert len(pd.read_parquet(output_path)) == 9
    pd.DataFrame({"mine": [1]}).to_parquet(output_path)
    with pytest.raises(InputError, match="--overwrite"):
        api.ontology_compare(uk, out=output_path)


def test_match_result_provides_shares_and_legend_hierarchies(tmp_path):
    counts = [("11", "A", 60), ("11", "B", 20), ("12", "B", 20), ("21", "B", 10), ("21", "11", 90)]
    source = pd.DataFrame({"code": ["1", "11", "12", "21"], "label": ["Farm", "Paddy", "Field", "House"]})
    source["parent"] = [None, "1", "1", None]
    target = pd.DataFrame({"code": ["G", "A", "B", "11"], "label": list("gabc"), "parent": [None, "G", "G", None]})
    table = pd.DataFrame(counts, columns=["source", "target", "weight"])
    with_legends = api.match(table=table, source_legend=source, target_legend=target, out=tmp_path / "match")
    without_legends = api.match(table=table, out=tmp_path / "bare")
    for built in (
        api.ontology_build(with_legends.directory, out=tmp_path / "a"),
        api.ontology_build(without_legends.directory, source_legend=source, target_legend=target, out=tmp_path / "b"),
    ):
        assert query_probability(built, "A", "Paddy") == pytest.approx(0.75)
        assert query_probability(built, "Paddy", "B") == pytest.approx(0.4)
        assert query_probability(built, "entity:11", "Farm") == pytest.approx(0.8)
        assert query_probability(built, "G") == pytest.approx(0.55)
        assert query_probability(built, "B", "Farm", given_not="A") == pytest.approx(1)
        assert (
            query_probability(built, "A", "B")
            == query_probability(built, "Paddy", "Field")
            == query_probability(built, "action:11", "Farm")
            == 0
        )


def test_turtle_edit_affects_queries_and_rebuilds(build_ontology, tmp_path):
    uk = build_ontology(UK)
    edit_turtle(uk, "pw:probability 0.6", "pw:probability 0.1")
    edit_turtle(
        uk, "entity:street a", "entity:mews rdfs:subClassOf entity:street ; pw:probability 0.2 .\nentity:street a"
    )
    rebuilt = api.ontology_build(uk.directory / "ontology.ttl", out=tmp_path / "again")
    for ontology in (uk, rebuilt):
        assert query_probability(ontology, "walk", "mews") == pytest.approx(0.1)
        assert query_probability(ontology, "mews", "street") == pytest.approx(0.2)
    with pytest.raises(InputError, match="edited"):
        build_ontology(UK)


def test_tables_and_turtle_load_the_same_network(build_ontology):
    built = build_ontology(
        "entity,action,probability,parent,category\nroad,move,0.9,way,\nlane,walk,0.2,road,move\npath,run,1,way,\n"
    )
    from_tables, from_turtle = store.open_network(built), store.open_network(built.directory / "ontology.ttl")
    assert from_tables.entities.codes == from_turtle.entities.codes
    assert from_tables.action_given_entity == pytest.approx(from_turtle.action_given_entity)
    assert from_tables.entity_priors == pytest.approx(from_turtle.entity_priors)


def test_turtle_reserialized_by_rdflib_is_readable(build_ontology):
    uk = build_ontology(UK)
    path = uk.directory / "ontology.ttl"
    rdflib.Graph().parse(path).serialize(path, format="nt", encoding="utf-8")
    assert query_probability(uk, "street", "drive") == pytest.approx(0.8 / 1.8)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pw:probability 0.6", "pw:probability 6", "from 'street' to 'walk' has pw:probability 6"),
        ("pw:probability 0.6", "pw:probabilty 0.6", "pw:probabilty is not a property"),
        (" ; pw:probability 0.6", "", "has no pw:probability"),
        ("action:walk ;", "action:wlak ;", "action:wlak"),
        ("action:walk ;", "action:drive ;", "twice"),
        ("0.6 ]", "0.6", r"not valid Turtle.*line \d+"),
        ("entity:street a", "entity:street rdfs:subClassOf entity:street ; a", "cycle"),
        ("entity:street a", "entity:street rdfs:subClassOf entity:road ; a", "entity:road"),
        ("entity:street a", "entitiy:street a", "not valid Turtle"),
        ("pw:formatVersion 1", "pw:formatVersion 2", "Upgrade"),
        ("pw:isMeasured false", "pw:isMeasured true", "'street' allows all actions"),
    ],
)
def test_invalid_turtle_edit_is_reported(build_ontology, old, new, message):
    uk = build_ontology(UK)
    edit_turtle(uk, old, new)
    with pytest.raises(InputError, match=f"uses/ontology.ttl: .*{message}"):
        query_probability(uk, "drive")


@given(st.lists(st.text(min_size=1), min_size=2, max_size=4, unique=True), st.text(), st.floats(0, 1))
def test_turtle_round_trips_arbitrary_text(tmp_path_factory, names, text, probability):
    names = list(dict.fromkeys([*names, "논 1.", "-a.", "%41", "é×"]))
    ontology = Ontology(
        name="x",
        entities=[Node(name=name, parent=names[0] if name != names[0] else None, label=text) for name in names],
        actions=[Node(name=name, definition=text) for name in names],
        links=[Link(names[0], names[1], probability, (text,), ('"""\\',))],
    )
    path = tmp_path_factory.mktemp("turtle") / "ontology.ttl"
    turtle.write_turtle(ontology, path)
    assert turtle.read_turtle(path, "x") == ontology


def test_report_draws_the_network_and_escapes_html(build_ontology):
    result = build_ontology(UK.replace("street", "<img src=x onerror=alert(1)>"))
    with open_in_browser(result.report) as rendered:
        assert "<img src=x onerror=alert(1)>" in rendered.text
        assert rendered.page.locator(".textpoint").count() == 6


def test_align_accepts_two_ontologies(build_ontology, tmp_path):
    uk = build_ontology(UK.replace("motorway", "k7").replace("footpath", "q2").replace("street", "z5"), "uk.csv")
    best = (
        api.align(uk.directory, build_ontology(NY, "ny.csv").directory, out=tmp_path / "out")
        .table("candidates")
        .query("rank == 1")
    )
    assert dict(zip(best.source, best.target, strict=True)) == {"k7": "expressway", "q2": "sidewalk", "z5": "avenue"}


def test_ontology_commands(run_command, tmp_path):
    (tmp_path / "uk.csv").write_text(UK.replace("0.6", "ZZ"))
    assert (
        "report.html"
        in run_command("ontology", "build", "uk.csv", "--mark", "ZZ=0.6", "--out", "uk", cwd=tmp_path).stdout
    )
    assert run_command("ontology", "ask", "uk", "walk", "--given", "motorway", cwd=tmp_path).stdout == "0\n"
    assert "street" in run_command("ontology", "similar", "uk", "park", cwd=tmp_path).stdout
    assert "pairs.csv" in run_command("ontology", "compare", "uk", "--out", "pairs.csv", cwd=tmp_path).stdout
    assert "contains no ontology.ttl" in run_command("ontology", "ask", ".", "walk", cwd=tmp_path, code=1).stderr


def test_owl_thing_is_ignored_and_misspelled_property_is_rejected(build_ontology):
    built = build_ontology("Use,R-1,C-2\nHouse,P,N\nShop,C,P\n")
    path = built.directory / "ontology.ttl"
    text = path.read_text()
    path.write_text(text + "entity:R-1 rdfs:subClassOf owl:Thing .")
    assert float(api.ontology_ask(built, "Shop", given="R-1")) == 0.5
    path.write_text(text + "entity:R-1 rdfs:subclassOf entity:C-2 .")
    with pytest.raises(InputError, match="rdfs:subclassOf is not a property"):
        api.ontology_ask(built, "Shop")


def test_align_accepts_an_ontology_result_or_turtle_but_no_other_result(build_ontology, tmp_path):
    built, disabled_resources = build_ontology("Use,R-1,C-2\nHouse,P,N\nShop,C,P\n"), ("model", "wordnet")
    result = api.align(built, built.directory / "ontology.ttl", out=tmp_path / "out", without=disabled_resources)
    assert result.table("crosswalk")[["source", "target"]].values.tolist() == [["R-1", "R-1"], ["C-2", "C-2"]]
    assert api.ontology_build(built, out=tmp_path / "again").summary["entities"] == 2
    with pytest.raises(InputError, match="expected a legend, but this is a result"):
        api.align(result, built, out=tmp_path / "other", without=disabled_resources)
