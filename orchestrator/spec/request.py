"""Targets and flags, merged into one spec. A flag replaces what the spec file says."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from warpwatch import axes
from warpwatch.errors import BadInput, unknown
from warpwatch.records import Json
from warpwatch_orchestrator.spec.documents import read_document
from warpwatch_orchestrator.spec.schema import Spec, validate
from warpwatch_orchestrator.spec.targets import Target, is_spec, resolve

_FLAG_FOR_KEY = {
    "select": "-k",
    "modes": "--mode",
    "cache": "--cache",
    "devices": "--device",
    "timeout": "--timeout",
    "compile_timeout": "--compile-timeout",
    "project": "--project",
}


@dataclass(frozen=True)
class Flags:
    select: Sequence[str] | None = None
    modes: Sequence[str] | None = None
    no_cudagraph: bool = False
    cache: Sequence[str] | None = None
    variants: Sequence[str] | None = None
    axes: Sequence[str] | None = None
    devices: Sequence[str] | None = None
    timeout: float | None = None
    compile_timeout: float | None = None
    project: str | None = None


@dataclass(frozen=True)
class Request:
    spec: Spec
    targets: list[Target]
    spec_file: Path | None
    axes_from_flags: frozenset[str]
    as_written: Spec
    """Before the flags. `exclude` may still name what they left out."""

    @property
    def variant_names(self) -> list[str]:
        return list(self.as_written.variants)

    def given_values(self, axis: str) -> list[str]:
        both = (self.spec, self.as_written)
        return [axes.show(value) for spec in both for value in spec.axes.get(axis, [])]

    @property
    def origin(self) -> str:
        """Opens a complaint about a key of the spec."""
        return f"{self.spec_file}: " if self.spec_file else ""

    def origin_of_axis(self, name: str) -> str:
        return f"--axis {name}" if name in self.axes_from_flags else f"{self.origin}axes.{name}"


def assemble(arguments: Sequence[str], flags: Flags) -> Request:
    files = [Path(argument) for argument in arguments if is_spec(argument)]
    direct = [argument for argument in arguments if not is_spec(argument)]
    if len(files) > 1:
        raise BadInput(
            f"{files[1]}: a job has one spec, and {files[0]} came first. Run them in turn."
        )
    targets = [target for argument in direct for target in resolve(argument, Path())]
    if files:
        spec = validate(read_document(files[0]), f"{files[0]}: ")
        targets = _targets_of(spec, files[0]) + targets
        spec = spec.model_copy(update={"benchmarks": [*spec.benchmarks, *direct]})
    else:
        spec = validate({"benchmarks": direct}, "")
    given_axes = _axes(flags.axes or ())
    final = _with_flags(spec, flags).model_copy(update={"axes": spec.axes | given_axes})
    return Request(final, targets, files[0] if files else None, frozenset(given_axes), spec)


def _targets_of(spec: Spec, file: Path) -> list[Target]:
    targets = []
    for index, text in enumerate(spec.benchmarks):
        try:
            targets += resolve(text, file.parent)
        except BadInput as error:
            raise BadInput(f"{file}: benchmarks[{index}]: {error}") from None
    return targets


def _with_flags(spec: Spec, flags: Flags) -> Spec:
    for key, flag in _FLAG_FOR_KEY.items():
        value = getattr(flags, key)
        if value is None or value in ([], ()):
            continue
        try:
            checked = validate({"benchmarks": "-", key: _split(value)}, "")
        except BadInput as error:
            raise BadInput(f"{flag}: {str(error).partition(': ')[2].splitlines()[0]}") from None
        spec = spec.model_copy(update={key: getattr(checked, key)})
    if flags.no_cudagraph:
        if not (modes := [mode for mode in spec.modes if "cudagraph" not in mode]):
            raise BadInput("--no-cudagraph leaves no mode to run. Add --mode eager.")
        spec = spec.model_copy(update={"modes": modes})
    if flags.variants:
        for name in (names := _split(flags.variants) or [""]):
            if name not in spec.variants:
                raise BadInput(f"--variant: {unknown('variant', name, spec.variants)}")
        spec = spec.model_copy(update={"variants": {name: spec.variants[name] for name in names}})
    return spec


def _split(value: Json) -> Json:
    """A flag that takes several values may be repeated, or separate them with commas."""
    if not isinstance(value, list | tuple):
        return value
    return [part.strip() for item in value for part in item.split(",") if part.strip()]


def _axes(flags: Sequence[str]) -> dict[str, list[Json]]:
    """The values stay text until the axis that they are for is known."""
    given: dict[str, list[Json]] = {}
    for flag in flags:
        name, _, text = flag.partition("=")
        try:
            values = axes.split(text)
        except BadInput as error:
            raise BadInput(f"--axis {name}: {error}") from None
        if not name.strip() or not values:
            raise BadInput(f"--axis {flag}: write it as NAME=VALUE,VALUE, such as --axis n=64,128.")
        given.setdefault(name.strip(), []).extend(values)
    return given
