"""The full `match` command against other tools' overlay alone, on synthetic layers and rasters."""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks import overlay_maps, overlay_peers, timing

VECTOR_PEERS = ("sedonadb", "duckdb", "tobler", "geopandas")
CASES = {
    "parcels": (200_000, VECTOR_PEERS),
    "zones": (200_000, VECTOR_PEERS),
    "roads": (200_000, VECTOR_PEERS),
    "holes": (200_000, VECTOR_PEERS),
    "editions": (200_000, VECTOR_PEERS),
    "rasters": (400_000_000, ("numpy",)),
    "cells": (200_000, ("exactextract",)),
}
"""Per case, the parcel or cell count and the peer tools."""


def measure_case(case: str, size: int, peers: list[str], *, repeats: int, timeout_seconds: float) -> None:
    """Time `case`, and check that every peer that finished computed the same areas."""
    write_inputs = getattr(overlay_maps, f"write_{case}")
    directory = timing.get_cached_inputs(f"overlay-{case}-{size}", partial(write_inputs, count=size))
    files = {side: next(directory.glob(f"{side}.*")) for side in ("source", "target")}
    columns = [f"--{side}-class=class" for side, path in files.items() if path.suffix != ".tif"]
    parcelwalk_command = timing.build_parcelwalk_command("match", *files.values(), *columns, "--out", "result")
    peer_commands = {peer: timing.build_python_command("-P", overlay_peers.__file__, peer) for peer in peers}
    timings = timing.measure_commands({"parcelwalk": parcelwalk_command}, directory, repeats=repeats)
    timings |= timing.measure_commands(peer_commands, directory, repeats=1, timeout_seconds=timeout_seconds)
    timing.print_timings(f"{case}, {size:,}: {write_inputs.__doc__}", timings)
    for peer in peers:
        if not timings[peer].has_timed_out:
            _check_peer_areas(directory, peer)


def _check_peer_areas(directory: Path, peer: str) -> None:
    classes = ["source", "target"]
    parcelwalk_areas = pd.read_parquet(directory / "result" / "crosstab.parquet").set_index(classes).weight
    peer_areas = pd.read_csv(directory / f"{peer}.csv", dtype=dict.fromkeys(classes, str)).set_index(classes).weight
    relative_difference = parcelwalk_areas.sub(peer_areas, fill_value=0).abs().sum() / parcelwalk_areas.sum()
    if relative_difference > 1e-6:
        raise SystemExit(f"{peer} and parcelwalk differ by {relative_difference:.2g} of the area.")


def main() -> None:
    """Run the selected cases. The first run on a machine also compiles the kernels, which the median excludes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; all by default")
    parser.add_argument("--size", type=int, help="parcels, or cells for the case 'rasters'")
    parser.add_argument("--peers", nargs="*", help="only these peers; with no names, parcelwalk alone")
    parser.add_argument("--repeats", type=int, default=3, help="runs of parcelwalk; a peer runs once")
    parser.add_argument("--limit", type=float, default=15, help="seconds after which a peer is stopped")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown CASE: {', '.join(sorted(unknown))}")
    for case in arguments.cases or CASES:
        size, peers = CASES[case]
        selected_peers = [peer for peer in peers if arguments.peers is None or peer in arguments.peers]
        measure_case(
            case, arguments.size or size, selected_peers, repeats=arguments.repeats, timeout_seconds=arguments.limit
        )
