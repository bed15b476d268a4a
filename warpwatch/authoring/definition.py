"""The `@benchmark` decorator, and the `Benchmark` record that it registers."""

import inspect
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast, overload

from warpwatch.model.axis_values import describe_axis, from_json, show_value, to_json
from warpwatch.model.benchmark_info import Axis, PreviousName, Variant
from warpwatch.model.cell import GPUS, MODES, PROVIDER, Cell, Mode
from warpwatch.model.errors import BadInput, describe_unknown, error_prefix
from warpwatch.model.json_values import Json, canonical_json

from .case import Case, as_case
from .declarations import RequiresRule, XfailRule, parse_requires, parse_xfail
from .gpu_counts import RANK_PARAMETERS, check_gpu_count, gpu_counts
from .renames import RenameEntry, parse_renames

F = TypeVar("F", bound=Callable[..., Any])
Rules = Mapping[str, Any] | Sequence[Mapping[str, Any]]

RESERVED_AXES = ("mode", "cache", "variant", "device", "benchmark")
"""The names of a cell's other fields, which no axis may have."""
MAX_AXIS_VALUES = 100_000
MAX_NAME = 200


@dataclass(frozen=True)
class Benchmark:
    """A set-up function and its axes. It exists only in the process that imported it.

    Other processes get a `BenchmarkInfo`, which also documents the fields that the two share.
    """

    function: Callable[..., Any]
    name: str
    axes: dict[str, list[Any]]
    file: str
    """The module whose top level declared it, even if it called a factory in another module."""
    line: int
    modes: list[Mode] | None = None
    versus: Json = None
    has_ranks: bool = False
    """True if it was declared with `gpus=`."""
    optional_parameters: Sequence[str] = ()
    """Those of `device`, `gpus`, `rank` and `world_size` that warpwatch passes to the function."""
    requires: list[RequiresRule] = field(default_factory=list)
    xfail: list[XfailRule] = field(default_factory=list)
    renamed_from: list[PreviousName] = field(default_factory=list)
    default_modes: list[Mode] | None = None
    variants: dict[str, Variant] = field(default_factory=dict)
    cells: list[dict[str, Json]] | None = None

    @cached_property
    def _values_by_json(self) -> dict[str, dict[str, Any]]:
        return {
            name: {canonical_json(to_json(value)): value for value in values}
            for name, values in self.axes.items()
        }

    def describe_axes(self) -> dict[str, Axis]:
        return {name: describe_axis(values) for name, values in self.axes.items()}

    def arguments(self, params: Mapping[str, Json]) -> dict[str, Any]:
        """Converts a cell's params from JSON back to Python objects, such as torch dtypes."""
        arguments = {}
        for name, value in params.items():
            declared, key = self._values_by_json[name], canonical_json(value)
            # A job may give an axis a value that the benchmark does not declare.
            is_declared = key in declared
            arguments[name] = declared[key] if is_declared else from_json(value, self.axes[name])
        return arguments

    def cell_values(self, cell: Cell, gpu: str | None) -> dict[str, Any]:
        """Returns the values that the `when` of a `requires` or `xfail` rule can test."""
        settings = {"mode": cell.mode, "cache": cell.cache, "variant": cell.variant}
        return {**self.arguments(cell.params), **settings, "device": gpu or "CPU"}

    def set_up(self, params: Mapping[str, Json], device: object, rank: int = 0) -> Case:
        """Calls the user's function for one cell, or for one rank of it."""
        arguments, optional = self.arguments(params), {"device": device}
        if self.has_ranks:
            world_size = arguments.pop(GPUS)
            optional |= {GPUS: world_size, "rank": rank, "world_size": world_size}
        arguments |= {name: optional[name] for name in self.optional_parameters}
        return as_case(self.function(**arguments))


registered_benchmarks: list[Benchmark] = []
"""Every benchmark that this process has imported, in order."""


