"""Preload script for the test's Dask workers: use small tiles, one per task, and kill the first worker to run one."""

import os
import signal
from contextlib import suppress
from pathlib import Path

TILE_LOAD = 40_000


def dask_setup(worker):
    from parcelwalk.core import job_mapping
    from parcelwalk.match.overlay import tiles

    def map_and_kill_once(function, jobs, original=job_mapping.map_in_threads):
        if function is tiles.overlay_tile:
            with Path("tiles.log").open("a") as log:
                print(os.getpid(), jobs[0].pairs_path.name, file=log)
            with suppress(FileExistsError):
                Path("killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return original(function, jobs)

    tiles.TILE_LOAD, job_mapping.map_in_threads, job_mapping.JOBS_PER_PARTITION = TILE_LOAD, map_and_kill_once, 1
