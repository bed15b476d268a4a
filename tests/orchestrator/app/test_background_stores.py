"""Tests of what may happen to a job while its results are being stored on another thread."""

import threading

import pytest
from sqlalchemy import event, func, select
from sqlalchemy.exc import IntegrityError

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.packed_result import pack
from warpwatch.model.result import Metric, Result
from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator.app import background_stores
from warpwatch_orchestrator.app.record_results import ResultRecorder
from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_orchestrator.model.progress import Progress
from warpwatch_orchestrator.store.jobs import endings, plans
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.sql.tables import points, results

H100, A100 = DeviceInfo("H100", "GPU-a", True), DeviceInfo("A100", "GPU-b", True)
TIMED = pack(Result("ok", metrics={"time": Metric(1.0, "s")}))


@pytest.fixture
def database_url(postgresql_url):
    return postgresql_url


@pytest.fixture
def job(database, matrix_of, monkeypatch):
    """Cells 0 to 3 are claimed by an H100, and 10 to 13 by an A100."""
    monkeypatch.setattr(background_stores, "_MIN_RESULTS", 1)
    job = plans.create_job(database, *matrix_of(), ["H100", "A100"], Provenance())
    job.claim_all([(H100, 1), (A100, 1)])
    return job


@pytest.fixture
def finish_storing(database, job):
    """Starts to store those cells, and pauses before the job's row is locked."""
    paused, resumed = threading.Event(), threading.Event()

    @event.listens_for(database, "after_cursor_execute")
    def pause(connection, cursor, statement, *_):
        if statement.startswith("UPDATE cells") and not paused.is_set():
            paused.set()
            assert resumed.wait(60)

    recorder = ResultRecorder(job, Progress())
    recorder.add(Delivery(dict.fromkeys(range(4), TIMED), H100, {}))
    recorder.add(Delivery(dict.fromkeys(range(10, 14), TIMED), A100, {}))
    recorder.store(only_if_due=True)
    assert paused.wait(60)

    def finish_storing():
        """Returns the numbers of the job's finished cells, of results and of values."""
        resumed.set()
        recorder.store()
        with database.connect() as connection:
            rows = [
                connection.scalar(select(func.count()).select_from(t)) for t in (results, points)
            ]
            return read_job_record(connection, job.id).cells_done, *rows

    yield finish_storing
    resumed.set()


def test_cells_are_claimed_and_other_results_stored_meanwhile(job, finish_storing):
    assert list(job.claim(H100, 1)) == [4, 5, 6, 7]
    job.accept([Delivery({4: TIMED}, H100, {"host": "other"})])
    assert finish_storing() == (9, 9, 9)


def test_nothing_is_stored_if_another_dispatcher_adopts_the_job(database, job, finish_storing):
    plans.update_owned_job(database, job.id, owner="another")
    assert finish_storing() == (0, 0, 0)


def test_nothing_is_stored_if_the_job_is_cancelled(database, job, finish_storing):
    endings.cancel(database, job.id, "ada")
    assert finish_storing() == (0, 0, 0)


def test_only_the_other_results_are_stored_if_some_cells_are_dropped(database, job, finish_storing):
    endings.drop_device_models(database, job.id, [job.spans["A100"]], "no worker")
    assert finish_storing() == (4, 4, 4)


def test_an_error_in_the_background_is_raised_by_the_next_store(job):
    recorder = ResultRecorder(job, Progress())
    recorder.add(Delivery({0: TIMED._replace(status=None)}, H100, {}))
    recorder.store(only_if_due=True)
    with pytest.raises(IntegrityError):
        recorder.store()
