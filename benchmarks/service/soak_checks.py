"""The soak's checks. Each is also run against a planted fault, to show that it can fail."""

import subprocess
from typing import NamedTuple

from soak_jobs import CELLS, Workload
from sqlalchemy import Engine, text
from supervised_processes import stray_processes

from warpwatch_orchestrator.analysis.detection.confirmation import MAX_RERUNS

# A second write would replace the first one in its row, so triggers record each.
_RECORD_WRITES = """
CREATE TABLE soak_writes (job_id bigint, what text);
CREATE FUNCTION soak_record() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO soak_writes VALUES (NEW.id, TG_ARGV[0]); RETURN NULL; END $$;
CREATE TRIGGER soak_verdict AFTER UPDATE OF judged, verdict ON jobs
    FOR EACH ROW WHEN (NEW.judged) EXECUTE FUNCTION soak_record('verdict');
CREATE TRIGGER soak_end AFTER UPDATE OF status ON jobs
    FOR EACH ROW WHEN (NEW.status NOT IN ('queued', 'running')) EXECUTE FUNCTION soak_record('end');
"""
_FIRST_RESULT = "(SELECT min(id) FROM results WHERE status = 'ok' AND id > 0)"
_FIRST_JOB = "(SELECT min(id) FROM jobs)"
_COPY_FIRST_JOB = f"""
    INSERT INTO jobs SELECT (jsonb_populate_record(j, jsonb_build_object('id', 1000000000))).*
    FROM jobs j WHERE id = {_FIRST_JOB}"""


def _copy_first_result(purpose: str, times: int = 1) -> str:
    changes = f"jsonb_build_object('id', -n, 'attempt', -n, 'purpose', '{purpose}')"
    return f"""
        INSERT INTO results SELECT (jsonb_populate_record(r, {changes})).*
        FROM results r, generate_series(1, {times}) n WHERE r.id = {_FIRST_RESULT}"""


def _written_once(what: str) -> str:
    return f"""
        SELECT id AS job, count(job_id) AS times FROM jobs
        LEFT JOIN soak_writes ON job_id = id AND what = '{what}'
        GROUP BY id HAVING count(job_id) != 1"""


class _Check(NamedTuple):
    claim: str
    violations: str
    """A query for the rows that contradict the claim."""
    fault: str
    """A statement that adds such a row."""


_CHECKS = (
    _Check(
        "every acknowledged job exists, and no other",
        """SELECT id AS job, sent FROM jobs FULL JOIN unnest(CAST(:jobs AS bigint[])) sent
           ON id = sent WHERE id IS NULL OR sent IS NULL""",
        _COPY_FIRST_JOB,
    ),
    _Check(
        "every job has all its cells, and counts their results",
        f"""SELECT id AS job, status, cells, cells_done FROM jobs
            WHERE cells != {CELLS} OR cells_done != {CELLS}
            OR (SELECT count(DISTINCT cell_id) FROM job_cells WHERE job_id = id) != {CELLS}""",
        f"DELETE FROM job_cells WHERE job_id = {_FIRST_JOB} AND position = 0",
    ),
    _Check(
        "every cell has exactly one stored result",
        """SELECT job_id AS job, position, count(id) AS results FROM job_cells c
           LEFT JOIN (SELECT * FROM results WHERE purpose != 'confirmation') r
           USING (job_id, cell_id) GROUP BY job_id, position HAVING count(id) != 1""",
        _copy_first_result("tracked"),
    ),
    _Check(
        "every cell has accepted that result",
        """SELECT job_id AS job, position, state FROM job_cells c
           WHERE state != 'done' OR NOT EXISTS
           (SELECT FROM results r WHERE r.id = c.result_id AND r.job_id = c.job_id
            AND r.cell_id = c.cell_id AND r.purpose != 'confirmation')""",
        f"UPDATE job_cells SET result_id = NULL WHERE result_id = {_FIRST_RESULT}",
    ),
    _Check(
        "no result that was once stored is lost",
        "SELECT unnest(CAST(:results AS bigint[])) AS result EXCEPT SELECT id FROM results",
        f"""SET LOCAL session_replication_role = replica;
            DELETE FROM results WHERE id = {_FIRST_RESULT}""",
    ),
    _Check(
        # Each measurement prints the time at which it began, so no two have the same log.
        "no measurement or re-run is stored twice",
        """SELECT array_agg(id) AS results FROM results JOIN attachments ON result_id = id
           WHERE status = 'ok' GROUP BY log HAVING count(*) > 1""",
        f"""{_copy_first_result("confirmation")}; INSERT INTO attachments
            SELECT -1, samples, log FROM attachments WHERE result_id = {_FIRST_RESULT}""",
    ),
    _Check(
        "no cell has more re-runs than a confirmation takes",
        # One more re-run may check a change on another device.
        f"""SELECT job_id AS job, cell_id AS cell, count(*) AS reruns FROM results
            WHERE purpose = 'confirmation' AND status = 'ok'
            GROUP BY job_id, cell_id HAVING count(*) > {MAX_RERUNS + 1}""",
        _copy_first_result("confirmation", MAX_RERUNS + 2),
    ),
    _Check(
        "every job ended exactly once",
        _written_once("end"),
        f"UPDATE jobs SET status = 'failed' WHERE id = {_FIRST_JOB}",
    ),
    _Check(
        "every job was judged exactly once",
        _written_once("verdict"),
        f"UPDATE jobs SET verdict = 'fail' WHERE id = {_FIRST_JOB}",
    ),
    _Check(
        "every job has a verdict, except the first, which has no baseline",
        f"SELECT id AS job, status FROM jobs WHERE verdict IS NULL AND id != {_FIRST_JOB}",
        _COPY_FIRST_JOB,
    ),
)


class Outcome(NamedTuple):
    claim: str
    violations: list[str]
    finds_planted_fault: bool


def record_writes(database: Engine) -> None:
    """Call this before the first job is submitted."""
    with database.begin() as connection:
        connection.execute(text(_RECORD_WRITES))


def check_store(database: Engine, workload: Workload) -> list[Outcome]:
    """Runs every check. The planted faults are rolled back."""
    seen, outcomes = {"jobs": workload.job_ids, "results": list(workload.result_ids)}, []
    for check in _CHECKS:
        with database.connect() as connection:
            found = connection.execute(text(check.violations), seen).mappings().all()
            connection.exec_driver_sql(check.fault)
            with_fault = connection.execute(text(check.violations), seen).mappings().all()
            connection.rollback()
        violations = [", ".join(f"{name} {value}" for name, value in row.items()) for row in found]
        outcomes.append(Outcome(check.claim, violations, any(r not in found for r in with_fault)))
    return outcomes


def check_processes(left: list[str]) -> Outcome:
    """`left` is from `stray_processes`. The planted fault is an orphan in a session of its own."""
    subprocess.run(["sh", "-c", "sleep 600 &"], start_new_session=True, check=True)
    finds_orphan = any(line.endswith(": sleep 600") for line in stray_processes([], seconds=1))
    return Outcome("no process is left", left, finds_orphan)
