"""The built-in suites' Triton kernels, each with the function that launches it."""

from collections.abc import Callable, Mapping
from typing import Any

from warpwatch.definition import Skip


def choose(provider: str, providers: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    """`--axis provider=...` reaches every benchmark in a job, also those that lack the value."""
    if provider not in providers:
        raise Skip(f'there is no provider "{provider}" in the built-in suites')
    return providers[provider]
