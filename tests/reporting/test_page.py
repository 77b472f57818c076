import numpy as np
import pyarrow as pa
from browser import open_in_browser

from parcelwalk.reporting import table_cells
from parcelwalk.reporting.page import Page

MARKUP = '</script><b id="x">대</b> & <a href="y">z</a>'


def test_text_is_escaped_and_controls_work(tmp_path):
    names = [MARKUP, "=1+1", "08", *(f"class {index}" for index in range(40))]
    table = pa.table({"name": names, "share": np.linspace(0, 1, 43), "members": [["a", MARKUP]] * 43})
    bar_chart = {"data": [{"type": "bar", "x": names[:3], "y": np.array([1, np.nan, 3])}]}
    page = Page(MARKUP, MARKUP).add_lead(MARKUP).add_metrics({MARKUP: (1234.5, MARKUP), "Absent": None})
    page.add_section(MARKUP, MARKUP).add_table(
        table, name="names", percent_columns=["share"], bar_columns=["share"]
    ).add_note(MARKUP)
    page.add_section("Chart").add_chart(bar_chart, data=table, name="bars").add_bullets([MARKUP]).add_code(MARKUP)
    assert MARKUP not in page.write_html(tmp_path / "page.html").read_text("utf-8")

    with open_in_browser(tmp_path / "page.html") as session:
        assert session.page.locator("#x, a[href=y]").count() == 0
        assert "Absent" not in session.text
        assert session.page.locator(".xtick").all_text_contents() == names[:3]
        rows = session.page.locator("tbody tr:visible")
        assert rows.count() == 15
        session.page.click("button.more")
        assert rows.count() == 43
        session.page.click("th >> text=Share")
        assert rows.first.inner_text().startswith("class 39")
        session.page.fill("input[type=search]", "class 17")
        assert rows.count() == 1
        assert "'=1+1" in session.download_csv("bars")
        assert "대" in session.download_csv("names")
        session.page.click("nav >> text=Chart")
        assert session.page.locator(":target h2").inner_text() == "Chart"


def test_page_without_charts_omits_plotly():
    assert len(Page("Plain").add_paragraph("Hello").render_html()) < 20_000


def test_truncated_download_is_labelled():
    table = pa.table({"value": np.arange(table_cells.MAX_DOWNLOAD_ROWS + 1)})
    assert "first 50,000 of 50,001 rows" in Page("Long").add_table(table, name="long").render_html()
