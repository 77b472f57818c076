"""The validated settings of one province's refresh, with resolved paths."""

import glob
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from parcelwalk.classify.settings import ClassifySettings
from parcelwalk.core.options import MatchOptions, is_expect_keyword
from parcelwalk.core.validation import parse_options, validate_value
from parcelwalk.errors import InputError, reject_unknown_names
from parcelwalk.ingest.modes import find_unused_options
from parcelwalk.io.read.applicability import create_unused_option_error
from parcelwalk.operations.config import NESTED_TABLES, Config, expand_user, merge_settings
from parcelwalk.operations.workspace import ProvinceDirectory
from parcelwalk.schemas import align, classify, match_checks, operations
from parcelwalk.semantics.align.settings import AlignSettings

SUITES = (
    *match_checks.SUITES,
    classify.SOM_SUITE,
    classify.RULES_SUITE,
    align.SUITE,
    operations.MISMATCH_HISTORY_SUITE,
)


@dataclass(frozen=True, kw_only=True)
class RefreshRequest:
    """The options of one run that do not come from the config file."""

    force: bool = False
    accept: str | None = None
    """The operator's reason for accepting failed drift checks."""
    setting_overrides: Mapping[str, Any] | None = None
    """Province keys that override those of the config."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """Everything that is needed to refresh one province."""

    province_directory: ProvinceDirectory
    title: str
    config_directory: Path
    settings: dict[str, Any]
    """Every setting that affects the release, with unresolved paths."""
    options: MatchOptions
    classify_patterns: ClassifySettings
    """With unexpanded glob patterns: thousands of tile paths would exceed Prefect's size limit for flow parameters."""
    align: AlignSettings
    check_bounds: dict[str, float]
    inspected_path: Path | None
    force: bool
    accept_reason: str | None
    quiet_period_seconds: float
    memory_gb: float
    is_on_cluster: bool

    @property
    def classify(self) -> ClassifySettings:
        """The classification settings, with the imagery patterns expanded to the files that currently exist."""
        settings = self.classify_patterns
        imagery = tuple(
            path for pattern in settings.imagery for path in _expand_pattern(self.config_directory, pattern)
        )
        return replace(
            settings, imagery=imagery, mask=settings.mask and self.config_directory / expand_user(settings.mask)
        )


def create_jobs(config: Config, codes: list[str], request: RefreshRequest) -> list[Job]:
    """Return a job per province in `codes`, with `request` applied. Raise `InputError` if any setting is invalid."""
    if request.accept is not None and (len(codes) != 1 or not request.accept.strip()):
        raise InputError("Accepting a change needs one province and a reason: --province CODE --accept REASON.")
    return [_create_job(config, code, request) for code in codes]


def _create_job(config: Config, code: str, request: RefreshRequest) -> Job:
    location = f"{config.path.name}, province {code}"
    values = merge_settings(config.provinces[code], request.setting_overrides or {}, "This run's settings")
    values.pop("name", None)
    tables = {table: _substitute_code(values.pop(table), code) for table in NESTED_TABLES}
    values = _substitute_code(values, code)
    config_directory = config.path.parent
    inspected = values.pop("inspected", None)
    options = parse_options(MatchOptions, values, location)
    classify_settings = parse_options(ClassifySettings, tables["classify"], f"{location}, [classify]")
    align_settings = parse_options(AlignSettings, tables["align"], f"{location}, [align]")
    bounds = _parse_check_bounds(tables["checks"], f"{location}, [checks]")
    settings = {**asdict(options), "inspected": inspected, "checks": bounds}
    settings |= {"classify": asdict(classify_settings), "align": asdict(align_settings)}
    paths = {
        option.name: _resolve_path(config_directory, value, f"{location}: {option.name}")
        for option in fields(options)
        if option.metadata["metavar"] == "FILE"
        and option.name != "evidence"
        and (value := getattr(options, option.name)) is not None
        and not (option.name == "expect" and is_expect_keyword(value))
    }
    evidence_paths = tuple(_resolve_path(config_directory, path, f"{location}: evidence") for path in options.evidence)
    options = replace(options, **paths, evidence=evidence_paths)  # type: ignore[arg-type]
    defaults = _substitute_code(config.defaults, code)
    for name, reason in find_unused_options(options).items():
        if values[name] != defaults.get(name):  # An unused top-level default is not an error.
            raise create_unused_option_error(f"{location}: {name}", values[name], reason)
    return Job(
        province_directory=config.get_province_directory(code),
        title=config.format_title(code),
        config_directory=config_directory,
        settings=settings,
        options=options,
        classify_patterns=classify_settings,
        align=replace(
            align_settings, model=align_settings.model and config_directory / expand_user(align_settings.model)
        ),
        check_bounds=bounds,
        inspected_path=None
        if inspected is None
        else _resolve_path(config_directory, inspected, f"{location}: inspected"),
        force=request.force,
        accept_reason=request.accept,
        quiet_period_seconds=config.runtime.settle_seconds,
        memory_gb=config.runtime.memory_gb,
        is_on_cluster=bool(config.runtime.dask),
    )


def _substitute_code(values: Mapping[str, Any], code: str) -> dict[str, Any]:
    """Return `values` with `{code}` replaced by `code` in every string and path."""

    def substitute_value(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [substitute_value(item) for item in value]
        return str(value).replace("{code}", code) if isinstance(value, str | Path) else value

    return {key: substitute_value(value) for key, value in values.items()}


def _resolve_path(config_directory: Path, value: object, location: str) -> Path:
    """Resolve the path or glob pattern `value` against `config_directory`, whose own glob characters are escaped."""
    if not isinstance(value, str) or not value:
        raise InputError(
            f"{location} must be a quoted path, not {value!r}. For several files, use a directory or a glob."
        )
    path = expand_user(value)
    is_pattern = glob.has_magic(value) and not (config_directory / path).exists()
    return (Path(glob.escape(str(config_directory))) if is_pattern else config_directory) / path


def _expand_pattern(config_directory: Path, pattern: Path) -> list[Path]:
    """Return the paths that match `pattern`, or the pattern itself if none does, so that the error can name it."""
    path = _resolve_path(config_directory, str(pattern), "imagery")
    return [path] if path.exists() else [Path(name) for name in sorted(glob.glob(str(path)))] or [path]  # noqa: PTH207


def _parse_check_bounds(table: Mapping[str, Any], location: str) -> dict[str, float]:
    """Validate the `[checks]` table. The bounds of internal-error checks (severity `fault`) are not configurable."""
    checks = {check.name: check for suite in SUITES for check in suite.checks if check.severity != "fault"}
    reject_unknown_names(table, checks, location)
    bounds = {name: validate_value(float, bound, f"{location}: {name}") for name, bound in table.items()}
    for name, bound in bounds.items():
        if not abs(bound) < float("inf") or (checks[name].is_share and not 0 <= bound <= 1 and "rise" not in name):
            raise InputError(f"{location}: {name} cannot be {bound:g}. Use a finite number, from 0 to 1 for a share.")
    return bounds
