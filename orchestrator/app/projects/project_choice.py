"""Chooses the project of a job that names none.

The first codebase in a store gets `default`, and each unrelated one gets a project of its own.

A token that is limited to some projects makes no new project, and stores no codebase. Otherwise it
could claim another team's repository, and receive the results of that team's next job.
"""

import itertools

from sqlalchemy import Connection

from warpwatch.repository.codebase import Codebase
from warpwatch_orchestrator.model.project import DEFAULT_PROJECT, KnownCodebase
from warpwatch_orchestrator.store.projects import codebases
from warpwatch_orchestrator.store.projects.shared_rows import project_names
from warpwatch_orchestrator.store.projects.visibility import (
    is_limited,
    require_visible,
    visible_projects,
)

from . import codebase_match
from .default_project import can_use_default

_MAX_NAME_LENGTH = 190  # A project's name may have 200 characters. This leaves room for "-2".
# The strongest evidence comes first.
_MATCH_TESTS = (
    codebase_match.has_same_history,
    codebase_match.is_in_same_place,
    codebase_match.is_a_copy_outside_git,
)


def find_project(connection: Connection, codebase: Codebase | None) -> str:
    """Returns the project that the codebase already has, or `default`. Stores nothing.

    If only one project is visible, returns that.
    """
    if len(visible := visible_projects(connection) or ()) == 1:
        return visible[0]
    if codebase is None:
        return DEFAULT_PROJECT
    stored = codebases.read_codebases(connection)
    nearby = (other for other in stored if codebase_match.is_next_to(other.codebase, codebase))
    match = _match(stored, codebase) or next(nearby, None)
    return match.project if match else DEFAULT_PROJECT


def propose_project(connection: Connection, codebase: Codebase | None) -> str:
    """Returns the project that `assign_project` would choose. Stores nothing."""
    if codebase is None or not codebase.files or is_limited(connection):
        return find_project(connection, codebase)
    stored = codebases.read_codebases(connection)
    if match := _match(stored, codebase):
        return match.project
    in_default = [other.codebase for other in stored if other.project == DEFAULT_PROJECT]
    if can_use_default(connection, codebase, in_default):
        return DEFAULT_PROJECT
    taken = {DEFAULT_PROJECT, *project_names(connection)}
    base = codebase.name[:_MAX_NAME_LENGTH]
    numbered = (f"{base}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([base], numbered) if name not in taken)


def assign_project(connection: Connection, codebase: Codebase) -> str:
    """Returns the codebase's project, which may be a new one, and stores the codebase.

    A codebase with no files of its own, as in a job of built-in suites, is only looked up.
    """
    if is_limited(connection):
        project = find_project(connection, codebase)
        require_visible(connection, project)
        return project
    codebases.lock_default_project(connection)  # Or two new codebases could both take it.
    project = propose_project(connection, codebase)
    accept_project(connection, project, codebase)
    return project


def accept_project(connection: Connection, project: str, codebase: Codebase | None) -> None:
    """Stores the choice that `propose_project` returned."""
    if codebase is None or not codebase.files or is_limited(connection):
        return
    if project not in {DEFAULT_PROJECT, *project_names(connection)}:
        # A threshold that was set before a codebase's first job is stored under `default`.
        codebases.copy_default_thresholds(connection, project)
    record_codebase(connection, project, codebase)


def record_codebase(connection: Connection, project: str, codebase: Codebase) -> None:
    """Records that the codebase belongs to the project, unless it already belongs to another."""
    if is_limited(connection):
        return
    if (match := _match(codebases.read_codebases(connection), codebase)) is None:
        codebases.insert_codebase(connection, project, codebase)
    elif (combined := codebase_match.combined(match.codebase, codebase)) != match.codebase:
        codebases.update_codebase(connection, match.id, combined)


def _match(stored: list[KnownCodebase], codebase: Codebase) -> KnownCodebase | None:
    matches = (other for test in _MATCH_TESTS for other in stored if test(other.codebase, codebase))
    return next(matches, None)
