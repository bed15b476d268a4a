"""Whose token this is."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Response

from warpwatch_orchestrator.api.access import caller
from warpwatch_orchestrator.api.answers import answer
from warpwatch_orchestrator.store.tokens import Role, Token

router = APIRouter(tags=["tokens"])


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role


@router.get("/whoami", response_model=Caller)
def whoami(token: Annotated[Token, Depends(caller)]) -> Response:
    return answer(Caller(token.name, token.role))
