from judged_jobs import BROKEN, TARGETS, on_both_databases
from sqlalchemy import update

from warpwatch.model.api.alert import Bisection
from warpwatch_orchestrator.app.alerts.assignments_and_notes import assign
from warpwatch_orchestrator.app.alerts.finish_trial import end_bisection
from warpwatch_orchestrator.spec.alert_requests import AssignmentRequest
from warpwatch_orchestrator.store.alerts.alert_queries import changes_by_cell
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import jobs

USUAL = {"a": 100, "b": 100, "c": 100, "d": 100}


def bisect(nights, alert, unexplained):
    """Ends a bisection of the alert whose culprit explains all but those benchmarks."""
    job = nights.measure(USUAL, branch="trial").id
    with write_transaction(nights.database) as connection:
        connection.execute(update(jobs).filter_by(id=job).values(alert_id=alert.id))
        _, changes = changes_by_cell(connection, alert.id)
    others = {cell for cell, change in changes.items() if change.benchmark in unexplained}
    found = Bisection(job, "culprit", "one commit", culprit="ab" * 20, subject="Tile it")
    end_bisection(nights.database, found, TARGETS, others)


@on_both_databases
def test_cells_that_the_culprit_does_not_explain_move_to_a_new_alert(nights):
    nights.quiet(USUAL)
    changed = {"a": 300, "b": 150, "c": 200, "d": BROKEN}
    alert = nights.run(changed, environment={"driver": "590"}).alert
    nights.triage(alert, "acknowledged")
    assign(nights.database, alert.id, AssignmentRequest(assignee="bo"), "ada", [])
    bisect(nights, alert, ("b", "c"))
    old, new = nights.alerts()
    assert (old.assignee, new.assignee) == ("bo", "bo")
    assert (old.benchmarks, old.cells, new.benchmarks, new.cells) == (["a", "d"], 2, ["c", "b"], 2)
    assert [change.benchmark for change in new.changes if change.metric == "gpu_time"] == ["c", "b"]
    assert (old.cause, new.cause) == ('commit ababababab, "Tile it"', "driver: 580.1 → 590")
    assert (old.explanation.bisection.split_into, new.state) == (new.id, "acknowledged")


def test_an_alert_is_not_split_if_all_its_cells_would_move(nights):
    nights.quiet(USUAL)
    bisect(nights, nights.run(USUAL | {"a": 300, "b": 150}).alert, ("a", "b"))
    (alert,) = nights.alerts()
    assert (alert.benchmarks, alert.explanation.bisection.split_into) == (["a", "b"], None)
