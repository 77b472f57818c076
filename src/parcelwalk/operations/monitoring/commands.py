"""The `status`, `sql`, `dashboard` and `rollback` commands. Imports are lazy so that `status` starts quickly."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from parcelwalk.operations.config import CONFIG_FILE, read_config, validate_arguments
from parcelwalk.operations.monitoring.status import WorkspaceStatus, read_status
from parcelwalk.operations.records import Outcome
from parcelwalk.operations.release.history import roll_back_release

if TYPE_CHECKING:
    from pandas import DataFrame


@validate_arguments
def status(*, config: str | Path = CONFIG_FILE) -> WorkspaceStatus:
    """Return the state, current release and metrics of each province in the file `config`, by province code.

    status()["11"]["match_rate"]
    """
    return read_status(read_config(config))


@validate_arguments
def sql(query: str, *, config: str | Path = CONFIG_FILE) -> "DataFrame":  # noqa: UP037 (help() evaluates annotations)
    """Run the DuckDB `query` on the current releases of the file `config`, and return the rows as a DataFrame.

    Each Parquet file name is a view, with the added column `province`.

        sql("select province, count(*) from mismatches group by all")
    """
    from parcelwalk.operations.monitoring.views import execute_query

    with execute_query(read_config(config), query) as reader:
        return reader.read_pandas()


@dataclass(frozen=True)
class DashboardResult:
    """The `path` of the page that `dashboard` wrote, and the `status` that it shows. The object itself is path-like."""

    path: Path
    status: WorkspaceStatus

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"{self.status.format_summary_line()}\n\nDashboard: {self.path}"


@validate_arguments
def dashboard(*, out: str | Path, config: str | Path = CONFIG_FILE, overwrite: bool = False) -> DashboardResult:
    """Write the dashboard of the file `config` to the HTML file `out`, and return its path as `.path`.

    An existing dashboard is replaced. Replacing any other file requires `overwrite`.

        dashboard(out="ops.html").path
    """
    from parcelwalk.io.write.staging import stage_file
    from parcelwalk.operations.monitoring.dashboard import build_dashboard_page, is_dashboard

    parsed_config, out = read_config(config), Path(out)
    workspace_status = read_status(parsed_config)
    with stage_file(out, replace=overwrite or is_dashboard(out)) as path:
        build_dashboard_page(parsed_config, workspace_status, out.resolve().parent).write_html(path)
    return DashboardResult(out, workspace_status)


@dataclass(frozen=True, kw_only=True)
class RollbackResult(Outcome):
    """The outcome of a rollback. `release` is the release that is current again."""

    dashboard: Path

    def __str__(self) -> str:
        summary = f"Release {self.release} of province {self.province} is current again."
        return f"{summary}\n\n{self.message}\n\nDashboard: {self.dashboard}"


@validate_arguments
def rollback(province: str | int, *, config: str | Path = CONFIG_FILE) -> RollbackResult:
    """Make the previous release of `province`, in the file `config`, current. Return its id as `.release`.

    Later refreshes keep that release until the inputs change.

        rollback("11").release
    """
    from parcelwalk.operations.monitoring.finalization import write_monitoring_files

    parsed_config = read_config(config)
    outcome = roll_back_release(parsed_config, *parsed_config.select_provinces(province))
    write_monitoring_files(parsed_config)
    return RollbackResult(**asdict(outcome), dashboard=parsed_config.dashboard)
