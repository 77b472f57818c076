"""Helpers that start, inspect and query the server tests' subprocesses."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from parcelwalk.flows import server

BIN_DIRECTORY = Path(sys.executable).parent
PASSWORD = server.generate_password()


def wait_until(condition, timeout_seconds=180):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {timeout_seconds} s."
        time.sleep(0.25)
    return result


@contextmanager
def start_process(program, *arguments, log_path, **popen_options):
    """Yield `program` running in a new process group, and kill the group on exit."""
    with log_path.open("w") as output:
        process = subprocess.Popen(
            [BIN_DIRECTORY / program, *map(str, arguments)],
            stdout=output,
            stderr=output,
            start_new_session=True,
            **popen_options,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def find_server_processes(process):
    with suppress(psutil.Error):
        return [child for child in psutil.Process(process.pid).children() if "server_process" in str(child.cmdline())]


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def post_json(url, password=PASSWORD, **body):
    return httpx.post(url, json=body, auth=tuple(password.split(":")), timeout=60).raise_for_status().json()


def query_api(url, resource, **filters):
    return post_json(f"{url}/{resource}/filter", **filters)
