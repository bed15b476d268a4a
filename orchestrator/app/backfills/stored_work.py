"""Reads what is already stored for a backfill: by earlier backfills, and by ordinary jobs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from sqlalchemy import Connection

from warpwatch.model.api.backfill import SampledCommit
from warpwatch.model.api.job import ACTIVE
from warpwatch.model.cell import Cell
from warpwatch.model.json_values import Json, canonical_json
from warpwatch.specs.entries import with_path
from warpwatch_orchestrator.analysis.backfill.gaps import SampledSeries
from warpwatch_orchestrator.app.rounds.round_plan import as_cell
from warpwatch_orchestrator.model.backfill import WRONG_CODE, SeriesName
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.spec.backfill import BackfillRequest
from warpwatch_orchestrator.spec.submission import Repository
from warpwatch_orchestrator.store.jobs import backfills

# With the targets, these keys of a spec decide which cells it has.
_CELL_KEYS = (
    *("commands", "select", "devices", "modes", "cache"),
    *("axes", "exclude", "variants", "only_variants"),
)


def was_cut_short(job: JobRecord) -> bool:
    """True if the job ended early for a reason that says nothing about its commit."""
    if job.status != "failed" or job.bad_input:
        return job.status == "cancelled"
    if (job.reason or "").startswith(WRONG_CODE):
        return False
    # What remains of the jobs that were never planned are commits that could not be checked out.
    return bool(job.cells) or "worker" in (job.reason or "")


class StoredWork:
    """The jobs in a backfill's range that have the same cells as its spec. Commits are indices."""

    def __init__(self, connection: Connection, request: BackfillRequest, project: str) -> None:
        self._connection, self._request, self._project = connection, request, project
        self._spec = request.spec.spec.without_secrets()
        self.indices = {commit.sha: index for index, commit in enumerate(request.commits)}
        job_ids = backfills.read_backfill_jobs(connection, project, self.indices)
        jobs = list(filter(self._has_same_cells, backfills.read_jobs(connection, job_ids)))
        files = request.spec.upload()
        # The benchmark has been edited since it was added to old commits, so measure those again.
        if outdated := {job.id for job in jobs if backfills.ran_other_files(job, files)}:
            searches = (job for job in jobs if job.trial == "search")
            outdated |= {job.id for job in searches if not self._had_the_same_files(job)}
            jobs = [job for job in jobs if job.id not in outdated]
        self.active = [job for job in jobs if job.status in ACTIVE and job.submitted_by]
        """The jobs that a server is still working on."""
        self.readings = [
            reading
            for job in jobs
            for reading in backfills.readings_in(job.answer)
            if {reading.first, reading.last} <= self.indices.keys()
        ]
        self._jobs_at: dict[int, list[JobRecord]] = defaultdict(list)
        for job in jobs:
            if job.trial == "backfill" and job.status not in ACTIVE:
                self._jobs_at[self.indices[job.spec["source"]["ref"]]].append(job)
        self.has_ever_worked = any(job.status == "done" and job.cells_ok for job in jobs)
        """False until a checkout has been measured. A failure before that may be the setup's."""

    def add_ordinary_jobs(self, indices: Iterable[int]) -> None:
        """Also counts the tracked jobs of `run` and `submit` at these commits."""
        shas = [self._request.commits[index].sha for index in indices]
        job_ids = backfills.read_ordinary_jobs(self._connection, self._project, shas)
        for job in filter(self._has_same_cells, backfills.read_jobs(self._connection, job_ids)):
            self._jobs_at[self.indices[job.sha or ""]].append(job)

    @cached_property
    def tried(self) -> dict[int, JobRecord]:
        """For each commit at which all cells were tried, the job that says how that went."""
        whole = {
            index: [job for job in jobs if _is_whole(job)] for index, jobs in self._jobs_at.items()
        }
        measured = {i: [j for j in jobs if j.cells and self.runs(i)] for i, jobs in whole.items()}
        tried = {}
        for index, jobs in whole.items():
            failures = [job for job in jobs if self._still_fails(job)]
            if candidates := measured[index] or failures:
                done = (job for job in measured[index] if job.status == "done")
                tried[index] = min(done, key=lambda job: job.id, default=candidates[-1])
        return tried

    def runs(self, index: int) -> bool:
        """True if some cell has been measured at the commit."""
        return any(job.cells_ok for job in self._jobs_at.get(index, ()))

    def unfinished_cells(self, index: int) -> list[Cell]:
        """Returns the cells that an interruption has left without a result at a sampled commit."""
        job = self.tried[index]
        if job.status == "done" or not self.runs(index):
            return []
        planned = backfills.read_cells(self._connection, job.id)
        return self.missing_cells(
            index, [as_cell(cell) for cell, is_done in planned if not is_done]
        )

    def missing_cells(self, index: int, wanted: Sequence[Cell]) -> list[Cell]:
        """Returns those of the cells that have not been tried at the commit."""
        tried: set[str] = set()
        for job in self._jobs_at.get(index, ()):
            if was_cut_short(job):
                cells = backfills.read_cells(self._connection, job.id)
                unfinished = {_key(as_cell(cell)) for cell, is_done in cells if not is_done}
                tried |= {_key(as_cell(cell)) for cell, _ in cells} - unfinished
            elif not _is_whole(job):
                if job.status == "done" or self._still_fails(job):
                    tried |= set(map(canonical_json, job.question["cells"]))
            elif job.status == "done" and job.cells_ok:
                return []
        return list({_key(cell): cell for cell in wanted if _key(cell) not in tried}.values())

    def series_at(self, indices: Collection[int]) -> dict[SeriesName, SampledSeries]:
        """Returns the watched series, each with its first value at each of those commits."""
        sampled: dict[SeriesName, SampledSeries] = {}
        for index in indices:
            for job in sorted(self._jobs_at[index], key=lambda job: -job.id):
                for series, value in backfills.read_watched_values(self._connection, job.id):
                    sampled.setdefault(series.name, SampledSeries(series)).values[index] = value
        return sampled

    def describe(self, index: int) -> SampledCommit:
        job, commit, reason = self.tried[index], self._request.commits[index], None
        parts = [job]
        if not self.runs(index):
            reason = job.reason or backfills.read_first_reason(self._connection, job.id)
        elif job.status != "done":  # Later jobs measured the rest of its cells.
            parts += [other for other in self._jobs_at[index] if other.id > job.id]
        counts = sum(part.cells_ok for part in parts), sum(part.cells_failed for part in parts)
        return SampledCommit(
            commit.sha, commit.subject, commit.tags, job.id, *counts, reason, job.untracked_because
        )

    def _still_fails(self, job: JobRecord) -> bool:
        """True if a job without values shows that there is no use in trying its commit again."""
        if was_cut_short(job) or job.trial is None:
            return False
        has_same_build = job.spec["source"]["build"] == self._spec["source"]["build"]
        is_unchanged = has_same_build and self._had_the_same_files(job)
        retry = self._request.retry or not self.has_ever_worked
        return job.id in self._request.jobs or (is_unchanged and not retry)

    def _had_the_same_files(self, job: JobRecord) -> bool:
        return bool(job.question["files"] == self._request.files_digest)

    def _has_same_cells(self, job: JobRecord) -> bool:
        if any(job.spec.get(key) != self._spec.get(key) for key in _CELL_KEYS):
            return False
        return _targets_in_repository(job) == list(self._spec["benchmarks"])


def _is_whole(job: JobRecord) -> bool:
    """True if the job was to measure all the cells of its commit."""
    return job.trial is None or not job.question["cells"]


def _key(cell: Cell) -> str:
    return canonical_json(vars(cell))


def _targets_in_repository(job: JobRecord) -> list[Json]:
    """Returns the job's `benchmarks`, relative to the top of its repository."""
    if job.spec["source"] or not job.repository:
        return list(job.spec["benchmarks"])
    repository = Repository.model_validate(job.repository)
    if not job.submitted_by:  # A local job's paths are as the user typed them.
        repository = repository.model_copy(update={"root": repository.directory})
    entries = job.spec["benchmarks"]
    return [with_path(entry, lambda path: repository.locate(path) or "") for entry in entries]
