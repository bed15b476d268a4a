"""Compares stored results. `compare` answers a `ComparisonQuery` in one of three ways.

- One job is compared with the tracked baseline.
- Two jobs that were measured in alternating rounds are compared by those rounds.
- Any other two sides are compared by their stored values and the noise of their series.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Final

from sqlalchemy import Connection, Engine

from warpwatch.model.api.comparison import Comparison, Side
from warpwatch.model.api.threshold import Threshold
from warpwatch.model.errors import BadInput, NotFound, describe_unknown
from warpwatch.repository.codebase import Codebase
from warpwatch_orchestrator.analysis.comparison import interleaved
from warpwatch_orchestrator.analysis.comparison.against_baseline import ScreeningResult, judge_job
from warpwatch_orchestrator.analysis.comparison.measured_cells import (
    CellPair,
    MeasuredCell,
    check_models,
    models_of,
    pair_cells,
)
from warpwatch_orchestrator.analysis.comparison.row_choice import RowChoice, with_chosen_rows
from warpwatch_orchestrator.analysis.comparison.rows import JudgedRow
from warpwatch_orchestrator.analysis.comparison.two_sides import judge_pairs
from warpwatch_orchestrator.analysis.comparison.verdict import summarize, worst_first
from warpwatch_orchestrator.analysis.trials.rounds import Rounds
from warpwatch_orchestrator.garbage_collection import collect_between_batches
from warpwatch_orchestrator.model.history import place_of
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.model.metric_rules import RULES, TIMES
from warpwatch_orchestrator.store.alerts.alert_queries import FIRST_CHANGES, alerts_of_job
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.jobs.round_results import read_rounds
from warpwatch_orchestrator.store.projects.tags import tags_by_commit
from warpwatch_orchestrator.store.projects.thresholds import read_thresholds
from warpwatch_orchestrator.store.results.comparison_inputs import JobPart

from . import side_names
from .explained_rows import add_explanations
from .inputs import expected_cells, read_conditions, read_measured, read_unchanged
from .tag_names import note_on_hidden_tag

_MAX_NAME_LENGTH = 1000
_MAX_THRESHOLD = 10_000


@dataclass(frozen=True)
class ComparisonQuery:
    """What to compare and which rows to return. Without `b`, a job is compared with baselines."""

    a: str | None = None
    b: str | None = None
    project: str | None = None
    job: int | None = None
    """The job whose variants or device models `a` and `b` name."""
    across_devices: bool = False
    threshold: float | None = None
    """The smallest change in `gpu_time` and `wall_time` that counts, in percent."""
    benchmark: str | None = None
    """Compare only this benchmark's cells."""
    rows: RowChoice = field(default_factory=RowChoice)
    codebase: Codebase | None = None
    """The caller's repository or folder. Its project is preferred when a name is ambiguous."""
    explain: bool = False
    """Add an explanation to the worst rows."""

    def __post_init__(self) -> None:
        names = {"A": self.a, "B": self.b, "--project": self.project, "--benchmark": self.benchmark}
        for label, name in names.items():
            if name is not None and not (0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable()):
                raise BadInput(f"{label}: give a name of 1 to 1,000 printable characters.")
        if self.threshold is not None and not 0 <= self.threshold <= _MAX_THRESHOLD:
            raise BadInput("--threshold: give a percentage from 0 to 10,000, such as 5.")
        if self.a is None and self.b is not None:
            raise BadInput("B is given without A. Give both, or one job as A.")
        if self.b is None and self.a is not None and self.job is not None:
            raise BadInput("--job needs both A and B, which name two of its variants or devices.")
        if self.b is None and self.across_devices:
            raise BadInput("--across-devices needs both A and B: a baseline has one device model.")


def compare(database: Engine, query: ComparisonQuery) -> Comparison:
    """Compares stored results. Nothing is measured."""
    a, b, project, job = query.a, query.b, query.project, query.job
    with collect_between_batches(), database.connect() as connection:
        names = list(filter(None, (a, b)))
        project = side_names.project_to_search(connection, project, names, query.codebase)
        advise = partial(side_names.project_for_advice, connection, project, names, query.codebase)
        if a is None or b is None:
            if job is None and a is not None:
                job = side_names.job_named(connection, a, project, advise).id
            job = side_names.latest_job(connection, project) if job is None else job
            parts = [JobPart(read_job_record(connection, job))]
            if against := parts[0].job.against:  # It is side B of a measured comparison.
                parts.insert(0, JobPart(read_job_record(connection, against)))
        else:
            parts = side_names.parts_named(connection, a, b, project, job, advise)
        if len(parts) == 1:
            comparison = _with_baseline(connection, parts[0].job, query)
        elif parts[1].job.against == parts[0].job.id and not parts[1].device:
            comparison = _interleaved(connection, parts[0].job, parts[1].job, query)
        else:
            comparison = _two_sides(connection, parts, query)
        named = zip(names, parts[-len(names) :], strict=False)
        notes = [note for pair in named if (note := note_on_hidden_tag(connection, *pair))]
        side_a, side_b = (_with_tags(connection, side) for side in (comparison.a, comparison.b))
    return replace(comparison, a=side_a, b=side_b, notes=notes)


def _with_tags(connection: Connection, side: Side) -> Side:
    return replace(side, tags=tags_by_commit(connection, side.project, [side.commit])[side.commit])


def _with_rows(
    connection: Connection,
    summary: Comparison,
    rows: Sequence[JudgedRow],
    query: ComparisonQuery,
    pairs: Sequence[CellPair] = (),
) -> Comparison:
    """Adds the rows that the query asks for. `pairs` are needed to explain two sides."""
    rows = worst_first(rows)
    if query.explain:
        add_explanations(connection, rows, summary.alerts, pairs)
    return with_chosen_rows(summary, rows, query.rows)


