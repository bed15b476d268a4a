"""The environment variables that users' code is given."""

import importlib.util
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# By prefix, so that a new setting is withheld until someone decides otherwise.
_WITHHELD = re.compile(r"WARPWATCH_(?!HOME$|NO_CUPTI$).*|RAY_.*|PG[A-Z]+|POSTGRES_.*")


def for_users_code(environ: Mapping[str, str]) -> dict[str, str]:
    """Without the service's own settings, which hold the database's URL and the tokens."""
    return {name: value for name, value in environ.items() if not _WITHHELD.fullmatch(name)}


def of_this_node(given: Mapping[str, str] | None) -> dict[str, str]:
    """In a Ray worker. The embedded Ray has variables of its own, so the real ones are `given`."""
    if given is not None:
        return dict(given)
    environ, ray = dict(os.environ), importlib.util.find_spec("ray")
    # Ray adds its vendored packages, which are built for this interpreter alone.
    own = os.path.dirname(ray.origin) + os.sep if ray and ray.origin else None
    entries = environ.pop("PYTHONPATH", "").split(os.pathsep)
    if kept := [entry for entry in entries if entry and not (own and entry.startswith(own))]:
        environ["PYTHONPATH"] = os.pathsep.join(kept)
    return environ


@contextmanager
def replaced_by(values: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
