"""Build training samples, with features and region codes, from a scene's labelled pixels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.engine.categories import split_single_block_classes
from parcelwalk.classify.engine.features import Feature
from parcelwalk.classify.engine.hyperparameters import NEIGHBOURHOOD_WINDOWS, Hyperparameters, Neighbourhood
from parcelwalk.classify.engine.neighbourhood import list_feature_names
from parcelwalk.classify.engine.rules import Region
from parcelwalk.classify.engine.training import TrainingSamples, fit_som
from parcelwalk.classify.images.imagery import Scene, map_windows, sample_valid_pixels
from parcelwalk.classify.images.layers import CategoricalLayer
from parcelwalk.classify.images.regions import RegionLayers
from parcelwalk.classify.images.sampling import (
    PixelSample,
    compute_sample_windows,
    extract_features,
    sample_labelled_pixels,
)
from parcelwalk.classify.images.terrain import (
    compute_quantile_breaks,
    create_elevation_region,
    encode_elevations,
    select_informative_breaks,
)
from parcelwalk.classify.options import ClassifyOptions
from parcelwalk.classify.outputs import format_single_block_warnings
from parcelwalk.errors import InputError, format_names
from parcelwalk.geometry.grid import Window

_MAX_FEATURES = 400
"""A neighbourhood with more features than this is used only if it is requested."""


def sample_scene(
    scene: Scene, label_layer: CategoricalLayer, region_layers: RegionLayers, options: ClassifyOptions, notes: list[str]
) -> tuple[TrainingSamples, list[Feature], PixelSample]:
    """Return the training samples, their feature definitions and the sampled pixels. Append warnings to `notes`."""
    pixel_sample = sample_labelled_pixels(scene, label_layer, options.seed)
    all_feature_counts: dict[Neighbourhood, int] = {
        name: len(list_feature_names(scene.bands, name)) for name in NEIGHBOURHOOD_WINDOWS
    }
    feature_counts = {
        name: feature_count
        for name, feature_count in all_feature_counts.items()
        if feature_count <= _MAX_FEATURES or name == options.neighbourhood
    }
    widest_neighbourhood = list(feature_counts)[-1]
    feature_values, patches = extract_features(scene, pixel_sample, widest_neighbourhood)
    single_block_labels = split_single_block_classes(
        pixel_sample.blocks, pixel_sample.labels, pixel_sample.rows * scene.grid.width + pixel_sample.columns
    )
    notes += format_single_block_warnings([pixel_sample.classes[label] for label in single_block_labels])
    if absent_classes := pixel_sample.summary["absent_classes"]:
        notes.append(f"Classes with no usable pixel in the image are not in the map: {format_names(absent_classes)}.")
    background = sample_valid_pixels(scene.read_overview()) if options.recipe == "paper" or options.baseline else None
    samples = TrainingSamples(
        features=feature_values,
        feature_counts=feature_counts,
        classes=pixel_sample.classes,
        labels=pixel_sample.labels,
        sampling_weights=pixel_sample.class_counts / np.bincount(pixel_sample.labels),
        regions=(),
        region_codes=np.zeros((0, len(pixel_sample.labels)), np.int32),
        blocks=pixel_sample.blocks,
        background=background if background is not None and background.size else None,
        patches=patches,
    )
    features = [
        Feature(
            name=name,
            source=scene.bands[index % len(scene.bands)],
            kind="derived" if index >= len(scene.bands) else "number",
        )
        for index, name in enumerate(list_feature_names(scene.bands, widest_neighbourhood))
    ]
    return _add_regions(samples, scene, pixel_sample, region_layers, options), features, pixel_sample


def _read_at_pixels(scene: Scene, pixel_sample: PixelSample, read_window: Callable[[Window], Array]) -> Array:
    """Return the values of `read_window` at the pixels of `pixel_sample`."""
    sampled_values = np.empty(len(pixel_sample.rows))
    for window, values in map_windows(read_window, compute_sample_windows(scene, pixel_sample)):
        contained_indices = window.find_contained(pixel_sample.rows, pixel_sample.columns)
        sampled_values[contained_indices] = values[
            pixel_sample.rows[contained_indices] - window.top, pixel_sample.columns[contained_indices] - window.left
        ]
    return sampled_values


def _add_regions(
    samples: TrainingSamples,
    scene: Scene,
    pixel_sample: PixelSample,
    region_layers: RegionLayers,
    options: ClassifyOptions,
) -> TrainingSamples:
    """Return `samples` with the regions of `region_layers`, and each sample's code in each."""
    regions_and_codes: list[tuple[Region, Array]] = []
    if region_layers.dem:
        elevations = _read_at_pixels(scene, pixel_sample, region_layers.read_elevations)
        if np.isnan(elevations).all():
            raise InputError(
                f"{region_layers.dem.name}: there is no elevation at any labelled pixel. Check its extent and CRS."
            )
        if options.elevation_breaks or options.recipe == "paper":
            region = create_elevation_region(options.elevation_breaks or compute_quantile_breaks(elevations))
        else:
            _, coarse_evidence = fit_som(
                samples, np.arange(len(elevations)), Hyperparameters(side=4, tuning="discriminant"), options.seed
            )
            region = create_elevation_region(
                select_informative_breaks(elevations, coarse_evidence.units, samples.labels)
            )
        regions_and_codes.append((region, encode_elevations(elevations, region)))
    for name, layer in region_layers.layers.items():
        codes = _read_at_pixels(scene, pixel_sample, layer.read_codes)
        if (codes < 0).all():
            raise InputError(f"{layer.name}: the region covers no labelled pixel. Check its extent and CRS.")
        regions_and_codes.append((Region(name, layer.values), np.where(codes < 0, len(layer.values), codes)))
    codes = np.array([region_codes for _, region_codes in regions_and_codes], np.int32).reshape(
        len(regions_and_codes), len(pixel_sample.rows)
    )
    return replace(samples, regions=tuple(region for region, _ in regions_and_codes), region_codes=codes)
