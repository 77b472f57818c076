"""Time every feature via the CLI, the Python API and the flow, at three sizes, against the fastest alternative."""

import argparse
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks import timing
from benchmarks.features.jobs import JOBS, Job
from benchmarks.timing import Timing
from parcelwalk.flows import server

_ALTERNATIVES_MODULE = "benchmarks.features.alternatives"
_REPEAT_BELOW_SECONDS = 3
"""A faster command is run three times, and the median is reported."""
_WARM_RUN_BELOW_SECONDS = 15
"""A slower script is not timed again after a warm-up, because its start-up time is then negligible."""


def _write_inputs(name: str, size: int, directory: Path) -> None:
    getattr(import_module("benchmarks.features.inputs"), f"write_{name}")(directory, size)


def _get_input_directory(job: Job, size: int) -> Path:
    return timing.get_cached_inputs(f"features-{job.inputs}-{size}", partial(_write_inputs, job.inputs, size))


def _measure_median(run: Callable[[], Timing]) -> Timing:
    first_run = run()
    runs = [first_run, run(), run()] if first_run.seconds < _REPEAT_BELOW_SECONDS else [first_run]
    return sorted(runs, key=lambda result: result.seconds)[len(runs) // 2]


def _measure_call(
    module: str,
    name: str,
    call_arguments: object,
    directory: Path,
    timeout_seconds: float,
    warmup_directory: Path | None = None,
) -> Timing:
    """Time the function `name` of `module` in a subprocess. With `warmup_directory`, time only the warmed-up call."""
    for stale_path in directory.glob("peer.*"):
        stale_path.unlink()
    command = timing.build_python_command(
        "-m", "benchmarks.features.call", module, name, json.dumps(call_arguments), *filter(None, [warmup_directory])
    )
    run = timing.measure_command(command, directory, timeout_seconds=timeout_seconds)
    return (
        replace(run, seconds=float((directory / "seconds").read_text()))
        if warmup_directory and not run.has_timed_out
        else run
    )


def _measure_refresh(job: Job, directory: Path) -> Timing:
    shutil.rmtree(directory / "flow", ignore_errors=True)
    settings = "".join(f"{key} = {json.dumps(value)}\n" for key, value in (job.province or {}).items())
    (directory / "flow.toml").write_text(f'workspace = "flow"\n[provinces.44]\n{settings}', "utf-8")
    return timing.measure_command(timing.build_parcelwalk_command("refresh", "--config", "flow.toml"), directory)


def _format_seconds(run: Timing) -> str:
    return f"{'>' * run.has_timed_out}{run.seconds:.{2 if run.seconds < 1 else 1}f}"


def _format_cell(run: Timing | None) -> str:
    return f"{_format_seconds(run)} ({run.peak_mb:,.0f})" if run else ""


def _format_speedup(parcelwalk_run: Timing, alternative_run: Timing | None) -> str:
    if alternative_run is None:
        return ""
    ratio = alternative_run.seconds / parcelwalk_run.seconds
    return f"{'>' * alternative_run.has_timed_out}{ratio:.{2 if ratio < 1 else 1}f}×"


def _measure_job(job: Job, size: int, *, timeout_seconds: float, has_flow: bool) -> str:
    """Time `job` at `size`, and return its Markdown table row."""
    directory, warmup_directory, no_arguments = (
        _get_input_directory(job, size),
        _get_input_directory(job, job.sizes[0]),
        ([], {}),
    )
    command_run = _measure_median(
        lambda: timing.measure_command(timing.build_parcelwalk_command(*job.build_cli_arguments()), directory)
    )
    script_runs: dict[str, Timing] = {}
    for label, name in job.alternatives.items():  # each times out at the fastest time so far
        script_timeout = min([timeout_seconds, *(result.seconds for result in script_runs.values())])
        script_runs[label] = _measure_median(
            partial(_measure_call, _ALTERNATIVES_MODULE, name, no_arguments, directory, script_timeout)
        )
    fastest_label = min(script_runs, key=lambda label: script_runs[label].seconds, default="")
    api_run = _measure_call(
        "parcelwalk.api", job.function, (job.arguments, job.options), directory, 3600, warmup_directory
    )
    script_run = warm_script_run = script_runs.get(fastest_label)
    if script_run and script_run.seconds < _WARM_RUN_BELOW_SECONDS:
        warm_script_run = _measure_call(
            _ALTERNATIVES_MODULE,
            job.alternatives[fastest_label],
            no_arguments,
            directory,
            timeout_seconds,
            warmup_directory,
        )
    flow_run = _measure_refresh(job, directory) if job.province and has_flow else None
    cells = (
        *(job.title * (size == job.sizes[0]), f"{size:,} {job.unit}"),
        *(
            _format_cell(command_run),
            f"{fastest_label} {_format_cell(script_run)}".strip(),
            _format_speedup(command_run, script_run),
        ),
        *(
            _format_cell(api_run),
            _format_seconds(warm_script_run) if warm_script_run else "",
            _format_speedup(api_run, warm_script_run),
            _format_cell(flow_run),
        ),
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)}; all by default")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 2, 3], choices=[1, 2, 3], help="1 is the smallest")
    parser.add_argument("--limit", type=float, default=45, help="seconds after which an alternative is stopped")
    parser.add_argument("--no-flow", action="store_true", help="skip the refresh")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"unknown JOB: {', '.join(sorted(unknown))}")
    jobs = [JOBS[name] for name in arguments.jobs or JOBS]
    cases = [(job, job.sizes[size_number - 1]) for job in jobs for size_number in arguments.sizes]
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[2])
    for job, size in cases:
        _get_input_directory(job, size)
    for job in jobs:  # compiles its kernels
        timing.measure_command(
            timing.build_parcelwalk_command(*job.build_cli_arguments()), _get_input_directory(job, job.sizes[0])
        )
    print("| Job | Size | Command | Alternative script | Ratio | Python | Alternative | Ratio | Flow |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    password = server.generate_password()
    with (
        tempfile.TemporaryDirectory() as prefect_home,
        server.run_persistent_server(Path(prefect_home, "server"), 0, password) as prefect_server,
    ):
        prefect_server.wait_until_ready()
        os.environ |= {
            "PREFECT_HOME": prefect_home,
            "PREFECT_API_URL": prefect_server.api_url,
            "PREFECT_API_AUTH_STRING": password,
        }
        for job, size in cases:
            print(_measure_job(job, size, timeout_seconds=arguments.limit, has_flow=not arguments.no_flow), flush=True)
