"""Adds to a comparison's worst rows the sentences that say what changed in their kernels."""

from collections.abc import Sequence

from sqlalchemy import Connection

from warpwatch.model.api.alert import Alert
from warpwatch.model.api.result_diff import ResultDiff
from warpwatch.model.cell_key import CellIdentity
from warpwatch_orchestrator.analysis.comparison.measured_cells import CellPair
from warpwatch_orchestrator.analysis.comparison.rows import JudgedRow
from warpwatch_orchestrator.app.explanations.result_diffs import diff_of
from warpwatch_orchestrator.model.metric_rules import TIMES
from warpwatch_orchestrator.store.results.result_queries import results_by_id

# Each of them may start nvdisasm, which takes a third of a second.
_MAX_CELLS = 5


def add_explanations(
    connection: Connection,
    rows: Sequence[JudgedRow],
    alerts: Sequence[Alert],
    pairs: Sequence[CellPair],
) -> None:
    """Explains the first of `rows` that are slower.

    `pairs` are the compared cells. Against a baseline, the alerts have the explanations.
    """
    ids = {b.identity: (a.result, b.result) for a, b in pairs if a and b and a.result and b.result}
    of_alerts = {a.changes[0].identity: a.explanation.diff for a in alerts if a.changes}

    def diff_for(cell: CellIdentity) -> ResultDiff | None:
        if not (pair := ids.get(cell)):
            return of_alerts.get(cell)
        results = {result.id: result for result in results_by_id(connection, pair).results}
        return diff_of(connection, results[pair[0]], results[pair[1]])

    explained = set[CellIdentity]()
    for row in rows:
        is_slower = row.outcome == "worse" and row.metric in TIMES
        if is_slower and len(explained) < _MAX_CELLS and row.pair.cell.identity not in explained:
            explained.add(row.pair.cell.identity)
            if diff := diff_for(row.pair.cell.identity):
                row.explanation = diff.sentences
