"""Routes that list, create and revoke API tokens."""

from typing import Annotated

from fastapi import APIRouter, Path

from warpwatch.model.api.token import Caller, Secret, Token, Tokens
from warpwatch_orchestrator.api.access import Admin, Database, Reader
from warpwatch_orchestrator.api.bodies import body
from warpwatch_orchestrator.api.parameters import Text
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.spec.tokens import NewToken
from warpwatch_orchestrator.store.service import tokens

router = APIRouter(tags=["tokens"], route_class=RecordRoute)


@router.get("/whoami")
def whoami(token: Reader) -> Caller:
    """Get the name, the role and the projects of the token that the request uses."""
    return Caller(token.name, token.role, token.projects)


@router.get("/tokens")
def list_tokens(_: Admin, database: Database) -> Tokens:
    """List all tokens, including revoked ones, without their secrets. Needs the role `admin`.

    A token that is limited to some projects sees only the tokens that are limited to those.
    """
    return Tokens(tokens.list_tokens(database))


@router.post("/tokens", status_code=201)
def create_token(
    token: Admin, new: Annotated[NewToken, body(NewToken)], database: Database
) -> Secret:
    """Create a token and return its secret, which cannot be read again. Needs the role `admin`."""
    return Secret(tokens.create_token(database, new.name, new.role, new.projects, by=token.name))


@router.delete("/tokens/{name}")
def revoke_token(
    token: Admin, name: Annotated[Text, Path(description="The token's name.")], database: Database
) -> Token:
    """Revoke a token. Needs the role `admin`.

    The schedules that were last changed with the token are paused. Its jobs keep running.
    """
    return tokens.revoke_token(database, name, token.name)
