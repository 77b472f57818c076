"""Test labels that are a stratified random sample, and the accuracy that they estimate for the whole map."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import shapely

from parcelwalk.classify.engine.accuracy import Accuracy, compute_accuracy
from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.images.layers import CategoricalLayer, VectorLayer
from parcelwalk.classify.options import ClassifyOptions
from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.geometry.grid import RasterGrid
from parcelwalk.io.read.loading import read_table
from parcelwalk.io.read.rasters import is_raster
from parcelwalk.quality.survey.measures import estimate_class_measures, to_estimates_table
from parcelwalk.quality.survey.strata import StratifiedSample, find_strata_file, index_strata, read_strata


@dataclass(frozen=True)
class StratifiedLabels:
    """Test points with their strata. `layer` has one value for each pair of a stratum and a label."""

    layer: CategoricalLayer
    strata: pa.Table

    def estimate_accuracy(
        self, confusion_matrix: Array, labels: list[str], classes: tuple[str, ...], notes: list[str]
    ) -> Accuracy | None:
        """Return the design-based accuracy, or None if a stratum has no usable point. Append warnings to `notes`.

        The rows of `confusion_matrix` are the values of `layer`, spelt as `labels`, and its columns are `classes`.
        """
        label_count = len(labels) // self.strata.num_rows
        cells = np.repeat(np.arange(confusion_matrix.size), confusion_matrix.ravel())
        rows, class_indices = np.divmod(cells, len(classes))
        sample = StratifiedSample(self.strata, rows // label_count, np.ones(len(rows), bool))
        notes += sample.format_warnings()
        if not sample.design.observed_counts.all():
            notes.append("The accuracy was not estimated. Label points in every stratum.")
            return None
        mapped, reference = np.array(classes, object)[class_indices], np.array(labels, object)[rows]
        measures = estimate_class_measures(sample, mapped, reference)
        weighted_counts = np.zeros((label_count, len(classes)))
        weights = sample.design.weights * len(rows) / sample.design.weights.sum()
        np.add.at(weighted_counts, (rows % label_count, class_indices), weights)
        accuracy = compute_accuracy(weighted_counts, labels[:label_count], classes, "test")
        overall = measures["overall_accuracy", None]
        return replace(
            accuracy,
            summary=accuracy.summary | {"interval": [float(overall.lower), float(overall.upper)]},
            classes=accuracy.classes | {"support": [(reference == name).sum() for name in accuracy.classes["label"]]},
            estimates=to_estimates_table(measures),
        )


def open_stratified_labels(
    options: ClassifyOptions, label_column: str | None, grid: RasterGrid
) -> StratifiedLabels | None:
    """Return `options.test` with its strata, or None if it has none.

    The labels are in `reference_class`, as in the output of `sample`, or else in `label_column`.
    """
    if options.test is None or (options.strata is None and is_raster(options.test)):
        return None
    if is_raster(options.test):
        raise InputError("--strata needs points with a stratum column as --test, and not a raster.")
    strata_source = find_strata_file(options.test) if options.strata is None else options.strata
    read_test_table = partial(read_table, options.test, layer=options.test_layer, encoding=options.encoding)
    if strata_source is None:
        if "stratum" in (preview := read_test_table(optional=["stratum"], limit=1)).table.column_names:
            log.warning(
                "%s has a stratum column, and no strata table, so every point counts equally. If it is a stratified "
                "sample, the accuracy is biased: pass --strata.",
                preview.name,
            )
        return None
    loaded = read_test_table(optional=["reference_class"], geometry=True, crs=options.crs)
    has_reference = "reference_class" in loaded.table.column_names
    column = loaded.resolve_column("reference_class" if has_reference else label_column or "reference_class")
    layer = VectorLayer(loaded, column, grid, options.crs)
    if not layer.values:
        raise InputError(f"{loaded.name}: {column} is blank in every row. Fill in the true classes.")
    if (shapely.get_num_coordinates(layer.geometries.geometries) > 1).any():
        raise InputError(f"{loaded.name}: --strata needs one point per row, and some rows have lines or polygons.")
    # The table's map_class describes the map that was sampled, which need not be this one.
    strata = read_strata(strata_source)
    strata = strata.select([name for name in strata.column_names if name != "map_class"])
    stratum_indices = index_strata(strata, loaded.table[loaded.resolve_column("stratum")], loaded.name)
    layer.codes = np.where(layer.codes < 0, layer.codes, stratum_indices * len(layer.values) + layer.codes)
    layer.codes, layer.values = layer.codes.astype(np.int32), layer.values * strata.num_rows
    return StratifiedLabels(layer, strata)
