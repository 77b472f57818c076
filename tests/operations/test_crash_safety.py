"""After a crash or a full disk, readers see a complete release, and the next run needs no manual cleanup."""

import json
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from operations.projects import (
    Project,
    generate_records,
    refresh_and_kill,
    refresh_with_file_size_limit,
    run_in_subprocess,
)

from parcelwalk import api
from parcelwalk.errors import InputError
from parcelwalk.operations.release import durable
from parcelwalk.operations.release.attempt import attempt_without_build

SUITE_BY_TASK = {
    "ingest": "ingest",
    "tabulate": "tabulate",
    "embed": "embed",
    "cluster": "cluster",
    "group": "group",
    "list-mismatches": "result",
    "remember": "remember",
}
"""The check suite that follows each task of the main branch."""
BRANCH_TASKS = ("train-som", "make-rules", "align-legends")
PUBLICATION_STEPS = ("publish", "flush-release", "before-pointer", "flush-pointer", "after-pointer")


def assert_no_temporary_files(project):
    assert {path.name for path in project.get_province_directory().path.iterdir()} <= {
        "cache",
        "current.json",
        "lock",
        "releases",
        "state.json",
    }
    assert len(list(project.get_province_directory().cache_directory.glob("work-*"))) == 1
    assert len(project.list_releases()) == 2


def test_each_task_is_followed_by_its_checks_and_listed_for_kill_tests(project):
    steps = []
    project.run_refresh(before_task=steps.append)
    main_steps = [step for step in steps if step not in (*BRANCH_TASKS, "check-drift")]
    assert main_steps == [
        *(step for task, suite in SUITE_BY_TASK.items() for step in (task, f"check-{suite}")),
        "report",
        "publish",
    ]
    assert set(BRANCH_TASKS) <= set(steps)


def test_recovery_from_kill_before_each_task(published_project):
    """Each run starts from the state that the previous one left, and is killed one task later."""
    published_project.write_inputs(generate_records(700))
    first_task, *later_tasks = SUITE_BY_TASK
    for failure_point in (first_task, "check-ingest", *later_tasks, *BRANCH_TASKS, "report"):
        assert run_in_subprocess(refresh_and_kill, published_project, failure_point) == -signal.SIGKILL, failure_point
        assert (published_project.read_verified_total(), published_project.get_status()["state"]) == (600, "failed"), (
            failure_point
        )
        assert (
            len(list(published_project.get_province_directory().temporary_directory.iterdir()))
            == len(published_project.list_releases())
            == 1
        ), failure_point
    assert published_project.run_refresh().ending == "published"
    assert (published_project.read_verified_total(), published_project.get_status()["state"]) == (700, "ok")
    assert_no_temporary_files(published_project)


@pytest.mark.parametrize("failure_point", PUBLICATION_STEPS)
def test_recovery_from_kill_during_publication(published_project, failure_point):
    published_project.write_inputs(generate_records(700))
    assert run_in_subprocess(refresh_and_kill, published_project, failure_point) == -signal.SIGKILL
    is_published = failure_point == "after-pointer"
    assert (published_project.read_verified_total(), published_project.get_status()["state"]) == (
        (700, "ok") if is_published else (600, "failed")
    )
    assert published_project.run_refresh().ending == ("unchanged" if is_published else "published")
    assert (published_project.read_verified_total(), published_project.get_status()["state"]) == (700, "ok")
    assert_no_temporary_files(published_project)


@pytest.mark.parametrize(
    ("failure_point", "max_bytes"), [("ingest", 0), ("tabulate", 900), ("report", 3000), ("publish", 3000)]
)
def test_recovery_from_file_size_limit(published_project, failure_point, max_bytes):
    published_project.write_inputs(generate_records(700))
    assert run_in_subprocess(refresh_with_file_size_limit, published_project, failure_point, max_bytes) == 0
    assert (published_project.read_verified_total(), published_project.get_status()["state"]) == (600, "failed")
    assert published_project.run_refresh().ending == "published"
    assert_no_temporary_files(published_project)


@pytest.fixture
def small_disk(tmp_path):
    directory = tmp_path / "disk"
    directory.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", directory]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a small file system")
    yield directory
    subprocess.run(["umount", "--lazy", directory], check=True)


