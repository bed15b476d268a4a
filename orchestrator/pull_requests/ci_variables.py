"""Reads a CI job's variables, and checks those that become part of a URL or a git command."""

import re
from collections.abc import Mapping

from warpwatch.model.errors import BadInput

# Allows no credentials, and no character that could end a link in Markdown.
_URL = r"https?://([\w.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[\w.~%/+-]*)?"
_HASH = "[0-9a-f]{40}|[0-9a-f]{64}"
_NUMBER = "[0-9]{1,18}"


class CiVariables:
    """A copy of the variables, so that the token can then be removed from the environment."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._values = dict(environ)

    def get(self, name: str) -> str | None:
        """Returns None for an empty variable too."""
        return self._values.get(name) or None

    def required(self, name: str) -> str:
        if not (value := self.get(name)):
            raise BadInput(f"{name} is not set. This works only in a CI job, which sets it.")
        return value

    def matching(self, name: str, pattern: str, noun: str) -> str:
        return _checked(self.required(name), pattern, f"{name} is not {noun}.")

    def url(self, name: str) -> str:
        return self.matching(name, _URL, "an HTTP URL without credentials").rstrip("/")

    def commit(self, name: str) -> str:
        return checked_hash(self.required(name), name)

    def number(self, name: str) -> int:
        return int(self.matching(name, _NUMBER, "a number"))


def checked_hash(value: object, origin: str) -> str:
    return _checked(value, _HASH, f"{origin} is not a commit's hash.")


def checked_number(value: object, origin: str) -> int:
    return int(_checked(value, _NUMBER, f"{origin} is not a number."))


def _checked(value: object, pattern: str, problem: str) -> str:
    """The error never shows the value, which may contain a password."""
    if not re.fullmatch(pattern, str(value), re.ASCII):
        raise BadInput(problem)
    return str(value)
