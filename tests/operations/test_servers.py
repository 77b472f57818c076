"""The flows against real processes on loopback: a Prefect server, a worker, a Dask cluster, and the commands."""

import errno
import inspect
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import geopandas as gpd
import httpx
import psutil
import pytest
import shapely
import yaml
from operations import processes
from operations.processes import PASSWORD, post_json, query_api, start_process, wait_until
from operations.projects import Project, generate_records

from parcelwalk import api
from parcelwalk.errors import InputError, ParcelwalkError
from parcelwalk.flows import connection, server
from parcelwalk.operations.monitoring.refresh_result import RefreshError
from parcelwalk.operations.scaffold import read_template
from parcelwalk.tasks import NO_TELEMETRY

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def prefect_server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS", "1")
        patch.setenv("PREFECT_SERVER_UI_ENABLED", "false")
        local_server = stack.enter_context(
            server.run_persistent_server(tmp_path_factory.mktemp("prefect"), 0, PASSWORD)
        )
        patch.undo()
        local_server.wait_until_ready()
        with closing(
            sqlite3.connect(local_server.log_path.with_name("prefect.db"))
        ) as database:  # Lets `serve` skip migrations.
            database.execute("vacuum into ?", [str(local_server.log_path.with_name("empty.db"))])
        yield local_server


