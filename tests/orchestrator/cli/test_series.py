"""`warpwatch series`, on the local database and through a server."""

import json
from functools import partial

import pytest
from imported_histories import Importer, nightly, steady
from processes import in_this_process

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def load(api, tmp_path):
    load = Importer(api.database, tmp_path)
    load(nightly([*steady(10, 6), 20, 10], "old") + nightly(steady(13, 4), "new", 8))
    return load


@pytest.fixture(params=["local", "remote"])
def run(request, api, database_url, tmp_path):
    if request.param == "local":
        return partial(in_this_process, WARPWATCH_DB=database_url, WARPWATCH_HOME=str(tmp_path))
    return partial(in_this_process, WARPWATCH_URL=api.url, WARPWATCH_TOKEN=api.tokens["report"])


def test_series_are_shown_retired_restored_joined_and_unjoined(load, run):
    shown = run("series show 1 --limit 2").splitlines()
    assert shown[-3].split()[2:] == ["7", "0000006", "20.0", "ms", "outlier"]
    assert shown[-1] == "These are the latest 2 values. For older ones, raise --limit."
    document = json.loads(run("series show 1 --json"))
    assert (len(document["points"]), document["more"], document["steps"]) == (8, False, [])

    assert "warpwatch series retire --alert 1" in run("alerts show 1")
    assert "Would close alert 1." in run("series retire --alert 1 --dry-run")
    assert "Retired 1 series in the project default." in run("series retire --benchmark old")
    assert "old on" not in run("series")
    assert "old on H100 (retired)" in run("series list --retired")
    assert "Only retired series match" in run("series list --benchmark old")
    assert "warpwatch series restore 1" in run("series show 1")
    assert json.loads(run("series restore 1 --json"))["alerts"] == [1]

    assert "Would join 1 pair" in run("series join --benchmark new --renamed-from old --dry-run")
    joined = run("series join 1 2")
    assert "Alert 2 (regression) is open" in joined
    assert joined.endswith("To undo this: warpwatch series unjoin 1\n")
    assert "Continues old (series 1, joined on" in run("series show 1")
    assert "joined to others. See one: warpwatch series show 1" in run("series --benchmark old")
    assert "already have one history" in run("series join 1 2", status=2)
    assert "Alert 2 (regression) is withdrawn" in run("series unjoin 1")

    load(nightly([1], "old"), project="other")
    assert "default, other. Give --project." in run("series retire --benchmark old", status=2)
    assert "name the series" in run("series retire", status=2)
    assert "give the ids of the old and the new" in run("series join 1", status=2)


def test_changing_series_needs_the_role_report(api, load):
    for action in ("retire", "restore", "join", "unjoin"):
        assert api("POST", f"series/{action}", "read", json={"series": [1]}).status_code == 403
    assert api.client.retire_series(project="default", benchmark="old", params={})["count"] == 1
    (retired,) = api.client.series(status="retired")
    assert (retired["benchmark"], retired["retired_by"]) == ("old", "admin")
