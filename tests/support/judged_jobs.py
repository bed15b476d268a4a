"""Stores jobs of made-up results and judges them as the dispatcher does, for tests of alerts."""

import itertools
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import pytest

from warpwatch.model.api.alert import Alert
from warpwatch.model.batch import DeviceInfo
from warpwatch.model.benchmark_info import Axis, BenchmarkInfo
from warpwatch.model.json_values import distinct_values
from warpwatch.model.result import Metric, Result
from warpwatch.repository.git import Commit
from warpwatch.specs.provenance import Provenance, off_branch
from warpwatch_orchestrator.app.alerts.measured.confirmation import Confirmation
from warpwatch_orchestrator.app.alerts.measured.finish_job import finish_job
from warpwatch_orchestrator.app.alerts.measured.screen_job import screen_at_once
from warpwatch_orchestrator.app.alerts.periodic_checks import run_periodic_checks
from warpwatch_orchestrator.app.alerts.triage import triage
from warpwatch_orchestrator.app.jobs.stored_plan import pin_source
from warpwatch_orchestrator.app.summaries.series import list_series
from warpwatch_orchestrator.model.claims import CellClaim, Delivery
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.spec.alert_requests import TriageRequest
from warpwatch_orchestrator.spec.matrix import Matrix
from warpwatch_orchestrator.spec.request import Flags, assemble
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.store.alerts.alert_queries import (
    AlertFilter,
    list_alerts,
    read_alert,
    read_alert_changes,
)
from warpwatch_orchestrator.store.jobs import plans
from warpwatch_orchestrator.store.jobs.job_queries import read_job_with_spec
from warpwatch_orchestrator.store.jobs.queue import JobQueue
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.service import outbox
from warpwatch_orchestrator.store.sql.pages import PageRequest

on_both_databases = pytest.mark.usefixtures("database")

MODEL = "NVIDIA H100"
MACHINE = {"gpu": MODEL, "driver": "580.1", "python": "3.12.3"}
ENVIRONMENT = MACHINE | {"torch": "2.11.0", "variables": {}}
CALIBRATION = {"compute": 1e-3, "memory": 1e-3, "host": 1e-3}
BROKEN = Result("error", "RuntimeError: no engine", environment=ENVIRONMENT)
# Digests are queued for this destination, but never sent.
TARGETS = [Destination(1, "json", None, "json://127.0.0.1/unsent")]

_CARDS = ("GPU-0", "GPU-1")
_FIRST_COMMIT = datetime(2026, 1, 1, tzinfo=UTC)


def took(gpu, wall=None, metrics=None, **fields):
    """Returns an `ok` result with this `gpu_time` and `wall_time`, in microseconds."""
    times = {"gpu_time": gpu, "wall_time": wall or gpu + 10}
    measured = {name: Metric(time * 1e-6, "s") for name, time in times.items()}
    usual = {"timer": "cupti", "calibration": CALIBRATION, "environment": ENVIRONMENT}
    return Result("ok", metrics=measured | (metrics or {}), **usual | fields)


class Modes:
    """A cell's microseconds in each mode."""

    def __init__(self, **times):
        self._times = times

    def __getitem__(self, mode):
        return took(self._times[mode])


def micros(time):
    return pytest.approx(time * 1e-6, rel=1e-3)


def sha(commit):
    return f"{commit:02}" * 20


@dataclass(frozen=True)
class Night:
    job: int
    verdict: str | None
    alerts: list[Alert]
    """The alerts that the job raised or confirmed."""
    ended: list[Alert]
    reruns: int

    @property
    def kinds(self):
        return [alert.kind for alert in self.alerts]

    @property
    def alert(self):
        (only,) = self.alerts
        return only


