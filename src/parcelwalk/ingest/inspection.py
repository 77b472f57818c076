"""The result classes of `inspect`, and their text formatting."""

from dataclasses import dataclass, field

from parcelwalk.core.formatting import align_columns, format_count
from parcelwalk.errors import format_names

SAMPLE_ROWS = 50_000


@dataclass(frozen=True)
class ColumnProfile:
    """The statistics of a column's first `SAMPLE_ROWS` rows. `distinct` and `blank` are counts."""

    name: str
    role: str
    """Starts with `id` or `class`, or is empty."""
    is_numeric: bool
    distinct: int
    blank: int
    samples: tuple[str, ...]
    """The most frequent values."""


@dataclass(frozen=True, kw_only=True)
class TableProfile:
    """The metadata of a set of files with the same columns, or of one raster."""

    files: tuple[str, ...]
    format: str
    product: str | None = None
    layer: str | None = None
    encoding: str | None = None
    separator: str | None = None
    crs: str | None = None
    geometry: str | None = None
    rows: int
    """The row count, or the cell count of a raster."""
    dropped: dict[str, int] = field(default_factory=dict)
    columns: tuple[ColumnProfile, ...] = ()
    faults: tuple[str, ...] = ()
    """The messages of the errors that `match` would raise for these columns."""

    def get_likely_columns(self, role: str) -> list[str]:
        """Return the names of the columns whose inferred role is `role`: `id` or `class`."""
        return [column.name for column in self.columns if column.role.startswith(role)]

    @property
    def unit(self) -> str:
        """What `rows` counts."""
        return "cell" if (self.geometry or "").startswith("raster") else "row"

    def __str__(self) -> str:
        dropped_text = format_names(f"{row_count:,} {reason}" for reason, row_count in self.dropped.items())
        metadata = {
            "Files" if len(self.files) > 1 else "File": format_names(self.files, 6),
            "Product": self.product,
            "Format": self.format + (f", separated by {self.separator!r}" if self.separator else ""),
            "Layer": self.layer,
            "Encoding": self.encoding,
            "Geometry": self.geometry,
            "CRS": self.crs or (self.geometry and "not declared: an overlay needs --source-crs or --target-crs"),
            f"{self.unit.title()}s": f"{self.rows:,}" + (f" (left out: {dropped_text})" if dropped_text else ""),
            "Likely id": format_names(self.get_likely_columns("id")),
            "Likely classes": format_names(self.get_likely_columns("class")),
        }
        lines = [f"{label + ':':<16}{value}" for label, value in metadata.items() if value]
        if self.columns:
            table_rows = [("Column", "Role", "Stored as", "Distinct", "Blank", "Commonest values")]
            for column in self.columns:
                samples = ", ".join(_truncate_text(text) for text in column.samples)
                storage_type = "number" if column.is_numeric else "text"
                table_rows.append(
                    (column.name, column.role, storage_type, f"{column.distinct:,}", f"{column.blank:,}", samples)
                )
            lines += ["", *align_columns(table_rows)]
            if self.rows > SAMPLE_ROWS:
                lines.append(f"Column statistics use the first {SAMPLE_ROWS:,} rows.")
        return "\n".join([*lines, *(f"Error: {message}" for message in self.faults)])


@dataclass(frozen=True)
class Inspection:
    """The profile of an input. `print(inspection)` gives the command's output."""

    name: str
    tables: tuple[TableProfile, ...]
    command: str | None = None
    """A suggested `match` command line, if one table has two likely class columns."""

    def __str__(self) -> str:
        sizes = format_names(format_count(table.rows, table.unit) for table in self.tables)
        contents = sizes if len(self.tables) == 1 else f"{len(self.tables)} different tables or rasters: {sizes}"
        hint_lines = [f"Next: {self.command}"] if self.command else []
        return "\n\n".join([f"{self.name} holds {contents}.", *map(str, self.tables), *hint_lines])


def _truncate_text(text: str) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= 24 else f"{text[:23]}…"
