"""The steps that follow when every cell of a job has a result. They depend on the kind of job.

- An ordinary job is screened, its suspects are re-run and compared with controls, and it is judged.
- A comparison's B is measured in rounds against its A.
- A bisection searches its commits or package versions in rounds.
- A backfill's job is fitted into history without alerts. Its search looks for a step in rounds.
"""

import math
import time
from collections.abc import Generator, Sequence

from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.model.json_encoding import decode
from warpwatch.repository.git import RangeCommit
from warpwatch_orchestrator.app.alerts.finish_backfill import end_sample
from warpwatch_orchestrator.app.alerts.finish_trial import end_side
from warpwatch_orchestrator.app.alerts.measured.confirmation import Confirmation
from warpwatch_orchestrator.app.alerts.measured.finish_job import finish_job
from warpwatch_orchestrator.app.alerts.measured.screen_job import screen
from warpwatch_orchestrator.app.rounds import bisection
from warpwatch_orchestrator.app.rounds.backfill_search import search_rounds
from warpwatch_orchestrator.app.rounds.comparison import comparison_rounds
from warpwatch_orchestrator.app.rounds.controls import control_rounds
from warpwatch_orchestrator.app.rounds.round_plan import MeasuredJob
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.store.jobs import endings, plans, verdicts
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_workers.cluster.calls import Lost
from warpwatch_workers.workspaces import refs
from warpwatch_workers.workspaces.workspaces import Checkout

from .confirmation_reruns import rerun_suspects
from .interleaved_rounds import RoundRunner
from .rerun_scheduler import RerunScheduler, Steps

_TIME_SLICE_SECONDS = 0.5
_TRIES_TO_LIST_COMMITS = 3


def advance(steps: Steps) -> bool:
    """Runs `steps` until they must wait, or for one time slice. Returns True if they are done."""
    deadline = time.monotonic() + _TIME_SLICE_SECONDS
    for must_wait in steps:  # noqa: SIM110 (each iteration runs a step)
        if must_wait or time.monotonic() > deadline:
            return False
    return True


def completion_steps(scheduler: RerunScheduler, destinations: Sequence[Destination]) -> Steps:
    """Returns the steps that take a measured job to its verdict."""
    database, job = scheduler.database, scheduler.job
    with database.connect() as connection:
        if not verdicts.is_unjudged(connection, job.id):
            return
    match job.queue.trial:
        case None:
            yield from _confirm(scheduler, destinations)
        case "a":
            end_side(database, job.id, None)
        case "b":
            yield from _compare(scheduler)
        case "backfill":
            end_sample(database, job.id, job.provisioner.added_files)
        case kind:
            try:
                yield from (
                    _bisect(scheduler, destinations) if kind == "bisect" else _search(scheduler)
                )
            except (BadInput, NoVerdict) as error:
                is_bad_input = isinstance(error, BadInput)
                endings.finish(database, job.id, "failed", str(error), bad_input=is_bad_input)


def _confirm(scheduler: RerunScheduler, destinations: Sequence[Destination]) -> Steps:
    database = scheduler.database
    screening = yield from screen(database, scheduler.job.id)
    scheduler.suspects = len(screening.suspects)
    confirmation = yield from scheduler.compute(lambda: Confirmation(database, screening))
    yield from rerun_suspects(scheduler, confirmation)
    if scheduler.seconds_left > 0:
        rounds = control_rounds(_measured_job(scheduler), confirmation)
        yield from RoundRunner(scheduler).run(rounds)
    yield from scheduler.compute(lambda: finish_job(database, confirmation, destinations))


def _compare(scheduler: RerunScheduler) -> Steps:
    b = _measured_job(scheduler)
    assert b.record.against is not None
    while not verdicts.is_over(scheduler.database, b.record.against):
        scheduler.set_note(f"waiting for A, which is job {b.record.against}")
        yield True
    scheduler.seconds_left = b.record.question["seconds"]
    yield from RoundRunner(scheduler).run(comparison_rounds(b, scheduler.job.against))


def _bisect(scheduler: RerunScheduler, destinations: Sequence[Destination]) -> Steps:
    """Raises `BadInput` or `NoVerdict` if the search is not possible."""
    scheduler.seconds_left = math.inf
    job = scheduler.job
    cells = bisection.cells_to_search(job.queue)
    commits = yield from _list_commits(scheduler, next(iter(cells)))
    if earlier := bisection.resume_interrupted(job.queue):
        job.progress.warn(f"resuming the search of job {earlier}")
    rounds = bisection.bisection_rounds(_measured_job(scheduler), cells, commits, destinations)
    yield from RoundRunner(scheduler).run(rounds)


def _search(scheduler: RerunScheduler) -> Steps:
    """Raises `NoVerdict` if the search is not possible."""
    scheduler.seconds_left = math.inf
    if earlier := bisection.resume_interrupted(scheduler.job.queue):
        scheduler.job.progress.warn(f"resuming the search of job {earlier}")
    yield from RoundRunner(scheduler).run(search_rounds(_measured_job(scheduler)))


def _list_commits(
    scheduler: RerunScheduler, position: int
) -> Generator[bool | None, None, list[RangeCommit]]:
    """Returns the commits to search. They are listed only once, as the bad end may be a branch.

    They are listed on a node that can run the cell at `position`, since nodes have the credentials.
    """
    job, code = scheduler.job, scheduler.job.config.code
    with scheduler.database.connect() as connection:
        question = read_job_record(connection, job.id).question
    if question["package"] or question.get("commits"):
        return decode(list[RangeCommit], question.get("commits") or [])
    assert isinstance(code, Checkout)
    for _ in range(_TRIES_TO_LIST_COMMITS):
        yield from scheduler.wait_for_workers({None: position}, "list the commits")
        if worker := scheduler.workers().choose(position, None):
            ends = (code.url, code.sha, question["bad"])
            call = job.provisioner.fleet.on_node(worker.slot.node, refs.between, *ends)
            yield from scheduler.wait_until(lambda: call.is_done)  # noqa: B023
            try:
                commits = call.result()
            except Lost:
                continue
            plans.update_owned_job(
                scheduler.database, job.id, question=question | {"commits": commits}
            )
            return commits
    raise NoVerdict("no worker could list the commits")


def _measured_job(scheduler: RerunScheduler) -> MeasuredJob:
    job = scheduler.job
    with scheduler.database.connect() as connection:
        record = read_job_record(connection, job.id)
    return MeasuredJob(record, job.queue, job.config, job.recorder.rounds)
