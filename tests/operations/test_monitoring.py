"""Status, SQL, metrics, the webhook and the dashboard."""

import json
import logging
import shutil
import subprocess
import sys
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from browser import open_in_browser
from operations.projects import Project, generate_records
from prometheus_client.parser import text_string_to_metric_families

from parcelwalk import api
from parcelwalk.errors import InputError
from parcelwalk.io.write.layers import build_geoparquet_metadata
from parcelwalk.operations.config import read_config
from parcelwalk.operations.monitoring import webhook
from parcelwalk.operations.monitoring.finalization import finalize_refresh
from parcelwalk.operations.monitoring.views import iter_query_csv

CODES = "11 26 27 28 29 30 31 36 41 43 44 46 47 48 50 51 52".split()  # noqa: SIM905
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def national_refresh(tmp_path_factory):
    """17 provinces and their outcomes: 11 drifted, 46 failed, 50 never ran, 52 is stale, and the rest are copies."""
    project = Project.from_provinces(tmp_path_factory.mktemp("country") / "a #1", "11")
    project.write_config(*CODES)
    project.config.write_text(
        project.config.read_text().replace("[provinces.11]", f'[provinces.11]\nname = "{MARKUP}"')
    )
    project.run_refresh()
    for code in set(CODES) - {"11", "50"}:
        shutil.copytree(project.get_province_directory().path, project.get_province_directory(code).path)
    project.write_inputs(
        {key: (use, "way" if use == "shop" else category) for key, (use, category) in generate_records(640).items()}
    )
    project.write_inputs(generate_records(300), code="46")
    project.get_province_directory("52").update_state(
        last=replace(project.get_province_directory("52").read_state().last, at="2020-01-01T00:00:00+00:00")
    )
    outcomes = [project.run_refresh("11"), project.run_refresh("46")]
    finalize_refresh(read_config(project.config), outcomes)
    return project, outcomes


def test_status(national_refresh, run_command):
    project, _ = national_refresh
    actual = json.loads(run_command("status", "--json", "--config", project.config).stdout)
    assert [actual[code]["state"] for code in ("11", "46", "50", "52")] == ["ok", "failed", "never", "ok"]
    assert (actual["50"]["release"], actual["46"]["release"]) == (None, actual["52"]["release"])
    assert (actual["52"]["is_stale"], actual["11"]["is_stale"], actual["11"]["total"]) == (True, False, 640)
    assert actual["11"]["agreement"] == pytest.approx(1 - actual["11"]["mismatches"] / 640)
    assert "46: Check total_fall failed" in str(api.status(config=project.config))


def test_unchanged_refresh_does_not_import_prefect(published_project):
    program = "import sys; from parcelwalk import api; print(api.refresh()); assert 'prefect' not in sys.modules"
    stdout = subprocess.check_output([sys.executable, "-c", program], cwd=published_project.directory, text=True)
    assert stdout.startswith("Refreshed 1 province: 1 unchanged.")


