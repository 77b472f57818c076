"""Rules that allow class pairs, or forbid them with a priority."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from parcelwalk.core.options import SIDES, Source
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.crosswalk.pair_files import NoPairColumnsError, Pair, PairSelector, read_rule_file, validate_class_names
from parcelwalk.crosswalk.selectors import WILDCARD, select_code
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.spellings import match_spellings

_PRIORITY = re.compile(r"0*([1-9][0-9]{0,5})(?:[.,]0+)?")
"""A column of numbers with blanks is often saved as `1.0`."""


@dataclass(frozen=True)
class Rule:
    """What one row of a rule file says of its pairs."""

    kind: Literal["allowed", "conditional", "forbidden"]
    priority: int | None = None
    """From 1, the most urgent, for a forbidding row."""
    reason: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class RuleSet:
    """Rules by their selector. A pair that no rule selects is forbidden, after those that a rule forbids."""

    name: str
    rule_by_selector: dict[PairSelector, Rule]
    unmatched_rows: tuple[Pair, ...] = ()
    """The rows of a user's file that select no class of the data."""
    default_reason: str | None = None
    """The reason for a pair that no rule selects."""

    @cached_property
    def last_priority(self) -> int:
        """The last priority of a forbidden pair: that of a pair that no rule selects, unless there is a row `*,*`."""
        is_exhaustive = any(selector.texts == (WILDCARD, WILDCARD) for selector in self.rule_by_selector)
        return max((rule.priority or 0 for rule in self.rule_by_selector.values()), default=0) + (not is_exhaustive)

    @property
    def conditional_priority(self) -> int:
        """The priority of a pair that is allowed on a condition, which comes after all forbidden pairs."""
        return self.last_priority + any(rule.kind == "conditional" for rule in self.rule_by_selector.values())

    @cached_property
    def all_rules(self) -> list[Rule]:
        """The rules in file order, and last the one for a pair that none selects."""
        default_reason = self.default_reason or f"{self.name} does not allow this pair."
        return [*self.rule_by_selector.values(), Rule("forbidden", self.last_priority, default_reason)]

    def describe_rule(self, rule: Rule) -> str | None:
        """Return the reason to show for the parcels that `rule` lists, or None if it allows its pairs."""
        if rule.kind == "allowed":
            return None
        verdict = "forbids this pair" if rule.kind == "forbidden" else "allows this pair only on a condition"
        return rule.reason or f"{self.name} {verdict}."

    @cached_property
    def _priorities(self) -> NDArray[np.int32]:
        priority_by_kind = {"allowed": 0, "conditional": self.conditional_priority}
        return np.array([priority_by_kind.get(rule.kind, rule.priority) for rule in self.all_rules], np.int32)

    def select_rules(self, sources: Mapping[str, int], targets: Mapping[str, int]) -> NDArray[np.int32]:
        """Return the index in `all_rules` of each pair's most specific rule.

        `sources` and `targets` map class codes to the row and column indices of the returned matrix.
        """
        selectors = list(self.rule_by_selector)
        default_index = len(selectors)
        rule_indices = np.full((len(sources), len(targets)), default_index, np.int32)
        order = sorted(range(default_index), key=lambda index: selectors[index].specificity, reverse=True)
        for _, peers in groupby(order, key=lambda index: selectors[index].specificity):
            is_peer = np.zeros(default_index + 1, bool)
            for index in peers:
                selector = selectors[index]
                rows = np.array([sources[code] for code in selector.source.codes if code in sources], np.intp)
                target_names = targets if selector.target.text == WILDCARD else selector.target.get_names()
                block = rows[:, None], np.array([targets[code] for code in target_names if code in targets], np.intp)
                previous = rule_indices[block]
                conflicts = previous[is_peer[previous] & (self._priorities[previous] != self._priorities[index])]
                if len(conflicts):
                    raise InputError(
                        f"{self.name}: the rows {selectors[conflicts.min()]} and {selector} are equally specific, and "
                        "give some pairs different priorities. Add a more specific row for the pairs that both select."
                    )
                rule_indices[block], is_peer[index] = np.where(previous == default_index, index, previous), True
        return rule_indices

    def compute_priorities(self, sources: Mapping[str, int], targets: Mapping[str, int]) -> NDArray[np.int32]:
        """Return each pair's priority, or 0 if it is allowed, in a matrix like that of `select_rules`."""
        return self._priorities[self.select_rules(sources, targets)]

    def list_named_pairs(self, source_codes: Collection[str]) -> list[Pair]:
        """Return the pairs that rules select for `source_codes` with a named target, which need not occur."""
        return [
            (source, target)
            for rule in self.rule_by_selector
            if rule.source.text != WILDCARD and not rule.target.is_pattern
            for source in rule.source.codes
            if source in source_codes
            for target in rule.target.get_names()
        ]

    def list_never_allowed_sources(self, sources: Collection[str], targets: Collection[str]) -> list[str]:
        """Return the `sources` that no rule allows with any of `targets`, so that all their parcels are mismatches."""
        allowing_rules = (selector for selector, rule in self.rule_by_selector.items() if rule.kind != "forbidden")
        return sorted(
            set(sources).difference(
                *(rule.source.codes for rule in allowing_rules if rule.matches_any(sources, targets))
            )
        )


