"""The trained classifier, its JSON serialization, and the loading of edited rules."""

import json
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.classify.engine import rule_text
from parcelwalk.classify.engine.arrays import Float32Array, Int64Array
from parcelwalk.classify.engine.features import Feature
from parcelwalk.classify.engine.hyperparameters import Hyperparameters
from parcelwalk.classify.engine.novelty import Envelope
from parcelwalk.classify.engine.rules import MAX_REGION_COMBINATIONS, Evidence, Rule, RuleSet, count_combinations
from parcelwalk.classify.engine.som import Som
from parcelwalk.classify.options import InputKind
from parcelwalk.errors import InputError, format_names
from parcelwalk.schemas.classify import RULES
from parcelwalk.schemas.match import FORMAT_VERSION

_MAX_LABELS = 255


@dataclass(frozen=True, kw_only=True)
class Model:
    """Everything needed to classify new data and to explain the result. Field names are keys of `model.json`."""

    kind: InputKind
    recipe: Hyperparameters
    som: Som
    evidence: Evidence
    features: tuple[Feature, ...]
    profiles: Float32Array
    """Each unit's mean feature vector, with shape (units, features)."""
    rules: tuple[Rule, ...] = ()
    envelope: Envelope | None = None
    bands: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    """The table columns that the features are derived from."""
    label_class: str | None = None
    profile: str | None = None
    names: dict[str, str] = field(default_factory=dict)
    """Display names, by class code."""
    trust: float = 1.0
    """For parcels, the factor applied to `confidence` and `doubt`. See `compute_calibration_factor` in the search."""
    grid: str = ""
    """The serialized grid of the training scene."""
    trained_on: Int64Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """The flat indices in `grid` of the training pixels, which are excluded from test accuracy."""

    @cached_property
    def rule_set(self) -> RuleSet:
        """The compiled `rules`."""
        return RuleSet(self.rules, self.evidence)


def _to_builtin(value: Any) -> Any:
    """Convert a dataclass to a dict, or an array to a list, for JSON encoding."""
    return (
        {record_field.name: getattr(value, record_field.name) for record_field in fields(value)}
        if is_dataclass(value)
        else value.tolist()
    )


def save_record(path: Path, record: Any) -> None:
    """Write the dataclass `record`, including nested dataclasses and arrays, to `path` as compact JSON."""
    content = {"format_version": FORMAT_VERSION, **_to_builtin(record)}
    path.write_text(json.dumps(content, default=_to_builtin, ensure_ascii=False, separators=(",", ":")), "utf-8")


def load_record[Record](path: Path, record_type: type[Record]) -> Record:
    """Load an instance of `record_type` from a file written by `save_record`."""
    from pydantic import TypeAdapter

    try:
        content = json.loads(path.read_text("utf-8"))
        if content["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{path.name}: format_version is {content['format_version']!r}, and this parcelwalk reads "
                f"{FORMAT_VERSION}. Upgrade, or train the model again."
            )
        return TypeAdapter(record_type).validate_python(content)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path.name}: the model is damaged. Train it again.") from error


def read_model(source: str | Path, rules_path: str | Path | None, kind: InputKind) -> tuple[Model, bool]:
    """Load the model in the result directory `source`, and return it with whether its rules were edited.

    The rules are read from `rules_path` if given, and otherwise from `rules.txt` and `rules.parquet` in the directory.
    Raises `InputError` if the model is not of `kind`, or if the edited rules are invalid.
    """
    model_directory = Path(source).parent if Path(source).name == "model.json" else Path(source)
    if not (model_directory / "model.json").is_file():
        raise InputError(
            f"{model_directory}: there is no model.json. Pass as --model the --out directory of an earlier run."
        )
    model = load_record(model_directory / "model.json", Model)
    if model.kind != kind:
        raise InputError(
            f"{model_directory.name}: this model classifies {model.kind}, and the input is {kind}. Train another."
        )
    rule_paths = (
        [Path(rules_path)]
        if rules_path
        else [path for file_name in ("rules.txt", "rules.parquet") if (path := model_directory / file_name).exists()]
    )
    edited_rules_by_file = {
        path.name: file_rules for path in rule_paths if (file_rules := _read_rules(path, model)) != model.rules
    }
    if not edited_rules_by_file:
        return model, False
    file_name, edited_rules = edited_rules_by_file.popitem()
    if any(other_rules != edited_rules for other_rules in edited_rules_by_file.values()):
        raise InputError(
            f"{model_directory.name}: rules.txt and rules.parquet were edited differently. Choose one with --rules."
        )
    edited_model = replace(model, rules=edited_rules)
    _validate_rule_set(edited_model.rule_set, file_name)
    _reject_shadowed_edits(edited_model.rule_set, model.rules, file_name)
    return edited_model, True


