"""Detection of the building register, AL_D010 and AL_D155, and conversion of their rows to common columns."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.arrays import map_distinct_values, set_null_where
from parcelwalk.io.read.base import Part
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.name_lookup import find_column_index
from parcelwalk.korea.bulk_text import FURTHER_LOT_COLUMNS, LOT_COLUMNS, RECORD_ID_COLUMN
from parcelwalk.korea.pnu import are_pnus, normalize_pnus, renumber_pnus
from parcelwalk.korea.products import ColumnSamples
from parcelwalk.schemas.evidence import BUILDING_RECORDS

type RegisterKind = Literal["building", "site", "further_lot", "AL_D010", "AL_D155"]

REGISTER_HEADER_NAMES = (*LOT_COLUMNS, "고유번호", "용도지역지구명")
"""The column names that identify the header row of a register."""

_GIS_COLUMNS = {
    "고유번호": "A2",
    "건축물용도코드": "A8",
    "건축물용도명": "A9",
    "사용승인일자": "A13",
    "건축물ID": "A19",
    "위반건축물여부": "A20",
}
"""AL_D010's generic column names, by their descriptive names."""
_USE_COLUMNS = ("주용도코드", "사용승인일")
_OPTIONAL_COLUMNS = (RECORD_ID_COLUMN, "주용도코드명", "외필지수", "부속기타지번명")
_SITE_COLUMNS = ("신구대장구분코드", "주건축물수")
_LOT_TEXT_PATTERN = re.compile(r"(산?)\s*(\d{1,4})(?:-(\d{1,4}))?\s*(?:번지)?")
_LEDGER_BY_LOT_TYPE = {"0": "1", "1": "2"}
"""The PNU's ledger digit by 대지구분코드. Type 2 is a block of a development area, which has no PNU."""


class RegisterLayout(NamedTuple):
    """The kind of a register file, and the index of each column to read, by its descriptive name."""

    kind: RegisterKind
    column_indices: dict[str, int]


def detect_register(part: Part) -> RegisterLayout | None:
    """Return the layout of `part`, or None if it is no known register. Raise `InputError` if it lacks a column."""

    def find_columns(*names: str) -> dict[str, int]:
        indices = {name: find_column_index(name, part.columns, part.name) for name in names}
        return {name: index for name, index in indices.items() if index is not None}

    def require_columns(title: str, *names: str) -> dict[str, int]:
        indices = find_columns(*names)
        if missing_names := [name for name in names if name not in indices]:
            raise InputError(
                f"{part.name}: this file of {title} has no column {format_names(missing_names)}. "
                "Download it again with all its columns."
            )
        return indices

    title = "the building register (표제부, 총괄표제부 or 부속지번)"
    if find_columns(*FURTHER_LOT_COLUMNS):
        indices = require_columns(title, *LOT_COLUMNS, *FURTHER_LOT_COLUMNS)
        return RegisterLayout("further_lot", indices | find_columns(*_OPTIONAL_COLUMNS))
    if find_columns("대지구분코드") and find_columns(RECORD_ID_COLUMN, *_USE_COLUMNS):
        indices = require_columns(title, *LOT_COLUMNS, *_USE_COLUMNS) | find_columns(*_OPTIONAL_COLUMNS)
        return RegisterLayout("site" if find_columns(*_SITE_COLUMNS) else "building", indices)
    if len(find_columns("고유번호", "용도지역지구명")) == 2:
        indices = find_columns("고유번호", "용도지역지구명", "저촉여부")
        return RegisterLayout("AL_D155", indices if "저촉여부" in indices else indices | find_columns("저촉여부코드"))
    if len(find_columns("고유번호", "건축물용도코드", "사용승인일자")) == 3:
        return RegisterLayout("AL_D010", find_columns(*_GIS_COLUMNS))
    generic_indices = find_columns(*_GIS_COLUMNS.values())
    if {"A2", "A8", "A13"} <= generic_indices.keys() and _has_building_values(part, generic_indices):
        indices = {name: generic_indices[alias] for name, alias in _GIS_COLUMNS.items() if alias in generic_indices}
        return RegisterLayout("AL_D010", indices)
    return None


def _has_building_values(part: Part, indices: Mapping[str, int]) -> bool:
    """Return whether A2 has PNUs and A8 has use codes or blanks. Other products use the same generic names."""
    samples = ColumnSamples(part)
    samples.load_columns([indices["A2"], indices["A8"]])
    use_codes = samples[indices["A8"]]
    code_count = sum(bool(re.fullmatch(r"[\dZ]?\d{4}", code)) for code in use_codes)
    return are_pnus(samples[indices["A2"]]) and 2 * code_count >= len(use_codes)


