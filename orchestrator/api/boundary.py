"""Keeps a token that is limited to some projects from naming anything in the others.

`check_boundary` runs before every route, and checks the ids and projects in its URL. `bodies`
checks a body's `project`. The store checks the rest: see `store/projects/visibility.py`.
"""

from collections.abc import Iterator

from fastapi import Request
from pydantic import TypeAdapter, ValidationError

from warpwatch_orchestrator.store.projects.ownership import RecordKind, require_visible_id
from warpwatch_orchestrator.store.projects.visibility import is_limited, require_visible

from .access import Database
from .parameters import Id

# What `{id}` means, by the part of the path before it. The routes of None check it themselves.
_PATH_KINDS: dict[str, RecordKind | None] = {
    "jobs": "job",
    "bisections": "job",
    "alerts": "alert",
    "series": "series",
    "results": "result",
    "environments": None,
    "notification-targets": None,
}
_QUERY_KINDS: dict[str, RecordKind] = {"job": "job", "series": "series", "before": "result"}
_ID = TypeAdapter[int](Id)


def check_boundary(request: Request, database: Database) -> None:
    """Responds with 404 if the URL names a project, or an id, that the token may not see."""
    if not is_limited(database):
        return
    for name, value in (*request.path_params.items(), *request.query_params.multi_items()):
        if name == "project":
            require_visible(database, value)
    for kind, text in _ids_in(request):
        try:
            record_id = _ID.validate_python(text)
        except ValidationError:
            continue  # The route's own validation, which uses the same type, refuses it.
        require_visible_id(database, kind, record_id)


def _ids_in(request: Request) -> Iterator[tuple[RecordKind, str]]:
    if "id" in request.path_params:
        # A path that is missing from the table raises, so that it cannot go unchecked.
        before_id = request.scope["route"].path.partition("/{id}")[0]
        if kind := _PATH_KINDS[before_id.rpartition("/")[2]]:
            yield kind, request.path_params["id"]
    for name, text in request.query_params.multi_items():
        if name in _QUERY_KINDS:
            yield _QUERY_KINDS[name], text
