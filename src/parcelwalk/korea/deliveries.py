"""Selection and dating of the files of a delivery, which is one download from the land portal."""

import re
from collections.abc import Sequence

import pyarrow.compute as pc

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.base import InputFile, Part
from parcelwalk.io.read.codes import to_codes
from parcelwalk.korea.products import ProductLayout

_DATE_PATTERN = re.compile(r"(?<!\d)(20\d\d)[-./]?(0[1-9]|1[0-2])(?:[-./]?([0-3]\d))?(?!\d)")
_PART_NUMBER_PATTERN = re.compile(r"(.*\S)\((\d+)\)")
_PRODUCT_PATTERN = re.compile(r"AL_D\d+|LSMD_CONT_[A-Z]+")


def select_full_deliveries(files: Sequence[InputFile]) -> list[InputFile]:
    """Return `files` without the change-only `CH_` files. Raise `InputError` if none remain or a part is missing."""
    full_files = [file for file in files if not any(name.upper().startswith("CH_") for name in file.name_chain)]
    if not full_files:
        raise InputError(f"{files[0].name}: a CH_ file holds changes only. Download the full delivery, AL_….")
    if len(full_files) < len(files):
        log.warning(
            f"Files of changes are not read: "
            f"{format_names((file.name for file in files if file not in full_files), 3)}."
        )
    part_numbers_by_stem: dict[str, set[int]] = {}
    for file in full_files:
        stem, number = _parse_part_number(file)
        part_numbers_by_stem.setdefault(stem, set()).add(number)
    for stem, part_numbers in part_numbers_by_stem.items():
        if len(part_numbers) > 1 and (
            missing_number := next((n for n in range(2, max(part_numbers)) if n not in part_numbers), None)
        ):
            raise InputError(
                f"{stem}: the delivery is incomplete: part ({missing_number}) is missing. Download it again."
            )
    for file in full_files:
        second_part_path = file.path.with_stem(f"{file.path.stem}(2)")
        if second_part_path.exists() and not any(other_file.path == second_part_path for other_file in full_files):
            log.warning(
                f"{file.name} has more parts, such as {second_part_path.name}. "
                "Pass the directory or zip to read them all."
            )
    return full_files


def _parse_part_number(file: InputFile) -> tuple[str, int]:
    match = _PART_NUMBER_PATTERN.fullmatch(file.path.stem)
    return (match[1], int(match[2])) if match else (file.path.stem, 1)


def is_other_product(part: Part, usable_parts: Sequence[Part]) -> bool:
    """Return True if `part`, which lacks class columns, differs from all `usable_parts` in format or product code.

    Otherwise it is a defective part of the same delivery.
    """

    def get_product_key(file: InputFile) -> tuple[str, list[str]]:
        return file.path.suffix.lower(), _PRODUCT_PATTERN.findall(file.path.name.upper())

    return all(get_product_key(part.file) != get_product_key(usable_part.file) for usable_part in usable_parts)


def _find_date(text: str) -> str | None:
    match = _DATE_PATTERN.search(text)
    return "-".join(filter(None, match.groups())) if match else None


def get_delivery_dates(layouts: dict[Part, ProductLayout]) -> dict[Part, str | None]:
    """Return the date of each part in `layouts` as `YYYY-MM[-DD]`, or None.

    The date comes from the name of the file or an enclosing archive. If there are several parts, an undated one uses
    the
    maximum of its delivery's 데이터기준일자 column.
    """
    file_name_dates = {
        part: next(filter(None, map(_find_date, reversed(part.file.name_chain))), None) for part in layouts
    }
    if len(layouts) == 1:
        return file_name_dates
    column_dates: dict[tuple[object, ...], str] = {}

    def get_delivery_key(part: Part) -> tuple[object, ...]:
        return part.file.path.parent, _parse_part_number(part.file)[0]

    for part, layout in layouts.items():
        if file_name_dates[part] is None and "date" in layout.column_indices:
            for batch in part.iter_batches([layout.column_indices["date"]]):
                date = _find_date(pc.max(to_codes(batch.columns[0])).as_py() or "") or ""
                column_dates[get_delivery_key(part)] = max(date, column_dates.get(get_delivery_key(part), ""))
    return {part: date or column_dates.get(get_delivery_key(part)) or None for part, date in file_name_dates.items()}
