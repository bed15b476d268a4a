"""What the API says: records as JSON, and errors as `{"error": ...}`."""

from collections.abc import Mapping
from dataclasses import dataclass

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from warpwatch.errors import BadInput, Conflict, NotFound, QueueFull
from warpwatch.records import Json
from warpwatch.wire import encode
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.store.database import DATABASE_DOWN

_STATUS_OF: dict[type[Exception], int] = {
    BadInput: 422,
    NotFound: 404,
    Conflict: 409,
    QueueFull: 429,
}
_LONGEST_ERROR = 4000


@dataclass(frozen=True)
class Error:
    error: str


def answer(document: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(document), status, headers, "application/json")


def refusal(message: str, status: int, headers: Mapping[str, str] | None = None) -> Response:
    return answer(Error(message[:_LONGEST_ERROR]), status, headers)


def explain_errors(app: FastAPI) -> None:
    kinds = (*_STATUS_OF, *DATABASE_DOWN, HTTPException, RequestValidationError, ClientDisconnect)
    for kind in (*kinds, Exception):
        app.add_exception_handler(kind, _explain)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        detail = error.detail
        if error.status_code == 404:
            detail = (
                f"there is no route {request.url.path}. /openapi.json lists them, under /api/v1."
            )
        return refusal(detail, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        name = next(step for step in reversed(problem["loc"]) if isinstance(step, str))
        message = problem["msg"].removeprefix("Value error, ")
        return refusal(f"{name}: {message[0].lower()}{message[1:]}.", 422)
    if isinstance(error, ClientDisconnect):
        return refusal("the body was cut short.", 400)
    if isinstance(error, DATABASE_DOWN):
        logs.warning("database unreachable", path=request.url.path)
        return refusal("the database cannot be reached. Try again.", 503, {"Retry-After": "2"})
    if status := _STATUS_OF.get(type(error)):
        return refusal(str(error), status, {"Retry-After": "60"} if status == 429 else None)
    return refusal("the server failed; its log has the cause.", 500)
