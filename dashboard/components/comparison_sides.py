"""The menus that select sides A and B on the Compare page.

Each public function shows the menus for one kind of comparison. It returns None if there are not
two things to compare.
"""

from dataclasses import dataclass, replace

from warpwatch.model.api.job import StoredJob
from warpwatch.model.labels import MIN_HASH_LENGTH, TAG_PREFIX
from warpwatch_dashboard.session import url
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import first_line, short_commit

from . import pickers

_BASELINE = "baseline"
_JOBS_SEARCHED = 100  # A release may be the A of many comparisons, which do not count.


@dataclass(frozen=True)
class SelectedSides:
    """The arguments of `Client.compare` that say what to compare."""

    a: str
    b: str | None
    """None to compare job `a` with the baseline."""
    project: str | None
    job: int | None = None


def jobs() -> SelectedSides | None:
    id_params = ["b"] if url.get("a") == _BASELINE else ["b", "a"]
    options = pickers.job_options(pickers.jobs_of_selected_project(*id_params))
    sides = _select(options, width=pickers.JOB_MENU_WIDTH, only_for_a={_BASELINE: "The baseline"})
    if sides and sides.b and sides.a == _BASELINE:
        return replace(sides, a=sides.b, b=None)
    return sides


def commits() -> SelectedSides | None:
    jobs = pickers.jobs_of_selected_project()
    # A link may name an older commit, by a hash or a tag. Its text becomes that option's value.
    linked = {
        text: job for text in (url.get("a"), url.get("b")) if text and (job := _job_named(text))
    }
    sha_of_text: dict[str | None, str | None] = {text: job.commit for text, job in linked.items()}
    options: dict[str, str] = {}
    for job in filter(_stands_for_its_commit, [*jobs, *linked.values()]):
        label = f"{short_commit(job.commit, job.tags)} {first_line(job.subject, 50)}"
        texts = [text for text in linked if sha_of_text[text] == job.commit]
        options |= dict.fromkeys(texts or [job.commit or ""], label)
    sides = _select(options, width=pickers.JOB_MENU_WIDTH)
    if sides is None:
        return None
    return replace(
        sides, a=sha_of_text.get(sides.a) or sides.a, b=sha_of_text.get(sides.b) or sides.b
    )


def _job_named(text: str) -> StoredJob | None:
    """A finished job at the commit that a link names. A text too short for a hash is a tag."""
    name = text if len(text) >= MIN_HASH_LENGTH else TAG_PREFIX + text
    project = url.selected("project")
    jobs = pickers.latest_jobs(_JOBS_SEARCHED, project=project, commit=name, status="done")
    return next(filter(_stands_for_its_commit, jobs), None)


def _stands_for_its_commit(job: StoredJob) -> bool:
    return bool(job.commit) and job.status == "done" and job.trial in (None, "backfill")


def variants() -> SelectedSides | None:
    if not (job := pickers.select_job()):
        return None
    names = api().facets(job=job.id).variants
    # `_select` starts with the first option as B and the second as A, so "default" goes second.
    names = sorted(names, key=lambda name: name == "default")
    sides = _select({name: name for name in [*names[:1], *reversed(names[1:])]}, width=170)
    return sides and replace(sides, job=job.id, project=job.project)


def devices() -> SelectedSides | None:
    models = api().facets(project=pickers.select_project(None)).finished_devices
    return _select({model: model.removeprefix("NVIDIA ") for model in models}, width=240)


def _select(
    options: dict[str, str], width: int, only_for_a: dict[str, str] | None = None
) -> SelectedSides | None:
    """Shows both menus. By default, B is the first option and A is the second."""
    a_options = options | (only_for_a or {})
    if len(a_options) < 2:
        return None
    default_b, default_a = list(a_options)[:2]
    a = url.select("A", "a", a_options, default_a, width=width)
    b = url.select("B", "b", options, default_b, width=width, show_single=True)
    return SelectedSides(a, b, url.selected("project"))
