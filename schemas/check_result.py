"""The stored result of one data-quality check."""

from typing import Literal, TypedDict

CheckStatus = Literal["passed", "warning", "failed", "skipped"]


class CheckResult(TypedDict):
    """One entry of `checks.json`, of a manifest's `warnings` and of an outcome's `findings`."""

    name: str
    stage: str
    status: CheckStatus
    severity: str
    what: str
    expected: str
    found: str
    value: float | None
    remedy: str
    message: str
