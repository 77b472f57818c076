"""The builder of the self-contained HTML file that every report and the dashboard use.

>>> page = Page("Seoul").add_lead("The two records agree on 92% of parcels.").add_metrics({"Parcels": 832303})
>>> "832,303" in page.render_html()
True

Every string is escaped, including those in charts. Only a `markupsafe.Markup` is treated as HTML.
"""

import base64
import datetime
import json
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, is_dataclass
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Self

import jinja2
import numpy as np
import pyarrow as pa
from markupsafe import Markup

from parcelwalk.core.formatting import format_number
from parcelwalk.reporting.style import PALETTE
from parcelwalk.reporting.table_cells import create_download, render_table

type Tone = Literal["good", "warning", "bad", "plain"]

_UNESCAPED_PLOTLY_KEYS = {"hovertemplate", "texttemplate"}
_PLOTLY_PLACEHOLDER = b"<!-- chart library -->"
_PLOTLY_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": "<br>"})
_SCRIPT_ESCAPES = str.maketrans({"<": "\\u003c"})


class Page:
    """An HTML report, built from top to bottom. Each `add_` method appends a block and returns the page."""

    def __init__(self, title: str, subtitle: str | None = None) -> None:
        self._title, self._subtitle = title, subtitle
        self._sections: list[dict[str, Any]] = [{"title": None, "blocks": []}]
        self._scripts: list[Markup] = []
        self._has_charts = False

    def _add_block(self, kind: str, **values: Any) -> Self:
        self._sections[-1]["blocks"].append({"kind": kind, **values})
        return self

    def add_lead(self, text: str) -> Self:
        """Add `text` as the summary paragraph, in a large font."""
        return self._add_block("lead", text=text)

    def add_section(self, title: str, intro: str | None = None) -> Self:
        """Start a section with `title`, which the navigation bar links to, and an optional `intro` paragraph."""
        self._sections.append({"title": title, "intro": intro, "blocks": []})
        return self

    def add_heading(self, text: str) -> Self:
        """Add `text` as a heading within the current section."""
        return self._add_block("heading", text=text)

    def add_paragraph(self, text: str) -> Self:
        """Add `text` as a paragraph."""
        return self._add_block("text", text=text)

    def add_bullets(self, items: Iterable[str]) -> Self:
        """Add `items` as a bulleted list."""
        return self._add_block("bullets", texts=list(items))

    def add_note(self, text: str, tone: Tone = "warning") -> Self:
        """Add `text` as a highlighted paragraph, coloured by `tone`."""
        return self._add_block("note", text=text, tone=tone)

    def add_code(self, text: str) -> Self:
        """Add `text` as a preformatted block, such as a command or rules."""
        return self._add_block("code", text=text)

    def add_metrics(self, values: Mapping[str, str | float | tuple[str | float, str] | None]) -> Self:
        """Add a card for each label and value in `values`. A value may be `(value, remark)`; None is omitted."""
        entries = {label: value if isinstance(value, tuple) else (value, "") for label, value in values.items()}
        cards = [
            (label, value if isinstance(value, str) else format_number(value), remark)
            for label, (value, remark) in entries.items()
            if value is not None
        ]
        return self._add_block("figures", cards=cards)

    def add_table(
        self,
        table: pa.Table,
        *,
        name: str,
        caption: str | None = None,
        columns: Mapping[str, str] | None = None,
        percent_columns: Collection[str] = (),
        bar_columns: Collection[str] = (),
        swatch_columns: Collection[str] = (),
        visible_row_count: int = 15,
        max_row_count: int = 1000,
        empty_text: str = "None.",
    ) -> Self:
        """Add a sortable table, with a button that downloads all its columns. List values are rendered as chips.

        Args:
            table: The data.
            name: The stem of the CSV file name.
            caption: The text below the table.
            columns: The heading of each column to display. By default, every non-binary column is displayed.
            percent_columns: Columns to format as percentages.
            bar_columns: Columns (0 to 1) to render with a bar.
            swatch_columns: Columns of category numbers (from 1) to colour with `style.get_colour`.
            visible_row_count: The rows initially visible. A longer table is collapsed and searchable.
            max_row_count: The maximum number of rows in the HTML. Later rows are only in the download.
            empty_text: The paragraph that replaces a table with no rows.
        """
        if not table.num_rows:
            return self.add_paragraph(empty_text)
        headings, body_rows = render_table(
            table.slice(0, max_row_count),
            columns,
            percent_columns=percent_columns,
            bar_columns=bar_columns,
            swatch_columns=swatch_columns,
        )
        shown_count = len(body_rows) if len(body_rows) <= visible_row_count + 3 else visible_row_count
        download = create_download(table, name)
        return self._add_block(
            "table",
            name=name,
            caption=caption,
            headings=headings,
            body=body_rows,
            shown=shown_count,
            total=table.num_rows,
            file=download,
        )

    def add_chart(self, figure: Mapping[str, Any], *, data: pa.Table, name: str, caption: str | None = None) -> Self:
        """Add a Plotly `figure` with `caption`, and offer the table `data` as the download `<name>.csv`.

        `figure` is `{"data": [...], "layout": {...}}`, and may contain NumPy and Arrow arrays. A newline in a string is
        a line break. `hovertemplate` and `texttemplate` are not escaped, so put user-supplied text in `customdata` or
        `text`. Fonts, colours and margins have defaults.
        """
        self._has_charts = True
        height = figure.get("layout", {}).get("height", 420)
        figure_json = _to_script_json(_to_plotly_value(figure))
        return self._add_block(
            "chart", name=name, caption=caption, figure=figure_json, height=height, file=create_download(data, name)
        )

    def add_image(self, png: bytes, caption: str, *, legend: Mapping[str, str] | None = None) -> Self:
        """Embed the image `png` with `caption`. `legend` maps labels to CSS colours."""
        return self._add_block("image", payload=base64.b64encode(png).decode(), caption=caption, legend=legend or {})

    def add_check_results(self, checks: Iterable[Any]) -> Self:
        """Add a note for each failure and warning in `checks` (entries of `checks.json`), then a table of all."""
        results = [
            asdict(result) if is_dataclass(result) and not isinstance(result, type) else result for result in checks
        ]
        results.sort(key=lambda result: ["failed", "warning", "passed", "skipped"].index(result["status"]))
        statuses = [result["status"] for result in results]
        for result in results:
            if result["status"] in {"failed", "warning"}:
                self.add_note(result["message"], "bad" if result["status"] == "failed" else "warning")
        passed_count, applied_count = statuses.count("passed"), len(results) - statuses.count("skipped")
        if applied_count:
            self.add_note(
                f"{passed_count} of {applied_count} checks passed.",
                "good" if passed_count == applied_count else "plain",
            )
        columns = {"status": "Result", "stage": "Stage", "what": "Measure", "expected": "Expected", "found": "Found"}
        table = pa.table({name: [result[name] for result in results] for name in ("name", *columns, "remedy")})
        return self.add_table(
            table, name="checks", columns=columns, visible_row_count=6, empty_text="No checks were run."
        )

    def add_control(self, html: Markup, script: str, data: Any = None) -> Self:
        """Add the markup `html`, and the JavaScript `script` that runs after the charts are rendered.

        The script has access to `data`, and to `getChart(name)`, which returns a chart's element.
        """
        self._scripts.append(Markup(f"runAfterRender((data) => {{\n{script}\n}}, {_to_script_json(data)});"))
        return self._add_block("control", html=html)

    def _render_bytes(self) -> bytes:
        """Render the page as UTF-8. Plotly's script is megabytes of encoded text, so it is inserted after rendering."""
        text = _load_template().render(
            title=self._title,
            subtitle=self._subtitle,
            sections=self._sections,
            style=Markup(load_asset("page.css")),
            script=Markup(load_asset("page.js")),
            scripts=self._scripts,
            palette=_to_script_json(PALETTE),
        )
        prefix, _, suffix = text.encode("utf-8", "replace").partition(_PLOTLY_PLACEHOLDER)
        return b"".join(
            [prefix, b"<script>", _load_plotly_script(), b"</script>", suffix] if self._has_charts else [prefix, suffix]
        )

    def render_html(self) -> str:
        """Return the complete HTML document."""
        return self._render_bytes().decode()

    def write_html(self, path: Path) -> Path:
        """Write the HTML document to `path`, and return `path`."""
        path.write_bytes(self._render_bytes())
        return path


