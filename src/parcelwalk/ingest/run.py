"""Run the ingest stage: read the inputs that `MatchOptions` names, and return `Inputs`."""

import contextvars
import os
import shutil
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import fields, replace
from pathlib import Path

from parcelwalk.core.options import SIDES, MatchOptions, SideName, is_expect_keyword
from parcelwalk.core.records import Inputs, Mode, Side
from parcelwalk.core.validation import to_tuple
from parcelwalk.errors import InputError, format_names
from parcelwalk.ingest import profile, second_pass
from parcelwalk.ingest.crosstab import ingest_crosstab
from parcelwalk.ingest.modes import select_mode
from parcelwalk.ingest.scan import Scan
from parcelwalk.ingest.selection import ColumnRequest, Selection
from parcelwalk.ingest.sides import ScannedInput, create_raster_side, find_raster, open_selection, require_geometry
from parcelwalk.ingest.store import rewrite_column
from parcelwalk.io.read.base import ReadOptions
from parcelwalk.io.read.datasets import get_source_name, resolve_files
from parcelwalk.io.read.files import list_input_files
from parcelwalk.io.read.rasters import is_raster, list_vrt_sources
from parcelwalk.korea import pnu
from parcelwalk.korea.expect import DEFAULT_EXPECT, DEFAULT_EXPECT_GROUPS
from parcelwalk.schemas.ingest import ROWS
from parcelwalk.schemas.match import MISMATCHES, PAIRS

_RESERVED_COLUMN_NAMES = {
    "year",
    "month",
    *(column.name for table in (ROWS, PAIRS, MISMATCHES) for column in table.columns),
}


def ingest_sides(
    options: MatchOptions,
    work_directory: Path,
    *,
    include_characteristics: bool = False,
    load_legend_codes: second_pass.LegendCodeLoader = lambda side: [],
) -> Inputs:
    """Read the inputs of `options` into Parquet files in `work_directory`, and return their description.

    Under the Korean profile, `include_characteristics` adds the source's price, zoning, terrain, form, road and
    category. `load_legend_codes` supplies the legend spellings that take precedence when spelling variants are merged.
    """
    mode = select_mode(options)
    work_directory.mkdir(parents=True, exist_ok=True)
    if mode == "table":
        return ingest_crosstab(options, work_directory, load_legend_codes)
    with tempfile.TemporaryDirectory(prefix="unpacked-", dir=work_directory) as temporary_directory:
        raster_sides, scanned_inputs, mode = _open_inputs(options, mode, work_directory, Path(temporary_directory))
        _select_extra_columns(
            options,
            [scanned_input.scan.selection for scanned_input in scanned_inputs.values()],
            [scan.selection for scanned in scanned_inputs.values() for scan in scanned.lookup_scans.values()],
            include_characteristics=include_characteristics,
        )
        scans = [
            scan
            for scanned_input in scanned_inputs.values()
            for scan in (scanned_input.scan, *scanned_input.lookup_scans.values())
        ]
        if options.prefix and not any(scan.prefixes for scan in scans):
            raise InputError("--prefix keeps the ids that start with it. Name the id's column with --key.")
        _run_scans_concurrently(scans)
    _run_second_passes(options, mode, list(scanned_inputs.values()), scans, load_legend_codes)
    sides = {
        side: raster_sides.get(side)
        or scanned_inputs["source" if mode == "single" else side].to_side(side, is_overlay=mode == "overlay")
        for side in SIDES
    }
    districts = profile.get_district_names(_filter_korean_selections([scan.selection for scan in scans]))
    return Inputs(
        mode=mode, source=sides["source"], target=sides["target"], districts=districts, weight_column=options.weight
    )


def _filter_korean_selections(selections: Sequence[Selection]) -> list[profile.KoreanSelection]:
    return [selection for selection in selections if isinstance(selection, profile.KoreanSelection)]