def test_recovery_from_full_tmpfs(published_project, small_disk):
    project = Project(shutil.copytree(published_project.directory, small_disk / "project"))
    project.write_inputs(generate_records(700))
    shutil.rmtree(project.get_province_directory().cache_directory)
    filler = small_disk / "filler"
    for free_bytes in (0, 40_000, 600_000):
        filler.write_bytes(b"")
        filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - free_bytes))
        assert "disk is full" in project.run_refresh().message
        assert project.read_verified_total() == 600
    filler.unlink()
    assert project.run_refresh().ending == "published"
    assert_no_temporary_files(project)


def test_audit_rejects_damaged_staged_release(published_project):
    def truncate_file(step):
        if step == "publish":
            (path,) = published_project.get_province_directory().temporary_directory.glob("*/release/hierarchy.parquet")
            path.write_bytes(path.read_bytes()[:100])

    assert (
        "hierarchy.parquet is truncated" in published_project.run_refresh(force=True, before_task=truncate_file).message
    )
    assert len(published_project.list_releases()) == 1


def test_unexpected_error_is_recorded_with_traceback(published_project):
    outcome = published_project.run_refresh(force=True, before_task=lambda step: step == "group" and {}["oops"])
    assert "KeyError: 'oops'" in outcome.message
    assert "Traceback" in (published_project.get_province_directory().failure_directory / "error.txt").read_text()


def test_newer_workspace_format_is_not_modified(published_project):
    pointer = published_project.get_province_directory().path / "current.json"
    durable.save_record(
        pointer, {"format_version": 2, "release": published_project.get_province_directory().read_current_release()}
    )
    expected_text = pointer.read_text()
    assert "Upgrade parcelwalk" in published_project.run_refresh(force=True).message
    assert (pointer.read_text(), published_project.get_status()["state"]) == (expected_text, "failed")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("state.json", "[]"),
        ("state.json", '{"last": {"ending": "published"}}'),
        ("state.json", '{"held": 3}'),
        ("state.json", '{"running": {"release": "..", "since": "2020-01-01T00:00:00+00:00"}}'),
        ("state.json", '{"last": {"province": "11", "ending": "held", "release": null, "at": "2020-01-01"}}'),
        ("current.json", ""),
        ("current.json", "{}"),
        ("current.json", '{"release": 5}'),
    ],
)
def test_damaged_record_is_reported_and_releases_are_preserved(published_project, name, content):
    expected_releases = published_project.list_releases()
    next(published_project.get_province_directory().path.rglob(name)).write_text(content)
    for message in (
        published_project.get_status()["message"],
        attempt_without_build(published_project.create_job()).message,
    ):
        assert f"{name} is damaged" in message
    with pytest.raises(InputError, match="is damaged"):
        api.prune(keep=1, config=published_project.config)
    assert published_project.list_releases() == expected_releases


def test_unknown_keys_and_damaged_cache_are_ignored(published_project):
    for name in ("state.json", "current.json", "manifest.json"):
        path = next(published_project.get_province_directory().path.rglob(name))
        path.write_text(json.dumps(json.loads(path.read_text()) | {"note": "user value"}))
    for name in ("digests.json", "tabulation.json"):
        (published_project.get_province_directory().cache_directory / name).write_text('{"files": [1], "digest": null}')
    assert (published_project.get_status()["state"], attempt_without_build(published_project.create_job()).ending) == (
        "ok",
        "unchanged",
    )
    assert published_project.run_refresh(seed=1).ending == "published"


def test_version_1_workspace_can_be_read_and_refreshed(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("workspace_v1.zip")) as archive:
        archive.extractall(tmp_path)
    project = Project(tmp_path)
    assert [project.get_status(code)["state"] for code in ("11", "46")] == ["ok", "failed"]
    totals = api.sql("select province, sum(weight) from crosstab group by all", config=project.config)
    assert totals.to_numpy().tolist() == [["11", 700]]
    assert api.dashboard(config=project.config, out=tmp_path / "ops.html").path.is_file()
    api.rollback("11", config=project.config)
    project.write_inputs(generate_records(700))
    assert project.run_refresh().ending == "held"
    project.write_inputs(generate_records() | {"p25": ("shop", "site")})
    assert project.run_refresh().ending == "published"
    assert [row["key"] for row in project.read_rows("resolved")] == ["p25"]
