"""The ledger and the `inspected` setting in refreshes, and the ledger of a standalone result."""

import pandas as pd
import pytest
from operations.projects import generate_records

from parcelwalk import api
from parcelwalk.review.field_sheets.translations import OUTCOME_LABELS, get_heading
from parcelwalk.review.ledger import append_inspections, locate_ledger, read_inspections

VISITS = {"p25": "confirmed", "p50": "dismissed", "p75": "revisit"}
EXPECTED_MARKS = {"p25": ("confirmed", False), "p50": ("dismissed", True), "p75": ("revisit", False)}


def append_visits(result_directory, outcomes, **columns):
    rows = [
        {"key": key, "source": source, "target": target, "outcome": outcomes[key], **columns}
        for key, (source, target) in generate_records().items()
        if key in outcomes
    ]
    append_inspections(locate_ledger(result_directory), rows)


def read_marks(project):
    marks = {row["key"]: (row["last_outcome"], row["is_inspected"]) for row in project.read_rows("mismatches")}
    return {key: mark for key, mark in marks.items() if any(mark)}


@pytest.fixture
def visited_project(published_project):
    append_visits(published_project.get_province_directory().path, VISITS)
    return published_project


def test_only_a_changed_outcome_makes_a_province_due(project):
    project.run_refresh()
    append_visits(project.get_province_directory().path, VISITS)
    steps = []
    assert project.run_refresh(before_task=steps.append).ending == "published"
    assert {"ingest", "tabulate", "train-som"}.isdisjoint(steps) and read_marks(project) == EXPECTED_MARKS
    assert {row["key"]: row["score"] for row in project.read_rows("mismatches")}["p25"] == 1
    assert (project.get_status()["confirmed"], project.get_status()["inspected"]) == (1, 1)
    append_visits(project.get_province_directory().path, VISITS, note="second visit")
    assert project.run_refresh().ending == "unchanged"


def test_ledger_survives_refresh_rollback_and_prune(visited_project):
    project, ledger_path = visited_project, visited_project.get_province_directory().ledger_path
    content = ledger_path.read_bytes()
    for row_count in (601, 602):
        project.write_inputs(generate_records(row_count))
        assert project.run_refresh().ending == "published" and read_marks(project) == EXPECTED_MARKS
        api.rollback("11", config=project.config)
        assert project.run_refresh().ending == "held"
        assert len(api.prune(keep=1, config=project.config).folders) == 1
    assert project.run_refresh(force=True).ending == "published" and read_marks(project) == EXPECTED_MARKS
    assert ledger_path.read_bytes() == content and read_inspections(ledger_path).num_rows == 3


def test_outcome_lapses_when_the_record_changes(visited_project):
    visited_project.write_inputs(generate_records() | {"p25": ("shop", "site"), "p50": ("rice", "site")})
    visited_project.run_refresh()
    assert read_marks(visited_project) == {"p75": ("revisit", False)}
    assert [(row["key"], row["status"]) for row in visited_project.read_rows("resolved")] == [("p25", "resolved")]


def test_corrected_parcels_still_count_as_confirmed_visits(published_project):
    project, confirmed_keys = published_project, ("p25", "p125", "p225", "p325")
    (project.directory / "allowed.csv").write_text("source,target\nhouse,site\nshop,site\nrice,paddy\nroad,way\n")
    project.write_inputs(generate_records() | dict.fromkeys(confirmed_keys, ("shop", "site")))
    scores = []
    for visits in ({"p425": "dismissed"}, dict.fromkeys(confirmed_keys, "confirmed")):
        append_visits(project.get_province_directory().path, visits)
        project.run_refresh(expect="allowed.csv")
        scores.append({row["key"]: row["score"] for row in project.read_rows("mismatches")}["p525"])
    assert scores[0] < scores[1]


def test_damaged_ledger_fails_the_refresh_and_is_preserved(published_project):
    ledger_path = published_project.get_province_directory().ledger_path
    ledger_path.write_bytes(b"not a database" * 100)
    outcome = published_project.run_refresh()
    assert outcome.ending == "failed" and "is damaged" in outcome.message
    assert ledger_path.read_bytes() == b"not a database" * 100


def test_inspected_file_honours_outcomes_and_ledger_takes_precedence(published_project):
    project = published_project
    outcomes = VISITS | {"p25": " Confirmed", "p125": "lawful"}
    lines = [f"{row['key']},{outcomes.get(row['key'], '')}\n" for row in project.read_rows("mismatches")]
    (project.directory / "inspected.csv").write_text("key,Outcome\n" + "".join(lines))
    outcome = project.run_refresh(inspected="inspected.csv")
    assert read_marks(project) == EXPECTED_MARKS | {"p125": (None, True)}
    assert [finding["name"] for finding in outcome.findings] == ["inspected_unknown_outcomes"]
    append_visits(project.get_province_directory().path, {"p50": "confirmed", "p125": "revisit"})
    project.run_refresh(inspected="inspected.csv")
    assert read_marks(project) == EXPECTED_MARKS | {"p50": ("confirmed", False), "p125": ("revisit", False)}


@pytest.mark.parametrize("language", ["en", "ko"])
def test_returned_worklist_as_inspected_file_agrees_with_the_export(published_project, language):
    project, result_directory = published_project, published_project.get_province_directory().path
    path = api.worklist(result_directory, out=project.directory / "returned.csv", language=language).path
    rows = pd.read_csv(path, dtype=str)
    outcomes = rows[get_heading("key", language)].map(VISITS).map(OUTCOME_LABELS[language])
    rows.assign(**{get_heading("outcome", language): outcomes}).to_csv(path, index=False)
    project.run_refresh(inspected="returned.csv")
    assert read_marks(project) == EXPECTED_MARKS
    exported = pd.read_csv(api.worklist(result_directory, out=project.directory / "next.csv").path).set_index("key")
    assert len(exported) == 17 and exported.last_outcome.dropna().to_dict() == {"p25": "confirmed", "p75": "revisit"}


def test_standalone_match_uses_the_ledger_beside_its_output(project):
    append_visits(project.directory / "result", {"p25": "confirmed"})
    paths = [project.directory / name for name in ("uis_11.csv", "klis_11.csv")]
    result = api.match(*paths, source_class="use", target_class="category", key="pnu", out=project.directory / "result")
    first_row = result.table("mismatches").iloc[0]
    assert (first_row.key, first_row.score) == ("p25", 1) and "A visit confirmed it" in first_row.reason
