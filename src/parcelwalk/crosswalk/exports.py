"""Export a crosswalk as CSV, SSSOM and an Excel workbook."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from parcelwalk.crosswalk.sssom import write_sssom
from parcelwalk.io.write.tables import write_csv, write_workbook


def write_exports(
    output_directory: Path, crosswalk: pa.Table, *, sheets: Mapping[str, pa.Table], source_name: str, target_name: str
) -> None:
    """Write `crosswalk.csv`, `crosswalk.sssom.tsv` and `crosswalk.xlsx` to `output_directory`.

    `sheets` are appended to the workbook after `crosswalk`. `source_name` and `target_name` identify the legends in
    SSSOM.
    """
    write_csv(output_directory / "crosswalk.csv", crosswalk)
    write_sssom(output_directory / "crosswalk.sssom.tsv", crosswalk, source_name, target_name)
    write_workbook(output_directory / "crosswalk.xlsx", {"Crosswalk": crosswalk, **sheets})
