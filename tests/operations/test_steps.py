import _thread
import contextvars
import threading
import time
from unittest.mock import Mock, patch

import httpx
import pytest

from parcelwalk.errors import ParcelwalkError
from parcelwalk.flows.connection import translate_server_errors
from parcelwalk.flows.steps import run_concurrently, run_task
from parcelwalk.operations.release import attempt, memory_budget, waiting
from parcelwalk.tasks import artifacts


def test_ctrl_c_cancels_running_and_pending_branches():
    messages = []

    def run_branch():
        _thread.interrupt_main()
        try:
            for _ in range(3000):
                run_task(Mock())
                time.sleep(0.01)
        except ParcelwalkError as error:
            messages.append(str(error))

    with pytest.raises(KeyboardInterrupt):
        run_concurrently(lambda: (time.sleep(0.2), run_branch()), lambda: messages.append("another"), max_concurrency=1)
    assert len(messages) == 1 and "was stopped" in messages[0]


def test_artifact_keys_are_unique_and_descriptions_escaped():
    with patch.object(artifacts, "create_table_artifact") as create:
        for code in ("11", "서울", "부산"):
            artifacts._create_artifact(f"checks-{code}", "*Seoul* [1]", [])
    assert [call.kwargs["key"] for call in create.mock_calls] == ["checks-11", "checks-uc11cuc6b8", "checks-ubd80uc0b0"]
    assert create.call_args.kwargs["description"] == r"\*Seoul\* \[1\]"


def test_long_artifact_is_truncated_and_upload_error_only_warns(caplog):
    with patch.object(artifacts, "create_table_artifact", side_effect=httpx.ConnectError("down")) as create:
        artifacts._create_artifact("groups-11", "Groups", [{}] * 201)
    assert "the first 200 of 201" in create.call_args.kwargs["description"]
    assert "did not accept the artifact groups-11" in caplog.text


def call_with_cancel_event(function):
    """Return `function(event)`, called in a context in which setting `event` cancels the run."""
    context, event = contextvars.copy_context(), threading.Event()
    context.run(waiting.cancel_event.set, event)
    return context.run(function, event)


def test_cancelled_run_does_not_wait_for_lock_or_memory(project):
    workspace = project.get_province_directory().path.parent
    with project.get_province_directory().acquire_lock():
        assert "was stopped" in call_with_cancel_event(lambda event: event.set() or project.run_refresh().message)
    with memory_budget.reserve_memory(workspace, 50, 7):
        assert "was stopped" in call_with_cancel_event(lambda event: event.set() or project.run_refresh().message)


def test_run_cancelled_in_last_stage_publishes_nothing(project):
    outcome = call_with_cancel_event(
        lambda event: project.run_refresh(before_task=lambda step: step == "publish" and event.set())
    )
    assert "was stopped" in outcome.message and project.get_province_directory().read_current_release() is None


@pytest.mark.parametrize(
    ("status", "attempt_count", "message"), [(503, 3, "is overloaded"), (500, 1, "returned HTTP 500")]
)
def test_overloaded_prefect_server_is_retried(project, monkeypatch, status, attempt_count, message):
    monkeypatch.setattr(attempt, "RETRY_DELAYS_SECONDS", (0, 0))
    build = Mock(side_effect=httpx.HTTPStatusError("", request=Mock(), response=httpx.Response(status)))
    assert message in attempt.attempt_refresh(project.create_job(), translate_server_errors()(build)).message
    assert build.call_count == attempt_count
