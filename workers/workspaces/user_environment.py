"""Chooses the environment variables that users' code runs with."""

import importlib.util
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import psutil

from warpwatch.repository.git import without_repository_variables

# Matched by prefix, so that a new setting is withheld by default.
_WITHHELD = re.compile(
    r"WARPWATCH_(?!HOME$|NO_CUPTI$|NO_MACHINE_CODE$).*|RAY_.*|PG[A-Z]+|POSTGRES_.*"
)
NODE_PID = "WARPWATCH_NODE_PID"
"""On a node that warpwatch started: the process that has the variables of the user's shell."""


def without_service_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """Removes the service's settings, which include the database's URL and the tokens."""
    kept = {name: value for name, value in environ.items() if not _WITHHELD.fullmatch(name)}
    return without_repository_variables(kept)


def node_environ(override: Mapping[str, str] | None) -> dict[str, str]:
    """In a Ray worker, returns the variables of the shell that started the node.

    Ray changes a worker's variables, for example OMP_NUM_THREADS=1 and PYTHONBREAKPOINT. The
    embedded Ray has another HOME too, so its caller passes the real variables as `override`.
    """
    if override is not None:
        return dict(override)
    if NODE_PID in os.environ:
        return psutil.Process(int(os.environ[NODE_PID])).environ()
    return _as_worker_started() if "RAY_RAYLET_PID" in os.environ else dict(os.environ)


def _as_worker_started() -> dict[str, str]:
    """For a node of a plain `ray start`. psutil reads the variables that the process began with."""
    environ, ray = psutil.Process().environ(), importlib.util.find_spec("ray")
    environ.pop("SPT_NOENV", None)  # Ray sets this for `setproctitle`.
    # Ray adds its vendored packages, which are built for this interpreter alone.
    entries = [entry for entry in environ.pop("PYTHONPATH", "").split(os.pathsep) if entry]
    if ray and ray.origin:
        ray_folder = os.path.dirname(ray.origin) + os.sep
        entries = [entry for entry in entries if not entry.startswith(ray_folder)]
    if entries:
        environ["PYTHONPATH"] = os.pathsep.join(entries)
    return environ


@contextmanager
def replace_environ(values: Mapping[str, str]) -> Iterator[None]:
    """Replaces all of `os.environ` with `values` until the block ends."""
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
