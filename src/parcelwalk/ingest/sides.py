"""Open one input of a match, and describe it as a `Side` after its scan."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from parcelwalk.core.options import MatchOptions, SideName, SideOptions, Source
from parcelwalk.core.progress import log
from parcelwalk.core.records import InputKind, Side
from parcelwalk.errors import InputError, format_names
from parcelwalk.ingest.profile import select_korean_columns
from parcelwalk.ingest.raster_side import describe_classes, select_subdataset
from parcelwalk.ingest.scan import Scan
from parcelwalk.ingest.selection import ColumnRequest, Selection, select_columns
from parcelwalk.io.read.base import InputFile, ReadOptions
from parcelwalk.io.read.crs import find_out_of_range_coordinate, parse_crs_option, parse_declared_crs
from parcelwalk.io.read.datasets import get_source_name, open_parts
from parcelwalk.io.read.geometry_columns import add_column_geometry
from parcelwalk.io.read.rasters import is_raster, open_raster, read_class_names
from parcelwalk.korea.deliveries import select_full_deliveries
from parcelwalk.korea.products import get_header_names


def find_raster(files: list[InputFile] | Source, side: SideOptions) -> InputFile | None:
    """Return the raster in `files`, or None. Tables take precedence if `side` names a class column."""
    if not isinstance(files, list):
        return None
    rasters = [file for file in files if is_raster(file.path, side.layer)]
    if not rasters or (len(rasters) < len(files) and side.class_column):
        return None
    matching_files = [file for file in rasters if len(rasters) == 1 or side.layer in (file.path.name, file.path.stem)]
    if len(matching_files) != 1:
        raise InputError(
            f"{get_source_name(side.data)}: there are several rasters. Name one with --{side.name}-layer, or "
            f"make a mosaic of them. Choose from: {format_names(file.path.name for file in rasters)}."
        )
    return matching_files[0]


def _create_missing_crs_error(name: str, side: SideName) -> InputError:
    return InputError(
        f"{name}: it declares no coordinate system (CRS), which an overlay requires. "
        f"Give it with --{side}-crs, such as EPSG:5186 for Korean parcels or EPSG:4326 for longitude and latitude."
    )


def create_raster_side(file: InputFile, side: SideOptions, work_directory: Path) -> Side:
    """Return the `Side` of the raster `file`, without copying it. A VRT may be written to `work_directory`."""
    if side.table is not None:
        raise InputError(f"{file.name}: a raster has no ids, so --{side.name}-table cannot be used. Remove it.")
    path = select_subdataset(file, side, work_directory)
    with open_raster(path) as raster:
        declared_crs, driver = parse_declared_crs(raster.crs.to_wkt() if raster.crs else None), raster.driver
        class_labels = read_class_names(raster)
    crs = parse_crs_option(side.crs, f"--{side.name}-crs") if side.crs else declared_crs
    if crs is None:
        raise _create_missing_crs_error(file.name, side.name)
    return Side(
        side=side.name,
        name=file.name,
        kind="raster",
        path=path,
        crs=crs,
        **describe_classes(path, file.name, side),
        metadata={
            "format": driver,
            "files": [file.name],
            **({"is_named": True} if class_labels and not side.class_column else {}),
        },
    )


def open_selection(
    name: str,
    files: list[InputFile] | Source,
    read_options: ReadOptions,
    column_request: ColumnRequest,
    options: MatchOptions,
    temporary_directory: Path,
) -> Selection:
    """Open `files`, extracting archives to `temporary_directory`, and resolve the columns of `column_request`."""
    named_columns = tuple(column for column in (column_request.key, *column_request.class_columns.values()) if column)
    read_options = replace(
        read_options, columns=(*named_columns, *get_header_names()) if options.profile else named_columns
    )
    if options.profile:
        read_options = replace(read_options, legacy_encoding="cp949")
    if options.profile and isinstance(files, list):
        files = select_full_deliveries(files)
    parts = open_parts(files, read_options, temporary_directory)
    if column_request.requires_geometry:
        parts = [add_column_geometry(part) for part in parts]
    if not options.profile:
        return select_columns(name, parts, read_options, column_request)
    return select_korean_columns(name, parts, read_options, column_request, roll_up=options.roll_up)


def require_geometry(selection: Selection, side: SideName) -> None:
    """Raise `InputError` unless `selection` has the geometry and CRS that an overlay requires. No row is read."""
    dataset = selection.dataset
    if not dataset.has_geometry:
        raise InputError(
            f"{dataset.name}: it has no geometry to overlay. To join by parcel id, name the id's column with --key. "
            f"Choose from: {format_names(dataset.parts[0].columns)}."
        )
    if dataset.crs is None:
        raise _create_missing_crs_error(
            next(part.name for part in dataset.parts if part.has_geometry and not parse_declared_crs(part.crs)), side
        )


@dataclass
class ScannedInput:
    """The scan of an input, and the scans of the lookup tables that contain its classes."""

    scan: Scan
    lookup_scans: dict[SideName, Scan] = field(default_factory=dict)
    lookup_row_counts: dict[SideName, dict[str, object]] = field(default_factory=dict)
    """The read, used and dropped row counts of each lookup table."""

    def to_side(self, side: SideName, *, is_overlay: bool) -> Side:
        """Return the `Side` record of `side` for the later stages."""
        scan, class_scan = self.scan, self.lookup_scans.get(side, self.scan)
        selection, code_list = scan.selection, class_scan.selection.code_lists.get(side)
        labels = code_list.labels if code_list else {}
        metadata = selection.get_metadata()
        if side in self.lookup_row_counts:
            metadata["table"] = self.lookup_row_counts[side]
        return Side(
            side=side,
            name=selection.dataset.name,
            kind=self._detect_kind(side, is_overlay=is_overlay),
            path=scan.path,
            columns=scan.columns,
            keep_columns=tuple(selection.keep_columns),
            class_column=class_scan.selection.get_input_column_name(side),
            key_column=selection.get_input_column_name("key"),
            crs=self._resolve_crs(side, is_overlay=is_overlay) if scan.has_geometry else None,
            read_count=scan.written_count + scan.dropped_counts.total(),
            dropped_counts=dict(+scan.dropped_counts),
            is_class_numeric=class_scan.is_numeric(side) and not labels,
            is_key_numeric=scan.is_numeric("key"),
            labels=labels,
            parents=code_list.parents if code_list else {},
            metadata=metadata,
        )

    def _detect_kind(self, side: SideName, *, is_overlay: bool) -> InputKind:
        families, name = self.scan.geometry_families, self.scan.selection.dataset.name
        is_drawing = all(part.format == "DXF" for part in self.scan.selection.dataset.parts)  # its labels are points
        if is_overlay and {"points", "polygons"} <= families and not is_drawing:
            raise InputError(f"{name}: it mixes points, which are counted, and polygons, which are measured. Split it.")
        if families & {"polygons", "collections"}:
            return "polygons"
        if is_overlay and ("points" not in families or len(families) > 1):
            cause = f"it contains {format_names(sorted(families))}" if families else "every geometry is empty"
            raise InputError(f"{name}: {cause}, and an overlay needs polygons or points. Choose another {side}.")
        return "points" if families == {"points"} else "rows"

    def _resolve_crs(self, side: SideName, *, is_overlay: bool) -> str | None:
        """Return the CRS, unless it is geographic and the coordinates are out of range, as in GeoJSON with metres."""
        dataset = self.scan.selection.dataset
        crs = dataset.crs
        if crs and (max_coordinate := find_out_of_range_coordinate(self.scan.geometry_sample, crs)):
            cause = (
                f"{dataset.name}: its CRS is longitude and latitude, "
                f"but it has coordinates such as {max_coordinate:,.0f}."
            )
            if is_overlay or dataset.options.crs:
                raise InputError(f"{cause} Give the true CRS with --{side}-crs.")
            log.warning(f"{cause} Its geometries are kept without a CRS.")
            return None
        return crs
