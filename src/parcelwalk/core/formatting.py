"""Text formatting of numbers, row counts and tables, shared by terminal output and reports."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence


def format_number(value: float) -> str:
    """Format `value` with thousands separators, or to three significant digits below 100. NaN gives an empty string.

    >>> [format_number(value) for value in (832303.4, 12.345, 0.5, 0.000012, 3.0)]
    ['832,303', '12.3', '0.5', '1.2e-05', '3']
    """
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_percent(share: float, *, is_precise: bool = False) -> str:
    """Format `share` (0 to 1) as a percentage that is never rounded to 0% or 100%.

    With `is_precise`, a share below 0.1% keeps three significant digits, so that it can be compared with a bound.

    >>> [format_percent(share) for share in (0.9274, 1, 0.99999, 0.00001, 0)]
    ['92.7%', '100%', '>99.9%', '<0.1%', '0%']
    """
    if is_precise and 0 < abs(share) < 0.001:
        return f"{share * 100:.3g}%"
    share = round(share, 12)
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def format_count(count: float, noun: str, plural: str | None = None) -> str:
    """Format `count` followed by `noun` or its `plural`, which defaults to `noun` plus "s".

    >>> format_count(1, "class", "classes"), format_count(1200, "parcel")
    ('1 class', '1,200 parcels')
    """
    return f"{format_number(count)} {noun if count == 1 else plural or noun + 's'}"


def format_weight(weight: float, unit: str) -> str:
    """Format `weight` in the `unit` of `summary.json`: `count`, `m2` or the name of a weight column.

    >>> format_weight(1200, "count"), format_weight(5.25, "m2"), format_weight(300, "price")
    ('1,200 parcels', '5.25 m²', '300 of price')
    """
    if unit == "count":
        return format_count(weight, "parcel")
    if unit == "m2":
        return f"{format_number(weight / 1e6)} km²" if weight >= 1e6 else f"{format_number(weight)} m²"
    return f"{format_number(weight)} of {unit}"


def format_input_row_counts(
    input_name: str, used_count: int, dropped_counts: Mapping[str, int], noun: str = "row", plural: str | None = None
) -> str:
    """Format the line that every command prints per input: rows read, `used_count`, and `dropped_counts` by reason.

    `noun` and `plural` name the unit that is counted.

    >>> format_input_row_counts("Source uis.csv", 1200, {"blank id": 3})
    'Source uis.csv: 1,203 rows read, 1,200 used; left out: 3 blank id.'
    """
    read_count = used_count + sum(dropped_counts.values())
    line = f"{input_name}: {format_count(read_count, noun, plural)} read, {used_count:,} used"
    dropped_text = ", ".join(f"{count:,} {reason}" for reason, count in dropped_counts.items())
    return f"{line}; left out: {dropped_text}." if dropped_text else f"{line}."


def join_blocks(*blocks: Iterable[str]) -> str:
    """Join `blocks` of lines into one string, with a blank line between blocks. Empty blocks are omitted."""
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return one line per row of `rows`, padded to aligned columns. East Asian wide characters have width 2."""

    def get_display_width(text: str) -> int:
        return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)

    column_widths = [max(map(get_display_width, column)) for column in zip(*rows, strict=True)]
    padded_rows = (
        [cell + " " * (width - get_display_width(cell)) for cell, width in zip(row, column_widths, strict=True)]
        for row in rows
    )
    return ["  ".join(cells).rstrip() for cells in padded_rows]
