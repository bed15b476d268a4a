"""`Cell`, and the modes and cache states that a cell can have."""

from dataclasses import dataclass
from typing import Literal, get_args

from .json_values import Json

Mode = Literal["eager", "cudagraph", "compile", "compile-cudagraph"]

Cache = Literal["cold", "warm"]

MODES: tuple[Mode, ...] = get_args(Mode)

DEFAULT_MODES: tuple[Mode, ...] = ("eager", "cudagraph")

COMPILED_MODES: tuple[Mode, ...] = ("compile", "compile-cudagraph")

MODE_WITHOUT_GRAPHS: dict[str, str] = {"cudagraph": "eager", "compile-cudagraph": "compile"}

CACHES: tuple[Cache, ...] = get_args(Cache)

# The axis whose values are competing implementations of the same operation.
PROVIDER = "provider"

# The axis that `@benchmark(gpus=...)` adds: the number of ranks, each with its own GPU.
GPUS = "gpus"


def uses_graphs(mode: str) -> bool:
    return mode.endswith("cudagraph")


@dataclass(frozen=True)
class Cell:
    """A cell without its device model, which depends on the worker that runs it."""

    benchmark: str
    params: dict[str, Json]
    mode: Mode | None
    """None for a command and for most cells read from its output. So is `cache`."""
    cache: Cache | None
    variant: str
