"""Time one function call: `python -m benchmarks.features.call MODULE FUNCTION JSON [WARMUP_DIRECTORY]`.

If WARMUP_DIRECTORY is passed, the function is first called on the small inputs there, to model a running notebook.
The duration of the last call is written to the file `seconds`.
"""

import contextlib
import json
import sys
import time
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    module, name, arguments_json, *warmup_directories = sys.argv[1:]
    function, (arguments, options) = getattr(import_module(module), name), json.loads(arguments_json)
    for directory in (*warmup_directories, "."):
        with contextlib.chdir(directory):
            start = time.perf_counter()
            function(*arguments, **options)
            seconds = time.perf_counter() - start
    Path("seconds").write_text(str(seconds))
