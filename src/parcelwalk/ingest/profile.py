"""Column selection and per-batch conversion for the Korean profile."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from parcelwalk.core.options import SideName
from parcelwalk.core.progress import log
from parcelwalk.errors import InputError, format_names
from parcelwalk.ingest.selection import (
    ColumnRequest,
    Columns,
    Converter,
    Selection,
    find_requested_columns,
    reject_key_as_class,
)
from parcelwalk.io.read.arrays import map_distinct_values, set_null_where, to_contiguous_array
from parcelwalk.io.read.base import Part, ReadOptions
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.datasets import Dataset
from parcelwalk.io.read.name_lookup import deduplicate_names
from parcelwalk.korea import codes, deliveries, pnu
from parcelwalk.korea.products import ColumnSamples, ProductLayout, detect_product

LOCALITY_COLUMN, LOT_COLUMN = "법정동명", "지번"
CHARACTERISTIC_COLUMNS = ("price", "zoning", "terrain", "form", "road", "category")
_ROLE_BY_COLUMN: dict[str, str] = {
    "source": "use",
    "target": "category",
    "key": "key",
    LOCALITY_COLUMN: "place",
    LOT_COLUMN: "lot",
}


def get_default_code_list(side: SideName, *, roll_up: bool) -> codes.CodeList:
    """Return the land categories for the target `side`, or the land uses (groups, with `roll_up`) for the source."""
    return (
        codes.load_land_categories()
        if side == "target"
        else codes.load_land_use_groups()
        if roll_up
        else codes.load_land_uses()
    )


def detect_code_list(side: SideName, values: Sequence[str], *, roll_up: bool) -> codes.CodeList:
    """Return the default code list of `side`, unless most `values` are unknown to it and known to the other side's."""
    default_codes, opposite_codes = (
        get_default_code_list(name, roll_up=roll_up) for name in (side, "source" if side == "target" else "target")
    )
    return (
        opposite_codes
        if default_codes.compute_known_share(values) < 0.5 < opposite_codes.compute_known_share(values)
        else default_codes
    )


def _parse_floats(values: pa.Array) -> pa.Array:
    """Parse areas or prices as float64. They are only descriptive, so an invalid value becomes null."""
    try:
        numbers = to_contiguous_array(values).cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        values = pc.replace_substring(to_codes(values), ",", "")
        numbers = set_null_where(values, pc.invert(pc.match_substring_regex(values, r"^\d+(\.\d*)?$"))).cast(
            pa.float64()
        )
    return set_null_where(numbers, pc.invert(pc.is_finite(numbers)))


def _parse_date_field(values: pa.Array) -> NDArray[np.int32]:
    """Parse years or months, with 0 for a blank. Each distinct value is parsed once."""
    encoded = to_contiguous_array(values).dictionary_encode(null_encoding="encode")
    distinct_numbers = [
        int(text[:4]) if text and text[:4].isdecimal() else 0 for text in to_codes(encoded.dictionary).to_pylist()
    ]
    return np.array(distinct_numbers, np.int32)[encoded.indices.to_numpy()] if len(values) else np.zeros(0, np.int32)