def _to_plotly_value(value: Any) -> Any:
    """Convert `value` to JSON-compatible built-ins, escaping strings so that Plotly does not parse them as HTML."""
    if isinstance(value, str):
        return str(value) if isinstance(value, Markup) else value.translate(_PLOTLY_ESCAPES)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: item if key in _UNESCAPED_PLOTLY_KEYS else _to_plotly_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_to_plotly_value(item) for item in value]
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return _to_plotly_value(value.to_pylist())
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return np.ma.masked_invalid(value).tolist()
    return _to_plotly_value(value.tolist()) if hasattr(value, "tolist") else value


def _to_script_json(value: Any) -> Markup:
    return Markup(json.dumps(value, ensure_ascii=False, separators=(",", ":")).translate(_SCRIPT_ESCAPES))


def load_asset(name: str) -> str:
    """Return the text of the file `name` in the `templates` directory."""
    return (files("parcelwalk.reporting") / "templates" / name).read_text("utf-8")


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(load_asset("page.html"))


def _load_plotly_script() -> bytes:
    """Return the JavaScript bundle in the plotly package, without importing the package."""
    module_spec = find_spec("plotly")
    assert module_spec and module_spec.origin
    return (Path(module_spec.origin).parent / "package_data" / "plotly.min.js").read_bytes()
