"""Getting one job's code ready on each node that will run it."""

import time
from collections import Counter
from collections.abc import Sequence

from warpwatch.errors import BadInput, NoVerdict
from warpwatch_workers.fleet import Call, Fleet, Lost, Seat
from warpwatch_workers.sources.workspaces import Code, Workspace, Workspaces, prepare

_MOST_LOSSES = 3
_SECONDS_AFTER_A_LOSS = 5


class Supplies:
    def __init__(self, fleet: Fleet, code: Code, pythons: Sequence[str | None]) -> None:
        self._fleet, self._code, self._pythons = fleet, code, list(pythons)
        self._calls: dict[str, Call[Workspaces]] = {}
        self._ready: dict[str, Workspaces] = {}
        self._losses: Counter[str] = Counter()
        self._not_before: dict[str, float] = {}
        self.failures: dict[str, BadInput | NoVerdict] = {}
        """By node. Such a node takes none of the job's cells; others still may."""

    def on(self, seat: Seat, at_most: int = 1) -> Workspaces | None:
        """None until they are ready. Asking begins the work, unless `at_most` nodes are at it."""
        node = seat.node
        if self._code is None and self._pythons == [None]:
            return {None: Workspace(None, None)}
        if node in self._calls:
            self._collect(seat)
        elif (
            self._is_due(node) and sum(not call.check() for call in self._calls.values()) < at_most
        ):
            self._calls[node] = self._fleet.on_node(node, prepare, self._code, self._pythons)
        return self._ready.get(node)

    def cancel(self) -> None:
        while self._calls:
            self._calls.popitem()[1].cancel()

    def _is_due(self, node: str) -> bool:
        is_settled = node in self._ready or node in self.failures
        return not is_settled and time.monotonic() >= self._not_before.get(node, 0)

    def _collect(self, seat: Seat) -> None:
        node = seat.node
        if not self._calls[node].check():
            return
        try:
            self._ready[node] = self._calls.pop(node).result()
        except (BadInput, NoVerdict) as error:
            self.failures[node] = type(error)(f"on {seat.node_name}: {error}")
        except Lost:
            self._losses[node] += 1
            self._not_before[node] = time.monotonic() + _SECONDS_AFTER_A_LOSS
            if self._losses[node] >= _MOST_LOSSES:
                reason = "the process that fetched and built the code died each time"
                self.failures[node] = NoVerdict(f"on {seat.node_name}: {reason}.")
