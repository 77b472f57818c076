"""Write the files common to every classification: the model, the rules and the clusters."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from parcelwalk.classify.engine import rule_text
from parcelwalk.classify.engine.features import describe_profile
from parcelwalk.classify.engine.induction import induce_rules
from parcelwalk.classify.engine.som import apply_root_transform, invert_root_transform
from parcelwalk.classify.model import Model, get_region_column, save_record
from parcelwalk.core.formatting import format_percent
from parcelwalk.errors import format_names
from parcelwalk.io.write.tables import write_parquet
from parcelwalk.schemas.classify import CLUSTERS, RULES
from parcelwalk.schemas.match import FORMAT_VERSION
from parcelwalk.schemas.model import TEXT_LIST

_RULES_FILE_HEADER = """\
The first rule that matches decides, so exceptions come before the general rules that they fall back to.
Change a label, move a cluster, or add a rule at the top; then apply this directory again with --model.
A line such as ELSE "unknown" decides whatever is left. Lines that start with # are comments.
Support and confidence describe the training labels. They are not the accuracy of the result."""
_IDLE_DESCRIPTION = "no training samples, so nothing is put in it"


def add_induced_rules(model: Model) -> Model:
    """Return a copy of `model` with the rules induced from its evidence."""
    return replace(model, rules=induce_rules(model.evidence, model.recipe).rules)


def write_model(output_directory: Path, model: Model) -> dict[str, Any]:
    """Write `model.json`, `rules.txt`, `rules.parquet` and `clusters.parquet` to `output_directory`.

    Returns the entries of `summary.json` that describe `model`.
    """
    rule_set, evidence, som = model.rule_set, model.evidence, model.som
    weights, matched_rules = evidence.stands_for[evidence.labels], rule_set.match_rules(evidence.units, evidence.codes)
    rule_columns: dict[str, Any] = {
        "rule": np.arange(len(rule_set.rules)) + 1,
        "label": [rule.label for rule in rule_set.rules],
        "support": rule_set.support,
        "confidence": rule_set.confidence,
        "clusters": [rule.clusters or None for rule in rule_set.rules],
        "conditions": [rule_text.format_conditions(rule) for rule in rule_set.rules],
        "description": [],
    }
    for rule_index, rule in enumerate(rule_set.rules):
        unit_indices = np.array(rule.clusters, int) - 1
        unit_support = (
            np.bincount(
                evidence.units[matched_rules == rule_index], weights[matched_rules == rule_index], len(som.weights)
            )[unit_indices]
            + 1e-9
        )
        if rule.clusters:
            profile = invert_root_transform(
                np.average(apply_root_transform(model.profiles[unit_indices], som.floors), 0, unit_support), som.floors
            )
        rule_columns["description"].append(
            describe_profile(profile, som, model.features) if rule.clusters else "any cluster"
        )
    for region_index in rule_set.used_region_indices:
        name = evidence.regions[region_index].name
        rule_columns[get_region_column(name)] = pa.array([rule.regions.get(name) for rule in rule_set.rules], TEXT_LIST)
    fallback_rules = rule_set.lookup_table.reshape(len(som.weights), -1)[:, -1]
    grid_coordinates = np.indices(som.shape).reshape(2, -1) + 1
    cluster_columns = {
        "cluster": np.arange(len(som.weights)) + 1,
        "grid_row": grid_coordinates[0],
        "grid_column": grid_coordinates[1],
        "label": [
            None if unit in som.idle else rule_set.rules[rule_index].label
            for unit, rule_index in enumerate(fallback_rules)
        ],
        "support": np.rint(np.bincount(evidence.units, weights, len(som.weights))).astype(int),
        "distance": som.compute_u_matrix().ravel().astype(float),
        "description": [
            _IDLE_DESCRIPTION if unit in som.idle else describe_profile(profile, som, model.features)
            for unit, profile in enumerate(model.profiles)
        ],
    }
    write_parquet(output_directory, RULES, rule_columns)
    write_parquet(output_directory, CLUSTERS, cluster_columns)
    (output_directory / "rules.txt").write_text(_format_rules_file(model, rule_columns, cluster_columns), "utf-8")
    save_record(output_directory / "model.json", model)
    return {
        "format_version": FORMAT_VERSION,
        "kind": model.kind,
        "recipe": {**asdict(model.recipe), "in_words": str(model.recipe)},
        "classes": list(rule_set.classes),
        "names": model.names,
        "features": list(dict.fromkeys(feature.source for feature in model.features)),
        "clusters": len(som.weights),
        "rules": len(rule_set.rules),
        "unused_regions": [
            region.name
            for region_index, region in enumerate(evidence.regions)
            if region_index not in rule_set.used_region_indices
        ],
    }


def _format_rules_file(model: Model, rule_columns: dict[str, Any], cluster_columns: dict[str, Any]) -> str:
    lines = [*map(rule_text.format_comment, _RULES_FILE_HEADER.split("\n")), ""]
    for rule_index, rule in enumerate(model.rules):
        name_suffix = f" ({model.names[rule.label]})" if rule.label in model.names else ""
        support, confidence = rule_columns["support"][rule_index], rule_columns["confidence"][rule_index]
        statistics = f"support {support:,}, confidence {format_percent(confidence)}"
        comment = f"Rule {rule_index + 1}{name_suffix}: {statistics}; {rule_columns['description'][rule_index]}"
        lines += [rule_text.format_comment(comment), rule_text.format_rule(rule), ""]
    for region in model.evidence.regions:
        lines.append(rule_text.format_comment(f"The values of {region.name}: {', '.join(region.values)}"))
    descriptions = zip(cluster_columns["cluster"], cluster_columns["description"], strict=True)
    return "\n".join(
        [*lines, *(rule_text.format_comment(f"Cluster {cluster}: {text}") for cluster, text in descriptions), ""]
    )


def format_single_block_warnings(classes: list[str]) -> list[str]:
    """Return a warning if any `classes` lay in a single spatial block, and were split for cross-validation."""
    text = "Labelled in one spatial block only, so cross-validation overestimates their accuracy: "
    return [f"{text}{format_names(classes, 12)}."] if classes else []