def _read_rules(path: Path, model: Model) -> tuple[Rule, ...]:
    """Read and validate the rules in a text or Parquet file."""
    unit_count, regions = len(model.som.weights), model.evidence.regions
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Pass an edited copy of rules.txt as --rules.")
    if path.suffix != ".parquet":
        content = path.read_bytes()
        try:
            text = content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path.name}: the text is not UTF-8. Save it again as UTF-8.") from None
        return rule_text.parse_rules(text, path.name, unit_count, regions)
    try:
        with pq.ParquetFile(path) as file:
            rows = file.read().to_pylist()
    except pa.ArrowInvalid:
        raise InputError(f"{path.name}: this is not a Parquet file. Edit rules.txt instead.") from None
    rules = []
    for row_number, row in enumerate(rows, 1):
        location = f"{path.name}, row {row_number}"
        clusters = row.get("clusters", "")
        region_values = {region.name: row.get(get_region_column(region.name)) for region in regions}
        has_list_values = all(isinstance(value, list | None) for value in (clusters, *region_values.values()))
        if (
            row.get("label") is None
            or not has_list_values
            or not all(isinstance(cluster, int) for cluster in clusters or ())
        ):
            raise InputError(
                f"{location}: a rule needs a label, and lists of clusters and values. Edit rules.txt instead."
            )
        rule = Rule(
            str(row["label"]),
            tuple(clusters or ()),
            {name: tuple(region_values[name]) for name in region_values if region_values[name]},
        )
        rules.append(rule_text.validate_rule(rule, location, unit_count, regions))
    return tuple(rules)


def get_region_column(region_name: str) -> str:
    """Return a region's column name in `rules.parquet`, with a suffix if it collides with a standard column."""
    return f"{region_name} (region)" if any(region_name == column.name for column in RULES.columns) else region_name


def _reject_shadowed_edits(rule_set: RuleSet, original_rules: tuple[Rule, ...], file_name: str) -> None:
    """Raise `InputError` if an edited rule is shadowed by earlier, unedited rules with a different label."""
    is_unedited = np.array([rule in original_rules for rule in rule_set.rules])
    for rule_index in np.flatnonzero(~is_unedited):
        rule = rule_set.rules[rule_index]
        for cluster in rule.clusters or ([None] if rule.regions else []):
            deciding_rules = rule_set.find_deciding_rules(replace(rule, clusters=(cluster,) if cluster else ()))
            if (
                len(deciding_rules)
                and is_unedited[deciding_rules].all()
                and (rule_set.rule_labels[deciding_rules] != rule_set.rule_labels[rule_index]).all()
            ):
                raise InputError(
                    f"{file_name}: {rule_text.format_rule(rule)} never applies"
                    f"{f' to cluster {cluster}' if cluster else ''}, because the first rule that matches decides: "
                    f"{rule_text.format_rule(rule_set.rules[deciding_rules[0]])}. "
                    "Move your rule above that one."
                )


def _validate_rule_set(rule_set: RuleSet, file_name: str) -> None:
    """Raise `InputError` if `rule_set` exceeds a size limit, or leaves a cell of a non-idle cluster without a rule."""
    if len(rule_set.classes) > _MAX_LABELS:
        raise InputError(
            f"{file_name}: there are {len(rule_set.classes)} labels, and a map holds {_MAX_LABELS}. Merge some."
        )
    if (
        count_combinations(rule_set.evidence.regions[region_index] for region_index in rule_set.used_region_indices)
        > MAX_REGION_COMBINATIONS
    ):
        raise InputError(
            f"{file_name}: the regions have over {MAX_REGION_COMBINATIONS:,} combinations of values. Use fewer."
        )
    if len(
        uncovered_clusters := np.setdiff1d(
            np.nonzero(rule_set.lookup_table < 0)[0], np.flatnonzero(rule_set.evidence.leanings < 0)
        )
        + 1
    ):
        raise InputError(
            f"{file_name}: no rule decides every case of cluster {format_names(uncovered_clusters, 12)}. "
            'Give each a rule without regions, or end with a line such as: ELSE "unknown".'
        )
