"""Asks before a command deletes data."""

import sys
from collections.abc import Sequence
from typing import Annotated

from warpwatch.model.errors import BadInput
from warpwatch.model.labels import printable

from .options import option

Yes = Annotated[bool, option("--yes -y", "Do not ask. Without a terminal, this is required.")]


def confirm_deletion(consequences: Sequence[str]) -> None:
    """Shows what will go, and raises `BadInput` unless a person at a terminal agrees."""
    print(*map(printable, consequences), sep="\n", file=sys.stderr)
    if not (sys.stdin and sys.stdin.isatty()):
        raise BadInput("nothing was deleted, because there is no terminal to ask on. Add --yes.")
    print("Delete? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise BadInput("nothing was deleted.")
