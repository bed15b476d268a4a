"""`jobs exclude|include|delete` and `projects`, on the local database and on a server."""

import json
import os
import pty
import sys
from contextlib import nullcontext

import pytest
from judged_jobs import Nights
from processes import in_this_process

from warpwatch.model.errors import BadInput
from warpwatch_orchestrator.app.corrections.jobs import delete_jobs
from warpwatch_orchestrator.cli.confirmation import confirm_deletion
from warpwatch_orchestrator.store.maintenance.copy_database import copy_to_postgresql
from warpwatch_orchestrator.store.sql.database import open_database

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@only_sqlite
@pytest.mark.parametrize("where", ["local", "server"])
def test_the_commands_correct_jobs_and_projects(database, database_url, where, request, tmp_path):
    variables = {"WARPWATCH_DB": database_url, "WARPWATCH_HOME": str(tmp_path)}
    if where == "server":
        api = request.getfixturevalue("api")
        variables = {"WARPWATCH_URL": api.url, "WARPWATCH_TOKEN": api.tokens["admin"]}

    def run(line, status=0):
        return in_this_process(line, status, **variables)

    nights = Nights(database)
    nights.quiet(100, project="a/b")
    nights.run(130, project="a/b")
    assert "Excluded job 2, with 6 results.\nAlert 1 is withdrawn: " in run("jobs exclude 2")
    assert [line.endswith("excluded") for line in run("jobs").splitlines()[1:]] == [True, False]
    assert "Excluded. To put it back: warpwatch jobs include 2" in run("jobs show 2")
    assert json.loads(run("jobs include 2 --json"))["alerts"][0]["state"] == "open"
    refusal = run("jobs delete 2", 2)
    assert 'This deletes job 2 of project "a/b", with 6 results.' in refusal and "--yes" in refusal
    assert run("projects").splitlines()[1].split()[:3] == ["a/b", "2", "1"]
    assert "Deleted job 2" in run("jobs delete 2 --yes")
    assert "there is no job 2" in run("jobs include 2", 2)
    assert "starts a new, empty project" in run("projects rename a/b kernels")
    assert 'there is no project "a/b"' in run("projects delete a/b --yes", 2)
    assert "1 job, 1 result, 2 series and 1 alert" in run("projects delete kernels", 2)
    assert 'Deleted project "kernels"' in run("projects delete kernels --yes")
    assert json.loads(run("projects --json")) == {"projects": []}


@only_sqlite
def test_a_deleted_id_stays_unused_after_a_move_to_postgresql(database, postgresql_url):
    Nights(database).quiet(100, 100)
    delete_jobs(database, 2, "ada", [], whole_import=False)
    with open_database(postgresql_url) as target:
        copy_to_postgresql(database, target, lambda _: None)
        assert Nights(target).run(100).job == 3


@only_sqlite
def test_each_route_needs_its_role(api):
    job = Nights(api.database).run(100).job
    rename = {"json": {"project": "default", "name": "new"}}
    for method, path, lower, needed, options in (
        ("POST", f"jobs/{job}/exclude", "read", "report", {}),
        ("POST", f"jobs/{job}/include", "read", "report", {}),
        ("DELETE", f"jobs/{job}", "submit", "admin", {}),
        ("POST", "projects/rename", "submit", "admin", rename),
        ("DELETE", "projects?project=new", "submit", "admin", {}),
    ):
        statuses = [api(method, path, role, **options).status_code for role in (lower, needed)]
        assert statuses == [403, 200], path


@pytest.mark.parametrize(("answer", "is_confirmed"), [(b"y\n", True), (b"\n", False)])
def test_a_terminal_is_asked(answer, is_confirmed, monkeypatch, capsys):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    with open(terminal) as stdin, open(keyboard):
        monkeypatch.setattr(sys, "stdin", stdin)
        with (
            nullcontext() if is_confirmed else pytest.raises(BadInput, match="nothing was deleted")
        ):
            confirm_deletion(["This deletes job 2."])
    assert capsys.readouterr().err == "This deletes job 2.\nDelete? [y/N] "
