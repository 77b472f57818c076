"""Read the overrides file, whose pinned and forbidden class pairs take precedence over the learned crosswalk."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product

from parcelwalk.core.options import Source
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.crosswalk.pair_files import (
    Pair,
    PairSelector,
    RuleFile,
    read_rule_file,
    validate_class_names,
    warn_unmatched_rows,
)
from parcelwalk.errors import InputError

MAX_EXPANDED_PAIRS = 200_000
"""The limit on the pairs that patterns and shared labels add. The result lists every overridden pair."""


@dataclass(frozen=True)
class Overrides:
    """Pairs that must correspond, and pairs that must not."""

    pins: frozenset[Pair] = frozenset()
    forbids: frozenset[Pair] = frozenset()
    unused: Mapping[Pair, str] = field(default_factory=dict)
    """The actions of the rows that match no class of these inputs. One file may serve several provinces."""


def _parse_actions(rule_file: RuleFile) -> dict[PairSelector, str]:
    """Return `pin` or `forbid` per rule. A blank action is skipped in a Review sheet, and is otherwise an error."""
    if rule_file.rows and not any(action for _, action in rule_file.rows):
        raise InputError(f"{rule_file.name}: every action is blank. Write pin or forbid for each pair to override.")
    actions: dict[PairSelector, str] = {}
    for rule, action in rule_file.rows:
        if action is None and "is_in_crosswalk" in rule_file.columns:
            continue
        if action is None or action.lower() not in ("pin", "forbid"):
            raise InputError(f"{rule_file.name}: the action for {rule} is {action or 'blank'}. Write pin or forbid.")
        if actions.setdefault(rule, action.lower()) != action.lower():
            raise InputError(f"{rule_file.name}: {rule} is both pinned and forbidden. Keep one of the rows.")
    return actions


def _expand_actions(
    file_name: str, actions: Mapping[PairSelector, str], source_codes: frozenset[str], target_codes: frozenset[str]
) -> Overrides:
    """Give each pair of `source_codes` and `target_codes` the action of its most specific row."""
    rule_by_pair: dict[Pair, PairSelector] = {}
    unused_actions = {}
    expanded_count = 0
    for rule in sorted(actions, key=lambda rule: rule.specificity, reverse=True):
        selected_sources, selected_targets = (
            sorted(rule.source.codes & source_codes),
            sorted(rule.target.codes & target_codes),
        )
        if not (selected_sources and selected_targets):
            unused_actions[rule.texts] = actions[rule]
            continue
        expanded_count += len(selected_sources) * len(selected_targets) - 1
        if expanded_count > MAX_EXPANDED_PAIRS:
            raise InputError(
                f"{file_name}: with the row {rule}, its patterns select more than the limit of "
                f"{MAX_EXPANDED_PAIRS:,} pairs. Use narrower patterns."
            )
        for pair in product(selected_sources, selected_targets):
            previous_rule = rule_by_pair.setdefault(pair, rule)
            if previous_rule.specificity == rule.specificity and actions[previous_rule] != actions[rule]:
                raise InputError(
                    f"{file_name}: {' → '.join(pair)} is both pinned and forbidden, by the equally specific rows "
                    f"{previous_rule} and {rule}. Add a row for that pair."
                )
    pins = frozenset(pair for pair, rule in rule_by_pair.items() if actions[rule] == "pin")
    return Overrides(pins, frozenset(rule_by_pair.keys() - pins), unused_actions)


def read_overrides(
    source: Source | None,
    source_vocabulary: Vocabulary,
    target_vocabulary: Vocabulary,
    *,
    validate: bool = True,
    warn: bool = True,
) -> Overrides:
    """Read the `source,target,action` table `source`, and return its rules expanded to pairs of codes.

    The action is `pin` or `forbid`. Class names are resolved in `source_vocabulary` and `target_vocabulary`. `validate`
    rejects misspelled class names. `warn` logs the rows that match no class. A `source` of None gives no overrides.
    """
    if source is None:
        return Overrides()
    rule_file = read_rule_file(source, source_vocabulary, target_vocabulary, extra_column="action", is_required=True)
    actions = _parse_actions(rule_file)
    if validate:
        validate_class_names(rule_file.name, actions, source_vocabulary, target_vocabulary)
    overrides = _expand_actions(
        rule_file.name, actions, frozenset(source_vocabulary.codes), frozenset(target_vocabulary.codes)
    )
    if warn:
        warn_unmatched_rows(rule_file.name, sorted(overrides.unused))
    return overrides
