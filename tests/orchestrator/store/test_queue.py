"""Tests of claiming a job's cells, and of giving them back."""

import pytest

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.result import Result
from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_orchestrator.store.jobs import endings
from warpwatch_orchestrator.store.jobs.plans import create_job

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
