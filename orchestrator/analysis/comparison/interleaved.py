"""Compares two sides that were measured in alternating rounds on the same device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from warpwatch.model.api.comparison import RowOutcome
from warpwatch.model.api.threshold import Threshold
from warpwatch.model.batch import NEEDS_BUILD
from warpwatch.model.units import show_count
from warpwatch_orchestrator.analysis.trials import paired
from warpwatch_orchestrator.analysis.trials.rounds import Rounds
from warpwatch_orchestrator.analysis.trials.shared_code import shared_code_in
from warpwatch_orchestrator.model.metric_rules import RULES, Rule, rule_for

from .intervals import Estimate
from .measured_cells import CellPair, MeasuredCell
from .rows import JudgedRow, compared_row, metrics_of, uncompared_row
from .same_code import values_agree

A, B = "a", "b"
_MAX_ROUNDS = 64

# Alternating rounds remove most of the noise in `gpu_time`, so its threshold can be lower.
_GPU_TIME_THRESHOLD = 0.005
# A cell that succeeded at first counts as failed once it has failed in this many rounds.
_MIN_FAILURES = 2


@dataclass(frozen=True)
class InterleavedRows:
    """The rows after the rounds so far."""

    rows: list[JudgedRow]
    unsettled: dict[int, CellPair]
    """The cells that need another round, by their position in B."""


def judge(
    pairs: Sequence[CellPair],
    rounds: Rounds,
    thresholds: Sequence[Threshold],
    unchanged: Mapping[int, int] | None = None,
) -> InterleavedRows:
    """Returns a row for each metric of each pair, and the cells that need another round.

    With `--changed-only`, `unchanged` is the value of `same_code.group_unchanged`.
    """
    rows, matches, unchanged = [], [], unchanged or {}
    for pair in (_with_later_failures(pair, rounds) for pair in pairs):
        if reason := _why_unbuilt(pair):
            row = uncompared_row(pair, *next(metrics_of(pair)))
            rows.append(replace(row, outcome="incomparable", verdict="no verdict", note=reason))
            continue
        for metric, a, b in metrics_of(pair):
            # `compile_time` can differ in method, because the side that ran second found
            # Inductor's cache warm. In the rounds, the cache is warm for both sides.
            if metric and a and b and (a.method == b.method or metric == "compile_time"):
                matches.append((pair, metric, a.value, b))
            else:
                rows.append(uncompared_row(pair, metric, a, b))
    risk, unsettled = paired.risk_among(len(matches)), {}
    for pair, metric, before, reading in matches:
        cell, after = pair.cell, reading.value
        rule = _rule(metric, cell.benchmark, thresholds, reading.better).at(before)
        steps = list(rounds.steps(A, B, cell.position, metric).values())
        first_run = Estimate(rule, before, after, 0)
        difference = paired.paired_with_rule(rule, steps or [first_run.step])
        if steps:
            before = rounds.level(A, cell.position, metric)
            after = difference.applied_to(before, rule)
        estimate = Estimate(rule, before, after, difference.error)
        depends_on_host = "host" in rule.calibrations
        outcome: RowOutcome | None
        outcome = paired.settle(difference, rule.floor, risk, depends_on_host=depends_on_host)
        checked_by = unchanged.get(cell.position)
        if checked_by is not None and outcome in (None, "same"):
            has_its_round = checked_by != cell.position or rounds.count_pairs(A, B, checked_by)
            # The first run of B found Inductor's cache warm, so it says nothing about compiling.
            first = [0 if metric == "compile_time" else first_run.step]
            if outcome or (has_its_round and values_agree(first + steps, rule.floor)):
                outcome = "same code"
        note = None if outcome else f"still undecided after {show_count(len(steps), 'round')}"
        row = compared_row(
            pair, metric, estimate, difference.sigmas(risk), outcome or "unclear", note
        )
        if outcome == "same code":
            row = replace(row, estimate=None)
        # If both sides ran the same binary, "no slowdown" proves nothing. A slowdown still counts.
        if outcome != "worse" and (shared := _shared_code(pair, rounds, checked_by)):
            row = replace(row, outcome="incomparable", verdict="no verdict", note=shared)
        rows.append(replace(row, rounds=len(steps)))
        if outcome is None and len(rounds.results(B, cell.position)) < _MAX_ROUNDS:
            unsettled[cell.position] = pair
    return InterleavedRows(rows, unsettled)


def _why_unbuilt(pair: CellPair) -> str | None:
    """The reason, if a side failed because its checkout has not been built."""
    reasons = (cell.reason for cell in pair if cell and cell.reason)
    return next((reason for reason in reasons if reason.startswith(NEEDS_BUILD)), None)


def _shared_code(pair: CellPair, rounds: Rounds, checked_by: int | None) -> str | None:
    """A note if A and B ran the same code by mistake. Two variants are meant to share code."""
    if pair.a and pair.a.variant != pair.cell.variant:
        return None
    others = [] if checked_by is None else [checked_by]
    return shared_code_in(rounds, A, B, [pair.cell.position, *others])


def _rule(metric: str, benchmark: str, thresholds: Sequence[Threshold], better: str | None) -> Rule:
    rule = rule_for(metric, benchmark, thresholds, better)
    is_default = metric == "gpu_time" and rule is RULES[metric]  # No threshold has been set.
    return replace(rule, floor=_GPU_TIME_THRESHOLD) if is_default else rule


def _with_later_failures(pair: CellPair, rounds: Rounds) -> CellPair:
    """The pair, with a cell marked as failed if it succeeded at first but failed in the rounds."""

    def with_failure(cell: MeasuredCell, arm: str) -> MeasuredCell:
        failed = [
            item.result for item in rounds.results(arm, pair.cell.position) if item.has_failed
        ]
        if len(failed) < _MIN_FAILURES:
            return cell
        last = failed[-1]
        return replace(
            cell, status=last.status, reason=last.reason, xfail=last.xfail, readings={}, result=None
        )

    return CellPair(with_failure(pair.a, A), with_failure(pair.b, B)) if pair.a and pair.b else pair
