import pandas as pd
import pytest
from align_helpers import WITHOUT_RESOURCES, get_rows, write_text

from parcelwalk import api
from parcelwalk.core.options import MatchOptions
from parcelwalk.errors import InputError
from parcelwalk.quality.evaluation import evaluate_checks
from parcelwalk.quality.metrics import measure_suite
from parcelwalk.schemas.align import SUITE
from parcelwalk.semantics.align.settings import AlignSettings
from parcelwalk.semantics.align.stages import align_release

CROSSTAB_CSV = (
    "use,w,f,u,o,m\nwood,900,5,2,0,0\nfield,8,20,700,0,0\nfarm,3,800,4,0,50\norchard,0,2,0,0,0\nhall,0,0,1,60,0\n"
)
USES_CSV = "code,label\nwood,Woodland\nfield,Fields\nfarm,Type B\norchard,Orchards\nhall,Type C\n"
CATEGORIES_CSV = "code,label\nw,Woodlands\nf,Field\nu,Urban\no,Orchard\nm,Zone 9\n"


@pytest.fixture(scope="module")
def match_and_options(tmp_path_factory):
    directory = tmp_path_factory.mktemp("area_overlap")
    options = {
        "table": write_text(directory / "t.csv", CROSSTAB_CSV),
        "source_legend": write_text(directory / "uses.csv", USES_CSV),
        "target_legend": write_text(directory / "categories.csv", CATEGORIES_CSV),
    }
    return api.match(**options, out=directory / "match"), MatchOptions(**options)


def test_common_classes_map_by_area_and_rare_classes_by_name(match_and_options, tmp_path):
    match, options = match_and_options
    result = api.align(
        options.source_legend, options.target_legend, overlap=match, out=tmp_path / "out", **WITHOUT_RESOURCES
    )
    relations = {
        (source, target): relation
        for source, target, relation in get_rows(result.table("crosswalk"), "source", "target", "relation")
    }
    assert relations.keys() == {
        ("wood", "w"),
        ("field", "u"),
        ("farm", "f"),
        ("farm", "m"),
        ("orchard", "o"),
        ("hall", "o"),
    }
    assert [relations["wood", "w"], relations["field", "u"], relations["farm", "m"]] == [
        "equivalent",
        "equivalent",
        "broader",
    ]


def test_swapped_legends_are_rejected(match_and_options, tmp_path):
    match, options = match_and_options
    with pytest.raises(InputError, match="none of its source classes"):
        api.align(
            options.target_legend, options.source_legend, overlap=match, out=tmp_path / "out", **WITHOUT_RESOURCES
        )


def test_stage_writes_proposals_and_conflicts_without_resources(match_and_options, tmp_path, monkeypatch):
    monkeypatch.setenv("PARCELWALK_MODEL", str(tmp_path))
    monkeypatch.setenv("PARCELWALK_WORDNET", str(tmp_path))
    match, options = match_and_options
    stage_metadata = align_release(match.directory, tmp_path / "out", options=options, settings=AlignSettings())
    assert stage_metadata == {"skipped": None, "pairs": 6, "proposals": 1, "conflicts": 1}
    proposals, conflicts = (
        pd.read_parquet(tmp_path / "out" / f"{name}.parquet") for name in ("proposals", "conflicts")
    )
    assert get_rows(proposals, "side", "source", "target", "parcels") == [("source", "orchard", "o", 2)]
    assert get_rows(conflicts, "source", "target", "usual_target") == [("field", "f", "Urban")]
    unpassed_checks = {
        check["name"]: check["status"]
        for check in evaluate_checks(measure_suite(SUITE, tmp_path / "out"))
        if check["status"] != "passed"
    }
    assert unpassed_checks == {"names_against_ground": "warning"}


def test_stage_is_skipped_without_labels(match_and_options, tmp_path):
    options = MatchOptions(table=match_and_options[1].table)
    match = api.match(table=options.table, out=tmp_path / "match")
    assert (
        "no labels"
        in align_release(match.directory, tmp_path / "out", options=options, settings=AlignSettings())["skipped"]
    )
    assert not (tmp_path / "out").exists()
