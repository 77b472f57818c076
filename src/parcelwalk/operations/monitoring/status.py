"""The status of each province, derived from its state file and current release."""

import datetime
from dataclasses import replace
from typing import Any

from parcelwalk.core.formatting import align_columns, format_count, format_percent, join_blocks
from parcelwalk.errors import InputError
from parcelwalk.operations.config import Config
from parcelwalk.operations.records import Outcome
from parcelwalk.operations.release.integrity import read_valid_manifest, require_intact
from parcelwalk.operations.workspace import ProvinceDirectory
from parcelwalk.schemas.operations import WITHDRAWAL_CAUSES

_COUNT_COLUMNS = ("mismatches", "resolved", "withdrawn")


def compute_age_days(timestamp: str) -> float:
    """Return the days elapsed since the ISO 8601 `timestamp`."""
    return (datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(timestamp)).total_seconds() / 86400


def format_age(timestamp: str | None) -> str:
    """Return the age of `timestamp` as text, such as `3 h ago`, or an empty string for None."""
    if timestamp is None:
        return ""
    minutes = compute_age_days(timestamp) * 1440
    if minutes < 90:
        return "just now" if minutes < 1 else f"{minutes:.0f} min ago"
    return f"{minutes / 60:.0f} h ago" if minutes < 48 * 60 else f"{minutes / 1440:.0f} days ago"


def format_withdrawals(counts_by_cause: dict[str, int] | None) -> str:
    """Return a sentence with the number of withdrawn mismatches by cause, or an empty string if there are none."""
    parts = [
        f"{count:,} because {WITHDRAWAL_CAUSES.get(cause, cause)}"
        for cause, count in (counts_by_cause or {}).items()
        if count
    ]
    return f"Withdrawn, not resolved: {'; '.join(parts)}." if parts else ""


def _read_last_attempt(province_directory: ProvinceDirectory) -> tuple[Outcome | None, str | None]:
    """Return the outcome of the last finished attempt, and the start time of the running attempt, if any."""
    state = province_directory.read_state()
    if state.running and not province_directory.is_locked() and (state := province_directory.read_state()).running:
        return province_directory.get_interrupted_outcome(state.running), None
    return state.last, (state.running and state.running["since"]) or None


def read_province_status(config: Config, code: str) -> dict[str, Any]:
    """Return the `status --json` entry of province `code`. A damaged record marks only that province as failed."""
    province_directory = config.get_province_directory(code)
    release, manifest, last_outcome, running_since = None, None, None, None
    try:
        release = province_directory.read_current_release()
        manifest = read_valid_manifest(province_directory, release)
        last_outcome, running_since = _read_last_attempt(province_directory)
        require_intact(province_directory, release)
    except (InputError, OSError) as error:
        if last_outcome is None:
            last_outcome = Outcome(province=code, ending="failed", release=release, message=str(error))
        else:
            message = f"{error}\n{last_outcome.message}" if last_outcome.ending == "failed" else str(error)
            last_outcome = replace(last_outcome, ending="failed", message=message)
    is_failed = last_outcome is not None and last_outcome.ending == "failed"
    return {
        "name": config.get_name(code),
        "release": release,
        "state": "failed" if is_failed else "ok" if release else "never",
        "ending": last_outcome and last_outcome.ending,
        "message": last_outcome.message if last_outcome else "",
        "running_since": running_since,
        "published_at": manifest and manifest["published_at"],
        "checked_at": last_outcome and last_outcome.at,
        "is_stale": last_outcome is not None and compute_age_days(last_outcome.at) > config.runtime.stale_days,
        "seconds": last_outcome and last_outcome.seconds,
        **(manifest["figures"] if manifest else {}),
        "findings": last_outcome.findings if last_outcome and is_failed else manifest["warnings"] if manifest else [],
        "report": str(province_directory.releases_directory / release / "report.html")
        if release and manifest
        else None,
    }


class WorkspaceStatus(dict[str, dict[str, Any]]):
    """The status of each province, by code. `str()` gives the output of the `status` command."""

    def format_title(self, code: str) -> str:
        return code if self[code]["name"] == code else f"{code} {self[code]['name']}"

    def format_summary_line(self) -> str:
        """Return the number of provinces that passed, followed by the failed, never refreshed and stale ones."""
        passed_count = sum(province["state"] == "ok" for province in self.values())
        codes_by_problem = {
            "Failed": [code for code in self if self[code]["state"] == "failed"],
            "Never refreshed": [code for code in self if self[code]["state"] == "never"],
            "Stale": [code for code in self if self[code]["is_stale"]],
        }
        sentences = (
            f"{problem}: {', '.join(map(self.format_title, codes))}."
            for problem, codes in codes_by_problem.items()
            if codes
        )
        return " ".join(
            [f"{passed_count} of {format_count(len(self), 'province')} passed the last refresh.", *sentences]
        )

    def __str__(self) -> str:
        count_headings = map(str.capitalize, _COUNT_COLUMNS)
        rows = [("Province", "State", "Release", "Checked", "Match rate", "Agreement", *count_headings)]
        notes = []
        for code, province in self.items():
            shares = province.get("match_rate"), province.get("agreement")
            rows.append(
                (
                    self.format_title(code),
                    province["state"]
                    + ", running" * bool(province["running_since"])
                    + ", stale" * province["is_stale"],
                    province["release"] or "",
                    format_age(province["checked_at"]),
                    *("" if share is None else format_percent(share) for share in shares),
                    *("" if province.get(name) is None else f"{province[name]:,}" for name in _COUNT_COLUMNS),
                )
            )
            warnings = [
                f"Warning: {finding['message']}" for finding in province["findings"] if finding["status"] == "warning"
            ]
            withdrawals = format_withdrawals(province.get("withdrawn_by_cause"))
            notes += [f"{code}: {line}" for line in (*province["message"].splitlines(), withdrawals, *warnings) if line]
        return join_blocks([self.format_summary_line()], align_columns(rows), notes)


def read_status(config: Config) -> WorkspaceStatus:
    return WorkspaceStatus({code: read_province_status(config, code) for code in config.provinces})
