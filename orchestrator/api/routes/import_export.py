"""Routes that import result files and export stored results."""

import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from warpwatch.model.api.imports import ImportReport
from warpwatch.model.errors import error_prefix
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.api.access import Database, Reporter
from warpwatch_orchestrator.api.bodies import read_chunks
from warpwatch_orchestrator.api.parameters import Benchmark, Job, Project, Text
from warpwatch_orchestrator.api.responses import json_response
from warpwatch_orchestrator.api.tags_line import parse_tags_line, read_tags_line
from warpwatch_orchestrator.app.export_results import export
from warpwatch_orchestrator.app.imports.file_rows import ImportOptions
from warpwatch_orchestrator.app.imports.import_report import MAX_REPORTED_RESULTS
from warpwatch_orchestrator.app.imports.import_results import import_and_report
from warpwatch_orchestrator.formats.dates import parse_date_option
from warpwatch_orchestrator.formats.files import open_files
from warpwatch_orchestrator.formats.size_limits import MAX_BYTES
from warpwatch_orchestrator.model.file_formats import ExportFormat
from warpwatch_orchestrator.spec.fields import Name
from warpwatch_orchestrator.store.imports.export_rows import ExportScope

router = APIRouter(tags=["import and export"])

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_FILE_BODY = {"requestBody": {"required": True, "content": _FILE}}
_TOO_LARGE = f"an import may have at most {MAX_BYTES >> 30} GiB. Split it into several files."
_MEDIA_TYPES = dict.fromkeys(("jsonl", "pytorch-v3"), "application/x-ndjson")
_MEDIA_TYPES |= {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
_EXPORT_CONTENT: dict[str, object] = {media_type: {} for media_type in _MEDIA_TYPES.values()}


class _ImportQuery(ImportOptions, use_attribute_docstrings=True):
    """The query parameters of `POST /imports`."""

    name: Name = "upload"
    """The file's name. The benchmark of a Triton CSV file is named after it."""
    limit: Annotated[int, Field(ge=0, le=MAX_REPORTED_RESULTS)] = MAX_REPORTED_RESULTS
    """The maximum number of `results` to return. All results are imported in any case."""
    details: bool = False
    """Add the samples and the log to each result that is returned."""
    git_tags_line: bool = False
    """The body has one line before the file: a JSON object with the hash of each tag's commit."""


@router.post("/imports", response_model=ImportReport, openapi_extra=_FILE_BODY)
async def import_file(
    token: Reporter, query: Annotated[_ImportQuery, Query()], request: Request, database: Database
) -> Response:
    """Import another tool's results, or a warpwatch export. Needs the role `report`.

    The body is the file, which may be gzipped, or a zip archive of several files.
    """

    def import_body(path: Path, tags_line: bytes) -> Response:
        git_tags = parse_tags_line(tags_line) if query.git_tags_line else None
        files, destinations = open_files(path, query.name), request.app.state.destinations
        report = import_and_report(
            database,
            files,
            query,
            destinations,
            limit=query.limit,
            details=query.details,
            by=token.name,
            git_tags=git_tags,
        )
        imported = report.imported
        logs.info("imported", results=imported.added, jobs=imported.jobs_added, by=token.name)
        return json_response(report)

    chunks = read_chunks(request, MAX_BYTES, _TOO_LARGE)
    tags_line, start = await read_tags_line(chunks) if query.git_tags_line else (b"", b"")
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "body")).open("wb") as file:
            file.write(start)
            async for chunk in chunks:
                file.write(chunk)
        return await run_in_threadpool(import_body, path, tags_line)


@router.get("/export", response_class=Response, responses={200: {"content": _EXPORT_CONTENT}})
def export_results(
    database: Database,
    format: Annotated[ExportFormat, Query(description="The file format.")] = "jsonl",
    project: Project = None,
    job: Job = None,
    since: Annotated[Text | None, Query(description="Only jobs from this date on.")] = None,
    benchmark: Benchmark = None,
    commit: Annotated[Text | None, Query(description="Only this tag or hash prefix.")] = None,
) -> Response:
    """Stream stored results as a file. Importing a `jsonl` export restores the same series."""
    with error_prefix("since: "):
        start = parse_date_option(since) if since else None
    scope = ExportScope(project, job, start, benchmark, commit)
    return StreamingResponse(export(database, format, scope), media_type=_MEDIA_TYPES[format])
