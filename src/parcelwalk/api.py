"""A Python function per command, with the command's options as keywords. Printing what one returns gives its output.

    from parcelwalk import api

    result = api.match("uis.csv", "klis.shp", source_class="use", target_class="category", key="pnu", out="result")
    api.worklist(result, out="visits.xlsx")

Each is imported when first used, so `match` never pays for Prefect or a model.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parcelwalk.classify.run import classify as classify
    from parcelwalk.crosswalk.apply import apply as apply
    from parcelwalk.crosswalk.compare import compare as compare
    from parcelwalk.flows.launch import demo as demo
    from parcelwalk.flows.launch import refresh as refresh
    from parcelwalk.flows.launch import serve as serve
    from parcelwalk.ingest.inspect import inspect as inspect
    from parcelwalk.match.run import match as match
    from parcelwalk.operations.monitoring.commands import dashboard as dashboard
    from parcelwalk.operations.monitoring.commands import rollback as rollback
    from parcelwalk.operations.monitoring.commands import sql as sql
    from parcelwalk.operations.monitoring.commands import status as status
    from parcelwalk.operations.release.history import prune as prune
    from parcelwalk.operations.scaffold import init as init
    from parcelwalk.review.estimation.run import estimate as estimate
    from parcelwalk.review.estimation.sample import sample as sample
    from parcelwalk.review.export import worklist as worklist
    from parcelwalk.review.record import record as record
    from parcelwalk.semantics.align.run import align as align
    from parcelwalk.semantics.language.download import download as download
    from parcelwalk.semantics.ontology.run import ontology_ask as ontology_ask
    from parcelwalk.semantics.ontology.run import ontology_build as ontology_build
    from parcelwalk.semantics.ontology.run import ontology_compare as ontology_compare
    from parcelwalk.semantics.ontology.run import ontology_similar as ontology_similar

_MODULE_BY_FUNCTION = {
    "align": "parcelwalk.semantics.align.run",
    "classify": "parcelwalk.classify.run",
    "apply": "parcelwalk.crosswalk.apply",
    "compare": "parcelwalk.crosswalk.compare",
    "demo": "parcelwalk.flows.launch",
    "refresh": "parcelwalk.flows.launch",
    "serve": "parcelwalk.flows.launch",
    "inspect": "parcelwalk.ingest.inspect",
    "download": "parcelwalk.semantics.language.download",
    "match": "parcelwalk.match.run",
    "dashboard": "parcelwalk.operations.monitoring.commands",
    "rollback": "parcelwalk.operations.monitoring.commands",
    "sql": "parcelwalk.operations.monitoring.commands",
    "status": "parcelwalk.operations.monitoring.commands",
    "ontology_ask": "parcelwalk.semantics.ontology.run",
    "ontology_build": "parcelwalk.semantics.ontology.run",
    "ontology_compare": "parcelwalk.semantics.ontology.run",
    "ontology_similar": "parcelwalk.semantics.ontology.run",
    "prune": "parcelwalk.operations.release.history",
    "init": "parcelwalk.operations.scaffold",
    "sample": "parcelwalk.review.estimation.sample",
    "estimate": "parcelwalk.review.estimation.run",
    "worklist": "parcelwalk.review.export",
    "record": "parcelwalk.review.record",
}

__all__ = list(_MODULE_BY_FUNCTION)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_FUNCTION:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_BY_FUNCTION[name]), name)
