"""Chooses the `CodeHost` of a CI job, and keeps its token from the code that is measured."""

import os

from .ci_variables import CiVariables
from .code_host import CodeHost
from .github import GitHub
from .gitlab import GitLab

_HOSTS: dict[str, type[CodeHost]] = {"github": GitHub, "gitlab": GitLab}


def detect_host() -> str | None:
    """Returns the name of the host whose CI runs this process, or None outside CI."""
    return next((name for name, host in _HOSTS.items() if os.environ.get(host.CI_VARIABLE)), None)


def open_host(name: str) -> CodeHost:
    """Returns the host, and removes its token from this process's environment, under any name.

    Call this before starting other processes. Builds and benchmarks then do not inherit the token,
    so they cannot print it into a log that is stored.
    """
    host = _HOSTS[name](CiVariables(os.environ))
    for variable, value in list(os.environ.items()):
        if variable in host.TOKEN_VARIABLES or (host.token and value.strip() == host.token):
            del os.environ[variable]
    return host
