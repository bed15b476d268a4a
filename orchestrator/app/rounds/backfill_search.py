"""The rounds of a backfill's search. Its job has measured the suspects once, at the newer end."""

from collections.abc import Mapping
from dataclasses import replace

from warpwatch.model.cell import Cell
from warpwatch.model.errors import NoVerdict
from warpwatch.model.json_encoding import decode
from warpwatch.model.json_values import canonical_json
from warpwatch_orchestrator.analysis.backfill.step_search import Tracked, search, unmeasured
from warpwatch_orchestrator.app.alerts.finish_backfill import end_search
from warpwatch_orchestrator.model.backfill import SuspectedStep
from warpwatch_orchestrator.store.alerts import judged_cells
from warpwatch_workers.workspaces.workspaces import Checkout

from .round_plan import MeasuredJob, RoundPlan, RoundPlans


def search_rounds(job: MeasuredJob) -> RoundPlans[None]:
    """Plans the search, and stores its readings."""
    commits, code, cells = job.record.question["commits"], job.config.code, _cells_that_ran(job)
    assert isinstance(code, Checkout)
    positions = {
        (model, canonical_json(vars(cell))): position
        for position, cell in cells.items()
        for model in job.queue.spans
        if job.queue.is_for(model, position)
    }
    tracked, readings = [], []
    for suspect in decode(list[SuspectedStep], job.record.question["suspects"]):
        position = positions.get((suspect.device, canonical_json(vars(suspect.cell))))
        if position is None:
            readings.append(unmeasured(suspect, commits))
        else:
            tracked.append(Tracked(position, suspect))
    moves = search(commits, job.record.question["likely"], tracked, job.rounds)
    template = job.config.arm("", cells)
    while True:
        try:
            move = next(moves)
        except StopIteration as end:
            readings += end.value
            break
        arm = template.only(move.positions)
        arms = [
            replace(arm, name=name, code=replace(code, sha=sha))
            for name, sha in move.commits.items()
        ]
        if not (yield RoundPlan(arms, move.positions, move.note)):
            raise NoVerdict("no worker could measure its cells")
    end_search(job.queue.database, job.record.id, readings)


def _cells_that_ran(job: MeasuredJob) -> Mapping[int, Cell]:
    chunks = judged_cells.runs_of_job(job.queue.database, job.record)
    return job.queue.cells_at([p for runs in chunks for p in runs if runs[p].status == "ok"])
