"""Checks a spec's `exclude` rules, and decides which cells they drop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from warpwatch.authoring.definition import RESERVED_AXES
from warpwatch.model.axis_values import interpret_value, show_value
from warpwatch.model.benchmark_info import Axis, BenchmarkInfo
from warpwatch.model.cell import CACHES, MODES, Cell
from warpwatch.model.device_names import device_matches
from warpwatch.model.errors import BadInput, describe_unknown
from warpwatch.model.json_values import Json, canonical_json

from .request import Request


@dataclass(frozen=True)
class Exclusion:
    """One rule, as it applies to one benchmark."""

    values: dict[str, set[str]]
    """For each key, the values that match, as canonical JSON."""
    devices: list[str]

    def rules_out_mode(self, mode: str) -> bool:
        """True if the rule drops every cell of this mode, on every device."""
        is_only_modes = not self.devices and self.values.keys() == {"mode"}
        return is_only_modes and canonical_json(mode) in self.values["mode"]

    def rules_out(self, cell: Cell, model: str | None) -> bool:
        """True if the rule drops the cell on this device model."""
        is_named_device = model and any(device_matches(name, model) for name in self.devices)
        if self.devices and not is_named_device:
            return False
        for key, excluded in self.values.items():
            if key not in (*RESERVED_AXES, *cell.params):  # A script's cells may differ in params.
                return False
            value = getattr(cell, key) if key in RESERVED_AXES else cell.params[key]
            if canonical_json(value) not in excluded:
                return False
        return True


def exclusions_for(
    benchmark: BenchmarkInfo, rules: Sequence[Mapping[str, Json]]
) -> list[Exclusion]:
    """Returns the rules that can apply to a benchmark: it has their axes and types of value."""
    exclusions = []
    for rule in rules:
        values = {
            key: _names(value)
            if key in RESERVED_AXES
            else _axis_values(value, benchmark.axes.get(key))
            for key, value in rule.items()
        }
        if all(values.values()):
            devices = values.pop("device", [])
            as_json = {key: set(map(canonical_json, items)) for key, items in values.items()}
            exclusions.append(Exclusion(as_json, devices))
    return exclusions


def check_rules(request: Request, benchmarks: Sequence[BenchmarkInfo], variants: list[str]) -> None:
    """Refuses a rule with a misspelt name, which would silently exclude nothing.

    A number that is on no axis is allowed, because it may be intended.
    """
    choices_by_key: dict[str, list[str]] = {"mode": [*MODES], "cache": [*CACHES]}
    choices_by_key |= {
        "benchmark": [benchmark.name for benchmark in benchmarks],
        "variant": variants,
    }
    keys = [*(name for benchmark in benchmarks for name in benchmark.axes), *RESERVED_AXES]
    for index, rule in enumerate(request.spec.exclude):
        place = f"{request.origin}exclude[{index}]"
        for key, value in rule.items():
            if key not in keys:
                raise BadInput(f"{place}: {describe_unknown('axis', key, keys)}")
            axes = [benchmark.axes[key] for benchmark in benchmarks if key in benchmark.axes]
            if axes and not any(_axis_values(value, axis) for axis in axes):
                examples = ", ".join(map(show_value, axes[0].values[:3]))
                raise BadInput(
                    f'{place}.{key}: "{show_value(value)}" is not a valid value '
                    f"for an axis like {examples}."
                )
            declared = [item for axis in axes if not axis.holds_dtypes for item in axis.values]
            choices = choices_by_key.get(key, [])
            if declared and all(isinstance(item, str) for item in declared):
                choices = [*declared, *request.given_values(key)]
            for name in _names(value):
                if choices and name.removeprefix("torch.") not in choices:
                    raise BadInput(f"{place}: {describe_unknown(key, name, choices)}")


def _names(value: Json) -> list[Json]:
    return [show_value(item) for item in (value if isinstance(value, list) else [value])]


def _axis_values(value: Json, axis: Axis | None) -> list[Json]:
    """Returns the axis values that `value` stands for in a rule, or none if it is not valid.

    A list that is not itself a valid value of the axis stands for each of its items.
    """
    if axis is None:
        return []
    try:
        return [interpret_value(value, axis)]
    except BadInput:
        items = value if isinstance(value, list) else []
        per_item = [_axis_values(item, axis) for item in items]
        return list(chain.from_iterable(per_item)) if all(per_item) else []
