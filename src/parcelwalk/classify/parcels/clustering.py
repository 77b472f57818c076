"""The first parcel stage: train or load a SOM, and assign every parcel a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.engine.categories import (
    UntrainableDataError,
    assign_spatial_blocks,
    encode_categories,
    factorize_texts,
    split_single_block_classes,
    validate_classes,
)
from parcelwalk.classify.engine.features import Feature
from parcelwalk.classify.engine.hyperparameters import Hyperparameters
from parcelwalk.classify.engine.novelty import Envelope, Novelty
from parcelwalk.classify.engine.rules import MAX_REGION_VALUES, Evidence, Region
from parcelwalk.classify.engine.som import Som
from parcelwalk.classify.engine.training import TrainingSamples, compute_sample_sizes
from parcelwalk.classify.fitting import fit_models
from parcelwalk.classify.model import Model
from parcelwalk.classify.options import ClassifyOptions
from parcelwalk.classify.outputs import format_single_block_warnings
from parcelwalk.classify.parcels.encoding import define_features, encode_features
from parcelwalk.classify.parcels.read import Parcels
from parcelwalk.classify.result import OUTLIER_REASON, build_row_counts
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.write.tables import write_json
from parcelwalk.schemas.classify import ASSIGNMENTS

BATCH_ROWS = 65_536
_BACKGROUND_SAMPLE_SIZE = 20_000
_MAX_FEATURES = 1_000
_MIN_INDICATOR_SCALE = 0.35


@dataclass(frozen=True, kw_only=True)
class ClusteringResult:
    """The inputs of the rules stage, in addition to `assignments.parquet`."""

    model: Model
    folds: tuple[tuple[Evidence, Hyperparameters], ...] = ()
    """The evidence and hyperparameters from which each fold's rules are induced."""
    recorded_classes: tuple[str, ...] = ()
    """The classes that the `label` column of the assignments indexes."""
    crs: str | None = None
    trials: dict[str, list[Any]] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def cluster_parcels(
    parcels: Parcels, options: ClassifyOptions, saved_model: Model | None, work_directory: Path, *, keep_geometry: bool
) -> ClusteringResult:
    """Cluster `parcels`, and write `assignments.parquet` and `som_stage.json` to `work_directory`.

    A SOM is trained unless `saved_model` is given. `keep_geometry` copies the geometry column to the assignments.
    """
    table_columns = (*parcels.selection.numeric_columns, *parcels.selection.categorical_columns)
    imagery_summary = _add_spatial_features(parcels, options, saved_model)
    folds, fold_soms, is_outlier = np.full(len(parcels.rows), -1), list[Som](), np.zeros(len(parcels.rows), bool)
    if saved_model:
        clustering, is_outlier = _apply_saved_model(parcels, saved_model, options.extrapolate)
    else:
        clustering, folds, fold_soms = _train_model(parcels, options, table_columns)
    blank_shares = {name: float(np.isnan(values).mean()) for name, values in parcels.selection.numeric_columns.items()}
    blank_shares |= {
        name: values.null_count / len(values) for name, values in parcels.selection.categorical_columns.items()
    }
    sparsest_column = max(blank_shares, key=blank_shares.__getitem__)
    row_counts = build_row_counts((~is_outlier).sum(), {**parcels.drop_counts, OUTLIER_REASON: is_outlier.sum()})
    summary = {"input": parcels.name, "parcels": row_counts, **imagery_summary, **clustering.summary}
    write_json(
        work_directory / "som_stage.json",
        {"parcels": len(folds), "blank_share": blank_shares[sparsest_column], "blank_column": sparsest_column},
    )
    _write_assignments(parcels, clustering.model, folds, fold_soms, is_outlier, work_directory, keep_geometry)
    return replace(clustering, recorded_classes=parcels.classes, crs=parcels.crs, summary=summary)


def _add_spatial_features(parcels: Parcels, options: ClassifyOptions, saved_model: Model | None) -> dict[str, Any]:
    """Add shape measures and zonal statistics to `parcels` in place. Return the summary's `imagery` entry, if any."""
    if parcels.geometry is None:
        if options.image:
            raise InputError(
                f"{parcels.name}: zonal statistics need geometries, and there are none. Pass a layer, or no imagery."
            )
        return {}
    from parcelwalk.classify.parcels.shape_measures import measure_shapes

    measures, centroids = measure_shapes(parcels.geometry, parcels.crs)
    if not np.isnan(centroids).all():
        parcels.coordinates = np.nan_to_num(centroids)
    if parcels.uses_shape_measures and not np.isnan(measures["shape area"]).all():
        parcels.selection.numeric_columns |= measures
    if not options.image:
        return {}
    from parcelwalk.classify.images.imagery import open_scene
    from parcelwalk.classify.images.layers import apply_mask
    from parcelwalk.classify.parcels.zonal import compute_zonal_statistics

    with open_scene(options.image) as scene:
        apply_mask(scene, options.mask, options.mask_values)
        scene.align_bands(saved_model.bands if saved_model and saved_model.bands else scene.bands)
        statistics = compute_zonal_statistics(scene, parcels.geometry, parcels.crs, parcels.name)
    parcels.selection.numeric_columns |= statistics
    parcels.bands, has_no_pixels = tuple(scene.bands), np.isnan(next(iter(statistics.values())))
    return {
        "imagery": {
            "name": scene.name,
            **build_row_counts((~has_no_pixels).sum(), {"no pixel with data": has_no_pixels.sum()}),
        }
    }


