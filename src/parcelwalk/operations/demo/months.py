"""The demo's two synthetic months: a refresh, a worklist, its outcomes, a corrected delivery and a refresh."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.formatting import format_percent
from parcelwalk.core.progress import log_step
from parcelwalk.geometry.arrays import IntArray
from parcelwalk.io.read.loading import read_table
from parcelwalk.io.write.staging import stage_directory
from parcelwalk.io.write.tables import write_csv
from parcelwalk.operations.config import read_config
from parcelwalk.operations.demo.deliveries import DeliveryWriter
from parcelwalk.operations.demo.parcels import Parcels, load_paper_counts, load_use_profiles
from parcelwalk.operations.demo.project import JEONNAM_SHARE, DemoProject, write_february_delivery
from parcelwalk.operations.monitoring.refresh_result import RefreshResult
from parcelwalk.review.export import worklist
from parcelwalk.review.ledger import read_inspections
from parcelwalk.review.record import record

_VISITED_PROVINCE = "46"
_WORKLIST_NAME, _RETURNED_NAME = "january.xlsx", "january-returned.csv"
_WORKLIST_ROW_COUNT = 100
_OUTCOME_SHARES = {"confirmed": 0.5, "dismissed": 0.2, "revisit": 0.1, "": 0.2}
"""The assumed shares of the worklist's rows. A blank row is not visited."""
_CORRECTED_SHARE = 0.75
"""The share of the confirmed parcels whose category the February delivery corrects."""
_BLANKED_COUNT = 2
_CONVERTED_SHARE = 0.002
"""The share of the paddies on which a house appears in February."""


@dataclass(frozen=True)
class DemoResult(RefreshResult):
    """Each province's latest publication in the demo, or else its last outcome. `str()` describes both months."""

    scale: float
    steps: tuple[str, ...]
    """The output of each step."""

    def __str__(self) -> str:
        seoul_scale = (
            "at full size" if self.scale == 1 else f"scaled down to {format_percent(self.scale, is_precise=True)}"
        )
        introduction = (
            "The demo ran two synthetic months: a refresh, a worklist, its outcomes, a corrected delivery, a refresh.\n"
            "The deliveries are synthetic, with the paper's class counts: "
            f"Seoul {seoul_scale}, and Jeonnam scaled down to {self.scale * JEONNAM_SHARE * 100:g}%.\n"
            "Locations, prices, buildings and outcomes are generated, so no accuracy or rate applies to real land."
        )
        footer = f"Next: parcelwalk status --config {shlex.quote(str(self.config.path))}\nDashboard: {self.dashboard}"
        return "\n\n".join([introduction, *self.steps, footer])


def run_months(project: DemoProject, run_refresh: Callable[[Path], RefreshResult]) -> DemoResult:
    """Run both months of `project`, calling `run_refresh` with its config's path. January runs only once."""
    config = read_config(project.config_path)
    province_directory = config.get_province_directory(_VISITED_PROVINCE)
    if _read_demo_visits(province_directory.ledger_path).num_rows:
        outcomes, steps = {}, ["January was refreshed and visited in an earlier run."]
    else:
        january = run_refresh(project.config_path)
        outcomes, steps = january.outcomes, ["January. " + "\n".join(january.format_sections())]
        steps.append(_simulate_visits(province_directory.path, project.config_path.with_name("visits")))
    parcels, description = _change_parcels(project.jeonnam, _read_demo_visits(province_directory.ledger_path))
    write_february_delivery(project, parcels)
    february = run_refresh(project.config_path)
    steps.append("\n".join([f"February. {description}", *february.format_sections()]))
    published = {code: outcome for code, outcome in february.outcomes.items() if outcome.ending == "published"}
    return DemoResult(config, february.outcomes | outcomes | published, project.scale, tuple(steps))


def _read_demo_visits(ledger_path: Path) -> pa.Table:
    return read_inspections(ledger_path).filter(pc.field("file_name") == _RETURNED_NAME)


def _simulate_visits(result_directory: Path, visits_directory: Path) -> str:
    """Export the most urgent mismatches, fill in random outcomes and record them. Return the output for this step."""
    with log_step("Exporting a worklist, and recording synthetic outcomes"):
        with stage_directory(visits_directory) as staging_directory:
            exported = worklist(result_directory, out=staging_directory / _WORKLIST_NAME, limit=_WORKLIST_ROW_COUNT)
            rows = read_table(exported.path, ["key", "source", "target"], layer="Mismatches").table
            outcomes = np.random.default_rng(0).choice([*_OUTCOME_SHARES], rows.num_rows, p=[*_OUTCOME_SHARES.values()])
            form = {
                "outcome": outcomes,
                "inspected_on": np.where(outcomes == "", "", "2025-01-20"),
                "inspector": np.where(outcomes == "", "", "synthetic"),
            }
            write_csv(staging_directory / _RETURNED_NAME, pa.table(rows.to_pydict() | form))
        recorded = record(result_directory, visits_directory / _RETURNED_NAME)
    lines = [
        f"Worklist: {visits_directory / _WORKLIST_NAME}, the first {exported.written:,} of {exported.total:,} rows.",
        *filter(None, str(recorded).splitlines()),
    ]
    return "\n  ".join(["Visits in Jeonnam, with `worklist` and `record`.", *lines])


def _change_parcels(writer: DeliveryWriter, visits: pa.Table) -> tuple[Parcels, str]:
    """Return the parcels of `writer` as they are in February, after `visits`, and a sentence about the changes."""

    def find_parcels(outcome: str) -> IntArray:
        return writer.find_indices(visits.filter(pc.field("outcome") == outcome)["key"])

    use, category = writer.parcels.use.copy(), writer.parcels.category.copy()
    usual_categories = load_paper_counts("jeonnam").argmax(axis=1)
    confirmed, blanked = find_parcels("confirmed"), find_parcels("revisit")[:_BLANKED_COUNT]
    corrected = confirmed[: round(_CORRECTED_SHARE * len(confirmed))]
    category[corrected], use[blanked] = usual_categories[use[corrected]], -1
    house, paddy = map([profile["code"] for profile in load_use_profiles()].index, ("110", "610"))
    paddies = np.flatnonzero((use == paddy) & (category == usual_categories[paddy]))
    converted = np.random.default_rng(0).choice(paddies, round(_CONVERTED_SHARE * len(paddies)), replace=False)
    use[converted] = house
    description = (
        f"Jeonnam's delivery corrects {len(corrected)} of the {len(confirmed)} confirmed parcels, "
        f"leaves {len(blanked)} blank, and has new houses on {len(converted)} paddies."
    )
    return replace(writer.parcels, use=use, category=category), description
