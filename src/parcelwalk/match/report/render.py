"""Assemble the sections of the `match` report."""

from pathlib import Path

from parcelwalk.match.report.dendrogram import add_dendrogram
from parcelwalk.match.report.heatmap import add_heatmap
from parcelwalk.match.report.mismatches import add_mismatches
from parcelwalk.match.report.overview import add_overview, create_page
from parcelwalk.match.report.result_view import ResultView
from parcelwalk.match.report.sankey import add_sankey
from parcelwalk.match.report.scatter import add_embedding
from parcelwalk.match.report.tables import add_groups, add_row_counts_and_checks

_SECTIONS = (
    add_overview,
    add_groups,
    add_heatmap,
    add_dendrogram,
    add_embedding,
    add_sankey,
    add_mismatches,
    add_row_counts_and_checks,
)


def write_report(result_directory: Path) -> Path:
    """Write `report.html` from the files in `result_directory`, and return its path."""
    view = ResultView(result_directory)
    page = create_page(view)
    for add_section in _SECTIONS:
        add_section(page, view)
    return page.write_html(result_directory / "report.html")
