"""Send failure and drift alerts to the configured webhook."""

import html
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import Any

import httpx

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.operations.config import Config, read_config, read_webhook_url
from parcelwalk.operations.monitoring.outbox import OUTBOX_FILE, Outbox, open_outbox, save_outbox
from parcelwalk.operations.records import Outcome, get_timestamp
from parcelwalk.schemas.operations import WITHDRAWAL_CHECKS

RETRY_DELAYS_SECONDS = (1.0, 5.0)
MAX_WAIT_SECONDS = 60.0
"""The longest `Retry-After` that a run waits for. After a longer one, a later run delivers the alert."""
MAX_RETRY_AFTER_SECONDS = 86400.0


def _build_event(config: Config, outcome: Outcome) -> dict[str, Any] | None:
    withdrawal_checks = [check.name for check in WITHDRAWAL_CHECKS]
    drift_findings = [
        finding for finding in outcome.findings if finding["stage"] == "drift" or finding["name"] in withdrawal_checks
    ]
    if outcome.ending != "failed" and not drift_findings:
        return None
    return {
        "event": "failure" if outcome.ending == "failed" else "drift",
        "province": outcome.province,
        "name": config.get_name(outcome.province),
        "release": outcome.release,
        "at": outcome.at,
        "message": outcome.message or " ".join(finding["message"] for finding in drift_findings),
        "checks": outcome.findings,
    }


def send_refresh_alert(config: Config, outcomes: Sequence[Outcome]) -> None:
    """Post one alert for the failures and drift in `outcomes`, and any queued alerts. Errors only log warnings."""
    events = [event for outcome in outcomes if (event := _build_event(config, outcome))]
    if not config.webhook:
        return
    if (config.path.parent / OUTBOX_FILE).exists():  # queued while the config was invalid
        _deliver_alerts(config.webhook, config.path.parent, None)
    lines = [
        f"parcelwalk {event['event']} in {config.format_title(event['province'])}: {event['message']}"
        for event in events
    ]
    if events or (config.workspace / OUTBOX_FILE).exists():
        _deliver_alerts(config.webhook, config.workspace, _build_alert("\n".join(lines), events) if events else None)


def send_run_failure_alert(config_path: Path, message: str) -> None:
    """Post `message`, an error that aborted the whole run. The config at `config_path` may itself be invalid."""
    if webhook_url := read_webhook_url(config_path):
        event = {"event": "failure", "province": None, "name": None, "release": None, "at": get_timestamp()}
        alert = _build_alert(f"parcelwalk could not refresh: {message}", [event | {"message": message, "checks": []}])
        directory = config_path if config_path.is_dir() else config_path.parent
        with suppress(InputError):
            directory = read_config(config_path).workspace
        _deliver_alerts(webhook_url, directory, alert)


def _post_json(webhook_url: str, body: dict[str, Any]) -> httpx.Response:
    """Post `body` to `webhook_url`, suppressing the httpx log record that would contain the secret URL."""
    url = httpx.URL(webhook_url)

    def is_safe_to_log(record: logging.LogRecord) -> bool:
        return str(url) not in record.getMessage()

    logging.getLogger("httpx").addFilter(is_safe_to_log)
    try:
        return httpx.post(url, json=body, timeout=10)
    finally:
        logging.getLogger("httpx").removeFilter(is_safe_to_log)


def _build_alert(text: str, events: list[dict[str, Any]]) -> dict[str, Any]:
    # Chat services parse `text` as markup, so an unescaped class name such as <!channel> would notify every member.
    return {"text": html.escape(text, quote=False), "events": events}


def _parse_retry_after(header: str) -> float:
    """Return the delay in seconds of a `Retry-After` header, given as seconds or an HTTP date. 0 if it is invalid."""
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header)
        seconds = mktime_tz(date) - time.time() if date else float(header)
        return min(max(0.0, seconds), MAX_RETRY_AFTER_SECONDS)
    return 0.0


def _deliver_alerts(webhook_url: str, directory: Path, alert: dict[str, Any] | None) -> None:
    """Add `alert` to the outbox in `directory`, then post the queued alerts, oldest first."""
    with open_outbox(directory) as outbox:
        if alert:
            outbox.add_alert(alert)
            save_outbox(directory, outbox)  # survives a kill during the retries
        for queued in list(outbox.alerts):
            error, is_transient = _post_alert(webhook_url.strip(), queued, outbox)
            if not error:
                outbox.alerts.remove(queued)
                continue
            # The URL is a secret, so it is not logged.
            log.warning("Webhook delivery failed (%s). The next refresh sends the alert again.", error)
            if is_transient:
                break


def _post_alert(webhook_url: str, alert: dict[str, Any], outbox: Outbox) -> tuple[str, bool]:
    """Post `alert` with retries. Return the error, empty on success, and whether it is transient."""
    error = ""
    for backoff in (0.0, *RETRY_DELAYS_SECONDS):
        delay = max(backoff, outbox.retry_at - time.time())
        if delay > MAX_WAIT_SECONDS:
            return f"its Retry-After ends in {delay:,.0f} s", True
        time.sleep(delay)
        try:
            response = _post_json(webhook_url, alert)
            if response.is_success:
                return "", False
            error = f"HTTP {response.status_code}"
            is_transient = response.is_server_error or response.status_code in (408, 429)
            if is_transient:
                outbox.retry_at = time.time() + _parse_retry_after(response.headers.get("Retry-After", ""))
        except (httpx.HTTPError, httpx.InvalidURL, ImportError, OSError, ValueError) as cause:  # Includes proxy errors.
            error, is_transient = type(cause).__name__, isinstance(cause, httpx.TransportError)
        if not is_transient:
            return error, False
    return error, True
