"""Builds and submits the bisection that finds the commit which caused an alert."""

from collections.abc import Mapping
from dataclasses import fields

from sqlalchemy import Connection, Engine

from warpwatch.model.api.alert import ITSELF, KINDS, Alert, CommitRange
from warpwatch.model.benchmark_info import Variant
from warpwatch.model.cell import Cell
from warpwatch.model.errors import BadInput, Conflict, QueueFull, error_prefix
from warpwatch.model.json_values import Json, distinct_values
from warpwatch.specs.commands import PREFIX
from warpwatch.specs.entries import entry_for, target_for
from warpwatch.specs.uploads import Files
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.analysis.explanation.reproduce_command import device_named
from warpwatch_orchestrator.app import run_configs
from warpwatch_orchestrator.app.submit import Sender, queue_submission
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.spec.schema import Spec, validate_as
from warpwatch_orchestrator.spec.submission import Priority, Repository
from warpwatch_orchestrator.spec.trials import BisectionRequest, Trial
from warpwatch_orchestrator.store.alerts.alert_queries import alerts_by_id, read_header
from warpwatch_orchestrator.store.jobs import bisections
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.jobs.submitted_files import read_submitted_files
from warpwatch_orchestrator.store.sql.database import submit_transaction

_MAX_CELLS = 8


def should_bisect(alert: Alert) -> bool:
    """True if a new alert should be bisected automatically, when its job's spec asks for that."""
    control = alert.explanation.control
    may_be_the_code = control is None or control.blame not in ("packages", "variant", "neither")
    return alert.fails_gate and _has_commits(alert.explanation.commits) and may_be_the_code


def request_for(
    connection: Connection,
    alert_id: int,
    priority: Priority | None = None,
    today: Spec | None = None,
    shell: Mapping[str, str] | None = None,
) -> tuple[BisectionRequest, Trial]:
    """Returns the bisection of an alert's worst cells, or raises `Conflict` if there can be none.

    It measures one benchmark, with the packages of the job that raised the alert. A secret variable
    whose value was not stored takes its value from the spec `today`, or else from `shell`.
    """
    (alert,) = alerts_by_id(connection, [alert_id])
    commits = alert.explanation.commits
    with error_prefix(f"alert {alert_id} cannot be bisected: "):
        if not KINDS[alert.kind].can_be_bisected or alert.job is None:
            raise Conflict(f"alerts of the kind {alert.kind} cannot be traced to a commit.")
        if not (commits and _has_commits(commits)):
            raise Conflict(
                "there are no commits between its last good run and the changed one. If a package "
                "changed, use `warpwatch bisect TARGET --package NAME --versions V,V`."
            )
        job, worst = read_job_record(connection, alert.job), alert.changes[0]
        if job.imported:
            raise Conflict("its job was imported, so there is nothing to run.")
        if job.dirty:
            raise Conflict("its job measured modified files, which are not in any commit.")
        like_the_worst = (
            change
            for change in alert.changes
            if (change.benchmark, change.metric, change.device, change.variant)
            == (worst.benchmark, worst.metric, worst.device, worst.variant)
        )
        cells = [{f.name: getattr(c, f.name) for f in fields(Cell)} for c in like_the_worst][
            :_MAX_CELLS
        ]
        sent = read_submitted_files(connection, job.id)
        job_spec = (
            sent[0].spec.pinned(job.packages)
            if sent
            else run_configs.stored_spec(job, today, shell)
        )
        variables = job_spec.variants_for({}).get(worst.variant, Variant()).env
        if missing := run_configs.hidden_in(job, worst.variant) - variables.keys():
            raise Conflict(
                f"the value of {min(missing)} was not stored, because it may be a secret. Set it, "
                f"and run `warpwatch bisect --alert {alert_id}` where that job ran."
            )
        spec = _spec_from_git(job, job_spec, sent[1] if sent else {}, worst.benchmark)
        spec |= {"devices": [device_named(worst.device)], "only_variants": [worst.variant]}
        spec |= {"priority": priority, "axes": {}}
        if not spec["commands"]:
            spec |= _matrix(cells)
        body = {"spec": spec, "good": commits.good, "bad": commits.bad, "metric": worst.metric}
        request = validate_as(BisectionRequest, body, "")
    return request, request.trial(alert_id, cells)


