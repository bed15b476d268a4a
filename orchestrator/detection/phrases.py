"""An alert in plain text, for a terminal, a message or a pull request."""

from collections.abc import Iterator

from warpwatch.axes import show
from warpwatch.labels import short_kernel
from warpwatch.records import Json
from warpwatch.units import show_count, show_quantity
from warpwatch_orchestrator.detection.alert import (
    Alert,
    CommitRange,
    Difference,
    Explanation,
    KernelChange,
)

_SHOWN = 6
_WHERE = {
    "device": "on the device",
    "launches": "in launches: the device's own time has not moved",
    "both": "on the device, and in launches too",
}


def heading(alert: Alert) -> str:
    doubt = "" if alert.confirmed else "unconfirmed "
    return f"Alert {alert.id}, {doubt}{alert.kind}"


def evidence(explanation: Explanation, most: int = _SHOWN) -> Iterator[tuple[str, str]]:
    """Each line has a label, such as `kernels`, which the next lines may share."""
    if explanation.commits:
        yield "commits", show_commits(explanation.commits)
    for label, lines in (
        ("changed", list(map(show_difference, explanation.environment))),
        ("kernels", list(map(show_kernel, explanation.kernels))),
        ("code", list(map(show_difference, explanation.code))),
    ):
        yield from ((label, line) for line in lines[:most])
        if len(lines) > most:
            yield label, f"and {len(lines) - most:,} more"
    if explanation.where:
        yield "time", _WHERE[explanation.where]
    if explanation.reproduce:
        yield "reproduce", explanation.reproduce


def show_commits(commits: CommitRange) -> str:
    good, bad = ((sha or "")[:10] for sha in (commits.good, commits.bad))
    if good == bad:
        return f"{bad}, the same as before"
    if not (good and bad):
        return f"{good or 'none recorded'} → {bad or 'none recorded'}"
    return f"{good}..{bad}" + (f" ({show_count(commits.count, 'commit')})" if commits.count else "")


def show_difference(difference: Difference) -> str:
    return f"{difference.name}: {_value(difference.before)} → {_value(difference.after)}"


def show_kernel(kernel: KernelChange) -> str:
    before, after = (show_quantity(t / kernel.cells, "s") for t in (kernel.before, kernel.after))
    times = {"appeared": after, "vanished": before}.get(kernel.what, f"{before} → {after}")
    where = f", in {kernel.cells:,} cells" if kernel.cells > 1 else ""
    return f"{kernel.what} ({times}{where}) {short_kernel(kernel.name)}"


def _value(value: Json) -> str:
    return "none" if value is None else show(value)
