"""Chooses the `Backend` that a command calls: the local database, or a server.

A backend is imported only when it is opened, so that `--help` loads neither.
"""

import os
from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING

from warpwatch.client.state_folder import TOKEN_FILE, read_state_file
from warpwatch.model.errors import BadInput

if TYPE_CHECKING:
    from .http import HttpBackend
    from .interface import Backend
    from .local import LocalBackend


def open_backend(gpus: str | None = None) -> AbstractContextManager["Backend"]:
    """Opens the server at `WARPWATCH_URL` if that is set, and otherwise the local database.

    `gpus` is the value of `--gpus`, for a command that measures.
    """
    if not os.environ.get("WARPWATCH_URL"):
        return open_local(gpus)
    if gpus:
        raise BadInput("--gpus chooses GPUs of this machine. With a server, use --device.")
    return open_server()


def open_any_server() -> AbstractContextManager["Backend"]:
    """Like `open_server`, but opens the local database if nothing here names a server."""
    is_named = os.environ.get("WARPWATCH_URL") or os.environ.get("WARPWATCH_TOKEN")
    return open_server() if is_named or read_state_file(TOKEN_FILE) else open_local()


def open_local(gpus: str | None = None) -> AbstractContextManager["LocalBackend"]:
    """Opens the database at `WARPWATCH_DB`, even if `WARPWATCH_URL` is set."""
    from .local import LocalBackend

    return LocalBackend(gpus)


def open_server() -> AbstractContextManager["HttpBackend"]:
    """Opens the server at `WARPWATCH_URL`, or else the one that runs on this machine.

    This is for what only a server has: a queue, schedules and long-running workers.
    """
    from .http import HttpBackend

    return closing(HttpBackend())
