"""The hyperparameters that cross-validation selects, and their ranges."""

from dataclasses import dataclass
from typing import Literal

Neighbourhood = Literal["none", "near", "wide"]
Tuning = Literal["none", "discriminant", "full"]
Method = Literal["som", "paper", "isodata"]

_NEAR_WINDOWS = (("mean", 3), ("mean", 7), ("texture", 3))
NEIGHBOURHOOD_WINDOWS: dict[Neighbourhood, tuple[tuple[str, int], ...]] = {
    "none": (),
    "near": _NEAR_WINDOWS,
    "wide": (*_NEAR_WINDOWS, ("mean", 15), ("texture", 7)),
}
"""The (statistic, window size) features added per band. Each entry extends the previous one, so one sample serves
all.
"""

SMOOTHING_SIZES = (1, 3, 5)
MAX_MAP_SIZE = 15
"""The largest side of the SOM grid. Cluster numbers must fit in a byte."""
MAX_CLASSES = 200

_TUNING_DESCRIPTIONS = {
    "none": "no supervised tuning",
    "discriminant": "on discriminant axes",
    "full": "tuned to the labels",
}


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """The training settings of a classifier. Field names are keys of `recipe` in `model.json` and `summary.json`."""

    method: Method = "som"
    neighbourhood: Neighbourhood = "none"
    side: int = 8
    """The SOM has side × side units. The paper's method and ISODATA ignore this, and have up to ten."""
    tuning: Tuning = "full"
    is_cautious: bool = False
    """Whether tuning uses stronger data augmentation. See `tuning.create_augmentation`."""
    balance: float = 0.2
    """A class's total weight is its frequency to the power 1 − balance."""
    regions: tuple[str, ...] = ()
    smoothing: int = 1
    """The window size of the majority filter, in pixels."""

    def __str__(self) -> str:
        """Return the description shown in reports.

        >>> print(Hyperparameters(side=4, regions=("elevation",), smoothing=3))
        4×4 map, tuned to the labels, regions: elevation, 3×3 vote
        """
        method_descriptions = {"paper": "the paper's map of 10 units", "isodata": "ISODATA"}
        parts = [
            method_descriptions.get(self.method) or f"{self.side}×{self.side} map, {_TUNING_DESCRIPTIONS[self.tuning]}"
        ]
        if self.is_cautious and self.tuning == "full":
            parts[0] += " with caution"
        if self.neighbourhood != "none":
            parts.append(
                f"neighbourhoods up to {max(size for _, size in NEIGHBOURHOOD_WINDOWS[self.neighbourhood])} pixels"
            )
        if self.method == "som" and self.balance in (0, 1):
            parts.append("classes weighed equally" if self.balance else "classes at their own frequency")
        if self.regions:
            parts.append("regions: " + " and ".join(self.regions))
        if self.smoothing > 1:
            parts.append(f"{self.smoothing}×{self.smoothing} vote")
        return ", ".join(parts)
