"""The schema of a job spec, and `validate_as`, which turns pydantic's errors into plain messages.

The same schema checks spec files, command-line flags and HTTP bodies.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import ErrorDetails

from warpwatch.environment.flags import FLAGS, short_name
from warpwatch.environment.variables import recorded_value
from warpwatch.model.api.job import Packages
from warpwatch.model.benchmark_info import Variant
from warpwatch.model.cell import CACHES, MODES, Cache, Mode
from warpwatch.model.errors import BadInput, describe_unknown
from warpwatch.model.json_values import Json, distinct_values
from warpwatch.specs.commands import PREFIX
from warpwatch.specs.entries import Entry
from warpwatch.specs.uploads import Files
from warpwatch_orchestrator.spec.commands import Commands, CommandSpec
from warpwatch_orchestrator.spec.fields import (
    MAX_SECONDS,
    GitName,
    GitUrl,
    Name,
    Seconds,
    ShellLine,
    Strict,
    Text,
    listed,
    not_a_bool,
    not_relative,
)
from warpwatch_orchestrator.spec.programs import UNION_TAGS, BenchmarkEntry
from warpwatch_workers.workspaces.requirements import normalized
from warpwatch_workers.workspaces.workspaces import (
    Checkout,
    Runtime,
    Workspace,
    Workspaces,
    runtime_of,
)

_COMPILE_TIMEOUT_FACTOR = 5
_PROBLEMS_SHOWN = 5
_NON_EMPTY_LIST = (Field(min_length=1), BeforeValidator(listed), AfterValidator(distinct_values))

Model = TypeVar("Model", bound=BaseModel)


class SourceSpec(Strict):
    """A git repository that holds the job's code, and how to build it."""

    git: GitUrl
    ref: GitName | None = None
    build: ShellLine | None = None
    build_timeout: Seconds = 3600

    def at(self, sha: str, fill_ins: Files | None = None) -> Checkout:
        """Returns the code at a commit. `fill_ins` are files to add if the commit lacks them."""
        return Checkout(self.git, sha, self.build, self.build_timeout, fill_ins or {})


class VariantSpec(Strict):
    """The environment variables, torch flags, interpreter and packages of one variant."""

    env: dict[str, Annotated[str, Field(max_length=2**15)]] = {}
    flags: dict[str, JsonValue] = {}
    python: Annotated[Text, AfterValidator(not_relative)] | None = None
    pip: Annotated[
        list[Text], Field(max_length=1000), BeforeValidator(listed), AfterValidator(normalized)
    ] = []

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
    def _known_flags(cls, written: dict[str, Json]) -> dict[str, Json]:
        flags = {short_name(name): value for name, value in written.items()}
        for name, value in flags.items():
            if name not in FLAGS:
                raise ValueError(describe_unknown("torch flag", name, FLAGS))
            flag = FLAGS[name]
            if flag.choices and value not in flag.choices:
                raise ValueError(f"{name}: {describe_unknown('value', value, flag.choices)}")
            if type(value) is not flag.kind:
                wanted = "true or false" if flag.kind is bool else "a whole number"
                raise ValueError(f'{name} must be {wanted}, not "{value}"')
        return flags

    def to_variant(self) -> Variant:
        return Variant(self.env, dict(self.flags), self.python, self.pip)


_Variants = Annotated[
    dict[
        Name, Annotated[VariantSpec, BeforeValidator(lambda value: {} if value is None else value)]
    ],
    Field(min_length=1),
]


