"""CPU seconds of the overlay stage for synthetic layers that overlap themselves heavily.

Usage: `python benchmarks/self_overlap.py CASE:COUNT ...`, such as `buffers-frame:400`. A case is SOURCE-TARGET.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import shapely

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from overlay_inputs import Layer, Raster, convert_to_crs, make_voronoi_parcels, write_inputs

from parcelwalk.core.parallel import map_sequentially
from parcelwalk.match.overlay.run import run_overlay


def make_input(name: str, count: int, seed: int) -> Layer | Raster:
    """Return one side. `count` is the number of features of a layer that overlaps itself."""
    rng = np.random.default_rng(seed)
    offsets = rng.random((count, 2))
    if name == "raster":
        return Raster(rng.integers(1, 9, (100, 100)).astype("uint8"))
    geometries = {
        "buffers": lambda: shapely.buffer(shapely.points(offsets * 1000), 600),
        "stack": lambda: shapely.buffer(shapely.points(offsets), 600),
        "nested": lambda: shapely.buffer(shapely.Point(offsets[0] * 100), np.linspace(10, 900, count)),
        "city": lambda: shapely.buffer(shapely.points(offsets * 40 * count**0.5), 100),
        "frame": lambda: [shapely.box(-1000, -1000, 20_000, 20_000)],
        "parcels": lambda: make_voronoi_parcels(5000, seed),
        "points": lambda: shapely.points(rng.random((5000, 2)) * 1000),
    }[name]()
    kind = "points" if name == "points" else "polygons"
    return Layer(convert_to_crs(geometries), np.arange(len(geometries)) % 4, kind=kind)


def measure_case(case: str) -> float:
    """Return the CPU seconds of one overlay."""
    names, count = case.split(":")
    source, target = (make_input(name, int(count), seed) for seed, name in enumerate(names.split("-")))
    with tempfile.TemporaryDirectory() as directory:
        inputs = write_inputs(source, target, Path(directory))
        start = time.process_time()
        run_overlay(inputs, Path(directory), map_sequentially)
        return time.process_time() - start


if __name__ == "__main__":
    measure_case("buffers-frame:40")  # warm-up: loads the compiled kernels
    for case in sys.argv[1:]:
        seconds, peak_mb = measure_case(case), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"{case}: {seconds:.2f} CPU s, peak so far {peak_mb} MB", flush=True)
