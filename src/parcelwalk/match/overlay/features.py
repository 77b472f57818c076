"""The features of one side of an overlay query, deduplicated into distinct geometries."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from parcelwalk.geometry.arrays import Array, FloatArray, IntArray


@dataclass(frozen=True)
class Features:
    """Features grouped by `geometry_hash`, so that identical ones are intersected once. `len` counts the geometries.

    `table` has `geometry_hash, row, class, size, perimeter_m`, a `density` (weight per m² or point) and an
    `observation_size` (the m² or points that count as one observation). Each class of a raster is a feature with
    infinite
    size and a null row.
    """

    table: pa.Table
    representative_rows: IntArray
    """The index in `table` of each geometry's first feature."""
    geometry_indices: IntArray
    """The geometry index of each feature."""

    @classmethod
    def from_table(cls, table: pa.Table, order: IntArray | None = None) -> Features:
        """Group the rows of `table`. Geometries are numbered by their first occurrence in the permutation `order`."""
        order = np.arange(len(table)) if order is None else order
        hashes = table["geometry_hash"].to_numpy()[order]
        first_positions = ordered_indices = np.arange(len(order))
        if not np.diff(np.sort(hashes)).all():
            _, unique_positions, inverse = np.unique(hashes, return_index=True, return_inverse=True)
            first_positions = np.sort(unique_positions)
            ordered_indices = np.searchsorted(first_positions, unique_positions)[inverse]
        geometry_indices = np.empty_like(order)
        geometry_indices[order] = ordered_indices
        return cls(table, order[first_positions], geometry_indices)

    def __len__(self) -> int:
        return len(self.representative_rows)

    @property
    def has_values(self) -> bool:
        """True if this side has the weight column."""
        return "value" in self.table.column_names

    @property
    def copies(self) -> FloatArray:
        """The number of identical features per geometry."""
        return np.bincount(self.geometry_indices, minlength=len(self)).astype(float)

    def add_weight_columns(self, has_points: bool) -> Features:
        """Return a copy with `density` and `observation_size`, which is 1 if the overlay `has_points`.

        Identical features divide their area. A value is divided only among the classes of its own row.
        """
        sizes, ones = self.table["size"].to_numpy(), np.ones(len(self.table))
        densities = ones
        if self.has_values:
            _, row_indices, class_counts = np.unique(
                self.table["row"].to_numpy(), return_inverse=True, return_counts=True
            )
            densities = (
                self.table["value"].to_numpy() / sizes * self.copies[self.geometry_indices] / class_counts[row_indices]
            )
        table = self.table.append_column("density", pa.array(densities))
        return replace(self, table=table.append_column("observation_size", pa.array(ones if has_points else sizes)))

    def get_geometry_values(self, column: str) -> Array:
        """Return one value per geometry of `column`, in which identical features must be equal."""
        values: Array = self.table[column].to_numpy()[self.representative_rows]
        return values
