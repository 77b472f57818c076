"""Report the rows of a rule file that match no class."""

from collections.abc import Sequence

import pyarrow as pa

from parcelwalk.core.formatting import format_count
from parcelwalk.reporting.page import Page


def add_unmatched_rows(page: Page, pairs: Sequence[Sequence[str]], file_description: str, table_name: str) -> None:
    """Add a note that counts the source and target `pairs`, and a table of them. Add nothing if there are none."""
    if pairs:
        page.add_note(f"{format_count(len(pairs), 'row')} of {file_description} matched no class of the inputs.")
        table = pa.table({"source": [pair[0] for pair in pairs], "target": [pair[1] for pair in pairs]})
        page.add_table(table, name=table_name, columns={"source": "Source", "target": "Target"}, visible_row_count=3)