@pytest.fixture
def api_url(prefect_server):
    """The URL of the shared server, which this process's Prefect client is configured to use."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    with connection.use_server(prefect_server, is_temporary=False):
        yield prefect_server.api_url
        EventsWorker.drain_all()
        APILogWorker.drain_all()


def test_prefect_yaml_matches_flow_signatures():
    from prefect.utilities.importtools import import_object

    prefect_yaml = yaml.safe_load(read_template("prefect.yaml"))
    for deployment in prefect_yaml["deployments"]:
        assert set(deployment["parameters"]) <= set(
            inspect.signature(import_object(deployment["entrypoint"]).fn).parameters
        )
        assert deployment["work_pool"]["job_variables"]["env"] == NO_TELEMETRY
    assert prefect_yaml["deployments"][0]["schedules"][0]["timezone"] == "Asia/Seoul"


def test_only_transient_errors_are_retried_and_provinces_are_isolated(
    tmp_path, api_url, webhook_server, monkeypatch, capfd
):
    from parcelwalk.match import stages
    from parcelwalk.tasks import matching

    project = Project.from_provinces(tmp_path, "11", "46", top_level_toml=f'webhook = "{webhook_server.url}"')
    source = project.directory / "uis_46.csv"
    source.write_text(source.read_text().replace("p1", "x1").replace("p2", "x2"))
    reads = []

    def ingest_with_transient_error(options, work_directory, original=stages.ingest_inputs, **kwargs):
        reads.append(options.source.name)
        if reads[-1] == "uis_11.csv" and reads.count("uis_11.csv") == 1:
            raise OSError(errno.ESTALE, "Stale file handle")
        return original(options, work_directory, **kwargs)

    monkeypatch.setattr(stages, "ingest_inputs", ingest_with_transient_error)
    monkeypatch.setattr(matching.ingest_inputs, "retry_delay_seconds", 0)
    with pytest.raises(RefreshError, match="Check match_rate failed") as raised:
        api.refresh(config=project.config)
    assert sorted(reads) == ["uis_11.csv", "uis_11.csv", "uis_46.csv"]
    assert raised.value.refreshed.release("11").summary["total"] == 600
    assert [event["province"] for body in webhook_server.bodies for event in body["events"]] == ["46"]
    assert "Check match_rate failed" in (project.directory / "workspace/dashboard.html").read_text("utf-8")
    assert "Traceback" not in capfd.readouterr().err
    stored = [path.read_text() for path in Path(os.environ["PREFECT_HOME"]).glob("storage/*")]
    assert stored and not any("pickle" in text or "secret-token" in text for text in stored)

    artifacts = {
        artifact["key"]: artifact["data"] for artifact in query_api(api_url, "artifacts", sort="CREATED_DESC")[::-1]
    }
    assert "house, shop" in artifacts["groups-11"] and '"status": "failed"' in artifacts["checks-46"]
    filters = {"state": {"type": {"any_": ["FAILED"]}}, "name": {"like_": "check"}}
    failed = wait_until(lambda: query_api(api_url, "task_runs", task_runs=filters))
    assert [(run["name"], run["run_count"]) for run in failed] == [("check-tabulate", 1)]
    wait_until(lambda: any(line["message"] == "11: Cross-tabulating" for line in query_api(api_url, "logs")))


def test_config_error_in_scheduled_run_is_sent_to_webhook(project, api_url, webhook_server):
    from parcelwalk.flows.refresh import refresh

    project.write_config(top_level_toml=f'webhook = "{webhook_server.url}"\nsead = 1')
    with pytest.raises(InputError):
        refresh(str(project.config))
    assert "Did you mean seed?" in webhook_server.bodies[0]["text"]


def test_killed_runs_are_crashed_and_a_paused_deployment_stays_paused(project, api_url):
    import asyncio

    from prefect import flow, get_client, task
    from prefect.runner import Runner
    from prefect.states import Running

    from parcelwalk.flows.deploy import create_deployments
    from parcelwalk.flows.orphans import crash_orphaned_runs, register_run
    from parcelwalk.flows.serving import preserve_pause

    async def register_deployment():
        return await Runner().aadd_deployment(await preserve_pause(create_deployments(project.config, None, None)[0]))

    workspace, example_flow, example_task = (
        project.directory / "workspace",
        flow(generate_records),
        task(generate_records),
    )
    with get_client(sync_client=True) as client:
        root = client.create_flow_run(example_flow, state=Running())
        parent_task = client.create_task_run(example_task, root.id, "0", state=Running())
        subflow = client.create_flow_run(example_flow, parent_task_run_id=parent_task.id, state=Running())
        stage = client.create_task_run(example_task, subflow.id, "1", state=Running())
        with register_run(workspace, root.id):
            crash_orphaned_runs(workspace)
        assert client.read_flow_run(root.id).state.is_running()
        (workspace / ".runs" / f"{root.id}.run").touch()
        crash_orphaned_runs(workspace)
        runs = [client.read_flow_run(root.id), client.read_flow_run(subflow.id), client.read_task_run(stage.id)]
        assert [run.state.name for run in runs] == ["Crashed"] * 3
        assert list((workspace / ".runs").iterdir()) == []

        deployment_id = asyncio.run(register_deployment())
        (schedule,) = client.read_deployment(deployment_id).schedules
        client.update_deployment_schedule(deployment_id, schedule.id, active=False)
        client.pause_deployment(deployment_id)
        stored = client.read_deployment(asyncio.run(register_deployment()))
        client.delete_deployment(deployment_id)
        assert (stored.paused, [schedule.active for schedule in stored.schedules]) == (True, [False])


def test_wrong_password_is_reported_and_sent_to_webhook(project, api_url, webhook_server):
    from prefect import settings

    project.write_config(top_level_toml=f'webhook = "{webhook_server.url}"')
    with (
        settings.temporary_settings({settings.PREFECT_API_AUTH_STRING: "a:b"}),
        pytest.raises(InputError, match=r"rejected the password\. Set PREFECT_API_AUTH_STRING"),
    ):
        api.refresh(config=project.config)
    assert ["rejected the password" in body["text"] for body in webhook_server.bodies] == [True]


def test_prefect_yaml_gives_a_scheduled_run_and_a_parameterised_one(tmp_path, prefect_server):
    project = Project.from_provinces(tmp_path / "office", "11")
    # The only change from the packaged file: a five-second schedule.
    (project.directory / "prefect.yaml").write_text(
        read_template("prefect.yaml").replace('cron: "0 3 * * *"', "interval: 5")
    )
    environment = {**os.environ, "PREFECT_API_URL": prefect_server.api_url, "PREFECT_API_AUTH_STRING": PASSWORD}
    environment["PREFECT_WORKER_QUERY_SECONDS"] = "1"
    post_json(f"{prefect_server.api_url}/work_pools/", name="parcelwalk", type="process")

    def run_prefect(*arguments):
        completed = subprocess.run(
            [processes.BIN_DIRECTORY / "prefect", *arguments],
            cwd=project.directory,
            env=environment,
            capture_output=True,
        )
        assert completed.returncode == 0, completed.stdout + completed.stderr

    def find_runs(name, state):
        filters = {"deployments": {"name": {"any_": [name]}}, "flow_runs": {"state": {"type": {"any_": [state]}}}}
        return query_api(prefect_server.api_url, "flow_runs", **filters, sort="EXPECTED_START_TIME_ASC")

    worker = ("worker", "start", "--pool", "parcelwalk", "--limit", "1", "--install-policy", "never")
    run_prefect("deploy", "--all")
    first, *_ = wait_until(lambda: find_runs("national", "SCHEDULED"))
    with start_process("prefect", *worker, log_path=tmp_path / "worker.log", env=environment, cwd=tmp_path):
        wait_until(lambda: find_runs("national", "PENDING") or find_runs("national", "RUNNING"))
        post_json(f"{prefect_server.api_url}/deployments/{first['deployment_id']}/pause_deployment")
        run_prefect(
            *("deployment", "run", "parcelwalk-rerun/province", "-p", "province=11"),
            *("-p", "f_threshold=0.9", "-p", 'checks={"match_rate": 0.95}'),
        )
        wait_until(
            lambda: (
                find_runs("province", "COMPLETED")
                or find_runs("province", "FAILED")
                or find_runs("province", "CRASHED")
            )
        )
    assert find_runs("national", "COMPLETED")[0]["auto_scheduled"] and find_runs("province", "COMPLETED")
    rerun, scheduled = project.get_province_directory().iter_lineage()
    assert (scheduled["settings"]["f_threshold"], rerun["settings"]["f_threshold"]) == (0.7, 0.9)
    assert rerun["settings"]["checks"] == {"match_rate": 0.95} and rerun["stages"]["tabulate"]["is_reused"]


def test_serve_requires_password_runs_schedule_and_reports_killed_run(project, prefect_server, webhook_server):
    project.write_config(top_level_toml=f'webhook = "{webhook_server.url}"')
    log_path, prefect_home = project.directory / "serve.log", project.directory / "workspace/.prefect"
    prefect_home.mkdir(parents=True)
    shutil.copy(prefect_server.log_path.with_name("empty.db"), prefect_home / "prefect.db")
    environment = {**os.environ, "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    arguments = ("serve", "--port", 0, "--cron", "0 4 * * *", "--config", project.config)
    with start_process("parcelwalk", *arguments, log_path=log_path, env=environment) as serve_process:
        startup_pattern = r"PREFECT_API_URL=(\S+) PREFECT_API_AUTH_STRING=.\$\(cat (\S+)\)"
        url, password_path = wait_until(
            lambda: re.search(startup_pattern, log_path.read_text()) or serve_process.poll()
        ).groups()
        password = Path(password_path).read_text()
        assert Path(password_path).stat().st_mode & 0o077 == 0
        assert httpx.post(f"{url}/deployments/filter").status_code == 401
        (child,) = processes.find_server_processes(serve_process)
        assert {endpoint.laddr.ip for endpoint in child.net_connections() if endpoint.status == "LISTEN"} == {
            "127.0.0.1"
        }
        assert "<html" in httpx.get(url.removesuffix("api"), follow_redirects=True).text
        assert "access-control-allow-origin" not in httpx.get(f"{url}/health", headers={"Origin": "null"}).headers

        def find_runs(**filters):
            return query_api(url, "flow_runs", password=password, flow_runs=filters, sort="EXPECTED_START_TIME_ASC")

        def reschedule_now(run):
            overdue_state = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2020-01-01T00:00:00Z"}}
            post_json(f"{url}/flow_runs/{run['id']}/set_state", password, state=overdue_state, force=True)

        first, second, *_ = wait_until(find_runs)
        assert first["auto_scheduled"] and first["expected_start_time"][10:16] == "T19:00"
        reschedule_now(first)
        wait_until(lambda: find_runs(id={"any_": [first["id"]]})[0]["state_type"] == "COMPLETED")
        wait_until(lambda: psutil.Process(serve_process.pid).children() == [child])
        reschedule_now(second)
        (run_process,) = wait_until(lambda: set(psutil.Process(serve_process.pid).children()) - {child})
        run_process.kill()
        wait_until(lambda: webhook_server.bodies)
        serve_process.terminate()
        assert serve_process.wait(60) == 0, "Prefect's runner handles SIGTERM as a normal shutdown"
        assert processes.has_exited(child)
    assert ["stopped before it finished" in body["text"] for body in webhook_server.bodies] == [True]
    assert (
        project.read_verified_total() == 600
        and "Traceback" not in log_path.read_text()
        and password not in log_path.read_text()
    )


def test_temporary_server_is_cleaned_up_after_kill_and_after_success(project, run_command, webhook_server):
    temporary_directory = project.directory / "tmp"
    temporary_directory.mkdir()
    environment = {**os.environ, "TMPDIR": str(temporary_directory)}
    with start_process(
        "parcelwalk", "refresh", log_path=project.directory / "log", cwd=project.directory, env=environment
    ) as refresh_process:
        (child,) = wait_until(lambda: processes.find_server_processes(refresh_process))
        wait_until(child.net_connections)
    wait_until(lambda: processes.has_exited(child), 30)
    assert list(temporary_directory.glob("parcelwalk-prefect-*")) == []

    environment |= {"http_proxy": webhook_server.url.partition("/hook")[0], "no_proxy": "", "NO_PROXY": ""}
    completed = run_command("refresh", "--set", "checks.match_rate=0.9", cwd=project.directory, env=environment)
    assert webhook_server.fetched == webhook_server.bodies == [], "requests to the local server bypass the proxy"
    assert completed.stdout.startswith("Refreshed 1 province: 1 published.\n\n11: published")
    assert (
        "Source uis_11.csv: 600 rows read, 600 used." in completed.stdout
        and "SOM and rules: skipped" in completed.stdout
    )
    assert all(re.match(r"\[ *\d+ s\] ", line) for line in completed.stderr.splitlines()), "stderr has only progress"
    assert project.read_manifest()["settings"]["checks"] == {"match_rate": 0.9}
    assert list(temporary_directory.glob("parcelwalk-*")) == []


def create_join_and_overlay_project(directory, top_level_toml):
    """Return a project in which province 11 is joined by id, and province 46 by spatial overlay."""
    project = Project.from_provinces(directory, "11")
    records = list(generate_records(3600).values())
    for side_index, (name, column) in enumerate((("uis", "use"), ("klis", "category"))):
        corners = [
            (200_000 + index % 60 * 20 + side_index, 550_000 + index // 60 * 20) for index in range(len(records))
        ]
        geometries = [shapely.box(x, y, x + 20, y + 20) for x, y in corners]
        layer = gpd.GeoDataFrame({column: [pair[side_index] for pair in records]}, geometry=geometries, crs=5186)
        layer.to_parquet(directory / f"{name}.parquet")
    project.config.write_text(
        f'{top_level_toml}\nsource_class = "use"\ntarget_class = "category"\n'
        "settle_seconds = 0\nclassify.enabled = false\n"
        '[provinces.11]\nsource = "uis_11.csv"\ntarget = "klis_11.csv"\nkey = "pnu"\n'
        '[provinces.46]\nsource = "uis.parquet"\ntarget = "klis.parquet"\n'
    )
    return project


def assert_runner_fails_on_dead_cluster(address, scheduler, workers, monkeypatch):
    from parcelwalk.flows import dask_runner
    from parcelwalk.tasks.matching import write_report

    for worker in workers:
        worker.kill()
    monkeypatch.setattr(dask_runner, "POLL_INTERVAL_SECONDS", 0.1)
    with dask_runner.BlockingDaskRunner(address=address, client_kwargs={"timeout": 2}) as runner:
        with monkeypatch.context() as patch, pytest.raises(ParcelwalkError, match="has had no worker"):
            patch.setattr(dask_runner, "NO_WORKER_TIMEOUT_SECONDS", 0.3)
            runner.submit(write_report, {"staged": None})
        threading.Timer(0.3, scheduler.kill).start()
        for _ in ("during a task", "before the next"):
            with pytest.raises(ParcelwalkError, match="scheduler was lost"):
                runner.submit(write_report, {"staged": None})


def test_killed_worker_error_is_translated():
    from distributed import KilledWorker

    from parcelwalk.tasks.mapping import translate_cluster_errors

    with (
        pytest.raises(ParcelwalkError, match="the last at here, probably out of memory"),
        translate_cluster_errors(),
    ):
        raise KilledWorker("tile", SimpleNamespace(address="here"), 3)


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_result(tmp_path, api_url, monkeypatch):
    from distributed import Client
    from operations import dask_preload

    from parcelwalk.match.overlay import tiles

    monkeypatch.setattr(tiles, "TILE_LOAD", dask_preload.TILE_LOAD)
    loopback_arguments = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    loopback_arguments += ("--scheduler-file", "scheduler.json")
    worker_arguments = ("worker", *loopback_arguments, "--no-nanny", "--nthreads", 1, "--memory-limit", 0)
    worker_arguments += ("--preload", dask_preload.__file__)
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            start_process(
                "dask", "scheduler", *loopback_arguments, "--port", 0, log_path=tmp_path / "s.log", cwd=tmp_path
            )
        )
        workers = [
            stack.enter_context(start_process("dask", *worker_arguments, log_path=tmp_path / name, cwd=tmp_path))
            for name in "ab"
        ]
        with Client(scheduler_file=str(tmp_path / "scheduler.json"), set_as_default=False, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        remote = create_join_and_overlay_project(tmp_path / "remote", f'dask = "{address}"')
        assert api.refresh(config=remote.config).failed == []
        assert sorted(str(process.poll()) for process in workers) == [str(-signal.SIGKILL), "None"]
        assert_runner_fails_on_dead_cluster(address, scheduler, workers, monkeypatch)
    worker_pids, keys = zip(*map(str.split, (tmp_path / "tiles.log").read_text().splitlines()), strict=True)
    assert len(set(worker_pids)) == 2 and len(set(keys)) > 1

    local = create_join_and_overlay_project(tmp_path / "local", "")
    for code in ("11", "46"):
        local.run_refresh(code)
        for table in ("crosstab", "hierarchy", "groups", "classes", "crosswalk", "mismatches"):
            assert remote.read_rows(table, code) == local.read_rows(table, code)
    assert remote.read_verified_total("46") == pytest.approx(1199 * 1200, rel=1e-3)


def test_unusable_cluster_fails_province_with_clear_error(project, api_url, monkeypatch):
    from parcelwalk.flows import cluster

    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # Bound by the test, but not listening.
        project.write_config(top_level_toml=f'dask = "tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"')
        with pytest.raises(RefreshError, match="Cannot connect to the Dask scheduler"):
            api.refresh(config=project.config)
    assert project.get_status()["state"] == "failed"
    outdated_environment = {"host": "other", "has_workspace": True, "versions": {"duckdb": "1.0"}}
    with pytest.raises(InputError, match="differs from this machine in: parcelwalk, duckdb"):
        cluster._validate_workers({"worker": outdated_environment}, project.directory)
