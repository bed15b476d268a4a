"""Decides a backfill's next job, and reports what it has found so far.

A backfill has no state of its own. Both answers are computed from the stored jobs, which is why it
resumes after any interruption, and measures nothing twice. Its jobs come in this order:

1. A job for each sampled commit, with all cells.
2. For each step that was found, a job on either side of it with the cells that moved.
3. A search of the most urgent gap between two measured commits. Then 2 again.
"""

from dataclasses import dataclass, replace

from sqlalchemy import Connection, Engine

from warpwatch.model.api.backfill import Backfill
from warpwatch.model.errors import BadInput, describe_unknown
from warpwatch.model.labels import commit_label
from warpwatch.model.units import show_count
from warpwatch.repository.codebase import of_source
from warpwatch_orchestrator.analysis.backfill.gaps import SEARCHED_METRICS, open_gaps
from warpwatch_orchestrator.analysis.backfill.samples import commits_to_sample, evenly_spaced
from warpwatch_orchestrator.analysis.backfill.step_report import group_steps
from warpwatch_orchestrator.app.projects.project_choice import assign_project
from warpwatch_orchestrator.app.rounds.round_plan import as_cell
from warpwatch_orchestrator.app.submit import Sender, queue_submission
from warpwatch_orchestrator.model.backfill import WRONG_CODE
from warpwatch_orchestrator.model.metric_rules import RULES
from warpwatch_orchestrator.spec.backfill import BackfillRequest
from warpwatch_orchestrator.spec.submission import Submission
from warpwatch_orchestrator.spec.trials import Trial
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record, read_stored_job
from warpwatch_orchestrator.store.projects.tags import tags_by_commit
from warpwatch_orchestrator.store.projects.thresholds import read_thresholds
from warpwatch_orchestrator.store.sql.database import submit_transaction

from .stored_work import StoredWork, was_cut_short


@dataclass(frozen=True)
class NextJob:
    """A job that a backfill needs."""

    submission: Submission
    trial: Trial
    activity: str


def advance_on_server(database: Engine, request: BackfillRequest, sender: Sender) -> Backfill:
    """Queues the backfill's next job, unless one is still active. That job is last in `jobs`."""
    request.check()
    with submit_transaction(database) as connection:
        backfill = BackfillState(connection, request)
        report, job = backfill.report_and_next_job()
        if active := backfill.work.active:
            job_id, activity = active[0].id, f"waiting for job {active[0].id}"
            report = replace(report, status="running", reason=None, activity=activity)
        elif job:
            job_id = queue_submission(connection, job.submission, sender, job.trial)
        else:
            return report
        earlier = [other for other in report.jobs if other.id != job_id]
        return replace(report, jobs=[*earlier, read_stored_job(connection, job_id)])


