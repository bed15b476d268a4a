"""API tokens and their roles."""

from dataclasses import dataclass
from typing import Literal, get_args

Role = Literal["read", "report", "submit", "admin"]
"""Each role may do everything that the roles before it may."""
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class Token:
    """A token, without its secret."""

    name: str
    role: Role
    created_at: str
    revoked_at: str | None
    projects: list[str] | None = None
    """The only projects that it may see. Null means all, including future ones."""

    def may(self, role: Role) -> bool:
        """True if this token has `role`, or a role that may do more."""
        return ROLES.index(self.role) >= ROLES.index(role)

    def describe_projects(self) -> str:
        return "all projects" if self.projects is None else ", ".join(self.projects) or "no project"


@dataclass(frozen=True)
class Secret:
    """A new token's secret, which is returned only once."""

    token: str


@dataclass(frozen=True)
class Tokens:
    tokens: list[Token]


@dataclass(frozen=True)
class Caller:
    """The token that made a request."""

    name: str
    role: Role
    projects: list[str] | None
    """The only projects that it may see. Null means all."""
