"""Select the pairing mode, and reject the options that do not apply to it."""

from parcelwalk.core.option_fields import format_flag
from parcelwalk.core.options import SIDES, MatchOptions
from parcelwalk.core.records import Inputs, Mode
from parcelwalk.errors import InputError
from parcelwalk.io.read.applicability import create_unused_option_error, find_unused_reader_options
from parcelwalk.io.read.rasters import is_raster

_OPTIONS_INVALID_WITH_TABLE = (
    *("source", "target", "key", "source_key", "target_key", "source_table", "target_table"),
    *("source_crs", "target_crs", "target_layer", "target_encoding", "keep", "overlay", "prefix", "evidence"),
)


def _reject_options(options: MatchOptions, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        value = getattr(options, name)
        if value is not None and (not isinstance(value, tuple | list | bool) or value):
            raise InputError(f"{name.upper() if name in SIDES else format_flag(name)} {reason}. Remove it.")


def find_unused_options(options: MatchOptions) -> dict[str, str]:
    """Return the reason, by option name, why an option that is set has no effect on these inputs."""
    reason_by_option = {}
    source, target = options.source_side, options.target_side
    if options.key and options.source_key and options.target_key:
        reason_by_option["key"] = "--source-key and --target-key replace it"
    if options.target is None and source.key and options.target_key not in (None, source.key):
        reason_by_option["target_key"] = f"there is one input, and its id column is {source.key!r}"
    for name in ("evidence_layer", "evidence_encoding"):
        if getattr(options, name) and not options.evidence:
            reason_by_option[name] = "there is no evidence file"
    for side in (source, target):
        data = options.table if side.data is None and side is source else side.data
        if data is None:
            continue
        has_lookup = side.table is not None  # the encoding also applies to the lookup table
        reasons = find_unused_reader_options(data, layer=side.layer, encoding=None if has_lookup else side.encoding)
        if side.key and side.key != options.key and is_raster(data, side.layer):
            reasons["key"] = "a raster has no ids"
        reason_by_option |= {f"{side.name}_{name}": reason for name, reason in reasons.items()}
    return reason_by_option


def reject_unused_options(options: MatchOptions) -> None:
    """Raise an `InputError` for the first option that has no effect on these inputs."""
    for name, reason in find_unused_options(options).items():
        raise create_unused_option_error(format_flag(name), vars(options)[name], reason)


def reject_unused_crs(options: MatchOptions, inputs: Inputs) -> None:
    """Raise an `InputError` if a CRS was given for a side whose geometry was not read."""
    for side_options, side in ((options.source_side, inputs.source), (options.target_side, inputs.target)):
        if side_options.crs and side.crs is None:
            raise create_unused_option_error(
                f"--{side_options.name}-crs", side_options.crs, f"no geometry of {side.name} is used"
            )


def select_mode(options: MatchOptions) -> Mode:
    """Return the pairing mode that `options` imply. Raise `InputError` if they conflict or one would be ignored."""
    if options.roll_up and not options.profile:
        raise InputError("--roll-up groups the Korean land-use codes. Add --profile korea.")
    if options.table is not None:
        _reject_options(
            options, _OPTIONS_INVALID_WITH_TABLE, "cannot be used with --table, which is already a cross-tabulation"
        )
        return "table"
    if options.source is None:
        raise InputError("There is nothing to match. Give SOURCE and TARGET, one file with both classes, or --table.")
    for side in map(options.get_side, SIDES):
        if side.table is not None and not (side.key or options.profile):
            raise InputError(f"--{side.name}-table needs --{side.name}-key: the id that it shares with the layer.")
    if options.target is None:
        _reject_options(
            options, ("overlay", "target_layer", "target_crs", "target_encoding"), "needs a second input, TARGET"
        )
        return "single"
    has_tables = options.source_table is not None or options.target_table is not None
    has_keys = all(options.get_side(name).key for name in SIDES)
    if options.overlay:
        return "overlay"
    return "key" if options.key or options.profile or (has_keys and not has_tables) else "overlay"
