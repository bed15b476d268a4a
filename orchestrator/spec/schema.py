"""The job spec: one schema, whether it comes from a file or from flags."""

import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
)
from pydantic_core import ErrorDetails

from warpwatch.environment.flags import FLAGS, short_name
from warpwatch.environment.variables import shown
from warpwatch.errors import BadInput, unknown
from warpwatch.records import CACHES, MODES, Cache, Json, Mode, Variant, distinct

MAX_SECONDS = 86_400
_COMPILE_TIMES_TIMEOUT = 5
_PROBLEMS_SHOWN = 5


def _listed(value: Any) -> Any:
    """`modes: eager` means `modes: [eager]`."""
    return value if isinstance(value, list | dict) else [value]


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it must be one line of printable text")
    return text


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number of seconds")
    return value


Text = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(_printable)]
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_printable)]
Seconds = Annotated[float, BeforeValidator(_not_a_switch), Field(gt=0, le=MAX_SECONDS)]
_SOME = (Field(min_length=1), BeforeValidator(_listed), AfterValidator(distinct))


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class VariantSpec(_Strict):
    env: dict[str, Annotated[str, Field(max_length=2**15)]] = {}
    flags: dict[str, JsonValue] = {}

    @field_validator("env")
    @classmethod
    def _usable_variables(cls, env: dict[str, str]) -> dict[str, str]:
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
                raise ValueError(f'"{name}" cannot be an environment variable')
            if name == "CUDA_VISIBLE_DEVICES":
                raise ValueError(
                    "CUDA_VISIBLE_DEVICES is set by the worker. Use `devices` or --gpus"
                )
        return env

    @field_validator("flags")
    @classmethod
    def _known_flags(cls, given: dict[str, Json]) -> dict[str, Json]:
        flags = {short_name(name): value for name, value in given.items()}
        for name, value in flags.items():
            if name not in FLAGS:
                raise ValueError(unknown("torch flag", name, FLAGS))
            flag = FLAGS[name]
            if flag.choices and value not in flag.choices:
                raise ValueError(f"{name}: {unknown('value', value, flag.choices)}")
            if type(value) is not flag.kind:
                wanted = "true or false" if flag.kind is bool else "a whole number"
                raise ValueError(f'{name} must be {wanted}, not "{value}"')
        return flags

    def record(self) -> Variant:
        return Variant(self.env, dict(self.flags))


_Variants = Annotated[
    dict[
        Name, Annotated[VariantSpec, BeforeValidator(lambda value: {} if value is None else value)]
    ],
    Field(min_length=1),
]


class Spec(_Strict):
    """Without `modes` or `variants`, each benchmark runs in its own."""

    project: Name = "default"
    benchmarks: Annotated[list[Text], *_SOME]
    select: Annotated[list[Text], BeforeValidator(_listed)] = []
    devices: Annotated[list[Name], BeforeValidator(_listed)] = []
    modes: Annotated[list[Mode], *_SOME] | None = None
    cache: Annotated[list[Cache], *_SOME] = ["cold"]
    axes: dict[str, Annotated[list[JsonValue], *_SOME]] = {}
    exclude: list[Annotated[dict[str, JsonValue], Field(min_length=1)]] = []
    variants: _Variants | None = None
    only_variants: Annotated[list[Name], BeforeValidator(_listed)] = []
    timeout: Seconds = 120
    compile_timeout: Seconds | None = None
    tracked_branch: Name | None = None

    @property
    def compile_seconds(self) -> float:
        return self.compile_timeout or _COMPILE_TIMES_TIMEOUT * self.timeout

    def without_secrets(self) -> Json:
        """As it is stored."""
        data = self.model_dump(mode="json")
        for variant in (data["variants"] or {}).values():
            variant["env"] = {name: shown(name, value) for name, value in variant["env"].items()}
        return data


def validate(data: Json, origin: str) -> Spec:
    """`origin` opens each line of the complaint."""
    try:
        return Spec.model_validate(data)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] == "missing")
        lines = (f"{origin}{_place(problem)}{_complaint(problem)}" for problem in problems)
        raise BadInput("\n".join(list(lines)[:_PROBLEMS_SHOWN])) from None


def _place(problem: ErrorDetails) -> str:
    path = (
        problem["loc"][:-1] if problem["type"] in ("extra_forbidden", "missing") else problem["loc"]
    )
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step}" for step in path if step != "[key]"
    )
    return f"{''.join(steps).removeprefix('.')}: " if path else ""


def _complaint(problem: ErrorDetails) -> str:
    path, given = problem["loc"], problem["input"]
    match problem["type"]:
        case "extra_forbidden":
            return unknown("key", path[-1], (Spec if len(path) == 1 else VariantSpec).model_fields)
        case "missing":
            return f'"{path[-1]}" is missing. Add, say, `benchmarks: [builtin:smoke]`.'
        case "literal_error" if path[0] == "modes":
            return unknown("mode", given, MODES)
        case "literal_error":
            return unknown("cache state", given, CACHES)
        case "too_short" | "string_too_short":
            return "it is empty. Give it a value, or leave the key out."
        case "model_type" | "dict_type":
            return "expected keys and values, written `key: value`."
        case "float_parsing" | "float_type":
            return f'expected a number of seconds, such as 300, not "{given}".'
        case "list_type":
            return "expected a list, written `[a, b]`."
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return message if message.endswith((".", "?")) else f"{message}."
