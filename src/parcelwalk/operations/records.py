"""The types of a workspace's JSON records, which are validated on reading. Field names are stored keys."""

import datetime
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import AfterValidator, Field

from parcelwalk.schemas.check_result import CheckResult


def get_timestamp() -> str:
    """Return the current UTC time in the stored format: ISO 8601, to the second."""
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def _require_timezone(text: str) -> str:
    if datetime.datetime.fromisoformat(text).tzinfo is None:
        raise ValueError("the timestamp has no time zone")
    return text


Timestamp = Annotated[str, AfterValidator(_require_timezone)]
ReleaseId = Annotated[str, Field(pattern=r"^\w[\w .-]*$")]
"""The name of a directory that may be deleted. The pattern excludes path separators and `..`."""


class ReleasePointer(TypedDict):
    """The content of `current.json`."""

    release: ReleaseId


class ReleaseMetrics(TypedDict):
    """The metrics that the dashboard tracks across releases."""

    unit: str
    total: int | float
    match_rate: float | None
    agreement: float
    groups: int
    mismatches: int | None
    new: int | None
    continuing: int | None
    resolved: int | None
    inspected: int | None
    confirmed: NotRequired[int | None]
    withdrawn: NotRequired[int | None]
    withdrawn_by_cause: NotRequired[dict[str, int] | None]


class Acceptance(TypedDict):
    """The drift checks that were waived, the user who waived them, and the reason."""

    reason: str | None
    by: str | None
    checks: list[str]


class MappingChange(TypedDict):
    """A source class whose mapped target classes differ from those in the previous release."""

    source: str
    label: str | None
    before: list[str]
    after: list[str]


class Digests(TypedDict):
    """SHA-256 digests of a release's dependencies. If none has changed, a refresh skips the province."""

    inputs: str
    """The digest that a rollback blocks. It excludes the `inspected` table and the ledger, which change daily."""
    delivery: NotRequired[str]
    inspected: NotRequired[str]
    outcomes: NotRequired[str]
    """The effective outcomes in the ledger."""
    language: NotRequired[str]
    """The installed WordNet and sentence model, if they are used."""
    settings: str
    code: str


class Manifest(TypedDict):
    """A release's `manifest.json`."""

    release: ReleaseId
    province: str
    published_at: Timestamp
    replaces: ReleaseId | None
    is_forced: bool
    accepted: Acceptance | None
    digests: Digests
    inputs: list[dict[str, Any]]
    settings: dict[str, Any]
    versions: dict[str, str]
    stages: dict[str, dict[str, Any]]
    figures: ReleaseMetrics
    warnings: list[CheckResult]
    changed_partners: list[MappingChange]
    files: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The result of one refresh attempt or rollback of a province."""

    province: str
    ending: Literal["published", "unchanged", "held", "failed", "rolled back"]
    release: ReleaseId | None
    """The id of the current release after the attempt."""
    message: str = ""
    at: Timestamp = field(default_factory=get_timestamp)
    seconds: float = 0.0
    findings: list[CheckResult] = field(default_factory=list)
    """The checks that failed or warned."""


class ActiveRun(TypedDict):
    """The release being built. If no process holds the province's lock, the run was killed."""

    release: ReleaseId
    since: Timestamp


@dataclass(frozen=True, kw_only=True)
class ProvinceState:
    """The content of `state.json`."""

    last: Outcome | None = None
    running: ActiveRun | None = None
    held: dict[str, str] = field(default_factory=dict)
    """Maps the input digest of each rolled-back release to its release id."""