@overload
def benchmark(function: F, /) -> F: ...
@overload
def benchmark(
    *,
    axes: Mapping[str, Iterable[Any]] | None = None,
    gpus: int | Iterable[int] | None = None,
    name: str | None = None,
    modes: Iterable[str] | None = None,
    versus: Any = None,
    requires: Rules | None = None,
    xfail: str | Rules | None = None,
    renamed_from: RenameEntry | Sequence[RenameEntry] | None = None,
) -> Callable[[F], F]: ...
def benchmark(
    function: F | None = None,
    /,
    *,
    axes: Mapping[str, Iterable[Any]] | None = None,
    gpus: int | Iterable[int] | None = None,
    name: str | None = None,
    modes: Iterable[str] | None = None,
    versus: Any = None,
    requires: Rules | None = None,
    xfail: str | Rules | None = None,
    renamed_from: RenameEntry | Sequence[RenameEntry] | None = None,
) -> F | Callable[[F], F]:
    """Declares a function that sets up one cell and returns a `Case` or a callable.

    Args:
        axes: The values of each of the function's parameters. Every combination is measured.
        gpus: The number of GPUs in a cell, or a list of numbers. It becomes the axis `gpus`. The
            function runs in one process for each GPU, with `torch.distributed` initialised, and
            may take `rank` and `world_size`.
        name: Replaces the function's name.
        modes: The only modes that the benchmark supports. A job that names no mode runs them all.
        versus: The provider that the others are compared with. The default is the first one.
        requires: What the machine must have, such as `{"capability": "9.0"}`. On other machines
            the cells are `unsupported`. A rule with a `"when"` applies only to some cells.
        xfail: The reason for a known failure, or rules with a `"reason"` and a `"when"`.
        renamed_from: The benchmark's earlier name, or `{"axes": {"new_axis": value}}` for an added
            axis, so that it keeps its history. A dict may have both `"name"` and `"axes"`. Give a
            list for several changes.
    """

    def declare(function: F) -> F:
        if not callable(function):
            raise BadInput("@ww.benchmark takes keywords only: write @ww.benchmark(axes={...}).")
        title = getattr(function, "__name__", "") if name is None else name
        if not (isinstance(title, str) and 0 < len(title) <= MAX_NAME and title.isprintable()):
            raise BadInput(f"a benchmark's name must be 1 to {MAX_NAME} printable characters.")
        with error_prefix(f'benchmark "{title}": '):
            if not isinstance(axes, Mapping | None):
                raise BadInput('axes must be a dict, such as {"n": [1024, 4096]}.')
            values = {axis: _axis_values(axis, declared) for axis, declared in (axes or {}).items()}
            optional_parameters = _optional_parameters(function, values, has_ranks=gpus is not None)
            if gpus is not None:
                values = {GPUS: _gpu_axis(gpus, values), **values}
            record = Benchmark(
                function,
                title,
                values,
                *_caller_location(),
                modes=_checked_modes(modes),
                versus=_checked_versus(versus, values),
                has_ranks=gpus is not None,
                optional_parameters=optional_parameters,
                requires=parse_requires(requires, values),
                xfail=parse_xfail(xfail, values),
                renamed_from=parse_renames(renamed_from, title, values),
            )
        registered_benchmarks.append(record)
        return function

    return declare if function is None else declare(function)


def _axis_values(axis: object, declared: object) -> list[Any]:
    if not isinstance(axis, str) or not axis.isidentifier():
        raise BadInput(f"the axis {axis!r} must be named like a Python parameter.")
    if axis in RESERVED_AXES:
        raise BadInput(f'no axis may be called "{axis}": results use that name. Rename it.')
    if isinstance(declared, str | bytes) or not isinstance(declared, Iterable):
        raise BadInput(f'axis "{axis}" needs a list of values, such as [{declared!r}].')
    values = list(itertools.islice(declared, MAX_AXIS_VALUES + 1))
    if not 0 < len(values) <= MAX_AXIS_VALUES:
        actual = "more" if values else "none"
        raise BadInput(f'axis "{axis}" needs 1 to {MAX_AXIS_VALUES:,} values, and has {actual}.')
    by_json: dict[str, Any] = {}
    for value in values:
        with error_prefix(f'axis "{axis}": '):
            key = canonical_json(to_json(value))
        if key in by_json:
            raise BadInput(
                f'axis "{axis}" has {show_value(to_json(value))} twice. Remove or rename one.'
            )
        by_json[key] = value
    # The order of a set differs between processes, so sort it.
    return [by_json[key] for key in sorted(by_json)] if isinstance(declared, set) else values


def _gpu_axis(option: object, other_axes: Mapping[str, object]) -> list[Any]:
    counts = _axis_values(GPUS, gpu_counts(option, other_axes))
    with error_prefix("gpus: "):
        for count in counts:
            check_gpu_count(count)
    return counts


def _checked_modes(modes: Iterable[str] | None) -> list[Mode] | None:
    if modes is None:
        return None
    names = [modes] if isinstance(modes, str) else list(modes)
    if not names:
        raise BadInput("modes is empty. Leave it out to allow every mode.")
    for mode in names:
        if mode not in MODES:
            raise BadInput(f"modes: {describe_unknown('mode', mode, MODES)}")
    return cast(list[Mode], list(dict.fromkeys(names)))


def _checked_versus(versus: object, axes: Mapping[str, list[Any]]) -> Json:
    providers = [to_json(value) for value in axes.get(PROVIDER, [])]
    if versus is None:
        return providers[0] if providers else None
    if not providers:
        raise BadInput(f'versus names a provider, so it needs an axis called "{PROVIDER}".')
    if (wanted := to_json(versus)) not in providers:
        problem = describe_unknown("provider", show_value(wanted), map(show_value, providers))
        raise BadInput(f"versus: {problem}")
    return wanted


def _optional_parameters(
    function: Callable[..., Any], axes: Mapping[str, object], *, has_ranks: bool
) -> list[str]:
    """Checks that the function's parameters match the axes, and returns the others that it has."""
    signature = inspect.signature(function)
    offered = ("device", GPUS, *RANK_PARAMETERS) if has_ranks else ("device",)
    taken = [name for name in offered if name in signature.parameters]
    try:
        signature.bind(**dict.fromkeys([*axes, *taken]))
    except TypeError as error:
        others = "`device`, `rank` and `world_size` if it needs them"
        advice = others if has_ranks else "`device` if it needs it"
        if not has_ranks and (signature.parameters.keys() - axes) & set(RANK_PARAMETERS):
            advice += ". To get `rank` and `world_size`, add gpus= to @ww.benchmark"
        raise BadInput(
            f"its parameters do not match its axes ({', '.join(axes) or 'none'}): {error}. "
            f"Give it one parameter for each axis, and {advice}."
        ) from None
    return taken


def _caller_location() -> tuple[str, int]:
    """Returns the file and line of the module-level statement that is being executed."""
    frame = sys._getframe(1)
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
