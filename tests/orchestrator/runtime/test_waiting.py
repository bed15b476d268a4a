"""Where a job is placed, and how it waits for a worker. Both databases, and no Ray."""

from datetime import UTC, datetime, timedelta

import pytest

from warpwatch.model.api.worker import StoredWorker
from warpwatch.model.batch import DeviceInfo
from warpwatch.model.result import Result
from warpwatch_orchestrator.app.jobs.placement import place
from warpwatch_orchestrator.app.submit import Sender, submit
from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_orchestrator.model.queue_place import NO_WORKER, QueuePlace
from warpwatch_orchestrator.runtime.housekeeper import Housekeeper
from warpwatch_orchestrator.spec.submission import Submission
from warpwatch_orchestrator.store.jobs import plans
from warpwatch_orchestrator.store.jobs.job_queries import read_job_with_spec
from warpwatch_orchestrator.store.jobs.queue import JobQueue
from warpwatch_orchestrator.store.jobs.queue_places import save_places
from warpwatch_orchestrator.store.service import workers
from warpwatch_orchestrator.store.service.leases import Lease

H100, A100, A10, CPU = "NVIDIA H100 PCIe", "NVIDIA A100", "NVIDIA A10", "CPU (Xeon)"
START = datetime.now(UTC)


@pytest.mark.parametrize(
    ("wanted", "fleet", "models"),
    [
        ([], {H100: "idle", A100: "busy", A10: "offline", CPU: "idle"}, [A100, H100]),
        ([], {CPU: "idle"}, [CPU]),
        ([], {H100: "offline", CPU: "idle"}, []),
        (["a10", "cpu"], {A100: "idle", A10: "idle", CPU: "idle"}, [A10, CPU]),
        (["H100", "A100"], {H100: "idle", A100: "drained"}, [H100, A100]),
        (["H100"], {H100: "idle", "NVIDIA H100 NVL": "offline"}, [H100]),
        (["H100", "B200"], {H100: "idle"}, []),
        (["H100"], {H100: "set_aside"}, []),
    ],
)
def test_devices_places_by_model(wanted, fleet, models):
    workers = [
        StoredWorker(model, "node", model, model != CPU, status, None, None, None, "", None)
        for model, status in fleet.items()
    ]
    placement = place(wanted, workers)
    assert (placement.models, placement.lacking is None) == (models, bool(models))


@pytest.fixture
def job_after(database):
    assert Lease(database, 60).try_acquire()
    worker = StoredWorker("GPU-0", "node", H100, True, "idle", None, None, None, "", {})
    workers.save_workers(database, [worker])
    sent = Submission(benchmarks=["builtin:smoke"], devices=["H100", "A100"], worker_timeout=60)
    submit(database, sent, Sender("me", 9))

    def job_after(seconds, server_started=0):
        Housekeeper(database, 9, START + timedelta(seconds=server_started)).tick(
            START + timedelta(seconds=seconds)
        )
        return read_job_with_spec(database, 1)

    return job_after


def test_a_job_with_no_worker_says_so_and_ends_after_its_wait(job_after):
    lack = f'no worker with a device like "A100" is ready. There are: {H100} (1 ready).'
    assert job_after(0).note == f"{lack} The job waits up to 60 s for one (worker_timeout)."
    assert job_after(59).status == job_after(500, server_started=490).status == "queued"
    job = job_after(61)
    assert (job.status, job.reason, job.note) == (
        "failed",
        f"{lack} The job waited 60 s for one (worker_timeout).",
        None,
    )


def test_without_a_dispatcher_a_job_has_no_place_and_says_why(database, job_after):
    save_places(database, {1: QueuePlace(3, "Waiting.")})
    assert (job_after(0).queue_position, job_after(0).waiting) == (3, "Waiting.")
    Lease(database, 60).release()
    assert (job_after(1).queue_position, job_after(1).waiting) == NO_WORKER


def test_a_model_that_stays_away_costs_its_own_cells_alone(database, job_after, matrix_of):
    plans.begin_planning(database, 1)
    list(plans.enqueue(database, 1, matrix_of()[1], [H100, A100], None))
    ledger, card = JobQueue(database, 1), DeviceInfo(H100, "GPU-0", True)
    claims = ledger.claim(card, 99)
    assert [job_after(seconds).status for seconds in (0, 61)] == ["running"] * 2
    ledger.accept([Delivery(dict.fromkeys(claims, Result("ok")), card, {})])
    assert ledger.end_if_over()
    job = job_after(62)
    assert (job.status, job.cells, job.cells_done) == ("failed", 20, 10)
    assert job.reason.startswith(f"no worker with {A100} is ready.")
