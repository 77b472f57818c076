"""A connected component of the bipartite class graph, as the eigensolvers take it."""

from dataclasses import dataclass

from parcelwalk.match.correspondence.contingency import Array


@dataclass(frozen=True)
class Component:
    """A connected component with at least two classes on each side.

    `classes` has its class indices, sources first. `rows` and `columns` index its own sources and targets, per cell.
    """

    classes: Array
    source_count: int
    rows: Array
    columns: Array
    similarity: Array

    @property
    def shape(self) -> tuple[int, int]:
        """(source count, target count)."""
        return self.source_count, len(self.classes) - self.source_count

    @property
    def dimension_count(self) -> int:
        """The embedding dimension, k = ⌈log₂ min(source count, target count)⌉."""
        return (min(self.shape) - 1).bit_length()