class Nights:
    """Runs and judges jobs.

    Cells are given as `{"conv dtype=bf16": 100}`, each with its microseconds or its result.
    A single time or result means one cell, of the benchmark "mm".
    """

    def __init__(self, database):
        self.database, self._last_commit, self._tracked = database, 0, []

    def run(self, cells, **options):
        """Stores a job, re-runs its suspects and judges it. Returns a `Night`."""
        ledger, evidence, reruns = self.rerun(cells, **options)
        finish_job(self.database, evidence, TARGETS)
        ledger.end_if_over()
        news = read_alert_changes(self.database, ledger.id)
        verdict = read_job_with_spec(self.database, ledger.id).verdict
        return Night(ledger.id, verdict, news.alerts, news.ended_alerts, reruns)

    def rerun(self, cells, *, again=None, elsewhere=None, confirm=True, card=_CARDS[0], **options):
        """Stores a job and re-runs its suspects. Returns its queue, evidence and count of re-runs.

        Re-runs repeat the values in `cells`, except those in `again`, which may be a list with an
        entry for each round. `elsewhere` adds a second GPU, and gives the values that differ on it.
        """
        ledger = self.measure(cells, card=card, **options)
        rounds = iter(again) if isinstance(again, list) else itertools.repeat(again)
        evidence, reruns = Confirmation(self.database, screen_at_once(self.database, ledger.id)), 0
        while confirm and (wanted := evidence.wanted()):
            here = _by_name(cells) | _by_name(next(rounds))
            there = (next(c for c in _CARDS if c != card), here | _by_name(elsewhere))
            claims = ledger.cells_at(cell.position for cell in wanted)
            deliveries = []
            for cell in wanted:
                worker, results = there if cell.elsewhere and elsewhere else (card, here)
                claim = {cell.position: CellClaim(claims[cell.position])}
                deliveries.append(_delivery(claim, results, worker, options.get("environment")))
            ledger.accept(deliveries, reruns=True)
            evidence.catch_up(lambda _: elsewhere is not None)
            reruns += len(wanted)
        return ledger, evidence, reruns

    def quiet(self, *nights, **options):
        """Runs each job, and asserts that none raises or ends an alert. Returns the last."""
        for cells in nights:
            night = self.run(cells, **options)
            assert (night.alerts, night.ended) == ([], [])
        return night

    def measure(
        self,
        cells,
        *,
        card=_CARDS[0],
        environment=None,
        commit=None,
        branch="main",
        project=None,
        modes=("eager",),
        renamed=None,
        source="aa",
        queued=None,
        base="latest",
        env=None,
    ):
        """Stores a job without judging it. `commit` is a number, by default the next one.

        `base` is a branch's merge base: a commit number, None if it is unknown, or "latest" for the
        latest earlier tracked commit. `env` has the variables of the default variant.
        """
        results, commit = _by_name(cells), commit or self._last_commit + 1
        self._last_commit = max(commit, self._last_commit)
        if branch == "main":
            self._tracked.append(commit)
            base = None
        elif base == "latest":
            base = max((number for number in self._tracked if number < commit), default=None)
        reason = off_branch(branch, ["main"])
        provenance = Provenance(_commit(commit), branch, False, reason, base and _commit(base))
        request = assemble(["builtin:smoke"], Flags(project=project))
        if env:
            spec = request.spec.model_dump(exclude_defaults=True)
            spec["variants"] = {"default": {"env": env}}
            request = replace(request, spec=Spec.model_validate(spec))
        matrix = Matrix(request, list(_listings(results, modes, renamed or {}, source)))
        if queued:
            plans.begin_planning(self.database, queued)
            pin_source(self.database, queued, provenance)
            list(plans.enqueue(self.database, queued, matrix, [MODEL], None))
            ledger = JobQueue(self.database, queued)
        else:
            ledger = plans.create_job(self.database, request.spec, matrix, [MODEL], provenance)
        claims = ledger.claim(DeviceInfo(MODEL, card, is_gpu=True), 1000)
        ledger.accept([_delivery(claims, results, card, environment)])
        return ledger

    def pass_time(self, now=None):
        run_periodic_checks(self.database, TARGETS, now or datetime.now(UTC))

    def triage(self, alert, state, by="ada", note=None, until=None):
        request = TriageRequest(state=state, note=note, until=until and until.isoformat())
        triage(self.database, alert.id, request, by)

    def reread(self, alert):
        return read_alert(self.database, alert.id)

    def alerts(self):
        """Returns the tracked alerts, oldest first."""
        return list_alerts(self.database, AlertFilter(), PageRequest())[0][::-1]

    def series(self, benchmark="mm", metric="gpu_time"):
        (only,), _ = list_series(
            self.database, CellFilter(benchmark=benchmark), metric, PageRequest()
        )
        return only

    def digests(self):
        """Returns the titles of the queued digests, oldest first."""
        return [entry.title for entry in reversed(outbox.list_entries(self.database, 0))]


def _commit(number):
    return Commit(sha(number), _FIRST_COMMIT + timedelta(hours=number), number)


def _by_name(cells):
    named = cells if isinstance(cells, dict) else {} if cells is None else {"mm": cells}
    return {name: v if isinstance(v, Result | Modes) else took(v) for name, v in named.items()}


def _listings(names, modes, renamed, source):
    shapes = {}
    for benchmark, *params in map(str.split, names):
        shapes.setdefault(benchmark, []).append(dict(param.split("=") for param in params))
    for name, rows in shapes.items():
        axes = {axis: Axis(distinct_values(row[axis] for row in rows)) for axis in rows[0]}
        formers = renamed.get(name, [])
        yield BenchmarkInfo(
            name, "builtin:smoke", "", source, axes, list(modes), renamed_from=formers
        )


def _delivery(claims, results, card, environment):
    found = {}
    for position, claim in claims.items():
        params = (f"{axis}={value}" for axis, value in claim.cell.params.items())
        name = " ".join([claim.cell.benchmark, *params])
        result = results[name]
        result = result[claim.cell.mode] if isinstance(result, Modes) else result
        facts = result.environment and result.environment | (environment or {})
        found[position] = replace(result, environment=facts)
    return Delivery(found, DeviceInfo(MODEL, card, is_gpu=True), MACHINE)
