"""Runs the A/B rounds that `app/rounds/` plans. In a round, each arm runs a cell on one device."""

from collections import defaultdict
from collections.abc import Collection, Generator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import product

from warpwatch_orchestrator.analysis.trials.paired import MIN_ROUNDS
from warpwatch_orchestrator.app.rounds.round_plan import RoundPlan, RoundPlans
from warpwatch_orchestrator.spec.run_config import Arm
from warpwatch_orchestrator.store.alerts.judged_cells import workers_of

from .active_job import RerunOptions
from .rerun_scheduler import RerunScheduler, Steps
from .round_blocks import batches_of_round
from .worker_state import WorkerState

# After this many rounds in a row in which some arm gave no result, the rounds stop.
_MAX_EMPTY_ROUNDS = 3


class RoundRunner:
    """Runs the rounds of one job, for controls, comparisons and bisections alike."""

    def __init__(self, scheduler: RerunScheduler) -> None:
        self._scheduler, self._job = scheduler, scheduler.job
        self._empty_rounds = 0

    def run(self, plans: RoundPlans[None]) -> Steps:
        """Runs each round that `plans` yields, and tells it whether more rounds are possible."""

        def next_plan(can_continue: bool) -> RoundPlan | None:
            with suppress(StopIteration):
                return plans.send(can_continue)
            return None

        plan = yield from self._scheduler.compute(lambda: next(plans, None))
        while plan:
            can_continue = yield from self._run_round(plan)
            plan = yield from self._scheduler.compute(partial(next_plan, can_continue))

    @cached_property
    def _measured_by(self) -> dict[int, str | None]:
        """For each position, the worker that gave the cell's first result."""
        with self._scheduler.database.connect() as connection:
            return dict(workers_of(connection, self._job.id))

    def _run_round(self, plan: RoundPlan) -> Generator[bool | None, None, bool]:
        """Returns False if no further round is possible, for lack of time or of a worker."""
        scheduler, rounds = self._scheduler, self._job.recorder.rounds
        positions_by_worker = yield from self._choose_workers(plan)
        scheduler.set_note(plan.note)
        yield from scheduler.wait_until(lambda: self._are_built(plan.arms, positions_by_worker))
        if not positions_by_worker or scheduler.seconds_left <= 0:
            return False
        names = [arm.name for arm in plan.arms]
        number, completed = rounds.last + 1, rounds.count(*names)
        # Reverse the order in every other round, so that a steady drift favours no arm.
        arms = plan.arms[::-1] if completed % 2 else plan.arms
        usable = set(scheduler.usable())
        batches = {
            worker: batches_of_round(arms, positions, number)
            for worker, positions in positions_by_worker.items()
            if worker in usable
        }
        self._job.is_in_rounds = True
        yield from scheduler.run(batches, self._options(plan, number, completed))
        self._empty_rounds = 0 if rounds.count(*names) > completed else self._empty_rounds + 1
        return self._empty_rounds < _MAX_EMPTY_ROUNDS

    def _choose_workers(
        self, plan: RoundPlan
    ) -> Generator[bool | None, None, dict[WorkerState, list[int]]]:
        """Returns each worker's positions. A cell stays on its first device where possible."""
        # For each position, the position of the job's cell whose device it uses.
        places = {
            position: position if plan.same_device_as is None else plan.same_device_as
            for position in sorted(plan.positions)
        }
        position_by_worker = {self._measured_by[place]: place for place in places.values()}
        yield from self._scheduler.wait_for_workers(position_by_worker, "continue")
        positions_by_worker, workers = defaultdict(list), self._scheduler.workers()
        for position, place in places.items():
            if worker := workers.choose(place, self._measured_by[place]):
                positions_by_worker[worker].append(position)
        return positions_by_worker

    def _options(self, plan: RoundPlan, number: int, completed: int) -> RerunOptions:
        # A runner's memory layout biases all its forks. That cancels out if arms share a runner.
        # If they do not, the runners are replaced every few rounds.
        share_runners = all(map(plan.arms[0].shares_runners_with, plan.arms))
        is_restart_due = not share_runners and completed > 0 and completed % MIN_ROUNDS == 0
        # A cell that an earlier round skipped may be one that its command's `narrow` leaves out.
        rounds = self._job.recorder.rounds
        skipped = set()
        for position, arm in product(plan.positions, plan.arms):
            if any(item.result.status == "skipped" for item in rounds.results(arm.name, position)):
                skipped.add(position)
        restart_token = f"{self._job.id}.r{number}" if is_restart_due else None
        return RerunOptions(restart_token, whole_commands=plan.whole_commands | skipped)

    def _are_built(self, arms: Sequence[Arm], workers: Collection[WorkerState]) -> bool:
        """Requests the arms' builds, one at a time on each node. True when none is left to do."""
        usable = set(self._scheduler.usable())

        def is_built(worker: WorkerState) -> bool:
            return all(
                provisioner.request(worker.slot, len(workers))
                or worker.slot.node in provisioner.failures
                for provisioner in map(self._job.provisioner_for, arms)
            )

        # This is a list, not `all`, so that every worker's build is requested.
        unbuilt = [worker for worker in workers if worker in usable and not is_built(worker)]
        return not unbuilt