def _open_inputs(
    options: MatchOptions, mode: Mode, work_directory: Path, temporary_directory: Path
) -> tuple[dict[SideName, Side], dict[SideName, ScannedInput], Mode]:
    """Open every input and resolve its columns, so that most errors are raised before any row is read.

    Return the raster sides, the pending scans of the other inputs, and `mode`, which a raster changes to `overlay`.
    """
    input_sides = [options.get_side(name) for name in (SIDES[:1] if mode == "single" else SIDES)]
    files = {side.name: resolve_files(side.data, temporary_directory) for side in input_sides}
    raster_sides: dict[SideName, Side] = {}
    for side in input_sides:
        if raster := find_raster(files[side.name], side):
            if mode == "single" or (mode == "key" and not options.profile):
                raise InputError(f"{raster.name}: a raster can only be overlaid. Give two inputs, and no --key.")
            # Later stages read the raster, so it must outlive this directory.
            if raster.path.is_relative_to(temporary_directory):
                raster_directory = Path(
                    shutil.move(raster.path.parent, tempfile.mkdtemp(prefix="raster-", dir=work_directory))
                )
                raster = replace(raster, path=raster_directory / raster.path.name)
            raster_sides[side.name] = create_raster_side(raster, side, work_directory)
    mode = "overlay" if raster_sides else mode
    prefixes = [str(prefix) for prefix in options.prefix]
    scanned_inputs: dict[SideName, ScannedInput] = {}
    for side in input_sides:
        if side.name in raster_sides:
            continue
        contained_sides = [options.get_side(name) for name in (SIDES if mode == "single" else [side.name])]
        key = next((contained_side.key for contained_side in contained_sides if contained_side.key), None)
        lookup_sides = [contained_side for contained_side in contained_sides if contained_side.table is not None]
        class_columns = {
            contained_side.name: contained_side.class_column
            for contained_side in contained_sides
            if contained_side.table is None
        }
        read_options = ReadOptions(
            layer=side.layer, encoding=side.encoding, crs=side.crs, option_prefix=f"--{side.name}-"
        )
        column_request = ColumnRequest(
            class_columns=class_columns,
            key=key,
            requires_key=mode == "key" or bool(lookup_sides),
            requires_geometry=mode == "overlay",
        )
        selection = open_selection(
            get_source_name(side.data), files[side.name], read_options, column_request, options, temporary_directory
        )
        if mode == "overlay":
            require_geometry(selection, side.name)
        is_first_with_geometry = not any(scanned_input.scan.has_geometry for scanned_input in scanned_inputs.values())
        read_geometry = selection.dataset.has_geometry and (mode == "overlay" or is_first_with_geometry)
        scanned_inputs[side.name] = ScannedInput(
            Scan(
                selection,
                work_directory / f"{'both' if mode == 'single' else side.name}.rows.parquet",
                read_geometry=read_geometry,
                prefixes=prefixes,
            )
        )
        for contained_side in lookup_sides:
            read_options = ReadOptions(encoding=contained_side.encoding, option_prefix=f"--{contained_side.name}-")
            column_request = ColumnRequest(
                class_columns={contained_side.name: contained_side.class_column}, key=key, requires_key=True
            )
            lookup_selection = open_selection(
                get_source_name(contained_side.table),
                resolve_files(contained_side.table, temporary_directory),
                read_options,
                column_request,
                options,
                temporary_directory,
            )
            path = work_directory / f"{contained_side.name}_table.parquet"
            scanned_inputs[side.name].lookup_scans[contained_side.name] = Scan(
                lookup_selection, path, read_geometry=False, prefixes=prefixes
            )
    return raster_sides, scanned_inputs, mode


def _select_extra_columns(
    options: MatchOptions,
    selections: list[Selection],
    lookup_selections: list[Selection],
    *,
    include_characteristics: bool,
) -> None:
    """Select the `--weight` and `--keep` columns, each from the first of `selections` that has it.

    A `--keep` column that none of them has is taken from the first of `lookup_selections` that has it.
    """

    def find_selection(column: str, option: str, candidates: list[Selection]) -> Selection:
        for selection in candidates:
            if selection.has_input_column(column):
                return selection
        names = format_names(selection.dataset.name for selection in candidates) or "A raster"
        choices = format_names(
            dict.fromkeys(name for candidate in candidates for name in candidate.dataset.parts[0].columns)
        )
        raise InputError(f"{names}: there is no column {column!r} for {option}. Choose from: {choices or 'none'}.")

    if korean_selections := _filter_korean_selections(selections):
        profile.add_worklist_columns(korean_selections, include_characteristics=include_characteristics)
    if options.weight:
        find_selection(options.weight, "--weight", selections).add_column("weight", options.weight)
    keep_sources = [*selections, *lookup_selections]
    for column in options.keep:
        name = f"input_{column}" if column.casefold() in _RESERVED_COLUMN_NAMES else column
        if not any(
            name.casefold() == kept_name.casefold()
            for selection in keep_sources
            for kept_name in selection.keep_columns
        ):
            selection = find_selection(column, "--keep", keep_sources)
            selection.add_column(name, column)
            selection.keep_columns.append(name)


