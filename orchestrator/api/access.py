"""Authentication and roles, as FastAPI dependencies.

Every route under /api/v1 needs a valid token. A route that needs more than the role `read` takes
an argument of type `Reporter`, `Submitter`, `Admin` or `ServerAdmin`, and receives the caller's
token in it. Its `Database` sees only that token's projects.
"""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Header, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy import Engine

from warpwatch.model.api.token import Role, Token
from warpwatch_orchestrator.app.submit import Sender
from warpwatch_orchestrator.store.projects.visibility import limited_to
from warpwatch_orchestrator.store.service.tokens import find_token

_BEARER = HTTPBearer(auto_error=False, description="A token from `warpwatch token create`.")
_KEY_HELP = "Makes a retry safe: a request with the same token, key and body returns the same job."


async def _database(request: Request) -> Engine:
    database: Engine = request.app.state.database
    return database


WholeDatabase = Annotated[Engine, Depends(_database)]
"""The database with all its projects, for what happens without a token."""
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]


def authenticate(request: Request, database: WholeDatabase, bearer: Bearer) -> Token:
    """Returns the request's token. Responds with 401 if it is missing, unknown or revoked."""
    token = find_token(database, bearer.credentials) if bearer else None
    if token and not token.revoked_at:
        request.state.caller = token.name  # For the request log.
        return token
    if bearer is None:
        message = "a token is needed. Set WARPWATCH_TOKEN, or send `Authorization: Bearer TOKEN`."
    else:
        message = "this token has been revoked." if token else "this server knows no such token."
    raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


Reader = Annotated[Token, Depends(authenticate)]


async def _visible_database(token: Reader, database: WholeDatabase) -> Engine:
    return limited_to(database, token.projects)


Database = Annotated[Engine, Depends(_visible_database)]


def _require_role(role: Role) -> Callable[[Token], Awaitable[Token]]:
    """Returns a dependency that responds with 403 if the token's role is lower than `role`."""

    async def check(token: Reader) -> Token:
        if token.may(role):
            return token
        raise HTTPException(403, f'this needs the role "{role}", but the token has "{token.role}".')

    return check


Reporter = Annotated[Token, Depends(_require_role("report"))]
Submitter = Annotated[Token, Depends(_require_role("submit"))]
Admin = Annotated[Token, Depends(_require_role("admin"))]


async def _server_admin(token: Admin) -> Token:
    if token.projects is None:
        return token
    raise HTTPException(403, "this affects other teams, so it needs a token for all projects.")


ServerAdmin = Annotated[Token, Depends(_server_admin)]
"""The role `admin`, in a token that is not limited to some projects."""


async def _sender(
    request: Request,
    token: Submitter,
    idempotency_key: Annotated[
        str | None, Header(min_length=1, max_length=200, description=_KEY_HELP)
    ] = None,
) -> Sender:
    return Sender(token.name, request.app.state.max_jobs, idempotency_key)


JobSender = Annotated[Sender, Depends(_sender)]
"""For the routes that queue a job: the role `submit`, and the `Idempotency-Key` header."""
