"""WordNet lookup, morphology, similarity and loading."""

import zipfile

import pytest
from resources import require_wordnet

from parcelwalk.errors import MissingResourceError
from parcelwalk.semantics.language import wordnet


@pytest.fixture
def lexicon():
    return require_wordnet()


def test_lookup_finds_words_across_the_index(lexicon):
    lines = [line.split() for line in (lexicon.directory / "index.noun").read_text().splitlines() if line[0] != " "]
    for word, _, sense_count, *_ in [*lines[::400], lines[-1]]:
        assert len(lexicon.get_synsets(word)) >= int(sense_count)
    assert not any(lexicon.get_synsets(word) for word in ("", " ", "zzzz", "!", "roa", "논"))


def test_inflections_and_phrases(lexicon):
    assert lexicon.get_lemmas("geese") == ["goose"]
    assert lexicon.get_lemmas("driven", "v") == ["drive"]
    assert lexicon.get_synsets("Level  Crossings") == lexicon.get_synsets("level crossing") != ()
    assert lexicon.get_related_forms("renal") == ["kidney"]


def test_names_depths_and_relatedness(lexicon):
    (motorway,), road = lexicon.get_synsets("motorway"), lexicon.find_synset_by_name("road.n.01")
    assert lexicon.get_synset_name(motorway) == "expressway.n.01"
    assert (lexicon.get_ancestors(motorway)[road], lexicon.get_depth(road)) == (2, 7)
    assert lexicon.compute_wu_palmer(motorway, road) == pytest.approx(14 / 16)
    assert lexicon.compute_wu_palmer(road, lexicon.find_synset_by_name("walk.v.01")) == 0
    assert lexicon.get_depth(lexicon.find_synset_by_name("inhibit.v.04")) < 5


def test_zip_is_loaded_and_invalid_directory_is_rejected(lexicon, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "copy.zip", "w") as archive:
        for path in lexicon.directory.iterdir():
            if path.name.startswith(("index.", "data.")) or path.name.endswith(".exc"):
                archive.writestr(f"wordnet/{path.name}", path.read_bytes())
    assert "route" in wordnet.load_wordnet(tmp_path / "copy.zip").get_synsets("road")[0].words
    monkeypatch.setenv(wordnet.ENVIRONMENT_VARIABLE, str(tmp_path))
    with pytest.raises(MissingResourceError, match="holds no WordNet"):
        wordnet.load_wordnet()
