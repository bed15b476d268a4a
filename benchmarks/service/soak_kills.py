"""Chooses the soak's kills, and decides when the service has recovered from each."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import psutil
from soak_cluster import Victim
from soak_jobs import Measurement, now

# The kinds that stop the whole cluster take the longest to recover from, so there are fewer.
PERCENT_BY_KIND = {
    "runner": 42,
    "actor": 34,
    "node": 8,
    "head": 4,
    "dispatcher": 4,
    "server": 4,
    "PostgreSQL": 4,
}
_QUICK_KINDS = ("runner", "actor")
_BURST_SIZES = (4, 8)
# On one node. After each failed start of a worker, the dispatcher waits twice as long.
_MAX_QUICK_KILLS_IN_A_ROW = 2
# For this many kills, each kind gets one that is not in a burst, to measure its own recovery time.
_KILLS_PER_SINGLE_KILL = 200


@dataclass
class Kill:
    kind: str
    victim: Victim
    at: float
    seconds_to_recover: float | None = None
    is_alone: bool = True
    """False if another kill that affects the same node came before either had recovered."""

    def __str__(self) -> str:
        details = ", ".join(filter(None, (self.victim.node, self.victim.part)))
        return f"{self.kind} ({details})" if details else self.kind

    def affects(self, node: str | None) -> bool:
        return node is None or self.victim.node in (None, node)

    def is_recovered_by(self, measurement: Measurement) -> bool:
        """True if a stored result shows that what the kill interrupted is working again.

        A cell may still begin, and be stored, while the old processes are shutting down. So its
        runner must be new too. Only PostgreSQL can be replaced without replacing the runners.
        """
        began = measurement.cell_began if self.kind == "PostgreSQL" else measurement.runner_began
        return self.affects(measurement.node) and began > self.at


def plan_bursts(count: int, kinds: Sequence[str], rng: random.Random) -> list[list[str]]:
    """Returns `count` kinds in fixed proportions, split into bursts, in random order.

    The slow kinds share their bursts, so that one long recovery serves several kills.
    """
    shares = [kind for kind in kinds for _ in range(PERCENT_BY_KIND[kind])]
    left = [shares[int((number + 0.5) * len(shares) / count)] for number in range(count)]
    bursts = []
    for kind in kinds:
        for _ in range(min(count // _KILLS_PER_SINGLE_KILL, left.count(kind))):
            left.remove(kind)
            bursts.append([kind])
    rng.shuffle(left)
    quick = (kind for kind in left if kind in _QUICK_KINDS)
    slow = (kind for kind in left if kind not in _QUICK_KINDS)
    while burst := list(islice(slow, rng.randint(*_BURST_SIZES))):
        burst += islice(quick, _MAX_QUICK_KILLS_IN_A_ROW)
        bursts.append(rng.sample(burst, len(burst)))
    while burst := list(islice(quick, rng.randint(*_BURST_SIZES))):
        bursts.append(burst)
    rng.shuffle(bursts)
    return bursts


class KillLog:
    def __init__(self) -> None:
        self.kills: list[Kill] = []
        self.unrecovered: list[Kill] = []

    def may_kill(self, kind: str, victim: Victim) -> bool:
        """False for a runner or an actor if its node must first recover from several such kills."""
        on_its_node = [kill.kind for kill in self.unrecovered if kill.victim.node == victim.node]
        in_a_row = sum(earlier in _QUICK_KINDS for earlier in on_its_node)
        return kind not in _QUICK_KINDS or in_a_row < _MAX_QUICK_KILLS_IN_A_ROW

    def kill(self, kind: str, victim: Victim) -> bool:
        """Sends SIGKILL. Returns False if the process has already gone."""
        try:
            victim.process.kill()
        except psutil.NoSuchProcess:
            return False
        kill = Kill(kind, victim, now())
        for other in self.unrecovered:
            if other.affects(victim.node):
                other.is_alone = kill.is_alone = False
        self.kills.append(kill)
        self.unrecovered.append(kill)
        return True

    def note_recoveries(self, measurements: Sequence[Measurement]) -> None:
        for kill in self.unrecovered:
            if any(map(kill.is_recovered_by, measurements)):
                kill.seconds_to_recover = now() - kill.at
        self.unrecovered = [kill for kill in self.unrecovered if kill.seconds_to_recover is None]
