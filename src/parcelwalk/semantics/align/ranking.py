"""Select the mappings for an expert to rank, and read the completed rankings."""

import math
from collections import defaultdict

import numpy as np
import pyarrow as pa

from parcelwalk.core.options import SIDES, Source
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.errors import InputError
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.loading import read_table
from parcelwalk.semantics.align.arrays import IntArray, Pairs
from parcelwalk.semantics.align.pipeline import Alignment
from parcelwalk.semantics.align.scoring import DEFAULT_WEIGHTS, Ranking
from parcelwalk.semantics.legends.model import Legend

REVIEW_MAPPING_COUNT = 20
MAX_BORDERLINE_COUNT = 4
"""The number of review mappings chosen for being within `BORDERLINE_DISTANCE` of the equivalence threshold.

If `Evidence.is_large_and_similar`, all of them may be.
"""
BORDERLINE_DISTANCE = 0.1
UNCERTAINTY_SCALE = 0.02
"""The score margin between a source's two best targets at which its uncertainty is 1/e of that of a tie."""
MAX_RANKED_COUNT = 500


def select_review_rows(alignment: Alignment) -> IntArray:
    """Return the rows of `alignment` that are most informative to rank, sorted by source and then rank.

    These are borderline equivalences, and the two best targets of sources for which the same two targets often nearly
    tie.
    """
    pairs, score, constraints = alignment.pairs, alignment.score, alignment.constraints
    decided_sources = Pairs.from_union(
        [constraints.pinned_pairs, *(ranking.pairs for ranking in constraints.rankings.values())]
    ).sources
    is_eligible = (score >= 0) & ~np.isin(pairs.sources, decided_sources)
    best_rows, runner_up_rows = (
        alignment.select_sorted_rows(is_eligible & (alignment.rank == rank)) for rank in (1, 2)
    )
    distance = np.abs(alignment.scores.equivalence[best_rows] - alignment.scores.threshold)
    max_count = REVIEW_MAPPING_COUNT if alignment.evidence.is_large_and_similar else MAX_BORDERLINE_COUNT
    selected_rows = best_rows[
        np.argsort(distance, kind="stable")[: min(max_count, np.count_nonzero(distance < BORDERLINE_DISTANCE))]
    ].tolist()
    cases_by_target_pair = defaultdict(list)
    children = alignment.evidence.source.children
    for best_row, runner_up_row in zip(
        best_rows[np.isin(pairs.sources[best_rows], pairs.sources[runner_up_rows])], runner_up_rows, strict=True
    ):
        # A class with children often has no single right target, so it is less informative.
        uncertainty = math.exp((score[runner_up_row] - score[best_row]) / UNCERTAINTY_SCALE) / (
            10 if children[pairs.sources[best_row]] else 1
        )
        cases_by_target_pair[frozenset(pairs.targets[[best_row, runner_up_row]].tolist())].append(
            (uncertainty, best_row, runner_up_row)
        )
    prioritized_cases = [
        (-sum(uncertainty for uncertainty, _, _ in cases) / 4**case_index, best_row, runner_up_row)
        for cases in cases_by_target_pair.values()
        for case_index, (_, best_row, runner_up_row) in enumerate(sorted(cases, reverse=True)[:REVIEW_MAPPING_COUNT])
    ]
    selected_rows += [row for _, *rows in sorted(prioritized_cases) for row in rows]
    rows = np.array(
        list(dict.fromkeys([*selected_rows, *alignment.select_sorted_rows(is_eligible)[:REVIEW_MAPPING_COUNT]]))[
            :REVIEW_MAPPING_COUNT
        ],
        np.int64,
    )
    return rows[np.lexsort((alignment.rank[rows], pairs.sources[rows]))]


def _read_text_column(table: pa.Table, column: str) -> list[str]:
    """Return `column` as strings, without the apostrophe that escapes spreadsheet formulas."""
    cells = to_codes(table[column]).to_pylist() if column in table.column_names else [None] * table.num_rows
    return [cell[1:] if cell and cell.startswith(("'=", "'+", "'-", "'@")) else cell or "" for cell in cells]


