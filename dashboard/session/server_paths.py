"""Takes the folders out of the paths in the server's messages, before any page can show them.

Errors, logs and the reasons for failures name files on the server or on a worker. A visitor needs
only the file's name: `/srv/state/uploads/4f1c/bench.py` becomes `…/bench.py`.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from warpwatch.client.api import Client
from warpwatch.client.transport import ClientError
from warpwatch.model.api.alert import ITSELF
from warpwatch.model.json_values import Json

_MESSAGE_FIELDS = frozenset(
    {
        *("reason", "reasons", "log", "warnings", "note", "notes", "doing", "waiting"),
        *("cause", "place", "remedy", "summary", "sentences", "explanation", "no_machine_code"),
        *("graph_breaks", "recompiles", "skipped_cudagraphs", "targets"),
        *("skipped_because", "last_skipped_because", "untracked_because"),
    }
)
"""The fields of the API's records that may name files. Names, params and specs are kept."""
_FIELDS_OF_USERS = frozenset({"params", "spec", "values", "metrics", "samples"})

_NAME = r"""[^\s\x1b/'"`:,;()\[\]<>]+"""
_BEFORE_A_PATH = "|".join(
    [
        r"(?<![\w/.~…*)\]}-])",  # Not within a URL, a relative path, or a unit such as GB/s.
        r"(?<=\s-[IL])",  # A compiler's flag.
        r"(?<=file://)|(?<=sqlite:///)",
        r"(?<=\x1b\[m)|(?<=\x1b\[\dm)|(?<=\x1b\[\d\dm)|(?<=\x1b\[K)",  # A colour in a log.
    ]
)
_PATH = re.compile(
    # Between quotes, a path may have spaces.
    rf"""(?<=(['"]))(?:/{_NAME}(?: {_NAME})*){{2,}}(?=/?\1)"""
    rf"|(?:{_BEFORE_A_PATH})(?:/{_NAME}){{2,}}"
)
_IN_A_LIBRARY = re.compile(r".*/(?:site|dist)-packages/(.+)")


def without_folders(text: str) -> str:
    """Shortens each absolute path to its last name, or to its part inside `site-packages`."""
    return _PATH.sub(_shortened, text)


def all_without_folders(value: Json) -> Json:
    """Applies `without_folders` to every string in a JSON value."""
    if isinstance(value, dict):
        return {name: all_without_folders(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(all_without_folders, value))
    return without_folders(value) if isinstance(value, str) else value


def _shortened(match: re.Match[str]) -> str:
    if (path := match[0]).startswith("/api/v1"):
        return path
    in_library = _IN_A_LIBRARY.fullmatch(path)
    return f"…/{in_library[1] if in_library else path.rpartition('/')[2]}"


def hiding_paths(client: Client) -> Client:
    """Returns `client`, with `without_folders` applied to its errors and its records' messages."""
    return cast(Client, _PathHidingClient(client))


class _PathHidingClient:
    def __init__(self, client: Client) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._client, name)
        return _hiding(member) if callable(member) else member


def _hiding(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with _errors_without_folders():
            response = method(*args, **kwargs)
        return _cleaned_items(response) if isinstance(response, Iterator) else _cleaned(response)

    return call


def _cleaned_items(items: Iterator[Any]) -> Iterator[Any]:
    with _errors_without_folders():
        yield from map(_cleaned, items)


def _cleaned(value: Any, is_message: bool = False) -> Any:
    if isinstance(value, dict):
        if value.get("by", ITSELF) != ITSELF:  # A person wrote this, such as a note on an alert.
            return value
        return value | {
            name: _cleaned(item, name in _MESSAGE_FIELDS)
            for name, item in value.items()
            # A history has thousands of fields, and nearly all of them can hold no message.
            if (name in _MESSAGE_FIELDS or type(item) in (dict, list))
            and name not in _FIELDS_OF_USERS
        }
    if isinstance(value, list):
        return [_cleaned(item, is_message) for item in value]
    return without_folders(value) if is_message and isinstance(value, str) else value


@contextmanager
def _errors_without_folders() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        raise ClientError(without_folders(str(error)), error.status) from None
