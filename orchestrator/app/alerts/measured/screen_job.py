"""The first step in judging a measured job: compare each of its results with its history.

The suspects that this finds are re-run (`confirmation`), and `finish_job` then raises the alerts.
"""

from collections import Counter
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field, replace
from statistics import median
from typing import cast

from sqlalchemy import Connection, Engine

from warpwatch_orchestrator.analysis.detection import drift, recovery
from warpwatch_orchestrator.analysis.detection.baseline import Baseline
from warpwatch_orchestrator.analysis.detection.confirmation import SuspectedChange
from warpwatch_orchestrator.analysis.detection.rerun_tracker import Suspect
from warpwatch_orchestrator.app.alerts.baselines import read_baselines_of_job
from warpwatch_orchestrator.app.alerts.retirement import restore_returned
from warpwatch_orchestrator.model.alerts import Finding, ReportedChange
from warpwatch_orchestrator.model.history import CellRun, Pin, Value, place_of
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.store.alerts import judged_cells
from warpwatch_orchestrator.store.alerts.reported_changes import (
    cells_reported_failing,
    live_changes,
)
from warpwatch_orchestrator.store.corrections.exclusions import count_corrections
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.projects.thresholds import read_thresholds
from warpwatch_orchestrator.store.series import marks
from warpwatch_orchestrator.store.series.baselines import read_values
from warpwatch_orchestrator.store.sql.database import write_transaction

# A cell is silent once it is missing from this many jobs. A schedule's cells are meant to stay the
# same, but a file that is run by hand may be in the middle of an edit.
_MISSES_OF_A_SCHEDULE, _MISSES_OF_A_SPEC = 1, 3
# The usual calibration times are the medians of this many of the baseline's latest runs.
_CALIBRATION_RUNS = 5


@dataclass
class Screening:
    """What screening found in one job."""

    job: JobRecord
    corrections: int
    """The project's count of corrections when screening began."""
    has_baseline: bool = False
    """True if any of the job's results had a history to be compared with."""
    cells_by_worker: Counter[str | None] = field(default_factory=Counter)
    """How many cells each worker measured successfully."""
    suspects: list[Suspect] = field(default_factory=list)
    drifts_and_silences: list[Finding] = field(default_factory=list)
    """These findings need no re-runs."""
    back_to_usual: list[Value] = field(default_factory=list)
    """The values that are as usual, in series whose previous values are pending."""
    recovered: list[ReportedChange] = field(default_factory=list)


def screen(database: Engine, job_id: int) -> Generator[None, None, Screening]:
    """Screens a job, and stores the first pin of each series that has enough values for one.

    It yields after each batch of cells, so that a large job does not block the dispatcher.
    """
    restore_returned(database, [job_id])
    with database.connect() as connection:
        screener = _Screener(connection, read_job_record(connection, job_id))
    for runs in judged_cells.runs_of_job(database, screener.screening.job):
        with database.connect() as connection:
            screener.find_failures(connection, runs)
            pins = screener.screen_values(connection, runs)
        if pins:
            with write_transaction(database) as connection:
                marks.add_pins(connection, pins)
        yield
    with database.connect() as connection:
        screener.find_silent_cells(connection)
    return screener.screening


def screen_at_once(database: Engine, job_id: int) -> Screening:
    """Runs `screen` to its end."""
    steps = screen(database, job_id)
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return cast(Screening, end.value)