class BackfillState:
    """A backfill at one moment. Create it inside `submit_transaction`, as it may add a project."""

    def __init__(self, connection: Connection, request: BackfillRequest) -> None:
        self._connection, self._request, commits = connection, request, request.commits
        self._project = _project_of(connection, request.spec)
        self.work = work = StoredWork(connection, request, self._project)
        if request.samples:
            chosen = evenly_spaced(len(commits), request.samples)
        else:
            chosen = [i for i, c in enumerate(commits) if c.tags or i in (0, len(commits) - 1)]
        readings = [
            reading for reading in work.readings if request.metric in (None, reading.metric)
        ]
        steps = group_steps(readings, commits, work.indices)
        # The request's tags would not do: they include those of side branches.
        tags = tags_by_commit(
            connection, self._project, (c for s in steps for c in (s.good, s.bad))
        )
        self._steps = [replace(s, good_tags=tags[s.good], bad_tags=tags[s.bad]) for s in steps]
        self._sides = list(dict.fromkeys(sha for s in self._steps for sha in (s.bad, s.good)))
        work.add_ordinary_jobs({*chosen, *(work.indices[sha] for sha in self._sides)})
        runs = {index: work.runs(index) for index in work.tried}
        self._samples = list(commits_to_sample(chosen, runs, replace_broken=bool(request.samples)))
        self._planned = max(len(chosen), len(self._samples))
        self._measured = [index for index in self._samples if runs.get(index)]

    def report_and_next_job(self) -> tuple[Backfill, NextJob | None]:
        """The job is None if the backfill is done, or has stopped."""
        request, work = self._request, self.work
        samples = [work.describe(index) for index in sorted(self._samples) if index in work.tried]
        jobs = [read_stored_job(self._connection, job_id) for job_id in request.jobs]
        commits, steps = len(request.commits), self._steps
        report = Backfill(self._project, "stopped", None, False, commits, samples, steps, jobs)
        if reason := self._why_stopped():
            return replace(report, reason=reason), None
        if job := self._next_sample() or self._next_side_of_a_step() or self._next_search():
            return replace(report, status="running", activity=job.activity), job
        if self._measured:
            return replace(report, status="done"), None
        newest = samples[-1]
        name = commit_label(newest.commit, newest.tags)
        reason = f"no commit could be measured. At {name}: {newest.skipped_because}"
        is_bad_input = read_job_record(self._connection, newest.job).bad_input
        return replace(report, reason=reason, bad_input=is_bad_input), None

    def _why_stopped(self) -> str | None:
        """Returns a reason if the last job shows that there is no use in starting another."""
        if not self._request.jobs:
            return None
        job = read_job_record(self._connection, self._request.jobs[-1])
        if not self.work.has_ever_worked and (job.reason or "").startswith(WRONG_CODE):
            return job.reason
        if was_cut_short(job) or (job.trial == "search" and job.status == "failed"):
            ending = "was cancelled" if job.status == "cancelled" else "failed"
            return f"job {job.id} {ending}: {job.reason}"
        return None

    def _next_sample(self) -> NextJob | None:
        for number, index in enumerate(self._samples, 1):
            cells = self.work.unfinished_cells(index) if index in self.work.tried else None
            if cells != []:
                # Until a commit has run, a name that matches nothing is more likely to be misspelt.
                trial = self._request.measuring(cells, is_lenient=bool(self._measured))
                activity = f"sample {number} of {self._planned}: {self._name(index)}"
                return self._job(index, trial, activity)
        return None

    def _next_side_of_a_step(self) -> NextJob | None:
        """A search's rounds are not history, so the step would not show at its commit otherwise."""
        for sha in self._sides:
            steps = (step for step in self._steps if sha in (step.good, step.bad))
            moved = [as_cell(series) for step in steps for series in step.cells]
            index = self.work.indices[sha]
            if cells := self.work.missing_cells(index, moved):
                activity = f"storing {show_count(len(cells), 'cell')} at {self._name(index)}"
                return self._job(index, self._request.measuring(cells), activity)
        return None

    def _next_search(self) -> NextJob | None:
        work, metric = self.work, self._request.metric
        sampled = work.series_at(self._measured)
        searched = [*SEARCHED_METRICS, *(name for _, name in sampled if name not in RULES)]
        if sampled and metric and metric not in searched:
            raise BadInput(f"--metric: {describe_unknown('searched metric', metric, searched)}")
        thresholds = read_thresholds(self._connection, self._project)
        if not (gaps := open_gaps(sampled, work.readings, work.indices, thresholds, metric)):
            return None
        gap, commits = gaps[0], self._request.commits
        broken = {index for index in work.tried if not work.runs(index)} - {gap.first, gap.last}
        shas = [commits[i].sha for i in range(gap.first, gap.last + 1) if i not in broken]
        activity = f"searching {self._name(gap.first)}..{self._name(gap.last)}"
        more = f", and then {show_count(len(gaps) - 1, 'other gap')}" if gaps[1:] else ""
        return self._job(gap.last, self._request.searching(gap, shas, self._sides), activity + more)

    def _job(self, index: int, trial: Trial, activity: str) -> NextJob:
        return NextJob(self._request.at(index, self._project), trial, activity)

    def _name(self, index: int) -> str:
        commit = self._request.commits[index]
        return commit_label(commit.sha, commit.tags)


def _project_of(connection: Connection, spec: Submission) -> str:
    if spec.names_a_project:
        return spec.project
    assert spec.source is not None
    codebase = spec.codebase.to_codebase() if spec.codebase else of_source(spec.source.git)
    return assign_project(connection, codebase)
