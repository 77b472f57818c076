import atexit
import os
import shutil
import tempfile

import pytest
from operations import projects

# Isolate the tests from the developer's profile, server and webhook. This must precede importing Prefect.
for name in [name for name in os.environ if name.startswith(("PREFECT_", "PARCELWALK_WEBHOOK"))]:
    del os.environ[name]
os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="parcelwalk-tests-")
atexit.register(shutil.rmtree, os.environ["PREFECT_HOME"], ignore_errors=True)

from parcelwalk.tasks import NO_TELEMETRY  # noqa: E402

os.environ.update(NO_TELEMETRY)


@pytest.fixture
def project(tmp_path):
    """A project with input files for one province, and no release."""
    return projects.Project.from_provinces(tmp_path, "11")


@pytest.fixture(scope="session")
def _first_release(tmp_path_factory):
    project = projects.Project.from_provinces(tmp_path_factory.mktemp("published"), "11")
    assert project.run_refresh().ending == "published"
    return project


@pytest.fixture
def published_project(_first_release, tmp_path):
    """The same project after one refresh, in a directory whose name has glob and SQL metacharacters."""
    return projects.Project(shutil.copytree(_first_release.directory, tmp_path / "o'k [1]"))


@pytest.fixture
def webhook_server():
    with projects.run_webhook_server() as mock:
        yield mock
