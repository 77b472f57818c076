"""The elevation model and the categorical layers that rules may test."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.engine.rules import Region, RuleSet
from parcelwalk.classify.images.imagery import RasterReader, Scene
from parcelwalk.classify.images.layers import CategoricalLayer, open_region
from parcelwalk.classify.images.terrain import ELEVATION_REGION_NAME, encode_elevations
from parcelwalk.core.options import Source
from parcelwalk.errors import InputError, format_names
from parcelwalk.geometry.grid import Window

type RegionReader = Callable[[Window], Array]
"""Returns the region code of each pixel in a window."""


class RegionLayers:
    """The `--dem` raster, and the `--region` layers by name."""

    def __init__(self, scene: Scene, dem: Source | None, specifications: Sequence[str]) -> None:
        self.dem = None if dem is None else RasterReader(str(dem), scene.exit_stack, scene.grid)
        self.layers: dict[str, CategoricalLayer] = {}
        self._has_known_value: dict[str, bool] = {}
        for specification in specifications:
            name, layer = open_region(str(specification), scene)
            while name in self.layers or (name == ELEVATION_REGION_NAME and self.dem):
                name += "_2"
            self.layers[name] = layer

    def read_elevations(self, window: Window) -> Array:
        """Return the elevations in `window`, with NaN for nodata."""
        assert self.dem is not None
        return np.asarray(self.dem.read_window(window, np.empty((1, window.height, window.width), np.float32))[0])

    def read_region_codes(self, region: Region, window: Window) -> Array:
        """Return the codes of `region` in `window`. Values are matched by name, since layers differ between scenes."""
        if region.breaks:
            codes = encode_elevations(self.read_elevations(window), region)
        else:
            layer, code_by_value = self.layers[region.name], {value: code for code, value in enumerate(region.values)}
            lookup_table = [code_by_value.get(value, len(code_by_value)) for value in layer.values] + [
                len(code_by_value)
            ] * 2
            codes = np.array(lookup_table, np.int32)[layer.read_codes(window)]
        self._has_known_value.setdefault(region.name, False)
        if codes.min() < len(region.values):
            self._has_known_value[region.name] = True
        return codes

    def create_readers(self, rule_set: RuleSet) -> dict[str, RegionReader]:
        """Return a reader for each region that `rule_set` tests. Raise `InputError` if a region has no layer."""
        model_regions = rule_set.evidence.regions
        used_regions = [rule_set.evidence.regions[region_index] for region_index in rule_set.used_region_indices]
        missing_names = [region.name for region in used_regions if not region.breaks and region.name not in self.layers]
        unmatched_names = [name for name in self.layers if all(name != region.name for region in model_regions)]
        if len(missing_names) == len(unmatched_names) == 1:  # Assume the same layer under another name.
            self.layers[missing_names.pop()] = self.layers.pop(unmatched_names[0])
        if missing_names:
            raise InputError(
                f"The model's rules name the region {format_names(missing_names)}. "
                f"Pass it as --region FILE:{missing_names[0]}."
            )
        if any(region.breaks for region in used_regions) and not self.dem:
            raise InputError("The model's rules name elevation regions. Pass an elevation model as --dem.")
        return {region.name: partial(self.read_region_codes, region) for region in used_regions}

    def format_warnings(self) -> list[str]:
        """Return a warning for each region that was read but had no known value at any pixel."""
        return [
            f"The region {name} has no value that the model knows anywhere in the image, so only general rules applied."
            for name, has_known_value in self._has_known_value.items()
            if not has_known_value
        ]
