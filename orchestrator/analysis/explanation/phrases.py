"""Formats the parts of an alert as plain text, for a terminal, a message or a pull request."""

from collections.abc import Iterator, Sequence

from warpwatch.model.api.alert import (
    Alert,
    BisectedCell,
    Bisection,
    CommitRange,
    Control,
    Difference,
    KernelChange,
)
from warpwatch.model.api.series_changes import retire_command
from warpwatch.model.axis_values import show_value
from warpwatch.model.labels import cell_label, commit_label, short_device, short_kernel, show_blame
from warpwatch.model.units import show_change, show_count, show_percent, show_quantity

# The items that are shown under one label.
_MAX_ITEMS = 6
_WHERE = {
    "device": "on the device",
    "launches": "in launching kernels: the time on the device has not changed",
    "both": "both on the device and in launching kernels",
}


def heading(alert: Alert) -> str:
    """Returns text such as `Alert 7, unconfirmed regression`."""
    doubt = "" if alert.confirmed else "unconfirmed "
    return f"Alert {alert.id}, {doubt}{alert.kind}"


def worst_cell(alert: Alert) -> str | None:
    """Returns the worst cell's change and name, such as `10.0× in attention n=1 on H100`."""
    if alert.change is None or not alert.changes:
        return None
    cell = alert.changes[0]
    return f"{show_change(alert.change)} in {cell_label(cell)} on {short_device(cell.device)}"


def evidence(alert: Alert, limit: int = _MAX_ITEMS) -> Iterator[tuple[str, str]]:
    """Yields (label, text) lines. A label, such as `kernels`, has at most `limit` items."""
    explanation = alert.explanation
    if alert.proof:
        yield "proof", alert.proof
    if explanation.bisection:
        yield "bisected", f"{explanation.bisection.summary} (job {explanation.bisection.job})"
        yield from (("bisected", _show_bisected_cell(cell)) for cell in explanation.bisection.cells)
    if diff := (explanation.bisection and explanation.bisection.diff) or explanation.diff:
        yield from (("why", sentence) for sentence in diff.sentences[:limit])
    if explanation.commits:
        yield "commits", show_commits(explanation.commits)
    if explanation.control:
        yield "control", _show_control(explanation.control, alert.cells)
    for name, lines in (
        ("changed", list(map(show_difference, explanation.environment))),
        ("kernels", list(map(_show_kernel, explanation.kernels))),
        ("code", list(map(show_difference, explanation.code))),
    ):
        yield from ((name, line) for line in lines[:limit])
        if len(lines) > limit:
            yield name, f"and {len(lines) - limit:,} more"
    if explanation.where:
        yield "time", _WHERE[explanation.where]
    if explanation.reproduce:
        yield "reproduce", explanation.reproduce
    if command := retire_command(alert):
        yield "retire", f"if it was removed on purpose: {command}"
        if alert.cells:
            yield "retire", "if it was renamed instead, see: warpwatch series join --help"


def evidence_of_bisection(bisection: Bisection) -> Iterator[tuple[str, str]]:
    """Yields (label, text) lines about what the culprit changed."""
    yield from (("cell", _show_bisected_cell(cell)) for cell in bisection.cells)
    yield from (("why", text) for text in (bisection.diff.sentences if bisection.diff else ()))
    yield from (("kernels", _show_kernel(kernel)) for kernel in bisection.kernels[:_MAX_ITEMS])
    yield from (("code", show_difference(difference)) for difference in bisection.code[:_MAX_ITEMS])
    if bisection.merged and bisection.good:
        base, tip = short_name(bisection.good), short_name(bisection.merged)
        flags = f"--good $(git merge-base {base} {tip}) --bad {tip}"
        yield "inside", f"to search inside the merge, bisect again with {flags}"


def _show_bisected_cell(cell: BisectedCell) -> str:
    if cell.change is None or cell.low is None or cell.high is None:
        return f"{cell_label(cell)}: {cell.reason}"
    values = " → ".join(show_quantity(v or 0, cell.unit or "") for v in (cell.before, cell.after))
    span = f"{show_percent(cell.low)} to {show_percent(cell.high)}"
    return (
        f"{cell_label(cell)}: {values}, {show_percent(cell.change)} ({span}, {cell.rounds} rounds)"
    )


def show_commits(commits: CommitRange) -> str:
    good = commit_label(commits.good, commits.good_tags)
    bad = commit_label(commits.bad, commits.bad_tags)
    if good == bad:
        return f"{bad}, the same as before"
    if not (good and bad):
        return f"{good or 'none recorded'} → {bad or 'none recorded'}"
    return f"{good}..{bad}" + (f" ({show_count(commits.count, 'commit')})" if commits.count else "")


def _show_control(control: Control, cells: int) -> str:
    """Describes what the control measured and what it blames. The alert has `cells` cells."""
    changes = {
        "": control.change,
        "the new code alone ": control.code_alone,
        "the new variant alone ": control.variant_alone,
    }
    sizes = [f"{arm}{show_change(change)}" for arm, change in changes.items() if change is not None]
    outcome = ", ".join(sizes) or "the old one still runs"
    base = commit_label(control.merge_base, control.merge_base_tags)
    old = f"the merge base, {base}," if base else f"a new run of job {control.job}"
    blame = show_blame(control.blame, control.cells, cells)
    return f"compared with {old} in {control.rounds} rounds: {outcome}; {blame}"


def show_culprit(bisection: Bisection) -> str | None:
    """Describes the commit or package version that a bisection found, if it found one."""
    if not (culprit := bisection.culprit):
        return None
    if is_package_version(culprit):
        return culprit
    kind = "merge" if bisection.merged else "commit"
    author = f", by {bisection.author}" if bisection.author else ""
    return f'{kind} {short_name(culprit, bisection.tags)}, "{bisection.subject or ""}"{author}'


def is_package_version(candidate: str) -> bool:
    """True if a bisection's candidate is `NAME==VERSION`, and False if it is a commit hash."""
    return "==" in candidate


def short_name(candidate: str, tags: Sequence[str] = ()) -> str:
    """Abbreviates a commit hash, and adds its tags. A `NAME==VERSION` is returned whole."""
    return candidate if is_package_version(candidate) else commit_label(candidate, tags)


def show_difference(difference: Difference) -> str:
    values = ("none" if v is None else show_value(v) for v in (difference.before, difference.after))
    return f"{difference.name}: {' → '.join(values)}"


def _show_kernel(kernel: KernelChange) -> str:
    before, after = (show_quantity(t / kernel.cells, "s") for t in (kernel.before, kernel.after))
    times = {"appeared": after, "vanished": before}.get(kernel.what, f"{before} → {after}")
    where = f", in {kernel.cells:,} cells" if kernel.cells > 1 else ""
    return f"{kernel.what} ({times}{where}) {short_kernel(kernel.name)}"
