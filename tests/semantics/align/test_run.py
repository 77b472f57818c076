import xml.etree.ElementTree as ET

import pandas as pd
import pytest
from align_helpers import HABITATS_CSV, WITHOUT_RESOURCES, get_rows, require_model, write_text
from browser import open_in_browser
from resources import require_wordnet

from parcelwalk import api
from parcelwalk.errors import InputError, MissingResourceError
from parcelwalk.semantics.language import embeddings


def get_top_targets(result):
    return dict(get_rows(result.table("candidates").query("rank == 1"), "source", "target"))


def test_command_with_default_options(legend_paths, tmp_path, run_command):
    require_model(), require_wordnet()
    assert "7 of 7 classes in habitats.csv" in run_command("align", *legend_paths, "--out", tmp_path / "out").stdout
    actual = pd.read_parquet(tmp_path / "out" / "crosswalk.parquet")
    assert {("F", "01", "equivalent"), ("F1", "01", "narrower"), ("W2", "02", "narrower")} <= set(
        get_rows(actual, "source", "target", "relation")
    )
    measures = {"hamming", "edit", "jaro", "tokens", "wu_palmer", "synsets", "structure", "embedding"}
    assert measures <= set(pd.read_parquet(tmp_path / "out" / "candidates.parquet"))
    cells = ET.parse(tmp_path / "out" / "alignment.rdf").findall(".//{*}Cell")
    assert [cell.find("{*}relation").text for cell in cells][:2] == ["=", "<"]
    assert len(cells) == len(actual)
    assert len(pd.read_csv(tmp_path / "out" / "review.csv")) == 20


def test_output_is_deterministic_and_independent_of_row_order(legend_paths, tmp_path):
    first_result, second_result = (api.align(*legend_paths, out=tmp_path / name, **WITHOUT_RESOURCES) for name in "ab")
    assert all(
        path.read_bytes() == (second_result.directory / path.name).read_bytes()
        for path in first_result.directory.iterdir()
    )
    reversed_result = api.align(
        pd.read_csv(legend_paths[0])[::-1], legend_paths[1], out=tmp_path / "c", **WITHOUT_RESOURCES
    )
    assert get_top_targets(reversed_result) == get_top_targets(first_result)


def test_target_leaves(legend_paths, tmp_path):
    result = api.align(*legend_paths[::-1], target_leaves=True, out=tmp_path / "out", **WITHOUT_RESOURCES)
    assert set(result.table("candidates").target) == {"F1", "F2", "W1", "W2", "G"}


def test_overrides_and_apply(legend_paths, tmp_path):
    overrides = write_text(tmp_path / "o.csv", "source,target,action\nF1,04,pin\nG,03,forbid\n")
    result = api.align(*legend_paths, overrides=overrides, out=tmp_path / "out", **WITHOUT_RESOURCES)
    assert get_rows(result.table("crosswalk").query("source == 'F1'"), "target", "is_pinned") == [("04", True)]
    assert ("G", "03") not in get_rows(result.table("candidates"), "source", "target")
    api.apply(
        result.directory, write_text(tmp_path / "p.csv", "kind\nF1\nF2\n"), class_column="kind", out=tmp_path / "a.csv"
    )
    assert list(pd.read_csv(tmp_path / "a.csv", dtype=str).target) == ["04", "01"]


def test_missing_resource_error_gives_install_and_opt_out_hints(legend_paths, tmp_path, monkeypatch):
    monkeypatch.setattr(embeddings, "CACHE_DIRECTORY", tmp_path / "absent")
    monkeypatch.delenv(embeddings.ENVIRONMENT_VARIABLE, raising=False)
    with pytest.raises(MissingResourceError, match=r"parcelwalk download model.*--without model"):
        api.align(*legend_paths, without="wordnet", out=tmp_path / "out")
    with pytest.raises(MissingResourceError, match=r"wordnet-base.*--without wordnet"):
        api.align(*legend_paths, wordnet=tmp_path, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_corrupt_model_raises_input_error(legend_paths, tmp_path):
    write_text(tmp_path / "tokenizer.json", "{}"), write_text(tmp_path / "model.onnx", "not a model")
    with pytest.raises(InputError, match="model cannot be loaded"):
        api.align(*legend_paths, model=tmp_path, without="wordnet", out=tmp_path / "out")


def test_unrelated_legends_give_an_empty_crosswalk(tmp_path):
    source, target = (pd.DataFrame({"code": ["1"], "label": [label]}) for label in ("Forest", "Invoice"))
    result = api.align(source, target, out=tmp_path / "out", **WITHOUT_RESOURCES)
    assert result.table("crosswalk").empty
    assert str(result).startswith("0 of 1 class")


def test_built_ontologies_add_the_affordance_measure(tmp_path):
    require_wordnet()
    texts = {"uk": "motorway,drive,0.9\nfootpath,walk,0.9\n", "us": "expressway,drive,0.9\ncrosswalk,walk,0.9\n"}
    for name, text in texts.items():
        api.ontology_build(
            write_text(tmp_path / f"{name}.csv", "entity,action,probability\n" + text), out=tmp_path / name
        )
    result = api.align(tmp_path / "uk", tmp_path / "us", out=tmp_path / "out", **WITHOUT_RESOURCES)
    affordance = result.table("candidates").set_index(["source", "target"]).affordance
    assert affordance["footpath", "crosswalk"] > affordance["footpath", "expressway"]
    assert get_top_targets(result).items() >= {"motorway": "expressway", "footpath": "crosswalk"}.items()


def test_report_explains_each_mapping_and_escapes_labels(legend_paths, tmp_path):
    write_text(legend_paths[0], HABITATS_CSV.replace("Beech forest", "<img src=x>=Beech forest"))
    ranking = write_text(tmp_path / "r.csv", "source,target,subsumption_rank\nF1,01,1\nF1,02,2\n")
    result = api.align(*legend_paths, ranking=ranking, out=tmp_path / "out", **WITHOUT_RESOURCES)
    with open_in_browser(result.report) as page:
        assert "<img src=x>=Beech forest" in page.text
        assert "is reproduced exactly" in page.text
        assert (
            page.download_csv("mappings").count("Against")
            == result.summary["pairs"] - result.summary["relations"]["equivalent"]
        )
        assert "precedent" in page.download_csv("subsumption_curves")


def test_accuracy_on_a_published_crosswalk(data, tmp_path):
    require_model(), require_wordnet()
    directory = data / "legends" / "clc-maes"
    top_targets = get_top_targets(api.align(directory / "source.csv", directory / "target.csv", out=tmp_path / "out"))
    reference = get_rows(pd.read_csv(directory / "reference.csv", dtype=str), "source", "target")
    assert sum(top_targets[source] == target for source, target in reference) >= 0.8 * len(reference)


def test_anatomy_f_measure_without_resources(data, tmp_path):
    def read_equivalent_pairs(path):
        cells = (cell for cell in ET.parse(path).findall(".//{*}Cell") if cell.find("{*}relation").text == "=")
        return {tuple(iri for entity in cell[:2] for iri in entity.attrib.values()) for cell in cells}

    directory = data / "oaei" / "anatomy"
    result = api.align(directory / "mouse.owl", directory / "human.owl", out=tmp_path / "out", **WITHOUT_RESOURCES)
    actual, reference = (
        read_equivalent_pairs(result.directory / "alignment.rdf"),
        read_equivalent_pairs(directory / "reference.rdf"),
    )
    assert 2 * len(actual & reference) / (len(actual) + len(reference)) >= 0.9
