"""The first pass over an input: validate and convert its selected columns, and stream them to a Parquet file."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.options import SIDES
from parcelwalk.core.progress import track_progress
from parcelwalk.errors import InputError, format_names
from parcelwalk.ingest.selection import Columns, Converter, Selection
from parcelwalk.ingest.store import write_rows
from parcelwalk.ingest.validation import ClassCounter, IdParser, validate_weights
from parcelwalk.io.read.arrays import is_numeric_type, is_string_type, to_contiguous_array
from parcelwalk.io.read.base import Part
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.name_lookup import deduplicate_names
from parcelwalk.io.read.numbers import NumberParser
from parcelwalk.io.read.wkb_headers import get_geometry_families
from parcelwalk.schemas.ingest import ROWS

_COLUMN_TYPES = {column.name: column.type for column in ROWS.columns}


class Scan:
    """Streams a `Selection` to the Parquet file `path`, and collects statistics for validation and the summary."""

    def __init__(self, selection: Selection, path: Path, *, read_geometry: bool, prefixes: Sequence[str] = ()) -> None:
        self.selection = selection
        self.path = path
        self.has_geometry = read_geometry
        self.prefixes = sorted(selection.expand_prefixes(prefixes)) if selection.is_selected("key") else []
        self.written_count = 0
        self.columns: tuple[str, ...] = ()
        self.geometry_families: set[str] = set()
        self.geometry_sample = pa.nulls(0, pa.binary())
        self.numeric_flags: dict[str, set[bool]] = {}
        """For the id and each class column: contains True if any part stores numbers, and False if any stores text."""
        self.id_parser = IdParser(self.format_column_label("key"))
        column_names = deduplicate_names(selection.dataset.parts[0].columns)
        self.class_counters = {
            side: ClassCounter(self.format_column_label(side), f"--{side}-class", column_names)
            for side in SIDES
            if selection.is_selected(side)
        }

    def format_column_label(self, name: str, part: Part | None = None) -> str:
        """Return the file name and original name of the column `name`, for messages."""
        return f"{(part or self.selection.dataset).name}: column {self.selection.get_input_column_name(name)!r}"

    @property
    def dropped_counts(self) -> Counter[str]:
        """The number of rows that were read but not written, by reason."""
        return self.selection.dataset.dropped

    def is_numeric(self, name: str) -> bool:
        """Return whether any part stores the column `name` as numbers."""
        return True in self.numeric_flags.get(name, ())

    def ingest_rows(self, stop_event: threading.Event) -> None:
        """Read, validate and write every batch. Return early if `stop_event` is set."""
        write_rows(
            self.path, track_progress(self._iter_tables(stop_event), f"{self.selection.dataset.name}, batches read")
        )
        if stop_event.is_set():
            return
        self.id_parser.reject_float_rounding()
        name = self.selection.dataset.name
        if not self.written_count and self.dropped_counts["outside the prefix"]:
            raise InputError(f"{name}: no id starts with {format_names(self.prefixes, 5)}. Check --prefix.")
        if not self.written_count:
            raise InputError(f"{name}: there are no rows under the header. Export or download it again.")
        for class_counter in self.class_counters.values():
            if not class_counter.row_counts:
                raise InputError(f"{class_counter.column_label} is blank in every row. Choose another column.")

    def _iter_tables(self, stop_event: threading.Event) -> Iterator[pa.Table]:
        last_row_number = 0
        schema = None
        for part, column_indices in self.selection.indices_by_part.items():
            converters = self._create_converters(part)
            for raw_columns in self.selection.dataset.iter_batches(part, column_indices, geometry=self.has_geometry):
                row_count = len(next(iter(raw_columns.values())))
                columns = {"row": pa.arange(last_row_number + 1, last_row_number + row_count + 1)}
                last_row_number += row_count
                self._record_numeric_flags(part, raw_columns)
                columns |= {
                    name: converters.get(name, to_contiguous_array)(values) for name, values in raw_columns.items()
                }
                columns = self.selection.finalize_batch(part, self._filter_by_prefix(columns))
                self._update_statistics(columns)
                schema = schema or self._build_schema(columns)
                yield _cast_to_schema(columns, schema)
                if stop_event.is_set():
                    return

    def _create_converters(self, part: Part) -> dict[str, Converter]:
        weight_parser = NumberParser(self.format_column_label("weight", part), part.separator)
        converters: dict[str, Converter] = {
            "key": self.id_parser.parse_ids,
            "weight": lambda values: validate_weights(weight_parser.parse_values(values), weight_parser.column_label),
        }
        return converters | {
            side: self.selection.create_class_converter(part, side, self.format_column_label(side, part))
            for side in self.class_counters
        }

    def _record_numeric_flags(self, part: Part, raw_columns: Columns) -> None:
        for name in {"key", *SIDES} & set(raw_columns):
            if raw_columns[name].null_count < len(raw_columns[name]):
                is_mixed = self.selection.indices_by_part[part][name] in part.mixed_type_indices
                self.numeric_flags.setdefault(name, set()).add(is_mixed or is_numeric_type(raw_columns[name].type))

    def _filter_by_prefix(self, columns: Columns) -> Columns:
        if not self.prefixes:
            return columns
        has_prefix = reduce(pc.or_, (pc.starts_with(columns["key"], prefix) for prefix in self.prefixes))
        self.dropped_counts["outside the prefix"] += len(has_prefix) - has_prefix.true_count
        return {name: values.filter(has_prefix) for name, values in columns.items()}

    def _update_statistics(self, columns: Columns) -> None:
        self.written_count += len(columns["row"])
        for side, class_counter in self.class_counters.items():
            class_counter.add_batch(columns[side])
        if self.has_geometry:
            self.geometry_families |= get_geometry_families(columns["geometry"])
            if not len(self.geometry_sample):
                self.geometry_sample = pa.concat_arrays([columns["geometry"].slice(0, 200).drop_null()])

    def _build_schema(self, first_batch: Columns) -> pa.Schema:
        """Return one schema for all parts, which may lack a profile column or differ in a `--keep` column's type."""
        names = {name for column_indices in self.selection.indices_by_part.values() for name in column_indices} | set(
            first_batch
        )
        names |= {"period"} if "year" in names else set()
        fields = {name: data_type for name, data_type in _COLUMN_TYPES.items() if name in names}
        for name in self.selection.keep_columns:
            has_single_type = len(self.selection.indices_by_part) == 1 and not pa.types.is_null(first_batch[name].type)
            fields[name] = (
                first_batch[name].type
                if has_single_type and not is_string_type(first_batch[name].type)
                else pa.string()
            )
        self.columns = tuple(fields)
        return pa.schema(fields)


def _cast_to_schema(columns: Columns, schema: pa.Schema) -> pa.Table:
    arrays = []
    for field in schema:
        values = columns.get(field.name, pa.nulls(len(columns["row"]), field.type))
        is_number_as_text = field.type == pa.string() and pa.types.is_floating(values.type)
        arrays.append(to_codes(values) if is_number_as_text else values.cast(field.type))
    return pa.Table.from_arrays(arrays, schema=schema)
