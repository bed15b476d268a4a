"""The "Why" section of an alert: the commits, environment, code and kernels, before and after."""

from warpwatch.model.api.alert import Alert, Control, Difference, KernelChange
from warpwatch.model.labels import cell_label, short_kernel, show_blame
from warpwatch.model.units import show_count
from warpwatch_dashboard import markup
from warpwatch_dashboard.markup import Content, badge, dotted, heading, link, quiet, show, tag
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import quantity, setting, short_commit

from . import badges
from .result_diff import show_result_diff
from .tables import Column, table

_WHERE: dict[str | None, str] = {
    "device": "On the device.",
    "launches": "In kernel launches. The time on the device has not changed.",
    "both": "On the device, and in kernel launches too.",
}
_KERNEL_BADGES = {
    "appeared": badge("+ appeared", "worse"),
    "vanished": badge("\N{MINUS SIGN} vanished"),
    "slower": badge("▲ slower", "worse"),
    "faster": badge("▼ faster", "better"),
}
DIFFERENCE_COLUMNS: list[Column[Difference]] = [
    Column("What changed", lambda difference: difference.name, "long"),
    Column("Before", lambda difference: tag("code", setting(difference.before)), "long"),
    Column("After", lambda difference: tag("code", setting(difference.after)), "long"),
]
KERNEL_COLUMNS: list[Column[KernelChange]] = [
    Column("Kernel", lambda k: tag("code", short_kernel(k.name), title=k.name), "long"),
    Column("Change", lambda kernel: _KERNEL_BADGES[kernel.what]),
    Column("Before", lambda kernel: _mean_time(kernel.before, kernel.cells), "number"),
    Column("After", lambda kernel: _mean_time(kernel.after, kernel.cells), "number"),
    Column("Cells", lambda kernel: kernel.cells, "number"),
]


def show_evidence(alert: Alert) -> None:
    explanation = alert.explanation
    differences = explanation.environment + explanation.code
    caveat = "" if explanation.control else " This suggests a cause, but does not prove it."
    heading("Why", f"What changed at the same time.{caveat}")
    unchanged = "The same as before."
    if alert.imported:
        unchanged = "The imported files record no difference. They may omit the environment."
    facts = markup.facts(
        ("Commits", _commits(alert)),
        ("Control", _control(explanation.control, alert.cells)),
        ("Where the time went", _WHERE.get(explanation.where)),
        ("Environment", None if differences else unchanged),
    )
    show(facts)
    table("differences", DIFFERENCE_COLUMNS, differences)
    remark = "Time per call, averaged over the cells"
    table("changed-kernels", KERNEL_COLUMNS, explanation.kernels, "Kernels", remark)
    if explanation.diff:
        heading("Inside the worst cell", cell_label(alert.changes[0]))
        show_result_diff(api().explain_alert(alert.id))


def _control(control: Control | None, cells: int) -> Content:
    """Describes what happened when the old code was measured again beside the new code."""
    if not control:
        return None
    arms = {
        "new": control.change,
        "new code alone": control.code_alone,
        "new variant alone": control.variant_alone,
    }
    changes = ([f"{arm} ", badges.change(share)] for arm, share in arms.items() if share)
    old: Content = [badges.job_link(control.job), " was measured again"]
    if control.merge_base:
        base = badges.commit_name(control.merge_base, control.merge_base_tags)
        old = ["the merge base, ", base, ", was measured"]
    rounds = f" beside the new code, for {show_count(control.rounds, 'round')}"
    blame = show_blame(control.blame, control.cells, cells).capitalize()
    return dotted(tag("b", blame), *changes, quiet(old, rounds))


def _mean_time(total: float, cells: int) -> Content:
    return quantity(total / cells, "s") if total else quiet("none")


def _commits(alert: Alert) -> Content:
    """Describes the last good commit and the first bad one, with a link that compares them."""
    if not (commits := alert.explanation.commits):
        return None
    good, bad = commits.good, commits.bad
    ends = ((good, commits.good_tags), (bad, commits.bad_tags))
    old, new = (tag("code", short_commit(*end) or "none recorded") for end in ends)
    if alert.job and (job := api().job(alert.job)).commit == bad:
        new = badges.job_commit(job) or new
    if good == bad:
        return [new, quiet(", the same as before")]
    count = quiet(show_count(commits.count, "commit")) if commits.count else None
    compare = link("compare them", "compare", project=alert.project, kind="commits", a=good, b=bad)
    return dotted([old, " → ", new], count, compare if good and bad else None)
