"""What a token that is limited to some projects does by default, and what it may manage."""

from datetime import UTC, datetime

import pytest
from judged_jobs import Nights, sha, took
from sqlalchemy import update

import warpwatch as ww
from warpwatch.model.api.worker import StoredWorker
from warpwatch_orchestrator.store.jobs.submissions import read_submission
from warpwatch_orchestrator.store.service import workers
from warpwatch_orchestrator.store.service.leases import Lease
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import results

# `test_project_boundary.py` runs the same queries on PostgreSQL.
pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

SMOKE = {"benchmarks": ["builtin:smoke"]}


@pytest.fixture
def team(api):
    """Returns a client with a new token for the given projects."""
    clients = []

    def team(name, *projects, role="admin"):
        api.tokens[name] = api.client.create_token(name, role, projects)
        clients.append(ww.Client(api.url, api.tokens[name]))
        return clients[-1]

    yield team
    for client in clients:
        client.close()


def test_work_that_names_no_project_goes_to_the_only_one_of_the_token(api, team, write):
    ada = team("ada", "kernels")
    assert ada.whoami() == {"name": "ada", "role": "admin", "projects": ["kernels"]}
    assert ada.submit(SMOKE)["project"] == "kernels"
    assert ada.set_threshold(5)[0]["project"] == "kernels"
    table = write("results.csv", "name,value,unit\ngemm,1,ms\n")
    assert ada.import_files(table, device="H100")["job"]["project"] == "kernels"
    # The dispatcher would move a job that names no project to the project of its repository.
    job = ada.submit(SMOKE | {"source": {"git": "/repositories/other-team.git"}})
    with api.database.connect() as connection:
        stored = read_submission(connection, job["id"]).submission
    assert (stored.names_a_project, stored.project) == (True, "kernels")
    assert api.client.facets()["projects"] == ["kernels"]


def test_a_token_with_several_projects_must_name_one(team):
    ada = team("ada", "kernels", "models")
    with pytest.raises(ww.ClientError, match="Name one of its projects: kernels, models"):
        ada.submit(SMOKE)
    assert ada.submit(SMOKE, project="models")["project"] == "models"


def test_a_limited_admin_manages_only_the_tokens_within_its_projects(api, team):
    ada = team("ada", "kernels")
    team("both", "kernels", "models")
    ada.create_token("ci", "submit")
    assert [(t["name"], t["projects"]) for t in ada.tokens()] == [
        ("ada", ["kernels"]),
        ("ci", ["kernels"]),
    ]
    for name in ("both", "admin"):
        with pytest.raises(ww.ClientError, match="unknown token"):
            ada.revoke_token(name)
    assert ada.revoke_token("ci")["revoked_at"]
    assert api("POST", "tokens", json={"name": "x", "role": "read", "projects": []}).is_client_error
    for path in ("workers/node/drain", "workers/node/undrain", "prune?older_than=1d"):
        assert api("POST", path, "ada").status_code == 403


def test_teams_cannot_replace_or_prune_each_others_schedules(api, team):
    def apply(token, name):
        schedules = {name: {"cron": "@daily", "spec": SMOKE}}
        return api("PUT", "schedules?prune=true", token, json={"schedules": schedules})

    team("ada", "kernels")
    bob = team("bob", "models")
    for token in ("ada", "bob", "admin"):
        assert apply(token, f"of-{token}").json()["removed"] == []
    assert apply("bob", "of-ada").status_code == 409
    assert apply("bob", "new").json()["removed"] == ["of-bob"]
    assert [schedule["name"] for schedule in api.client.schedules()] == [
        "new",
        "of-ada",
        "of-admin",
    ]

    # A schedule that moves to another project does not take its last job along.
    api.client.fire_schedule("of-ada")
    api.client.set_schedule("of-ada", "@daily", SMOKE | {"project": "models"})
    assert bob.schedule("of-ada")["last_job"] is None


def test_a_worker_does_not_show_what_it_does_for_another_project(api, team):
    ada, bob = team("ada", "kernels"), team("bob", "models")
    job = ada.submit(SMOKE)["id"]
    assert Lease(api.database, 30).try_acquire()
    busy = StoredWorker("GPU-0", "node", "H100", True, "busy", "gemm hung", job, "gemm", "", {})
    workers.save_workers(api.database, [busy])
    shown = [next(client.workers()) for client in (api.client, ada, bob)]
    assert [(w["status"], w["job"], w["doing"], w["reason"]) for w in shown] == [
        ("busy", job, "gemm", "gemm hung"),
        ("busy", job, "gemm", None),
        ("busy", None, None, None),
    ]


def test_the_audit_log_says_who_changed_what(api, team):
    ada, reader = team("ada", "kernels"), team("reader", "kernels", role="read")
    job = Nights(api.database).run(100, project="kernels").job
    ada.set_threshold(5, benchmark="gemm*")
    ada.set_threshold(None, benchmark="gemm*")
    ada.pin(job)
    ada.set_schedule("nightly", "@daily", SMOKE)
    ada.remove_schedule("nightly")
    api.client.set_threshold(9, project="models")
    api.client.revoke_token("read")

    assert [(entry["by"], entry["summary"]) for entry in reader.audit_log()] == [
        ("ada", "removed the schedule nightly"),
        ("ada", "created the schedule nightly"),
        ("ada", f"pinned 2 series at the values of job {job}"),
        ("ada", "changed the threshold for the times of gemm* from 5% to the default"),
        ("ada", "changed the threshold for the times of gemm* from the default to 5%"),
    ]
    assert [entry["summary"] for entry in ada.audit_log(kind="token")] == [
        "created the read token reader, for kernels",
        "created the admin token ada, for kernels",
    ]
    latest = next(api.client.audit_log(by="admin"))
    assert latest["summary"] == "revoked the read token read, for all projects"
    assert api("GET", "audit-log?kind=token", "submit").json()["entries"] == []


def test_pruning_counts_first_and_is_recorded(api):
    Nights(api.database).run(took(100, log="compiling"))
    with write_transaction(api.database) as connection:
        connection.execute(update(results).values(measured_at=datetime(2020, 1, 1, tzinfo=UTC)))
    counted = api.client.prune("1h", dry_run=True)
    assert list(api.client.audit_log(kind="database")) == []
    assert api.client.prune("1h") == counted
    assert counted["results"] == 1
    (entry,) = api.client.audit_log(kind="database")
    assert entry["by"] == "admin"
    assert api("POST", "prune?older_than=soon").json()["error"].startswith("older_than: ")


def test_a_backfill_that_names_no_project_does_not_read_the_default_one(api, team):
    Nights(api.database).quiet(100, 100)
    team("ada", "kernels", "models")
    spec = SMOKE | {"source": {"git": "/repositories/kernels.git"}}
    body = {"spec": spec, "commits": [{"sha": sha(1)}, {"sha": sha(2)}]}
    assert "Name one of its projects" in api("POST", "backfills", "ada", json=body).json()["error"]
