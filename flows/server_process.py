"""The entry point of the Prefect server subprocess. It exits when its parent closes its stdin."""

import asyncio
import os
import shutil
import socket
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

_SHUTDOWN_TIMEOUT_SECONDS = 10


def _exit_process(is_temporary: bool) -> None:
    if is_temporary:
        shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
    os._exit(0)


def _watch_parent(shutdown_event: threading.Event, is_temporary: bool) -> None:
    """Exit when stdin reaches EOF, which happens however the parent terminates, including by SIGKILL."""
    sys.stdin.buffer.read()
    if not is_temporary:  # Let a persistent server finish writing its history.
        shutdown_event.set()
        threading.Event().wait(_SHUTDOWN_TIMEOUT_SECONDS)
    _exit_process(is_temporary)


def _create_database(cache_directory: Path) -> None:
    """Create `prefect.db` from a template in `cache_directory`, as Prefect's migrations dominate startup time."""
    import prefect
    from prefect.server.database import provide_database_interface

    from parcelwalk.io.write.atomic import replace_atomically

    database_path, template_path = Path("prefect.db"), cache_directory / f"parcelwalk-empty-{prefect.__version__}.db"
    with suppress(OSError):
        shutil.copyfile(template_path, database_path)
        return
    database_path.unlink(missing_ok=True)
    asyncio.run(provide_database_interface().create_db())
    with suppress(OSError, sqlite3.Error), closing(sqlite3.connect(database_path)) as connection:
        cache_directory.mkdir(parents=True, exist_ok=True)
        with replace_atomically(template_path) as temporary_path:
            connection.execute("vacuum into ?", [str(temporary_path)])


def main(port: int, cache_directory: Path | None) -> None:
    """Listen on loopback `port`, print the bound port, and serve. Only a temporary server has a `cache_directory`."""
    is_temporary = cache_directory is not None
    listener = socket.create_server(("127.0.0.1", port))
    port = listener.getsockname()[1]
    print(port, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    shutdown_event = threading.Event()
    threading.Thread(target=_watch_parent, args=(shutdown_event, is_temporary), daemon=True).start()
    os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
    os.environ["PREFECT_UI_API_URL"] = "/api"
    # By default Prefect lets any web page that the user opens call its API.
    os.environ["PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"] = f"http://127.0.0.1:{port}"

    import uvicorn
    from prefect.server.api.server import create_app

    if cache_directory:
        _create_database(cache_directory)
    app = create_app(webserver_only=is_temporary)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="on", timeout_keep_alive=75))

    def await_shutdown() -> None:
        shutdown_event.wait()
        server.should_exit = True

    threading.Thread(target=await_shutdown, daemon=True).start()
    server.run([listener])
    _exit_process(is_temporary)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None)
