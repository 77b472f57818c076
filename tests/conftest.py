import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import Phase, settings

pytest_plugins = ["input_fixtures", "match_fixtures"]

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The directory of real data files beside the checkout. The test is skipped if it is absent."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real files in ../shared/data are absent")
    return directory


@pytest.fixture(scope="session")
def run_command():
    """A function that runs the installed command, and asserts exit code `code` and no traceback."""

    def run_process(*arguments, code=0, **subprocess_options):
        executable = Path(sys.executable).with_name("parcelwalk")
        process = subprocess.run(
            [executable, *map(str, arguments)], capture_output=True, text=True, timeout=600, **subprocess_options
        )
        assert process.returncode == code, process.stderr[-3000:]
        assert "Traceback" not in process.stderr, process.stderr[-3000:]
        return process

    return run_process
