"""Tests of claiming a job's cells, of giving them back, and of storing many devices' results."""

import pytest
from sqlalchemy import event, insert, select
from sqlalchemy.exc import IntegrityError

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.packed_result import pack
from warpwatch.model.result import Metric, Result
from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_orchestrator.store.jobs import endings
from warpwatch_orchestrator.store.jobs.plans import create_job, update_owned_job
from warpwatch_orchestrator.store.results.result_queries import read_job_report
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import job_cells, points, results, series

A, B, C = (DeviceInfo("H100", f"GPU-{name}", True) for name in "abc")
OTHER = DeviceInfo("A100", "GPU-d", True)


@pytest.fixture
def new_job(database, matrix_of):
    """Each model has ten cells: two groups of four, and two of one."""
    return lambda: create_job(database, *matrix_of(), ["H100", "A100"], Provenance())


def positions(claims):
    return [list(claimed) for claimed in claims]


def test_devices_claim_whole_groups_of_their_model_in_one_call(new_job):
    job = new_job()
    claims = job.claim_all([(A, 1), (OTHER, 5), (B, 5), (C, 9), (A, 1)])
    assert positions(claims) == [[0, 1, 2, 3], [*range(10, 18)], [4, 5, 6, 7, 8], [9], []]
    assert [claim.group for claim in claims[2].values()] == [4, 4, 4, 4, 8]
    assert {p: claim.cell for p, claim in claims[2].items()} == job.cells_at(range(4, 9))
    assert (job.waiting("H100"), job.waiting("A100")) == (0, 2)


def test_a_device_gets_its_own_cells_then_new_ones_then_the_last_of_the_others(new_job):
    first = new_job()
    for device in (A, B):
        first.accept([Delivery(dict.fromkeys(first.claim(device, 4), Result("ok")), device, {})])
    assert positions(new_job().claim_all([(B, 5), (A, 1)])) == [[4, 5, 6, 7, 8], [0, 1, 2, 3]]
    assert positions(new_job().claim_all([(C, 2), (C, 1)])) == [[8, 9], [4, 5, 6, 7]]


def test_cells_that_come_back_are_claimed_again_with_their_crash_scores(new_job):
    job = new_job()
    job.claim_all([(A, 4), (B, 4)])
    job.release([2, 3, 9])  # 9 is not claimed.
    job.requeue_lost([5, 6, 7], [5], 2)
    assert job.waiting("H100") == 7
    scores = {position: claim.crash_score for position, claim in job.claim(C, 99).items()}
    assert scores == {2: 0, 3: 0, 5: 2, 6: 0, 7: 0, 8: 0, 9: 0}


def test_cells_that_another_process_dropped_are_not_counted_or_claimed(database, new_job):
    counting, claiming = new_job(), new_job()
    for job in (counting, claiming):
        job.claim_all([(A, 1), (OTHER, 1)])
        endings.drop_device_models(database, job.id, [job.spans["H100"]], "no worker")
    assert (counting.waiting("H100"), counting.waiting("A100")) == (0, 6)
    assert positions(claiming.claim_all([(A, 1), (OTHER, 1)])) == [[], [14, 15, 16, 17]]


def delivery(device, claims):
    """Each value is its cell's position. Cell 0 has no environment of its own."""
    found = {
        position: Result(
            "ok",
            metrics={"time": Metric(position, "s")},
            samples={"time": [position]} if position % 2 else {},
            environment={"gpu_uuid": device.id} if position else {},
        )
        for position in claims
    }
    return Delivery({p: pack(result) for p, result in found.items()}, device, {"gpu_uuid": "own"})


def stored(database, job):
    report = read_job_report(database, job.id, with_attachments=True)
    with database.connect() as connection:
        workers = dict(connection.execute(select(results.c.id, results.c.worker)).all())
    return [
        (
            r.metrics["time"].value,
            r.samples,
            workers[r.id],
            report.environments[r.environment]["gpu_uuid"],
        )
        for r in report.results
    ]


def test_the_packed_results_of_several_devices_are_stored_with_their_own_cells(database, new_job):
    job = new_job()
    of_a, of_b, of_c = job.claim_all([(A, 4), (B, 4), (C, 1)])
    job.accept([delivery(C, of_c), delivery(B, list(of_b)[:1]), delivery(A, list(of_a)[:2])])
    job.accept([delivery(B, [5, 9])])  # 9 is not claimed.
    assert stored(database, job) == [
        (0, {}, A.id, "own"),
        (1, {"time": [1]}, A.id, A.id),
        (4, {}, B.id, B.id),
        (5, {"time": [5]}, B.id, B.id),
        (8, {}, C.id, C.id),
    ]


def test_results_can_be_stored_after_a_transaction_was_rolled_back(database, new_job):
    job = new_job()
    job.claim(A, 1)
    broken = pack(Result("ok", environment={"gpu_uuid": A.id}))._replace(status=None)
    with pytest.raises(IntegrityError):
        job.accept([Delivery({1: broken}, A, {})])
    job.accept([delivery(A, [1])])
    assert stored(database, job) == [(1, {"time": [1]}, A.id, A.id)]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_series_that_another_process_has_just_created_is_used(database, new_job):
    job = new_job()
    job.claim(A, 1)
    job.accept([delivery(A, [0])])
    with database.connect() as connection:
        later = connection.scalars(select(job_cells.c.cell_id).filter_by(position=1)).one()

    @event.listens_for(database, "savepoint", once=True)
    def create_series(*_):
        with write_transaction(database) as other:
            other.execute(insert(series).values(id=99, cell_id=later, metric="time", unit="s"))

    job.accept([delivery(A, [1, 2])])
    with database.connect() as connection:
        by_value = dict(connection.execute(select(points.c.value, points.c.series_id)).all())
    assert (by_value[1], len(set(by_value.values()))) == (99, 3)


def test_a_dispatcher_that_was_replaced_cannot_end_its_job(database, new_job):
    own, adopted = new_job(), new_job()
    update_owned_job(database, adopted.id, owner="another")
    for job in (own, adopted):
        job.finish("failed", "its results could not be stored")
    statuses = [read_job_report(database, job.id).job.status for job in (own, adopted)]
    assert statuses[0] == "failed" and statuses[1] in ("queued", "running")
