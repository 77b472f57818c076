"""The result of a refresh, and its terminal output."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parcelwalk.core.formatting import format_count, format_percent, format_weight
from parcelwalk.errors import ParcelwalkError, reject_unknown_names
from parcelwalk.match.report.result_view import ResultView
from parcelwalk.match.result import MatchResult, format_row_counts
from parcelwalk.operations.config import Config
from parcelwalk.operations.monitoring.status import format_withdrawals
from parcelwalk.operations.records import Outcome, ReleaseMetrics


@dataclass(frozen=True)
class RefreshResult:
    """The outcome of each province, by code. `str()` gives the output of the `refresh` command."""

    config: Config
    outcomes: dict[str, Outcome]

    @property
    def failed(self) -> list[str]:
        return [code for code, outcome in self.outcomes.items() if outcome.ending == "failed"]

    @property
    def dashboard(self) -> Path:
        return self.config.dashboard

    def release(self, province: str | int) -> MatchResult | None:
        """Return the current release of `province`, with its tables and report, or None if it has none."""
        reject_unknown_names([code := str(province)], self.outcomes, "This refresh", "province")
        release = self.outcomes[code].release
        return MatchResult(self.config.get_province_directory(code).releases_directory / release) if release else None

    def format_outcome(self, code: str) -> list[str]:
        """Return the output lines for the outcome of province `code`."""
        outcome, title, province_directory = (
            self.outcomes[code],
            self.config.format_title(code),
            self.config.get_province_directory(code),
        )
        if outcome.ending == "published" and (manifest := province_directory.read_manifest(outcome.release)):
            release_directory = province_directory.releases_directory / manifest["release"]
            heading = f"{title}: published {outcome.release} in {outcome.seconds:.0f} s."
            lines = [
                *outcome.message.splitlines(),
                *_format_release_metrics(manifest["figures"]),
                *_format_branch_summaries(manifest["stages"]),
            ]
            lines += [f"Warning: {finding['message']}" for finding in outcome.findings]
            lines += [*format_row_counts(ResultView(release_directory)), f"Report: {release_directory / 'report.html'}"]
        else:
            release_note = f"release {outcome.release} stays current" if outcome.release else "nothing is published"
            heading, lines = f"{title}: {outcome.ending}; {release_note}.", outcome.message.splitlines()
            if outcome.ending == "failed" and outcome.findings:
                lines.append(f"Checks: {province_directory.failure_directory / 'checks.json'}")
        return [heading, *(f"  {line}" for line in lines)]

    def format_sections(self) -> list[str]:
        """Return the summary line and the per-province details. `RefreshError` reports the causes of failures."""
        status_counts = Counter(outcome.ending for outcome in self.outcomes.values())
        count_text = ", ".join(f"{count} {status}" for status, count in status_counts.items())
        lines = [line for code in self.outcomes if code not in self.failed for line in self.format_outcome(code)]
        lines += [f"{self.config.format_title(code)}: failed." for code in self.failed]
        return [f"Refreshed {format_count(len(self.outcomes), 'province')}: {count_text}.", "\n".join(lines)]

    def __str__(self) -> str:
        return "\n\n".join([*self.format_sections(), f"Dashboard: {self.dashboard}"])

    def raise_for_failure(self) -> RefreshResult:
        if self.failed:
            raise RefreshError(self)
        return self


class RefreshError(ParcelwalkError):
    """At least one province failed. The others were still refreshed, and `refreshed` has every outcome."""

    def __init__(self, refreshed: RefreshResult) -> None:
        self.refreshed = refreshed
        super().__init__(refreshed)

    def __str__(self) -> str:
        return "\n".join(line for code in self.refreshed.failed for line in self.refreshed.format_outcome(code))


def _format_release_metrics(metrics: ReleaseMetrics) -> Iterator[str]:
    text = f"{format_weight(metrics['total'], metrics['unit'])}, {format_count(metrics['groups'], 'group')}"
    yield f"{text}, {format_percent(metrics['agreement'])} in agreement."
    if metrics["mismatches"] is not None:
        history_counts = [
            f"{count:,} {name}"
            for name in ("new", "continuing", "confirmed", "inspected")
            if (count := metrics.get(name))
        ]
        yield f"Mismatches: {metrics['mismatches']:,}" + (f" ({', '.join(history_counts)})." if history_counts else ".")
    if metrics["resolved"]:
        yield f"Resolved: {metrics['resolved']:,}, whose records now agree."
    if withdrawals := format_withdrawals(metrics.get("withdrawn_by_cause")):
        yield withdrawals


def _format_branch_summaries(stages: dict[str, dict[str, Any]]) -> Iterator[str]:
    rules, alignment = stages["rules"], stages["align"]
    if rules["skipped"]:
        yield f"SOM and rules: skipped ({rules['skipped']})."
    else:
        accuracy = (
            "" if rules["accuracy"] is None else f", {format_percent(rules['accuracy'])} correct on held-out parcels"
        )
        yield (
            f"SOM and rules: {format_count(rules['rules'], 'rule')}{accuracy}; "
            f"{format_count(rules['filled'], 'blank')} filled, {format_count(rules['suspects'], 'suspect record')}."
        )
    if alignment["skipped"]:
        yield f"Legend alignment: skipped ({alignment['skipped']})."
    else:
        yield (
            f"Legend alignment: {format_count(alignment['proposals'], 'proposal')} for rare classes, "
            f"{format_count(alignment['conflicts'], 'pair')} whose names agree but whose parcels do not."
        )
