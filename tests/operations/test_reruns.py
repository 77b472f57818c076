"""Change detection, caching, drift acceptance, rollback and pruning."""

import json
import os
import threading
import time
from hashlib import sha256

import pytest
from operations.projects import generate_records, patch_flow_inline

from parcelwalk import api
from parcelwalk.errors import InputError
from parcelwalk.operations.release import fingerprint, input_snapshot, memory_budget
from parcelwalk.operations.release.attempt import attempt_refresh, attempt_without_build


def test_manifest_records_provenance(published_project):
    manifest = published_project.read_manifest()
    source = (published_project.directory / "uis_11.csv").read_bytes()
    assert manifest["inputs"][0] == {"path": "uis_11.csv", "bytes": len(source), "sha256": sha256(source).hexdigest()}
    assert (manifest["replaces"], manifest["settings"]["key"], manifest["versions"]["duckdb"]) == (None, "pnu", "1.5.5")
    assert all(manifest["stages"][stage]["seconds"] > 0 for stage in ("ingest", "tabulate", "group", "report"))
    assert manifest["stages"]["som"]["skipped"] and manifest["stages"]["align"]["skipped"]
    assert published_project.read_verified_total() == 600


def test_identical_content_is_skipped_after_rewrite_or_move(published_project):
    published_project.write_inputs()
    assert attempt_without_build(published_project.create_job()).ending == "unchanged"


