"""Routes that read results, their logs and samples, and summaries of one job's results."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi.responses import PlainTextResponse

from warpwatch.model.api.graph_summary import Graphs
from warpwatch.model.api.job_values import BenchmarkValues, Roofline
from warpwatch.model.api.result import ResultPage, Samples, StoredResult
from warpwatch.model.json_values import Json
from warpwatch.model.result import Status
from warpwatch.model.unicode import to_bytes
from warpwatch_orchestrator.api.access import Database
from warpwatch_orchestrator.api.parameters import Cells, Id, JobId, Paged, RowCount, Text
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app.summaries.jobs import read_benchmark, read_graphs, read_roofline
from warpwatch_orchestrator.render.job_document import result_document
from warpwatch_orchestrator.store.results import result_queries
from warpwatch_orchestrator.store.results.result_queries import ResultFilter

router = APIRouter(tags=["results"], route_class=RecordRoute)


async def _result_filter(
    cells: Cells,
    status: Annotated[Status | None, Query(description="Only results with this status.")] = None,
    details: Annotated[bool, Query(description="Add each result's samples and log.")] = False,
) -> ResultFilter:
    return ResultFilter(cells, status, details)


Filters = Annotated[ResultFilter, Depends(_result_filter)]
CellLimit = Annotated[
    RowCount | None, Query(description="Maximum cells in each list. All by default.")
]
_ORDER = Query(description="Which speed-ups come first.")
ResultId = Annotated[Id, Path(description="The result's id.")]


@router.get("/jobs/{id}/results", response_model=ResultPage)
def list_results_of_job(id: JobId, filters: Filters, page: Paged, database: Database) -> Json:
    """List a job's results in the order of its cells.

    While the job runs, new results can appear on pages that have already been read.
    """
    return _page(result_queries.list_results(database, id, filters, page))


@router.get("/jobs/{id}/reruns", response_model=ResultPage)
def list_reruns_of_job(id: JobId, filters: Filters, page: Paged, database: Database) -> Json:
    """List the re-runs that confirmed or cleared a job's suspects, oldest first."""
    return _page(result_queries.list_results(database, id, replace(filters, reruns=True), page))


@router.get("/results", response_model=ResultPage)
def list_results(filters: Filters, page: Paged, database: Database) -> Json:
    """List the results of all jobs, newest first."""
    return _page(result_queries.list_results(database, None, filters, page))


@router.get("/results/{id}", response_model=StoredResult)
def get_result(id: ResultId, database: Database) -> Json:
    """Get a result, with its samples and its log."""
    return result_document(result_queries.read_result(database, id))


@router.get("/results/{id}/log", responses={200: {"content": {"text/plain": {}}}})
def get_log(id: ResultId, database: Database) -> Response:
    """Get what the cell printed, as plain text. It is empty after `warpwatch db prune`."""
    log = result_queries.read_result(database, id).log or ""
    return PlainTextResponse(to_bytes(log))


@router.get("/results/{id}/samples")
def get_samples(id: ResultId, database: Database) -> Samples:
    """Get a result's samples, by metric. There are none after `warpwatch db prune`."""
    return Samples(result_queries.read_result(database, id).samples or {})


@router.get("/jobs/{id}/values")
def get_values(
    id: JobId,
    database: Database,
    benchmark: Annotated[Text | None, Query(description="The job's first by default.")] = None,
    limit: CellLimit = None,
) -> BenchmarkValues:
    """Get the values of one benchmark's cells in a job, and their changes from the baseline."""
    return read_benchmark(database, id, benchmark, limit)


@router.get("/jobs/{id}/roofline")
def get_roofline(id: JobId, database: Database, limit: CellLimit = None) -> Roofline:
    """Get the FLOP/s and the bandwidth that a job's cells reached, and their devices' ceilings."""
    return read_roofline(database, id, limit)


@router.get("/jobs/{id}/graphs")
def get_graphs(
    id: JobId,
    database: Database,
    limit: CellLimit = None,
    order: Annotated[Literal["best", "worst"], _ORDER] = "best",
) -> Graphs:
    """Get the cells of a job that CUDA graphs made faster, and those that could not use graphs."""
    return read_graphs(database, id, limit, worst_first=order == "worst")


def _page(page: ResultPage) -> Json:
    """Returns the page as JSON. A result has the keys `samples` and `log` only with `details`."""
    return vars(page) | {"results": list(map(result_document, page.results))}
