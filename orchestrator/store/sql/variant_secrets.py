"""Encrypts the values in a submitted variant's `env` that may be secrets.

A server needs them to resume a job, to re-run it and to fire a schedule. The key is not in the
database, so neither the database nor a backup of it reveals them.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlalchemy import Dialect, TypeDecorator

from warpwatch.environment.variables import HIDDEN, recorded_value
from warpwatch.model.errors import NoVerdict
from warpwatch.model.json_values import Json

from .columns import JsonText
from .secret_key import KEY_FILE, decrypt, encrypt

if TYPE_CHECKING:
    from warpwatch_orchestrator.spec.schema import Spec

UNREADABLE = "(encrypted with another key)"
"""Stands for a value that none of this machine's keys can decrypt."""


class EncryptedRequest(TypeDecorator[Json]):
    """A `Submission` as JSON. Each secret is stored as a list: its ciphertext under each key."""

    impl, cache_ok = JsonText, True

    def process_bind_param(self, value: Json, dialect: Dialect) -> Json:
        return _map_env_values(value, _encrypted)

    def process_result_value(self, value: Json, dialect: Dialect) -> Json:
        return _map_env_values(value, _decrypted)


def has_plain_secrets(stored: Json) -> bool:
    """True if a request, as it is stored in the database, has a secret that is not encrypted."""
    return any(
        isinstance(value, str) and _may_be_secret(name, value)
        for variant in (stored.get("variants") or {}).values()
        for name, value in variant.get("env", {}).items()
    )


def unreadable_variables(spec: "Spec") -> list[str]:
    """The names of the variables in the spec's variants that this machine could not decrypt."""
    names: set[str] = set()
    for variant in (spec.variants or {}).values():
        names |= {name for name, value in variant.env.items() if value == UNREADABLE}
    return sorted(names)


def require_readable(spec: "Spec") -> None:
    """Raises `NoVerdict` if the spec has a secret that this machine could not decrypt."""
    if names := unreadable_variables(spec):
        raise NoVerdict(
            f"this server cannot decrypt {', '.join(names)} in the variants' env. Copy the file "
            f"{KEY_FILE} from the state folder of the server that stored it. Or submit the job, "
            "or set the schedule, again."
        )


def _map_env_values(request: Json, convert: Callable[[str, Json], Json]) -> Json:
    if not (request and request.get("variants")):
        return request
    variants = {name: dict(variant) for name, variant in request["variants"].items()}
    for variant in variants.values():
        if "env" in variant:
            variant["env"] = {name: convert(name, value) for name, value in variant["env"].items()}
    return request | {"variants": variants}


def _may_be_secret(name: str, value: str) -> bool:
    return value != UNREADABLE and recorded_value(name, value) == HIDDEN


def _encrypted(name: str, value: Json) -> Json:
    return encrypt(value) if _may_be_secret(name, value) else value


def _decrypted(_: str, value: Json) -> Json:
    text = value if isinstance(value, str) else decrypt(value)
    return UNREADABLE if text is None else text
