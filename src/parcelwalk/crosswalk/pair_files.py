"""Read and validate a rule file: a table whose rows each select source classes and target classes."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from parcelwalk.core.formatting import format_count
from parcelwalk.core.options import SIDES, Source
from parcelwalk.core.progress import log
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.crosswalk.selectors import ClassResolver, ClassSelector
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.loading import read_table
from parcelwalk.io.read.name_lookup import find_column_index

type Pair = tuple[str, str]


@dataclass(frozen=True)
class PairSelector:
    """The class pairs that one row of a rule file applies to."""

    source: ClassSelector
    target: ClassSelector

    def __str__(self) -> str:
        return " → ".join(self.texts)

    @property
    def texts(self) -> Pair:
        """The source and target cells."""
        return self.source.text, self.target.text

    @property
    def specificity(self) -> tuple[int, int]:
        """The sort key of precedence. The source's specificity counts before the target's."""
        return self.source.specificity, self.target.specificity

    def matches_any(self, source_codes: Collection[str], target_codes: Collection[str]) -> bool:
        """Return whether the row selects at least one of `source_codes` and one of `target_codes`."""
        return any(code in source_codes for code in self.source.codes) and any(
            code in target_codes for code in self.target.codes
        )


@dataclass(frozen=True)
class RuleFile:
    """A parsed rule file. Each of `rows` is a selector with the value of one extra column, in file order."""

    name: str
    rows: Sequence[tuple[PairSelector, str | None]]
    columns: Sequence[str]
    reasons: Sequence[str | None]
    """The `reason` of each of `rows`, if the file has that column."""
    is_matrix: bool = False
    """Whether `rows` are the cells of a permitted-use matrix."""


class NoPairColumnsError(InputError):
    """The table lacks the columns of a rule file, so it may have another layout."""


def read_rule_file(
    source: Source,
    source_vocabulary: Vocabulary,
    target_vocabulary: Vocabulary,
    *,
    extra_column: str,
    is_required: bool,
) -> RuleFile:
    """Read the columns `source`, `target` and `extra_column` of the table `source`, and return the parsed rows.

    Class names are resolved in `source_vocabulary` and `target_vocabulary`. `extra_column` may be absent unless
    `is_required`.
    """
    requested_columns = ["source", "target", extra_column] if is_required else ["source", "target"]
    loaded = read_table(source, optional=requested_columns)  # optional columns must not affect sheet selection
    *has_sides, has_extra_column = (
        find_column_index(name, loaded.table.column_names, loaded.name) is not None for name in (*SIDES, extra_column)
    )
    if not all(has_sides) and not has_extra_column and not is_required:
        raise NoPairColumnsError(
            f"{loaded.name}: it does not have both columns 'source' and 'target'. "
            f"Its columns are: {format_names(loaded.table.column_names)}."
        )
    table, column_names = loaded.table, [loaded.resolve_column(name) for name in requested_columns]

    def read_optional_column(name: str) -> list[str | None]:
        index = find_column_index(name, table.column_names, loaded.name)
        return [None] * table.num_rows if index is None else to_codes(table.column(index)).to_pylist()

    source_selectors = ClassResolver(source_vocabulary).resolve_column(table[column_names[0]])
    target_selectors = ClassResolver(target_vocabulary).resolve_column(table[column_names[1]])
    rows, row_reasons = [], []
    for source_selector, target_selector, extra_value, reason in zip(
        source_selectors,
        target_selectors,
        read_optional_column(extra_column),
        read_optional_column("reason"),
        strict=True,
    ):
        if source_selector and target_selector:
            rows.append((PairSelector(source_selector, target_selector), extra_value))
            row_reasons.append(reason)
        elif (selector := source_selector or target_selector) or extra_value:
            raise InputError(
                f"{loaded.name}: the row with {selector.text if selector else extra_value} has no "
                f"{'target' if source_selector else 'source'}. Specify both classes, or delete the row."
            )
    return RuleFile(loaded.name, rows, table.column_names, row_reasons)


def validate_class_names(
    file_name: str, rules: Collection[PairSelector], source_vocabulary: Vocabulary, target_vocabulary: Vocabulary
) -> None:
    """Raise `InputError` if `rules` name a class that a side's legend lacks, or misspell one of its classes.

    Without a legend, any other unknown name is accepted: it may be a class of another district. `file_name` prefixes
    the
    message.
    """
    problems = []
    columns = [rule.source for rule in rules], [rule.target for rule in rules]
    for side, vocabulary, selectors in zip(SIDES, (source_vocabulary, target_vocabulary), columns, strict=True):
        resolver = ClassResolver(vocabulary)
        for selector in dict.fromkeys(selector for selector in selectors if not selector.codes):
            if not vocabulary.codes and not selector.text.strip("*-.0123456789"):
                continue  # a raster's cell values are unknown until it is tabulated
            near_miss = resolver.find_near_miss(selector)
            if near_miss or vocabulary.has_legend:
                scope = "legend" if vocabulary.has_legend else "data"
                suggestion = f" (did you mean {near_miss!r}?)" if near_miss else ""
                problems.append(f"{selector.text!r} matches no class of the {side} {scope}{suggestion}")
    if problems:
        raise InputError(
            f"{file_name}: {format_names(problems, 8)}. Correct or delete those rows. "
            "If such a class exists elsewhere, list it in that side's legend file."
        )


def warn_unmatched_rows(file_name: str, pairs: Iterable[Pair]) -> None:
    """Log the number of rows that select no class of the data, and the first of their `pairs`."""
    if names := [" → ".join(pair) for pair in pairs]:
        log.warning(
            "%s: %s matched no class of the inputs: %s. summary.json lists all of them.",
            file_name,
            format_count(len(names), "row"),
            format_names(names, 8),
        )