@dataclass(kw_only=True)
class KoreanSelection(Selection):
    """A `Selection` for a Korean delivery. Its parts are sorted by date, newest first."""

    layouts: dict[Part, ProductLayout]
    samples: dict[Part, ColumnSamples]
    dates: dict[Part, str | None]
    derives_lots: bool = False
    locality_by_district: dict[str, str | None] = field(default_factory=dict)
    """One 법정동명 (locality name) for each district, by current district code."""
    delivered_districts: set[str] = field(default_factory=set)
    """The district codes as they appear in the ids, before renumbering."""
    periods: set[int] = field(default_factory=set)
    _newest_date_by_district: dict[str, str] = field(default_factory=dict)

    def add_profile_column(self, name: str) -> bool:
        """Select the profile's column `name` in each part that has it, and return whether any does."""
        role = _ROLE_BY_COLUMN.get(name, name)
        for part, layout in self.layouts.items():
            if role in layout.column_indices:
                self.indices_by_part[part][name] = layout.column_indices[role]
        return self.is_selected(name)

    def create_class_converter(self, part: Part, side: SideName, column_label: str) -> Converter:
        return self._create_code_converter(part, side, self.code_lists[side], column_label)

    def _create_code_converter(self, part: Part, name: str, code_list: codes.CodeList, column_label: str) -> Converter:
        if self.samples[part].has_category_symbols(self.indices_by_part[part][name]):
            return codes.parse_category_symbols
        return lambda values: code_list.translate_codes(to_codes(values, column_label=column_label))

    def expand_prefixes(self, prefixes: Sequence[str]) -> set[str]:
        return pnu.expand_prefixes(prefixes)

    def finalize_batch(self, part: Part, columns: Columns) -> Columns:
        row_count = len(columns["row"])
        for name in {"area_m2", "price"} & set(columns):
            columns[name] = _parse_floats(columns[name])
        for name in {"zoning", "terrain", "form", "road"} & set(columns):
            columns[name] = map_distinct_values(
                to_codes(columns[name]), lambda text: None if codes.is_missing(text) else text
            )
        if "category" in self.indices_by_part[part]:
            columns["category"] = self._create_code_converter(
                part, "category", codes.load_land_categories(), part.name
            )(columns["category"])
        if "year" in columns:
            period = 100 * _parse_date_field(columns.pop("year"))
            period += _parse_date_field(columns.pop("month", pa.nulls(row_count, pa.string())))
            self.periods.update(np.unique(period).tolist())
            columns["period"] = pa.array(period)
        if "key" not in columns:
            return columns
        columns["key"] = pnu.remove_pnu_hyphens(columns["key"])
        if self.derives_lots:
            columns[LOT_COLUMN] = pnu.format_lot_numbers(columns["key"])
        return self._drop_superseded_rows(part, columns | {"district": self._derive_districts(columns)})

    def _derive_districts(self, columns: Columns) -> pa.Array:
        """Return each row's current district code, and record the delivered codes and one locality per district."""
        prefixes = pc.utf8_slice_codeunits(columns["key"], 0, 5).dictionary_encode()
        delivered_codes = prefixes.dictionary.to_pylist()
        current_codes = [
            pnu.get_current_prefix(prefix) if len(prefix) == 5 and prefix.isdecimal() else None
            for prefix in delivered_codes
        ]
        districts = pa.array(current_codes, pa.string()).take(prefixes.indices)
        self.delivered_districts.update(
            prefix for prefix, code in zip(delivered_codes, current_codes, strict=True) if code
        )
        for code in filter(None, current_codes):
            if code not in self.locality_by_district:
                first_row_index = pc.index(districts, code).as_py()
                self.locality_by_district[code] = (
                    columns[LOCALITY_COLUMN][first_row_index].as_py() if LOCALITY_COLUMN in columns else None
                )
        return districts

    def _drop_superseded_rows(self, part: Part, columns: Columns) -> Columns:
        """Drop the rows of districts that a part with a later date has already supplied."""
        date = self.dates[part]
        if date is None or len(self.dates) == 1:
            return columns
        district_codes = columns["district"].drop_null().unique().to_pylist()
        superseded_codes = [
            code for code in district_codes if self._newest_date_by_district.setdefault(code, date) != date
        ]
        if not superseded_codes:
            return columns
        keep_mask = pc.invert(pc.is_in(columns["district"], value_set=pa.array(superseded_codes, pa.string())))
        self.dataset.dropped["older delivery"] += keep_mask.false_count
        return {name: values.filter(keep_mask) for name, values in columns.items()}

    def get_metadata(self) -> dict[str, object]:
        delivery_metadata = {
            "product": next(iter(self.layouts.values())).product,
            "date": next(iter(self.dates.values())),
        }
        return {name: value for name, value in delivery_metadata.items() if value} | super().get_metadata()


def _resolve_column_indices(part: Part, layout: ProductLayout, column_request: ColumnRequest) -> dict[str, int]:
    """Return the index of each requested column in `part`. Explicit column names override the detected `layout`."""
    detected_indices = {
        name: layout.column_indices[_ROLE_BY_COLUMN[name]]
        for name in ("key", *column_request.class_columns)
        if _ROLE_BY_COLUMN[name] in layout.column_indices
    }
    column_indices = detected_indices | find_requested_columns(part, column_request)
    if column_request.key or "key" in detected_indices:
        reject_key_as_class(part, column_indices)
    choices = f"Choose from: {format_names(deduplicate_names(part.columns))}"
    for side in column_request.class_columns:
        if side not in column_indices:
            title = get_default_code_list(side, roll_up=False).title
            if layout.product is None:
                raise InputError(
                    f"{part.name}: no column contains the {title}. Name it with --{side}-class. {choices}."
                )
            raise InputError(
                f"{part.name}: this is {layout.product}, and no column contains the {title}. Give the land-use file "
                f"(AL_D194 or AL_D195) first and the cadastre second, or name it with --{side}-class. {choices}."
            )
    if column_request.requires_key and "key" not in column_indices:
        raise InputError(
            f"{part.name}: no column contains the parcel number (PNU). Overlay two layers with --overlay, or name the "
            f"column with --key. {choices}."
        )
    return column_indices


