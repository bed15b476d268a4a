"""`warpwatch db backup` and `db restore`, on both databases."""

import json
import random
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from frozen_databases import RELEASED, thaw
from processes import in_this_process
from sqlalchemy import inspect, text

from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator.app.submit import Sender, submit
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.spec.submission import Submission
from warpwatch_orchestrator.store.jobs.job_queries import read_job_with_spec
from warpwatch_orchestrator.store.jobs.submissions import insert_job
from warpwatch_orchestrator.store.maintenance import restore_sqlite
from warpwatch_orchestrator.store.results.result_queries import read_job_report
from warpwatch_orchestrator.store.service import owners
from warpwatch_orchestrator.store.service.leases import Lease
from warpwatch_orchestrator.store.sql.database import open_database

only_sqlite, only_postgresql = (
    pytest.mark.parametrize("database_url", [kind], indirect=True)
    for kind in ("sqlite", "postgresql")
)


@pytest.fixture
def cli(database_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARPWATCH_HOME", home := str(tmp_path / "home"))

    def cli(line, status=0, url=database_url, home=home):
        said = in_this_process(line, status, WARPWATCH_DB=url, WARPWATCH_HOME=home)
        return json.loads(said[said.index("{") :]) if "--json" in line else " ".join(said.split())

    return cli


def rows(url):
    """Every row of every table, apart from the lease and the audit log's entries about restores."""
    with open_database(url, upgrade=False) as database, database.connect() as connection:
        return {
            name: sorted(
                repr(row)
                for row in connection.execute(text(f'SELECT * FROM "{name}"'))
                if "restored the backup" not in repr(row)
            )
            for name in inspect(connection).get_table_names()
            if name != "leases"
        }


def execute(url, statement):
    with open_database(url, upgrade=False) as database, database.begin() as connection:
        connection.exec_driver_sql(statement)


def queue(database, **keys):
    return submit(database, Submission(benchmarks=["builtin:smoke"], **keys), Sender("me", 9))[0]


def test_a_backup_of_the_release_restores_whole_and_what_it_replaces_is_kept(cli, database_url):
    assert "has no warpwatch data" in cli("db backup", 2, database_url.replace("state/", ""))
    thaw(RELEASED, database_url)
    cli("db backup copy")
    assert "already there" in cli("db backup copy", 2)
    assert stat.S_IMODE(Path("copy").stat().st_mode) == 0o600
    backup = Path("copy").read_bytes()
    cli("db upgrade")
    then = rows(database_url)
    with open_database(database_url) as database:
        later_job = queue(database)
    cli("token revoke local")
    later = rows(database_url)

    assert "has data. To replace it, add --overwrite" in cli("db restore copy", 2)
    assert rows(database_url) == later
    restored = cli("db restore copy --overwrite --json")
    assert (restored["schema"], restored["jobs"], rows(database_url)) == (RELEASED, 5, then)
    assert "are valid again: local." in restored["warnings"][0]
    assert Path("copy").read_bytes() == backup
    with open_database(database_url) as database:
        assert queue(database) == later_job

    assert "will continue 1 unfinished job" in cli(f"db restore {restored['previous']} --overwrite")
    assert rows(database_url) == later


def test_a_bad_or_truncated_file_changes_nothing(cli, database_url, tmp_path):
    thaw(RELEASED, database_url)
    cli("db backup copy")
    whole, before = Path("copy").read_bytes(), rows(database_url)
    cuts = [20, len(whole) - 1, *random.Random(0).sample(range(20, len(whole)), 4)]
    for contents in (whole[:cut] for cut in cuts):
        Path("bad").write_bytes(contents)
        assert "bad: the backup is damaged or incomplete" in cli("db restore bad --overwrite", 2)
    Path("empty").touch()
    for name, table in (("foreign", "notes"), ("newer", "warpwatch_version")):
        with closing(sqlite3.connect(name, isolation_level=None)) as other:
            other.execute(f"CREATE TABLE {table} AS SELECT '9999' AS version_num")
    for name, cause in {
        "empty": "not a file from `warpwatch db backup`",
        "absent": "No such file",
        ".": "not a regular file",
        "foreign": "it has no warpwatch data",
        "newer": "from a newer warpwatch",
    }.items():
        said = cli(f"db restore {name} --overwrite", 2)
        assert cause in said and said.endswith("Nothing was changed.")
    assert rows(database_url) == before
    assert not [*tmp_path.rglob("restore-*"), *tmp_path.rglob("*before-restore*")]


def test_a_restore_that_fails_half_way_changes_nothing(cli, database_url):
    thaw(RELEASED, database_url)
    execute(database_url, "DROP TABLE turns")
    cli("db backup copy")
    before = rows(database_url)
    assert "lacks the table turns. Nothing was changed." in cli("db restore copy --overwrite", 2)
    assert rows(database_url) == before


def test_a_database_in_use_is_refused_and_a_backup_of_one_restores(cli, database, database_url):
    lease, secret = Lease(database, 60), {"variants": {"x": {"env": {"HF_TOKEN": "hunter2"}}}}
    assert lease.try_acquire()
    queue(database, **secret)
    with database.begin() as connection:
        spec = Spec(benchmarks=["builtin:smoke"])
        local = insert_job(connection, spec, Provenance(), owner=owners.this_process())
    cli("db backup copy")
    assert "a server is using the database" in cli("db restore copy --overwrite", 2)
    lease.release()
    assert f"job {local} is running" in cli("db restore copy --overwrite", 2)
    execute(database_url, "UPDATE jobs SET owner = 'before-a-reboot 1 1'")
    database.dispose()
    assert "decrypt" not in cli("db restore copy --overwrite")
    assert read_job_with_spec(database, local).status == "failed"
    database.dispose()
    said = cli("db restore copy --overwrite", home="elsewhere")
    assert "cannot decrypt HF_TOKEN" in said and "secret-key" in said and "hunter2" not in said


@only_sqlite
def test_a_file_that_another_connection_has_open_is_refused(cli, database, monkeypatch):
    monkeypatch.setattr(restore_sqlite, "_LOCK_SECONDS", 0.05)
    cli("db backup copy")
    assert "another process has the database open" in cli("db restore copy", 2)
    assert "it is the database itself" in cli("db restore state/store.db", 2)
    database.dispose()
    assert "Restored 0 jobs" in cli("db restore copy")  # Empty tables need no --overwrite.


@only_sqlite
@pytest.mark.parametrize("text", [b"SQLite format", b"CREATE TABLE results"])
def test_a_damaged_file_is_no_backup_and_is_replaced_and_kept(cli, database_url, text):
    thaw(RELEASED, database_url)
    cli("db backup copy")
    damaged = Path("copy").read_bytes().replace(text, text[:7] + b"\xff" * (len(text) - 7))
    Path("bad").write_bytes(damaged)
    assert "warpwatch: bad: " in cli("db restore bad --overwrite", 2)
    Path("state/store.db").write_bytes(damaged)
    Path("state/store.db").chmod(0o600)
    assert "is damaged" in cli("db restore copy", 2)
    kept = cli("db restore copy --overwrite --json")["previous"]
    assert Path(kept).read_bytes() == damaged
    assert stat.S_IMODE(Path("state/store.db").stat().st_mode) == 0o600
    assert len(rows(database_url)["jobs"]) == 5


@only_postgresql
def test_other_tables_of_the_database_are_left_alone(cli, database_url, tmp_path):
    thaw(RELEASED, database_url)
    execute(database_url, 'CREATE TABLE "Orders" AS SELECT 1 AS n')
    execute(database_url, "SELECT setval('jobs_id_seq', 40)")  # As after deleting jobs.
    cli("db backup copy")
    assert "Set WARPWATCH_DB to a PostgreSQL" in cli(
        "db restore copy", 2, f"sqlite:///{tmp_path}/x"
    )
    execute(database_url, 'UPDATE "Orders" SET n = 2; CREATE VIEW mine AS SELECT id FROM jobs')
    assert "other objects depend on them" in cli("db restore copy --overwrite", 3)
    execute(database_url, "DROP VIEW mine")
    cli("db restore copy --overwrite")
    assert rows(database_url)["Orders"] == ["(2,)"]
    with open_database(database_url) as database:
        assert queue(database) == 41


@only_postgresql
def test_a_backup_of_either_kind_fills_an_empty_postgresql_database(cli, database_url, tmp_path):
    thaw(RELEASED, sqlite_url := f"sqlite:///{tmp_path}/state/store.db")
    cli("db backup copy", url=sqlite_url)
    assert cli("db restore copy --json")["previous"] is None
    cli("db backup dump")
    with psycopg.connect(database_url) as connection:
        connection.execute("CREATE SCHEMA other")
    cli("db restore dump", url=(other_url := f"{database_url}&options=-csearch_path%3Dother"))
    with open_database(sqlite_url) as old, open_database(other_url, upgrade=False) as new:
        reports = [read_job_report(one, 2, with_attachments=True) for one in (old, new)]
    assert reports[0] == reports[1]
