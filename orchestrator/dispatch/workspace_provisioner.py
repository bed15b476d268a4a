"""Prepares one job's code and packages on the nodes that will run it, in Ray tasks."""

import time
from collections import Counter
from collections.abc import Sequence

from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.specs.uploads import Files
from warpwatch_workers.cluster.calls import Call, Lost
from warpwatch_workers.cluster.fleet import Fleet, WorkerSlot
from warpwatch_workers.workspaces.packages import LIMIT_VARIABLE
from warpwatch_workers.workspaces.workspace_builder import prepare
from warpwatch_workers.workspaces.workspaces import (
    Checkout,
    Code,
    Runtime,
    Unbuilt,
    Workspace,
    Workspaces,
    first_built,
)

# A node counts as failed when its task has died, or its workspace was removed, this many times.
_MAX_LOSSES = 3
_RETRY_SECONDS = 5


class WorkspaceProvisioner:
    """Tracks the workspaces of some code on each node. None of its methods blocks."""

    def __init__(
        self, fleet: Fleet, code: Code, runtimes: Sequence[Runtime], tried: Workspaces | None = None
    ) -> None:
        """`tried` has the outcomes of earlier builds. Those that failed are not tried again."""
        self.fleet, self.code, self.runtimes = fleet, code, list(runtimes)
        self._unbuilt = {key: w for key, w in (tried or {}).items() if isinstance(w, Unbuilt)}
        self._calls: dict[str, Call[Workspaces]] = {}
        self._ready: dict[str, Workspaces] = {}
        self._losses: Counter[str] = Counter()
        self._retry_at: dict[str, float] = {}
        self.failures: dict[str, BadInput | NoVerdict] = {}
        """By node id. A node that failed takes none of the job's cells, but other nodes may."""

    def get(self, slot: WorkerSlot) -> Workspaces | None:
        """Returns the workspaces on the slot's node, or None if they are not ready."""
        if self.code is None and self.runtimes == [Runtime()]:
            return {Runtime(): Workspace(None, None)}  # There is nothing to fetch or install.
        if slot.node in self._calls and self._calls[slot.node].is_done:
            self._collect(slot)
        return self._ready.get(slot.node)

    def request(self, slot: WorkerSlot, max_nodes: int = 1) -> Workspaces | None:
        """Like `get`, but also starts to prepare them, unless `max_nodes` nodes are doing so."""
        node, workspaces = slot.node, self.get(slot)
        is_needed = workspaces is None and node not in self._calls and node not in self.failures
        is_due = is_needed and time.monotonic() >= self._retry_at.get(node, 0)
        if is_due and sum(not call.is_done for call in self._calls.values()) < max_nodes:
            runtimes = [runtime for runtime in self.runtimes if runtime not in self._unbuilt]
            self._calls[node] = self.fleet.on_node(node, prepare, self.code, runtimes)
        return workspaces

    @property
    def added_files(self) -> Files:
        """The files that were added to the checkout because its commit lacks them."""
        fill_ins = self.code.fill_ins if isinstance(self.code, Checkout) else {}
        built = map(first_built, self._ready.values())
        return {name: fill_ins[name] for workspace in built for name in workspace.added_files}

    def invalidate(self, slot: WorkerSlot) -> None:
        """Forgets the workspaces of a node that has removed one of them from its disk."""
        if self._ready.pop(slot.node, None):
            self._count_loss(
                slot, f"its files were removed each time, to stay within {LIMIT_VARIABLE}"
            )

    def cancel(self) -> None:
        """Stops the tasks that are running."""
        while self._calls:
            self._calls.popitem()[1].cancel()

    def _collect(self, slot: WorkerSlot) -> None:
        try:
            workspaces = self._calls.pop(slot.node).result() | self._unbuilt
            first_built(workspaces)  # Raises if every build failed.
        except (BadInput, NoVerdict) as error:
            self.failures[slot.node] = type(error)(f"on {slot.node_name}: {error}")
        except Lost:
            self._retry_at[slot.node] = time.monotonic() + _RETRY_SECONDS
            self._count_loss(slot, "the process that fetched and built the code died each time")
        else:
            self._ready[slot.node] = workspaces

    def _count_loss(self, slot: WorkerSlot, reason: str) -> None:
        self._losses[slot.node] += 1
        if self._losses[slot.node] >= _MAX_LOSSES:
            self.failures[slot.node] = NoVerdict(f"on {slot.node_name}: {reason}.")