def build_identity_rules(sources: Vocabulary, targets: Vocabulary, *, warn: bool = True) -> RuleSet:
    """Return rules for two editions of one legend: each source class allows only the target class of the same name."""
    names = {code: sources.get_input_name(code) for code in sorted(sources.codes)}
    target_code_by_name = {targets.get_input_name(code): code for code in sorted(targets.codes)}
    target_names = Vocabulary(target_code_by_name, targets.is_numeric and not targets.is_named)
    normalized_names = target_names.build_code_mapping(
        list(names.values()), is_numeric=sources.is_numeric and not sources.is_named
    )
    description = "The source and the target" if warn else None
    spellings = match_spellings(normalized_names.values(), target_code_by_name, description)
    normalized_names = {name: spellings.get(code, code) for name, code in normalized_names.items()}
    pairs = [
        (code, target_code_by_name[normalized_names[name]])
        for code, name in names.items()
        if normalized_names[name] in target_code_by_name
    ]
    if not pairs:
        raise InputError(
            f"--expect same needs one legend on both sides, but the source has {format_names(names.values(), 5)} "
            f"and the target {format_names(target_code_by_name, 5)}. Give a file of allowed pairs instead."
        )
    rules = {PairSelector(*map(select_code, pair)): Rule("allowed") for pair in pairs}
    return RuleSet("same", rules, default_reason="The two records have different classes.")


def _parse_rule(priority_text: str | None, reason: str | None, context: str) -> Rule:
    if priority_text is None:
        return Rule("allowed", reason=reason)
    if priority_text.casefold() == "conditional":
        return Rule("conditional", reason=reason)
    if priority_match := _PRIORITY.fullmatch(priority_text):
        return Rule("forbidden", int(priority_match[1]), reason)
    raise InputError(
        f"{context} is {priority_text}. Write a whole number from 1, the most urgent, or conditional, "
        "or leave it blank to allow the pair."
    )


def read_rules(
    source: Source, sources: Vocabulary, targets: Vocabulary, *, built_in_name: str | None = None
) -> RuleSet:
    """Read `source,target[,priority][,reason]`, or a permitted-use matrix.

    A row allows its pairs if it has no priority, and else lists them. Unless the file has a `built_in_name`, its class
    names are validated and its unmatched rows are recorded.
    """
    try:
        pair_file = read_rule_file(source, sources, targets, extra_column="priority", is_required=False)
    except NoPairColumnsError as error:
        from parcelwalk.review.permission_matrix import read_permission_matrix

        pair_file = read_permission_matrix(source, sources, targets, error)
    rules: dict[PairSelector, Rule] = {}
    for (pair, priority_text), reason in zip(pair_file.rows, pair_file.reasons, strict=True):
        rule = _parse_rule(priority_text, reason, f"{pair_file.name}: the priority of {pair}")
        if rules.setdefault(pair, rule) != rule:
            raise InputError(f"{pair_file.name}: {pair} is listed twice, differently. Keep one of the rows.")
    if built_in_name:
        return RuleSet(built_in_name, rules)
    columns = [rule.source for rule in rules], [rule.target for rule in rules]
    for side, lookup, selectors in zip(SIDES, (sources, targets), columns, strict=True):
        if lookup.codes and not any(selector.codes for selector in selectors):
            names = sorted({selector.text for selector in selectors})
            raise InputError(
                f"{pair_file.name}: none of its {side} classes ({format_names(names, 5)}) is in "
                f"the data, which has {format_names(sorted(lookup.codes), 5)}. Write the classes as the data does."
            )
    validate_class_names(pair_file.name, rules, sources, targets)
    if pair_file.is_matrix:  # reported per heading, not per cell
        unmatched_rows = [
            *(
                (selector.text, WILDCARD)
                for selector in dict.fromkeys(columns[0])
                if selector.codes.isdisjoint(sources.codes)
            ),
            *(
                (WILDCARD, selector.text)
                for selector in dict.fromkeys(columns[1])
                if selector.codes.isdisjoint(targets.codes)
            ),
        ]
    else:
        unmatched_rows = [rule.texts for rule in rules if not rule.matches_any(sources.codes, targets.codes)]
    return RuleSet(pair_file.name, rules, tuple(unmatched_rows))