def _two_sides(
    connection: Connection, parts: Sequence[JobPart], query: ComparisonQuery
) -> Comparison:
    """Compares two sides that were measured independently of each other."""
    _check_benchmark(query.benchmark, parts)
    # Later history would contain the very difference being tested, and count it as noise.
    earlier = min((part.job for part in parts), key=place_of)
    a, b = read_measured(connection, parts, query.benchmark, past_of=earlier)
    before, after = map(_side, parts, (a, b))
    across_devices = query.across_devices or after.kind == "device"
    check_models(before.devices, after.devices, across_devices=across_devices)
    ignoring = ["variant"] if after.kind == "variant" else []
    if across_devices:
        ignoring.append("device")
    thresholds = _thresholds(connection, after.project, query.threshold)
    pairs = pair_cells(a, b, ignoring)
    rows = judge_pairs(pairs, thresholds, partial(read_conditions, connection))
    return _with_rows(connection, summarize(before, after, rows), rows, query, pairs)


@dataclass(frozen=True)
class InterleavedInputs:
    """The inputs for judging two jobs that are measured in alternating rounds."""

    a: Side
    b: Side
    pairs: list[CellPair]
    thresholds: list[Threshold]
    unchanged: dict[int, int]
    """The cells with the same code, if only the others are to be measured."""

    def judge(self, rounds: Rounds) -> interleaved.InterleavedRows:
        return interleaved.judge(self.pairs, rounds, self.thresholds, self.unchanged)


def read_interleaved_inputs(
    connection: Connection, a: JobRecord, b: JobRecord, query: ComparisonQuery | None = None
) -> InterleavedInputs:
    """Pairs up the cells of two jobs that were submitted together, as A and B."""
    query, parts = query or ComparisonQuery(), [JobPart(a), JobPart(b)]
    _check_benchmark(query.benchmark, parts)
    cells = read_measured(connection, parts, query.benchmark)
    sides = list(map(_side, parts, cells))
    variants = [job.spec["only_variants"] for job in (a, b)]
    are_variants = variants[0] != variants[1] and all(len(names) == 1 for names in variants)
    if are_variants:
        named = zip(sides, variants, strict=True)
        sides = [replace(side, kind="variant", variant=names[0]) for side, names in named]
    percent = b.question["threshold"] if query.threshold is None else query.threshold
    pairs = pair_cells(cells[0], cells[1], ["variant"] if are_variants else [])
    unchanged = read_unchanged(connection, pairs) if b.question.get("changed_only") else {}
    thresholds = _thresholds(connection, b.project, percent)
    return InterleavedInputs(sides[0], sides[1], pairs, thresholds, unchanged)


def _interleaved(
    connection: Connection, a: JobRecord, b: JobRecord, query: ComparisonQuery
) -> Comparison:
    """Compares two jobs by the rounds in which they were measured alternately."""
    inputs = read_interleaved_inputs(connection, a, b, query)
    rows = inputs.judge(read_rounds(connection, b.id)).rows
    return _with_rows(connection, summarize(inputs.a, inputs.b, rows), rows, query, inputs.pairs)


def _with_baseline(connection: Connection, job: JobRecord, query: ComparisonQuery) -> Comparison:
    """Compares one job with the tracked baseline, as its alerts judged it."""
    thresholds = _thresholds(connection, job.project, query.threshold)
    own, benchmark = JobPart(job), query.benchmark
    earlier, expected = expected_cells(connection, job, benchmark)
    _check_benchmark(benchmark, [own, *earlier])
    (cells,) = read_measured(connection, [own], benchmark, past_of=job, thresholds=thresholds)
    alerts = alerts_of_job(connection, job.id, whole=True)
    screening = ScreeningResult(alerts, job.judged, job.verdict, read_rounds(connection, job.id))
    rows = judge_job(pair_cells(expected, cells, ()), screening)
    baseline = Side("baseline", job.project, models_of([*expected, *cells]))
    shortened = [
        replace(alert, changes=alert.changes[:FIRST_CHANGES])
        for alert in alerts
        if benchmark in (None, *alert.benchmarks)
    ]
    # The job's own verdict may have been caused by another benchmark.
    job_verdict = job.verdict if benchmark is None else None
    summary = summarize(baseline, _side(own, cells), rows, shortened, job_verdict)
    return _with_rows(connection, summary, rows, query)


def _check_benchmark(benchmark: str | None, parts: Sequence[JobPart]) -> None:
    names = [name for part in parts for name in part.job.benchmarks]
    if benchmark is not None and benchmark not in names:
        raise NotFound(f"--benchmark: {describe_unknown('benchmark', benchmark, names)}")


def _thresholds(connection: Connection, project: str, percent: float | None) -> list[Threshold]:
    """The project's thresholds. `percent`, if given, replaces those that apply to times."""
    own = read_thresholds(connection, project)
    if percent is None:
        return own
    others = [threshold for threshold in own if threshold.metric in RULES.keys() - TIMES]
    return [*others, Threshold(project, None, None, percent)]


def _side(part: JobPart, cells: Sequence[MeasuredCell]) -> Side:
    job = part.job
    source = (job.id, job.status, job.branch, job.sha, job.dirty)
    if part.device:
        return Side("device", job.project, [part.device], *source)
    kind: Final = "variant" if part.variant else "job"
    return Side(kind, job.project, models_of(cells), *source, part.variant)
