"""Prometheus text metrics, for node_exporter's textfile collector."""

import datetime

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from parcelwalk.operations.monitoring.status import WorkspaceStatus

_VALUE_GAUGES = {
    "match_ratio": ("match_rate", "The share of the smaller side that the other side matches."),
    "agreement_ratio": ("agreement", "The share of the weight that is not listed as a mismatch."),
    "weight": ("total", "The cross-tabulation's total, in parcels, square metres or the summed column."),
    "groups": ("groups", "Groups in the crosswalk."),
    "mismatches": ("mismatches", "Rows of the worklist."),
    "new_mismatches": ("new", "Rows of the worklist that the release before did not list."),
    "resolved_mismatches": ("resolved", "Mismatches of the release before whose records now agree."),
    "confirmed_mismatches": ("confirmed", "Rows of the worklist that a visit confirmed."),
    "inspected_mismatches": ("inspected", "Rows of the worklist that need no further visit."),
    "last_attempt_duration_seconds": ("seconds", "How long the last attempt took."),
}
_TIMESTAMP_GAUGES = {
    "published_timestamp_seconds": ("published_at", "When the current release was published."),
    "last_attempt_timestamp_seconds": ("checked_at", "When a refresh last looked at the province."),
}


def format_metrics(status: WorkspaceStatus) -> bytes:
    """Return `status` as Prometheus gauges labelled by province. A missing value is omitted, not reported as zero."""
    registry = CollectorRegistry()

    def create_gauge(name: str, description: str, *labels: str) -> Gauge:
        return Gauge(name, description, ["province", *labels], namespace="parcelwalk", registry=registry)

    state_gauge = create_gauge("state", "1 for the state that the province is in.", "state")
    check_gauge = create_gauge("checks", "Checks that failed or warned.", "status")
    withdrawal_gauge = create_gauge("withdrawn_mismatches", "Mismatches that left the worklist uncorrected.", "cause")
    for code, province in status.items():
        for cause, count in (province.get("withdrawn_by_cause") or {}).items():
            withdrawal_gauge.labels(code, cause).set(count)
        for state in ("ok", "failed", "never"):
            state_gauge.labels(code, state).set(province["state"] == state)
        for check_status in ("failed", "warning"):
            check_gauge.labels(code, check_status).set(
                sum(finding["status"] == check_status for finding in province["findings"])
            )
    for name, (key, description) in (_VALUE_GAUGES | _TIMESTAMP_GAUGES).items():
        metric_gauge = create_gauge(name, description)
        for code, province in status.items():
            if (value := province.get(key)) is not None:
                metric_gauge.labels(code).set(
                    datetime.datetime.fromisoformat(value).timestamp() if name in _TIMESTAMP_GAUGES else value
                )
    return generate_latest(registry)
