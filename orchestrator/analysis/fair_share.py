"""The order in which jobs get the workers of one device model.

1. A higher priority goes first. But a priority with an overdue job gets a quarter of the workers'
   time, in turns, so that it cannot be starved.
2. Within a priority, the project that holds the fewest workers goes first, and then the one that
   has had the least time.
3. Within a project, the same rule applies to lanes. A job that is measuring in rounds has a lane of
   its own. The other jobs share one lane.
4. Within a lane, the oldest job goes first.

`Shares` has the time that each project and lane has had. `advanced` updates it, and `Ranking`
compares jobs by it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

OVERDUE_AFTER = timedelta(minutes=30)
"""A job is overdue when this time has passed since it was submitted."""
OVERDUE_SHARE = 0.25
# A project, lane or priority must be this far behind before it interrupts a batch. A switch costs
# a fork and a CUDA start, about a second.
_LAG_SECONDS = 20
# A new project or lane starts at most this far behind those that are competing already.
_HEAD_START_SECONDS = 30
# Limits how long anything waits to make up for one very long cell.
_MAX_DEBT_SECONDS = 1800
# Cells that only one worker can run wait this long for it, while their project uses other workers.
_STRANDED_SECONDS = 60

Account = tuple[int, ...]
"""A priority, which may be followed by a project, and that by a lane."""


@dataclass(frozen=True)
class QueueEntry:
    """What decides a job's place in the queue."""

    id: int
    priority: int = 0
    project: int = 0
    is_in_rounds: bool = False
    is_overdue: bool = False

    @property
    def lane(self) -> Account:
        return (self.priority, self.project, self.id if self.is_in_rounds else 0)

    @property
    def accounts(self) -> tuple[Account, Account]:
        """The accounts of its project and of its lane."""
        return (self.priority, self.project), self.lane


@dataclass(frozen=True)
class Shares:
    """How the workers of one device model have been shared. All values are in seconds."""

    used: Mapping[Account, float] = field(default_factory=dict)
    """Only the differences between a priority's projects, or a project's lanes, have a meaning."""
    owed: Mapping[int, float] = field(default_factory=dict)
    """For each priority with an overdue job, how far it is behind its share."""
    on_turn: frozenset[int] = frozenset()
    """The priorities that go first until they are owed nothing."""
    waited: Mapping[int, float] = field(default_factory=dict)
    """How long each job has had no worker while its project, or its priority's turn, had one."""


def advanced(
    shares: Shares, running: Sequence[QueueEntry], waiting: Collection[QueueEntry], seconds: float
) -> Shares:
    """Returns the shares after `seconds`. `running` has an entry for each busy worker."""
    overdue = {entry.priority for entry in (*running, *waiting) if entry.is_overdue}
    # A job is absent while it is planned or built. What it was owed must last that long.
    fading = OVERDUE_SHARE * seconds
    owed = {p: s - math.copysign(fading, s) for p, s in shares.owed.items() if abs(s) > fading}
    for priority in overdue:
        owed[priority] = _owed(priority, shares.owed.get(priority, 0), running, waiting, seconds)
    on_turn = frozenset(
        p for p in overdue if owed[p] > (0 if p in shares.on_turn else _LAG_SECONDS)
    )
    waited = _waited(shares, running, waiting, seconds)
    return Shares(_used(shares.used, running, waiting, seconds), owed, on_turn, waited)


def _used(
    before: Mapping[Account, float],
    running: Sequence[QueueEntry],
    waiting: Collection[QueueEntry],
    seconds: float,
) -> dict[Account, float]:
    """Charges the running accounts. Time in which an account had no work is not made up later."""
    used = defaultdict(float, before)
    for account in _accounts(running):
        used[account] += seconds
    least: dict[Account, float] = {}  # Of the competing accounts, by their parent.
    for account in _accounts([*running, *waiting]):
        least[account[:-1]] = min(used[account], least.get(account[:-1], math.inf))
    shifted = {
        account: min(amount - max(least[account[:-1]] - _HEAD_START_SECONDS, 0), _MAX_DEBT_SECONDS)
        for account, amount in used.items()
        if account[:-1] in least
    }
    return {account: amount for account, amount in shifted.items() if amount > 0}


