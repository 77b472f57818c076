"""Configure the Prefect server for the duration of a run, and suppress Prefect's console logging."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import httpx

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.flows.server import Server, run_temporary_server
from parcelwalk.operations.release.waiting import RetryableError


def _get_configured_api_url() -> str | None:
    """Return the API URL from the environment or the Prefect profile, if any."""
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def translate_server_errors() -> Iterator[None]:
    """Convert an HTTP error from the Prefect server to `RetryableError` (status 503) or `InputError`."""
    try:
        yield
    except httpx.HTTPError as error:
        status_code = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
        if status_code == 503:  # With many concurrent provinces, its SQLite lock can outlast the client's retries.
            raise RetryableError(
                f"The Prefect server at {_get_configured_api_url()} is overloaded. Refresh again, or lower at_once."
            ) from None
        if status_code in (401, 403):
            cause = "rejected the password. Set PREFECT_API_AUTH_STRING, as `parcelwalk serve` shows when it starts"
        elif status_code:
            cause = f"returned HTTP {status_code}. See its log"
        else:
            cause = f"is unreachable ({str(error) or type(error).__name__}). Start it"
        raise InputError(
            f"The Prefect server at {_get_configured_api_url()} {cause}, "
            "or unset PREFECT_API_URL to run on a temporary one."
        ) from None


def _check_credentials() -> None:
    """Call an endpoint that requires the password, which the health check does not."""
    from prefect import get_client

    with translate_server_errors(), get_client(sync_client=True) as client:
        client.hello()


@contextmanager
def suppress_prefect_logs() -> Iterator[None]:
    """Filter Prefect's records from the console. It would repeat each error as a traceback per task and per flow."""
    from prefect.logging.configuration import ensure_logging_setup
    from prefect.logging.handlers import PrefectConsoleHandler

    def should_emit(record: logging.LogRecord) -> bool:
        return not record.name.startswith("prefect") and record.levelno >= logging.WARNING

    ensure_logging_setup()
    consoles = [handler for handler in logging.getLogger().handlers if isinstance(handler, PrefectConsoleHandler)]
    for console in consoles:
        console.addFilter(should_emit)
    try:
        yield
    finally:
        for console in consoles:
            console.removeFilter(should_emit)


def set_events_enabled(is_enabled: bool) -> None:
    """Enable or disable sending this process's task and flow events to the server."""
    from prefect.events.clients import NullEventsClient
    from prefect.events.worker import EventsWorker

    EventsWorker.set_client_override(None if is_enabled else NullEventsClient)


@contextmanager
def use_server(server: Server, *, is_temporary: bool) -> Iterator[None]:
    """Run the block's flows on `server`. If `is_temporary`, send it no logs or events, which it would discard."""
    from prefect import settings

    updates: dict[Any, Any] = {
        settings.PREFECT_API_URL: server.api_url,
        settings.PREFECT_API_AUTH_STRING: server.password,
        settings.PREFECT_LOGGING_TO_API_ENABLED: not is_temporary,
    }
    if is_temporary:
        updates |= {
            settings.PREFECT_CLIENT_CSRF_SUPPORT_ENABLED: False,
            settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
            settings.PREFECT_RESULTS_LOCAL_STORAGE_PATH: server.log_path.with_name("storage"),  # Stores flow errors.
        }
    server.wait_until_ready()
    with settings.temporary_settings(updates, restore_defaults=[settings.PREFECT_API_KEY]):
        set_events_enabled(not is_temporary)
        try:
            yield
        finally:
            set_events_enabled(True)


@contextmanager
def connect_to_server(on_startup: Callable[[], object]) -> Iterator[None]:
    """Run the block's flows on the configured server, or else on a temporary one, with Prefect's logs suppressed.

    `on_startup` is called while a temporary server starts, so that slow imports overlap with its startup.
    """
    with ExitStack() as stack:
        # Reading the profile requires importing Prefect, so start a temporary server speculatively during that import.
        temporary_server = None if os.environ.get("PREFECT_API_URL") else stack.enter_context(run_temporary_server())
        if temporary_server and not _get_configured_api_url():
            log.info("Starting a temporary Prefect server")
            on_startup()
            stack.enter_context(use_server(temporary_server, is_temporary=True))
        else:
            stack.close()
            _check_credentials()
        with suppress_prefect_logs(), translate_server_errors():
            yield
