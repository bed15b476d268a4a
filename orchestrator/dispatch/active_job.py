"""The dispatcher's state for one job. It claims the job's cells, and makes batches of them."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from warpwatch.model.batch import Batch, DeviceInfo
from warpwatch.model.json_values import Json, json_digest
from warpwatch.model.result import Result
from warpwatch.model.source_options import SourceOptions
from warpwatch_orchestrator.analysis import queue_rules
from warpwatch_orchestrator.app.record_results import ClaimedBatch
from warpwatch_orchestrator.model.claims import CellClaim, Delivery
from warpwatch_orchestrator.model.progress import Progress
from warpwatch_orchestrator.spec.run_config import Arm, RunConfig
from warpwatch_orchestrator.store.jobs import endings
from warpwatch_orchestrator.store.jobs.queue import JobQueue
from warpwatch_workers.cluster.fleet import WorkerSlot
from warpwatch_workers.workspaces.workspaces import Unbuilt, Workspace, runtime_of

from .round_blocks import BlockRecorder
from .workspace_provisioner import WorkspaceProvisioner


@dataclass(frozen=True)
class RerunOptions:
    """How the current re-runs or A/B round differ from a cell's first run."""

    restart_token: str | None = None
    """A worker restarts its runners when it sees a new value here."""
    uncached: frozenset[int] = frozenset()
    """See `Batch.uncached`."""
    whole_commands: frozenset[int] = frozenset()
    """The cells that run their whole command, because its `narrow` form did not report them."""


@dataclass(eq=False)
class ParkedCells:
    """Claimed batches that no worker holds, because they wait for a node with `gpus` workers."""

    model: str
    gpus: int
    batches: list[ClaimedBatch]
    not_on: Collection[str]
    """The nodes that could not fetch or build the job's code."""
    since: float