def _run_scans_concurrently(scans: Sequence[Scan]) -> None:
    """Run each scan in its own thread. The first error or interrupt stops the other scans at their next batch."""
    stop_event = threading.Event()
    with ThreadPoolExecutor(max(len(scans), 1)) as pool:
        futures = [pool.submit(contextvars.copy_context().run, scan.ingest_rows, stop_event) for scan in scans]
        try:
            wait(futures, return_when=FIRST_EXCEPTION)
        finally:
            stop_event.set()
    for future in futures:
        future.result()


def _run_second_passes(
    options: MatchOptions,
    mode: Mode,
    scanned_inputs: list[ScannedInput],
    scans: list[Scan],
    load_legend_codes: second_pass.LegendCodeLoader,
) -> None:
    keyed_scans = [scan for scan in scans if "key" in scan.columns]
    for scan in scans:
        second_pass.reject_zeroed_ids(
            scan, [other_scan for other_scan in keyed_scans if other_scan is not scan and mode == "key"]
        )
        for side, class_counter in scan.class_counters.items():
            class_counter.reject_id_column(allows_one_row_per_class=mode == "overlay" or bool(options.weight))
            if len(scan.numeric_flags.get(side, ())) > 1 and not options.profile:
                second_pass.normalize_leading_zeros([scan], side)
            if side not in scan.selection.code_lists:
                second_pass.merge_spelling_variants(scan, side, load_legend_codes)
    for joined_scans in (
        [keyed_scans]
        if mode == "key"
        else [[scanned_input.scan, *scanned_input.lookup_scans.values()] for scanned_input in scanned_inputs]
    ):
        if len(joined_scans) > 1 or len(joined_scans[0].numeric_flags.get("key", ())) > 1:
            second_pass.normalize_leading_zeros(joined_scans, "key")
    is_renumbered = profile.has_mixed_district_codes(
        _filter_korean_selections([scan.selection for scan in keyed_scans])
    )
    for scan in keyed_scans:
        for selection in _filter_korean_selections([scan.selection]):
            if is_renumbered and any(pnu.get_current_prefix(code) != code for code in selection.delivered_districts):
                rewrite_column(scan.path, "key", pnu.renumber_pnus)
            if len(selection.periods) > 1:
                second_pass.drop_older_periods(scan)
    for scanned_input in scanned_inputs:
        for side, lookup in scanned_input.lookup_scans.items():
            scanned_input.lookup_row_counts[side] = second_pass.join_lookup_classes(scanned_input.scan, lookup, side)


def list_match_input_files(options: MatchOptions) -> list[Path]:
    """Return every file that `options` references: data, sidecars, archives, legends, expectations and overrides."""
    paths: list[Path] = []
    values = ((option, value) for option in fields(options) for value in to_tuple(getattr(options, option.name)))
    for option, value in values:
        if option.metadata["metavar"] != "FILE" or not isinstance(value, str | os.PathLike):
            continue
        if option.name == "expect" and is_expect_keyword(value):
            paths += [DEFAULT_EXPECT_GROUPS if options.roll_up else DEFAULT_EXPECT] if value == "korea" else []
        elif option.name.endswith("_legend") and Path(value).is_dir():
            paths += sorted(path.absolute() for path in Path(value).rglob("*") if path.is_file())
        else:
            paths += list_input_files(value)
    paths += [
        source_path
        for path in paths
        if path.suffix.lower() == ".vrt" and is_raster(path)
        for source_path in list_vrt_sources(path)
    ]
    # The accuracy of a classified map decides which parcels it can judge.
    accuracy_paths = [path.with_name("accuracy.parquet") for path in paths if path.name == "landuse.tif"]
    return list(dict.fromkeys([*paths, *filter(Path.is_file, accuracy_paths)]))
