"""`warpwatch results`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from warpwatch_orchestrator.cli import endings, options

if TYPE_CHECKING:
    from warpwatch_orchestrator.store.reading import JobReport


def results(
    job: Annotated[int | None, Option(metavar="ID", help="The latest by default.")] = None,
    details: options.Details = False,
    as_json: options.AsJson = False,
) -> None:
    """Print a stored job."""
    from warpwatch_orchestrator.settings import read_settings
    from warpwatch_orchestrator.store.database import open_database
    from warpwatch_orchestrator.store.ledger import close_abandoned_jobs
    from warpwatch_orchestrator.store.reading import read_job

    with endings.explained(as_json), open_database(read_settings().database_url) as database:
        close_abandoned_jobs(database)
        report = read_job(database, job, with_attachments=details)
    present(report, as_json=as_json, details=details)


def present(report: "JobReport", *, as_json: bool, details: bool) -> None:
    from warpwatch_orchestrator.report.document import job_document
    from warpwatch_orchestrator.report.job import print_job
    from warpwatch_orchestrator.report.terminal import console

    if as_json:
        endings.print_json(job_document(report))
    else:
        print_job(console(), report, details=details)
