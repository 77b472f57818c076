"""Hyperparameter selection by spatial cross-validation on the training labels.

The search varies one hyperparameter at a time, from defaults that suit most scenes. A change is accepted only if its
gain exceeds the gain's standard error over the held-out blocks, because with few blocks the best score is mostly noise.

The selected candidate's score is optimistically biased. The selection is therefore repeated without each fold, and the
reported accuracy is that of each such selection on its excluded fold.
"""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from parcelwalk.classify.engine.arrays import Array, count_pairs
from parcelwalk.classify.engine.hyperparameters import MAX_MAP_SIZE, SMOOTHING_SIZES, Hyperparameters
from parcelwalk.classify.engine.induction import induce_rules
from parcelwalk.classify.engine.neighbourhood import apply_majority_filter
from parcelwalk.classify.engine.rules import MAX_REGION_COMBINATIONS, Evidence, count_combinations
from parcelwalk.classify.engine.som import Som
from parcelwalk.classify.engine.training import TrainingSamples, fit_som

FOLD_COUNT = 4
_MACRO_F1_WEIGHT = 0.15
"""The score is accuracy plus this weight times macro F1, which penalizes candidates that ignore rare classes."""
_MIN_SCORED_SAMPLES, _MIN_SCORED_BLOCKS = 10, 3
_MIN_GAIN = 0.002
_SEPARABLE_ACCURACY = 0.98
_MAP_SIZES = (5, 7, 12, MAX_MAP_SIZE)


def _get_som_key(hyperparameters: Hyperparameters) -> Hyperparameters:
    """Reset regions and smoothing, which do not affect SOM training, to obtain the cache key of the fitted SOMs."""
    return replace(hyperparameters, regions=(), smoothing=1)


