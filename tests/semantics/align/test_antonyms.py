import pytest
from align_helpers import get_relations, run_alignment
from resources import require_wordnet

from parcelwalk.semantics.align.arrays import Pairs
from parcelwalk.semantics.align.pipeline import Constraints
from parcelwalk.semantics.legends.model import Concept, Legend


def make_flat_legend(*labels):
    return Legend.from_concepts("test", [Concept(code=label) for label in labels])


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("Non-irrigated arable land", "Irrigated arable land"),
        ("Irrigated arable land", "Nonirrigated arable land"),
        ("Wetland without trees", "Wetland with trees"),
        ("Unvegetated coastal sand", "Vegetated coastal sand"),
        ("Forest < 5 m", "Forest over 5 m"),
    ],
)
def test_class_is_not_mapped_to_its_negation(source, target):
    assert get_relations(run_alignment(make_flat_legend(source), make_flat_legend(target))) == {}
    assert set(
        get_relations(
            run_alignment(
                make_flat_legend(source),
                make_flat_legend(target),
                Constraints(pinned_pairs=Pairs.from_tuples([(0, 0)])),
            )
        )
    ) == {(source, target)}


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("Non-irrigated arable land", "Non irrigated arable land"),
        ("Irrigated and non-irrigated land", "Non-irrigated and irrigated land"),
        ("Residential type 2", "Residential type II"),
    ],
)
def test_same_negation_or_grade_is_equivalent(source, target):
    assert get_relations(run_alignment(make_flat_legend(source), make_flat_legend(target))) == {
        (source, target): "equivalent"
    }


def test_numeric_bounds_disambiguate_labels():
    actual = get_relations(
        run_alignment(
            make_flat_legend("Forest > 5 m", "Forest < 5 m"), make_flat_legend("Forest < 5 m", "Forest > 5 m")
        )
    )
    assert actual == {(label, label): "equivalent" for label in ("Forest > 5 m", "Forest < 5 m")}


@pytest.mark.parametrize(("source_word", "target_word"), [("low", "high"), ("type 1", "type 2")])
def test_contrasting_labels_are_related_and_not_equivalent(source_word, target_word):
    source, target = (
        make_flat_legend(f"Detached urban residential building area of {word} density")
        for word in (source_word, target_word)
    )
    assert list(get_relations(run_alignment(source, target, wordnet=require_wordnet())).values()) == ["overlaps"]
