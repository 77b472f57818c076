"""Detection of a file's product and column roles.

The generic column names (A0, A1, ...) have different meanings in each product, so the values are inspected.
"""

from dataclasses import dataclass, field
from functools import cache

from parcelwalk.io.read.arrays import is_numeric_type, is_string_type, to_contiguous_array
from parcelwalk.io.read.base import Part
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.name_lookup import find_column_index, find_name_indices, normalize_name
from parcelwalk.korea.codes import (
    have_category_symbols,
    load_land_categories,
    load_land_use_groups,
    load_reference_table,
)
from parcelwalk.korea.pnu import are_pnus

_CLASS_ROLES = ("use", "category")
_LOT_WITH_SYMBOL_HEADERS = ("jibun", "지번지목부호")


@dataclass(frozen=True)
class ProductLayout:
    """The detected product and column roles of one file."""

    product: str | None = None
    column_indices: dict[str, int] = field(default_factory=dict)
    """The column index by role: `key`, `use`, `category`, and the others in `schemas/korea/columns.csv`."""


@cache
def _load_column_names() -> dict[str, dict[str, list[str]]]:
    """Return the column names by product and role, in order of preference. Product "" has the descriptive headers."""
    products: dict[str, dict[str, list[str]]] = {}
    for row in load_reference_table("columns"):
        products.setdefault(row["product"], {})[row["role"]] = row["columns"].split("|")
    return products


def get_header_names() -> tuple[str, ...]:
    """Return the column names that identify the header row of a delivery."""
    return tuple(name for role in ("key", *_CLASS_ROLES) for name in _load_column_names()[""][role])


class ColumnSamples:
    """A cache of the first non-blank values of a part's columns, as strings, by column index."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._values: dict[int, list[str]] = {}

    def load_columns(self, column_indices: list[int]) -> None:
        """Read the uncached columns among `column_indices` in one pass."""
        uncached_indices = sorted(set(column_indices) - set(self._values))
        for index, values in zip(
            uncached_indices, self._part.read_sample(uncached_indices) if uncached_indices else [], strict=True
        ):
            sample = to_contiguous_array(values).drop_null().slice(0, 1000)
            if is_string_type(sample.type):
                sample = to_codes(sample).drop_null()
            is_readable = is_string_type(sample.type) or is_numeric_type(sample.type)
            self._values[index] = [_format_value(value) for value in sample.to_pylist()] if is_readable else []

    def __getitem__(self, index: int) -> list[str]:
        self.load_columns([index])
        return self._values[index]

    def has_category_symbols(self, index: int) -> bool:
        """Return True if the column at `index` contains lot numbers that end in a land category symbol."""
        return normalize_name(self._part.columns[index]) in _LOT_WITH_SYMBOL_HEADERS or have_category_symbols(
            self[index]
        )


def _format_value(value: object) -> str:
    return f"{value:.0f}" if isinstance(value, float) and value % 1 == 0 else str(value)


def detect_product(part: Part, samples: ColumnSamples) -> ProductLayout:
    """Return the layout of `part` from its descriptive headers, or else from the `samples` of its generic columns."""
    candidates_by_product = {
        product: {
            role: [index for name in names for index in find_name_indices(name, part.columns)]
            for role, names in roles.items()
        }
        for product, roles in _load_column_names().items()
    }
    samples.load_columns(
        [
            index
            for roles in candidates_by_product.values()
            for role in ("key", *_CLASS_ROLES)
            for index in roles.get(role, [])
        ]
    )
    descriptive_roles = candidates_by_product.pop("")
    layouts = [_match_generic_headers(product, roles, samples) for product, roles in candidates_by_product.items()]
    layout = max([_match_descriptive_headers(part, descriptive_roles, samples), *layouts], key=_score_layout)
    if "key" not in layout.column_indices:
        samples.load_columns(list(range(len(part.columns))))
        key_indices = [index for index in range(len(part.columns)) if are_pnus(samples[index])]
        if len(key_indices) == 1:
            return ProductLayout(layout.product, layout.column_indices | {"key": key_indices[0]})
    return layout


def _score_layout(layout: ProductLayout) -> tuple[int, bool]:
    return sum(role in layout.column_indices for role in _CLASS_ROLES), "key" in layout.column_indices


def _match_descriptive_headers(part: Part, roles: dict[str, list[int]], samples: ColumnSamples) -> ProductLayout:
    """Return the layout for descriptive headers. `roles` has the candidate column indices of each role."""
    column_indices = {role: candidates[0] for role, candidates in roles.items() if candidates}
    for role in ("key", *_CLASS_ROLES):
        if role in column_indices:  # prefer the first non-empty column
            column_indices[role] = next((index for index in roles[role] if samples[index]), column_indices[role])
            find_column_index(part.columns[column_indices[role]], part.columns, part.name)  # rejects duplicates
    if (
        "category" not in column_indices
        and "lot" in column_indices
        and have_category_symbols(samples[column_indices["lot"]])
    ):
        column_indices["category"] = column_indices.pop("lot")
    if "use" in column_indices or ("category" in column_indices and "year" in column_indices):
        return ProductLayout("AL_D195", column_indices)
    if "category" in column_indices:
        return ProductLayout(
            "LSMD_CONT_LDREG" if samples.has_category_symbols(column_indices["category"]) else "AL_D003", column_indices
        )
    return ProductLayout(None, column_indices)


def _match_generic_headers(product: str, roles: dict[str, list[int]], samples: ColumnSamples) -> ProductLayout:
    """Return the layout of `product` if the `samples` of its generic columns match their `roles`, else no product."""

    def has_role_values(role: str, index: int) -> bool:
        values = samples[index]
        if role == "use":
            return load_land_use_groups().compute_known_share(values) > 0.5
        return have_category_symbols(values) or load_land_categories().compute_known_share(values) > 0.5

    column_indices = {
        role: candidates[0] for role, candidates in roles.items() if candidates and role not in _CLASS_ROLES
    }
    if "key" in column_indices and not are_pnus(samples[column_indices["key"]]):
        return ProductLayout()
    for role in _CLASS_ROLES:
        matching_indices = [index for index in roles.get(role, []) if has_role_values(role, index)]
        # If all sampled values are blank, rely on the column name, provided that the key column matched.
        blank_indices = [
            index for index in roles.get(role, []) if "key" in column_indices and _is_blank(samples[index])
        ]
        if matching_indices or (blank_indices and len(blank_indices) == len(roles[role])):
            column_indices[role] = (matching_indices or blank_indices)[0]
    if "key" not in column_indices and not all(role in column_indices for role in _CLASS_ROLES):
        return ProductLayout()
    return ProductLayout(product if any(role in column_indices for role in _CLASS_ROLES) else None, column_indices)


def _is_blank(values: list[str]) -> bool:
    return not any(map(load_land_categories().get_official_code, values))
