"""Parse permitted-use table cells as probabilities: P, C and a dash; yes, conditional and no; 0.8 and 80%."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pyarrow as pa

from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.numbers import is_number, parse_numbers

_CONDITION_PATTERN = (
    r"condition|special|except|\bcup\b|discretion|limit|restrict|accessory|temporary|review|approval|subject to"
    r"|with consent|permit required|use permit|by permit"
)
_PATTERN_BY_PERMISSION = {
    "yes": r"y|yes|p|r|o|ok|true|permitted( use)?|allowed|permissible|(permitted |allowed )?(by|as of) right"
    r"|(permitted|allowed) (outright|without \w+( \w+)?)|un(conditional|restricted|limited)|no restrictions?"
    r"|[✓✔☑√●•■◯○⬤]|허용|가능",
    "no": r"n|no|np|n/?a|false|none|not (permitted|allowed)(?!.*(except|unless|without)).*"
    r"|prohibited|forbidden|disallowed|[-–—―]+|[✗✘×✕]|불허|불가|금지",
    "conditional": r"c|cu|cup|cp|s|sp|su|sup|se|l|d|t|pc|ac|acc|[△▲◐]|조건부( 허용)?"
    rf"|(?!not |no |non-?|un).*({_CONDITION_PATTERN}).*|(no|not \w+|prohibited),? (except|unless|without) .*",
}
_FOOTNOTE = re.compile(r"(?<=\S)\s*(\([^()]*\)|\[[^][]*\]|[\d*†‡¹²³⁰-⁹,.\s\ufe0f]+)$")
_MAX_MARK_LENGTH = 80


def _normalize_mark(cell: str) -> str:
    """Case-fold `cell` and strip footnotes: `P (2)*` gives `p`. A parenthesized condition is kept."""
    text = " ".join(cell[:_MAX_MARK_LENGTH].casefold().split())
    text = re.sub(rf"\s*\(((?!un|no)[^()]*\b({_CONDITION_PATTERN}|unless)[^()]*)\)", r" \1", text)
    while (stripped := _FOOTNOTE.sub("", text)) != text:
        text = stripped
    return text


def _classify_mark(mark: str) -> str | None:
    """Return "yes", "no" or "conditional" for the normalized `mark`, or None if it is not recognized."""
    if permission := next(
        (name for name, pattern in _PATTERN_BY_PERMISSION.items() if re.fullmatch(pattern, mark)), None
    ):
        return permission
    permissions = {_classify_mark(part.strip()) for part in mark.split("/")} if "/" in mark else {None}
    # Mixed marks such as P/C are conditional.
    return None if None in permissions else permissions.pop() if len(permissions) == 1 else "conditional"


def _is_numeric(cell: str) -> bool:
    return is_number(cell.removesuffix("%"))


@dataclass(frozen=True)
class MarkParser:
    """Converts table cells to probabilities. `custom_marks`, from `--mark`, take precedence over the built-in marks."""

    conditional_probability: float
    custom_marks: Mapping[str, float]
    has_mark_option: bool = True
    """Whether the running command has `--mark`, which the error for an unknown mark then suggests."""

    def _get_custom_probability(self, cell: str) -> float | None:
        probability_by_mark = {mark.casefold(): probability for mark, probability in self.custom_marks.items()}
        return (
            probability_by_mark.get(cell.casefold(), probability_by_mark.get(_normalize_mark(cell)))
            if probability_by_mark
            else None
        )

    def find_unused_marks(self, cells: Collection[str]) -> list[str]:
        """Return the `custom_marks` that match none of `cells`."""
        spellings = {spelling for cell in cells for spelling in (cell.casefold(), _normalize_mark(cell))}
        return [mark for mark in self.custom_marks if mark.casefold() not in spellings]

    def can_parse(self, cell: str) -> bool:
        """Return True if `cell` is a number or a recognized mark."""
        return (
            _is_numeric(cell)
            or self._get_custom_probability(cell) is not None
            or _normalize_mark(cell) in {"x", "a"}
            or bool(_classify_mark(_normalize_mark(cell)))
        )

    def parse_cells(self, cells: Collection[str], table_name: str, separator: str | None = None) -> dict[str, float]:
        """Return the probability of each of a table's distinct `cells`.

        The meaning of X and A depends on which other marks occur. `separator` is the file's field separator, for
        parsing
        decimals.
        """
        probabilities = {
            cell: probability for cell in cells if (probability := self._get_custom_probability(cell)) is not None
        }
        seen_permissions: set[str | None] = {"yes"} if 1 in probabilities.values() else set()
        numeric_cells = [cell for cell in cells if cell not in probabilities and _is_numeric(cell)]
        number_texts = pa.array([cell.removesuffix("%") for cell in numeric_cells], pa.string())
        for cell, number in zip(
            numeric_cells, parse_numbers(number_texts, table_name, separator=separator).to_pylist(), strict=True
        ):
            probabilities[cell] = number / 100 if cell.endswith("%") else number
            if not 0 <= probabilities[cell] <= 1:
                raise InputError(
                    f"{table_name}: {cell} is not a probability. Write numbers from 0 to 1, or add a % sign."
                )
        mark_by_cell = {cell: _normalize_mark(cell) for cell in cells if cell not in probabilities}
        permission_by_mark = {mark: _classify_mark(mark) for mark in mark_by_cell.values()}
        seen_permissions.update(permission_by_mark.values())
        if "a" in permission_by_mark:  # "accessory" if a "yes" mark occurs, otherwise "allowed"
            permission_by_mark["a"] = "conditional" if "yes" in seen_permissions else "yes"
            seen_permissions.add("yes")
        if "x" in permission_by_mark and (
            "yes" in seen_permissions or "conditional" not in seen_permissions or "no" in seen_permissions
        ):
            permission_by_mark["x"] = "no" if "yes" in seen_permissions else "yes"
        if unknown_cells := sorted({cell for cell, mark in mark_by_cell.items() if permission_by_mark[mark] is None}):
            example = f', as in --mark "{unknown_cells[0][:_MAX_MARK_LENGTH]}=0.5"' if self.has_mark_option else ""
            raise InputError(
                f"{table_name}: these marks are unknown or ambiguous: {format_names(map(repr, unknown_cells), 12)}. "
                f"Write yes, no or conditional, or give each a probability{example}."
            )
        probability_by_permission: dict[str | None, float] = {
            "yes": 1.0,
            "no": 0.0,
            "conditional": self.conditional_probability,
        }
        return probabilities | {
            cell: probability_by_permission[permission_by_mark[mark]] for cell, mark in mark_by_cell.items()
        }