@dataclass
class HyperparameterSearch:
    """Cached cross-validation trials on one set of samples. `folds` holds each sample's fold."""

    samples: TrainingSamples
    seed: int
    trials: dict[Hyperparameters, Array] = field(default_factory=dict)
    """Each candidate's out-of-fold predictions. With smoothing, they cover only the samples that have patches."""
    _som_cache: dict[Hyperparameters, list[tuple[Som, Evidence]]] = field(default_factory=dict)
    _block_count_cache: dict[tuple[Hyperparameters, int], Array] = field(default_factory=dict)
    _excluded_fold: int | None = None
    """The fold that is excluded from scoring, during `select_per_fold`."""

    def __post_init__(self) -> None:
        from sklearn.model_selection import StratifiedGroupKFold

        labels, groups = self.samples.labels, self.samples.blocks
        splitter = StratifiedGroupKFold(min(FOLD_COUNT, len(np.unique(groups)), np.bincount(labels).max()))
        self.folds = np.zeros(len(labels), np.int64)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
            fold_indices = [held_out for _, held_out in splitter.split(labels, labels, groups) if len(held_out)]
        for fold, held_out in enumerate(fold_indices):
            self.folds[held_out] = fold
        if len(fold_indices) < 2:
            self.folds = np.unique(groups, return_inverse=True)[1] % 2
        self._fold_by_block = np.full(groups.max() + 1, -1)
        self._fold_by_block[groups] = self.folds

    def fit_folds(self, hyperparameters: Hyperparameters) -> list[tuple[Som, Evidence]]:
        """Return, for each fold, the SOM and evidence fitted on the other folds. The result is cached."""
        key = _get_som_key(hyperparameters)
        if key not in self._som_cache:
            training_indices = (np.flatnonzero(self.folds != fold) for fold in range(self.folds.max() + 1))
            self._som_cache[key] = [
                fit_som(self.samples, sample_indices, key, self.seed) for sample_indices in training_indices
            ]
        return self._som_cache[key]

    def predict_out_of_fold(self, hyperparameters: Hyperparameters) -> Array:
        """Return the out-of-fold predictions, including rule induction and smoothing, and cache them in `trials`."""
        if hyperparameters in self.trials:
            return self.trials[hyperparameters]
        samples, patches = self.samples, self.samples.patches if hyperparameters.smoothing > 1 else None
        predicted = np.zeros(len(self.folds) if patches is None else patches.shape[1], np.int64)
        for fold, (som, evidence) in enumerate(self.fit_folds(hyperparameters)):
            rule_set = induce_rules(evidence, hyperparameters)
            held_out = np.flatnonzero(self.folds[: len(predicted)] == fold)
            if patches is None:
                predicted[held_out] = rule_set.rule_labels[
                    rule_set.match_rules(
                        som.predict_units(samples.features[:, held_out]), samples.region_codes[:, held_out]
                    )
                ]
            elif len(held_out):
                window_size, margin = hyperparameters.smoothing, (patches.shape[2] - hyperparameters.smoothing) // 2
                windows = patches[:, :, margin : margin + window_size, margin : margin + window_size][:, held_out]
                units = som.predict_units(windows.reshape(len(windows), -1))
                labels = (
                    rule_set.rule_labels[
                        rule_set.match_rules(
                            units, samples.region_codes[:, held_out].repeat(window_size * window_size, 1)
                        )
                    ]
                    + 1
                )
                stacked_labels = (labels * windows[-1].ravel()).astype(np.uint8).reshape(-1, window_size)
                predicted[held_out] = (
                    apply_majority_filter(np.ascontiguousarray(stacked_labels.T), window_size)[0, ::window_size] - 1
                )
        self.trials[hyperparameters] = predicted
        return predicted

    def compute_confusion_matrix(self, fold_hyperparameters: Sequence[Hyperparameters]) -> Array:
        """Return the out-of-fold confusion matrix (true × predicted), weighted up to all labelled pixels or parcels."""
        samples = self.samples
        trials = [self.predict_out_of_fold(hyperparameters) for hyperparameters in fold_hyperparameters]
        sample_count, class_count = min(map(len, trials)), len(samples.classes)
        labels = samples.labels[:sample_count]
        predicted = np.choose(self.folds[:sample_count], [trial[:sample_count] for trial in trials])
        weights = (
            samples.sampling_weights
            * np.bincount(samples.labels)
            / np.maximum(np.bincount(labels, None, class_count), 1)
        )
        return count_pairs(labels, predicted, (class_count, class_count), weights[labels])

    def compute_calibration_factor(self, fold_hyperparameters: Sequence[Hyperparameters]) -> float:
        """Return held-out accuracy above chance, divided by the rules' confidence above chance, clipped to [0.01,
        1].

        A SOM tuned on few samples has pure clusters whether or not it generalizes, so its rules are overconfident.
        """
        samples, chance_level = self.samples, 1 / len(self.samples.classes)
        expected_excess = observed_excess = 0.0
        for fold, hyperparameters in enumerate(fold_hyperparameters):
            (som, evidence), held_out = self.fit_folds(hyperparameters)[fold], self.folds == fold
            predicted, labels = self.predict_out_of_fold(hyperparameters)[held_out], samples.labels[held_out]
            units = som.predict_units(samples.features[:, held_out])
            probabilities = induce_rules(evidence, hyperparameters).estimate_probabilities(
                units, samples.region_codes[:, held_out], predicted
            )
            expected_excess += samples.sampling_weights[labels] @ (probabilities - chance_level)
            observed_excess += samples.sampling_weights[labels] @ ((predicted == labels) - chance_level)
        return float(np.clip(observed_excess / expected_excess, 0.01, 1)) if expected_excess > 0 else 1.0

    def _count_by_block(self, hyperparameters: Hyperparameters, sample_count: int) -> Array:
        """Return the correct, true and predicted weights of the first `sample_count` samples.

        The shape is (3, blocks, classes). Empty blocks and those of the excluded fold are omitted.
        """
        if (hyperparameters, sample_count) not in self._block_count_cache:
            samples, predicted = self.samples, self.predict_out_of_fold(hyperparameters)[:sample_count]
            labels, shape = samples.labels[:sample_count], (len(self._fold_by_block), len(samples.classes))
            weights = samples.sampling_weights[labels]
            pairs = (labels, weights * (predicted == labels)), (labels, weights), (predicted, weights)
            tables = [
                count_pairs(samples.blocks[:sample_count], classes, shape, table_weights)
                for classes, table_weights in pairs
            ]
            self._block_count_cache[hyperparameters, sample_count] = np.array(tables)
        counts = self._block_count_cache[hyperparameters, sample_count]
        return counts[:, counts[1].any(1) & (self._fold_by_block != self._excluded_fold)]

    def _compute_jackknife_scores(self, hyperparameters: Hyperparameters, sample_count: int) -> tuple[Array, Array]:
        """Return accuracy and macro F1 of the first `sample_count` samples.

        Element 0 of each array covers all blocks, and element i omits the i-th block.
        """
        block_counts = self._count_by_block(hyperparameters, sample_count)
        correct, actual, predicted = block_counts.sum(1, keepdims=True) - np.pad(block_counts, ((0, 0), (1, 0), (0, 0)))
        class_sizes = np.rint(actual[0] / self.samples.sampling_weights)
        is_scored = ((block_counts[1] > 0).sum(0) >= _MIN_SCORED_BLOCKS) & (class_sizes >= _MIN_SCORED_SAMPLES)
        f1 = 2 * correct[:, is_scored] / (actual + predicted)[:, is_scored]
        return correct.sum(1) / np.maximum(actual.sum(1), 1e-9), f1.sum(1) / max(is_scored.sum(), 1)

    def compute_scores(self, hyperparameters: Hyperparameters) -> tuple[float, float]:
        """Return accuracy, and the macro F1 of the classes that have enough samples and blocks to be scored."""
        accuracy, f1 = self._compute_jackknife_scores(hyperparameters, len(self.predict_out_of_fold(hyperparameters)))
        return float(accuracy[0]), float(f1[0])

    def _can_evaluate(self, hyperparameters: Hyperparameters) -> bool:
        """Return False if a fold is excluded and the SOMs are not cached: `select_per_fold` trains no new SOMs."""
        return self._excluded_fold is None or _get_som_key(hyperparameters) in self._som_cache

    def _compute_margin(self, challenger: Hyperparameters, incumbent: Hyperparameters, standard_errors: float) -> float:
        """Return the gain of `challenger` minus `standard_errors` jackknife standard errors and `_MIN_GAIN`.

        A gain that is confined to one block equals one standard error.
        """
        if not (self._can_evaluate(challenger) and self._can_evaluate(incumbent)):
            return np.inf if self._can_evaluate(challenger) else -np.inf
        sample_count = min(len(self.predict_out_of_fold(challenger)), len(self.predict_out_of_fold(incumbent)))
        accuracy, f1 = np.subtract(
            self._compute_jackknife_scores(challenger, sample_count),
            self._compute_jackknife_scores(incumbent, sample_count),
        )
        gain, *jackknife_gains = accuracy + _MACRO_F1_WEIGHT * f1
        standard_error = np.std(jackknife_gains) * np.sqrt(len(jackknife_gains) - 1) if jackknife_gains else 0
        return float(gain - standard_errors * standard_error - _MIN_GAIN)

    def _select_best(
        self, incumbent: Hyperparameters, challengers: Iterable[Hyperparameters], standard_errors: float = 1
    ) -> Hyperparameters:
        """Return the challenger with the largest positive margin, or else `incumbent`."""
        margins = {
            challenger: self._compute_margin(challenger, incumbent, standard_errors)
            for challenger in challengers
            if challenger != incumbent
        }
        return max(margins, key=margins.__getitem__) if max(margins.values(), default=0) > 0 else incumbent

    def _select_regions(self, hyperparameters: Hyperparameters) -> Hyperparameters:
        """Add regions by forward selection. Each step tries every remaining region alone, and all of them together."""
        regions = {region.name: region for region in self.samples.regions}
        while True:
            remaining_names = tuple(name for name in regions if name not in hyperparameters.regions)
            region_sets = [
                (*hyperparameters.regions, *added)
                for added in (*((name,) for name in remaining_names), remaining_names)
            ]
            allowed_sets = [
                names
                for names in region_sets
                if count_combinations(map(regions.__getitem__, names)) <= MAX_REGION_COMBINATIONS
            ]
            best = self._select_best(
                hyperparameters, (replace(hyperparameters, regions=names) for names in allowed_sets)
            )
            if best == hyperparameters:
                return hyperparameters
            hyperparameters = best

    def select_per_fold(self, fixed_values: Mapping[str, Any]) -> list[Hyperparameters]:
        """Return, for each fold, the hyperparameters selected on the other folds. Call `select_hyperparameters`
        first.
        """
        nested_search, fold_hyperparameters = copy(self), []
        for fold in range(self.folds.max() + 1):
            nested_search._excluded_fold = fold
            fold_hyperparameters.append(nested_search.select_hyperparameters(fixed_values))
        return fold_hyperparameters

    def select_hyperparameters(self, fixed_values: Mapping[str, Any]) -> Hyperparameters:
        """Return the best hyperparameters whose fields have the `fixed_values`.

        Pixels are spatially autocorrelated, so a scene's effective sample size is below its label count. An image
        therefore starts from a small SOM with strong augmentation, and a table from a larger SOM.
        """
        samples, is_image = self.samples, self.samples.patches is not None
        min_size = min(int(np.ceil(np.sqrt(2 * len(samples.classes)))), MAX_MAP_SIZE)
        small_size, medium_size, *large_sizes = (max(side, min_size) for side in _MAP_SIZES)
        defaults = Hyperparameters(
            neighbourhood="near" if "near" in samples.feature_counts else "none",
            side=small_size if is_image else medium_size,
            is_cautious=is_image,
        )
        hyperparameters = replace(defaults, **fixed_values)

        def create_variant(**changes: Any) -> Hyperparameters:
            return replace(hyperparameters, **{**changes, **fixed_values})

        hyperparameters = hyperparameters if "regions" in fixed_values else self._select_regions(hyperparameters)
        hyperparameters = self._select_best(
            hyperparameters, [create_variant(neighbourhood=value) for value in samples.feature_counts]
        )
        size_candidates = [
            create_variant(side=small_size, is_cautious=True),
            create_variant(side=medium_size, is_cautious=False),
        ]
        for side in large_sizes:  # Large SOMs are expensive, so stop once more units give no gain.
            if self._compute_margin(size_candidates[-1], size_candidates[-2], standard_errors=0) <= 0:
                break
            size_candidates.append(create_variant(side=side, is_cautious=False))
        hyperparameters = self._select_best(hyperparameters, size_candidates)
        simpler_candidates = [create_variant(tuning=value, is_cautious=False) for value in ("discriminant", "none")]
        # Require a larger margin: these candidates are seldom better, and they drop rare classes.
        hyperparameters = self._select_best(hyperparameters, simpler_candidates, standard_errors=2)
        if self.compute_scores(hyperparameters)[0] >= _SEPARABLE_ACCURACY:
            # The classes do not overlap, so frequency priors would only shift boundaries towards the rare classes.
            hyperparameters = self._select_best(create_variant(balance=1.0), [hyperparameters])
        elif not is_image:
            hyperparameters = self._select_best(hyperparameters, [create_variant(balance=0.0)])
        hyperparameters = hyperparameters if "regions" in fixed_values else self._select_regions(hyperparameters)
        # Smoothing is evaluated on the same SOMs, so its gain has no training variance.
        return (
            self._select_best(
                hyperparameters, [create_variant(smoothing=value) for value in SMOOTHING_SIZES], standard_errors=0
            )
            if is_image
            else hyperparameters
        )
