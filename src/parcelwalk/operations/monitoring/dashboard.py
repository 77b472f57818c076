"""The dashboard: a self-contained HTML page with the status and trends of every province."""

import os
from collections import Counter
from contextlib import suppress
from importlib.resources import files
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import jinja2
import pyarrow as pa
from markupsafe import Markup

from parcelwalk.core.formatting import format_count, format_number, format_percent
from parcelwalk.errors import InputError
from parcelwalk.operations.config import Config
from parcelwalk.operations.monitoring.status import WorkspaceStatus, format_age, format_withdrawals
from parcelwalk.operations.records import Manifest, get_timestamp
from parcelwalk.reporting.page import Page
from parcelwalk.reporting.style import get_colour

MAX_RELEASES = 60
_TITLE = "Refresh dashboard"

type History = dict[str, list[Manifest]]
"""The manifests of each province, newest first."""

type TrendMetric = Literal["match_rate", "agreement", "mismatches"]

_TRENDS: dict[TrendMetric, tuple[str, str, str]] = {
    "match_rate": ("Match rate", ".1%", "The share of the smaller side that the other side matches."),
    "agreement": ("Agreement", ".1%", "The share of the weight that is not listed as a mismatch."),
    "mismatches": ("Mismatches", ",d", "Parcels on the worklist."),
}
"""The title, d3 number format and caption of each trend chart."""


def _read_asset(name: str) -> str:
    return (files("parcelwalk.operations.monitoring") / "templates" / name).read_text("utf-8")


def _read_history(config: Config) -> History:
    history: History = {code: [] for code in config.provinces}
    for code, manifests in history.items():
        with suppress(InputError, OSError):  # A damaged manifest truncates its province's history.
            manifests.extend(islice(config.get_province_directory(code).iter_lineage(), MAX_RELEASES))
    return history


def _format_link(path: str | Path, page_directory: Path) -> str:
    """Return the URL of `path` relative to `page_directory`, so that links work in a copied or served workspace."""
    try:
        return quote(Path(os.path.relpath(path, page_directory)).as_posix())
    except ValueError:  # The paths are on different Windows drives.
        return Path(path).as_uri()


def _format_sparkline(values: list[float]) -> str:
    """Return the SVG polyline points of `values`, scaled to an 80 by 20 pixel box."""
    minimum, value_range = min(values), (max(values) - min(values))
    heights = [18 - 16 * (value - minimum) / value_range if value_range else 10 for value in values]
    return " ".join(f"{2 + 76 * index / (len(values) - 1):.1f},{height:.1f}" for index, height in enumerate(heights))


def _render_overview(config: Config, status: WorkspaceStatus, history: History, page_directory: Path) -> Markup:
    rows = []
    for code, province in sorted(status.items(), key=lambda item: ("failed", "never", "ok").index(item[1]["state"])):
        mismatch_counts = [manifest["figures"]["mismatches"] for manifest in reversed(history[code])]
        checks_path = config.get_province_directory(code).failure_directory / "checks.json"
        rows.append(
            province
            | {
                "title": config.format_title(code),
                "status_counts": Counter(finding["status"] for finding in province["findings"]),
                "sparkline": _format_sparkline(mismatch_counts)
                if len(mismatch_counts) > 1 and None not in mismatch_counts
                else None,
                "report": province["report"] and _format_link(province["report"], page_directory),
                "checks": _format_link(checks_path, page_directory)
                if province["state"] == "failed" and checks_path.exists()
                else None,
            }
        )
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(_read_asset("overview.html"))
    return Markup(
        template.render(
            rows=rows,
            format_age=format_age,
            format_percent=format_percent,
            format_number=format_number,
            format_count=format_count,
        )
    )


def _add_action_section(page: Page, config: Config, status: WorkspaceStatus) -> None:
    page.add_section("What to do", "A failed province keeps its last good release until the cause is fixed.")
    for code, province in status.items():
        for line in province["message"].splitlines() if province["state"] == "failed" else ():
            page.add_note(f"{config.format_title(code)}: {line}", "bad")
    for code, province in status.items():
        if province["state"] != "failed" and province["message"]:
            page.add_note(f"{config.format_title(code)}: {province['message']}", "plain")
        if withdrawals := format_withdrawals(province.get("withdrawn_by_cause")):
            page.add_note(f"{config.format_title(code)}: {withdrawals}", "plain")
    warnings = [
        {
            "province": config.format_title(code),
            "check": finding["name"],
            **{key: finding[key] for key in ("expected", "found", "remedy")},
        }
        for code, province in status.items()
        for finding in province["findings"]
        if finding["status"] == "warning"
    ]
    page.add_table(
        pa.Table.from_pylist(warnings),
        name="warnings",
        caption="Warnings.",
        visible_row_count=8,
        empty_text="No check warns.",
    )


