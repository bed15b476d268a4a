"""Chooses the soak's kills, and decides when the service has recovered from each."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import psutil
from soak_cluster import Victim
from soak_jobs import Measurement, now

# The kinds that stop the whole cluster take the longest to recover from, so there are fewer.
PERCENT_BY_KIND = {
    "runner": 38,
    "actor": 32,
    "node": 10,
    "head": 5,
    "dispatcher": 5,
    "server": 5,
    "PostgreSQL": 5,
}
_MAX_BURST = 8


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
    """Returns `count` kinds in random order and fixed proportions, split into bursts."""
    total = sum(PERCENT_BY_KIND[kind] for kind in kinds)
    shares = [kind for kind in kinds for _ in range(PERCENT_BY_KIND[kind])]
    left = [shares[int((number + 0.5) * total / count)] for number in range(count)]
    rng.shuffle(left)
    bursts = []
    while left:
        size = rng.randint(1, _MAX_BURST)
        bursts.append(left[:size])
        del left[:size]
    return bursts


class KillLog:
    def __init__(self) -> None:
        self.kills: list[Kill] = []
        self.unrecovered: list[Kill] = []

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
