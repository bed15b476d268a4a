import pytest
from judged_jobs import TARGETS, on_both_databases
from sqlalchemy import select

from warpwatch_orchestrator.app.alerts.assignments_and_notes import add_note, assign
from warpwatch_orchestrator.spec.alert_requests import AssignmentRequest, NoteRequest
from warpwatch_orchestrator.store.alerts.alert_queries import AlertFilter, list_alerts
from warpwatch_orchestrator.store.sql.pages import PageRequest
from warpwatch_orchestrator.store.sql.tables import audit_log, projects


@pytest.fixture
def give(nights):
    def give(alert, assignee, note=None):
        request = AssignmentRequest(assignee=assignee, note=note)
        return assign(nights.database, alert.id, request, "ada", TARGETS)

    return give


@on_both_databases
def test_the_thread_and_the_audit_log_have_each_change_and_only_a_new_assignee_notifies(
    nights, give
):
    nights.quiet(100)
    alert = nights.run(150).alert
    give(alert, " bo ", "yours")
    give(alert, "bo")
    give(alert, "bo", "still yours")
    nights.triage(alert, "acknowledged", by="bo")
    add_note(nights.database, alert.id, NoteRequest(note="found it"), "bo")
    alert = give(alert, None)
    assert (alert.assignee, alert.state) == (None, "acknowledged")
    assert [(e.label, e.state, e.by, e.note) for e in alert.events[1:]] == [
        ("assigned to bo", "open", "ada", "yours"),
        ("note", "open", "ada", "still yours"),
        ("acknowledged", "acknowledged", "bo", None),
        ("note", "acknowledged", "bo", "found it"),
        ("unassigned", "acknowledged", "ada", None),
    ]
    assert nights.digests()[1:] == [f"default: ada assigned alert {alert.id} to bo"]
    log = select(audit_log.c.by, audit_log.c.summary).join(projects).order_by(audit_log.c.id)
    with nights.database.connect() as connection:
        assert connection.execute(log).all() == [
            ("ada", f"assigned alert {alert.id} to bo"),
            ("ada", f"added a note to alert {alert.id}"),
            ("bo", f"changed alert {alert.id} from open to acknowledged"),
            ("bo", f"added a note to alert {alert.id}"),
            ("ada", f"unassigned alert {alert.id} from bo"),
        ]


def test_an_assigned_alert_is_still_fixed_by_a_recovery_and_keeps_its_assignee(nights, give):
    nights.quiet(100)
    give(nights.run(150).alert, "bo")
    (ended,) = nights.run(100).ended
    assert (ended.state, ended.assignee) == ("fixed", "bo")


def test_an_ad_hoc_jobs_alert_is_in_the_list_of_its_assignee_only(nights, give):
    nights.quiet(100)
    alert = give(nights.run(150, branch="topic").alert, "bo")
    filters = (AlertFilter(assignee=name) for name in ("bo", "cy", None))
    listed = [list_alerts(nights.database, wanted, PageRequest())[0] for wanted in filters]
    assert listed == [[alert], [], []]
