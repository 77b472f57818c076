"""Classify imagery: train or load a model, label every pixel, and measure the result."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from parcelwalk.classify.engine.accuracy import Accuracy, compute_accuracy
from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.engine.novelty import Envelope, Novelty
from parcelwalk.classify.fitting import fit_models
from parcelwalk.classify.images import geotiff, previews
from parcelwalk.classify.images.imagery import Scene, open_scene, sample_valid_pixels
from parcelwalk.classify.images.layers import CategoricalLayer, apply_mask, open_labels
from parcelwalk.classify.images.mapping import (
    MapStatistics,
    SceneClassifier,
    compare_with_test_labels,
    write_temporary_maps,
)
from parcelwalk.classify.images.pixels import sample_scene
from parcelwalk.classify.images.regions import RegionLayers
from parcelwalk.classify.images.stratified_labels import StratifiedLabels, open_stratified_labels
from parcelwalk.classify.model import Model, read_model
from parcelwalk.classify.options import ClassifyOptions
from parcelwalk.classify.outputs import add_induced_rules, write_model
from parcelwalk.classify.report import ScenePreviews, write_report
from parcelwalk.core.formatting import format_number
from parcelwalk.core.progress import log_step
from parcelwalk.errors import InputError, format_names
from parcelwalk.geometry.grid import RasterGrid
from parcelwalk.io.read.codes import normalize_codes
from parcelwalk.io.read.spellings import match_spellings
from parcelwalk.io.write.tables import write_json, write_parquet
from parcelwalk.schemas.classify import LEGEND, TRIALS

_MAP_NAMES = ("landuse", "clusters")
_MAX_PIXEL_SIZE_RATIO = 1.4


@dataclass
class _SceneJob:
    """The inputs of one `classify_scene` call, and the results that its steps accumulate."""

    scene: Scene
    options: ClassifyOptions
    region_layers: RegionLayers
    output_directory: Path
    summary: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    training_layer: CategoricalLayer | None = None
    stratified_labels: StratifiedLabels | None = None
    baseline: Model | None = None
    accuracy: Accuracy | None = None

    def open_label_layer(self, source: Any, column: str | None, layer: str | None) -> CategoricalLayer:
        return open_labels(
            source, column, self.scene, layer=layer, crs=self.options.crs, encoding=self.options.encoding
        )

    def create_classifier(self, model: Model) -> SceneClassifier:
        return SceneClassifier(
            self.scene, model.som, model.rule_set, model.recipe, self.region_layers.create_readers(model.rule_set)
        )


def classify_scene(image_paths: Sequence[str | Path], options: ClassifyOptions, output_directory: Path) -> None:
    """Classify the scene at `image_paths` according to `options`, and write all result files to `output_directory`."""
    if options.labels is None and options.model is None:
        raise InputError(f"{Path(image_paths[0]).name}: there is no training data. Pass --labels, or a saved --model.")
    with open_scene(image_paths) as scene:
        with log_step("Reading the inputs"):
            apply_mask(scene, options.mask, options.mask_values)
            job = _SceneJob(scene, options, RegionLayers(scene, options.dem, options.region), output_directory)
            if finer_rasters := [raster.name for raster in scene.rasters if raster.is_finer]:
                job.notes.append(
                    f"The map has the coarse grid of {scene.name}. For a finer, name {finer_rasters[0]} first."
                )
            saved_model = _load_model(job) if options.model is not None else None
            column = options.label_class or (saved_model.label_class if saved_model else None)
            job.stratified_labels = open_stratified_labels(options, column, scene.grid)
            test_layer = job.stratified_labels.layer if job.stratified_labels else None
            if test_layer is None and options.test is not None:
                test_layer = job.open_label_layer(options.test, column, options.test_layer)
        with scene.prefetch_in_background():
            model = saved_model or _train_model(job)
        with log_step("Labelling the pixels"):
            model, map_statistics = _write_maps(job, model)
        if test_layer:
            with log_step("Measuring the accuracy"):
                job.accuracy = _evaluate_on_test_labels(job, model, test_layer)
                if job.baseline and (baseline_accuracy := _evaluate_on_test_labels(job, job.baseline, test_layer)):
                    job.summary["baseline"] = baseline_accuracy.summary
        with log_step("Writing the report"):
            _write_results(job, model, map_statistics)


def _load_model(job: _SceneJob) -> Model:
    """Load `--model`, align the scene's bands with it, and warn if the pixel sizes differ."""
    assert job.options.model is not None
    model, job.summary["is_edited"] = read_model(job.options.model, job.options.rules, "images")
    job.scene.align_bands(model.bands)
    model_pixel_size, scene_pixel_size = RasterGrid.from_text(model.grid).pixel_size, job.scene.grid.pixel_size
    if (
        model.recipe.neighbourhood != "none"
        and not 1 / _MAX_PIXEL_SIZE_RATIO < scene_pixel_size / model_pixel_size < _MAX_PIXEL_SIZE_RATIO
    ):
        job.notes.append(
            f"The pixels of {job.scene.name} are {format_number(scene_pixel_size)} across, "
            "and the model learnt textures from pixels of "
            f"{format_number(model_pixel_size)}. Unless only the units differ, resample the image or train on it."
        )
    return replace(model, recipe=replace(model.recipe, smoothing=job.options.smoothing or model.recipe.smoothing))


