"""The `[classify]` table of a province's config."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class ClassifySettings:
    """The classification settings of a refresh. The label is the source class, and the target class is a region."""

    enabled: bool = True
    features: tuple[str, ...] = ()
    """Source columns to use as features. By default, the profile's, or the shape measures and the numeric columns."""
    regions: tuple[str, ...] = ()
    """Additional categorical source columns that rules may test."""
    imagery: tuple[Path, ...] = ()
    """A multiband raster, or one file per band. Its zonal statistics per parcel become features."""
    mask: Path | None = None
    """A raster or polygon layer of the imagery's pixels to exclude, such as clouds."""
    mask_values: tuple[int, ...] = ()
    """The values of `mask` to exclude. By default, all nonzero values."""
