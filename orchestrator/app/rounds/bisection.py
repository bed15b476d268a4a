"""The rounds of a bisection. Its job has already measured every cell once, at the good end."""

from collections.abc import Sequence
from dataclasses import replace

from warpwatch.model.api.alert import Bisection
from warpwatch.model.api.result_diff import ResultDiff
from warpwatch.model.cell import Cell
from warpwatch.model.errors import NoVerdict
from warpwatch.model.json_values import canonical_json
from warpwatch.model.units import show_count
from warpwatch.repository.git import RangeCommit
from warpwatch_orchestrator.analysis.explanation.phrases import short_name
from warpwatch_orchestrator.analysis.trials.bisection_report import Candidate, describe
from warpwatch_orchestrator.analysis.trials.bisection_search import Search
from warpwatch_orchestrator.app.alerts.finish_trial import end_bisection
from warpwatch_orchestrator.app.explanations.result_diffs import diff_of
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.model.metric_rules import TIMES
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.spec.run_config import Arm
from warpwatch_orchestrator.store.alerts import judged_cells
from warpwatch_orchestrator.store.jobs import bisections
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.jobs.queue import JobQueue
from warpwatch_orchestrator.store.jobs.round_results import copy_rounds, read_rounds
from warpwatch_orchestrator.store.jobs.rows import lock_active
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_workers.workspaces.requirements import with_version
from warpwatch_workers.workspaces.workspaces import Checkout

from .culprit_check import find_unexplained_cells
from .round_plan import MeasuredJob, RoundPlan, RoundPlans


def cells_to_search(queue: JobQueue) -> dict[int, Cell]:
    """Returns the cells that ran at the good end, by position. Raises `NoVerdict` if none did."""
    with queue.database.connect() as connection:
        job = read_job_record(connection, queue.id)
    runs = {}
    for chunk in judged_cells.runs_of_job(queue.database, job):
        runs.update(chunk)
    if not (cells := queue.cells_at(p for p, run in runs.items() if run.status == "ok")):
        reasons = (f": {run.status}: {run.reason}" for run in runs.values())
        raise NoVerdict(f"no cell runs at the good end{next(reasons, '')}")
    # A command reports all of its cells, and not only those that were asked for.
    asked = set(map(canonical_json, job.question["cells"] or ()))
    return {p: cell for p, cell in cells.items() if canonical_json(vars(cell)) in asked} or cells


def resume_interrupted(queue: JobQueue) -> int | None:
    """Copies the rounds of an identical bisection that was interrupted, and returns its job id."""
    with write_transaction(queue.database) as connection:
        is_new = lock_active(connection, queue.id) and not read_rounds(connection, queue.id).last
        earlier = bisections.find_interrupted(connection, queue.id) if is_new else None
        if earlier:
            copy_rounds(connection, earlier, queue.id)
    return earlier


def bisection_rounds(
    job: MeasuredJob,
    cells: dict[int, Cell],
    commits: Sequence[RangeCommit],
    destinations: Sequence[Destination],
) -> RoundPlans[None]:
    """Plans the search, and stores its answer. `commits` is empty for a package's versions."""
    record, database, question = job.record, job.queue.database, job.record.question
    if question["package"]:
        candidates = [Candidate(f"{question['package']}=={v}") for v in question["versions"]]
    else:
        candidates = [
            Candidate(c.sha, c.subject, c.author, c.parents, c.url, c.pull_request_url)
            for c in commits
        ]
    names, good = [candidate.name for candidate in candidates], job.config.arm("", cells)
    benchmarks = {position: cell.benchmark for position, cell in cells.items()}
    while True:
        search = Search(names, benchmarks, question["metric"], job.rounds)
        answer = describe(record.id, candidates, cells, search, job.rounds)
        if (move := search.next_move()) is None:
            break
        with write_transaction(database) as connection:
            if lock_active(connection, record.id):
                bisections.save_answer(connection, answer, record.alert_id)
        arms = [_arm(good.only(move.positions), record, i, names[i]) for i in move.candidates]
        suspect_count = f", of {show_count(answer.suspects, 'suspect')}" if answer.suspects else ""
        note = f"measuring {short_name(arms[-1].name)}{suspect_count}"
        if not (yield RoundPlan(arms, move.positions, note)):
            raise NoVerdict("no worker could measure its cells")
    answer = replace(answer, diff=_diff(job, answer, search.cells.positions))
    unexplained: set[int] = set()
    if record.alert_id is not None:
        unexplained = yield from find_unexplained_cells(job, answer, cells)
    end_bisection(database, answer, destinations, unexplained)


def _diff(job: MeasuredJob, answer: Bisection, positions: Sequence[int]) -> ResultDiff | None:
    """Compares the first cell's kernels on both sides of the change."""
    if not (answer.good and answer.bad and answer.cells and answer.metric in TIMES):
        return None
    before, after = (job.rounds.results(arm, positions[0]) for arm in (answer.good, answer.bad))
    with job.queue.database.connect() as connection:
        # Only an arm's first result keeps its kernels.
        return diff_of(connection, before[0].result, after[0].result) if before and after else None


def _arm(good: Arm, job: JobRecord, index: int, name: str) -> Arm:
    """Returns the arm of candidate number `index`: the good end at another commit or version."""
    if not (package := job.question["package"]):
        assert isinstance(good.code, Checkout)
        return replace(good, name=name, code=replace(good.code, sha=name))
    if index == 0:
        return replace(good, name=name)
    cells, version = {}, job.question["versions"][index]
    for position, config in good.cells.items():
        # Start from the list as it was written: another version may need other dependencies.
        written = job.spec["variants"][config.cell.variant]["pip"]
        variant = replace(config.variant, pip=with_version(written, package, version))
        cells[position] = replace(config, variant=variant)
    return replace(good, name=name, cells=cells)
