"""Generate parcels with given class counts. Their locations, ids, prices and other attributes are synthetic."""

import csv
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from parcelwalk.geometry.arrays import IntArray

BLANK_SHARE = 0.015
"""The share of additional parcels with a blank land use, as in real deliveries. The rules impute their class."""
OUTLIER_SHARE = 0.015
"""The share of parcels whose attributes are drawn from a random parcel's land use. The rules rank them as suspects."""

ATTRIBUTE_LABELS = {
    "zoning": {
        "13": "제1종일반주거지역", "14": "제2종일반주거지역", "15": "제3종일반주거지역", "16": "준주거지역",
        "22": "일반상업지역", "33": "준공업지역", "41": "보전녹지지역", "42": "생산녹지지역", "43": "자연녹지지역",
        "44": "개발제한구역",
    },
    "terrain": {"01": "저지", "02": "평지", "03": "완경사", "04": "급경사", "05": "고지"},
    "shape": {"01": "정방형", "02": "가로장방", "03": "세로장방", "04": "사다리형", "05": "부정형", "06": "자루형"},
    "road": {
        "01": "광대로한면", "02": "광대소각", "04": "중로한면", "05": "중로각지", "06": "소로한면", "07": "소로각지",
        "08": "세로한면(가)", "09": "세로각지(가)", "10": "세로한면(불)", "12": "맹지",
    },
}  # fmt: skip
"""The code-to-label mapping of each categorical attribute."""


def _read_packaged_csv(package: str, *path: str) -> list[dict[str, str]]:
    return list(csv.DictReader(files(package).joinpath("/".join(path)).read_text("utf-8").splitlines()))


def load_use_profiles() -> list[dict[str, str]]:
    """Return the paper's 21 land-use classes, each with its closest official code and synthetic attributes."""
    return _read_packaged_csv("parcelwalk.operations.demo", "uses.csv")


def load_paper_counts(region: str) -> IntArray:
    """Return the paper's counts for `region`, `seoul` or `jeonnam`, with shape (21 land uses, 20 categories)."""
    rows = _read_packaged_csv("parcelwalk.schemas", "paper", f"{region}.csv")
    return np.array([list(row.values())[1:] for row in rows], np.int64)


@dataclass(frozen=True)
class Parcels:
    """Parcels on a square grid in row-major order. `use`, `category` and `attributes` index their code lists."""

    grid_size: int
    use: IntArray
    """-1 means a blank land use."""
    category: IntArray
    area_m2: IntArray
    price_won: IntArray
    attributes: dict[str, IntArray]

    def __len__(self) -> int:
        return len(self.use)


def _compute_remoteness(count: int, grid_size: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return a score per grid cell that increases with the distance from the centre, plus five random local peaks."""
    y, x = (axis / grid_size for axis in np.divmod(np.arange(count), grid_size))
    remoteness: NDArray[np.float64] = np.hypot(x - 0.5, y - 0.45)
    for hill_x, hill_y in rng.random((5, 2)):
        remoteness += 0.3 * np.maximum(0, 1 - ((x - hill_x) ** 2 + (y - hill_y) ** 2) / 0.015)
    return remoteness


def generate_parcels(counts: IntArray, seed: int) -> Parcels:
    """Return exactly `counts[use, category]` parcels per class pair, plus `BLANK_SHARE` more with a blank land use.

    The same `seed` gives the same parcels.
    """
    rng, profiles = np.random.default_rng(seed), load_use_profiles()

    def get_profile_values(name: str) -> NDArray[np.float64]:
        return np.array([float(profile[name]) for profile in profiles])

    cells = np.repeat(np.arange(counts.size), counts.ravel())
    blank_cells = rng.choice(cells, round(BLANK_SHARE * len(cells)))
    use, category = np.divmod(np.concatenate([cells, blank_cells]), counts.shape[1])
    count, grid_size = len(use), int(np.ceil(np.sqrt(len(use))))
    grid_order = np.empty(count, np.int64)
    by_remoteness = np.argsort(get_profile_values("remoteness")[use] + rng.normal(0, 0.12, count))
    grid_order[np.argsort(_compute_remoteness(count, grid_size, rng))] = by_remoteness
    use, category = use[grid_order], category[grid_order]
    apparent_use = np.where(rng.random(count) < OUTLIER_SHARE, rng.choice(use, count), use)
    attributes = {}
    for name, labels in ATTRIBUTE_LABELS.items():
        modal_index = np.array([list(labels).index(profile[name]) for profile in profiles])[apparent_use]
        attributes[name] = np.where(rng.random(count) < 0.75, modal_index, rng.integers(len(labels), size=count))
    return Parcels(
        grid_size=grid_size,
        use=np.where(grid_order < len(cells), use, -1),
        category=category,
        area_m2=np.ceil(get_profile_values("area_m2")[apparent_use] * rng.lognormal(0, 0.4, count)).astype(np.int64),
        price_won=(get_profile_values("price_won")[apparent_use] * rng.lognormal(0, 0.35, count) // 100 * 100).astype(
            np.int64
        ),
        attributes=attributes,
    )
