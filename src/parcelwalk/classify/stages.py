"""The two classification stages of a refresh. Slow imports are deferred until a stage is known to run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parcelwalk.classify.options import ClassifyOptions
from parcelwalk.classify.settings import ClassifySettings
from parcelwalk.core.options import MatchOptions
from parcelwalk.core.records import Inputs
from parcelwalk.io.read.files import list_input_files
from parcelwalk.io.read.rasters import list_vrt_sources

if TYPE_CHECKING:
    from parcelwalk.classify.parcels.read import Parcels

_PREVIEW_ROW_COUNT = 2_000
_MIN_LABELLED_PARCELS = 20


@dataclass(frozen=True)
class SomStageResult:
    """The directory with the SOM stage's files, and the reason if the stage was skipped."""

    directory: Path
    skip_reason: str | None = None


def list_imagery_files(settings: ClassifySettings) -> list[Path]:
    """Return the imagery and mask files of `settings`, including the members of VRT mosaics."""
    configured_paths = [*settings.imagery, *filter(None, [settings.mask])] if settings.enabled else []
    files = [file for path in configured_paths for file in list_input_files(path)]
    return files + [
        mosaic_file for path in files if path.suffix.lower() == ".vrt" for mosaic_file in list_vrt_sources(path)
    ]


def train_som(
    options: MatchOptions, settings: ClassifySettings, work_directory: Path, inputs: Inputs | None = None
) -> SomStageResult:
    """Train a SOM on a sample of the source's parcels, and assign every parcel a cluster.

    Args:
        options: The province's match options, which locate the source and its class column.
        settings: The province's `[classify]` table.
        work_directory: Receives the intermediate files that `make_rules` reads.
        inputs: The ingested inputs, if available. Otherwise the source is ingested again.

    Returns:
        The stage's directory, with a `skip_reason` if no model could be trained.
    """
    from parcelwalk.classify.engine.categories import UntrainableDataError

    if not settings.enabled:
        return SomStageResult(work_directory, "classification is switched off")
    classify_options = ClassifyOptions(
        label_class=options.source_class,
        profile=options.profile,
        feature=settings.features,
        region=settings.regions,
        image=settings.imagery,
        mask=settings.mask,
        mask_values=settings.mask_values,
        seed=options.seed,
    )
    classify_options.validate_for_input("parcels")
    parcels = _read_parcels(options, classify_options, work_directory, inputs)
    if isinstance(parcels, str):
        return SomStageResult(work_directory, parcels)
    if (parcels.labels >= 0).sum() < _MIN_LABELLED_PARCELS:
        return SomStageResult(work_directory, f"fewer than {_MIN_LABELLED_PARCELS} parcels have a class")
    from parcelwalk.classify.model import save_record
    from parcelwalk.classify.parcels.clustering import cluster_parcels

    work_directory.mkdir(parents=True, exist_ok=True)
    try:
        save_record(
            work_directory / "maps.json",
            cluster_parcels(parcels, classify_options, None, work_directory, keep_geometry=False),
        )
    except UntrainableDataError as error:
        return SomStageResult(work_directory, str(error))
    return SomStageResult(work_directory)


def _read_parcels(
    options: MatchOptions, classify_options: ClassifyOptions, work_directory: Path, inputs: Inputs | None
) -> Parcels | str:
    """Return the source's parcels, or the reason why they cannot be classified."""
    from parcelwalk.classify.parcels import read as parcels
    from parcelwalk.ingest.run import ingest_sides

    inputs = inputs or ingest_sides(options, work_directory / "ingest", include_characteristics=True)
    source, no_features_reason = inputs.source, "the source has no features: no numeric columns, shapes or imagery"
    if inputs.mode == "table" or source.kind == "raster":
        return "the source is not a table or layer of parcels"
    numeric_columns, separator = ([], None) if options.profile else _detect_numeric_columns(options, inputs)
    numeric_columns = (
        [] if classify_options.feature else [name for name in numeric_columns if name not in classify_options.region]
    )
    default_columns = (
        {parcels.GEOMETRY_COLUMN, *parcels.KOREAN_NUMERIC_COLUMNS.values(), *parcels.KOREAN_CATEGORICAL_COLUMNS}
        if options.profile
        else {parcels.GEOMETRY_COLUMN}
    )
    if not (
        numeric_columns
        or classify_options.feature
        or classify_options.image
        or default_columns.intersection(source.columns)
    ):
        return no_features_reason
    if columns_to_keep := (*parcels.list_extra_columns(classify_options), *numeric_columns):
        inputs = ingest_sides(
            replace(options, keep=columns_to_keep), work_directory / "features", include_characteristics=True
        )
    source_parcels = parcels.read_ingested_parcels(
        inputs, classify_options, detected_columns=numeric_columns, separator=separator
    )
    return (
        source_parcels
        if source_parcels.selection.numeric_columns
        or source_parcels.selection.categorical_columns
        or source_parcels.geometry is not None
        or classify_options.image
        else no_features_reason
    )


def _detect_numeric_columns(options: MatchOptions, inputs: Inputs) -> tuple[list[str], str | None]:
    """Return the columns that are numeric measurements in the source's first rows, and its field separator."""
    import numpy as np

    from parcelwalk.classify.parcels.columns import select_features
    from parcelwalk.io.read.loading import read_table

    side = options.get_side("source")
    assert side.data is not None
    role_columns = [side.class_column, side.key, options.target_class if inputs.mode == "single" else None]
    reserved_columns = [name for name in role_columns if name]
    preview = read_table(
        side.data,
        optional=reserved_columns,
        layer=side.layer,
        encoding=side.encoding,
        option_prefix="--source-",
        limit=_PREVIEW_ROW_COUNT,
    )
    candidates = preview.table.select([name for name in preview.table.column_names if name not in reserved_columns])
    labels = np.full(len(preview.table), -1)  # Copies of the label are detected later, on all rows.
    return list(
        select_features(candidates, labels, preview.name, preview.separator, is_requested=False).numeric_columns
    ), preview.separator


def make_rules(som_result: SomStageResult, output_directory: Path) -> dict[str, Any]:
    """Induce rules from `som_result`, apply them to every parcel, and write the result to `output_directory`.

    Returns the stage's metadata: `skipped` and, unless it was skipped, `accuracy`, `rules`, `filled` and `suspects`.
    """
    if som_result.skip_reason:
        return {"skipped": som_result.skip_reason}
    from parcelwalk.classify.model import load_record
    from parcelwalk.classify.parcels.clustering import ClusteringResult
    from parcelwalk.classify.parcels.predictions import predict_parcels

    output_directory.mkdir(parents=True, exist_ok=True)
    summary = predict_parcels(
        load_record(som_result.directory / "maps.json", ClusteringResult), som_result.directory, output_directory
    )
    counts = {name: summary[name] for name in ("rules", "filled", "suspects")}
    return {"skipped": None, "accuracy": summary["accuracy"]["overall"], **counts}