class Spec(Strict):
    """What a job measures. Without `modes` or `variants`, each benchmark uses its own defaults."""

    project: Name = "default"
    commands: Commands = {}
    benchmarks: Annotated[list[BenchmarkEntry], BeforeValidator(listed)] = Field(
        default=[], validate_default=True
    )
    source: SourceSpec | None = None
    include: Annotated[list[Text], BeforeValidator(listed)] = []
    select: Annotated[list[Text], BeforeValidator(listed)] = []
    devices: Annotated[list[Name], BeforeValidator(listed)] = []
    modes: Annotated[list[Mode], *_NON_EMPTY_LIST] | None = None
    cache: Annotated[list[Cache], *_NON_EMPTY_LIST] = ["cold"]
    axes: dict[str, Annotated[list[JsonValue], *_NON_EMPTY_LIST]] = {}
    exclude: list[Annotated[dict[str, JsonValue], Field(min_length=1)]] = []
    variants: _Variants | None = None
    only_variants: Annotated[list[Name], BeforeValidator(listed)] = []
    timeout: Seconds = 120
    compile_timeout: Seconds | None = None
    worker_timeout: Seconds = 600
    confirm_seconds: Annotated[float, BeforeValidator(not_a_bool), Field(ge=0, le=MAX_SECONDS)] = (
        300
    )
    tracked_branch: Name | None = None
    bisect: bool = False
    """Whether to bisect the regressions and failures that the job finds."""
    profile: bool = True
    """Whether to profile the worst cell of a confirmed regression with Nsight Compute."""

    @field_validator("benchmarks")
    @classmethod
    def _something_to_run(
        cls, benchmarks: list[BenchmarkEntry], info: ValidationInfo
    ) -> list[BenchmarkEntry]:
        if not benchmarks and info.data.get("commands") == {}:
            raise ValueError(
                "there is nothing to run. Add, for example, `benchmarks: [builtin:smoke]`"
            )
        return list({repr(entry): entry for entry in benchmarks}.values())

    @property
    def entries(self) -> list[Entry]:
        """The `benchmarks` as JSON."""
        return [
            entry if isinstance(entry, str) else entry.model_dump(exclude_defaults=True)
            for entry in self.benchmarks
        ]

    def command_at(self, source: str) -> CommandSpec | None:
        """Returns the command that a benchmark's `source` names, or None for a Python file."""
        return self.commands[source.removeprefix(PREFIX)] if source.startswith(PREFIX) else None

    def with_commands(self, commands: Mapping[str, Json]) -> Self:
        """Returns a copy whose `commands` are the given ones, which are JSON."""
        parsed = {name: CommandSpec(**command) for name, command in commands.items()}
        return self.model_copy(update={"commands": parsed})

    @property
    def names_a_project(self) -> bool:
        """False if the codebase chooses the project, and `project` is only a placeholder."""
        return "project" in self.model_fields_set

    @property
    def compile_seconds(self) -> float:
        return self.compile_timeout or _COMPILE_TIMEOUT_FACTOR * self.timeout

    @property
    def runtimes(self) -> list[Runtime]:
        """The distinct interpreters and package lists that the chosen variants need."""
        return list(dict.fromkeys(self._runtimes().values())) or [Runtime()]

    @property
    def preparation(self) -> str | None:
        """Progress text for the slow step, if any, that a node needs before it can run a cell."""
        if any(runtime.pip for runtime in self.runtimes):
            return "installing packages"
        if self.source:
            return "building the source" if self.source.build else "checking out the source"
        return None

    def _runtimes(self) -> dict[str, Runtime]:
        variants = self.variants or {}
        chosen = (name for name in self.only_variants or variants if name in variants)
        return {name: runtime_of(variants[name].to_variant()) for name in chosen}

    def packages_in(self, workspaces: Workspaces) -> Packages:
        """Returns the exact package versions that were installed for each variant with `pip`."""
        packages = {}
        for name, runtime in self._runtimes().items():
            workspace = workspaces[runtime]
            if isinstance(workspace, Workspace) and workspace.pip:
                packages[name] = list(workspace.pip)
        return packages

    def pinned(self, packages: Packages | None) -> Self:
        """Returns a copy in which each variant's `pip` has the versions in `packages`."""
        if not (packages and self.variants):
            return self
        variants = {
            name: variant.model_copy(update={"pip": packages.get(name, variant.pip)})
            for name, variant in self.variants.items()
        }
        return self.model_copy(update={"variants": variants})

    def variants_for(self, own: Mapping[str, Variant]) -> Mapping[str, Variant]:
        """Returns the spec's variants, or else a built-in suite's `own`, or else `default`."""
        from_spec = {name: variant.to_variant() for name, variant in (self.variants or {}).items()}
        return from_spec or own or {"default": Variant()}

    def without_secrets(self) -> Json:
        """Returns the spec as it is stored, with secret environment values hidden.

        Jobs are matched by comparing stored specs. Keys that older releases did not store are
        therefore left out unless they are in use.
        """
        unused = {name for name in ("bisect", "commands") if not getattr(self, name)}
        data = self.model_dump(
            mode="json", exclude=unused | ({"profile"} if self.profile else set())
        )
        data["benchmarks"] = self.entries
        for variant in (data["variants"] or {}).values():
            if not variant["pip"]:
                del variant["pip"]
            variant["env"] = {
                name: recorded_value(name, value) for name, value in variant["env"].items()
            }
        return data


