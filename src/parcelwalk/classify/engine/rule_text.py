"""Formatting and parsing of the editable rule syntax of `rules.txt`.

IF cluster IN (3, 7) AND elevation IS "below 100" THEN "paddy"   # a comment
"""

import json
import re
from collections.abc import Iterable, Sequence

from parcelwalk.classify.engine.rules import Region, Rule
from parcelwalk.errors import InputError, format_names

_TOKEN_PATTERN = re.compile(r'"(?:[^"\\]|\\.)*"|“[^”]*”|#.*|[(),=]|[^\s(),="#]+|"')
_SYNTAX_HINT = 'Write a rule as: IF cluster IN (1, 2) AND region IS "value" THEN "label".'


def _quote_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _format_condition(name: str, values: Iterable[str]) -> str:
    values = list(values)
    return f"{name} IS {values[0]}" if len(values) == 1 else f"{name} IN ({', '.join(values)})"


def format_conditions(rule: Rule) -> str:
    """Return the IF clause of `rule`, without the keyword.

    >>> format_conditions(Rule("paddy", (3, 7), {"soil type": ("clay",)}))
    'cluster IN (3, 7) AND "soil type" IS "clay"'
    """
    parts = [_format_condition("cluster", map(str, rule.clusters))] if rule.clusters else []
    for name, values in rule.regions.items():
        is_identifier = name.isidentifier() and name.lower() != "cluster"
        parts.append(_format_condition(name if is_identifier else _quote_text(name), map(_quote_text, values)))
    return " AND ".join(parts)


def format_rule(rule: Rule) -> str:
    """Return `rule` as one line: IF ... THEN, or ELSE if it has no conditions."""
    return (
        f"IF {format_conditions(rule)} THEN {_quote_text(rule.label)}"
        if format_conditions(rule)
        else f"ELSE {_quote_text(rule.label)}"
    )


def format_comment(text: str) -> str:
    """Return `text` as a single comment line, which the parser ignores."""
    return ("# " + " ".join(text.splitlines())).rstrip()


class _LineParser:
    """A recursive-descent parser for one line. `tokens` is a stack, with the next token last."""

    def __init__(self, text: str, location: str) -> None:
        self.tokens = [token for token in reversed(_TOKEN_PATTERN.findall(text)) if not token.startswith("#")]
        self.location = location

    def create_syntax_error(self, expected: str) -> InputError:
        actual = repr(self.tokens[-1]) if self.tokens else "the end of the line"
        return InputError(f"{self.location}: expected {expected}, and found {actual}. {_SYNTAX_HINT}")

    def accept_token(self, *keywords: str) -> bool:
        """Consume the next token if it is one of `keywords`, ignoring case. Return whether it was consumed."""
        return bool(self.tokens and self.tokens[-1].upper() in keywords and self.tokens.pop())

    def expect_token(self, *keywords: str) -> None:
        if not self.accept_token(*keywords):
            raise self.create_syntax_error(" or ".join(keywords))

    def parse_value(self) -> str:
        token = self.tokens[-1] if self.tokens else ""
        try:
            text = json.loads(token, strict=False) if token.startswith('"') else token.strip("“”")
        except ValueError:
            text = ""
        if not text or token in "(),=":
            raise self.create_syntax_error("a name or value")
        self.tokens.pop()
        return str(text)

    def parse_value_list(self) -> tuple[str, ...]:
        self.expect_token("IS", "IN", "=")
        if not self.accept_token("("):
            return (self.parse_value(),)
        values = [self.parse_value()]
        while self.accept_token(","):
            values.append(self.parse_value())
        self.expect_token(")")
        return tuple(values)

    def parse_rule(self) -> Rule:
        conditions: dict[str | None, tuple[str, ...]] = {}
        if not self.accept_token("ELSE"):
            self.expect_token("IF")
            while not conditions or self.accept_token("AND"):
                name = None if self.accept_token("CLUSTER") else self.parse_value()
                if name in conditions:
                    raise InputError(f"{self.location}: {name or 'cluster'} is named twice. List its values with IN.")
                conditions[name] = self.parse_value_list()
            self.expect_token("THEN")
        label, clusters = self.parse_value(), conditions.get(None, ())
        if self.tokens:
            raise self.create_syntax_error("the end of the line (quote a label that has spaces)")
        if not all(cluster.isascii() and cluster.isdigit() for cluster in clusters):
            raise InputError(
                f"{self.location}: cluster values must be integers, not {format_names(clusters)}. {_SYNTAX_HINT}"
            )
        return Rule(
            label, tuple(map(int, clusters)), {name: conditions[name] for name in conditions if name is not None}
        )


def parse_rules(text: str, file_name: str, unit_count: int, regions: Sequence[Region]) -> tuple[Rule, ...]:
    """Parse the rules in `text`, and validate each against the model's `unit_count` and `regions`."""
    rules = []
    for line_number, line in enumerate(text.split("\n"), 1):
        parser = _LineParser(line, f"{file_name}, line {line_number}")
        if parser.tokens:
            rules.append(validate_rule(parser.parse_rule(), parser.location, unit_count, regions))
    return tuple(rules)


def validate_rule(rule: Rule, location: str, unit_count: int, regions: Sequence[Region]) -> Rule:
    """Return `rule`, or raise `InputError` at `location` if it names an unknown cluster, region or region value."""
    values_by_region = {region.name: region.values for region in regions}
    if invalid_clusters := [cluster for cluster in rule.clusters if not 1 <= cluster <= unit_count]:
        raise InputError(f"{location}: there is no cluster {invalid_clusters[0]}. Choose from 1 to {unit_count}.")
    for name, values in rule.regions.items():
        if name not in values_by_region:
            raise InputError(
                f"{location}: the model has no region {name!r}. "
                f"Choose from: {format_names(['cluster', *values_by_region])}."
            )
        if unknown_values := [value for value in values if value not in values_by_region[name]]:
            raise InputError(
                f"{location}: {name} has no value {unknown_values[0]!r}. "
                f"Choose from: {format_names(values_by_region[name])}."
            )
    return rule
