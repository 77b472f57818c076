"""The timed jobs: every feature at a small size, a typical size, and ten times the typical size."""

from dataclasses import dataclass, field
from typing import Any

SIDES = ("source", "target")
CLASSES = {"source_class": "class", "target_class": "class"}


@dataclass(frozen=True)
class Job:
    """One benchmark job, from which the CLI arguments, the API call and the province settings are derived."""

    title: str
    inputs: str
    """The name of a function in `inputs.py`, without its `write_` prefix."""
    unit: str
    sizes: tuple[int, int, int]
    function: str
    arguments: tuple[str, ...]
    options: dict[str, Any]
    alternatives: dict[str, str] = field(default_factory=dict)
    """Names of functions in `alternatives.py`, by the library that they use. The fastest is reported."""
    province: dict[str, Any] | None = None
    """The province settings that run this job in a refresh."""

    def build_cli_arguments(self) -> list[str]:
        flags = {name: f"--{name.removesuffix('_column').replace('_', '-')}" for name in self.options}
        options = [flags[name] if value is True else f"{flags[name]}={value}" for name, value in self.options.items()]
        return [*self.function.split("_"), *self.arguments, *options]


def _make_match_job(title: str, inputs: str, unit: str, sizes: Any, files: Any, options: Any, alternatives: Any) -> Job:
    province = dict(zip(SIDES, files, strict=False)) | options | {"classify.enabled": False, "align.enabled": False}
    return Job(title, inputs, unit, sizes, "match", files, options | {"out": "out"}, alternatives, province)


def _make_output_options(name: str) -> dict[str, Any]:
    return {"out": name, "overwrite": True}


_ROWS, _LAYERS, _PROVINCES = (10_000, 500_000, 5_000_000), (4_000, 40_000, 400_000), (2, 17, 170)
_RECORDS = {"source": "parcels.parquet", "source_class": "use", "target_class": "category"}
_LEGENDS = {"table": "counts.csv", "source_legend": "source.csv", "target_legend": "target.csv"}
_QUERY = "select source, target, count(*) from mismatches group by all"

JOBS = {
    "join": _make_match_job(
        "`match`, Korean files by id",
        "deliveries",
        "parcels",
        _ROWS,
        ("AL_D195_44.csv", "AL_D003_44.csv"),
        {"profile": "korea"},
        {"pandas": "join_deliveries"},
    ),
    "overlay": _make_match_job(
        "`match`, two layers",
        "cadastres",
        "parcels",
        _LAYERS,
        ("source.parquet", "target.parquet"),
        CLASSES,
        {"SedonaDB": "overlay_with_sedonadb", "DuckDB": "overlay_with_duckdb"},
    ),
    "cells": _make_match_job(
        "`match`, layer and raster",
        "parcels_on_raster",
        "parcels",
        _LAYERS,
        ("source.parquet", "target.tif"),
        {"source_class": "class"},
        {"exactextract": "overlay_with_exactextract"},
    ),
    "rasters": _make_match_job(
        "`match`, two rasters",
        "rasters",
        "cells",
        (1_000_000, 40_000_000, 400_000_000),
        ("source.tif", "target.tif"),
        {},
        {"NumPy": "overlay_with_numpy"},
    ),
    "table": _make_match_job(
        "`match --table`",
        "counts",
        "classes",
        (20, 200, 2_000),
        (),
        {"table": "counts.csv"},
        {"SciPy": "cluster_classes"},
    ),
    "inspect": Job(
        "`inspect`", "deliveries", "parcels", _ROWS, "inspect", ("AL_D195_44.csv",), {}, {"pandas": "describe_delivery"}
    ),
    "layer": Job(
        "`worklist`, a quarter as GeoPackage",
        "layer_and_result",
        "parcels",
        _LAYERS,
        "worklist",
        ("result",),
        _make_output_options("out.gpkg"),
        {"GeoPandas": "export_mismatch_layer"},
    ),
    "workbook": Job(
        "`worklist`, a quarter as a workbook",
        "layer_and_result",
        "parcels",
        _LAYERS,
        "worklist",
        ("result",),
        _make_output_options("out.xlsx"),
        {"GeoPandas": "export_mismatch_workbook"},
    ),
    "apply": Job(
        "`apply`",
        "layer_and_result",
        "parcels",
        _LAYERS,
        "apply",
        ("result", "parcels.gpkg"),
        {"class_column": "use"} | _make_output_options("out.gpkg"),
        {"GeoPandas": "translate_layer"},
    ),
    "compare": Job(
        "`compare`",
        "two_results",
        "classes",
        (20, 200, 2_000),
        "compare",
        ("first", "second"),
        {},
        {"pandas": "compare_crosswalks"},
    ),
    "scene": Job(
        "`classify`, imagery",
        "scene",
        "pixels",
        (250_000, 2_500_000, 25_000_000),
        "classify",
        ("image.tif",),
        {"labels": "labels.gpkg", "label_class": "label", "out": "out"},
        {"A forest": "classify_image"},
    ),
    "records": Job(
        "`classify`, parcels",
        "records",
        "parcels",
        (2_000, 200_000, 2_000_000),
        "classify",
        ("parcels.parquet",),
        {"label_class": "use", "region": "category", "out": "out"},
        {"A forest": "classify_parcels"},
        _RECORDS,
    ),
    "align": Job(
        "`align`",
        "legends",
        "classes",
        (30, 300, 3_000),
        "align",
        ("source.csv", "target.csv"),
        {"out": "out"},
        {"Cosines": "rank_by_cosine"},
        _LEGENDS | {"align.embeddings": True, "align.wordnet": True},
    ),
    "text": Job(
        "`ontology build`, a text",
        "rule_text",
        "words",
        (2_000, 20_000, 200_000),
        "ontology_build",
        ("rules.txt",),
        {"out": "out"},
        {"spaCy": "count_noun_verb_pairs"},
    ),
    "pairs": Job(
        "`ontology compare`",
        "ontologies",
        "entities",
        (20, 200, 2_000),
        "ontology_compare",
        ("first", "second"),
        _make_output_options("out.parquet"),
        {"SciPy": "compute_overlaps"},
    ),
    "ask": Job(
        "`ontology ask`",
        "ontologies",
        "entities",
        (20, 200, 2_000),
        "ontology_ask",
        ("first", "first 3"),
        {"given": "use 7"},
        {"pandas": "compute_share_given_use"},
    ),
    "sql": Job("`sql`", "workspace", "provinces", _PROVINCES, "sql", (_QUERY,), {}, {"DuckDB": "count_mismatches"}),
    "status": Job("`status`", "workspace", "provinces", _PROVINCES, "status", (), {}),
    "dashboard": Job("`dashboard`", "workspace", "provinces", _PROVINCES, "dashboard", (), {"out": "out.html"}),
}
