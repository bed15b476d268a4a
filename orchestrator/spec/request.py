"""Targets and flags, merged into one spec. A flag replaces what the spec file says."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from warpwatch import axes
from warpwatch.errors import BadInput, blaming
from warpwatch.records import MODES, Json, uses_graphs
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

    def given_values(self, axis: str) -> list[str]:
        both = (self.spec, self.as_written)
        return [axes.show(value) for spec in both for value in spec.axes.get(axis, [])]

    @property
    def origin(self) -> str:
        """Opens a complaint about a key of the spec."""
        return f"{self.spec_file}: " if self.spec_file else ""

    @property
    def origin_of_variants(self) -> str:
        is_written = self.spec.only_variants == self.as_written.only_variants
        return f"{self.origin}only_variants" if is_written else "--variant"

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
        with blaming(f"{file}: benchmarks[{index}]: "):
            targets += resolve(text, file.parent)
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
        if spec.modes and all(map(uses_graphs, spec.modes)):
            raise BadInput("--no-cudagraph leaves no mode to run. Add --mode eager.")
        rule = {"mode": list(filter(uses_graphs, MODES))}
        spec = spec.model_copy(update={"exclude": [*spec.exclude, rule]})
    if flags.variants:
        spec = spec.model_copy(update={"only_variants": _split(flags.variants) or [""]})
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
        with blaming(f"--axis {name}: "):
            values = axes.split(text)
        if not name.strip() or not values:
            raise BadInput(f"--axis {flag}: write it as NAME=VALUE,VALUE, such as --axis n=64,128.")
        given.setdefault(name.strip(), []).extend(values)
    return given
