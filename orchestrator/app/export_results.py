"""The use case of `warpwatch export`: streams stored results in one of the export formats."""

from collections.abc import Iterator

from sqlalchemy import Connection, Engine

from warpwatch.model.errors import NotFound, describe_unknown
from warpwatch_orchestrator.formats import export_writers
from warpwatch_orchestrator.model.file_formats import ExportFormat
from warpwatch_orchestrator.store.imports import import_memory
from warpwatch_orchestrator.store.imports.export_rows import (
    ExportScope,
    has_commit,
    read_chunks,
    read_fingerprints,
)
from warpwatch_orchestrator.store.imports.series_lines import read_series_lines
from warpwatch_orchestrator.store.jobs.job_queries import read_stored_job
from warpwatch_orchestrator.store.projects.codebases import read_codebases
from warpwatch_orchestrator.store.projects.shared_rows import project_names
from warpwatch_orchestrator.store.projects.tags import find_tag, suggest_tag
from warpwatch_orchestrator.store.projects.thresholds import list_thresholds
from warpwatch_orchestrator.store.projects.visibility import is_limited


def export(database: Engine, format: ExportFormat, scope: ExportScope) -> Iterator[bytes]:
    """Returns the export's bytes. An unknown name in `scope` raises now, not in mid-stream."""
    with database.connect() as connection:
        if scope.job:
            read_stored_job(connection, scope.job)  # Raises `NotFound` for an unknown job.
        projects = project_names(connection)
        if scope.project is not None and scope.project not in projects:
            raise NotFound(f"--project: {describe_unknown('project', scope.project, projects)}")
        if scope.commit and not has_commit(connection, scope.commit, scope.project):
            only_project = projects[0] if len(projects) == 1 else None
            raise _unknown_commit(connection, scope.commit, scope.project or only_project)
        codebases = [] if scope.job else read_codebases(connection)
        is_complete = format == "jsonl" and scope == ExportScope() and not is_limited(database)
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
    with database.connect() as connection:
        settings += read_series_lines(connection, scope)
    # A fingerprint does not say which result it is of, so only a complete export has them.
    fingerprints = read_fingerprints(database) if is_complete else ()
    return export_writers.write_json_lines([*settings, *memory], chunks, fingerprints)


def _unknown_commit(connection: Connection, name: str, project: str | None) -> NotFound:
    guess = None
    if project and not find_tag(connection, name, project):
        guess = suggest_tag(connection, name, project)
    where = f" of project {project}" if project else ""
    message = f'--commit: no job{where} has run at the commit or tag "{name}".'
    return NotFound(f"{message} {guess}" if guess else message)
