"""Small synthetic projects, and helpers that run the province flow without Prefect's engine."""

import json
import multiprocessing
import os
import signal
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pyarrow.parquet as pq

USES = ("house", "shop", "rice", "road")
CATEGORIES = ("site", "site", "paddy", "way")

SETTINGS = """\
source = "uis_{code}.csv"
target = "klis_{code}.csv"
source_class = "use"
target_class = "category"
key = "pnu"
settle_seconds = 0
"""


def generate_records(row_count=600):
    """Return `{id: (use, category)}`. Every 25th parcel has the next parcel's category, giving 18 mismatches in 600."""
    return {f"p{index}": (USES[index % 4], CATEGORIES[(index + (index % 25 == 0)) % 4]) for index in range(row_count)}


@contextmanager
def patch_flow_inline(before_task=lambda step: None):
    """Yield the province flow as a plain function that calls its tasks directly, each after `before_task(name)`."""
    from parcelwalk.flows import province
    from parcelwalk.quality import evaluation, expectations

    def run_inline(task, *arguments):
        before_task(f"check-{arguments[1]}" if task.name == "check" else task.name)
        return task.fn(*arguments)

    publish = province.releasing.publish_release
    with ExitStack() as patches:
        patches.enter_context(patch.object(province, "run_task", run_inline))
        patches.enter_context(patch.object(province, "artifacts"))
        patches.enter_context(
            patch.object(province.releasing, "publish_release", lambda staged: run_inline(publish, staged))
        )
        patches.enter_context(patch.object(expectations, "evaluate_checks", evaluation.evaluate_checks))
        yield province.build_province.fn


@dataclass(frozen=True)
class Project:
    directory: Path

    @classmethod
    def from_provinces(cls, directory, *codes, top_level_toml=""):
        project = cls(directory)
        directory.mkdir(exist_ok=True)
        project.write_config(*codes, top_level_toml=top_level_toml)
        for code in codes:
            project.write_inputs(code=code)
        return project

    @property
    def config(self):
        return self.directory / "parcelwalk.toml"

    def write_config(self, *codes, top_level_toml=""):
        self.config.write_text(
            SETTINGS + top_level_toml + "".join(f"\n[provinces.{code}]" for code in codes or ["11"]), "utf-8"
        )

    def write_inputs(self, records=None, code="11", source_key_prefix=""):
        """Write both input files of province `code`. A `source_key_prefix` prevents the source ids from joining."""
        records = records or generate_records()
        uses = "".join(f"{source_key_prefix}{key},{use}\n" for key, (use, _) in records.items())
        categories = "".join(f"{key},{category}\n" for key, (_, category) in records.items())
        (self.directory / f"uis_{code}.csv").write_text("pnu,use\n" + uses, "utf-8")
        (self.directory / f"klis_{code}.csv").write_text("pnu,category\n" + categories, "utf-8")

    def create_job(self, code="11", *, force=False, accept=None, **overrides):
        from parcelwalk.operations.config import read_config
        from parcelwalk.operations.job import RefreshRequest, create_jobs

        return create_jobs(
            read_config(self.config), [code], RefreshRequest(force=force, accept=accept, setting_overrides=overrides)
        )[0]

    def run_refresh(self, code="11", *, before_task=lambda step: None, **request):
        from parcelwalk.operations.release.attempt import attempt_refresh

        with patch_flow_inline(before_task) as build:
            return attempt_refresh(self.create_job(code, **request), build)

    def get_province_directory(self, code="11"):
        from parcelwalk.operations.workspace import ProvinceDirectory

        return ProvinceDirectory(self.directory / "workspace" / code)

    def get_release_directory(self, code="11"):
        return (
            self.get_province_directory(code).releases_directory
            / self.get_province_directory(code).read_current_release()
        )

    def list_releases(self, code="11"):
        return sorted(path.name for path in self.get_province_directory(code).releases_directory.iterdir())

    def read_manifest(self, code="11"):
        return json.loads((self.get_release_directory(code) / "manifest.json").read_text("utf-8"))

    def read_rows(self, table, code="11"):
        return pq.read_table(self.get_release_directory(code) / f"{table}.parquet").to_pylist()

    def publish_directory(self, code, release):
        """Write a manifest for the files already in the directory of `release`, and make it current."""
        from parcelwalk.operations.records import ReleaseMetrics, get_timestamp
        from parcelwalk.operations.release.fingerprint import hash_file

        directory = self.get_province_directory(code).releases_directory / release
        manifest = {
            "release": release,
            "province": code,
            "published_at": get_timestamp(),
            "is_forced": False,
            **dict.fromkeys(("replaces", "accepted")),
            **{key: [] for key in ("inputs", "warnings", "changed_partners")},
            **{key: {} for key in ("settings", "versions", "stages")},
            "digests": dict.fromkeys(("inputs", "settings", "code"), ""),
            "figures": dict.fromkeys(ReleaseMetrics.__required_keys__, 0) | {"unit": "count"},
            "files": {path.relative_to(directory).as_posix(): hash_file(path) for path in directory.rglob("*.parquet")},
        }
        (directory / "manifest.json").write_text(json.dumps(manifest), "utf-8")
        self.get_province_directory(code).set_current_release(release)

    def get_status(self, code="11"):
        from parcelwalk import api

        return api.status(config=self.config)[code]

    def read_verified_total(self, code="11"):
        """Verify the current release's files against its manifest, and return the cross-tabulation's total weight."""
        from parcelwalk.operations.release.fingerprint import hash_file

        files = self.read_manifest(code)["files"]
        assert {"report.html", "crosstab.parquet", "checks.json"} <= set(files)
        assert {name: hash_file(self.get_release_directory(code) / name) for name in files} == files
        return sum(row["weight"] for row in self.read_rows("crosstab", code))


