"""The model-drafted defaults behind `--expect korea`.

A row without a priority is an allowed pair. A row with a number is a forbidden pair, 1 the most urgent, and one with
`conditional` is lawful only in the case that its `reason` states. Each reason cites its article and ends with the
words "model-drafted rule", so that the mark is shown wherever the reason is.
"""

from pathlib import Path

from parcelwalk import schemas

FOLDER = Path(schemas.__file__).parent / "korea"

DEFAULT_EXPECT = FOLDER / "expect.csv"
DEFAULT_EXPECT_GROUPS = FOLDER / "expect_groups.csv"
"""For `--roll-up`."""
