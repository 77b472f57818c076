"""The `classify` entry point, which dispatches to the image or the parcel pipeline."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from parcelwalk.classify.options import ClassifyOptions
from parcelwalk.classify.result import Classification
from parcelwalk.core.option_fields import document_options
from parcelwalk.core.options import Source
from parcelwalk.core.progress import log, log_step
from parcelwalk.core.validation import parse_options, to_tuple
from parcelwalk.errors import InputError
from parcelwalk.io.read.applicability import reject_unused_reader_options
from parcelwalk.io.read.datasets import get_source_name
from parcelwalk.io.read.files import resolve_paths
from parcelwalk.io.read.rasters import is_raster
from parcelwalk.io.write.staging import create_temporary_directory, stage_directory


@document_options(ClassifyOptions)
def classify(*inputs: Source, out: str | Path, **options: Any) -> Classification:
    """Classify images or parcels with a self-organising map and IF-THEN rules.

    `inputs` are a stack, band files, or a directory or glob of them; or one table, layer or (Geo)DataFrame of parcels.
    `out` is the output directory, and `options` are the command's options. Returns the result in `out`.

        classify("scene.tif", labels="points.gpkg", label_class="use", dem="dem.tif", out="map")
        classify("next_year.tif", model="map", dem="dem.tif", out="next_map")
        classify("parcels.gpkg", label_class="use", region="category", out="parcels")
    """
    classify_options = parse_options(ClassifyOptions, options, "classify", "option")
    if classify_options.image:
        classify_options = replace(
            classify_options,
            image=_resolve_rasters(classify_options.image) or _reject_non_rasters(classify_options.image),
        )
    sources = [source for argument in inputs for source in to_tuple(argument)]
    images = _resolve_rasters(sources)
    if not images and len(sources) != 1:
        _reject_non_rasters(sources)
    classify_options.validate_for_input("images" if images else "parcels")
    if not images:
        reject_unused_reader_options(sources[0], layer=classify_options.layer, encoding=classify_options.encoding)
    elif classify_options.labels is not None:
        # It also applies to the test labels.
        encoding = classify_options.encoding if classify_options.test is None else None
        reject_unused_reader_options(classify_options.labels, layer=classify_options.layer, encoding=encoding)
    with stage_directory(out) as output_directory:
        if images:
            from parcelwalk.classify.images.run import classify_scene

            classify_scene(images, classify_options, output_directory)
        else:
            _classify_parcels(sources[0], classify_options, output_directory)
    result = Classification(Path(out))
    for note in result.summary["notes"]:
        log.warning("%s", note)
    return result


def _resolve_rasters(sources: Iterable[Source]) -> tuple[Path, ...]:
    """Return the raster files that `sources` resolve to, or an empty tuple unless all of them are rasters."""
    raster_paths: list[Path] = []
    for source in sources:
        files = resolve_paths(source) if isinstance(source, str | os.PathLike) else []
        rasters = [file for file in files if is_raster(file)]
        if not rasters or any(file.suffix.lower() not in (".txt", ".csv") for file in files if file not in rasters):
            return ()
        raster_paths += rasters
    return tuple(raster_paths)


def _reject_non_rasters(sources: Iterable[Source]) -> Any:
    invalid_name = next((get_source_name(source) for source in sources if not _resolve_rasters([source])), None)
    cause = f"{invalid_name}: this is not a raster" if invalid_name else "There is nothing to classify"
    raise InputError(f"{cause}. Pass images, or one table or layer of parcels with any imagery as --image.")


def _classify_parcels(source: Source, options: ClassifyOptions, output_directory: Path) -> None:
    from parcelwalk.classify.model import read_model
    from parcelwalk.classify.parcels.clustering import cluster_parcels
    from parcelwalk.classify.parcels.predictions import predict_parcels
    from parcelwalk.classify.parcels.read import read_delivery_parcels, read_table_parcels

    model, is_edited = (None, False) if options.model is None else read_model(options.model, options.rules, "parcels")
    with create_temporary_directory() as work_directory:
        with log_step("Reading the inputs"):
            is_korean = model.profile if model else options.profile
            parcels = (
                read_delivery_parcels(source, options, model, work_directory)
                if is_korean
                else read_table_parcels(source, options, model)
            )
        with log_step("Clustering the parcels"):
            clustering = cluster_parcels(parcels, options, model, work_directory, keep_geometry=True)
        if model:
            clustering.summary["is_edited"] = is_edited
        predict_parcels(clustering, work_directory, output_directory)
