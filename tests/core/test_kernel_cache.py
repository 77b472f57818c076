import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import parcelwalk

CALLER_SOURCE = """
from parcelwalk.callee import get_digit
from parcelwalk.core.jit import jit

@jit
def add_ten():
    return 10 + get_digit()

print(add_ten(), len(add_ten.stats.cache_hits))
"""
CALLEE_SOURCE = "import numba\n@numba.njit\ndef get_digit():\n    return {}\n"


@pytest.fixture
def run_kernel(tmp_path):
    """Run a kernel in a minimal copy of the package. Returns its value and its count of cache hits."""
    package_directory = tmp_path / "parcelwalk"
    (package_directory / "core").mkdir(parents=True)
    for name in ("__init__.py", "core/jit.py", "core/progress.py"):
        shutil.copy(Path(parcelwalk.__file__).parent / name, package_directory / name)
    (package_directory / "caller.py").write_text(CALLER_SOURCE)

    def run_caller(digit, cache_directory):
        (package_directory / "callee.py").write_text(CALLEE_SOURCE.format(digit))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)}
        arguments = [sys.executable, "-B", "-m", "parcelwalk.caller"]
        return subprocess.check_output(arguments, cwd=tmp_path, env=environment, text=True).split()

    return run_caller


def test_kernel_is_cached_until_a_callee_in_another_module_changes(run_kernel, tmp_path):
    assert run_kernel(1, tmp_path / "cache") == ["11", "0"]
    assert run_kernel(1, tmp_path / "cache") == ["11", "1"]
    assert run_kernel(2, tmp_path / "cache") == ["12", "0"]


def test_kernel_runs_when_the_cache_directory_is_not_writable(run_kernel, tmp_path):
    (tmp_path / "file").touch()  # a file in the path blocks root too
    assert run_kernel(1, tmp_path / "file" / "cache") == ["11", "0"]
    assert not list(tmp_path.rglob("*.nbi"))
