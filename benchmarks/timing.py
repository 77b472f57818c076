"""Measure and compare the wall time, CPU time and peak memory of commands."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

type Command = Sequence[object]


@dataclass(frozen=True)
class Timing:
    """One run of a command."""

    seconds: float
    cpu_seconds: float
    peak_mb: float
    """The peak RSS of the command's largest process."""
    has_timed_out: bool = False
    """Whether the command was killed at the timeout, so that the figures are lower bounds."""

    def __str__(self) -> str:
        bound_prefix = "over " if self.has_timed_out else ""
        return (
            f"{bound_prefix}{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of processor time, {self.peak_mb:,.0f} MB)"
        )


def build_parcelwalk_command(*arguments: object) -> Command:
    """Return a command that runs this environment's `parcelwalk` with `arguments`."""
    return [Path(sys.executable).with_name("parcelwalk"), *arguments]


def build_python_command(*arguments: object) -> Command:
    """Return a command that runs the current interpreter with `arguments`."""
    return [sys.executable, *arguments]


def measure_command(command: Command, directory: Path, *, timeout_seconds: float = 3600) -> Timing:
    """Run `command` in `directory`, killing it after `timeout_seconds`. On failure, raise with its output."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen([str(argument) for argument in command], cwd=directory, stdout=output, stderr=output)
        timer = threading.Timer(timeout_seconds, process.kill)
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            timer.cancel()
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if process.returncode and seconds < timeout_seconds:
            output.seek(0)
            raise RuntimeError(f"{command[0]} failed:\n{output.read().decode(errors='replace')[-3000:]}")
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Timing(seconds, usage.ru_utime + usage.ru_stime, peak_mb, has_timed_out=seconds >= timeout_seconds)


def measure_commands(
    commands: Mapping[str, Command], directory: Path, *, repeats: int = 3, timeout_seconds: float = 3600
) -> dict[str, Timing]:
    """Return the median of `repeats` interleaved runs of each command. A command that timed out is not repeated."""
    runs: dict[str, list[Timing]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            if not any(run.has_timed_out for run in runs[name]):
                runs[name].append(measure_command(command, directory, timeout_seconds=timeout_seconds))
    return {
        name: sorted(command_runs, key=lambda run: run.seconds)[len(command_runs) // 2]
        for name, command_runs in runs.items()
    }


def print_timings(title: str, timings: Mapping[str, Timing]) -> None:
    """Print a Markdown table of `timings`, with each wall time's ratio to the first."""
    baseline, *_ = timings.values()
    print(f"\n{title}\n\n| Tool | Seconds | Ratio | Processor seconds | Peak MB |\n|---|--:|--:|--:|--:|")
    for name, run in timings.items():
        bound_prefix = "over " if run.has_timed_out else ""
        ratio = "" if run is baseline else f"{bound_prefix}{run.seconds / baseline.seconds:.1f}×"
        print(
            f"| {name} | {bound_prefix}{run.seconds:.1f} | {ratio} | {run.cpu_seconds:.1f} | {run.peak_mb:,.0f} |",
            flush=True,
        )


def get_cached_inputs(name: str, write_inputs: Callable[[Path], object]) -> Path:
    """Return the temporary directory for `name`, calling `write_inputs` to fill it on first use."""
    directory = Path(tempfile.gettempdir()) / f"parcelwalk-benchmark-{name}"
    if not (directory / "ready").exists():
        directory.mkdir(exist_ok=True)
        # Use a subprocess: commands started later would otherwise inherit the peak RSS of writing the inputs.
        process = multiprocessing.get_context("fork").Process(target=write_inputs, args=(directory,))
        process.start()
        process.join()
        if process.exitcode:
            raise RuntimeError(f"The inputs of {name} could not be made.")
        (directory / "ready").touch()
    return directory