def validate(data: Json, origin: str) -> Spec:
    return validate_as(Spec, data, origin)


def validate_as(model: type[Model], data: Json, origin: str) -> Model:
    """Validates `data`, or raises `BadInput` with one line for each of the first few problems.

    `origin` is the prefix of each line, such as a file's name. With `--`, keys are shown as flags.
    """
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = sorted(error.errors(), key=_is_missing_value)
        locate = _flag if origin == "--" else _place
        lines = (f"{origin}{locate(p)}{_message(p, model)}" for p in problems[:_PROBLEMS_SHOWN])
        raise BadInput("\n".join(lines)) from None


def _is_missing_value(problem: ErrorDetails) -> bool:
    """Such a problem is shown last, because a misspelt key is often its cause."""
    return problem["type"] == "missing" or "nothing to run" in problem["msg"]


def _keys_at(model: type[BaseModel], path: tuple[int | str, ...]) -> list[str]:
    """Returns the keys that the mapping at `path` may have."""
    node = model.model_json_schema()
    definitions = node.get("$defs", {})
    for step in (*(step for step in path if step not in UNION_TAGS), None):
        while "$ref" in node or "anyOf" in node or "oneOf" in node:
            if "$ref" in node:
                node = definitions[node["$ref"].rpartition("/")[2]]
            else:
                options = node.get("anyOf") or node["oneOf"]
                node = next(o for o in options if o.get("type") not in ("null", "string"))
        if isinstance(step, int):
            node = node["items"]
        elif step is not None:
            node = node.get("properties", {}).get(step) or node.get("additionalProperties") or {}
    return list(node.get("properties", ()))


def _flag(problem: ErrorDetails) -> str:
    """The problem's top-level key, spelt as a flag without its dashes: `date-format: `."""
    path = problem["loc"]
    return f"{str(path[0]).replace('_', '-')}: " if path else ""


def _place(problem: ErrorDetails) -> str:
    """The path to the problem, as the prefix of a message: `modes[1]: `."""
    path = problem["loc"]
    if problem["type"] in ("extra_forbidden", "missing"):
        path = path[:-1]  # The message itself names the last key.
    shown = (step for step in path if step not in ("[key]", *UNION_TAGS))
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in shown)
    return f"{''.join(steps).removeprefix('.')}: " if path else ""


def _message(problem: ErrorDetails, model: type[BaseModel]) -> str:
    path, value = problem["loc"], problem["input"]
    match problem["type"]:
        case "extra_forbidden":
            return describe_unknown("key", path[-1], _keys_at(model, path[:-1]))
        case "missing":
            return f'"{path[-1]}" is missing.'
        case "literal_error" if "modes" in path:
            return describe_unknown("mode", value, MODES)
        case "literal_error" if "cache" in path:
            return describe_unknown("cache state", value, CACHES)
        case "too_short" | "string_too_short":
            return "it is empty. Give it a value, or leave the key out."
        case "model_type" | "dict_type":
            return "expected keys and values, written `key: value`."
        case "float_parsing" | "float_type":
            return f'expected a number of seconds, such as 300, not "{value}".'
        case "string_pattern_mismatch":
            return (
                "a name has up to 100 letters, digits and `_.-`, and starts with a letter or digit."
            )
        case "list_type":
            return "expected a list, written `[a, b]`."
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return message if message.endswith((".", "?")) else f"{message}."
