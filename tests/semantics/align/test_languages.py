import os
import subprocess
import sys

import pandas as pd
import pytest
from align_helpers import require_model

from parcelwalk import api
from parcelwalk.errors import InputError
from parcelwalk.semantics.language import embeddings

FRENCH = ["Forêts de feuillus", "Terres arables", "Vignobles", "Marais intérieurs", "Tissu urbain continu"]
ENGLISH = ["Broad-leaved forest", "Arable land", "Vineyards", "Inland marshes", "Urban fabric"]
KOREAN = ["활엽수림", "경작지", "포도밭", "내륙습지", "시가지"]


def make_legend_frame(labels, **columns):
    return pd.DataFrame({"code": list("abcdefgh"[: len(labels)]), "label": labels, **columns})


def get_crosswalk_pairs(result):
    return set(result.table("crosswalk")[["source", "target"]].itertuples(index=False, name=None))


def test_korean_legends_align_by_default_with_nothing_installed(tmp_path, monkeypatch):
    monkeypatch.setattr(embeddings, "CACHE_DIRECTORY", tmp_path / "none")
    result = api.align(
        make_legend_frame(["과수원", "공장용지", "하천"]),
        make_legend_frame(["공장", "과수"]),
        wordnet=tmp_path,
        out=tmp_path / "out",
    )
    assert get_crosswalk_pairs(result) == {("a", "b"), ("b", "a")}
    assert "by their letters" in str(result) and "by their letters" in result.report.read_text("utf-8")


def test_french_legends_use_no_english_resources(tmp_path):
    require_model()
    target = make_legend_frame(
        ["Forêts", "Cimetières militaires", "Décharges sauvages", "Carrières", "Rizières inondées"]
    )
    result = api.align(make_legend_frame(FRENCH), target, model=embeddings.CACHE_DIRECTORY, out=tmp_path / "out")
    assert (result.summary["model"], result.summary["has_wordnet"]) == (None, False)
    assert ("a", "a") in get_crosswalk_pairs(result) and not {"c", "e"} & {
        source for source, _ in get_crosswalk_pairs(result)
    }


@pytest.mark.parametrize("labels", [FRENCH, KOREAN])
def test_mixed_languages_are_rejected_without_label_en(tmp_path, labels):
    require_model()
    with pytest.raises(InputError, match=r"not in English.*label_en"):
        api.align(make_legend_frame(labels), make_legend_frame(ENGLISH), out=tmp_path / "out")
    result = api.align(make_legend_frame(labels, label_en=ENGLISH), make_legend_frame(ENGLISH), out=tmp_path / "out")
    assert get_crosswalk_pairs(result) == {(code, code) for code in "abcde"}


def test_label_en_on_only_one_korean_legend_is_ignored(tmp_path):
    result = api.align(
        make_legend_frame(KOREAN, label_en=ENGLISH), make_legend_frame(["습지", "포도"]), out=tmp_path / "out"
    )
    assert get_crosswalk_pairs(result) == {("c", "b"), ("d", "a")}


def test_untranslated_labels_do_not_match_each_other(tmp_path):
    require_model()
    result = api.align(
        make_legend_frame([*ENGLISH, "공장용지", "하천"]),
        make_legend_frame([*ENGLISH, "주차장", "하천"]),
        out=tmp_path / "out",
    )
    assert get_crosswalk_pairs(result) == {(code, code) for code in "abcdeg"}
    assert set(result.table("crosswalk").relation) == {"equivalent"}


def test_korean_definition_does_not_change_english_embedding():
    require_model()
    forest, label_only, parking = embeddings.load_encoder().encode(
        ["forest. 나무가 자라는 땅", "forest.", "parking. 자동차를 세우는 땅"]
    )
    assert forest @ label_only == pytest.approx(1) and forest @ parking < 0.5


def test_loading_the_model_writes_no_device_id(tmp_path):
    require_model()
    directory = str(embeddings.CACHE_DIRECTORY)
    script = f"from parcelwalk.semantics.language import embeddings; embeddings.load_encoder({directory!r})"
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_", "CI"))}
    subprocess.run([sys.executable, "-c", script], env=environment | {"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())
