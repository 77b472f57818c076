"""A synthetic national refresh: 17 provinces and 39 million parcels a side, then the same with nothing changed.

    python -m benchmarks national [--scale 0.1] [--folder DIR]

Each province has an AL_D195 and an AL_D003 file in CP949, made like the demo's. At full size they take 6.5 GB.
The first refresh starts its own temporary Prefect server; the second needs none.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from parcelwalk.operations.demo.deliveries import DeliveryWriter
from parcelwalk.operations.demo.parcels import generate_parcels, load_paper_counts

PARCEL_MILLIONS = {
    "11": 0.9, "26": 0.7, "27": 0.8, "28": 0.7, "29": 0.4, "30": 0.3, "31": 0.5, "36": 0.2, "41": 5.2,
    "43": 2.4, "44": 3.7, "46": 5.8, "47": 5.5, "48": 4.6, "50": 0.8, "51": 2.7, "52": 3.8,
}  # fmt: skip
"""The approximate number of parcels per province code, in millions. The total is 39."""

CONFIG = """\
profile = "korea"
source = "AL_D195_{code}_20250101.csv"
target = "AL_D003_{code}_20250101.csv"
"""


def write_province(directory: Path, code: str, scale: float) -> None:
    counts = load_paper_counts("seoul" if code < "41" else "jeonnam")
    scaled = np.rint(counts * (PARCEL_MILLIONS[code] * 1e6 * scale / counts.sum())).astype(np.int64)
    districts = {f"{code}{110 + 10 * number}": f"제{number + 1}구" for number in range(16)}
    delivery = DeliveryWriter(generate_parcels(scaled, seed=int(code)), "가상도", districts)
    delivery.write_land_use(directory / f"AL_D195_{code}_20250101.csv")
    delivery.write_register(directory / f"AL_D003_{code}_20250101.csv")


def measure_refresh(directory: Path, label: str) -> str:
    """Time `parcelwalk refresh`, sample the total RSS of its process tree, and return a Markdown table row."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment["PREFECT_HOME"] = str(directory / "prefect-client")
    command = [Path(sys.executable).with_name("parcelwalk"), "refresh"]
    start_time, start_cpu_times, peak_bytes = time.perf_counter(), os.times(), 0
    with (directory / "refresh.log").open("a") as log:
        process = psutil.Popen(command, cwd=directory, env=environment, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(
                    peak_bytes, sum(member.memory_info().rss for member in (process, *process.children(recursive=True)))
                )
            time.sleep(0.2)
    if process.returncode:
        sys.exit((directory / "refresh.log").read_text("utf-8")[-3000:])
    cpu_seconds = sum(os.times()[2:4]) - sum(start_cpu_times[2:4])
    return f"| {label} | {time.perf_counter() - start_time:.1f} | {cpu_seconds:.0f} | {peak_bytes / 1e9:.2f} |"


def run_benchmark(directory: Path, scale: float) -> None:
    if not (directory / "parcelwalk.toml").exists():
        start_time = time.perf_counter()
        with ThreadPoolExecutor(2) as pool:
            list(
                pool.map(
                    lambda code: write_province(directory, code, scale),
                    sorted(PARCEL_MILLIONS, key=PARCEL_MILLIONS.__getitem__),
                )
            )
        (directory / "parcelwalk.toml").write_text(
            CONFIG + "".join(f"[provinces.{code}]\n" for code in PARCEL_MILLIONS), "utf-8"
        )
        byte_count = sum(path.stat().st_size for path in directory.glob("*.csv"))
        print(f"Wrote {byte_count / 1e9:.2f} GB of deliveries in {time.perf_counter() - start_time:.0f} s", flush=True)
    rows = [measure_refresh(directory, "Every province, on a temporary server")]
    manifests = [json.loads(path.read_text("utf-8")) for path in directory.glob("workspace/*/releases/*/manifest.json")]
    seconds: Counter[str] = Counter()
    for manifest in manifests:
        seconds.update({name: stage["seconds"] for name, stage in manifest["stages"].items()})
    print(f"  {sum(manifest['figures']['total'] for manifest in manifests):,.0f} parcels matched")
    print(
        "  seconds by stage, which overlap:",
        ", ".join(f"{name} {duration:.0f}" for name, duration in seconds.most_common()),
    )
    rows.append(measure_refresh(directory, "Nothing changed"))
    print("", "| Refresh | Seconds | Processor seconds | Peak GB |", "|---|---|---|---|", *rows, sep="\n")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the 39 million parcels")
    parser.add_argument("--folder", type=Path, help="keep the deliveries and workspace here, and reuse the deliveries")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory(prefix="parcelwalk-national-") as temporary_directory:
        directory = (options.folder or Path(temporary_directory)).absolute()
        if (directory / "workspace").exists():
            parser.error(f"{directory / 'workspace'} exists, so nothing would be due. Remove it first.")
        directory.mkdir(parents=True, exist_ok=True)
        run_benchmark(directory, options.scale)


if __name__ == "__main__":
    main()
