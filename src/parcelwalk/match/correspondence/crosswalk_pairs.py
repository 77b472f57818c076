"""Derive the crosswalk from the groups: the corresponding class pairs, and the relation of each."""

import numpy as np

from parcelwalk.match.correspondence.contingency import Array, ContingencyTable

MIN_CONTAINMENT_SHARE = 0.9
"""In an M:N group, a class is contained in another that has at least this share of its crosswalk weight."""

_RELATIONS = np.array(["overlaps", "narrower", "broader", "equivalent"])


def compute_crosswalk_pairs(
    counts: ContingencyTable, groups: Array, *, pins: Array, forbids: Array, has_groups: bool
) -> dict[str, Array]:
    """Return columns for the within-group pairs that exceed their expected weight, plus `pins`, minus `forbids`.

    Rows are sorted by group, source and descending weight. `source` and `target` are class indices, and `group` is the
    0-based group of the source.
    """
    group = groups[counts.source]
    selected = counts.filter_cells(
        ((group == groups[counts.target]) & (group >= 0) & has_groups) | counts.is_in_pairs(pins)
    )
    exceeds_expected = selected.weight * counts.total > counts.totals[selected.source] * counts.totals[
        selected.target
    ] * (1 + 1e-12)
    selected = selected.filter_cells(
        (exceeds_expected & (selected.parcels > 0) & ~selected.is_in_pairs(forbids)) | selected.is_in_pairs(pins)
    )
    unobserved_pins = pins[
        ~np.isin(pins[:, 0] * counts.class_count + pins[:, 1], selected.source * counts.class_count + selected.target)
    ]
    source, target = (
        np.append(selected.source, unobserved_pins[:, 0]),
        np.append(selected.target, unobserved_pins[:, 1]),
    )
    weight = np.append(selected.weight, np.zeros(len(unobserved_pins)))

    group, is_inner = groups[source], groups[source] == groups[target]
    source_counts, target_counts = (
        np.bincount(groups[is_side & (groups >= 0)])[group] for is_side in (counts.is_source, ~counts.is_source)
    )
    is_narrower, is_broader = (
        np.where(
            is_inner & (np.minimum(source_counts, target_counts) == 1),
            opposite_counts == 1,
            (weight > 0) & (weight >= MIN_CONTAINMENT_SHARE * selected.totals[classes]),
        )
        for classes, opposite_counts in ((source, target_counts), (target, source_counts))
    )
    columns = {
        "source": source,
        "target": target,
        "group": group,
        "relation": _RELATIONS[is_narrower + 2 * is_broader],
        "weight": weight,
        "source_share": np.minimum(weight / counts.totals[source], 1),
        "target_share": np.minimum(weight / counts.totals[target], 1),
        "is_pinned": np.append(selected.is_in_pairs(pins), np.ones(len(unobserved_pins), bool)),
    }
    order = np.lexsort((target, -weight, source, group))
    return {name: values[order] for name, values in columns.items()}
