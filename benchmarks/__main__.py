"""Run a benchmark by name: `python -m benchmarks NAME [ARGUMENTS]`. A benchmark is a module here with a `main()`."""

import ast
import sys
from importlib import import_module
from pathlib import Path


def discover_benchmarks() -> dict[str, str]:
    """Return the first docstring line of each benchmark module, by benchmark name."""
    descriptions = {}
    package_directory = Path(__file__).parent
    for path in sorted([*package_directory.glob("[a-z]*.py"), *package_directory.glob("*/__init__.py")]):
        module = ast.parse(path.read_text("utf-8"))
        if any(isinstance(node, ast.FunctionDef) and node.name == "main" for node in module.body):
            descriptions[path.stem if path.parent == package_directory else path.parent.name] = (
                ast.get_docstring(module) or ""
            ).partition("\n")[0]
    return descriptions


if __name__ == "__main__":
    benchmarks = discover_benchmarks()
    if len(sys.argv) < 2 or sys.argv[1] not in benchmarks:
        usage_lines = "\n".join(f"  {name:<12} {description}" for name, description in benchmarks.items())
        sys.exit(f"Usage: python -m benchmarks NAME [ARGUMENTS]\n\n{usage_lines}")
    name = sys.argv.pop(1)
    sys.argv[0] = f"python -m benchmarks {name}"
    sys.exit(import_module(f"benchmarks.{name}").main())
