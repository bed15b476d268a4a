"""Turns the state of a search into the `Bisection` record that is stored and shown."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from warpwatch.model.api.alert import BisectedCell, Bisection, Probe
from warpwatch.model.cell import Cell
from warpwatch.model.units import show_change, show_count
from warpwatch_orchestrator.analysis.explanation import causes
from warpwatch_orchestrator.analysis.explanation.phrases import is_package_version, short_name

from .bisection_search import Search
from .cell_selection import FailingCell, NoCellsYet, SlowerCells
from .paired import paired_with_rule
from .rounds import Rounds
from .shared_code import shared_code_in

# The summary says what fraction of the change the culprit makes, if it is less than this.
_MOST_OF_THE_CHANGE = 0.75
_MAX_REASON_LENGTH = 200
# A cell's change is shown with its 95% interval.
_INTERVAL_RISK = 0.05


@dataclass(frozen=True)
class Candidate:
    """A commit or a package version that may be the culprit."""

    name: str
    """The commit's hash, or `NAME==VERSION`."""
    subject: str = ""
    author: str = ""
    parents: list[str] = field(default_factory=list)
    url: str | None = None
    pull_request_url: str | None = None


def queued_bisection(job: int) -> Bisection:
    """Returns the record of a bisection that has just been queued."""
    return Bisection(job, "running", "the search has not started")


def stopped(bisection: Bisection, status: str, reason: str | None) -> Bisection:
    """Returns the record for a job that has ended. An unfinished search keeps its range so far."""
    if bisection.outcome != "running":
        return bisection
    if status == "cancelled":
        reason = f"it was cancelled: {reason}" if reason else "it was cancelled"
    reason = reason or "its job ended before the search did"
    so_far = f" So far, {bisection.summary}" if bisection.suspects else ""
    return replace(bisection, outcome="stopped", summary=f"{reason.rstrip('.')}.{so_far}")


def describe(
    job: int,
    candidates: Sequence[Candidate],
    cells: Mapping[int, Cell],
    search: Search,
    rounds: Rounds,
) -> Bisection:
    """Returns the record of a search that is running or over."""
    is_over, selected = search.next_move() is None, search.cells
    noun = "version" if is_package_version(candidates[0].name) else "commit"
    is_gradual = is_over and not isinstance(selected, NoCellsYet) and not search.has_a_step
    good, bad = search.gradual_range() if is_gradual else (search.good, search.bad)
    before, after = candidates[good], candidates[bad]
    report = Bisection(
        job,
        "running",
        "looking for the cells that show the change",
        good=before.name,
        bad=after.name,
        metric=selected.metric if isinstance(selected, SlowerCells) else None,
        probes=[_probe(candidates, index, search, rounds) for index in sorted(search.statuses)],
    )
    if isinstance(selected, NoCellsYet):
        if not is_over:
            return report
        ends = f"{short_name(before.name)} and {short_name(after.name)}"
        summary = f"no cell gets worse between {ends}"
        if selected.is_noisy:
            summary = f"the measurements are too noisy to tell {ends} apart"
        if noun == "commit" and (shared := shared_code_in(rounds, before.name, after.name, cells)):
            summary += f", but {shared}"
        return replace(report, outcome="no change", summary=summary)
    span = f"{short_name(before.name)}..{short_name(after.name)}"
    remaining = f"{span} ({show_count(bad - good, noun)})"
    narrowed = f"the cause is narrowed down to {remaining}"
    report = replace(report, suspects=bad - good, summary=narrowed)
    if not is_over:
        return report
    if is_gradual:
        summary = f"no single {noun} causes the change: it is spread over {remaining}"
        return replace(report, outcome="range", summary=summary)
    report = _with_evidence(report, cells, selected, rounds)
    if bad - good > 1:
        summary = f"{narrowed}; the {noun}s in between could not be run"
        return replace(report, outcome="range", summary=summary)
    if after.parents and after.parents[0] != before.name:
        summary = (
            f"the cause is in {span}. It cannot be narrowed down, because the good commit is on a "
            "side branch"
        )
        return replace(report, outcome="range", summary=summary)
    return replace(
        report,
        outcome="culprit",
        culprit=after.name,
        subject=after.subject or None,
        author=after.author or None,
        commit_url=after.url,
        pull_request_url=after.pull_request_url,
        merged=after.parents[1] if len(after.parents) > 1 else None,
        summary=f"{short_name(after.name)}: {_effect_of_culprit(report, search)}",
    )


def _effect_of_culprit(report: Bisection, search: Search) -> str:
    cell, fraction = report.cells[0], search.fraction(search.good, search.bad)
    if cell.change is None or fraction is None:
        return f"{cell.benchmark} starts to fail here"
    effect = f"{report.metric} {show_change(cell.change)} in {cell.benchmark}"
    if fraction.step < _MOST_OF_THE_CHANGE:
        return f"{effect}, which is {fraction.step:.0%} of the whole change"
    return effect


def _with_evidence(
    report: Bisection,
    cells: Mapping[int, Cell],
    selected: SlowerCells | FailingCell,
    rounds: Rounds,
) -> Bisection:
    """Adds each selected cell's change across the range, and how its code and kernels differ."""
    assert report.good and report.bad
    good, bad, bisected, pairs = report.good, report.bad, [], []
    for position in selected.positions:
        old, new = rounds.results(good, position), rounds.results(bad, position)
        cell = BisectedCell(**vars(cells[position]), rounds=len(new))
        if isinstance(selected, FailingCell):
            failure = next(item.result for item in new if item.has_failed)
            bisected.append(replace(cell, reason=f"{failure.status}: {failure.reason}"))
        elif steps := rounds.steps(good, bad, position, selected.metric):
            rule = rounds.rules(good, position)[selected.metric]
            estimate = paired_with_rule(rule, [rule.sign * step for step in steps.values()])
            before, after = (next(r.result for r in arm if r.result.metrics) for arm in (old, new))
            cell = replace(
                cell,
                rounds=estimate.rounds,
                unit=before.metrics[selected.metric].unit,
                before=rounds.level(good, position, selected.metric),
                after=rounds.level(bad, position, selected.metric),
                change=math.expm1(estimate.step),
                low=math.expm1(estimate.step - estimate.margin(_INTERVAL_RISK)),
                high=math.expm1(estimate.step + estimate.margin(_INTERVAL_RISK)),
            )
            bisected.append(cell)
            pairs.append((before, after))
    code = causes.most_common(difference for pair in pairs for difference in causes.of_code(*pair))
    return replace(report, cells=bisected, kernels=causes.of_kernels(pairs), code=code)


def _probe(candidates: Sequence[Candidate], index: int, search: Search, rounds: Rounds) -> Probe:
    """Returns the row that shows one measured candidate."""
    candidate, selected, change = candidates[index], search.cells, None
    fraction = search.fraction(0, index) if index > 0 else None
    if isinstance(selected, SlowerCells) and fraction:
        position, whole = next(iter(selected.steps.items()))
        sign = rounds.rules(candidates[0].name, position)[selected.metric].sign
        change = math.expm1(sign * fraction.step * whole)
    results = (item for p in selected.positions for item in rounds.results(candidate.name, p))
    reason = next((item.result.reason for item in results if not item.is_ok), None)
    return Probe(
        candidate.name,
        index,
        candidate.subject,
        None if isinstance(selected, NoCellsYet) else search.statuses[index],
        rounds.count(candidate.name),
        change,
        reason and " ".join(reason.split())[:_MAX_REASON_LENGTH],
    )
