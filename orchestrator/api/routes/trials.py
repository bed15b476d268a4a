"""Routes for comparisons, bisections and backfills. Those that measure do so by queueing a job."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from warpwatch.model.api.alert import Bisection
from warpwatch.model.api.backfill import Backfill
from warpwatch.model.api.comparison import Comparison, RowOutcome
from warpwatch_orchestrator.analysis.comparison.row_choice import RowChoice
from warpwatch_orchestrator.api.access import Database, JobSender
from warpwatch_orchestrator.api.bodies import body
from warpwatch_orchestrator.api.parameters import AlertId, Benchmark, Id, JobId, RowCount, Text
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app.alerts import alert_bisection
from warpwatch_orchestrator.app.backfills.next_job import advance_on_server
from warpwatch_orchestrator.app.comparisons.compare import ComparisonQuery, compare
from warpwatch_orchestrator.app.submit import submit
from warpwatch_orchestrator.spec.backfill import BackfillRequest
from warpwatch_orchestrator.spec.codebase import parse_codebase
from warpwatch_orchestrator.spec.submission import Priority
from warpwatch_orchestrator.spec.trials import BisectionRequest, ComparisonRequest
from warpwatch_orchestrator.store.jobs.bisections import read_bisection

from .jobs import QUEUES_A_JOB, queued_response

router = APIRouter(tags=["comparisons and bisections"], route_class=RecordRoute)

_A = Query(description="Before: a job id, branch, commit, tag, variant or device model.")
_B = Query(description="After. It names the same kinds of thing as `a`.")
_PROJECT = Query(description="The project in which to look for `a` and `b`.")
_JOB = Query(description="The job whose variants or device models `a` and `b` name.")
_ACROSS_DEVICES = Query(description="Compare one device model with another.")
_THRESHOLD = Query(description="The smallest change of a time that counts, in percent.")
_LIMIT = Query(description="The maximum number of rows. All by default.")
_OUTCOME = Query(description="Only rows with this outcome. May be repeated.")
_ORDER = Query(description="Which rows come first: those that decide the verdict, or the largest.")
_LARGEST = Query(description="Also return this many of the largest changes, even beyond `limit`.")
_EXPLAIN = Query(description="Say what changed in the kernels of the five worst cells.")
_CODEBASE = Query(description="The client's repository, as JSON. It chooses the default project.")


@router.get("/comparisons")
def get_comparison(
    database: Database,
    a: Annotated[Text | None, _A] = None,
    b: Annotated[Text | None, _B] = None,
    project: Annotated[Text | None, _PROJECT] = None,
    job: Annotated[Id | None, _JOB] = None,
    across_devices: Annotated[bool, _ACROSS_DEVICES] = False,
    threshold: Annotated[float | None, _THRESHOLD] = None,
    benchmark: Benchmark = None,
    limit: Annotated[RowCount | None, _LIMIT] = None,
    outcome: Annotated[list[RowOutcome] | None, _OUTCOME] = None,
    order: Annotated[Literal["verdict", "size"], _ORDER] = "verdict",
    largest: Annotated[RowCount, _LARGEST] = 0,
    codebase: Annotated[str | None, _CODEBASE] = None,
    explain: Annotated[bool, _EXPLAIN] = False,
) -> Comparison:
    """Compare the stored results of `a` and `b`.

    Without `b`, the job `a` is compared with its baseline. Without either, the latest job is.
    `limit`, `outcome`, `order` and `largest` choose only the `rows`: the other fields cover
    every row.
    """
    cells = (a, b, project, job, across_devices, threshold, benchmark)
    rows = RowChoice(limit, outcome or (), order == "size", largest)
    return compare(
        database, ComparisonQuery(*cells, rows, codebase=parse_codebase(codebase), explain=explain)
    )


@router.post("/comparisons", **QUEUES_A_JOB)
def submit_comparison(
    sender: JobSender,
    request: Annotated[ComparisonRequest, body(ComparisonRequest, spec_depth=1)],
    database: Database,
) -> Response:
    """Queue two specs, `a` and `b`, to be measured in alternating rounds. Needs the role `submit`.

    Returns the job of `b`. When that job is done, pass its id as `a` to `GET /comparisons`.
    """
    return queued_response(database, *submit(database, request, sender))


@router.post("/bisections", **QUEUES_A_JOB)
def submit_bisection(
    sender: JobSender,
    request: Annotated[BisectionRequest, body(BisectionRequest, spec_depth=1)],
    database: Database,
) -> Response:
    """Queue a bisection of commits, or of a package's versions. Needs the role `submit`.

    Returns the bisection's job. A bisection has the same id as its job.
    """
    return queued_response(database, *submit(database, request, sender))


@router.post("/alerts/{id}/bisect", **QUEUES_A_JOB)
def bisect_alert(
    sender: JobSender,
    id: AlertId,
    database: Database,
    priority: Annotated[Priority | None, Query(description="`normal` by default.")] = None,
) -> Response:
    """Queue a bisection of an alert. Needs the role `submit`.

    If the alert is already being bisected, returns that bisection's job.
    """
    return queued_response(database, *alert_bisection.submit(database, id, sender, priority))


@router.get("/bisections/{id}")
def get_bisection(id: JobId, database: Database) -> Bisection:
    """Get what a bisection has found so far."""
    return read_bisection(database, id)


@router.post("/backfills")
def advance_backfill(
    sender: JobSender,
    request: Annotated[BackfillRequest, body(BackfillRequest, spec_depth=1)],
    database: Database,
) -> Backfill:
    """Queue a backfill's next job, and get what it has found so far. Needs the role `submit`.

    While the `status` is `running`, wait for the last of the `jobs`, and send the request again
    with their ids. No job is queued while another of the same backfill is active.
    """
    return advance_on_server(database, request, sender)
