"""A request to create a token, from a command or over HTTP."""

from typing import Annotated

from pydantic import Field

from warpwatch.model.api.token import Role

from .fields import Name, Strict

_MAX_PROJECTS = 100


class NewToken(Strict, use_attribute_docstrings=True):
    """A request to create a token."""

    name: str
    """Up to 100 letters, digits and `_.@-`. A name can be used only once, even after revoking."""
    role: Role
    """What the token may do. Each role includes the ones before it."""
    projects: Annotated[list[Name], Field(min_length=1, max_length=_MAX_PROJECTS)] | None = None
    """The only projects that it may see. By default, all that its creator may see."""
