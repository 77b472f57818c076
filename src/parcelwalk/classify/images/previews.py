"""Display band selection, class colours, and the report's PNG previews."""

import colorsys
import io
import re
from collections.abc import Sequence
from itertools import combinations, cycle

import numpy as np
from PIL import Image

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.reporting.style import PALETTE

_MIN_PREVIEW_SIZE = 600
_MIN_RELATIVE_DEVIATION = 0.1
"""A band is near-constant if its standard deviation is below this fraction of the median band's."""
_CONVENTIONAL_COLOURS = {
    "water|river|lake|수역|하천": "#3b7fc4",
    "forest|wood|임야|산림": "#23703a",
    "urban|built|develop|village|settlement|artificial|시가": "#c8403a",
    "crop|agricult|cultivat|farm|paddy|농업": "#e6c84f",
    "grass|herbac|pasture|meadow|초지": "#a3cf6b",
    "sc?hrub|scrub": "#9a8f45",
    "bare|barren|sediment|sand|나지": "#c9b79c",
    "wetland|marsh|습지": "#5fb8b0",
}


def select_display_bands(pixels: Array) -> tuple[list[int], float | None]:
    """Return the three bands with the highest Optimum Index Factor, and the factor. `pixels` is (bands, pixels).

    OIF = (sum of the three standard deviations) / (sum of the three absolute correlations). A near-constant band, such
    as Sentinel-2's cirrus, is uncorrelated noise and would score highest, so it is skipped if three others remain.
    """
    if len(pixels) < 3 or pixels.shape[1] < 2:
        return [0, 0, min(1, len(pixels) - 1)], None
    covariance = np.cov(pixels)
    deviations = np.sqrt(covariance.diagonal())
    is_near_constant = deviations < min(_MIN_RELATIVE_DEVIATION * np.median(deviations), np.sort(deviations)[-3])
    products = np.outer(deviations, deviations)
    correlations = np.divide(abs(covariance), products, out=np.ones_like(products), where=products > 0)
    best: tuple[float, list[int]] = (-1.0, [])
    pairs = np.array(list(combinations(range(len(pixels)), 2)))
    for first in range(len(pixels) - 2):
        second, third = pairs[pairs[:, 0] > first].T
        correlation_sums = correlations[first, second] + correlations[first, third] + correlations[second, third]
        factors = (deviations[first] + deviations[second] + deviations[third]) / np.maximum(correlation_sums, 1e-12)
        factors[is_near_constant[first] | is_near_constant[second] | is_near_constant[third]] = -1
        best_index = factors.argmax()
        best = max(best, (float(factors[best_index]), [first, int(second[best_index]), int(third[best_index])]))
    return best[1], best[0]


def _format_hex_colour(red: float, green: float, blue: float) -> str:
    return "#" + bytes(round(255 * channel) for channel in (red, green, blue)).hex()


def assign_class_colours(classes: Sequence[str]) -> list[str]:
    """Return a distinct colour for each of `classes`: the conventional one, if the class name matches a pattern."""
    unused_conventional = dict(_CONVENTIONAL_COLOURS)
    palette_colours = (PALETTE[index] for index in (1, 4, 6, 10, 7, 9, 13, 11, 14, 15, 8, 12))
    generated_colours = (
        _format_hex_colour(*colorsys.hsv_to_rgb(hue_index * 0.618034 % 1, 0.6, brightness))
        for hue_index, brightness in enumerate(cycle((0.9, 0.7, 0.5)))
    )
    colours = []
    for name in classes:
        pattern = next((pattern for pattern in unused_conventional if re.search(pattern, name, re.IGNORECASE)), None)
        colours.append(
            unused_conventional.pop(pattern) if pattern else next(palette_colours, None) or next(generated_colours)
        )
    return colours


def assign_unit_colours(shape: tuple[int, int]) -> list[str]:
    """Return a colour for each unit of a SOM of `shape`, so that grid neighbours have similar colours."""
    coordinates = np.indices(shape).reshape(2, -1).T / np.maximum(np.array(shape) - 1, 1)
    return [_format_hex_colour(0.1 + 0.8 * x, 0.1 + 0.8 * y, 0.9 - 0.4 * (x + y)) for y, x in coordinates]


def _encode_png(image: Image.Image) -> bytes:
    zoom = -(-_MIN_PREVIEW_SIZE // max(image.size))
    buffer = io.BytesIO()
    image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST).save(
        buffer, "png", compress_level=1
    )
    return buffer.getvalue()


def render_composite(overview: Array, pixels: Array, bands: Sequence[int]) -> bytes:
    """Render `bands` of `overview` as blue, green and red, stretched between the 2nd and 98th percentile of
    `pixels`.
    """
    channels = []
    for band in reversed(bands):
        low, high = np.percentile(pixels[band], (2, 98)).tolist()
        channels.append(np.clip((overview[band] - low) * (255 / max(high - low, 1e-12)), 0, 255))
    return _encode_png(Image.fromarray(np.stack([*channels, overview[-1] * 255], -1).astype(np.uint8)))


def render_label_map(labels: Array, colours: Sequence[str]) -> bytes:
    """Render `labels` as a PNG, with `colours` for the values from 1, and 0 transparent."""
    image = Image.fromarray(labels)
    image.putpalette(bytes.fromhex("000000" + "".join(colour[1:] for colour in colours)))
    image.info["transparency"] = 0
    return _encode_png(image)
