"""Re-runs the suspect cells of a job. `Confirmation` says which cells, and reads the results."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from warpwatch.model.cell import COMPILED_MODES
from warpwatch.model.units import show_count
from warpwatch_orchestrator.analysis.detection.confirmation import MAX_RERUNS
from warpwatch_orchestrator.analysis.detection.rerun_tracker import RerunRequest, Suspect
from warpwatch_orchestrator.app.alerts.measured.confirmation import Confirmation
from warpwatch_orchestrator.model.claims import CellClaim

from .active_job import RerunOptions
from .rerun_scheduler import RerunScheduler, Steps
from .worker_state import WorkerState

# Re-runs are sent in waves of this many cells per worker. A short time budget then decides some
# suspects, instead of starting on all of them and deciding none.
_CELLS_PER_WAVE = 200
# A compiled cell counts as this many cells, because it needs a process of its own.
_COMPILED_WEIGHT = 50
# A cell that kills its worker gives no result. Without a limit, it would use up the whole budget.
_MAX_TRIES = MAX_RERUNS + 2


def rerun_suspects(scheduler: RerunScheduler, confirmation: Confirmation) -> Steps:
    """Runs waves of re-runs until every suspect is decided, or the budget is used up."""

    def read_reruns() -> Steps:
        workers = scheduler.workers()

        def has_another_device(suspect: Suspect) -> bool:
            return workers.has_any(suspect.position, besides=suspect.run.worker)

        yield from scheduler.compute(lambda: confirmation.catch_up(has_another_device))

    def runnable(reruns: Sequence[RerunRequest]) -> list[RerunRequest]:
        workers = scheduler.workers()
        return [rerun for rerun in reruns if workers.has_any(rerun.position)]

    position_by_worker = {rerun.worker: rerun.position for rerun in confirmation.wanted()}
    yield from scheduler.wait_for_workers(position_by_worker, "re-run suspect cells")
    yield from read_reruns()
    tries: Counter[int] = Counter()
    while scheduler.seconds_left > 0:
        wanted = [rerun for rerun in confirmation.wanted() if tries[rerun.position] < _MAX_TRIES]
        if not runnable(wanted):
            position_by_worker = {rerun.worker: rerun.position for rerun in wanted}
            yield from scheduler.wait_for_workers(position_by_worker, "re-run suspect cells")
        if not (possible := runnable(wanted)):
            return
        scheduler.set_note(f"re-running {show_count(len(possible), 'suspect cell')}")
        yield from _run_wave(scheduler, possible, tries)
        yield from read_reruns()


def _run_wave(
    scheduler: RerunScheduler, wanted: Sequence[RerunRequest], tries: Counter[int]
) -> Steps:
    """Runs as many of the `wanted` re-runs as fit in one wave, and counts them in `tries`."""
    job, workers = scheduler.job, scheduler.workers()
    load: Counter[WorkerState] = Counter()
    wave: list[RerunRequest] = []
    wanted = wanted[: _CELLS_PER_WAVE * len(scheduler.usable())]
    cells = job.queue.cells_at(rerun.position for rerun in wanted)
    claims: dict[WorkerState, dict[int, CellClaim]] = defaultdict(dict)
    for rerun in wanted:
        worker = workers.choose(rerun.position, rerun.worker, elsewhere=rerun.elsewhere)
        if worker and load[worker] < _CELLS_PER_WAVE:
            claims[worker][rerun.position] = CellClaim(cells[rerun.position])
            load[worker] += _COMPILED_WEIGHT if cells[rerun.position].mode in COMPILED_MODES else 1
            wave.append(rerun)
    tries.update(rerun.position for rerun in wave)
    options = RerunOptions(
        # A runner's memory layout biases all its forks alike, so a deciding re-run gets a new one.
        restart_token=f"{job.id}.{tries.total()}"
        if any(rerun.is_deciding for rerun in wave)
        else None,
        uncached=frozenset(rerun.position for rerun in wave if rerun.uncached),
        whole_commands=frozenset(rerun.position for rerun in wave if rerun.whole_command),
    )
    batches = {worker: job.in_batches(dict(sorted(own.items()))) for worker, own in claims.items()}
    yield from scheduler.run(batches, options)
