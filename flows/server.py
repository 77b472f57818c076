"""Start and stop a Prefect server subprocess on loopback. This module does not import Prefect."""

import os
import secrets
import subprocess
import sys
import tempfile
import threading
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import Request, urlopen

import platformdirs

from parcelwalk.errors import ParcelwalkError
from parcelwalk.tasks import NO_TELEMETRY

_STARTUP_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Server:
    """A Prefect server subprocess, which may still be starting."""

    port: int
    log_path: Path
    password: str
    """In Prefect's format: `user:password`."""
    process: subprocess.Popen[bytes]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def api_url(self) -> str:
        return f"{self.url}/api"

    def wait_until_ready(self) -> None:
        """Block until the server responds. The port listens from the start, so a single request suffices.

        The request reads the database, and triggers the server's lazy construction of nearly all its routes.
        """
        headers = {"Authorization": f"Basic {b64encode(self.password.encode()).decode()}"}
        try:
            urlopen(Request(f"{self.api_url}/admin/storage", headers=headers), timeout=_STARTUP_TIMEOUT_SECONDS).close()
        except OSError as error:
            raise _create_startup_error(self.log_path) from error


def generate_password() -> str:
    """Return random credentials. Every server needs them, because an API client can make its worker run any code."""
    return f"parcelwalk:{secrets.token_hex(16)}"


def _create_startup_error(log_path: Path) -> ParcelwalkError:
    lines = log_path.read_text("utf-8", "replace").strip().splitlines() if log_path.exists() else []
    return ParcelwalkError(
        f"The Prefect server did not start: {lines[-1] if lines else 'its log is empty'}. "
        "If the port is in use, choose another --port; otherwise check the free disk space."
    )


@contextmanager
def _run_server_process(
    prefect_home: Path, arguments: list[str], environment: dict[str, str], password: str
) -> Iterator[Server]:
    log_path = prefect_home / "server.log"
    with log_path.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "parcelwalk.flows.server_process", *arguments],
            env={
                **environment,
                **NO_TELEMETRY,
                "PREFECT_HOME": str(prefect_home),
                "PREFECT_SERVER_API_AUTH_STRING": password,
            },
            cwd=prefect_home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            start_new_session=True,  # The server must survive Ctrl-C to receive the run's final state.
        )
    with process:  # On exit, this closes the process's stdin and waits for it.
        assert process.stdout
        if not (line := process.stdout.readline()):
            process.wait()
            raise _create_startup_error(log_path)
        yield Server(int(line), log_path, password, process)


def _warm_up_server(server: Server) -> None:
    with suppress(ParcelwalkError, OSError):
        server.wait_until_ready()


@contextmanager
def run_temporary_server() -> Iterator[Server]:
    """Yield a server for one run, on a free port, without a scheduler or UI.

    It persists only an empty database in the user's cache directory, which speeds up the next startup.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment |= {
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",  # Avoids importing every plugin.
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_UI_ENABLED": "false",
    }
    cache_directory = platformdirs.user_cache_path("parcelwalk").absolute()
    with (
        tempfile.TemporaryDirectory(prefix="parcelwalk-prefect-", ignore_cleanup_errors=True) as prefect_home,
        _run_server_process(
            Path(prefect_home), ["0", str(cache_directory)], environment, generate_password()
        ) as server,
    ):
        # Overlap the slow first request with the caller's imports.
        threading.Thread(target=_warm_up_server, args=(server,), daemon=True).start()
        yield server


@contextmanager
def run_persistent_server(prefect_home: Path, port: int, password: str) -> Iterator[Server]:
    """Yield a server with a scheduler and UI that stores its history in `prefect_home`. `port` 0 is any free port."""
    prefect_home.mkdir(0o700, parents=True, exist_ok=True)
    environment = {"PREFECT_SERVER_UI_STATIC_DIRECTORY": str(prefect_home / "ui"), **os.environ}
    with _run_server_process(prefect_home, [str(port)], environment, password) as server:
        yield server
