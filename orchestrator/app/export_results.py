"""The use case of `warpwatch export`: streams stored results in one of the export formats."""

from collections.abc import Iterator

from sqlalchemy import Engine

from warpwatch.model.errors import NotFound, describe_unknown
from warpwatch_orchestrator.formats import export_writers
from warpwatch_orchestrator.model.file_formats import ExportFormat
from warpwatch_orchestrator.store.imports import import_memory
from warpwatch_orchestrator.store.imports.export_rows import (
    ExportScope,
    read_chunks,
    read_fingerprints,
)
from warpwatch_orchestrator.store.jobs.job_queries import read_stored_job
from warpwatch_orchestrator.store.projects.codebases import read_codebases
from warpwatch_orchestrator.store.projects.shared_rows import project_names
from warpwatch_orchestrator.store.projects.thresholds import list_thresholds


def export(database: Engine, format: ExportFormat, scope: ExportScope) -> Iterator[bytes]:
    """Returns the export's bytes. An unknown job or project raises now, and not in mid-stream."""
    with database.connect() as connection:
        if scope.job:
            read_stored_job(connection, scope.job)  # Raises `NotFound` for an unknown job.
        projects = project_names(connection)
        if scope.project is not None and scope.project not in projects:
            raise NotFound(f"--project: {describe_unknown('project', scope.project, projects)}")
        codebases = [] if scope.job else read_codebases(connection)
        is_complete = format == "jsonl" and scope == ExportScope()
        memory = list(import_memory.export_lines(connection)) if is_complete else []
    chunks = read_chunks(database, scope, with_attachments=format == "jsonl")
    if format == "csv":
        return export_writers.write_csv(chunks)
    if format == "parquet":
        return export_writers.write_parquet(chunks)
    if format == "pytorch-v3":
        return export_writers.write_pytorch_v3(chunks, with_untracked=bool(scope.job))
    settings: list[dict[str, object]] = [
        {"threshold": threshold} for threshold in list_thresholds(database, scope.project)
    ]
    settings += [
        {"codebase": {"project": stored.project, "identity": stored.codebase.as_json()}}
        for stored in codebases
        if scope.project in (None, stored.project)
    ]
    # A fingerprint does not say which result it is of, so only a complete export has them.
    fingerprints = read_fingerprints(database) if is_complete else ()
    return export_writers.write_json_lines([*settings, *memory], chunks, fingerprints)
