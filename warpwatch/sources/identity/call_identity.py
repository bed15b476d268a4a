"""`CallIdentity`: the names and params by which a script's timed call is known."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from warpwatch.authoring.case import Case
from warpwatch.authoring.definition import MAX_NAME, RESERVED_AXES
from warpwatch.authoring.source_locations import Location
from warpwatch.checks.tensor_discovery import discover_state
from warpwatch.model.json_values import Json, canonical_json, json_digest
from warpwatch.model.source_options import SourceOptions

from .call_names import distinguishing_texts, name_of, timed_expression, wrapped_name
from .call_params import DerivedParams, params_of
from .call_sites import Frame, frames_of
from .data_flow import MISSING, value_at
from .param_values import object_value, shortened, simple_value
from .variable_roles import roles_in

_SHAPES_IN_A_NAME = 3

added_variables: list[str] = []
"""The spec's `add` for the script that this process runs."""


@dataclass(frozen=True)
class CallStack:
    """What the call stack says about a timed call."""

    name: str
    details: list[str]
    """Texts that can be added to the name, if another call has the same name and params."""
    params: DerivedParams
    site: str
    """Tells apart the chains of calls that lead to a timer. It is valid only for this file."""
    location: Location | None


@dataclass(frozen=True)
class CallDescription:
    """What an adapter knows about a timed call."""

    parameter: str = "fn"
    """The timer's parameter that receives the callable."""
    subject: Any = None
    """The callable and its arguments."""
    position: int = 0
    """The position of `parameter` among the timer's parameters."""
    uses_graphs: bool = False
    statement: str | None = None
    """The code to time, for a timer that is given text instead of a callable."""
    label: str | None = None
    """The name that the script gave to the timer."""
    params: Mapping[str, str] = field(default_factory=dict)
    """Other labels that the script gave to the timer."""
    stack: CallStack | None = None
    """Set if the call is named after an earlier place than the one where it is timed."""


@dataclass(frozen=True)
class CallIdentity:
    """One timed call. `script_listing.py` decides which of its names it gets."""

    names: list[str]
    """Its possible names, the shortest first."""
    params: dict[str, Json]
    derived_names: list[str]
    """The names of its params before the spec renamed or dropped any."""
    site: str
    workload: str
    """Two calls from one site with the same params repeat each other if this is equal too."""
    opaque: list[str]
    """The loop variables whose values cannot be described."""
    uses_graphs: bool
    file: str | None
    line: int

    @property
    def key(self) -> str:
        """Is equal for a call and its repetitions, in every run of the same file."""
        return canonical_json([self.site, self.names[0], self.params])


def describe_stack(caller: FrameType, description: CallDescription) -> CallStack:
    frames = frames_of(caller)
    if not frames:
        return CallStack(description.label or "call", [], DerivedParams(), "", None)
    given = _given_callable(frames[-1], description)
    index, expression = timed_expression(frames, given)
    roles = roles_in(frames)
    params = params_of(frames, roles, _timed_parameters(frames, given, index))
    call = frames[-1].site.call
    unstable = {w.arg for w in call.keywords if roles[-1].is_unstable(w.value)} if call else set()
    labels = {k: simple_value(str(v)) for k, v in description.params.items() if k not in unstable}
    params.values |= labels
    label = None if unstable & {"label", "name"} else description.label
    for path in added_variables:
        values = (object_value(value_at(path, frame.variables)) for frame in reversed(frames))
        if found := [value for value in values if value is not MISSING]:
            params.values[path.rpartition(".")[2]] = found[0]
    sites = [frame.site for frame in frames]
    function = sites[index].function_name
    parts = [None if function == "main" else function, name_of(expression) if expression else None]
    name = (label and simple_value(str(label))) or "::".join(filter(None, parts)) or "call"
    details = [*distinguishing_texts(sites, expression, index), description.statement or ""]
    positions = [(site.line, getattr(site.path[-1], "end_col_offset", 0)) for site in sites]
    own = [frame.site for frame in frames[: index + 1] if frame.is_users]
    location = (own[-1].file, own[-1].line) if own else None
    return CallStack(str(name), details, params, json_digest(positions, 12), location)


def identify(
    description: CallDescription, caller: FrameType, prefix: str, options: SourceOptions
) -> CallIdentity:
    """`prefix` starts every name. It is the script's path in its project, or the spec's `name`."""
    stack = description.stack or describe_stack(caller, description)
    derived = with_free_names(stack.params.values)
    state = discover_state(Case(print, (description.subject,)))
    # Gradients exist only once a call has been made, and a run may leave calls out.
    shapes = [(*t.shape, t.dtype) for path, t in state.tensors.items() if ".grad" not in path]
    shown = (
        "x".join(map(str, shape)).replace("torch.", "") for shape in shapes[:_SHAPES_IN_A_NAME]
    )
    details = [*stack.details, ",".join(shown), json_digest(stack.details, 6)]
    names = [stack.name, *(f"{stack.name}::{detail}" for detail in details if detail)]
    file, line = stack.location or (None, 1)
    return CallIdentity(
        list(dict.fromkeys(shortened(f"{prefix}::{name}", MAX_NAME) for name in names)),
        apply_options(derived, options),
        list(derived),
        stack.site,
        json_digest([derived, repr((shapes, state.numbers))], 12),
        stack.params.opaque,
        description.uses_graphs,
        file,
        line,
    )


def with_free_names(params: Mapping[str, Json]) -> dict[str, Json]:
    """Adds `_` to a name that results use for something else, such as `mode`."""
    return {f"{name}_" if name in RESERVED_AXES else name: value for name, value in params.items()}


def apply_options(params: Mapping[str, Json], options: SourceOptions) -> dict[str, Json]:
    """Applies the spec's `drop` and `rename`."""
    kept = {name: value for name, value in params.items() if name not in options.drop}
    return {options.rename.get(name, name): value for name, value in kept.items()}


def _given_callable(frame: Frame, description: CallDescription) -> ast.expr | None:
    """Returns the expression for what the frame gives to the timer."""
    call = frame.site.call
    keywords = {word.arg: word.value for word in call.keywords} if call else {}
    if description.statement is not None:
        return _callable_in_statement(description.statement, keywords.get("globals"))
    positional = call.args[description.position : description.position + 1] if call else []
    given = keywords.get(description.parameter, next(iter(positional), None))
    return None if isinstance(given, ast.Starred) else given


def _callable_in_statement(statement: str, namespace: ast.expr | None) -> ast.expr | None:
    """For `Timer("f(x)", globals={"f": func})`, returns `func`. Otherwise returns the statement."""
    last = (ast.parse(statement).body or [ast.Pass()])[-1]
    if not isinstance(expression := getattr(last, "value", None), ast.expr):
        return None
    entries: list[tuple[Any, ast.expr]] = []
    if isinstance(namespace, ast.Dict):
        keys = (getattr(key, "value", None) for key in namespace.keys)
        entries = list(zip(keys, namespace.values, strict=True))
    elif isinstance(namespace, ast.Call):
        entries = [(word.arg, word.value) for word in namespace.keywords]
    return dict(entries).get(name_of(expression), expression)


def _timed_parameters(
    frames: Sequence[Frame], given: ast.expr | None, written_in: int
) -> list[str | None]:
    """Returns, for each frame, the parameter through which it received the timed callable."""
    names: list[str | None] = [None] * len(frames)
    for index in range(len(frames) - 1, written_in, -1):
        assert given is not None
        names[index] = name = wrapped_name(frames[index].site, given)
        given = frames[index].passed[name]
    return names