def submit(
    database: Engine, alert_id: int, sender: Sender, priority: Priority | None
) -> tuple[int, bool]:
    """Queues an alert's bisection, unless one is running. Returns its job and whether it is new."""
    with submit_transaction(database) as connection:
        earlier = alerts_by_id(connection, [alert_id])[0].explanation.bisection
        bisections.set_due(connection, [alert_id], is_due=False)
        if earlier and read_job_record(connection, earlier.job).finished_at is None:
            return earlier.job, False
        request, trial = request_for(connection, alert_id, priority)
        return queue_submission(connection, request.at_the_good_end(), sender, trial), True


def submit_those_due(database: Engine, max_jobs: int) -> None:
    """Queues the bisections that are due on a server. `warpwatch run` bisects its own alerts."""
    with database.connect() as connection:
        due = [
            read_header(connection, alert_id) for alert_id in bisections.read_due_alerts(connection)
        ]
        wanted = [
            alert.id
            for alert in due
            if (alert.job and read_job_record(connection, alert.job).submitted_by)
            or bisections.split_by_a_server(connection, alert.id)
        ]
    for alert_id in wanted:
        try:
            job_id, _ = submit(database, alert_id, Sender(ITSELF, max_jobs), "low")
            logs.info("bisection queued", alert=alert_id, job=job_id)
        except QueueFull:
            return
        except BadInput as error:
            logs.warning("alert not bisected", alert=alert_id, reason=str(error))
            with submit_transaction(database) as connection:
                bisections.set_due(connection, [alert_id], is_due=False)


def _has_commits(commits: CommitRange | None) -> bool:
    return bool(commits and commits.good and commits.bad and commits.good != commits.bad)


def _matrix(cells: list[Json]) -> dict[str, Json]:
    """Returns the smallest axes, modes and cache states of a spec that include those cells."""
    shared = [name for name in cells[0]["params"] if all(name in c["params"] for c in cells)]
    return {
        "axes": {name: distinct_values(c["params"][name] for c in cells) for name in shared},
        "modes": distinct_values(cell["mode"] for cell in cells),
        "cache": distinct_values(cell["cache"] for cell in cells),
    }


def _spec_from_git(job: JobRecord, spec: Spec, files: Files, benchmark: str) -> dict[str, Json]:
    """Returns the job's spec for that one benchmark, with a `source` to fetch commits from."""
    kept = spec.model_dump(mode="json", exclude={"include", "select", "exclude", "bisect"})
    path = source = job.benchmarks[benchmark]["source"]
    if command := spec.command_at(source):
        if not spec.source:
            raise Conflict(
                "its spec does not say how to build the program. Use `warpwatch bisect SPEC "
                "--good REF --bad REF` in a checkout, with --build if it needs one."
            )
        return kept | {"benchmarks": [], "commands": {source.removeprefix(PREFIX): command}}
    if not spec.source:
        repository = job.repository and Repository.model_validate(job.repository)
        if not (repository and (path := repository.locate(source))):
            raise Conflict(
                "its job did not record which repository its files are in. Use `warpwatch bisect "
                "TARGET --good REF --bad REF` in a checkout."
            )
        kept |= {"source": {"git": repository.git}, "directory": repository.directory}
        sources = {declared["source"] for declared in job.benchmarks.values()}
        kept |= {"files": run_configs.fill_in_files(repository, files, sources)}
    entry = entry_for(target_for(str(path), benchmark), job.options_of(benchmark))
    return kept | {"benchmarks": [entry], "commands": {}}