def _owed(
    priority: int,
    before: float,
    running: Sequence[QueueEntry],
    waiting: Collection[QueueEntry],
    seconds: float,
) -> float:
    due = OVERDUE_SHARE * sum(entry.priority >= priority for entry in running)
    held = sum(entry.priority == priority for entry in running)
    # Time that no more urgent job was waiting for need not be paid back.
    is_wanted = any(entry.priority > priority for entry in waiting)
    floor = -_MAX_DEBT_SECONDS if is_wanted else min(before, 0)
    return min(max(before + (due - held) * seconds, floor), _MAX_DEBT_SECONDS)


def _waited(
    shares: Shares, running: Sequence[QueueEntry], waiting: Collection[QueueEntry], seconds: float
) -> dict[int, float]:
    jobs, projects = {entry.id for entry in running}, set(_accounts(running))
    turns = {entry.priority for entry in running} & shares.on_turn
    return {
        entry.id: shares.waited.get(entry.id, 0)
        + (seconds if entry.accounts[0] in projects or entry.priority in turns else 0)
        for entry in waiting
        if entry.id not in jobs
    }


def _accounts(entries: Iterable[QueueEntry]) -> list[Account]:
    return [account for entry in entries for account in entry.accounts]


class Occupancy:
    """What each worker of one device model runs, and how many workers each account holds."""

    def __init__(self, running: Mapping[str, QueueEntry | None]) -> None:
        """`running` has every worker, by name."""
        self.running: dict[str, QueueEntry | None] = dict.fromkeys(running)
        self._counts: Counter[Account] = Counter()
        for worker, entry in running.items():
            self.give(worker, entry)

    def give(self, worker: str, entry: QueueEntry | None) -> None:
        self._counts.subtract(_charged(self.running[worker]))
        self._counts.update(_charged(entry))
        self.running[worker] = entry

    def count(self, account: Account, without: str | None) -> int:
        """Counts the account's workers, other than the worker `without`."""
        own = _charged(self.running[without]) if without else ()
        return self._counts[account] - (account in own)


def _charged(entry: QueueEntry | None) -> tuple[Account, ...]:
    return ((entry.priority,), *entry.accounts) if entry else ()


class Ranking:
    """Compares jobs for one worker. A smaller key goes first."""

    def __init__(
        self, shares: Shares, occupancy: Occupancy, worker: str | None, held: Collection[int] = ()
    ) -> None:
        """`held` are the jobs that have cells which only this worker can run."""
        self._shares, self._occupancy, self._worker, self._held = shares, occupancy, worker, held
        self._workers = len(occupancy.running)

    def key(self, entry: QueueEntry) -> tuple[tuple[float, ...], ...]:
        """Equal for the jobs of one lane, among which the caller puts the oldest first."""
        return (self.level(entry), *map(self._standing, entry.accounts))

    def level(self, entry: QueueEntry) -> tuple[bool, int, bool]:
        """The part of the key that does not depend on the shares of projects and lanes."""
        is_stranded = self._is_stranded(entry)
        is_its_turn = entry.priority in self._shares.on_turn and (
            is_stranded or self._standing((entry.priority,))[0] < self._workers * OVERDUE_SHARE
        )
        return not is_its_turn, -entry.priority, not is_stranded

    def displaces(self, entry: QueueEntry, running: QueueEntry) -> bool:
        """True if `entry` is so far ahead of `running` that a switch is worth its cost."""
        if self.level(entry) != self.level(running):
            return self.level(entry) < self.level(running)
        for own, other in zip(entry.accounts, running.accounts, strict=True):
            if own != other:
                workers, used = self._standing(own)
                return (workers, used + _LAG_SECONDS) < self._standing(other)
        return False

    def _standing(self, account: Account) -> tuple[int, float]:
        return self._occupancy.count(account, self._worker), self._shares.used.get(account, 0)

    def _is_stranded(self, entry: QueueEntry) -> bool:
        """True if the job needs this worker, and ranks low because its share is used on others."""
        has_waited = self._shares.waited.get(entry.id, 0) > _STRANDED_SECONDS
        return has_waited and entry.id in self._held and self._workers > 1
