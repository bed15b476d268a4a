"""Kills random processes of a cluster with SIGKILL during jobs, and checks that nothing is lost.

    python benchmarks/service/soak.py [--kills 1000] [--seed 0] [--kinds KIND ...] [--keep FOLDER]

The kills come in bursts, so many of them land while the service is still recovering. The next burst
begins when new results show that it has recovered from them all. The seed fixes the kinds and their
bursts, but not the timing of the processes. Ctrl-C ends the kills early, and the checks still run.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import soak_checks
import soak_report
from soak_cluster import NODES, Cluster
from soak_jobs import Workload, now
from soak_kills import PERCENT_BY_KIND, KillLog, plan_bursts
from sqlalchemy import Engine
from supervised_processes import GIVE_UP_SECONDS, as_init_process, wait_for

from warpwatch.runner.process_cleanup import kill_descendants
from warpwatch_orchestrator.runtime.interrupts import Interrupts
from warpwatch_orchestrator.store.sql.database import open_database

_STEP_SECONDS = 0.2
_UNDRAIN_SECONDS = 1.0
_MAX_SECONDS_BETWEEN_KILLS = 0.6
_MAX_SECONDS_BETWEEN_BURSTS = 1.0
# Without this, the kills could keep the jobs from ever ending.
_MIN_RESULTS_PER_KILL = 3


class Stalled(Exception):
    """The service did not do what the soak was waiting for."""


class Soak:
    def __init__(self, cluster: Cluster, database: Engine, rng: random.Random) -> None:
        self._cluster, self._rng = cluster, rng
        self.workload, self.log = Workload(cluster.client, database), KillLog()
        self.began, self._undrained_at = now(), 0.0
        self._is_submitting = False

    def run(self, bursts: Sequence[list[str]], stopped: Callable[[], bool]) -> None:
        """Runs one job as a baseline, then the bursts, and then the jobs that are left."""
        self.workload.set_threshold()
        self.workload.fill_queue()
        self._finish_jobs()
        self._is_submitting = True
        for burst in bursts:
            self._pause(_MAX_SECONDS_BETWEEN_BURSTS)
            if stopped():
                break
            self._run_burst(burst)
        self._is_submitting = False
        self._finish_jobs()

    def _run_burst(self, kinds: list[str]) -> None:
        first, left = len(self.log.kills), list(kinds)
        results_before = len(self.workload.result_ids)
        while left:
            self._wait_until(lambda: self._kill_one_of(left), f"a {left[0]} to kill")
            self._pause(_MAX_SECONDS_BETWEEN_KILLS)
        self._wait_until(lambda: not self.log.unrecovered, "a recovery")
        wanted = results_before + _MIN_RESULTS_PER_KILL * len(kinds)
        self._wait_until(lambda: len(self.workload.result_ids) >= wanted, "more results")
        soak_report.print_progress(self.log.kills, first, self.workload)

    def _kill_one_of(self, kinds: list[str]) -> bool:
        """Kills a process of the first kind that has one, and removes that kind from the list."""
        for kind in kinds:
            victims = [v for v in self._cluster.victims(kind) if self.log.may_kill(kind, v)]
            if victims and self.log.kill(kind, self._rng.choice(victims)):
                kinds.remove(kind)
                return True
        return False

    def _finish_jobs(self) -> None:
        def are_finished() -> bool:
            return not self.workload.has_unanswered_request and self.workload.active_jobs() == 0

        self._wait_until(are_finished, "the jobs to end")

    def _pause(self, max_seconds: float) -> None:
        end = now() + self._rng.uniform(0, max_seconds)
        while (seconds := end - now()) > 0:
            self._step(min(seconds, _STEP_SECONDS))

    def _wait_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = now() + GIVE_UP_SECONDS
        while not condition():
            if now() > deadline:
                raise Stalled(f"waited for {what} for {GIVE_UP_SECONDS} s")
            self._step(_STEP_SECONDS)

    def _step(self, seconds: float) -> None:
        time.sleep(seconds)
        self._cluster.restart_ended_services()
        self.log.note_recoveries(self.workload.new_measurements())
        if self._is_submitting or self.workload.has_unanswered_request:
            self.workload.fill_queue()
        if now() - self._undrained_at > _UNDRAIN_SECONDS:
            self.workload.undrain_workers()
            self._undrained_at = now()


def soak_and_check(folder: Path, bursts: Sequence[list[str]], rng: random.Random) -> bool:
    """Returns True if the service never stalled, and every check passed."""
    stopped = Interrupts().listen()
    cluster, has_stalled = Cluster(folder), False
    wait_for(lambda: cluster.ready_workers() == len(NODES))
    with open_database(cluster.database_url) as database:
        soak_checks.record_writes(database)
        soak = Soak(cluster, database, rng)
        try:
            soak.run(bursts, stopped)
        except Stalled as error:
            has_stalled = True
            unrecovered = ", ".join(map(str, soak.log.unrecovered)) or "none"
            print(f"FAILED: {error}. Not recovered from: {unrecovered}.")
        soak_report.print_kills(soak.log.kills, now() - soak.began)
        soak_report.print_counts(database, soak.workload)
        outcomes = soak_checks.check_store(database, soak.workload)
    outcomes.append(soak_checks.check_processes(cluster.stop()))
    kill_descendants()  # It also reaps them, which adds their CPU time to this process's.
    print(f"All processes together used {sum(os.times()[:4]):,.0f} s of CPU time.")
    soak_report.print_outcomes(outcomes)
    return not has_stalled and all(o.finds_planted_fault and not o.violations for o in outcomes)


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=PERCENT_BY_KIND, default=[*PERCENT_BY_KIND])
    parser.add_argument("--keep", type=Path, help="a new folder to keep the logs and the data in")
    arguments = parser.parse_args()
    if arguments.kills < 1:
        parser.error("--kills must be at least 1.")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"--keep: {arguments.keep} already exists.")
    rng = random.Random(arguments.seed)
    bursts = plan_bursts(arguments.kills, arguments.kinds, rng)
    with ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)  # Under root, PostgreSQL runs as another user.
        stack.enter_context(as_init_process())
        passed = soak_and_check(folder.absolute(), bursts, rng)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