def _train_model(job: _SceneJob) -> Model:
    with log_step("Sampling the labelled pixels"):
        job.training_layer = job.open_label_layer(job.options.labels, job.options.label_class, job.options.layer)
        samples, features, pixel_sample = sample_scene(
            job.scene, job.training_layer, job.region_layers, job.options, job.notes
        )
    with log_step("Choosing a recipe"):
        fitted_models = fit_models(samples, features, job.options, "images")
    job.accuracy = fitted_models.compute_cross_validated_accuracy(fitted_models.model)
    job.summary |= {"labels": pixel_sample.summary, "cross_validation": job.accuracy.summary}
    write_parquet(job.output_directory, TRIALS, fitted_models.trials)
    training_indices = np.sort(pixel_sample.rows * job.scene.grid.width + pixel_sample.columns)
    provenance: dict[str, Any] = {"grid": str(job.scene.grid), "trained_on": training_indices}
    if fitted_models.baseline:
        job.baseline = replace(add_induced_rules(fitted_models.baseline), **provenance)
        job.summary["baseline"] = fitted_models.compute_cross_validated_accuracy(fitted_models.baseline).summary
    return replace(
        add_induced_rules(fitted_models.model),
        bands=tuple(job.scene.bands),
        label_class=job.options.label_class,
        **provenance,
    )


def _sample_pixels(job: _SceneJob, model: Model, map_statistics: MapStatistics) -> Array:
    """Return a systematic sample of the valid pixels, or the cluster profiles if the overview has none."""
    pixels = sample_valid_pixels(map_statistics.overview)
    return pixels if pixels.size else model.profiles.T[: len(job.scene.bands)]


def _write_maps(job: _SceneJob, model: Model) -> tuple[Model, MapStatistics]:
    """Write the temporary maps. Fit a new model's envelope, or test the scene against a saved model's."""
    scene, temporary_paths = job.scene, [job.output_directory / f"{name}.draft.tif" for name in _MAP_NAMES]
    map_statistics = write_temporary_maps(job.create_classifier(model), *temporary_paths)
    pixels = _sample_pixels(job, model, map_statistics)
    nodata_count = int(map_statistics.pixel_counts[0])
    valid_count = int(map_statistics.pixel_counts[1:].sum())
    if not valid_count:
        raise InputError(f"{scene.name}: no pixel has data in every band. Check that the bands overlap, and the mask.")
    if model.envelope:
        novelty = Novelty.from_features(pixels, model.envelope, model.profiles.T, extrapolate=job.options.extrapolate)
        if novelty.outlier_detector:  # Classify again, excluding the outliers from neighbourhood features too.
            scene.outlier_detector = novelty.outlier_detector
            map_statistics = replace(
                write_temporary_maps(job.create_classifier(model), *temporary_paths), overview=map_statistics.overview
            )
        job.summary["outside"] = novelty.summary
        job.notes += novelty.format_warnings(scene.name, "pixel", int(map_statistics.pixel_counts[0]) - nodata_count)
    outlier_count = int(map_statistics.pixel_counts[0]) - nodata_count
    job.summary["pixels"] = {"labelled": valid_count - outlier_count, "no_data": nodata_count, "unlike": outlier_count}
    return replace(model, envelope=model.envelope or Envelope.from_features(pixels)), map_statistics


