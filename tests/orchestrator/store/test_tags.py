"""Tags on their way into the store, and back out in records, exports and notifications."""

import csv
import io
import json

import pytest
from git_repositories import clone_of
from judged_jobs import Nights, sha, took
from processes import Repository, in_this_process
from result_files import load, saved  # noqa: F401

import warpwatch as ww
from warpwatch.model.result import Metric
from warpwatch.repository.git import Commit
from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.store.jobs.submissions import insert_job
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import outbox as outbox_table

BENCHMARK = "import warpwatch as ww\n@ww.benchmark()\ndef nothing():\n    return lambda: None\n"


def queue(database, provenance, project="default"):
    with write_transaction(database) as connection:
        return insert_job(
            connection, Spec(project=project, benchmarks=["builtin:smoke"]), provenance
        )


def tags_of_jobs(client, **filters):
    return [job["tags"] for job in client.jobs(**filters)][::-1]


def test_a_later_upload_brings_and_moves_tags_but_erases_none(api, tmp_path, monkeypatch):
    client, repository = api.client, Repository(tmp_path / "kernels")
    monkeypatch.chdir(repository.folder)
    old = repository.commit({"bench.py": BENCHMARK})
    repository.git("tag", "stable")
    first = client.submit("bench.py")
    client.set_schedule("nightly", "@daily", "bench.py")
    repository.git("tag", "-am", "release", "release/1.0")
    repository.commit({"other": ""})
    repository.git("tag", "-f", "stable")
    assert first["tags"] == client.submit("bench.py")["tags"] == ["stable"]

    client.rerun(first["id"])
    client.fire_schedule("nightly")
    monkeypatch.chdir(clone_of(repository, tmp_path / "ci", "--depth=1", "--no-tags").folder)
    client.submit("bench.py")
    release = ["release/1.0"]
    assert tags_of_jobs(client) == [release, ["stable"], release, release, ["stable"]]

    assert client.job(queue(api.database, Provenance(Commit("release/1.0"))))["commit"] == old
    assert client.job(queue(api.database, Provenance(Commit(old)), "other"))["tags"] == []
    assert [job["id"] for job in client.jobs(commit="release/1.0")] == [6, 4, 3, 1]
    assert list(client.jobs(commit="stable", project="other")) == []


def test_alerts_notifications_and_series_show_tags_even_if_they_came_later(api):
    nights, client = Nights(api.database), api.client
    nights.quiet(*[100] * 6)
    queue(api.database, Provenance(tags={"v1": sha(6)}))
    alert = nights.run(130, commit=9).alert
    with api.database.connect() as connection:
        (message,) = connection.scalars(
            outbox_table.select().with_only_columns(outbox_table.c.digest)
        )
    assert f"{sha(6)[:10]} (v1)..{sha(9)[:10]} (3 commits)" in json.dumps(message)

    nights.quiet(*[130] * 5)
    queue(api.database, Provenance(tags={"v2": sha(9)}))
    shown = client.alert(alert.id)
    assert shown["cause"] == f"commits {sha(6)[:10]} (v1)..{sha(9)[:10]} (v2) (3 commits)"
    assert shown["explanation"]["commits"]["bad_tags"] == ["v2"]
    series = nights.series().id
    for points in (client.points(series), client.history(series)["points"]):
        assert {p["commit"]: p["tags"] for p in points if p["tags"]} == {
            sha(6): ["v1"],
            sha(9): ["v2"],
        }
    assert [step["tags"] for step in client.steps(series)["steps"]] == [["v2"]]


def test_exports_have_dates_tags_and_outliers_and_their_imports_keep_the_tags(api, load):  # noqa: F811
    def cell(time):
        return took(time, 500, {"bandwidth": Metric(1e9 / time, "B/s")})

    nights, client = Nights(api.database), api.client
    nights.quiet(*[cell(100)] * 3)
    nights.quiet(cell(150), again=cell(100))
    names = ["=1+1", "release/1,0"]
    queue(api.database, Provenance(tags=dict.fromkeys(names, sha(4))))

    frame = client.dataframe(commit="release/1,0").set_index("metric")
    flags = {"gpu_time": True, "wall_time": False, "bandwidth": True}
    assert frame.first_value_is_outlier.to_dict() == flags
    assert list(frame.loc["gpu_time", ["value", "first_value"]]) == pytest.approx([1e-4, 1.5e-4])
    assert set(frame.tags) == {"=1+1 release/1,0"}
    assert {date.isoformat() for date in frame.commit_date} == {"2026-01-01T04:00:00+00:00"}
    with pytest.raises(ww.ClientError, match='Did you mean "release/1,0"'):
        client.dataframe(commit="release/1.0")

    exports = {format: b"".join(client.export(format)) for format in ("csv", "jsonl")}
    assert list(csv.DictReader(io.StringIO(exports["csv"].decode())))[-1]["tags"][:2] == "'="
    assert exports["jsonl"].count(b'"outlier": true') == 2
    for format, contents in exports.items():
        load(contents, project=format)
        assert tags_of_jobs(client, project=format) == [[], [], [], names]
        assert all(series["params"] == {} for series in client.series(project=format))

    queue(api.database, Provenance(tags={"=1+1": sha(1)}))
    assert load(exports["jsonl"]).added == 0
    assert tags_of_jobs(client, project="default", status="done") == [["=1+1"], [], [], names[1:]]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("way", ["store", "server"])
def test_an_import_takes_tags_from_its_repository_and_its_file(
    way, api, database_url, tmp_path, monkeypatch
):
    def run(line, status=0):
        server = {"WARPWATCH_URL": api.url, "WARPWATCH_TOKEN": api.tokens["admin"]}
        where = server if way == "server" else {"WARPWATCH_DB": database_url}
        return in_this_process(line, status, WARPWATCH_HOME=str(tmp_path / "home"), **where)

    repository = Repository(tmp_path / "kernels")
    monkeypatch.chdir(repository.folder)
    shas = [repository.commit({"a": str(number)}) for number in range(3)]
    repository.git("tag", "v2", shas[1])
    rows = [(shas[0][:8], "", ""), ("v2", "", "stable; lts"), (shas[2], "refs/tags/v3", "")]
    lines = (f"mm,1,ms,X,2026-02-0{day},{','.join(row)}\n" for day, row in enumerate(rows, 1))
    (tmp_path / "a.csv").write_text(
        "name,value,unit,device,date,commit,branch,Git Tags\n" + "".join(lines)
    )
    run("import ../a.csv")
    repository.git("tag", "v1", shas[0])
    run("import ../a.csv")
    assert tags_of_jobs(api.client) == [["v1"], ["v2", "lts", "stable"], ["v3"]]
    assert f"{shas[1][:10]} (v2, lts, stable)" in run("compare v1 stable")

    (tmp_path / "b.csv").write_text("name,value,unit,device,commit\nmm,1,ms,X,0123456789\n")
    run("import ../b.csv --project unrelated")
    assert "not the tag of such a commit" in run("compare v1 --project unrelated", 2)
    assert f"{shas[0][:10]} (v1)" in run("import ../b.csv --project related --commit v1")


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_bad_line_of_tags_stores_nothing(api):
    table = b"name,value,unit,device\nmm,1,ms,X\n"
    for body in (table, b'{"a b": "abc"}\n' + table, b"[]\n" + table, b"{}"):
        response = api("POST", "imports?git_tags_line=true", content=body)
        assert response.is_client_error and "git_tags_line: " in response.json()["error"]
    assert list(api.client.jobs()) == []
