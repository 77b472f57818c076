"""A sparse contingency table, or bipartite class graph, in a canonical order that is independent of row order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from parcelwalk.core.records import MAX_CLASS_COUNT
from parcelwalk.errors import InputError

type Array = NDArray[Any]

MIN_COMPILED_CELLS = 50_000
"""From this cell count, the speed of `kernels` outweighs the time to load it."""
SLIVER_PARCEL_THRESHOLD = 0.25
"""A pair with positive weight and fewer parcels than this consists only of slivers."""
_CELL_FIELDS = ("source", "target", "weight", "parcels")


@dataclass(frozen=True)
class ContingencyTable:
    """A contingency table in coordinate format: `source`, `target`, `weight` and `parcels` have one item per cell.

    Both sides share one index space: the sources by descending weight, then the targets.

    An instance may be a batch of `replicate_count` replicates (resamples) of one table, so that one NumPy call
    processes all. The class indices of replicate r are offset by `r * len(codes)`. Each replicate numbers its groups
    from 0.
    """

    codes: tuple[str, ...]
    source_count: int
    """The number of source classes in one replicate."""
    source: Array
    target: Array
    weight: Array
    parcels: Array
    """The sample size of each cell; 0 for slivers."""
    replicate_count: int = 1

    @property
    def class_count(self) -> int:
        """The number of classes, summed over all replicates."""
        return len(self.codes) * self.replicate_count

    @property
    def is_large(self) -> bool:
        """Whether the table is processed by the compiled kernels."""
        return len(self.weight) >= MIN_COMPILED_CELLS

    @cached_property
    def is_source(self) -> Array:
        """For each class, whether it is a source class."""
        return np.tile(np.arange(len(self.codes)) < self.source_count, self.replicate_count)

    @cached_property
    def class_replicates(self) -> Array:
        """For each class, the index of its replicate."""
        return np.arange(self.replicate_count).repeat(len(self.codes))

    @cached_property
    def totals(self) -> Array:
        """The total weight of each class."""
        return self.sum_by_class(self.weight)

    @cached_property
    def total(self) -> float:
        """The total weight of the table."""
        return float(self.weight.sum())

    @cached_property
    def shares(self) -> Array:
        """Each class's share of the weight of its replicate."""
        shares: Array = self.totals / np.maximum(self.sum_by_replicate(self.totals) / 2, 1e-300)[self.class_replicates]
        return shares

    def sum_by_replicate(self, values: Array) -> Array:
        """Sum the per-class `values` within each replicate."""
        replicate_totals: Array = values.reshape(self.replicate_count, -1).sum(axis=1)
        return replicate_totals

    def offset_groups(self, groups: Array) -> Array:
        """Offset the per-class `groups` so that they are unique across replicates. −1 (no group) is preserved."""
        return np.where(groups >= 0, groups + self.class_replicates * len(self.codes), -1)

    def sum_by_class(self, values: Array) -> Array:
        """Sum the per-cell `values` into both the source and the target class of each cell."""
        if not self.is_large:
            return sum_by_key(self.source, values, self.class_count) + sum_by_key(self.target, values, self.class_count)
        from parcelwalk.match.correspondence.kernels import accumulate_class_totals

        accumulate_class_totals(self.source, self.target, values, totals := np.zeros(self.class_count))
        return totals

    def sum_blocks(self, rows: Array, columns: Array, shape: tuple[int, int]) -> Array:
        """Return a matrix of `shape` with each cell's weight added at `[rows[source], columns[target]]`.

        An index of −1 excludes a class. `rows` may have shape (layers, classes), to add each cell once per layer.
        """
        layers = np.atleast_2d(rows)
        if not self.is_large:
            width = shape[1] + 1
            keys = ((layers + 1) * width).take(self.source, axis=1) + (columns + 1)[self.target]
            block_totals = sum_by_key(keys.ravel(), np.tile(self.weight, len(layers)), (shape[0] + 1) * width)
            return block_totals.reshape(-1, width)[1:, 1:].copy()
        from parcelwalk.match.correspondence.kernels import accumulate_blocks

        blocks = np.zeros(shape)
        for layer in layers:
            accumulate_blocks(self.source, self.target, self.weight, layer, columns, blocks)
        return blocks

    def filter_within_groups(self, groups: Array) -> Self:
        """Return the cells whose source and target are in the same group. −1 in `groups` means no group."""
        if not self.is_large:
            source_groups = groups[self.source]
            return self.filter_cells((source_groups == groups[self.target]) & (source_groups >= 0))
        from parcelwalk.match.correspondence.kernels import mark_within_group_cells

        mark_within_group_cells(self.source, self.target, groups, is_inner := np.empty(len(self.weight), bool))
        return self.filter_cells(is_inner)

    def swap_sides(self) -> Self:
        """Return the transposed table. Class indices are unchanged."""
        return replace(self, source=self.target, target=self.source)

    def filter_cells(self, keep_mask: Array) -> Self:
        """Return the cells selected by `keep_mask`. Class indices are unchanged."""
        if keep_mask.all():
            return self
        selected = np.flatnonzero(keep_mask)
        return replace(self, **{name: getattr(self, name)[selected] for name in _CELL_FIELDS})

    def filter_replicates(self, keep_mask: Array) -> Self:
        """Return the replicates selected by `keep_mask`, as a new batch."""
        if keep_mask.all():
            return self
        selected = self.filter_cells(keep_mask[self.class_replicates][self.source])
        offsets = (np.cumsum(~keep_mask) * len(self.codes))[self.class_replicates][selected.source]
        return replace(
            selected,
            source=selected.source - offsets,
            target=selected.target - offsets,
            replicate_count=int(keep_mask.sum()),
        )

    def is_in_pairs(self, pairs: Array) -> Array:
        """Return, for each cell, whether it is in `pairs`, an (n, 2) array of source and target indices."""
        size = len(self.codes)
        return np.isin(self.source % size * size + self.target % size, pairs[:, 0] * size + pairs[:, 1])