def _encode_rows(parcels: Parcels, features: Sequence[Feature], rows: Array | slice) -> Array:
    return encode_features(features, parcels.selection.numeric_columns, parcels.selection.categorical_columns, rows)


def _encode_background(parcels: Parcels, features: Sequence[Feature]) -> Array:
    """Return the features of a systematic sample of all rows, labelled or not."""
    return _encode_rows(
        parcels, features, np.arange(0, len(parcels.rows), len(parcels.rows) // _BACKGROUND_SAMPLE_SIZE + 1)
    )


def _split_batches(parcels: Parcels) -> list[slice]:
    return [slice(start, start + BATCH_ROWS) for start in range(0, len(parcels.rows), BATCH_ROWS)]


def _apply_saved_model(parcels: Parcels, model: Model, extrapolate: bool) -> tuple[ClusteringResult, Array]:
    """Test `parcels` against the features and envelope of `model`. Return the result, and the mask of outliers."""
    available_columns = {*parcels.selection.numeric_columns, *parcels.selection.categorical_columns}
    if missing_columns := list(
        dict.fromkeys(feature.source for feature in model.features if feature.source not in available_columns)
    ):
        raise InputError(
            f"{parcels.name}: the model needs {format_names(missing_columns, 8)}. "
            "Pass the shapes and --image used in training."
        )
    assert model.envelope is not None
    novelty = Novelty.from_features(
        _encode_background(parcels, model.features), model.envelope, model.profiles.T, extrapolate=extrapolate
    )
    is_outlier = np.zeros(len(parcels.rows), bool)
    if novelty.outlier_detector:
        for rows in _split_batches(parcels):
            is_outlier[rows] = novelty.outlier_detector(_encode_rows(parcels, model.features, rows))
    notes = novelty.format_warnings(parcels.name, "row", int(is_outlier.sum()))
    return ClusteringResult(model=model, summary={"outside": novelty.summary}, notes=notes), is_outlier


def _encode_regions(parcels: Parcels, regions: Sequence[Region], rows: Array | slice) -> Array:
    """Return codes with shape (regions, rows). A region that `parcels` lacks gets the unknown code."""
    codes = np.empty((len(regions), len(parcels.rows[rows])), np.int16)
    for region_index, region in enumerate(regions):
        codes[region_index] = len(region.values)
        if (column := parcels.regions.get(region.name)) is not None:
            selected_values = column[rows] if isinstance(rows, slice) else column.take(rows)
            codes[region_index] = encode_categories(selected_values, region.values, len(region.values))
    return codes


def _build_regions(parcels: Parcels) -> tuple[Region, ...]:
    for name, column in parcels.regions.items():
        if len(column.unique()) > MAX_REGION_VALUES:
            raise InputError(
                f"{parcels.name}: the region {name} has over {MAX_REGION_VALUES:,} values. Choose a coarser one."
            )
    return tuple(Region(name, factorize_texts(column.unique())[0]) for name, column in parcels.regions.items())


def _sample_by_class(labels: Array, sample_sizes: Array, seed: int) -> Array:
    """Return the shuffled indices of `sample_sizes` random rows of each class."""
    rng, order = np.random.default_rng(seed), np.argsort(labels.astype(np.int16), kind="stable")
    rows_by_class = np.split(order, np.searchsorted(labels[order], np.arange(len(sample_sizes))))[1:]
    return rng.permutation(
        np.concatenate(
            [rng.choice(rows, size, replace=False) for rows, size in zip(rows_by_class, sample_sizes, strict=True)]
        )
    )


def _train_model(
    parcels: Parcels, options: ClassifyOptions, table_columns: Sequence[str]
) -> tuple[ClusteringResult, Array, list[Som]]:
    """Fit a model. Return the result, each parcel's fold (−1 if unlabelled), and each fold's SOM."""
    labels, selection, class_counts = parcels.labels, parcels.selection, np.bincount(parcels.labels + 1)[1:]
    validate_classes(parcels.classes, class_counts, f"{parcels.name}: the labels have")
    rows = _sample_by_class(labels, compute_sample_sizes(class_counts), options.seed)
    features = define_features(selection.numeric_columns, selection.categorical_columns, rows)
    if not features:
        reasons = (
            format_names((f"{name} is {reason}" for name, reason in selection.exclusions.items()), 12)
            or "no column varies"
        )
        raise UntrainableDataError(
            f"{parcels.name}: there are no features ({reasons}). Add numeric columns, shapes or imagery."
        )
    if len(features) > _MAX_FEATURES:
        raise InputError(f"{parcels.name}: there are over {_MAX_FEATURES:,} features. Choose some with --feature.")
    x, y = (parcels.rows, parcels.rows) if parcels.coordinates is None else parcels.coordinates
    blocks = assign_spatial_blocks(x, y)
    single_block_labels, regions = split_single_block_classes(blocks, labels, x), _build_regions(parcels)
    background = _encode_background(parcels, features)
    samples = TrainingSamples(
        features=_encode_rows(parcels, features, rows),
        feature_counts={"none": len(features)},
        classes=parcels.classes,
        labels=labels[rows].astype(np.int64),
        sampling_weights=class_counts / compute_sample_sizes(class_counts),
        regions=regions,
        region_codes=_encode_regions(parcels, regions, rows),
        blocks=blocks[rows],
        min_scale=np.array([0 if feature.kind == "number" else _MIN_INDICATOR_SCALE for feature in features]),
        background=background,
    )
    fitted_models = fit_models(samples, features, options, "parcels")
    sources = {feature.source for feature in features}
    fold_fits = [
        fitted_models.search.fit_folds(hyperparameters)[fold]
        for fold, hyperparameters in enumerate(fitted_models.fold_hyperparameters)
    ]
    fold_by_block = np.arange(blocks.max() + 1) % len(fold_fits)  # An unsampled block is unseen by every fold.
    fold_by_block[samples.blocks] = fitted_models.search.folds
    exclusions = selection.exclusions | {
        name: "constant" for name in (*selection.numeric_columns, *selection.categorical_columns) if name not in sources
    }
    summary: dict[str, Any] = {"left_out": exclusions, "sampled": len(rows)}
    if fitted_models.baseline:
        summary["baseline"] = fitted_models.compute_cross_validated_accuracy(fitted_models.baseline).summary
    model = replace(
        fitted_models.model,
        envelope=Envelope.from_features(background),
        bands=parcels.bands,
        columns=tuple(name for name in table_columns if name in sources),
        label_class=options.label_class,
        profile=options.profile,
        names=parcels.class_names,
        trust=fitted_models.search.compute_calibration_factor(fitted_models.fold_hyperparameters),
    )
    notes = [
        f"Not a feature: {reason.removeprefix('unreadable: ')}"
        for reason in exclusions.values()
        if reason.startswith("unreadable")
    ]
    notes += format_single_block_warnings([parcels.classes[label] for label in single_block_labels])
    folds = tuple(
        (evidence, hyperparameters)
        for (_, evidence), hyperparameters in zip(fold_fits, fitted_models.fold_hyperparameters, strict=True)
    )
    clustering = ClusteringResult(model=model, folds=folds, trials=fitted_models.trials, summary=summary, notes=notes)
    return clustering, np.where(labels >= 0, fold_by_block[blocks], -1), [som for som, _ in fold_fits]


def _write_assignments(
    parcels: Parcels,
    model: Model,
    folds: Array,
    fold_soms: Sequence[Som],
    is_outlier: Array,
    work_directory: Path,
    keep_geometry: bool,
) -> None:
    def build_batch(rows: slice) -> Any:
        features = _encode_rows(parcels, model.features, rows)
        fold_units = np.zeros(features.shape[1], np.int16)
        for fold, som in enumerate(fold_soms):
            held_out = np.flatnonzero(folds[rows] == fold)
            fold_units[held_out] = som.predict_units(features.take(held_out, 1))
        values = {"row": parcels.rows[rows], "label": parcels.labels[rows], "unit": model.som.predict_units(features)}
        values |= {"fold": folds[rows], "fold_unit": fold_units, "is_unlike": is_outlier[rows]}
        values |= {
            f"region_{region_index}": codes
            for region_index, codes in enumerate(_encode_regions(parcels, model.evidence.regions, rows))
        }
        passthrough_columns = {"key": parcels.key, "geometry": parcels.geometry if keep_geometry else None}
        return ASSIGNMENTS.to_arrow(
            values | {name: column[rows] for name, column in passthrough_columns.items() if column is not None}
        )

    write_batches(
        work_directory / "assignments.parquet", map(build_batch, _split_batches(parcels)), use_dictionary=False
    )


def write_batches(path: Path, tables: Iterator[Any], **writer_options: Any) -> None:
    """Stream `tables`, which share one schema, to the Parquet file `path`. There must be at least one table."""
    first_table = next(tables)
    with pq.ParquetWriter(path, first_table.schema, **writer_options) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)
