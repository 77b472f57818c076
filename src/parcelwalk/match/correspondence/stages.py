"""The stages that turn a cross-tabulation into a hierarchy, groups and a crosswalk."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from parcelwalk.io.write.tables import write_parquet
from parcelwalk.match.correspondence import grouping
from parcelwalk.match.correspondence.autocorrelation import read_autocorrelation
from parcelwalk.match.correspondence.contingency import Array, ContingencyTable, read_contingency_table, sum_by_key
from parcelwalk.match.correspondence.crosswalk_pairs import compute_crosswalk_pairs
from parcelwalk.match.correspondence.embedding import MAX_STORED_DIMENSIONS, ClassGraph, compute_embedding
from parcelwalk.match.correspondence.hierarchy import (
    build_hierarchy,
    build_hierarchy_columns,
    build_member_columns,
    find_minimal_matches,
)
from parcelwalk.match.correspondence.measures import compute_agreement, compute_v_measure
from parcelwalk.schemas.match import CLASSES, CROSSWALK, GROUPS, HIERARCHY

type Labels = Mapping[str, Mapping[str, Mapping[str, str]]]
"""By side and code: `label`, and optionally `label_en`."""
type Pairs = Collection[tuple[str, str]]


def _get_side_names(counts: ContingencyTable) -> list[str]:
    return ["source"] * counts.source_count + ["target"] * (counts.class_count - counts.source_count)


def _to_list_array(points: list[Array]) -> pa.Array:
    offsets = np.cumsum([0, *map(len, points)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, np.concatenate(points))


def _read_points(embedding_path: Path) -> list[Array]:
    with pq.ParquetFile(embedding_path) as file:
        lists = file.read(["embedding"])["embedding"]
    return np.split(pc.list_flatten(lists).to_numpy(), np.cumsum(pc.list_value_length(lists).to_numpy())[:-1])


def write_embedding(crosstab_path: Path, work_directory: Path) -> Path:
    """Write each class's coordinates within its component to `embedding.parquet`, and return that path."""
    counts, path = read_contingency_table(crosstab_path), work_directory / "embedding.parquet"
    with threadpool_limits(1):  # faster on small problems, and bit-identical on any number of cores
        points = compute_embedding(counts)
    pq.write_table(
        pa.table({"side": _get_side_names(counts), "code": counts.codes, "embedding": _to_list_array(points)}), path
    )
    return path


def write_hierarchy(
    crosstab_path: Path,
    embedding_path: Path,
    output_directory: Path,
    *,
    locations: Path | None = None,
    resamples: int = 100,
    seed: int = 0,
) -> Path:
    """Write `hierarchy.parquet` to `output_directory`, and return its path.

    Supports come from `resamples` bootstrap resamples, of spatial blocks if the sample `locations` is autocorrelated.
    """
    counts = read_contingency_table(crosstab_path)
    autocorrelation = read_autocorrelation(counts, locations)
    with threadpool_limits(1):
        columns = build_hierarchy_columns(
            counts, _read_points(embedding_path), resamples=resamples, seed=seed, autocorrelation=autocorrelation
        )
    return write_parquet(output_directory, HIERARCHY, columns)


def _index_pairs(counts: ContingencyTable, pairs: Pairs) -> Array:
    """Return the `pairs` whose classes are both in `counts`, as an (n, 2) array of class indices."""
    class_indices = {
        key: class_index for class_index, key in enumerate(zip(_get_side_names(counts), counts.codes, strict=True))
    }
    rows = np.array(
        [
            [class_indices.get(("source", source), -1), class_indices.get(("target", target), -1)]
            for source, target in sorted(pairs)
        ],
        np.intp,
    )
    known_pairs: Array = rows[(rows >= 0).all(axis=1)] if len(rows) else grouping.NO_PAIRS
    return known_pairs


