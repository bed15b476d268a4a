"""Builds the shell command that measures one cell again, in the same way as its job did."""

import json
import shlex
from dataclasses import replace

from warpwatch.environment.variables import HIDDEN
from warpwatch.model import axis_values
from warpwatch.model.cell_key import CellKey
from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json
from warpwatch.model.source_options import SourceOptions
from warpwatch.specs.commands import PREFIX
from warpwatch.specs.entries import entry_for, target_for
from warpwatch_orchestrator.model.job import JobRecord


def command_for(cell: CellKey, job: JobRecord) -> str:
    """Returns `warpwatch run` with flags or, if flags cannot describe the cell, with a spec."""
    source, spec = job.benchmarks[cell.benchmark]["source"], job.spec
    target = target_for(f"./{source}" if source.startswith("-") else source, cell.benchmark)
    options = job.options_of(cell.benchmark)
    if source.startswith(PREFIX):
        name = source.removeprefix(PREFIX)
        return _with_a_spec(cell, job, {"commands": {name: _without_empty(spec["commands"][name])}})
    has_options = replace(options, style=None, args=[]) != SourceOptions()
    needs_a_spec = spec["source"] or _variant(cell, job) or has_options
    if needs_a_spec or not all(map(_fits_a_flag, cell.params.values())):
        axes = {name: [value] for name, value in cell.params.items()}
        entry = entry_for(target, options)
        chosen = {"benchmarks": [entry], "modes": [cell.mode], "cache": [cell.cache], "axes": axes}
        limits = {name: spec[name] for name in ("timeout", "compile_timeout")}
        return _with_a_spec(cell, job, chosen | limits)
    assert cell.mode and cell.cache
    device = device_named(cell.device)
    words = ["warpwatch", "run", target, "--no-store", "--device", device, "--mode", cell.mode]
    for name, value in cell.params.items():
        words += ["--axis", f"{name}={axis_values.show_value(value)}"]
    if cell.cache != "cold":
        words += ["--cache", cell.cache]
    # A built-in suite may have variants of its own, and would otherwise run them all.
    if cell.variant != "default" or source.startswith("builtin:"):
        words += ["--variant", cell.variant]
    return shlex.join([*words, "--", *options.args] if options.args else words)


def device_named(model: str) -> str:
    """Returns the entry of a spec's `devices` that selects this device model."""
    return "cpu" if model.startswith("CPU (") else model


def _with_a_spec(cell: CellKey, job: JobRecord, selection: dict[str, Json]) -> str:
    """Returns a command that pipes a spec into `warpwatch run`. `selection` says what to run."""
    variant, source = _variant(cell, job), job.spec["source"]
    # The values of secret variables were not stored, so they must come from the user's shell.
    hidden = [name for name, value in variant.get("env", {}).items() if value == HIDDEN]
    env = {name: value for name, value in variant.get("env", {}).items() if value != HIDDEN}
    spec = selection | {
        "source": source and _without_empty(source | {"ref": job.sha}),
        "devices": [device_named(cell.device)],
        "variants": variant and {cell.variant: _without_empty(variant | {"env": env})},
        "only_variants": [] if variant else [cell.variant],
    }
    written = shlex.quote(json.dumps(_without_empty(spec), ensure_ascii=False))
    checks = "".join(f': "${{{name}:?set it as the variant did}}" && ' for name in hidden)
    return f"{checks}printf %s {written} | warpwatch run - --no-store"


def _variant(cell: CellKey, job: JobRecord) -> dict[str, Json]:
    """Returns the spec's definition of the cell's variant, with the packages that it resolved."""
    variant: dict[str, Json] = (job.spec["variants"] or {}).get(cell.variant) or {}
    pip = (job.packages or {}).get(cell.variant)
    return variant | {"pip": pip} if variant and pip else variant


def _fits_a_flag(value: Json) -> bool:
    """True if `--axis` would parse the value's text back to the same value."""
    shown = axis_values.show_value(value)
    try:
        return (
            axis_values.split_values(shown) == [shown] and axis_values.parse_value(shown) == value
        )
    except BadInput:
        return False


def _without_empty(mapping: dict[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in mapping.items() if value}
