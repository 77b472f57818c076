"""The `align` API function, which writes a crosswalk between two legends, with its evidence."""

from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from parcelwalk.core.option_fields import document_options
from parcelwalk.core.options import Source
from parcelwalk.core.progress import log_step
from parcelwalk.core.validation import parse_options
from parcelwalk.crosswalk.overrides import Overrides, read_overrides
from parcelwalk.errors import InputError
from parcelwalk.io.write.staging import MANIFEST_NAME, stage_directory
from parcelwalk.semantics.align import languages
from parcelwalk.semantics.align.result import AlignResult
from parcelwalk.semantics.align.settings import RESOURCES, AlignOptions
from parcelwalk.semantics.legends.model import Legend
from parcelwalk.semantics.legends.read import read_legend
from parcelwalk.semantics.ontology import legend_adapter


def _read_legend_or_ontology(source: Source) -> Legend:
    if legend_adapter.is_ontology(source):
        return legend_adapter.load_entity_legend(source)
    if isinstance(source, str | PathLike) and Path(source, MANIFEST_NAME).is_file():
        raise InputError(
            f"{Path(source)}: expected a legend, but this is a result directory. Pass a table, an OWL or SKOS file, "
            "or the output of `ontology build`. Pass a result of match as --overlap."
        )
    return read_legend(source)


def _read_overrides(overrides: Source | None, source: Legend, target: Legend) -> Overrides:
    if overrides is None:
        return Overrides()
    # Imported lazily, so that without overrides SciPy loads while the encoder runs.
    from parcelwalk.semantics.align.area_overlap import build_class_lookup

    return read_overrides(overrides, build_class_lookup(source), build_class_lookup(target))


@document_options(AlignOptions)
def align(source: Source, target: Source, *, out: str | Path, **keywords: Any) -> AlignResult:
    """Align the legends `source` and `target`, write the result to the directory `out`, and return it.

    Each legend is a table, an OWL or SKOS file, or a result of `ontology_build`. `keywords` are the fields of
    `AlignOptions`. For example:

        align("eunis.csv", "corine.csv", target_leaves=True, out="aligned").table("crosswalk")
    """
    options = parse_options(AlignOptions, keywords, "align", "option")
    with stage_directory(out) as staging_directory, ExitStack() as exit_stack:
        with log_step("Reading the inputs"):
            source_legend, target_legend = _read_legend_or_ontology(source), _read_legend_or_ontology(target)
            overrides = _read_overrides(options.overrides, source_legend, target_legend)
            affordances = None
            if legend_adapter.is_ontology(source) and legend_adapter.is_ontology(target):
                affordances = legend_adapter.compute_action_similarity(source, target)
            prepared = languages.prepare_legends(
                (source_legend, target_legend),
                requested_resources={
                    name: f"To do without it, pass --without {name}."
                    for name in RESOURCES
                    if name not in options.without
                },
                model_directory=options.model,
                wordnet_directory=options.wordnet,
                has_other_evidence=options.overlap is not None or affordances is not None,
            )
            if prepared.encoder:
                exit_stack.callback(prepared.encoder.clear_cache)
        # Imported lazily, so that its dependencies load while the encoder runs.
        from parcelwalk.semantics.align.stages import run_alignment

        run_alignment(staging_directory, prepared, affordances, overrides, options)
    return AlignResult(Path(out))
