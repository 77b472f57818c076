"""Integer encoding of classes and region values, and the spatial blocks for cross-validation."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.classify.engine.arrays import Array, count_pairs
from parcelwalk.classify.engine.hyperparameters import MAX_CLASSES
from parcelwalk.errors import InputError, format_names

BLOCKS_PER_AXIS = 8
BLOCK_COUNT = BLOCKS_PER_AXIS**2


def sort_categories(texts: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct `texts` in natural sort order.

    >>> sort_categories(["10", "9", "b", "9"])
    ('9', '10', 'b')
    """
    return tuple(sorted(set(texts), key=lambda text: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text)))


def encode_categories(texts: pa.Array | pa.ChunkedArray, categories: Sequence[str], missing_code: int) -> Array:
    """Return the index in `categories` of each of `texts`, or `missing_code` if it is null or absent."""
    return np.asarray(pc.index_in(texts, pa.array(categories, pa.string())).fill_null(missing_code), np.int32)


def factorize_texts(texts: pa.Array | pa.ChunkedArray) -> tuple[tuple[str, ...], Array]:
    """Return the sorted categories of `texts`, and each text's index among them (−1 for null)."""
    categories = sort_categories(texts.unique().drop_null().to_pylist())
    return categories, encode_categories(texts, categories, -1)


class UntrainableDataError(InputError):
    """No classifier can be trained on the labels or features. A refresh skips the stage; a command fails."""


def validate_classes(classes: Sequence[str], class_counts: Array, message_prefix: str) -> None:
    """Raise `UntrainableDataError` if `classes` has too few or too many entries, or none has two samples.

    `class_counts` is the sample count of each class. `message_prefix` names the input and ends with a verb.
    """
    if len(classes) < 2:
        description = f"only one class ({classes[0]})" if classes else "no class"
        raise UntrainableDataError(
            f"{message_prefix} {description}, and a classifier needs two. Add labels of another class."
        )
    if len(classes) > MAX_CLASSES:
        raise UntrainableDataError(
            f"{message_prefix} {len(classes):,} classes ({format_names(classes, 5)}), "
            f"and at most {MAX_CLASSES} are supported. Pass a column with fewer classes as --label-class."
        )
    if class_counts.max() < 2:
        raise UntrainableDataError(f"{message_prefix} only one sample of each class. Add more labels.")


def _assign_quantile_bins(values: Array) -> Array:
    """Return each value's bin among `BLOCKS_PER_AXIS` quantile bins. Equal values get the same bin."""
    sorted_sample = np.sort(values[:: len(values) // 100_000 + 1])
    edges = (
        sorted_sample[np.arange(1, BLOCKS_PER_AXIS) * len(sorted_sample) // BLOCKS_PER_AXIS] if len(values) else values
    )
    return np.searchsorted(edges, values, side="right")


def assign_spatial_blocks(x: Array, y: Array) -> Array:
    """Return each point's block, among up to `BLOCK_COUNT` rectangles with about equal point counts."""
    strips, blocks = _assign_quantile_bins(x), np.zeros(len(x), np.int64)
    for strip in range(BLOCKS_PER_AXIS):
        strip_indices = np.flatnonzero(strips == strip)
        blocks[strip_indices] = strip * BLOCKS_PER_AXIS + _assign_quantile_bins(y[strip_indices])
    return blocks


def split_single_block_classes(blocks: Array, labels: Array, positions: Array) -> list[int]:
    """Split each class that lies in a single block, which cross-validation could otherwise never test.

    The half of its rows with the higher `positions` gets a new block, and `blocks` is modified in place. Rows with a
    negative label are ignored. Returns the labels of the classes that were split.
    """
    class_block_counts = count_pairs(labels + 1, blocks, (int(labels.max()) + 2, BLOCK_COUNT))[1:]
    single_block_labels = np.flatnonzero(((class_block_counts > 0).sum(1) == 1) & (class_block_counts.sum(1) > 1))
    for label in single_block_labels:
        rows = np.flatnonzero(labels == label)
        blocks[rows[np.argsort(positions[rows], kind="stable")[len(rows) // 2 :]]] = BLOCK_COUNT + label
    return list(single_block_labels.tolist())
