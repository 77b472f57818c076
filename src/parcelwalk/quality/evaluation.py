"""Evaluate measurements against their bounds, and enforce and store the check results."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from parcelwalk.core.formatting import format_percent
from parcelwalk.core.progress import log
from parcelwalk.errors import CheckError
from parcelwalk.io.write.tables import write_json
from parcelwalk.quality.metrics import Measurement
from parcelwalk.schemas.check_result import CheckResult, CheckStatus
from parcelwalk.schemas.match import FORMAT_VERSION
from parcelwalk.schemas.model import Check


def _format_value(check: Check, value: float) -> str:
    if check.is_share:
        return format_percent(value, is_precise=True)
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.4g}"


def _format_message(measurement: Measurement, status: CheckStatus, maximum: float | None) -> str:
    """State the measured value, the bound that it violates if any, and the offending items."""
    check, value = measurement.check, measurement.value
    if check.zero_message and status in ("warning", "failed") and value == 0:
        return check.zero_message
    subject = check.description[:1].upper() + check.description[1:]
    if value is None:
        return f"{subject} was not measured: the check does not apply."
    statement = f"{subject} is {_format_value(check, value)}"
    if status == "passed":
        return f"{statement}."
    if measurement.detail:
        statement += f" ({measurement.detail})"
    if check.minimum is not None and value < check.minimum:
        statement += f", below the minimum of {_format_value(check, check.minimum)}"
    elif maximum and value > maximum:
        bound_name = "maximum" if maximum == check.maximum else "warning threshold"
        statement += f", above the {bound_name} of {_format_value(check, maximum)}"
    return f"{statement}."


def create_check_result(
    measurement: Measurement, *, is_within_bounds: bool, is_within_warning_threshold: bool
) -> CheckResult:
    """Return the stored result of `measurement`: its status, expected and actual values, and remediation.

    `is_within_bounds` is the outcome for the check's `minimum` and `maximum`, and `is_within_warning_threshold` for its
    `warn_above`.
    """
    check, value = measurement.check, measurement.value
    status: CheckStatus
    maximum = check.maximum
    if value is None:
        status = "skipped"
    elif not is_within_bounds:
        status = "warning" if check.severity == "warning" else "failed"
    elif not is_within_warning_threshold:
        status, maximum = "warning", check.warn_above
    else:
        status = "passed"
    limits = (("at least", check.minimum), ("at most", maximum))
    expected = " and ".join(f"{label} {_format_value(check, limit)}" for label, limit in limits if limit is not None)
    actual = "nothing to measure" if value is None else _format_value(check, value)
    if measurement.detail and status in ("warning", "failed"):
        actual += f" ({measurement.detail})"
    message = _format_message(measurement, status, maximum)
    return CheckResult(
        name=check.name,
        stage=measurement.stage,
        status=status,
        severity=check.severity,
        what=check.description,
        expected=expected,
        found=actual,
        value=value if value is not None and abs(value) < float("inf") else None,
        remedy=check.remediation,
        message=f"{message} {check.remediation}" if status in ("warning", "failed") else message,
    )


def _is_between(value: float | None, minimum: float | None, maximum: float | None) -> bool:
    return value is None or ((minimum is None or value >= minimum) and (maximum is None or value <= maximum))


def evaluate_checks(measurements: Iterable[Measurement]) -> list[CheckResult]:
    """Compare each of `measurements` with its check's bounds, and return the results in the same order."""
    return [
        create_check_result(
            measurement,
            is_within_bounds=_is_between(measurement.value, measurement.check.minimum, measurement.check.maximum),
            is_within_warning_threshold=_is_between(measurement.value, None, measurement.check.warn_above),
        )
        for measurement in measurements
    ]


def enforce_checks(check_results: Sequence[CheckResult], *, enforce_gates: bool) -> None:
    """Raise `CheckError` for the blocking failures in `check_results`, and log the other failures and warnings.

    A failure of severity `fault` always blocks. Other failures block only if `enforce_gates` is true.
    """
    blocking_failures = [
        result
        for result in check_results
        if result["status"] == "failed" and (enforce_gates or result["severity"] == "fault")
    ]
    for result in check_results:
        if result["status"] in ("warning", "failed") and result not in blocking_failures:
            log.warning("%s", result["message"])
    if blocking_failures:
        raise CheckError(
            "\n".join(f"Check {result['name']} failed. {result['message']}" for result in blocking_failures)
        )


def write_checks(directory: Path, check_results: Iterable[CheckResult]) -> None:
    """Write `check_results` to `checks.json` in `directory`."""
    write_json(directory / "checks.json", {"format_version": FORMAT_VERSION, "checks": list(check_results)})