def _pad_digits(values: pa.Array, width: int) -> pa.Array:
    """Return `values` zero-padded to `width`, with null for any that is not a number of at most `width` digits."""
    return map_distinct_values(
        values, lambda text: text.zfill(width) if text.isdecimal() and len(text) <= width else None
    )


def _build_pnus(columns: Mapping[str, pa.Array], names: tuple[str, ...]) -> pa.Array:
    """Return the current PNU from the five lot columns `names`, or null for a block or a main number of 0."""
    district, village, lot_type, main_number, sub_number = (columns[name] for name in names)
    main_number = _pad_digits(main_number, 4)
    pnus = pc.binary_join_element_wise(
        _pad_digits(district, 5),
        _pad_digits(village, 5),
        map_distinct_values(lot_type, _LEDGER_BY_LOT_TYPE.get),
        set_null_where(main_number, pc.equal(main_number, "0000")),
        _pad_digits(sub_number.fill_null("0"), 4),
        "",
    )
    return renumber_pnus(pnus)


def _parse_lot_text(text: str) -> str | None:
    """Return the last nine digits of the PNU of the lot number `text`, or None.

    >>> _parse_lot_text("36-6"), _parse_lot_text("산 12"), _parse_lot_text("외 2필지")
    ('100360006', '200120000', None)
    """
    lot = _LOT_TEXT_PATTERN.fullmatch(text)
    return f"{2 if lot[1] else 1}{lot[2]:0>4}{lot[3] or '':0>4}" if lot else None


def to_building_records(kind: RegisterKind, batch: Mapping[str, pa.Array]) -> pa.Table:
    """Convert `batch`, which has the columns of a `RegisterLayout` of `kind`, to the table `BUILDING_RECORDS`."""
    columns = {name: to_codes(values, column_label=name) for name, values in batch.items()}
    nulls = pa.nulls(len(next(iter(columns.values()))), pa.string())
    records = {column.name: nulls for column in BUILDING_RECORDS.columns}
    if kind == "AL_D010":
        use_codes, use_names, dates, ids = (
            columns.get(name, nulls) for name in ("건축물용도코드", "건축물용도명", "사용승인일자", "건축물ID")
        )
        records |= {
            # The product also has surveyed footprints that were matched to no register entry.
            "kind": pc.if_else(pc.coalesce(use_codes, use_names, dates, ids).is_null(), "footprint", "building"),
            "pnu": normalize_pnus(columns["고유번호"]),
            "has_violation": map_distinct_values(
                columns.get("위반건축물여부", nulls), lambda text: str(text.upper() in ("Y", "1"))
            ),
        }
    else:
        use_codes, use_names, dates = (
            columns.get(name, nulls) for name in ("주용도코드", "주용도코드명", "사용승인일")
        )
        records |= {
            "kind": nulls.fill_null(kind),
            "record_id": columns.get(RECORD_ID_COLUMN, nulls),
            "pnu": _build_pnus(columns, LOT_COLUMNS),
            "has_further_lots": pc.not_equal(columns.get("외필지수", nulls), "0"),
        }
    if kind == "further_lot":
        lot_digits = map_distinct_values(columns.get("부속기타지번명", nulls), _parse_lot_text)
        text_pnus = pc.binary_join_element_wise(pc.utf8_slice_codeunits(records["pnu"], 0, 10), lot_digits, "")
        records |= {
            "main_pnu": records["pnu"],
            "pnu": pc.coalesce(_build_pnus(columns, FURTHER_LOT_COLUMNS), text_pnus),
        }
    records |= {"use_code": pc.utf8_lpad(use_codes, 5, "0"), "use_name": use_names, "approval_text": dates}
    return BUILDING_RECORDS.to_arrow(records)


def to_zone_records(batch: Mapping[str, pa.Array]) -> pa.Table:
    """Convert `batch`, from AL_D155, to `key, zone, relation`. `relation` is 포함, 저촉, 접함 or null."""
    columns = {name: to_codes(values, column_label=name) for name, values in batch.items()}
    zones = columns["용도지역지구명"]
    codes = columns.get("저촉여부코드", pa.nulls(len(zones), pa.string()))
    relations = columns.get("저촉여부", map_distinct_values(codes, {"1": "포함", "2": "저촉", "3": "접함"}.get))
    return pa.table({"key": normalize_pnus(columns["고유번호"]), "zone": zones, "relation": relations})
