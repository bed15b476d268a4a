"""Finds the pairs of cells that a request joins, and checks that each join makes sense."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from warpwatch.model.api.series_changes import CellJoin, SkippedCell
from warpwatch.model.cell_key import CellKey
from warpwatch.model.errors import BadInput, Conflict, NotFound
from warpwatch.model.labels import cell_label
from warpwatch_orchestrator.analysis import join_rules
from warpwatch_orchestrator.analysis.join_rules import ParamChange
from warpwatch_orchestrator.model.metric_rules import rank_of
from warpwatch_orchestrator.spec.series_requests import JoinRequest
from warpwatch_orchestrator.store.alerts.imported_series import find_project_id
from warpwatch_orchestrator.store.series import joins, series_queries
from warpwatch_orchestrator.store.series.joins import StoredCell
from warpwatch_orchestrator.store.series.series_queries import SeriesRow

from .choice import require_benchmark, series_by_id


@dataclass(frozen=True)
class Pair:
    old: StoredCell
    new: StoredCell

    def as_record(self, connection: Connection) -> CellJoin:
        shared = shared_metrics(connection, self.old.id, self.new.id)
        own = series_queries.rows_of_cells(connection, [self.old.id])
        ids = (shared[0][0].id, shared[0][1].id) if shared else (own[0].id if own else None, None)
        return CellJoin(CellKey(**self.old.key_fields()), CellKey(**self.new.key_fields()), *ids)


@dataclass
class JoinPlan:
    project_id: int
    project: str
    pairs: list[Pair] = field(default_factory=list)
    skipped: list[SkippedCell] = field(default_factory=list)


def plan_join(connection: Connection, request: JoinRequest) -> JoinPlan:
    """Returns a plan with at least one pair, or raises an error that says why there is none."""
    if request.old and request.new and not (request.benchmark or request.describes_a_change):
        return _plan_one(connection, request.old, request.new, request.project)
    if request.old or request.new or not (request.benchmark and request.describes_a_change):
        raise BadInput(
            "give the ids of the old and the new series. Or give a benchmark, and its previous "
            "name or the params that have changed."
        )
    if not request.project:
        raise BadInput("project: a benchmark needs a project.")
    return _plan_many(connection, request, request.project, request.benchmark)


def shared_metrics(connection: Connection, old: int, new: int) -> list[tuple[SeriesRow, SeriesRow]]:
    """Returns both cells' series of each metric that they share, the most important first."""
    rows = series_queries.rows_of_cells(connection, [old, new])
    of_new = {row.metric: row for row in rows if row.cell == new}
    pairs = [(row, of_new[row.metric]) for row in rows if row.cell == old and row.metric in of_new]
    return sorted(pairs, key=lambda pair: (not pair[0].is_watched, rank_of(pair[0].metric)))


def why_not_joinable(connection: Connection, pair: Pair) -> str | None:
    """Both cells must hold their own histories."""
    old, new = pair.old, pair.new
    if reason := join_rules.why_cells_differ(old, new):
        return reason
    if not (shared := shared_metrics(connection, old.id, new.id)):
        return "they have no metric in common"
    for one, other in shared:
        if one.unit != other.unit:
            units = " and ".join(f'"{row.unit}"' if row.unit else "none" for row in (one, other))
            return f"their {one.metric} has different units, {units}"
        if one.better and other.better and one.better != other.better:
            return f"{one.better} {one.metric} is better in one, and {other.better} in the other"
    names = (joins.names_of(connection, cell.id) for cell in (old, new))
    if job := joins.job_with_both(connection, *names):
        return f"job {job} has a value of both, and a series has one value for each job"
    if both := join_rules.overlap(*(joins.tracked_places(connection, r.id) for r in shared[0])):
        first, last = sorted(f"{place.measured_at:%Y-%m-%d}" for place in both)
        days = f"on {first}" if first == last else f"from {first} to {last}"
        return f"both were being run {days}, so neither continues the other"
    return None


def _plan_one(connection: Connection, old_id: int, new_id: int, project: str | None) -> JoinPlan:
    if old_id == new_id:
        raise BadInput(f"series {old_id} cannot be joined to itself.")
    old, new = series_by_id(connection, [old_id, new_id], project)
    opening = f"series {old_id} and {new_id} cannot be joined"
    if old.metric != new.metric:
        raise BadInput(f"{opening}: they have different metrics, {old.metric} and {new.metric}.")
    if old.history_cell == new.history_cell:
        raise Conflict(f"series {old_id} and {new_id} already have one history.")
    cells = joins.read_cells(connection, [old.cell, new.history_cell])
    pair = Pair(cells[old.cell], cells[new.history_cell])
    if old.is_joined:
        holder = series_queries.resolve_id(connection, old_id)
        raise Conflict(f"series {old_id} is already joined to series {holder}. Unjoin it first.")
    if renamed := next((cell for cell in (pair.old, pair.new) if cell.history_in), None):
        raise Conflict(
            f'{opening}: "{cell_label(renamed)}" already has a history by `renamed_from`.'
        )
    if reason := why_not_joinable(connection, pair):
        raise BadInput(f"{opening}: {reason}.")
    return JoinPlan(old.project_id, old.project, [pair])


def _plan_many(connection: Connection, request: JoinRequest, project: str, name: str) -> JoinPlan:
    old_name = request.renamed_from or name
    change = ParamChange(
        removed=_pairs("old_param", request.old_param, "NAME=VALUE"),
        added=_pairs("new_param", request.new_param, "NAME=VALUE"),
        renamed=_pairs("renamed_param", request.renamed_param, "OLD=NEW"),
    )
    if not (project_id := find_project_id(connection, project)):
        raise NotFound(f'there is no project "{project}".')
    for benchmark in {name, old_name}:
        require_benchmark(connection, project, benchmark)
    successors = {
        key: cell
        for cell in joins.cells_of_benchmark(connection, project, name)
        if (key := change.key_of_new(cell))
    }
    plan, used = JoinPlan(project_id, project), set[int]()
    for old in joins.cells_of_benchmark(connection, project, old_name):
        if not (key := change.key_of_old(old)):
            continue
        if old.history_in:
            reason: str | None = "it is already joined"
        elif not (new := successors.get(key)):
            reason = "no new cell matches it"
        elif new.history_in or new.id == old.id or not used.isdisjoint((old.id, new.id)):
            reason = "it matches itself" if new.id == old.id else "its new cell is already joined"
        elif not (reason := why_not_joinable(connection, Pair(old, new))):
            plan.pairs.append(Pair(old, new))
            used |= {old.id, new.id}
        if reason:
            plan.skipped.append(SkippedCell(**old.key_fields(), reason=reason))
    if not plan.pairs:
        raise BadInput(f"nothing can be joined: {_why_nothing(plan.skipped, old_name)}.")
    return plan


def _pairs(option: str, texts: Sequence[str], form: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, separator, value = text.partition("=")
        if not (name and separator) or name in pairs:
            raise BadInput(f'{option}: write "{text}" as {form}, and each name only once.')
        pairs[name] = value
    return pairs


def _why_nothing(skipped: Sequence[SkippedCell], benchmark: str) -> str:
    if not skipped:
        return f'no cell of "{benchmark}" has the old params'
    others = f" (the first of {len(skipped):,} cells)" if len(skipped) > 1 else ""
    return f'for "{cell_label(skipped[0])}"{others}, {skipped[0].reason}'
