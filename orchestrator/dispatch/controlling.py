"""Measuring the last good run's code and variants again, beside the suspects that are left."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from warpwatch import git
from warpwatch.client.bodies import Draft
from warpwatch.client.trials import fill_ins
from warpwatch.records import Cell
from warpwatch.units import show_count
from warpwatch_orchestrator.alerting.inquiry import Inquiry
from warpwatch_orchestrator.alerting.screening import Suspect
from warpwatch_orchestrator.dispatch.interleaving import Interleaving
from warpwatch_orchestrator.dispatch.overtime import Overtime, Steps
from warpwatch_orchestrator.store.job_reading import job_row
from warpwatch_orchestrator.store.reading import results_by_id
from warpwatch_orchestrator.store.recipes import recipe_of
from warpwatch_orchestrator.trials import control
from warpwatch_orchestrator.trials.arms import Arm, Recipe
from warpwatch_orchestrator.trials.control import NEW, NEW_CODE, NEW_VARIANT, OLD, Question
from warpwatch_workers.sources.workspaces import Checkout

# Suspects may have been last as usual in different jobs, and each of those may need a build.
_MOST_JOBS = 3


def run_controls(overtime: Overtime, inquiry: Inquiry) -> Steps:
    if overtime.seconds_left <= 0 or not (suspects := inquiry.for_controls()):
        return
    with overtime.database.connect() as connection:
        usual = {r.id: r for r in results_by_id(connection, {s.before for s in suspects}).results}
    interleaving, by_job = Interleaving(overtime), Counter(usual[s.before].job for s in suspects)
    taken: set[int] = set()
    for good, _ in by_job.most_common(_MOST_JOBS):
        assert good is not None
        its = [s for s in suspects if usual[s.before].job == good and s.position not in taken]
        taken |= {suspect.position for suspect in its}
        as_they_were = {
            s.position: Cell(*(getattr(usual[s.before], name) for name in Cell.__annotations__))
            for s in its
        }
        arms, asked = _arms(overtime, inquiry, good, its, as_they_were)
        while positions := {
            q.position for q in asked.values() if control.is_open(q, interleaving.rounds)
        }:
            doing = f"measuring {show_count(len(positions), 'cell')} beside job {good}"
            if not (yield from interleaving.play(arms, positions, doing)):
                break
        for suspect, question in asked.items():
            read = control.reading(question, interleaving.rounds)
            inquiry.hear(suspect, read, control.evidence(question, interleaving.rounds, good))


def _arms(
    overtime: Overtime,
    inquiry: Inquiry,
    good: int,
    suspects: Sequence[Suspect],
    as_they_were: dict[int, Cell],
) -> tuple[list[Arm], dict[Suspect, Question]]:
    """There is no question about a cell whose code and variant are both as they were."""
    job, today = overtime.job, inquiry.screening.job
    with overtime.database.connect() as connection:
        recipe = recipe_of(connection, then := job_row(connection, good), job.recipe)
    cells = {p: cell for p, cell in as_they_were.items() if cell.benchmark in recipe.benchmarks}
    if job.recipe.code is None:
        recipe = _with_untracked(recipe, [cell.benchmark for cell in cells.values()])
    new = job.recipe.arm(NEW, {p: c.cell for p, c in job.ledger.claims_for(cells).items()})
    old, asked = recipe.arm(OLD, cells), {}
    if new.code is None and then.sha == today.sha and not today.dirty:
        old = new.under_variants_of(old, OLD)  # The files here are those of its checkout.
    for suspect in (suspect for suspect in suspects if suspect.position in cells):
        position, metric = suspect.position, suspect.value.metric if suspect.value else None
        was, now = (arm.parts[position].variant for arm in (old, new))
        has_changed = not old.has_code_of(new, position)
        # A command may run a program from anywhere on its node.
        is_exact = recipe.is_exact and not old.parts[position].command
        question = Question(position, metric, suspect.charge, has_changed, None, is_exact)
        if was != now:
            only_pip = replace(was, pip=now.pip) == now
            question = replace(question, variant_change="packages" if only_pip else "variant")
        if question.code_changed or question.variant_change:
            asked[suspect] = question
    crossed = {q.position for q in asked.values() if q.code_changed and q.variant_change}
    crosses = (new.under_variants_of(old, NEW_CODE), old.under_variants_of(new, NEW_VARIANT))
    arms = [old, new, *(arm.of(crossed) for arm in crosses if crossed)]
    return [arm.of({q.position for q in asked.values()}) for arm in arms], asked


def _with_untracked(recipe: Recipe, benchmarks: Sequence[str]) -> Recipe:
    """For a job of the files here: its commit is lent those that git does not have."""
    if not (isinstance(code := recipe.code, Checkout) and code.url.startswith("/")):
        return recipe
    top = Path(code.url)
    files = {top / recipe.benchmarks[name].source for name in benchmarks}
    tracked = set((git.ask(top, "ls-files", "-z") or "").split("\0"))
    found = fill_ins(Draft({}, [str(file) for file in sorted(files) if file.is_file()]), top)
    if not (lent := {name: entry for name, entry in found.items() if name not in tracked}):
        return recipe
    return replace(recipe, code=replace(code, fill_ins=lent), is_exact=False)
