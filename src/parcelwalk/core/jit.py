"""The decorator that compiles a numba kernel, and the location of the kernel cache."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from platformdirs import user_cache_path

from parcelwalk.core.progress import log

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first call, cache the machine code on disk, and release the GIL while it runs.

    Division follows NumPy's rules: dividing by zero does not raise. A kernel takes numbers and arrays, and no text.
    """
    previous_directory = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(_create_cache_directory(previous_directory))  # type: ignore[attr-defined]
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    finally:
        numba.config.CACHE_DIR = previous_directory  # type: ignore[attr-defined]


def _hash_kernel_sources() -> str:
    """Hash every module of the package, since a kernel may use a function or constant of any of them.

    numba invalidates a cached kernel only when its own file changes, and not when a callee or a constant does.
    """
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@cache
def _create_cache_directory(configured_directory: str) -> Path:
    """Return a writable directory for this version of the kernels, under `NUMBA_CACHE_DIR` or the user's cache.

    If neither is writable, return a private temporary directory that is removed at exit.
    """
    directory = Path(configured_directory or user_cache_path("parcelwalk")) / "kernels" / _hash_kernel_sources()
    if not directory.is_dir():
        log.info("Compiling kernels for this machine")
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    if os.access(directory, os.W_OK):
        return directory
    temporary_directory = Path(tempfile.mkdtemp(prefix="parcelwalk-kernels-"))
    atexit.register(shutil.rmtree, temporary_directory, ignore_errors=True)
    return temporary_directory
