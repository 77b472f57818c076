import numpy as np
import pytest
from align_helpers import get_relations, make_legend, require_model, run_alignment
from hypothesis import given
from hypothesis import strategies as st
from resources import require_wordnet

from parcelwalk.schemas.align import MEASURES
from parcelwalk.semantics.align import candidates
from parcelwalk.semantics.align.arrays import Pairs
from parcelwalk.semantics.align.pipeline import Constraints
from parcelwalk.semantics.language import embeddings
from parcelwalk.semantics.legends.model import Concept, Legend


def compute_first_pair_measure(name, source, target, **resources):
    """Return the measure `name` for the first label of `source` and the first label of `target`."""
    comparison = run_alignment(make_legend(*source), make_legend(*target), **resources).comparison
    return comparison.compute_measure(name, Pairs.from_tuples([(0, 0)]))[0]


@pytest.mark.parametrize(
    ("name", "source", "target", "expected"),
    [
        ("hamming", "Forest", "forts", 4 / 6),
        ("edit", "TopHotel", "Top_Hotel", 7 / 8),
        ("edit", "sea", "intertidal flats", 0),
        ("jaro", "MARTHA", "marhta", 17 / 18),
        ("tokens", "Shores of the Lakes", "lake shore", 1),
        ("tokens", "gall bladder", "Gallbladder", 1),
        ("tokens", "Forêt", "FORET", 1),
        ("tokens", "second nerve", "Nerve II", 1),
        ("tokens", "pelvis", "pelvic", 0.8),
        ("tokens", "bog", "fen", 0),
        ("ngrams", "heath", "Heaths", 1),
    ],
)
def test_measures_match_known_values(name, source, target, expected):
    assert compute_first_pair_measure(name, [source], [target]) == pytest.approx(expected, abs=1e-4)


def test_wordnet_measures():
    wordnet = require_wordnet()
    assert compute_first_pair_measure("tokens", ["renal vein"], ["kidney vein"], wordnet=wordnet) > 0.9
    assert compute_first_pair_measure("synsets", ["seas"], ["sea"], wordnet=wordnet) == 1
    assert compute_first_pair_measure("synsets", ["sea"], ["road"], wordnet=wordnet) == 0
    near, far = (
        compute_first_pair_measure("wu_palmer", ["small lake"], [target_label], wordnet=wordnet)
        for target_label in ("river of ice", "church")
    )
    assert 1 > near > 0.7 > far


def test_word_implied_by_hierarchy_increases_token_overlap():
    assert compute_first_pair_measure("tokens", ["heart valve"], ["valve<heart", "heart"]) > compute_first_pair_measure(
        "tokens", ["heart valve"], ["valve", "heart"]
    )


def test_structure_disambiguates_identical_labels():
    def make_bank_legend(prefix, *parents):
        children = [Concept(code=prefix + parent, label="Bank", parents=[parent]) for parent in parents]
        return Legend.from_concepts("test", [*children, *(Concept(code=parent) for parent in parents)])

    actual = get_relations(
        run_alignment(make_bank_legend("s", "river", "finance"), make_bank_legend("t", "finance", "river"))
    )
    assert actual["sriver", "triver"] == actual["sfinance", "tfinance"] == "equivalent"


def test_class_with_unmatched_name_maps_by_family_similarity():
    source = make_legend("Garrigue<Scrubland", "Thorny scrub<Scrubland", "Scrubland", "Pine forest")
    assert (
        get_relations(run_alignment(source, make_legend("Forest", "Scrub", "Water")))["Garrigue", "Scrub"] == "narrower"
    )