def run_in_subprocess(function, *arguments):
    """Call `function` in a forkserver child with preloaded imports, and return its exit code."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["parcelwalk.flows.province", "pandas", "pyarrow.dataset", "xlsxwriter"])
    process = context.Process(target=function, args=arguments)
    process.start()
    process.join(300)
    return process.exitcode


def refresh_and_kill(project, failure_point):
    """Refresh `project`, and SIGKILL this process at `failure_point`: a task name or a publication step."""
    from parcelwalk.io.write import atomic
    from parcelwalk.operations.release import publishing
    from parcelwalk.operations.workspace import ProvinceDirectory

    def handle_step(step):
        if step == failure_point:
            os.kill(os.getpid(), signal.SIGKILL)

    def sync_to_disk(path, original=atomic.sync_to_disk):
        handle_step(
            "flush-release" if path.name == "report.html" else "flush-pointer" if "current.json" in path.name else ""
        )
        original(path)

    def set_current_release(province_directory, release, original=ProvinceDirectory.set_current_release):
        handle_step("before-pointer")
        original(province_directory, release)
        handle_step("after-pointer")

    with (
        patch.object(atomic, "sync_to_disk", sync_to_disk),
        patch.object(publishing, "sync_to_disk", sync_to_disk),
        patch.object(ProvinceDirectory, "set_current_release", set_current_release),
    ):
        project.run_refresh(before_task=handle_step)


def refresh_with_file_size_limit(project, failure_point, max_bytes):
    """Refresh `project` with RLIMIT_FSIZE set to `max_bytes` from `failure_point` on. Exit 0 on a disk-full failure."""
    import resource

    tempfile.gettempdir()  # The first call writes a probe file. A real run makes it while starting Prefect.

    def handle_step(step):
        if step == failure_point:
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    outcome = project.run_refresh(before_task=handle_step)
    os._exit(0 if outcome.ending == "failed" and "disk is full" in outcome.message else 1)


@contextmanager
def run_webhook_server():
    """Yield a loopback server that records requests, and responds to POST with each of `statuses`, then with 200."""
    mock = SimpleNamespace(bodies=[], statuses=[], fetched=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            mock.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(mock.statuses.pop(0) if mock.statuses else 200)
            self.end_headers()

        def do_GET(self):
            mock.fetched.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        mock.url = f"http://127.0.0.1:{server.server_port}/hook/secret-token"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield mock
        server.shutdown()