def select_korean_columns(
    name: str, parts: Sequence[Part], read_options: ReadOptions, column_request: ColumnRequest, *, roll_up: bool
) -> KoreanSelection:
    """Return the selection of the `parts` that form one delivery, with the columns of `column_request`.

    `name` labels the input in messages. `roll_up` replaces the land-use codes with their groups.
    """
    samples = {part: ColumnSamples(part) for part in parts}
    layouts = {part: detect_product(part, samples[part]) for part in parts}
    indices_by_part, error_by_part = {}, {}
    for part in parts:
        try:
            indices_by_part[part] = _resolve_column_indices(part, layouts[part], column_request)
        except InputError as column_error:
            error_by_part[part] = column_error
    for part, error in error_by_part.items():
        if not indices_by_part or not deliveries.is_other_product(part, list(indices_by_part)):
            raise error
        log.info("%s lacks the classes, and is not read", part.name)
    usable_parts = list(indices_by_part)
    # In a directory with both products, the cadastre is the target.
    if list(column_request.class_columns) == ["target"]:
        usable_parts = [part for part in usable_parts if "use" not in layouts[part].column_indices] or usable_parts
    for part in usable_parts:
        if (
            layouts[part].product != layouts[usable_parts[0]].product
            or indices_by_part[part].keys() != indices_by_part[usable_parts[0]].keys()
        ):
            raise InputError(
                f"{part.name}: its columns differ from those of {usable_parts[0].name}, so they are not parts of one "
                f"delivery. Choose one product with a glob, such as '{layouts[part].product or 'AL_D194'}_*'."
            )
    dates = deliveries.get_delivery_dates({part: layouts[part] for part in usable_parts})
    if any(dates.values()) and (undated_names := [part.name for part in usable_parts if not dates[part]]):
        log.warning(f"No date is known for {format_names(undated_names, 3)}, so its rows are kept with all others.")
    usable_parts.sort(key=lambda part: dates[part] or "", reverse=True)
    newest_part = usable_parts[0]
    code_lists = {}
    for side in column_request.class_columns:
        has_category_symbols = samples[newest_part].has_category_symbols(indices_by_part[newest_part][side])
        code_list = detect_code_list(side, samples[newest_part][indices_by_part[newest_part][side]], roll_up=roll_up)
        code_lists[side] = codes.load_land_categories() if has_category_symbols else code_list
    selection = KoreanSelection(
        dataset=Dataset(name, usable_parts, read_options),
        indices_by_part={part: indices_by_part[part] for part in usable_parts},
        layouts={part: layouts[part] for part in usable_parts},
        samples=samples,
        dates={part: dates[part] for part in usable_parts},
        code_lists=code_lists,
    )
    if selection.is_selected("key") and selection.add_profile_column("year"):
        selection.add_profile_column("month")
    return selection


def add_worklist_columns(selections: Sequence[KoreanSelection], *, include_characteristics: bool) -> None:
    """Select the locality, lot number and area, each from the first of `selections` that has it.

    With `include_characteristics`, also select the source's `CHARACTERISTIC_COLUMNS`.
    """
    for name in (LOCALITY_COLUMN, LOT_COLUMN, "area_m2"):
        provider = next((selection for selection in selections if selection.add_profile_column(name)), None)
        if provider is None and name == LOT_COLUMN and selections[0].is_selected("key"):
            provider = selections[0]
            provider.derives_lots = True
        if provider and name != "area_m2":
            provider.keep_columns.append(name)
    for name in CHARACTERISTIC_COLUMNS if include_characteristics else ():
        selections[0].add_profile_column(name)


def get_district_names(selections: Sequence[KoreanSelection]) -> dict[str, str]:
    """Return the name, by code, of every district that `selections` read."""
    locality_by_district: dict[str, str | None] = {}
    for selection in selections:
        for code, locality in selection.locality_by_district.items():
            locality_by_district[code] = locality_by_district.get(code) or locality
    return {code: pnu.get_district_name(code, locality) for code, locality in sorted(locality_by_district.items())}


def has_mixed_district_codes(selections: Sequence[KoreanSelection]) -> bool:
    """Return whether one district appears under two codes. Ids are renumbered only in that case."""
    delivered_codes = {code for selection in selections for code in selection.delivered_districts}
    return len({pnu.get_current_prefix(code) for code in delivered_codes}) < len(delivered_codes)
