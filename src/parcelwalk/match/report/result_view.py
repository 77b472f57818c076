"""A read-only view of a result directory, with the display names and units of its report."""

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from parcelwalk.core.formatting import format_weight
from parcelwalk.core.options import SIDES
from parcelwalk.io.write.tables import read_json

type Array = NDArray[Any]

PAIR_HEADINGS = {"source_name": "Source class", "target_name": "Target class"}

_MAX_NAME_LENGTH = 32
_LABEL_SEPARATOR = " · "


class ResultView:
    """The summary, checks and classes of a result directory.

    A class index is a position in `classes`, which has the classes with positive weight, by group and descending
    weight.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.summary: dict[str, Any] = read_json(directory / "summary.json")
        self.evidence: dict[str, Any] = self.summary["evidence"]
        self.checks = read_json(directory / "checks.json")["checks"] if (directory / "checks.json").exists() else []
        weighted_classes = (row for row in self.read_table("classes").to_pylist() if row["weight"] > 0)
        self.classes = sorted(weighted_classes, key=lambda row: (row["group"] or np.inf, -row["weight"]))
        self.class_indices = {(row["side"], row["code"]): class_index for class_index, row in enumerate(self.classes)}
        self.weights = np.array([row["weight"] for row in self.classes])
        self.groups: list[int | None] = [row["group"] for row in self.classes]
        self.is_source = np.array([row["side"] == "source" for row in self.classes])

    def has_table(self, name: str) -> bool:
        """Return whether the directory has the table `name`."""
        return (self.directory / f"{name}.parquet").exists()

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        """Read `columns` (default: all) of the table `name`."""
        with pq.ParquetFile(self.directory / f"{name}.parquet") as file:
            return file.read(columns)

    @cached_property
    def cells(self) -> tuple[Array, Array, Array]:
        """The source class index, target class index and weight of each cross-tabulation cell."""
        crosstab, indices_by_side = self.read_table("crosstab"), []
        for side in SIDES:
            side_indices = self.get_side_indices(side)
            codes = pa.array([self.classes[class_index]["code"] for class_index in side_indices], pa.string())
            indices_by_side.append(side_indices[pc.index_in(crosstab[side], codes).to_numpy()])
        return indices_by_side[0], indices_by_side[1], crosstab["weight"].to_numpy()

    def get_side_indices(self, side: str, max_count: int | None = None) -> Array:
        """Return the ascending class indices of `side`, limited to the `max_count` classes with the largest weight."""
        side_indices = np.flatnonzero(self.is_source == (side == "source"))
        return np.sort(side_indices[np.argsort(-self.weights[side_indices], kind="stable")[:max_count]])

    def aggregate_weights(self, source_sets: list[Array], target_sets: list[Array]) -> Array:
        """Return the matrix of total weights between `source_sets` and `target_sets`, which are arrays of class
        indices.
        """
        set_indices = np.where(self.is_source, len(source_sets), len(target_sets))
        for sets in (source_sets, target_sets):
            for set_index, classes in enumerate(sets):
                set_indices[classes] = set_index
        source, target, weight = self.cells
        shape = len(source_sets) + 1, len(target_sets) + 1
        sums = np.bincount(set_indices[source] * shape[1] + set_indices[target], weight, shape[0] * shape[1])
        return sums.reshape(shape)[:-1, :-1]

    @cached_property
    def names(self) -> list[str]:
        """Each class's code and label."""
        return [_format_name(row["code"], row["label"]) for row in self.classes]

    @cached_property
    def short_names(self) -> list[str]:
        """`names`, truncated to fit an axis, and unique within a side."""
        name_counts, short_names = Counter[tuple[bool, str]](), []
        for name, is_source in zip(self.names, self.is_source.tolist(), strict=True):
            short_name = " ".join(name.split())
            short_name = (
                short_name
                if len(short_name) <= _MAX_NAME_LENGTH
                else f"{short_name[: _MAX_NAME_LENGTH - 9]}…{short_name[-8:]}"
            )
            name_counts[is_source, short_name] += 1
            short_names.append(
                short_name
                if name_counts[is_source, short_name] == 1
                else f"{short_name} ({name_counts[is_source, short_name]})"
            )
        return short_names

    def get_class_name(self, side: str, code: str) -> str:
        """Return the display name of the class `code` of `side`, or `code` if the class has no weight."""
        return self.names[self.class_indices[side, code]] if (side, code) in self.class_indices else code

    def add_name_columns(self, table: pa.Table) -> pa.Table:
        """Return the class-pair `table` with the display columns `source_name` and `target_name` appended."""
        for side in SIDES:
            code, label = table[side], table[f"{side}_label"]
            name = pc.if_else(pc.equal(code, label), code, pc.binary_join_element_wise(code, label, _LABEL_SEPARATOR))
            table = table.append_column(f"{side}_name", name)
        return table

    @property
    def unit(self) -> str:
        """The display name of the weight unit."""
        return {"count": "parcels", "m2": "m²"}.get(self.summary["unit"], str(self.summary["unit"]))

    @property
    def sample_unit(self) -> str:
        """The display name of the unit of the sample size."""
        return "patches" if all(self.summary[side]["kind"] == "raster" for side in SIDES) else "parcels"

    @property
    def has_agreement(self) -> bool:
        """Whether rules, groups or overrides judged the pairs. If not, an empty worklist does not mean agreement."""
        totals = self.summary.get("mismatches")
        return bool(totals and (totals["expect"] or totals["pairs"] or self.evidence["has_groups"]))

    @property
    def weight_heading(self) -> str:
        """The heading of a column of weights."""
        return {"parcels": "Parcels", "m²": "Area, m²"}.get(self.unit, self.unit)

    def format_weight(self, value: float) -> str:
        """Format the weight `value` with its unit."""
        return format_weight(value, self.summary["unit"])


def _format_name(code: str, label: str) -> str:
    return code if label == code else f"{code}{_LABEL_SEPARATOR}{label}"


def build_update_menus(button_updates: dict[str, list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Return Plotly's `updatemenus`: a row of buttons, or an empty list for fewer than two.

    `button_updates` maps each button's label to its trace update and, optionally, its layout update.
    """
    buttons = [{"label": label, "method": "update", "args": changes} for label, changes in button_updates.items()]
    style = {"type": "buttons", "direction": "right", "bordercolor": "#c5ced4", "pad": {"b": 8}}
    return [{**style, "x": 0, "xanchor": "left", "y": 1, "yanchor": "bottom", "buttons": buttons}] * (
        len(button_updates) > 1
    )


def round_significant(values: Array, digits: int = 4) -> list[float]:
    """Round `values` to `digits` significant digits, to reduce the page size."""
    return [float(f"{value:.{digits}g}") for value in values.tolist()]
