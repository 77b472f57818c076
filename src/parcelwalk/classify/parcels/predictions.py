"""The second parcel stage: induce the rules, fill in blank labels, and rank the suspect labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.classify.engine.accuracy import compute_accuracy
from parcelwalk.classify.engine.arrays import Array, count_pairs
from parcelwalk.classify.engine.induction import induce_rules
from parcelwalk.classify.engine.rules import RuleSet
from parcelwalk.classify.model import Model
from parcelwalk.classify.outputs import add_induced_rules, write_model
from parcelwalk.classify.parcels.clustering import BATCH_ROWS, ClusteringResult, write_batches
from parcelwalk.classify.report import write_report
from parcelwalk.classify.result import STRONG_DOUBT_THRESHOLD
from parcelwalk.core.progress import log_step
from parcelwalk.io.write.layers import build_geoparquet_metadata
from parcelwalk.io.write.tables import write_json, write_parquet
from parcelwalk.schemas.classify import PREDICTIONS, SUSPECTS, TRIALS

_PASSTHROUGH_COLUMNS = ("row", "key", "geometry")


def _decode_classes(classes: Sequence[str], class_indices: Array) -> pa.Array:
    return pa.array(classes, pa.string()).take(pa.array(class_indices, mask=class_indices < 0))


def _get_passthrough_columns(table: pa.Table | pa.RecordBatch) -> dict[str, Any]:
    return {name: table[name] for name in _PASSTHROUGH_COLUMNS if name in table.column_names}


def _add_geoparquet_metadata(table: pa.Table, crs: str | None) -> pa.Table:
    return table.replace_schema_metadata(build_geoparquet_metadata(crs)) if "geometry" in table.column_names else table


def _predict_out_of_fold(
    fold_rule_sets: Sequence[RuleSet], batch: pa.RecordBatch, region_codes: Array
) -> tuple[Array, Array]:
    """Return each parcel's out-of-fold class (−1 if unlabelled), and its probability minus the recorded class's."""
    labels, folds, units = (batch[name].to_numpy() for name in ("label", "fold", "fold_unit"))
    predicted, probability_margins = np.full(len(labels), -1), np.zeros(len(labels))
    for fold, rule_set in enumerate(fold_rule_sets):
        held_out = np.flatnonzero(folds == fold)
        predicted[held_out] = rule_set.rule_labels[rule_set.match_rules(units[held_out], region_codes[:, held_out])]
        disagreeing = held_out[predicted[held_out] != labels[held_out]]
        probabilities = [
            rule_set.estimate_probabilities(
                units[disagreeing], region_codes[:, disagreeing], class_indices[disagreeing]
            )
            for class_indices in (predicted, labels)
        ]
        probability_margins[disagreeing] = probabilities[0] - probabilities[1]
    return predicted, probability_margins


def _predict_batch(model: Model, classes: Sequence[str], batch: pa.RecordBatch, region_codes: Array) -> dict[str, Any]:
    """Return the prediction columns for `batch`. Outliers get no class, confidence or rule."""
    rule_set, labels, units = model.rule_set, batch["label"].to_numpy(), batch["unit"].to_numpy()
    is_outlier = batch["is_unlike"].to_numpy(zero_copy_only=False)
    rule_indices = rule_set.match_rules(units, region_codes)
    predicted = rule_set.rule_labels[rule_indices]
    confidence = model.trust * rule_set.estimate_probabilities(units, region_codes, predicted) + (
        1 - model.trust
    ) / len(model.evidence.classes)
    predicted_indices = np.where(is_outlier, -1, predicted + len(classes))
    return {
        "recorded": _decode_classes(classes, labels),
        "predicted": _decode_classes((*classes, *rule_set.classes), predicted_indices),
        "confidence": pa.array(confidence, mask=is_outlier),
        "rule": pa.array(rule_indices + 1, mask=is_outlier),
        "cluster": units + 1,
        "filled": _decode_classes((*classes, *rule_set.classes), np.where(labels >= 0, labels, predicted_indices)),
    }


def predict_parcels(clustering: ClusteringResult, work_directory: Path, output_directory: Path) -> dict[str, Any]:
    """Apply the rules to the assignments in `work_directory`, write the result files, and return the summary."""
    model = clustering.model if clustering.model.rules else add_induced_rules(clustering.model)
    classes, fold_rule_sets = clustering.recorded_classes, [induce_rules(*fold) for fold in clustering.folds]
    region_columns = [f"region_{region_index}" for region_index in range(len(model.evidence.regions))]
    confusion_matrices, filled_counts, suspect_tables = [], [], []

    def process_batch(batch: pa.RecordBatch) -> pa.Table:
        region_codes = np.array([batch[name].to_numpy() for name in region_columns]).reshape(
            len(region_columns), len(batch)
        )
        values, labels = _predict_batch(model, classes, batch, region_codes), batch["label"].to_numpy()
        filled_counts.append(values["recorded"].null_count - values["filled"].null_count)
        if fold_rule_sets:
            out_of_fold, probability_margins = _predict_out_of_fold(fold_rule_sets, batch, region_codes)
            confusion_matrices.append(
                count_pairs(labels[labels >= 0], out_of_fold[labels >= 0], (len(classes), len(classes)))
            )
            suspect_indices = np.flatnonzero(probability_margins > 0)
            suspect_columns = {
                "recorded": _decode_classes(classes, labels[suspect_indices]),
                "predicted": _decode_classes(classes, out_of_fold[suspect_indices]),
            }
            suspect_columns |= {"doubt": model.trust * probability_margins[suspect_indices]}
            suspect_columns |= {
                name: column.take(suspect_indices) for name, column in _get_passthrough_columns(batch).items()
            }
            suspect_tables.append(pa.table(suspect_columns))
        return _add_geoparquet_metadata(PREDICTIONS.to_arrow(values | _get_passthrough_columns(batch)), clustering.crs)

    with log_step("Applying the rules"), pq.ParquetFile(work_directory / "assignments.parquet") as file:
        dictionary_columns = [column.name for column in PREDICTIONS.columns if column.name not in _PASSTHROUGH_COLUMNS]
        tables = map(process_batch, file.iter_batches(4 * BATCH_ROWS))
        write_batches(output_directory / "predictions.parquet", tables, use_dictionary=dictionary_columns)
    with log_step("Writing the report"):
        summary = write_model(output_directory, model) | {
            "accuracy": None,
            "filled": sum(filled_counts),
            **clustering.summary,
        }
        summary["notes"] = notes = list(clustering.notes)
        if fold_rule_sets:
            accuracy = compute_accuracy(np.sum(confusion_matrices, 0), classes, classes, "cross-validation")
            accuracy.write_tables(output_directory)
            notes += accuracy.notes
            write_parquet(output_directory, TRIALS, clustering.trials)
            summary |= {
                "accuracy": accuracy.summary,
                **_write_suspects(output_directory, pa.concat_tables(suspect_tables), clustering.crs),
            }
        write_json(output_directory / "summary.json", summary)
        write_report(output_directory)
    return summary


def _write_suspects(output_directory: Path, suspects: pa.Table, crs: str | None) -> dict[str, int]:
    """Write `suspects.parquet` by descending `doubt`, and return the summary's suspect counts."""
    ranked = suspects.sort_by([("doubt", "descending")]).append_column("rank", pa.array(np.arange(len(suspects)) + 1))
    pq.write_table(_add_geoparquet_metadata(SUSPECTS.to_arrow(ranked), crs), output_directory / "suspects.parquet")
    return {
        "suspects": len(ranked),
        "strong_suspects": int((ranked["doubt"].to_numpy() > STRONG_DOUBT_THRESHOLD).sum()),
    }