def _build_class_columns(
    counts: ContingencyTable, labels: Labels, groups: Array, points: list[Array]
) -> dict[str, Any]:
    class_labels = [
        labels.get(side, {}).get(code, {}) for side, code in zip(_get_side_names(counts), counts.codes, strict=True)
    ]
    english_labels = [entry.get("label_en") for entry in class_labels]
    width = min(max(map(len, points)), MAX_STORED_DIMENSIONS)
    padded = np.zeros((counts.class_count, width))
    for row, point in zip(padded, points, strict=True):
        row[: len(point)] = point[:width]
    roots = ClassGraph(counts).roots
    return {
        "side": _get_side_names(counts),
        "code": counts.codes,
        "label": [entry.get("label") or code for entry, code in zip(class_labels, counts.codes, strict=True)],
        **({"label_en": english_labels} if any(english_labels) else {}),
        "weight": counts.totals,
        "group": [index + 1 if index >= 0 else None for index in groups.tolist()],
        "embedding": _to_list_array(list(padded)),
        "part": np.argsort(np.argsort(-sum_by_key(roots, counts.totals, counts.class_count), kind="stable"))[roots] + 1,
        "parcels": counts.sum_by_class(counts.parcels),
    }


def _write_group_table(
    output_directory: Path, counts: ContingencyTable, groups: Array, supports: dict[str, Array]
) -> None:
    weight = grouping.sum_within_groups(counts, groups)
    margin_totals = sum_by_key(groups + 1, counts.totals, len(weight) + 1)[1:]
    columns = {
        "group": np.arange(1, len(weight) + 1),
        **build_member_columns(counts, *grouping.to_group_slices(groups)),
        "f_measure": np.round(2 * weight / margin_totals, 12),
        "weight": weight,
    }
    write_parquet(output_directory, GROUPS, columns | supports)


def _write_crosswalk(output_directory: Path, classes: dict[str, Any], pairs: dict[str, Array]) -> None:
    name_columns = {
        f"{side}{suffix}": [classes[column][class_index] for class_index in pairs[side].tolist()]
        for side in ("source", "target")
        for suffix, column in (("", "code"), ("_label", "label"))
    }
    write_parquet(
        output_directory,
        CROSSWALK,
        {**pairs, **name_columns, "group": pairs["group"] + 1, "relation": pairs["relation"].tolist()},
    )


def write_groups(
    crosstab_path: Path,
    embedding_path: Path,
    output_directory: Path,
    *,
    locations: Path | None = None,
    labels: Labels | None = None,
    pins: Pairs = (),
    forbids: Pairs = (),
    f_threshold: float = 0.7,
    resamples: int = 100,
    seed: int = 0,
) -> dict[str, Any]:
    """Write `groups.parquet`, `classes.parquet` and `crosswalk.parquet`, and return the summary's `evidence`.

    `pins` and `forbids` are (source code, target code) overrides. `f_threshold` selects `merges_at_threshold`.
    `locations`, `resamples` and `seed` are as in `write_hierarchy`.
    """
    counts, points = read_contingency_table(crosstab_path), _read_points(embedding_path)
    autocorrelation = read_autocorrelation(counts, locations)
    pinned, forbidden = _index_pairs(counts, pins), _index_pairs(counts, forbids)
    with threadpool_limits(1):
        assignment = grouping.fit_groups(counts, forbidden, autocorrelation)
        groups = grouping.sort_groups_by_weight(counts, grouping.apply_pins(assignment.groups, pinned))
        supports, class_support = grouping.estimate_support(
            counts,
            assignment,
            groups,
            pins=pinned,
            forbids=forbidden,
            resamples=resamples,
            seed=seed,
            autocorrelation=autocorrelation,
        )
    has_groups = assignment.status == "learnt"
    classes = _build_class_columns(counts, labels or {}, groups, points) | {"support": class_support}
    pairs = compute_crosswalk_pairs(counts, groups, pins=pinned, forbids=forbidden, has_groups=has_groups)
    write_parquet(output_directory, CLASSES, classes)
    _write_group_table(output_directory, counts, groups, supports)
    _write_crosswalk(output_directory, classes, pairs)

    measures = (
        compute_agreement(counts, groups)
        | compute_v_measure(counts)
        | {"in_crosswalk": pairs["weight"].sum() / counts.total}
    )
    return {
        "has_groups": has_groups,
        "verdict": assignment.status,
        "effective_sample_size": round(autocorrelation.effective_size, 1) if autocorrelation else None,
        "groups": int(groups.max()) + 1,
        **{name: round(float(value), 12) for name, value in measures.items()},
        "errors": ("neighbours" if assignment.model.neighbour_share else "independent") if has_groups else None,
        "parts": int(classes["part"].max()),
        "merges_at_threshold": [
            merge + 1 for merge in find_minimal_matches(counts, build_hierarchy(counts, points), f_threshold)
        ],
    }
