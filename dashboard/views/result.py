"""The Result page: the result panel on a page of its own."""

from warpwatch.model.errors import BadInput
from warpwatch.model.labels import cell_label
from warpwatch_dashboard.components.result_panel import fetch_result, result_panel
from warpwatch_dashboard.components.series_links import main_series
from warpwatch_dashboard.markup import link, title
from warpwatch_dashboard.session import url


def page() -> None:
    if not (result_id := url.use_id("id")):
        raise BadInput("this link names no result.")
    result, job = fetch_result(result_id)
    series = main_series(job.project, result)
    title(
        cell_label(result),
        link("History", "series", id=series) if series else None,
        link("Matrix", "matrix", job=job.id, benchmark=result.benchmark),
    )
    result_panel(result, job)
