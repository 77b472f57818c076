"""Read a permitted-use matrix, as `ontology build` reads it, as the rows of a rule file."""

from collections.abc import Sequence

import pyarrow as pa

from parcelwalk.core.options import Source
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.crosswalk.pair_files import NoPairColumnsError, PairSelector, RuleFile
from parcelwalk.crosswalk.selectors import ClassResolver, ClassSelector
from parcelwalk.errors import InputError
from parcelwalk.semantics.ontology.permission_values import MarkParser
from parcelwalk.semantics.ontology.tables import NotAMatrixError, read_table_ontology

_MARK_PARSER = MarkParser(conditional_probability=0.5, custom_marks={}, has_mark_option=False)
_PRIORITY_BY_PROBABILITY = {0.0: "1", 1.0: None}

type Selectors = dict[str, ClassSelector]


def _resolve_headings(headings: Sequence[str], vocabulary: Vocabulary) -> Selectors:
    selectors = ClassResolver(vocabulary).resolve_column(pa.chunked_array([headings], pa.string()))
    return {heading: selector for heading, selector in zip(headings, selectors, strict=True) if selector}


def _rate_orientation(axes: tuple[Selectors, Selectors]) -> tuple[bool, int]:
    """Return whether both `axes` name a known class, and the number of their headings that do."""
    counts = [sum(bool(selector.codes) for selector in selectors.values()) for selectors in axes]
    return all(counts), sum(counts)


def read_permission_matrix(
    source: Source, sources: Vocabulary, targets: Vocabulary, column_error: NoPairColumnsError
) -> RuleFile:
    """Return a row per cell of the matrix `source`: allowed for yes or 1, forbidden for no or 0, else conditional.

    The orientation is the one in which more headings name classes of `sources` and `targets`. In a tie, as with one
    legend on both sides, the rows are the source classes. `column_error` is reported if `source` is no matrix either.
    """
    layout_error = InputError(
        f"{column_error} Give those two columns, or a matrix of yes, no and conditional whose headings are the classes."
    )
    try:
        ontology = read_table_ontology(source, mark_parser=_MARK_PARSER, rows="entities")
    except NotAMatrixError:
        raise layout_error from None
    row_names = list(dict.fromkeys(link.entity for link in ontology.links))
    column_names = list(dict.fromkeys(link.action for link in ontology.links))
    upright = _resolve_headings(row_names, sources), _resolve_headings(column_names, targets)
    transposed = _resolve_headings(column_names, sources), _resolve_headings(row_names, targets)
    is_transposed = _rate_orientation(transposed) > _rate_orientation(upright)
    source_selectors, target_selectors = axes = transposed if is_transposed else upright
    if sources.codes and targets.codes and not _rate_orientation(axes)[1]:
        raise layout_error

    rows, reasons = [], []
    for link in ontology.links:
        source_name, target_name = (link.action, link.entity) if is_transposed else (link.entity, link.action)
        priority = _PRIORITY_BY_PROBABILITY.get(link.probability, "conditional")
        rows.append((PairSelector(source_selectors[source_name], target_selectors[target_name]), priority))
        pair = f"{source_name} with {target_name}"
        verdict = f"permits {pair} only on a condition" if priority == "conditional" else f"does not permit {pair}"
        reasons.append(priority and f"{ontology.name} {verdict}.")
    return RuleFile(ontology.name, rows, column_names, reasons, is_matrix=True)
