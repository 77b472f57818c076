"""Progress logging. The library logs to `log`; the command line and the flow install the handlers."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

log = logging.getLogger("parcelwalk")


LOG_INTERVAL_SECONDS = 5.0


@contextmanager
def log_step(description: str, durations: dict[str, float] | None = None) -> Iterator[None]:
    """Log `description` on entry. On success, store the elapsed seconds in `durations[description]`, if provided."""
    log.info("%s", description)
    start_time = time.perf_counter()
    yield
    if durations is not None:
        durations[description] = round(time.perf_counter() - start_time, 3)


def track_progress[Item](items: Iterable[Item], description: str, total_count: int | None = None) -> Iterator[Item]:
    """Yield `items`, and log `description` with the count completed, of `total_count`, every `LOG_INTERVAL_SECONDS`."""
    last_log_time = time.monotonic()
    for done_count, item in enumerate(items, 1):
        yield item
        if done_count != total_count and time.monotonic() - last_log_time >= LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            log.info("%s: %s", description, f"{done_count:,} of {total_count:,}" if total_count else f"{done_count:,}")