def _evaluate_on_test_labels(job: _SceneJob, model: Model, test_layer: CategoricalLayer) -> Accuracy | None:
    """Return the accuracy of `model` on `test_layer`, or None if outliers or an empty stratum leave it undefined."""
    training_indices = job.scene.grid.convert_indices(model.trained_on, RasterGrid.from_text(model.grid))
    confusion_matrix, test_counts = compare_with_test_labels(
        job.create_classifier(model), test_layer, job.training_layer, training_indices
    )
    job.summary.setdefault("test", test_counts)
    if job.scene.outlier_detector and not confusion_matrix.any() and "no class in the map" in test_counts["dropped"]:
        return None
    training_overlap_count = test_counts["dropped"].get("also a training label", 0)
    if training_overlap_count and (
        not confusion_matrix.any()
        or (job.training_layer is None and training_overlap_count >= 0.9 * len(training_indices))
    ):
        raise InputError(
            f"{test_layer.name}: these are the training labels, and accuracy is never measured on those. "
            "Pass labels from other locations as --test, or leave it out."
        )
    if not confusion_matrix.any():
        raise InputError(
            f"{test_layer.name}: the test labels lie outside {job.scene.name}, or on no data. Check their CRS."
        )
    classes = model.rule_set.classes
    labels = normalize_codes(
        pa.array(test_layer.values, pa.string()), classes, is_numeric=test_layer.is_numeric
    ).to_pylist()
    spellings = match_spellings(labels, classes, None if model is job.baseline else f"{test_layer.name} and the model")
    labels = [spellings.get(label, label) for label in labels]
    unknown_classes = [
        label for label, row in zip(labels, confusion_matrix, strict=True) if row.any() and label not in classes
    ]
    if len(unknown_classes) == confusion_matrix.any(1).sum():
        raise InputError(
            f"{test_layer.name}: none of its classes ({format_names(dict.fromkeys(unknown_classes), 8)}) "
            f"is one of {format_names(classes)}. Rename them."
        )
    if model is not job.baseline:
        job.notes += [
            f"Test classes that the model never learnt count as errors: {format_names(dict.fromkeys(unknown_classes))}."
        ] * bool(unknown_classes)
    if job.stratified_labels:
        notes = [] if model is job.baseline else job.notes
        return job.stratified_labels.estimate_accuracy(confusion_matrix, labels, classes, notes)
    return compute_accuracy(confusion_matrix, labels, classes, "test")


def _write_results(job: _SceneJob, model: Model, map_statistics: MapStatistics) -> None:
    scene, output_directory, classes = job.scene, job.output_directory, model.rule_set.classes
    colours = previews.assign_class_colours(classes)
    cluster_names = [f"cluster {unit + 1}" for unit in range(len(model.som.weights))]
    legends = (classes, colours), (cluster_names, previews.assign_unit_colours(model.som.shape))
    with ThreadPoolExecutor(2) as pool:
        futures = [
            pool.submit(
                geotiff.convert_to_cog,
                output_directory / f"{name}.draft.tif",
                output_directory / f"{name}.tif",
                *legend,
            )
            for name, legend in zip(_MAP_NAMES, legends, strict=True)
        ]
        pixels = _sample_pixels(job, model, map_statistics)
        bands, index_factor = previews.select_display_bands(pixels)
        legend = {
            "value": range(1, len(classes) + 1),
            "label": classes,
            "colour": colours,
            "pixels": map_statistics.pixel_counts[1:],
        }
        write_parquet(output_directory, LEGEND, legend)
        if job.accuracy:
            job.accuracy.write_tables(output_directory)
        summary = write_model(output_directory, model) | {
            "input": scene.name,
            "display": {"bands": [scene.bands[band] for band in reversed(bands)], "optimum_index_factor": index_factor},
            "accuracy": job.accuracy.summary if job.accuracy else None,
            **job.summary,
            "notes": job.notes + job.region_layers.format_warnings() + (job.accuracy.notes if job.accuracy else []),
        }
        write_json(output_directory / "summary.json", summary)
        write_report(
            output_directory,
            ScenePreviews(
                previews.render_composite(map_statistics.overview, pixels, bands),
                previews.render_label_map(map_statistics.label_overview, colours),
            ),
        )
        for future in futures:
            future.result()
