"""What a team can set about future alerts: thresholds, and the pins that drift is measured from."""

from sqlalchemy import Engine

from warpwatch.model.api.threshold import Pinned, Threshold
from warpwatch.model.errors import BadInput, Conflict, NotFound, describe_unknown
from warpwatch_orchestrator.app.projects.project_choice import find_project
from warpwatch_orchestrator.model.history import Pin
from warpwatch_orchestrator.model.metric_rules import RULES
from warpwatch_orchestrator.spec.alert_requests import ThresholdRequest
from warpwatch_orchestrator.store.alerts.judged_cells import accepted_results
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.projects import thresholds
from warpwatch_orchestrator.store.projects.shared_rows import project_id
from warpwatch_orchestrator.store.series import marks
from warpwatch_orchestrator.store.series.baselines import read_values
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.sql.database import judge_transaction


def set_threshold(database: Engine, request: ThresholdRequest, by: str) -> list[Threshold]:
    """Sets one threshold, or removes it if `percent` is None. Returns all of the project's."""
    with database.connect() as connection:
        codebase = request.codebase.to_codebase() if request.codebase else None
        project = request.project or find_project(connection, codebase)
    benchmark, metric = request.benchmark, request.metric
    with judge_transaction(database) as connection:
        if metric is not None and metric not in RULES:
            watched = [*RULES, *thresholds.imported_metrics(connection)]
            if metric not in watched:
                raise BadInput(f"metric: {describe_unknown('watched metric', metric, watched)}")
        old = thresholds.remove_threshold(connection, project, benchmark, metric)
        if request.percent is not None:
            thresholds.add_threshold(connection, project, benchmark, metric, request.percent)
        elif old is None:
            raise NotFound("no threshold is set for exactly that project, benchmark and metric.")
        before, after = ("the default" if p is None else f"{p:g}%" for p in (old, request.percent))
        scope = f"{metric or 'the times'} of {benchmark or 'all benchmarks'}"
        summary = f"changed the threshold for {scope} from {before} to {after}"
        audit_log.record(connection, by, "threshold", summary, project_id(connection, project))
    return thresholds.list_thresholds(database, project)


def pin_job(database: Engine, job_id: int, by: str) -> Pinned:
    """Pins each of a job's series at the job's value, unless that value is not in the baseline."""
    with judge_transaction(database) as connection:
        job = read_job_record(connection, job_id)
        if job.purpose != "tracked":
            raise Conflict(
                f"job {job_id} is not tracked: {job.untracked_because}. Pin another job."
            )
        if job.exclusion:
            raise Conflict(f"job {job_id} is excluded. Pin another job.")
        if not job.judged:
            raise Conflict(f"job {job_id} is not finished yet. Pin it when it is.")
        ids = accepted_results(connection, job_id)
        excluded = {
            v.key for v in marks.values_of_results(connection, ids, "pending", "stray", "machine")
        }
        values = (value for value in read_values(connection, ids) if value.key not in excluded)
        pins = [Pin(value.series, value.method, value.value, value.result) for value in values]
        marks.replace_pins(connection, pins)
        summary = f"pinned {len(pins):,} series at the values of job {job_id}"
        audit_log.record(connection, by, "series", summary, job.project_id)
    return Pinned(job_id, len(pins))