def _resolve_class_indices(file_name: str, table: pa.Table, side: str, legend: Legend) -> list[int]:
    """Return the class index in `legend` of each row's `side` code.

    A spreadsheet may have converted a code such as `01` or `1.10` to a number or a date. The label then identifies the
    class.
    """
    codes = _read_text_column(table, side)
    normalized_codes = Vocabulary(legend.codes, is_numeric=True).build_code_mapping(codes)
    indices_by_label = defaultdict(list)
    for index, label in enumerate(legend.labels):
        indices_by_label[label].append(index)
    class_indices = []
    for code, label in zip(codes, _read_text_column(table, f"{side}_label"), strict=True):
        code_index, label_indices = (
            legend.code_to_index.get(code, legend.code_to_index.get(normalized_codes[code])),
            indices_by_label.get(label, []),
        )
        if code_index is not None and (code_index in label_indices or not label_indices):
            class_indices.append(code_index)
            continue
        reformatted_indices = [index for index in label_indices if _is_reformatted_code(code, legend.codes[index])]
        if len(matches := reformatted_indices or (label_indices if code_index is None else [])) == 1:
            class_indices.append(matches[0])
        elif code_index is not None:
            raise InputError(
                f"{file_name}: the {side} {code} is not {label} in {legend.name}. Correct the code or the label."
            )
        else:
            raise InputError(
                f"{file_name}: the {side} {code or '(blank)'} is not in {legend.name}. "
                "Rank the review.csv that was written for these two legends, in this order."
            )
    return class_indices


def _is_reformatted_code(cell: str, code: str) -> bool:
    return cell.replace(",", ".").strip("0.") == code.strip("0.")


def _parse_rank(file_name: str, column: str, cell: str) -> float:
    try:
        if math.isfinite(rank := float(cell.replace(",", "."))):
            return rank
    except ValueError:
        pass
    raise InputError(
        f"{file_name}: {column} holds {cell!r}, which is not a rank. Use 1 for the best, 2 for the next, or a blank."
    )


def read_rankings(source: Source, legends: tuple[Legend, Legend]) -> dict[str, Ranking]:
    """Return the rankings in the table `source`, keyed by `equivalence` and `subsumption`.

    Its columns are `source, target, equivalence_rank, subsumption_rank`, and its codes refer to `legends`. Rows without
    a rank are skipped.
    """
    columns = {question: f"{question}_rank" for question in DEFAULT_WEIGHTS}
    loaded = read_table(source, SIDES, optional=(*columns.values(), "source_label", "target_label"))
    file_name, rankings = loaded.name, {}
    for question, column in columns.items():
        table = loaded.table.filter(pa.array(list(map(bool, _read_text_column(loaded.table, column))), pa.bool_()))
        if not table.num_rows:
            continue
        if table.num_rows > MAX_RANKED_COUNT:
            raise InputError(
                f"{file_name}: {column} ranks over {MAX_RANKED_COUNT} mappings. Pass known pairs as --overrides."
            )
        ranks: dict[tuple[int, int], float] = {}
        indices_by_side = (
            _resolve_class_indices(file_name, table, side, legend) for side, legend in zip(SIDES, legends, strict=True)
        )
        for source_index, target_index, cell in zip(*indices_by_side, _read_text_column(table, column), strict=True):
            if ranks.setdefault((source_index, target_index), _parse_rank(file_name, column, cell)) != _parse_rank(
                file_name, column, cell
            ):
                pair = f"{legends[0].codes[source_index]} → {legends[1].codes[target_index]}"
                raise InputError(f"{file_name}: {pair} has two ranks in {column}. Keep one of the rows.")
        if len(set(ranks.values())) < 2:
            raise InputError(
                f"{file_name}: {column} has only one distinct rank. Use two ranks or more, or leave it blank."
            )
        rankings[question] = Ranking(
            Pairs.from_tuples(sorted(ranks)), np.array([ranks[pair] for pair in sorted(ranks)])
        )
    if not rankings:
        raise InputError(
            f"{file_name}: no mapping is ranked. Fill in {' or '.join(columns.values())}, with 1 for the best."
        )
    return rankings