class ActiveJob:
    """A planned job that the dispatcher is running."""

    def __init__(
        self,
        queue: JobQueue,
        config: RunConfig,
        provisioner: WorkspaceProvisioner,
        priority: int = 0,
        progress: Progress | None = None,
    ) -> None:
        self.id, self.queue, self.config, self.priority = queue.id, queue, config, priority
        self.provisioner, self.progress = provisioner, progress or Progress()
        self.recorder = BlockRecorder(queue, self.progress)
        self.against: RunConfig | None = None
        """For the B of a local comparison: how to run A, whose files are not in the store."""
        self.waiting = {model: queue.waiting(model) for model in queue.spans}
        """The number of unclaimed cells, by device model."""
        self.served: set[str] = set()
        """The workers that have claimed cells of this job, or have asked for a share."""
        self.died_on: dict[int, WorkerSlot] = {}
        """For each cell that was running when its worker died, that worker's slot."""
        self.rerun_options = RerunOptions()
        self.is_in_rounds = False
        """True from its first A/B round on."""
        self.lost_attempts = 0
        """How many times in a row it was interrupted before it finished a cell or a block."""
        self.discarded_seconds = 0.0
        """The time that its workers spent on blocks which were then begun again."""
        self.is_completing = False
        """True once every cell has a result, so that only re-runs, rounds and judging are left."""
        self.worker_seconds = 0.0
        self.tried_cells: set[int] = set()
        """The cells that have finished a pass. With `worker_seconds`, they give the job's pace."""
        self.parked: list[ParkedCells] = []
        self.last_turn_at = -math.inf
        """When a gang last began to work on it."""
        self.too_large: set[tuple[str, int]] = set()
        """The models and numbers of GPUs for which no node came within `worker_timeout`."""
        self._provisioners = [provisioner]

    def claim(
        self, requests: Sequence[tuple[DeviceInfo, Mapping[str, Json], int]]
    ) -> list[list[ClaimedBatch]]:
        """For each device, environment and count, claims about that many cells.

        A cell that keeps killing workers fails without running.
        """
        claimed = self.queue.claim_all([(device, count) for device, _, count in requests])
        crashed, batches = Result("crashed", "its worker died each time it ran"), []
        for (device, machine, _), claims in zip(requests, claimed, strict=True):
            unclaimed = max(self.waiting[device.model] - len(claims), 0)
            self.waiting[device.model] = unclaimed if claims else 0
            self.served.add(device.id)
            fatal = [p for p, c in claims.items() if c.crash_score >= queue_rules.CRASH_SCORE_LIMIT]
            self.recorder.add(Delivery(dict.fromkeys(fatal, crashed), device, machine))
            batches.append(self.in_batches({p: c for p, c in claims.items() if p not in fatal}))
        return batches

    def in_batches(self, claims: Mapping[int, CellClaim]) -> list[ClaimedBatch]:
        """Makes a batch for each `batch_key`. A cell with a crash score runs alone."""
        alone = [{position: claim} for position, claim in claims.items() if claim.crash_score]
        together: dict[tuple[str, str, str, int], dict[int, CellClaim]] = defaultdict(dict)
        for position, claim in claims.items():
            if not claim.crash_score:
                together[self.config.cell_config(claim.cell).batch_key][position] = claim
        return [
            ClaimedBatch(batch, self.config.cell_config(next(iter(batch.values())).cell))
            for batch in (*alone, *together.values())
        ]

    def release(self, model: str, positions: Iterable[int]) -> None:
        """Returns claimed cells to the queue."""
        self.queue.release(positions)
        self.waiting[model] = self.queue.waiting(model)

    def requeue_parked(self, cells: ParkedCells) -> None:
        self.parked.remove(cells)
        self.release(cells.model, [p for batch in cells.batches for p in batch.claims])

    def requeue_lost(
        self, slot: WorkerSlot, model: str, positions: Sequence[int], last_reported: int | None
    ) -> None:
        """Requeues the unfinished cells of a batch whose worker died.

        The cells that may have been running at that moment get a higher crash score.
        """
        blamed = queue_rules.cells_to_blame(positions, last_reported)
        self.died_on[blamed[0]] = slot
        self.queue.requeue_lost(positions, blamed, queue_rules.WORKER_DEATH_SCORE)
        self.waiting[model] = self.queue.waiting(model)

    def give_up_on(self, model: str, reason: str) -> None:
        """Drops the cells of one device model. The job fails when its other cells are done."""
        endings.drop_device_models(self.queue.database, self.id, [self.queue.spans[model]], reason)
        self.waiting[model] = 0

    def provisioner_for(self, arm: Arm | None) -> WorkspaceProvisioner:
        """Returns the provisioner of an arm's code, or of the job's own code for None."""
        if arm is None:
            return self.provisioner
        for provisioner in self._provisioners:
            if provisioner.code == arm.code and set(arm.runtimes) <= set(provisioner.runtimes):
                return provisioner
        provisioner = WorkspaceProvisioner(self.provisioner.fleet, arm.code, arm.runtimes)
        self._provisioners.append(provisioner)
        return provisioner

    def is_ready(self, slot: WorkerSlot, arm: Arm | None) -> bool:
        """True if the node has the job's code, and has finished or failed to prepare `arm`."""
        if not self.provisioner.get(slot):
            return False
        provisioner = self.provisioner_for(arm)
        return bool(provisioner.get(slot)) or slot.node in provisioner.failures

    def cancel_builds(self) -> None:
        for provisioner in self._provisioners:
            provisioner.cancel()

    def workspace_for(self, claimed: ClaimedBatch, slot: WorkerSlot) -> Workspace | Unbuilt | None:
        """Returns the workspace that a batch runs in, or None while the node is preparing it."""
        provisioner = self.provisioner_for(claimed.arm)
        if failure := provisioner.failures.get(slot.node):
            return Unbuilt(str(failure).removeprefix(f"on {slot.node_name}: "))
        return (provisioner.request(slot) or {}).get(runtime_of(claimed.config.variant))

    def runner_batch(self, claimed: ClaimedBatch, workspace: Workspace) -> Batch:
        """Returns the request that makes a runner measure the cells in `workspace`."""
        config, arm, options = claimed.config, claimed.arm, self.rerun_options
        cells = {position: claim.cell for position, claim in claimed.claims.items()}
        batch = Batch(
            workspace.path_of(config.source),
            workspace.path_of((arm or self.config).directory),
            replace(config.variant, python=workspace.python),
            cells,
            self.config.spec.timeout,
            self.config.spec.compile_seconds,
            restart_token=options.restart_token,
            uncached=sorted(options.uncached.intersection(cells)),
            redirect=workspace.redirect,
            is_round=arm is not None,
            traces_code=arm is not None or self.queue.trial == "backfill",
            root=workspace.root,
            options=config.options or SourceOptions(),
            slow_imports=list(config.slow_imports),
            profile=config.profile,
        )
        if command := config.command:
            narrowed = command.narrowed(cell.benchmark for cell in cells.values())
            first = next(iter(cells))
            batch = replace(
                batch,
                directory=workspace.path_of(command.directory),
                cells={first: cells[first]},  # One run reports all the cells.
                timeout=command.timeout,
                command=narrowed if options.whole_commands.isdisjoint(cells) else command.run,
            )
        if arm and workspace.folders:
            # Each arm compiles torch extensions in its own folder, so arms never share a build.
            folder = os.path.join(
                workspace.folders[-1], "extensions", json_digest(workspace.python, 8)
            )
            batch = replace(batch, extensions=folder)
        return batch