def stack_replicates(tables: Sequence[ContingencyTable]) -> ContingencyTable:
    """Combine `tables`, which are replicates of one table, into a batch."""
    if len(tables) == 1:
        return tables[0]
    cells = (np.concatenate([getattr(table, name) for table in tables]) for name in _CELL_FIELDS)
    source, target, weight, parcels = cells
    offsets = np.repeat(np.arange(len(tables)) * tables[0].class_count, [len(table.weight) for table in tables])
    return ContingencyTable(
        tables[0].codes, tables[0].source_count, source + offsets, target + offsets, weight, parcels, len(tables)
    )


def sum_by_key(keys: Array, values: Array, size: int) -> Array:
    """Return the sum of `values` for each key in `range(size)`."""
    return np.bincount(keys, values, size).astype(float, copy=False)


def _argsort_unique(keys: Array, size: int) -> Array:
    """Return the argsort of the distinct `keys` in `range(size)`, by counting sort if they are dense."""
    if len(keys) < size // 8:
        return np.argsort(keys)
    indices = np.full(size, -1, np.int32)
    indices[keys] = np.arange(len(keys), dtype=np.int32)
    return indices[indices >= 0].astype(np.intp)


def from_cells(
    sources: list[str], targets: list[str], rows: Array, columns: Array, weight: Array, parcels: Array
) -> ContingencyTable:
    """Build a table from per-cell arrays. `rows` and `columns` index `sources` and `targets`, with no duplicate
    pair.
    """
    for side, codes in (("source", sources), ("target", targets)):
        if len(codes) > MAX_CLASS_COUNT:
            raise InputError(
                f"The {side} has {len(codes):,} classes, and the limit is {MAX_CLASS_COUNT:,}. "
                f"Check that --{side}-class names a column of classes, and not one of ids or measurements."
            )
    sorted_codes: list[str] = []
    class_indices = []
    for codes, code_indices in ((sources, rows), (targets, columns)):
        totals = (
            sum_by_key(code_indices, weight, len(codes)).astype(np.float32).tolist()
        )  # float32 hides summation order
        order = sorted(range(len(codes)), key=lambda index: (-totals[index], codes[index]))
        class_indices.append(np.argsort(order)[code_indices] + len(sorted_codes))
        sorted_codes += [codes[index] for index in order]
    cells = _argsort_unique(
        class_indices[0] * len(targets) + class_indices[1] - len(sources), len(sources) * len(targets)
    )
    is_sliver = (parcels < SLIVER_PARCEL_THRESHOLD) & (parcels != weight)
    sample_sizes = np.where(is_sliver, 0.0, parcels)
    # uint32 indices are the fastest in the compiled kernels.
    source, target = (
        indices[cells].astype(np.uint32 if len(cells) >= MIN_COMPILED_CELLS else np.intp) for indices in class_indices
    )
    return ContingencyTable(tuple(sorted_codes), len(sources), source, target, weight[cells], sample_sizes[cells])


def read_contingency_table(crosstab_path: Path) -> ContingencyTable:
    """Read the cells with positive weight from the `crosstab.parquet` at `crosstab_path`."""
    with pq.ParquetFile(crosstab_path) as file:
        table = file.read()
    table = table.filter(pc.greater(table["weight"], 0))
    if not table.num_rows:
        raise InputError("No class pair has a positive weight. Check the class columns and the weight column.")
    source, target = (
        table[side].cast(pa.string()).combine_chunks().dictionary_encode() for side in ("source", "target")
    )
    return from_cells(
        source.dictionary.to_pylist(),
        target.dictionary.to_pylist(),
        *(column.to_numpy() for column in (source.indices, target.indices, table["weight"], table["parcels"])),
    )


@lru_cache(maxsize=4)
def get_class_hashes(class_count: int) -> Array:
    """Return a fixed random 64-bit hash per class. Their sum identifies a set, with collision probability 2⁻⁶⁴."""
    return np.random.default_rng(0).integers(1, 2**64, class_count, np.uint64)


def find_components(node_count: int, first: Array, second: Array) -> Array:
    """Return the lowest node of each node's connected component, in the graph with edges (`first[i]`, `second[i]`)."""
    roots = np.arange(node_count)
    if len(first) >= MIN_COMPILED_CELLS:
        from parcelwalk.match.correspondence.kernels import union_components

        union_components(first, second, roots)
        return roots
    while len(first):
        sample = slice(None, None, max(1, len(first) // (8 * node_count)))  # a sample connects most of a dense graph
        np.minimum.at(roots, np.maximum(first[sample], second[sample]), np.minimum(first[sample], second[sample]))
        while not np.array_equal(grandparents := roots[roots], roots):
            roots = grandparents
        first, second = roots[first], roots[second]
        is_crossing = first != second
        first, second = first[is_crossing], second[is_crossing]
    return roots
