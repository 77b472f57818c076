"""Configure each Dask worker, including those that join later. Importing this module disables its telemetry."""

from distributed import WorkerPlugin

from parcelwalk.flows.connection import set_events_enabled


class EventsPlugin(WorkerPlugin):  # type: ignore[misc]
    """Enables or disables Prefect events on a worker, which must not stay connected to a temporary server."""

    name = "parcelwalk"

    def __init__(self, is_enabled: bool) -> None:
        self.is_enabled = is_enabled

    def setup(self, worker: object) -> None:
        set_events_enabled(self.is_enabled)

    def teardown(self, worker: object) -> None:
        set_events_enabled(True)
