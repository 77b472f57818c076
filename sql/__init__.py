"""SQL queries: one SELECT per file, named for the table that it yields."""

from functools import cache
from importlib.resources import files


@cache
def load_query(name: str) -> str:
    """Return the text of `<name>.sql`. `name` may include a subdirectory, as in `ingest/older_rows`."""
    return (files(__name__) / f"{name}.sql").read_text("utf-8")
