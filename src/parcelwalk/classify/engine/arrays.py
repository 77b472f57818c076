"""Array types whose dtype is restored when a model is loaded from JSON, and two helpers for count tables."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class _DtypeValidator:
    """A pydantic annotation that converts a JSON list to an array of `dtype`."""

    dtype: str

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(lambda values: np.asarray(values, self.dtype))


type Array = NDArray[Any]
type Float32Array = Annotated[Array, _DtypeValidator("float32")]
type Float64Array = Annotated[Array, _DtypeValidator("float64")]
type Int64Array = Annotated[Array, _DtypeValidator("int64")]


def count_pairs(rows: Array, columns: Array, shape: tuple[int, int], weights: Array | None = None) -> Array:
    """Return a table of `shape` with the count, or the sum of `weights`, of each index pair in `rows` and `columns`.

    >>> count_pairs(np.array([0, 0, 1]), np.array([1, 1, 0]), (2, 2)).tolist()
    [[0, 2], [1, 0]]
    """
    return np.bincount(rows.astype(np.int64) * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape)


def normalize_rows(counts: Array) -> Array:
    """Divide each row of `counts` by its sum. A row of zeros is unchanged."""
    proportions: Array = counts / np.maximum(counts.sum(-1, keepdims=True), 1e-300)
    return proportions
