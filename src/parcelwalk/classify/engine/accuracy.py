"""Accuracy metrics, computed from the confusion matrix of held-out labels."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.io.write.tables import write_parquet
from parcelwalk.schemas.classify import ACCURACY, CONFUSION, MIN_KAPPA
from parcelwalk.schemas.estimation import ESTIMATES

type EvaluationBasis = Literal["test", "cross-validation"]


@dataclass(frozen=True)
class Accuracy:
    """The overall metrics (`summary`), and the columns of the per-class and confusion tables."""

    summary: dict[str, Any]
    classes: dict[str, Any]
    confusion: dict[str, Any]
    estimates: pa.Table | None = None
    """The design-based estimates, if the labels are a stratified sample."""

    @property
    def notes(self) -> list[str]:
        """A warning if kappa is below the minimum; otherwise empty."""
        if self.summary["kappa"] is None or self.summary["kappa"] >= MIN_KAPPA:
            return []
        return [f"The rules are little better than chance (kappa {self.summary['kappa']:.2f}). Do not rely on them."]

    def write_tables(self, output_directory: Path) -> None:
        """Write `accuracy.parquet`, `confusion.parquet` and any `estimates.parquet` to `output_directory`."""
        write_parquet(output_directory, ACCURACY, self.classes)
        write_parquet(output_directory, CONFUSION, self.confusion)
        if self.estimates is not None:
            write_parquet(output_directory, ESTIMATES, self.estimates)


def compute_accuracy(
    confusion_matrix: Array, true_classes: Sequence[str], predicted_classes: Sequence[str], basis: EvaluationBasis
) -> Accuracy:
    """Compute overall and per-class accuracy from `confusion_matrix`.

    Its rows are `true_classes` and its columns `predicted_classes`. A true class that is not among `predicted_classes`
    has recall 0. `basis` records how the labels were held out.
    """
    from sklearn.metrics import accuracy_score, cohen_kappa_score, precision_recall_fscore_support

    rows, columns = np.nonzero(confusion_matrix)
    true_labels = np.array(true_classes)[rows]
    predicted_labels = np.array(predicted_classes)[columns]
    weights = confusion_matrix[rows, columns]
    present_classes = list(dict.fromkeys(true_labels.tolist()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Kappa of a single class, and few cells for many classes, are valid here.
        kappa = cohen_kappa_score(true_labels, predicted_labels, sample_weight=weights)
        overall_accuracy = accuracy_score(true_labels, predicted_labels, sample_weight=weights)
        precision, recall, f1, support = precision_recall_fscore_support(
            true_labels, predicted_labels, labels=present_classes, sample_weight=weights, zero_division=0
        )
    summary = {
        "basis": basis,
        "overall": float(overall_accuracy),
        "kappa": float(kappa) if np.isfinite(kappa) else None,
        "macro_f1": float(f1.mean()),
    }
    class_metrics = {
        "label": present_classes,
        "support": np.rint(support).astype(int),
        "recall": recall,
        "precision": precision,
        "f1": f1,
    }
    return Accuracy(
        summary,
        class_metrics,
        {"label": true_labels.tolist(), "predicted": predicted_labels.tolist(), "count": weights.astype(float)},
    )