def _build_trend_chart(config: Config, history: History, metric: TrendMetric) -> dict[str, Any]:
    title, number_format, _ = _TRENDS[metric]
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": config.format_title(code),
            "x": [manifest["published_at"] for manifest in manifests],
            "y": [manifest["figures"][metric] for manifest in manifests],
            "customdata": [config.format_title(code)] * len(manifests),
            "line": {
                "color": get_colour(series_number),
                "width": 1.5,
                "dash": "solid" if series_number <= 16 else "dot",
            },
            "hovertemplate": f"%{{customdata}}<br>%{{x}}<br>%{{y:{number_format}}}<extra></extra>",
        }
        for series_number, (code, manifests) in enumerate(history.items(), 1)
        if manifests
    ]
    y_axis: dict[str, Any] = {"title": {"text": title}, "tickformat": number_format, "rangemode": "tozero"}
    if metric != "mismatches":  # Plotly's automatic range for a constant share of 100% extends to 200%.
        shares = [manifest["figures"][metric] for manifests in history.values() for manifest in manifests]
        y_axis["range"] = [
            min(filter(None, shares), default=0) - 0.02,
            min(max(filter(None, shares), default=1) + 0.02, 1.002),
        ]
    layout = {
        "yaxis": y_axis,
        "xaxis": {"type": "date"},
        "showlegend": True,
        "height": max(280, 60 + 21 * min(len(traces), 17)),
    }
    return {"data": traces, "layout": layout}


def _build_release_table(config: Config, history: History) -> pa.Table:
    rows = [
        {
            "province": config.format_title(code),
            "release": manifest["release"],
            "published_at": manifest["published_at"],
            **dict.fromkeys(("confirmed", "withdrawn")),  # Older manifests lack these keys.
            **{name: value for name, value in manifest["figures"].items() if name != "withdrawn_by_cause"},
            "accepted": manifest["accepted"] and f"{manifest['accepted']['reason']} ({manifest['accepted']['by']})",
        }
        for code, manifests in history.items()
        for manifest in manifests
    ]
    return pa.Table.from_pylist(sorted(rows, key=itemgetter("published_at"), reverse=True))


def _add_history_sections(page: Page, config: Config, history: History) -> None:
    releases = _build_release_table(config, history)
    page.add_section(
        "Trends",
        f"Each province's last {MAX_RELEASES} releases, in UTC. Double-click a name to see it alone.",
    )
    if any(len(manifests) > 1 for manifests in history.values()):
        for metric, (_, _, caption) in _TRENDS.items():
            data = releases.select(["province", "release", "published_at", metric])
            page.add_chart(_build_trend_chart(config, history, metric), data=data, name=metric, caption=caption)
    else:
        page.add_paragraph("Trends appear once a province has two releases.")
    page.add_section("Changed partners", "Source classes whose partners differ from those in the previous release.")
    changes = [
        {"province": config.format_title(code), "release": manifest["release"], **change}
        for code, manifests in history.items()
        for manifest in manifests
        for change in manifest["changed_partners"]
    ]
    changes.sort(key=itemgetter("release"), reverse=True)
    page.add_table(pa.Table.from_pylist(changes), name="changed_partners", empty_text="No class has changed partners.")
    displayed_columns = (
        "province",
        "release",
        "total",
        "match_rate",
        "groups",
        "agreement",
        "mismatches",
        "new",
        "resolved",
        "withdrawn",
        "accepted",
    )
    page.add_section("Releases").add_table(
        releases,
        name="releases",
        columns={name: name.replace("_", " ").capitalize() for name in displayed_columns},
        percent_columns=["match_rate", "agreement"],
        visible_row_count=10,
        empty_text="Nothing is published yet.",
    )


def build_dashboard_page(config: Config, status: WorkspaceStatus, page_directory: Path) -> Page:
    """Return the dashboard for `status`, with links relative to `page_directory`, where the page will be written."""
    history = _read_history(config)
    page = Page(_TITLE, f"As of {get_timestamp()[:16].replace('T', ' ')} UTC").add_lead(status.format_summary_line())
    totals = {
        key: sum(province.get(key) or 0 for province in status.values())
        for key in ("mismatches", "new", "confirmed", "resolved")
    }
    page.add_metrics(
        {
            "Failed": sum(province["state"] == "failed" for province in status.values()),
            "With warnings": sum(
                province["state"] == "ok" and bool(province["findings"]) for province in status.values()
            ),
            "Mismatches": totals["mismatches"],
            "New": (totals["new"], "in the current releases"),
            "Confirmed": (totals["confirmed"], "awaiting correction"),
            "Resolved": (totals["resolved"], "records now agree"),
        }
    )
    page.add_section("Provinces")
    page.add_control(
        _render_overview(config, status, history, page_directory),
        _read_asset("overview.js"),
        config.runtime.stale_days,
    )
    _add_action_section(page, config, status)
    _add_history_sections(page, config, history)
    return page


def is_dashboard(path: Path) -> bool:
    """Return True if `path` is a dashboard that parcelwalk wrote."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(1 << 16)
    return f"<title>{_TITLE}</title>".encode() in head and b'id="glance"' in head