def test_status_and_dashboard_do_not_import_prefect_or_create_workspace(project):
    program = (
        "import sys; from parcelwalk import api; api.status(); api.dashboard(out='ops.html'); api.sql;"
        "api.refresh; assert 'prefect' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=project.directory, check=True)
    assert not (project.directory / "workspace").exists()


def test_sql(national_refresh):
    project, _ = national_refresh

    def run_query(query):
        return b"".join(iter_query_csv(read_config(project.config), query)).decode().replace('"', "").splitlines()

    totals = run_query("select province, sum(weight) as total from crosstab group by all order by all;")
    assert (totals[:3], len(totals)) == (["province,total", "11,640", "26,600"], 17)
    assert (
        run_query("select sources, '=1' as a, -1 as a from groups where sources = ['rice'] limit 1")[1]
        == "[rice],'=1,-1"
    )
    assert run_query("select st_point(1, 2) as point") == ["point", "POINT (1 2)"]
    assert b"".join(iter_query_csv(read_config(project.config), "select 1 > 0")).split()[-1] == b"true"
    assert "resolved" in run_query("show tables")
    with pytest.raises(InputError, match=r"The views are: .*crosstab"):
        run_query("select * from parcels")


@pytest.mark.parametrize("reader", ["read_csv('{}.csv')", "'{}.parquet'", "st_read('{}.json')"])
def test_sql_does_not_fetch_urls(published_project, webhook_server, reader):
    with pytest.raises(InputError, match="The query failed"):
        api.sql(f"from {reader.format(webhook_server.url)}", config=published_project.config)
    assert webhook_server.fetched == []


def test_sql_before_any_release(project):
    with pytest.raises(InputError, match="no release yet"):
        api.sql("select 1", config=project.config)


def test_metrics(national_refresh):
    text = (national_refresh[0].directory / "workspace/metrics.prom").read_text()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert values["parcelwalk_state", "46", "failed"] == values["parcelwalk_checks", "46", "failed"] == 1
    assert (values["parcelwalk_match_ratio", "11"], values["parcelwalk_mismatches", "26"]) == (1, 18)
    assert values["parcelwalk_last_attempt_timestamp_seconds", "52"] == 1577836800
    assert ("parcelwalk_mismatches", "50") not in values


def test_webhook_receives_only_failures_and_drift(national_refresh, webhook_server, monkeypatch, caplog):
    project, outcomes = national_refresh
    config = read_config(project.config)
    monkeypatch.setenv("PARCELWALK_WEBHOOK", webhook_server.url)
    monkeypatch.setattr(webhook, "RETRY_DELAYS_SECONDS", (0,))
    webhook.send_refresh_alert(config, [project.get_province_directory("26").read_state().last])
    assert webhook_server.bodies == []

    webhook_server.statuses = [503]
    webhook.send_refresh_alert(config, outcomes)
    first, second = webhook_server.bodies
    assert first == second and "<img" not in first["text"]
    assert [(event["province"], event["event"]) for event in first["events"]] == [("11", "drift"), ("46", "failure")]

    webhook_server.statuses = [404]
    webhook.send_refresh_alert(config, outcomes)
    assert len(webhook_server.bodies) == 3 and "HTTP 404" in caplog.text and "secret-token" not in caplog.text


def test_dashboard_overview_lists_17_provinces(national_refresh):
    project, _ = national_refresh
    with open_in_browser(project.directory / "workspace/dashboard.html") as rendered:
        rows = rendered.page.locator("#glance tbody tr").all_inner_texts()
        by_code = {row.split()[0]: row for row in rows}
        assert list(by_code)[:2] == ["46", "50"] and sorted(by_code) == CODES
        assert "1 failed" in by_code["46"] and "never" in by_code["50"] and MARKUP in by_code["11"]
        assert [code for code in CODES if "stale" in by_code[code]] == ["52"]
        assert "100%" in by_code["26"]
        assert "Check that no part of a delivery is missing" in rendered.text
        assert '"shop","shop","site","way"' in rendered.download_csv("changed_partners")
        assert rendered.page.locator('figure[data-name="match_rate"] .scatterlayer .point').count() == 17
        links = rendered.page.eval_on_selector_all("#glance a", "links => links.map(link => link.href)")
        assert len(links) == 17 and (project.get_release_directory("11") / "report.html").as_uri() in links

        rendered.page.evaluate("() => { const later = Date.now() + 5 * 864e5; Date.now = () => later; }")
        rendered.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        assert rendered.page.locator("#glance .stale:visible").count() == 16, "ages update in the browser"


def test_a_dashboard_replaces_only_a_dashboard(project):
    output_path = project.directory / "ops.html"
    for _ in range(2):
        api.dashboard(config=project.config, out=output_path)
    output_path.write_text("user content")
    with pytest.raises(InputError, match="already exists"):
        api.dashboard(config=project.config, out=output_path)


def test_sql_over_provinces_whose_columns_differ(project):
    project.write_config("11", "46", "50")
    for code, columns in {"11": {"Province": ["Seoul"], "area": [5]}, "46": {"area": ["wide"]}}.items():
        (project.get_province_directory(code).releases_directory / "r").mkdir(parents=True)
        pq.write_table(
            pa.table(columns), project.get_province_directory(code).releases_directory / "r/mismatches.parquet"
        )
        project.publish_directory(code, "r")
    query = "select province, kept_province, area from mismatches order by 1"
    assert b"".join(iter_query_csv(read_config(project.config), query)).splitlines()[1:] == [
        b'"11","Seoul","5"',
        b'"46",,"wide"',
    ]

    output_path = project.directory / "all.parquet"
    assert (
        api.sql(f"copy mismatches to '{output_path}'", config=project.config).iloc[0, 0]
        == pq.read_table(output_path).num_rows
        == 2
    )
    shutil.rmtree(project.get_province_directory("46").releases_directory)
    with pytest.raises(InputError, match="r is missing"):
        api.sql(query, config=project.config)


def test_webhook_receives_config_errors_and_its_url_is_not_logged(project, webhook_server, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    project.write_config(top_level_toml=f'webhook = "{webhook_server.url}"\nsorce = 1\n')
    with pytest.raises(InputError, match="unknown key"):
        api.refresh(config=project.directory)
    assert ["unknown key 'sorce'" in body["text"] for body in webhook_server.bodies] == [True]
    assert "secret-token" not in caplog.text

    monkeypatch.setenv("SSL_CERT_FILE", str(project.directory / "gone.pem"))
    webhook.send_run_failure_alert(project.config, "invalid config")
    assert "Webhook delivery failed (FileNotFoundError)" in caplog.text


def test_sql_exposes_geometry_type(project):
    project.write_config("11", "46")
    geometry_table = pa.table({"province": ["a", "b"], "geometry": [shapely.box(0, 0, 1, 2).wkb, None]})
    tables = {
        "11": geometry_table.replace_schema_metadata(build_geoparquet_metadata("EPSG:5186")),
        "46": pa.table({"key": ["c"]}),
    }
    for code, table in tables.items():
        (project.get_province_directory(code).releases_directory / "r").mkdir(parents=True)
        pq.write_table(table, project.get_province_directory(code).releases_directory / "r/mismatches.parquet")
        project.publish_directory(code, "r")
    assert b"POLYGON ((1 0, 1 2," in b"".join(iter_query_csv(read_config(project.config), "select * from mismatches"))
    assert api.sql("select sum(st_area(geometry)) from mismatches", config=project.config).iloc[0, 0] == 2
    assert shapely.from_wkb(api.sql("select * from mismatches", config=project.config).geometry[0]).area == 2
