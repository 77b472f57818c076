import re

import pytest
from operations.projects import SETTINGS, Project

from parcelwalk import api
from parcelwalk.errors import InputError
from parcelwalk.operations.config import read_config
from parcelwalk.operations.job import RefreshRequest, create_jobs


def load_jobs(path):
    config = read_config(path)
    return create_jobs(config, config.select_provinces(), RefreshRequest())


def test_province_inherits_and_overrides_defaults(project):
    project.config.write_text(
        SETTINGS + 'keep = "owner"\nexpect = "same"\n[checks]\nmatch_rate = 0.7\ntotal_fall = 0.1\n'
        '[provinces.11]\nname = "서울"\n[provinces.46]\nkey = "id"\nexpect = "ok.csv"\nchecks.match_rate = 0.6\n',
        "utf-8-sig",
    )
    seoul, jeonnam = load_jobs(project.config)
    assert (seoul.title, seoul.options.key, seoul.options.keep, seoul.options.expect) == (
        "11 서울",
        "pnu",
        ("owner",),
        "same",
    )
    assert (jeonnam.options.key, jeonnam.options.source) == ("id", project.directory / "uis_46.csv")
    assert jeonnam.options.expect == project.directory / "ok.csv"
    assert jeonnam.check_bounds == {"match_rate": 0.6, "total_fall": 0.1}


def test_glob_works_in_directory_with_brackets(tmp_path):
    project = Project.from_provinces(tmp_path / "2025 [draft]", "11")
    assert project.run_refresh(source="uis_*.csv").ending == "published"
    assert [entry["path"] for entry in project.read_manifest()["inputs"]] == ["uis_11.csv", "klis_11.csv"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sorce_class = 'a'\n[provinces.11]", "unknown key 'sorce_class'. Did you mean source_class?"),
        ("[provinces.11]\nf-threshold = 1", "[provinces.11]: unknown key 'f-threshold'. Did you mean f_threshold?"),
        ("[provinces.11]\nzzz = 1", "Choose from: align, checks"),
        ("[provinces.11]\nmemory_gb = 4", "memory_gb is a top-level key"),
        ("[provinces.11]\nseed = 'x'", "seed cannot be 'x'"),
        ("[provinces.11]\nsource = ['a', 'b']", "source cannot be ['a', 'b']"),
        ("[provinces.11]\nchecks = 3", "checks must be a table"),
        ("[provinces.11.checks]\nmatchrate = 0.5", "Did you mean match_rate?"),
        ("[provinces.11.checks]\nmatch_rate = 80", "match_rate cannot be 80"),
        ("[provinces.11.checks]\ntotal_conserved = 1", "unknown key 'total_conserved'"),
        ("[provinces.11.classify]\nimage = 'a.tif'", "Did you mean imagery?"),
        ("memory_gb = 0\n[provinces.11]", "memory_gb cannot be 0"),
        ("stale_days = inf\n[provinces.11]", "stale_days cannot be inf"),
        ("webhook = 'chat'\n[provinces.11]", "webhook cannot be this value"),
        ("[provinces.'../11']", "not a valid directory name"),
        ("key = 'pnu'", "lists no provinces"),
        ('source = "C:\\data"', "not valid TOML"),
    ],
)
def test_invalid_config_error_names_the_cause(project, text, message):
    project.config.write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        load_jobs(project.config)


def test_non_utf8_or_missing_config_is_rejected(project):
    project.config.write_text('[provinces.11]\nname = "서울"', "cp949")
    with pytest.raises(InputError, match="Save it again as UTF-8"):
        read_config(project.config)
    with pytest.raises(InputError, match="create one with `init`"):
        read_config(project.directory / "other.toml")


def test_unknown_province_error_lists_valid_codes(project):
    with pytest.raises(InputError, match=r"no province 99\. Choose from: 11"):
        api.refresh(config=project.config, province=99)


def test_accept_requires_one_province(project):
    project.write_config("11", "46")
    with pytest.raises(InputError, match="one province and a reason"):
        api.refresh(config=project.config, accept="all is well")


def test_init_writes_valid_config_and_never_overwrites(tmp_path):
    init_result = api.init(tmp_path / "office")
    assert (
        str(init_result).endswith(f"Written: {init_result.path}")
        and api.status(config=init_result)["11"]["state"] == "never"
    )
    project = Project(init_result.path.parent)
    Project(project.directory / "inbox").write_inputs()
    assert project.create_job().options.source.is_file()
    assert "parcelwalk.flows.refresh.refresh" in (project.directory / "prefect.yaml").read_text()
    with pytest.raises(InputError, match="already exists"):
        api.init(project.directory)


def test_template_examples_are_valid_keys(tmp_path):
    config = api.init(tmp_path).path
    lines = [line for line in config.read_text().splitlines() if not line.startswith(("source =", "target ="))]
    config.write_text("\n".join(re.sub(r"^# (\w+ = )", r"\1", line) for line in lines))
    (job,) = load_jobs(config)
    assert (job.options.profile, job.check_bounds["total_fall"], job.classify.features) == (
        "korea",
        0.2,
        ("area", "price"),
    )


def test_tilde_prefixed_file_name_is_not_expanded(project):
    project.write_config(top_level_toml='workspace = "~releases"\n')
    job = project.create_job(source="~old.csv")
    assert (job.options.source, job.province_directory.path.parent.name) == (
        project.directory / "~old.csv",
        "~releases",
    )


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        ("prune", {"keep": "all"}, "prune: keep cannot be 'all'"),
        ("prune", {"keep": 1, "dryrun": True}, "Did you mean dry_run?"),
        ("prune", {}, "missing a required keyword-only argument: 'keep'"),
        ("refresh", {"accept": True}, "refresh: accept cannot be True"),
        ("refresh", {"sead": 1}, "Did you mean seed?"),
        ("serve", {"port": 70_000}, "serve: port cannot be 70000"),
        ("sql", {"query": None}, "sql: query cannot be None"),
    ],
)
def test_invalid_argument_error_names_the_parameter(project, function, keywords, message):
    with pytest.raises(InputError, match=re.escape(message)):
        getattr(api, function)(config=project.config, **keywords)