def test_content_change_with_same_size_and_mtime_is_detected(published_project, monkeypatch):
    monkeypatch.setattr(fingerprint, "_TIMESTAMP_RESOLUTION_NS", -1)
    path = published_project.directory / "uis_11.csv"
    before = path.stat()
    assert attempt_without_build(published_project.create_job())
    with monkeypatch.context() as patch:
        patch.setattr(fingerprint, "hash_file", None)
        assert attempt_without_build(published_project.create_job()).ending == "unchanged", (
            "an unmodified file is not reread"
        )
    time.sleep(0.02)
    path.write_text(path.read_text().replace("p1,shop", "p1,rice"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert attempt_without_build(published_project.create_job()) is None


def test_changed_settings_or_code_require_rebuild(published_project, monkeypatch):
    for request in ({"seed": 1}, {"checks": {"match_rate": 0.5}}, {"classify": {"enabled": False}}, {"force": True}):
        assert attempt_without_build(published_project.create_job(**request)) is None
    monkeypatch.setattr(input_snapshot, "get_versions", lambda: fingerprint.get_versions() | {"code": "other"})
    assert attempt_without_build(published_project.create_job()) is None


def test_a_changed_method_option_reuses_the_cross_tabulation(project):
    project.run_refresh()
    (project.directory / "pins.csv").write_text("source,target,action\nshop,paddy,pin\n")
    steps = []
    assert project.run_refresh(overrides="pins.csv", before_task=steps.append).ending == "published"
    assert {"ingest", "tabulate"}.isdisjoint(steps) and {"check-tabulate", "group"} <= set(steps)
    assert project.read_manifest()["stages"]["ingest"]["is_reused"]
    assert any(row["is_pinned"] for row in project.read_rows("crosswalk"))

    next(project.get_province_directory().cache_directory.glob("work-*/crosstab.parquet")).write_bytes(b"damaged")
    assert project.run_refresh(before_task=steps.append).ending == "published"
    assert "ingest" in steps


def test_changed_evidence_rebuilds_the_release_and_reuses_the_cross_tabulation(project):
    def write_permits(text):
        rows = "".join(f"p{index},{text}\n" for index in range(600))
        (project.directory / "permits_11.csv").write_text(f"pnu,permit\n{rows}")

    settings, steps = {"evidence": ["permits_{code}.csv"]}, []
    write_permits("old")
    project.run_refresh(**settings)
    assert attempt_without_build(project.create_job(**settings)).ending == "unchanged"
    write_permits("new")
    assert attempt_without_build(project.create_job(**settings)) is None
    assert project.run_refresh(**settings, before_task=steps.append).ending == "published"
    assert {"ingest", "tabulate"}.isdisjoint(steps)
    assert {row["permit"] for row in project.read_rows("mismatches")} == {"new"}


def test_drift_is_rejected_until_accepted(published_project):
    valid_release = published_project.get_release_directory()
    published_project.write_inputs(generate_records(300))
    outcome = published_project.run_refresh()
    assert (outcome.ending, published_project.get_release_directory(), published_project.get_status()["state"]) == (
        "failed",
        valid_release,
        "failed",
    )
    assert "is 50%, above the maximum of 20%" in outcome.message
    checks = json.loads((published_project.get_province_directory().failure_directory / "checks.json").read_text())[
        "checks"
    ]
    assert [check["name"] for check in checks if check["status"] == "failed"] == ["total_fall"]

    assert published_project.run_refresh(accept="The east became a province").ending == "published"
    accepted = published_project.read_manifest()["accepted"]
    assert (accepted["reason"], accepted["checks"]) == ("The east became a province", ["total_fall"])
    assert (published_project.read_verified_total(), published_project.get_status()["state"]) == (300, "ok")
    assert not published_project.get_province_directory().failure_directory.exists()
    assert published_project.run_refresh().ending == "unchanged"


def test_accept_waives_only_drift_and_bounds_are_configurable(project):
    source = project.directory / "uis_11.csv"
    source.write_text(source.read_text().replace("p1", "x1").replace("p2", "x2"))
    assert "match_rate" in project.run_refresh(accept="trust me").message
    assert project.run_refresh(checks={"match_rate": 0.6}).ending == "published"


def test_restoring_valid_inputs_clears_failure(published_project):
    (published_project.directory / "uis_11.csv").unlink()
    assert "uis_11.csv" in attempt_without_build(published_project.create_job()).message
    assert published_project.get_status()["state"] == "failed"
    published_project.write_inputs()
    assert (published_project.run_refresh().ending, published_project.get_status()["state"]) == ("unchanged", "ok")


def test_rollback_persists_until_inputs_change_or_force(published_project):
    with pytest.raises(InputError, match="this is the first release"):
        api.rollback("11", config=published_project.config)
    first = published_project.get_province_directory().read_current_release()
    published_project.write_inputs(generate_records(700))
    published_project.run_refresh()
    rollback_result = api.rollback(11, config=published_project.config)
    assert rollback_result.release == first and str(rollback_result).startswith(
        f"Release {first} of province 11 is current again."
    )
    assert [published_project.run_refresh(**request).ending for request in ({}, {"seed": 5})] == ["held", "held"]
    assert (published_project.read_verified_total(), published_project.get_status()["state"]) == (600, "ok")

    published_project.write_inputs(generate_records(640))
    assert published_project.run_refresh().ending == "published"
    assert published_project.read_manifest()["replaces"] == first
    published_project.write_inputs(generate_records(700))
    assert published_project.run_refresh().ending == "held"
    assert published_project.run_refresh(force=True).ending == "published"
    assert (published_project.read_verified_total(), published_project.get_province_directory().read_state().held) == (
        700,
        {},
    )

    user_path = published_project.get_province_directory().releases_directory / "my notes"
    user_path.mkdir()
    assert len(api.prune(keep=2, config=published_project.config, dry_run=True).folders) == 2
    assert len(published_project.list_releases()) == 5, "a dry run deletes nothing"
    api.prune(keep=2, config=published_project.config)
    api.rollback("11", config=published_project.config)
    with pytest.raises(InputError, match="was pruned"):
        api.rollback("11", config=published_project.config)
    assert str(api.prune(keep=1, config=published_project.config)).endswith(" (rolled back)")
    assert (published_project.list_releases(), published_project.read_verified_total()) == (
        [published_project.get_province_directory().read_current_release(), "my notes"],
        640,
    )
    with pytest.raises(InputError, match="never removed"):
        api.prune(keep=0, config=published_project.config)


def test_prune_retains_keep_count_after_pointer_loss(published_project):
    (first,) = published_project.list_releases()
    (published_project.get_province_directory().path / "current.json").unlink()
    time.sleep(1)  # Release ids have one-second resolution.
    published_project.run_refresh(force=True)
    assert api.prune(keep=2, config=published_project.config).folders == ()
    assert [directory.name for directory in api.prune(keep=1, config=published_project.config).folders] == [first]


def test_concurrent_runs_are_serialized_without_blocking_readers(published_project):
    published_project.write_inputs(generate_records(700))
    statuses, observations = [], []

    def read_during_run(step):
        if step == "report":
            observations.append(
                (
                    published_project.get_status(),
                    api.sql("select sum(weight) from crosstab", config=published_project.config),
                )
            )

    with patch_flow_inline(read_during_run) as build:
        threads = [
            threading.Thread(
                target=lambda: statuses.append(attempt_refresh(published_project.create_job(), build).ending)
            )
            for _ in "ab"
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert sorted(statuses) == ["published", "unchanged"]
    ((status, total),) = observations
    assert (status["state"], bool(status["running_since"]), total.iloc[0, 0]) == ("ok", True, 600)


def test_provinces_share_one_memory_budget(tmp_path):
    reservations, samples = [], []

    def hold_memory(required_gb):
        with memory_budget.reserve_memory(tmp_path, required_gb, budget_gb=5):
            reservations.append(required_gb)
            time.sleep(0.15)
            samples.append(list(reservations))
            reservations.remove(required_gb)

    threads = [threading.Thread(target=hold_memory, args=(required_gb,)) for required_gb in (1, 1, 2, 3, 3, 50)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(samples) == 6 and max(map(len, samples)) > 1
    assert all(sum(sample) <= 4 or sample == [50] for sample in samples)


def test_rollback_persists_despite_new_inspections_and_one_off_overrides(published_project):
    published_project.write_config(top_level_toml='inspected = "inspected.csv"\n')
    (published_project.directory / "inspected.csv").write_text("key\np0\n")
    (published_project.directory / "pins.csv").write_text("source,target,action\nshop,paddy,pin\n")
    published_project.write_inputs(generate_records(700))
    assert published_project.run_refresh(overrides="pins.csv").ending == "published"
    assert attempt_without_build(published_project.create_job(overrides="pins.csv")).ending == "unchanged"
    (published_project.directory / "inspected.csv").write_text("key\np0\np25\n")
    assert attempt_without_build(published_project.create_job(overrides="pins.csv")) is None

    api.rollback("11", config=published_project.config)
    (published_project.directory / "inspected.csv").write_text("key\np0\np25\np50\n")
    assert attempt_without_build(published_project.create_job()).ending == "held"
    published_project.write_inputs(generate_records(710))
    assert attempt_without_build(published_project.create_job()) is None


@pytest.mark.parametrize("name", ["scratch", "failed"])
def test_preexisting_user_directory_is_not_modified(project, name):
    user_path = project.get_province_directory().path / name / "notes.txt"
    user_path.parent.mkdir(parents=True)
    user_path.write_text("user content")
    for _ in range(2):
        assert "was not made by parcelwalk" in attempt_without_build(project.create_job()).message
    assert user_path.read_text() == "user content"


@pytest.mark.parametrize("key", ["overrides", "expect", "source_legend", "inspected", "align"])
def test_every_auxiliary_input_is_fingerprinted(project, key):
    path = project.directory / "side" / ("model.onnx" if key == "align" else "table.csv")
    path.parent.mkdir()
    job = project.create_job(**{key: {"model": "side"} if key == "align" else "side/table.csv"})
    digests = []
    for text in ("one", "two"):
        path.write_text(text)
        digests.append(input_snapshot.take_input_snapshot(job).digests)
    assert digests[0] != digests[1]


@pytest.mark.parametrize(
    ("setting", "variable", "name"),
    [("embeddings", "PARCELWALK_MODEL", "model.onnx"), ("wordnet", "PARCELWALK_WORDNET", "data.noun")],
)
def test_language_resource_is_fingerprinted_outside_input_digest(project, monkeypatch, setting, variable, name):
    directory = project.directory / "language"
    directory.mkdir()
    monkeypatch.setenv(variable, str(directory))
    job = project.create_job(align={setting: True})
    missing = input_snapshot.take_input_snapshot(job).digests
    for part in ("noun", "verb", "adj", "adv"):
        for file in (f"index.{part}", f"data.{part}", f"{part}.exc"):
            (directory / file).touch()
    digests = []
    for text in ("one", "two"):
        (directory / name).write_text(text)
        digests.append(input_snapshot.take_input_snapshot(job).digests)
    assert digests[0] != digests[1] and digests[0]["inputs"] == digests[1]["inputs"] == missing["inputs"]


def test_imagery_pattern_is_expanded_lazily(project):
    job = project.create_job(classify={"imagery": "tile*.tif"})
    for count in (1, 2):
        (project.directory / f"tile{count}.tif").touch()
        assert sum(path.suffix == ".tif" for path in input_snapshot.list_job_files(job)) == count
    assert "tile1" not in repr(job)
