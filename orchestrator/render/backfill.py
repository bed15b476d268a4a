"""Prints a backfill on the terminal: the commits that it sampled, and the steps that it found."""

from rich.text import Text

from warpwatch.model.api.backfill import Backfill, BackfillStep, SampledCommit
from warpwatch.model.labels import cell_label, commit_label, short_device
from warpwatch.model.units import show_change, show_count, show_quantity

from .lists import print_table
from .terminal import join_blocks, labelled, plain, print_lines

_KINDS = {"regression": ("Slowdown", "bold red"), "improvement": ("Speed-up", "bold green")}
_MAX_REASON_LENGTH = 200


def print_backfill(backfill: Backfill) -> None:
    if not any(sample.cells_ok for sample in backfill.samples):
        return
    print_table(["commit", "job", "cells", ""], map(_row, backfill.samples))
    sampled = f"{len(backfill.samples):,} of {show_count(backfill.commits, 'commit')}"
    ran = show_count(len(backfill.jobs), "job") if backfill.jobs else "no job: all was stored"
    summary = [plain(f"Sampled {sampled} for the project {backfill.project}. Ran {ran}.", "dim")]
    if untracked := [sample for sample in backfill.samples if sample.untracked_because]:
        names = ", ".join(commit_label(sample.commit, sample.tags) for sample in untracked)
        reason = untracked[0].untracked_because
        summary.append(plain(f"Not in the tracked history, because {reason}: {names}", "yellow"))
    found = show_count(len(backfill.steps), "step") if backfill.steps else "no step"
    heading = [plain(f"Found {found}{'' if backfill.status == 'done' else ' so far'}.", "bold")]
    print_lines(join_blocks([summary, heading, *map(_step_lines, backfill.steps)], Text()))


def step_title(step: BackfillStep) -> str:
    """Returns text such as `Slowdown of +12% at 4f1c09a2b3: Use atomics`."""
    size = "" if step.change is None else f" of {show_change(step.change)}"
    good, bad = commit_label(step.good, step.good_tags), commit_label(step.bad, step.bad_tags)
    where = f"at {bad}: {step.subject}" if step.commit else f"in {good}..{bad}"
    return f"{_KINDS[step.kind][0]}{size} {where}"


def _step_lines(step: BackfillStep) -> list[Text]:
    before, after = (show_quantity(value, step.unit) for value in (step.before, step.after))
    cells = show_count(len({series.identity for series in step.cells}), "cell")
    benchmarks = ", ".join(dict.fromkeys(series.benchmark for series in step.cells))
    lines = [
        plain(step_title(step), _KINDS[step.kind][1]),
        labelled("worst", f"{cell_label(step)} on {short_device(step.device)}"),
        labelled("change", f"{step.metric} {before} → {after}, in {step.rounds} rounds"),
        labelled("moved", f"{cells} of {benchmarks}"),
    ]
    if step.commit:
        return [*lines, labelled("author", step.author or "")]
    why = "no single one causes it" if step.is_gradual else "those in between could not be run"
    return [*lines, labelled("range", f"{show_count(step.commits, 'commit')}; {why}")]


def _row(sample: SampledCommit) -> list[object]:
    failed = f", {sample.cells_failed:,} failed" if sample.cells_failed else ""
    cells, remark = plain(f"{sample.cells_ok:,}{failed}"), sample.subject
    if not sample.cells_ok:
        cells = plain("skipped", "yellow")
        remark = " ".join((sample.skipped_because or "").split())[:_MAX_REASON_LENGTH]
    return [commit_label(sample.commit, sample.tags), sample.job, cells, remark]
