"""Runs a backfill's jobs one after another in this process, on one set of workers."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace

from warpwatch.model.api.backfill import Backfill
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator.app.backfills.next_job import BackfillState, NextJob
from warpwatch_orchestrator.app.jobs.plan import Plan
from warpwatch_orchestrator.model.progress import Progress
from warpwatch_orchestrator.model.run_options import RunOptions
from warpwatch_orchestrator.spec.backfill import BackfillRequest
from warpwatch_orchestrator.spec.matrix import Matrix
from warpwatch_orchestrator.spec.request import Request
from warpwatch_orchestrator.store.jobs import endings, submissions
from warpwatch_orchestrator.store.service import owners
from warpwatch_orchestrator.store.sql.database import submit_transaction, write_transaction
from warpwatch_workers.workspaces import refs

from .local_processes import LocalProcesses
from .local_session import LocalSession
from .local_workers import LocalWorkers


def run_backfill(
    request: BackfillRequest,
    options: RunOptions,
    progress: Progress,
    on_change: Callable[[Backfill], None],
) -> Backfill:
    """Calls `on_change` before each job and at the end. Raises `KeyboardInterrupt` after Ctrl-C.

    Ray starts only when there is a cell to measure.
    """
    with ExitStack() as stack:
        session = LocalSession(LocalProcesses(stack), options, progress)
        jobs = _JobRunner(stack, session, progress)
        while True:
            with submit_transaction(session.database) as connection:
                report, job = BackfillState(connection, request).report_and_next_job()
            on_change(report)
            if job is None or session.interrupted():
                break
            if job_id := jobs.run(job):
                request = request.model_copy(update={"jobs": [*request.jobs, job_id]})
    if session.interrupted() and report.status != "done":
        raise KeyboardInterrupt
    return report


class _JobRunner:
    """Plans and runs jobs. Each commit's benchmarks are discovered only once."""

    def __init__(self, stack: ExitStack, session: LocalSession, progress: Progress) -> None:
        self._stack, self._session, self._progress = stack, session, progress
        self._workers: LocalWorkers | None = None
        self._plans: dict[str | None, Plan] = {}

    def run(self, job: NextJob) -> int | None:
        """Returns the job's id. None if it was interrupted before it was stored."""
        try:
            plan = self._plan(job)
        except (BadInput, NoVerdict) as error:
            # Ctrl-C also reaches git and the runner, so an error may not be the commit's fault.
            return None if self._session.interrupted() else self._store_failure(job, error)
        if self._session.interrupted():
            return None
        if self._workers is None:
            self._workers = self._stack.enter_context(self._session.workers(plan))
        return self._workers.run(plan, self._progress)

    def _plan(self, job: NextJob) -> Plan:
        assert job.submission.source is not None
        sha, cells = job.submission.source.ref, job.trial.question["cells"]
        if not (cells and sha in self._plans):
            self._plans[sha] = self._session.plan(Request.of(job.submission, job.trial))
            return self._plans[sha]
        plan = self._plans[sha]
        request = replace(plan.request, trial=job.trial)
        benchmarks = [entry.info for entry in plan.matrix.entries]
        return replace(plan, request=request, matrix=Matrix(request, benchmarks, cells))

    def _store_failure(self, job: NextJob, error: BadInput | NoVerdict) -> int:
        """Stores a job that could not be planned as failed, as a server would."""
        spec, database, provenance = job.submission.spec, self._session.database, Provenance()
        assert spec.source is not None
        with suppress(BadInput, NoVerdict):
            where = (spec.source.git, spec.source.ref, spec.tracked_branch)
            provenance = refs.resolve(*where, os.environ)
        with write_transaction(database) as connection:
            job_id = submissions.insert_job(
                connection, spec, provenance, job.trial, owner=owners.this_process()
            )
        is_bad_input = isinstance(error, BadInput)
        endings.finish(database, job_id, "failed", str(error), bad_input=is_bad_input)
        return job_id
