"""Recovery from damaged releases, concurrent rollbacks and webhook outages."""

import time
from contextlib import contextmanager
from email.utils import formatdate

import httpx
import pytest
from operations.projects import generate_records

from parcelwalk import api
from parcelwalk.errors import InputError
from parcelwalk.operations.config import read_config
from parcelwalk.operations.monitoring import webhook
from parcelwalk.operations.records import Outcome
from parcelwalk.operations.workspace import ProvinceDirectory


@pytest.mark.parametrize("name", ["mismatches.parquet", "manifest.json", "groups.parquet"])
def test_truncated_file_is_reported_and_rebuilt(published_project, name):
    path = published_project.get_release_directory() / name
    path.write_bytes(path.read_bytes()[:50])
    status = published_project.get_status()
    assert status["state"] == "failed" and f"{name} is damaged" in status["message"]
    with pytest.raises(InputError, match=f"{name} is damaged"):
        api.sql("from mismatches", config=published_project.config)
    with pytest.raises(InputError, match="is damaged"):
        api.prune(keep=1, config=published_project.config)
    outcome = published_project.run_refresh()
    assert outcome.ending == "published" and "was rebuilt" in outcome.message
    assert (published_project.get_status()["state"], published_project.read_verified_total()) == ("ok", 600)


def test_rollback_rejects_damaged_target_and_changed_current_release(published_project, monkeypatch):
    first = published_project.get_release_directory()
    published_project.write_inputs(generate_records(620))
    second = published_project.run_refresh().release
    (first / "report.html").unlink()
    with pytest.raises(InputError, match=r"report\.html is missing"):
        api.rollback("11", config=published_project.config)
    assert published_project.get_province_directory().read_current_release() == second

    @contextmanager
    def publish_before_locking(province_directory):
        province_directory.set_current_release("newer")
        yield

    monkeypatch.setattr(ProvinceDirectory, "acquire_lock", publish_before_locking)
    with pytest.raises(InputError, match=f"changed from {second} to newer"):
        api.rollback("11", config=published_project.config)
    assert published_project.get_province_directory().read_state().held == {}


@pytest.mark.parametrize("as_date", [False, True])
def test_webhook_honours_retry_after_and_delivers_on_a_later_run(project, monkeypatch, as_date):
    project.write_config(top_level_toml='webhook = "http://127.0.0.1/hook"')
    config, start = read_config(project.config), time.time()
    header = formatdate(start + 600, usegmt=True) if as_date else "600"
    responses = [httpx.Response(429, headers={"Retry-After": value}) for value in ("30", header)]
    bodies, delays = [], []

    def send_request(url, body):
        bodies.append(body)
        return responses.pop(0) if responses else httpx.Response(200)

    monkeypatch.setattr(webhook, "_post_json", send_request)
    monkeypatch.setattr(time, "sleep", delays.append)
    webhook.send_refresh_alert(
        config, [Outcome(province="11", ending="failed", release=None, message="Invalid input.")]
    )
    webhook.send_refresh_alert(config, [])
    assert len(bodies) == 2 and max(delays) == pytest.approx(30, abs=2)
    monkeypatch.setattr(time, "time", lambda: start + 700)
    webhook.send_refresh_alert(config, [])
    webhook.send_refresh_alert(config, [])
    assert bodies == [bodies[0]] * 3
