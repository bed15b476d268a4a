"""What a comparison is asked for, and the one function that answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, Engine, Row

from warpwatch.errors import BadInput
from warpwatch_orchestrator.detection.watched import TIMES, Threshold
from warpwatch_orchestrator.gate import naming
from warpwatch_orchestrator.gate.against_baseline import judge_job
from warpwatch_orchestrator.gate.comparison import Comparison, Side
from warpwatch_orchestrator.gate.measured import Measured
from warpwatch_orchestrator.gate.pairing import check_models, models_of, pair_up
from warpwatch_orchestrator.gate.two_sides import judge_pairs
from warpwatch_orchestrator.gate.verdict import conclude
from warpwatch_orchestrator.store.alerts import FIRST_CHANGES, alerts_of_job
from warpwatch_orchestrator.store.baselines import place_of
from warpwatch_orchestrator.store.comparing import forerunner_of, read_measured
from warpwatch_orchestrator.store.job_reading import job_row
from warpwatch_orchestrator.store.thresholds import read_thresholds

_LONGEST_NAME = 1000
_LARGEST_THRESHOLD = 10_000


@dataclass(frozen=True)
class Question:
    a: str | None = None
    b: str | None = None
    project: str | None = None
    job: int | None = None
    """Whose variants `a` and `b` are."""
    across_devices: bool = False
    threshold: float | None = None
    """In percent, for the two times."""

    def __post_init__(self) -> None:
        for label, name in (("A", self.a), ("B", self.b), ("--project", self.project)):
            if name is not None and not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
                raise BadInput(f"{label}: give a name of 1 to 1,000 printable characters.")
        if self.threshold is not None and not 0 <= self.threshold <= _LARGEST_THRESHOLD:
            raise BadInput("--threshold: give a percentage from 0 to 10,000, such as 5.")
        if self.a is None and self.b is not None:
            raise BadInput("B is given without A. Give both, or one job as A.")
        if self.b is None and self.a is not None and self.job is not None:
            raise BadInput("--job says whose variants A and B are. Give both, or leave it out.")
        if self.b is None and self.across_devices:
            raise BadInput("--across-devices: a baseline is of one device model. Give A and B.")


def compare(database: Engine, question: Question) -> Comparison:
    a, b, project, job = question.a, question.b, question.project, question.job
    with database.connect() as connection:
        naming.check_project(connection, project)
        if a is None or b is None:
            if job is None and a is not None:
                job = naming.job_named(connection, a, project)
            job = naming.latest_job(connection, project) if job is None else job
            return _with_baseline(connection, job_row(connection, job), question)
        if job := naming.job_of_variants(connection, a, b, project, job):
            row = job_row(connection, job)
            return _two_sides(connection, (row, row), (a, b), question)
        first, second = (
            job_row(connection, i) for i in naming.jobs_named(connection, a, b, project)
        )
        return _two_sides(connection, (first, second), (None, None), question)


def _two_sides(
    connection: Connection,
    jobs: tuple[Row[Any], Row[Any]],
    variants: tuple[str | None, str | None],
    question: Question,
) -> Comparison:
    # Any later history would hold the difference that is in question, and take it for noise.
    earlier = min(jobs, key=place_of)
    a, b = (
        read_measured(connection, job, variant=variant, past_of=earlier)
        for job, variant in zip(jobs, variants, strict=True)
    )
    before, after = map(_side, jobs, (a, b), variants)
    check_models(before.devices, after.devices, across_devices=question.across_devices)
    ignoring = ["variant"] * any(variants) + ["device"] * question.across_devices
    thresholds = _thresholds(connection, after.project, question.threshold)
    return conclude(before, after, judge_pairs(pair_up(a, b, ignoring), thresholds))


def _with_baseline(connection: Connection, job: Row[Any], question: Question) -> Comparison:
    thresholds = _thresholds(connection, job.project, question.threshold)
    cells = read_measured(connection, job, past_of=job, thresholds=thresholds)
    forerunner = forerunner_of(connection, job)
    expected = read_measured(connection, job_row(connection, forerunner)) if forerunner else []
    alerts = alerts_of_job(connection, job.id, whole=True)
    rows = judge_job(pair_up(expected, cells, ()), alerts, is_judged=job.judged)
    baseline = Side("baseline", job.project, models_of([*expected, *cells]))
    brief = [replace(alert, changes=alert.changes[:FIRST_CHANGES]) for alert in alerts]
    return conclude(baseline, _side(job, cells, None), rows, brief, job.verdict)


def _thresholds(connection: Connection, project: str, percent: float | None) -> list[Threshold]:
    own = read_thresholds(connection, project)
    if percent is None:
        return own
    others = [threshold for threshold in own if threshold.metric not in (None, *TIMES)]
    return [*others, Threshold(project, None, None, percent)]


def _side(job: Row[Any], cells: Sequence[Measured], variant: str | None) -> Side:
    source = (job.id, job.status, job.branch, job.sha, job.dirty)
    return Side("variant" if variant else "job", job.project, models_of(cells), *source, variant)
