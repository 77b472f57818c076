"""A persistent queue of the alerts that the webhook has not accepted yet."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.operations.release import durable

OUTBOX_FILE = ".undelivered-alerts.json"
MAX_ALERTS = 100


@dataclass
class Outbox:
    """The content of `OUTBOX_FILE`."""

    alerts: list[dict[str, Any]] = field(default_factory=list)
    """Request bodies, oldest first."""
    retry_at: float = 0.0
    """The Unix time before which the webhook asked for no request."""

    def add_alert(self, alert: dict[str, Any]) -> None:
        """Append `alert`. It supersedes a queued alert with the same text."""
        self.alerts = [*(queued for queued in self.alerts if queued.get("text") != alert["text"]), alert]
        if (excess := len(self.alerts) - MAX_ALERTS) > 0:
            log.warning("Discarded the oldest %d undelivered alerts: the limit is %d.", excess, MAX_ALERTS)
            del self.alerts[:excess]


def save_outbox(directory: Path, outbox: Outbox) -> None:
    """Store `outbox` in `directory`, or delete the file if it is empty. A write error only logs a warning."""
    try:
        if outbox.alerts:
            durable.save_record(directory / OUTBOX_FILE, outbox)
        else:
            (directory / OUTBOX_FILE).unlink(missing_ok=True)
    except OSError as error:
        log.warning("Cannot store undelivered alerts in %s: %s.", directory, error.strerror)


@contextmanager
def open_outbox(directory: Path) -> Iterator[Outbox]:
    """Lock and load the outbox in `directory`, and save it on exit. An unreadable one does not block new alerts."""
    with ExitStack() as stack:
        outbox = Outbox()
        try:
            directory.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(directory / ".alerts.lock"))
            outbox = durable.load_record(directory / OUTBOX_FILE, Outbox) or outbox
        except (InputError, OSError) as error:
            log.warning("Cannot read the undelivered alerts: %s", error)
        stack.callback(save_outbox, directory, outbox)
        yield outbox
