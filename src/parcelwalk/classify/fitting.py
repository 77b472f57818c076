"""Model fitting: hyperparameter search, the final fit, and the cross-validation results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from parcelwalk.classify.engine.accuracy import Accuracy, compute_accuracy
from parcelwalk.classify.engine.features import Feature, compute_unit_profiles
from parcelwalk.classify.engine.hyperparameters import Hyperparameters
from parcelwalk.classify.engine.rules import MAX_REGION_COMBINATIONS, count_combinations
from parcelwalk.classify.engine.search import HyperparameterSearch
from parcelwalk.classify.engine.training import TrainingSamples, fit_som
from parcelwalk.classify.model import Model
from parcelwalk.classify.options import ClassifyOptions, InputKind, create_paper_hyperparameters
from parcelwalk.errors import InputError
from parcelwalk.schemas.classify import TRIALS

_FINAL_ITERATION_MULTIPLIER = 4
"""The number of tuning steps of the final fit, relative to a cross-validation trial."""


@dataclass(frozen=True)
class FittedModels:
    """The fitted model and optional ISODATA baseline, before rule induction, and the search that produced them."""

    model: Model
    baseline: Model | None
    search: HyperparameterSearch
    fold_hyperparameters: list[Hyperparameters]
    """For each fold, the hyperparameters selected on the other folds."""
    trials: dict[str, list[Any]]
    """The columns of `trials.parquet`."""

    def compute_cross_validated_accuracy(self, model: Model) -> Accuracy:
        """Return the out-of-fold accuracy of `model`, which is either `self.model` or `self.baseline`."""
        classes = self.search.samples.classes
        fold_hyperparameters = (
            self.fold_hyperparameters if model is self.model else [model.recipe] * len(self.fold_hyperparameters)
        )
        return compute_accuracy(
            self.search.compute_confusion_matrix(fold_hyperparameters), classes, classes, "cross-validation"
        )


def fit_models(
    samples: TrainingSamples, features: Sequence[Feature], options: ClassifyOptions, kind: InputKind
) -> FittedModels:
    """Select hyperparameters within the limits of `options`, and fit a model of `kind` on all `samples`.

    `features` describes the rows of `samples.features`.
    """
    region_names = tuple(region.name for region in samples.regions)
    uses_all_regions = options.all_regions or options.recipe == "paper" or options.baseline
    if uses_all_regions and count_combinations(samples.regions) > MAX_REGION_COMBINATIONS:
        raise InputError(
            f"Together the regions have over {MAX_REGION_COMBINATIONS:,} combinations of values. Pass fewer."
        )
    if (options.map_size or 99) ** 2 < len(samples.classes):
        raise InputError(
            f"--map-size {options.map_size} has fewer units than the {len(samples.classes)} classes. Increase it."
        )

    def fit_model(hyperparameters: Hyperparameters) -> Model:
        search.predict_out_of_fold(hyperparameters)
        som, evidence = fit_som(
            samples, np.arange(len(samples.labels)), hyperparameters, options.seed, _FINAL_ITERATION_MULTIPLIER
        )
        profiles = compute_unit_profiles(som, samples.features, evidence.units)
        used_features = tuple(features[: len(som.mean)])
        return Model(
            kind=kind, recipe=hyperparameters, som=som, evidence=evidence, features=used_features, profiles=profiles
        )

    with threadpool_limits(1, "blas"):  # The matrices are small, and results must not depend on the core count.
        search = HyperparameterSearch(samples, options.seed)
        is_paper, fixed_values = options.recipe == "paper", options.get_fixed_hyperparameters(region_names)
        selected = (
            create_paper_hyperparameters("paper", region_names)
            if is_paper
            else search.select_hyperparameters(fixed_values)
        )
        model = fit_model(selected)
        baseline = fit_model(create_paper_hyperparameters("isodata", region_names)) if options.baseline else None
        trials = TRIALS.transpose_rows(
            [(str(candidate), *search.compute_scores(candidate), candidate == selected) for candidate in search.trials]
        )
        fold_hyperparameters = (
            [selected] * len(search.fit_folds(selected)) if is_paper else search.select_per_fold(fixed_values)
        )
        return FittedModels(model, baseline, search, fold_hyperparameters, trials)