def test_narrower_broader_and_equivalent_are_inferred():
    fine, coarse = make_legend("Pine forest", "Oak forest", "Lakes", "Xyzzy"), make_legend("Forest", "Lake")
    assert get_relations(run_alignment(fine, coarse)) == {
        ("Pine forest", "Forest"): "narrower",
        ("Oak forest", "Forest"): "narrower",
        ("Lakes", "Lake"): "equivalent",
    }
    assert get_relations(run_alignment(coarse, make_legend("Pine forest", "Palm forest", "Lakes"))) == {
        ("Forest", "Pine forest"): "broader",
        ("Forest", "Palm forest"): "broader",
        ("Lake", "Lakes"): "equivalent",
    }


def test_one_term_of_a_list_is_not_its_equivalent():
    alignment = run_alignment(
        make_legend("Ocean", "Road"), make_legend("Sea or ocean", "Roads"), wordnet=require_wordnet()
    )
    assert get_relations(alignment)["Ocean", "Sea or ocean"] == "narrower"


def test_embeddings_match_labels_with_unrelated_spelling():
    alignment = run_alignment(
        make_legend("Glacier", "Motorway"), make_legend("Roads", "Ice and snow", "Crops"), encoder=require_model()
    )
    assert set(get_relations(alignment)) == {("Glacier", "Ice and snow"), ("Motorway", "Roads")}


def test_an_embedding_does_not_depend_on_the_other_texts():
    model = require_model()
    expected = model.encode(["peat bog"])[0]
    model = embeddings.load_encoder()
    assert (model.encode(["a much longer text about cities " * 99, "peat bog"])[1] == expected).all()


def test_search_batch_size_does_not_change_scores(monkeypatch):
    source = make_legend("all", *(f"zone {n} of kind {n % 7}<all" for n in range(150)))
    target = make_legend(*(f"kind {n}" for n in range(7)))
    unbatched = run_alignment(source, target)
    monkeypatch.setattr(candidates, "_MAX_BATCH_CELLS", 1)
    assert np.allclose(run_alignment(source, target).score, unbatched.score, atol=2e-5)


def test_large_similar_ontologies_get_only_implied_subsumptions(monkeypatch):
    monkeypatch.setattr("parcelwalk.semantics.align.comparison.LARGE_PAIR_COUNT", 1)
    source, target = (
        make_legend("vein", "tail vein<vein", "tail skin"),
        make_legend("vein", "leg vein<vein", "tail bone"),
    )
    assert get_relations(run_alignment(source, target, encoder=require_model())) == {
        ("vein", "vein"): "equivalent",
        ("tail vein", "vein"): "narrower",
    }


def test_prefetched_sentences_do_not_change_word_vectors(monkeypatch):
    monkeypatch.setattr("parcelwalk.semantics.align.comparison.LARGE_PAIR_COUNT", 1)
    source, target = make_legend("vein", "skin", "bone"), make_legend("vein", "skin", "tail")
    encoder = require_model()
    encoder.clear_cache()
    expected = run_alignment(source, target, encoder=encoder).evidence.vector_spaces["embedding"].source
    encoder.clear_cache()
    encoder.encode(source.build_embedding_texts())
    assert np.array_equal(
        run_alignment(source, target, encoder=encoder).evidence.vector_spaces["embedding"].source, expected
    )


LABELS = st.lists(st.text("ab 1é전-'", min_size=1, max_size=8), min_size=1, max_size=5, unique=True)


@given(LABELS, LABELS, st.sampled_from(["none", "fuzzy"]))
def test_any_labels_give_measures_from_0_to_1_and_unique_equivalents(source_labels, target_labels, blocking):
    alignment = run_alignment(make_legend(*source_labels), make_legend(*target_labels), Constraints(blocking=blocking))
    assert {column.name for column in MEASURES} >= set(alignment.comparison.available_measures)
    for values in (
        alignment.score,
        *(
            alignment.comparison.compute_measure(name, alignment.pairs)
            for name in alignment.comparison.available_measures
        ),
    ):
        assert ((values >= 0) & (values <= 1)).all()
    for side in alignment.pairs.take(alignment.is_equivalent):
        assert len(set(side)) == len(side)
    assert len(alignment.relations) == len(alignment.accepted_rows)