class _Screener:
    """Adds to `screening`, one batch of runs at a time. `runs` are by position in the job."""

    def __init__(self, connection: Connection, job: JobRecord) -> None:
        self.screening = Screening(job, count_corrections(connection, job.project_id))
        self._job, self._place = job, place_of(job)
        self._is_tracked = job.purpose == "tracked"
        self._thresholds = read_thresholds(connection, job.project)
        self._live = live_changes(connection, job.project_id) if self._is_tracked else {}
        self._present: set[int] = set()
        self._broken: set[int] = set()
        self._python_versions: dict[int, str | None] = {}

    def find_failures(self, connection: Connection, runs: Mapping[int, CellRun]) -> None:
        """Adds a suspect for each failure of a cell that worked before, unless it is reported."""
        self._present |= {r.history_cell for r in runs.values() if r.status == "ok" or r.is_broken}
        broken = {position: run for position, run in runs.items() if run.is_broken}
        self._broken |= {run.cell for run in broken.values()}
        if not broken:
            return
        cells = {run.history_cell for run in broken.values()}
        before = self._place if self._is_tracked else None
        good = judged_cells.last_good_results(connection, cells, before)
        reported = cells_reported_failing(connection, good.values())
        self.screening.has_baseline |= bool(good)
        self.screening.suspects += [
            Suspect(position, run, good[run.history_cell])
            for position, run in broken.items()
            if run.history_cell in good and run.history_cell not in reported
        ]

    def screen_values(self, connection: Connection, runs: Mapping[int, CellRun]) -> list[Pin]:
        """Judges the successful runs' values. Returns the first pins that should be stored."""
        positions = {run.result: position for position, run in runs.items() if run.status == "ok"}
        for position in positions.values():  # A cell that ran is not failing or silent any more.
            self.screening.recovered += self._undoable(runs[position], None)
            self.screening.cells_by_worker[runs[position].worker] += 1
        values = read_values(connection, positions)
        baselines = read_baselines_of_job(connection, self._job, values, self._thresholds)
        pins = marks.read_pins(connection, {v.series for v in values}) if self._is_tracked else {}
        first_pins = []
        for value, baseline in zip(values, baselines, strict=True):
            if baseline is None:
                continue
            self.screening.has_baseline = True
            position = positions[value.result]
            run = runs[position]
            live = self._undoable(run, value)
            befores = (c.levels[0] for c in live if c.watched_as == "regression" and c.confirmed)
            if change := recovery.suspected_change(baseline, value.value, befores):
                self.screening.suspects.append(
                    self._suspect(connection, position, run, value, change)
                )
            elif self._is_tracked:
                if baseline.pending:
                    self.screening.back_to_usual.append(value)
                self.screening.recovered += [c for c in live if _is_over(c, baseline, value.value)]
                if pin := pins.get(value.series_key):
                    self._check_drift(run, value, baseline, live, pin)
                elif (level := drift.present_level(baseline, value.value)) is not None:
                    first_pins.append(Pin(value.series, value.method, level, value.result))
        return first_pins

    def find_silent_cells(self, connection: Connection) -> None:
        """Adds a finding for each cell that an earlier job of the same schedule or spec had."""
        job = self._job
        if not self._is_tracked or job.cells_done != job.cells or job.imported:
            return
        misses = _MISSES_OF_A_SCHEDULE if job.schedule else _MISSES_OF_A_SPEC
        if earlier := judged_cells.earlier_job(connection, job, misses):
            gone = judged_cells.cells_missing_since(
                connection, earlier, self._present, self._broken
            )
            silent = (Finding("silence", cell, None, last) for cell, last in gone.items())
            self.screening.drifts_and_silences += silent

    def _undoable(self, run: CellRun, value: Value | None) -> list[ReportedChange]:
        """Returns the live changes of that series, or of the whole cell, that the run can end."""
        return [
            change
            for change in self._live.get(run.history_cell, ())
            if change.is_about(value)
            and change.can_be_undone_at(self._place)
            and (change.alert.kind != "machine" or change.alert.subject == run.worker)
        ]

    def _suspect(
        self,
        connection: Connection,
        position: int,
        run: CellRun,
        value: Value,
        change: SuspectedChange,
    ) -> Suspect:
        """Builds a suspect, with the usual calibration times that its re-runs are compared with."""
        usual = judged_cells.baseline_runs(connection, value, self._place, _CALIBRATION_RUNS)
        calibration = {
            name: median(
                earlier.calibration[name] for earlier in usual if name in earlier.calibration
            )
            for name in usual[0].calibration
        }
        if self._python_version(connection, usual[0]) != self._python_version(connection, run):
            calibration.pop("host", None)  # Its time depends on the version of Python.
        workers = {earlier.worker for earlier in usual} - {None}
        change = replace(change, is_on_new_gpu=bool(workers) and run.worker not in workers)
        return Suspect(position, run, usual[0].result, value, change, calibration)

    def _python_version(self, connection: Connection, run: CellRun) -> str | None:
        if run.result not in self._python_versions:
            environment = judged_cells.environment_of(connection, run.result)
            self._python_versions[run.result] = environment.get("python")
        return self._python_versions[run.result]

    def _check_drift(
        self, run: CellRun, value: Value, baseline: Baseline, live: list[ReportedChange], pin: Pin
    ) -> None:
        if drifts := [change for change in live if change.alert.kind == "drift"]:
            if drift.has_ended(baseline, value.value, pin.value):
                self.screening.recovered += drifts
        elif drift.has_drifted(baseline, value.value, pin.value):
            level = drift.present_level(baseline, value.value)
            assert level is not None
            amounts = pin.value, level, baseline.change(level, pin.value)
            finding = Finding("drift", run.history_cell, run.result, pin.result_id, value, *amounts)
            self.screening.drifts_and_silences.append(finding)


def _is_over(change: ReportedChange, baseline: Baseline, value: float) -> bool:
    """True if a value inside the band ends that change."""
    if change.watched_as == "machine" or not change.confirmed:
        return True
    if change.watched_as != "regression":
        return False
    before, after = change.levels
    size = baseline.change(after, before)
    return size > 0 and recovery.has_recovered(baseline, value, before, size)
