"""Chooses which of a job's waiting cells a device gets, without visiting the other cells."""

import heapq
from collections import defaultdict
from collections.abc import Iterable


class WaitingGroups:
    """The waiting cells of one device model, by group. A group is named by its first position."""

    def __init__(self) -> None:
        self.cell_count = 0
        self._positions: dict[int, list[int]] = {}
        # These heaps may still hold groups that were taken. Such a group is skipped when it is met.
        self._by_last_device: dict[str | None, list[int]] = defaultdict(list)
        self._last_first: list[int] = []
        """Every group, negated."""

    def add(self, cells: Iterable[tuple[int, int, str | None]]) -> None:
        """Adds cells, each as its position, its group, and the device that ran it last."""
        for position, group, last_device in cells:
            if group not in self._positions:
                self._positions[group] = []
                heapq.heappush(self._last_first, -group)
            self._positions[group].append(position)
            heapq.heappush(self._by_last_device[last_device], group)
            self.cell_count += 1

    def any_position(self) -> int | None:
        """The position of one of the cells, or None if there is none."""
        while self._last_first and -self._last_first[0] not in self._positions:
            heapq.heappop(self._last_first)
        return self._positions[-self._last_first[0]][0] if self._last_first else None

    def take(self, device_id: str, count: int) -> list[int]:
        """Removes whole groups until they have `count` cells, and returns the cells' positions.

        The device gets the groups that it ran last, and then those that no device has run. After
        that it gets other devices' groups from the end, which those devices would reach last.
        """
        taken: list[int] = []
        own, new = self._by_last_device[device_id], self._by_last_device[None]
        for heap in (own, new, self._last_first):
            while heap and len(taken) < count:
                taken += self._positions.pop(abs(heapq.heappop(heap)), ())
        self.cell_count -= len(taken)
        return sorted(taken)
