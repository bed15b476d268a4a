"""Builds the shell command that measures one cell again, and says where to run it."""

import json
import posixpath
import shlex
from dataclasses import replace

from warpwatch.environment.variables import HIDDEN
from warpwatch.model import axis_values, builtin_suites
from warpwatch.model.cell_key import CellKey
from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json
from warpwatch.model.source_options import SourceOptions
from warpwatch.specs.commands import PREFIX
from warpwatch.specs.entries import entry_for, target_for
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.spec.schema import Spec

from .phrases import short_name

_FLAG_FOR_LIMIT = {"timeout": "--timeout", "compile_timeout": "--compile-timeout"}


def command_for(cell: CellKey, job: JobRecord) -> str | None:
    """Returns the command that measures the cell as the job did. None if it was imported."""
    if job.imported:
        return None
    path = _path_of(cell, job)
    in_checkout = _path_in_checkout(path, job)
    source = job.benchmarks[cell.benchmark]["source"]
    if source.startswith(PREFIX):
        name = source.removeprefix(PREFIX)
        command = job.spec["commands"][name] | {"directory": in_checkout or path}
        return _with_a_spec(cell, job, {"commands": {name: _without_empty(command)}})
    if not in_checkout or (folder := job.repository.get("directory", ".")) == ".":
        return _running_a_file(cell, job, in_checkout or path)
    # The file's arguments, and the paths in its code, are relative to the job's working directory.
    run = _running_a_file(cell, job, posixpath.relpath(f"/{in_checkout}", f"/{folder}"))
    return f'cd "$(git rev-parse --show-toplevel)"/{shlex.quote(folder)} && {run}'


def hint_for(cell: CellKey, job: JobRecord, good_job: int | None) -> str | None:
    """Says where to run `command_for`, or what to do without one. `good_job` was as usual."""
    commit = short_name(job.sha) if job.sha else None
    at_commit = f" at commit {commit}" if commit else ""
    if job.imported:
        advice = f"These results were imported. To measure again, run their own tool{at_commit}."
        to_compare = f" To see the stored values: warpwatch compare {good_job} {job.id}"
        return advice + ("" if good_job in (None, job.id) else to_compare)
    if job.spec["source"]:
        return f"Run it in any folder. It fetches commit {commit} itself."
    if (path := _path_of(cell, job)).startswith(builtin_suites.PREFIX):
        return None
    modified = f", with the uncommitted changes of job {job.id}" if job.dirty else ""
    if _path_in_checkout(path, job):
        where = f"Run it at the top of a checkout{at_commit}{modified}."
    elif posixpath.isabs(path):
        where = f"Run it on the machine and in the folder where job {job.id} ran"
        where += f",{at_commit}{modified}." if commit else "."
    else:
        where = f"Run it in the folder whose files job {job.id} uploaded{at_commit}{modified}."
    on_server = f" Or repeat the whole job on the server: warpwatch jobs rerun {job.id}"
    return where + (on_server if job.submitted_by else "")


def _path_of(cell: CellKey, job: JobRecord) -> str:
    """Returns the cell's file or suite, or the directory of its command, as the job stored it."""
    source: str = job.benchmarks[cell.benchmark]["source"]
    if source.startswith(PREFIX):
        return str(job.spec["commands"][source.removeprefix(PREFIX)]["directory"])
    return source


def _path_in_checkout(path: str, job: JobRecord) -> str | None:
    """For a path in an upload that came from git, returns it relative to the repository's top."""
    is_uploaded = not (job.spec["source"] or path.startswith(("/", builtin_suites.PREFIX)))
    if not (is_uploaded and job.repository):
        return None
    located = posixpath.normpath(posixpath.join(job.repository.get("root", "."), path))
    return None if located.split("/")[0] in ("", "..") else located


def _running_a_file(cell: CellKey, job: JobRecord, path: str) -> str:
    """Returns `warpwatch run` with flags or, if flags cannot describe the cell, with a spec."""
    spec, options = job.spec, job.options_of(cell.benchmark)
    target = target_for(f"./{path}" if path.startswith("-") else path, cell.benchmark)
    limits = {
        name: spec[name]
        for name in _FLAG_FOR_LIMIT
        if spec[name] != Spec.model_fields[name].default
    }
    has_options = replace(options, style=None, args=[], has_ranks=False) != SourceOptions()
    needs_a_spec = spec["source"] or _variant(cell, job) or has_options
    fits_flags = (
        all(map(_fits_a_flag, cell.params.values())) and "".join(options.args).isprintable()
    )
    if needs_a_spec or not fits_flags:
        axes = {name: [value] for name, value in cell.params.items()}
        entry = entry_for(target, options)
        chosen = {"benchmarks": [entry], "modes": [cell.mode], "cache": [cell.cache], "axes": axes}
        return _with_a_spec(cell, job, chosen | limits)
    assert cell.mode and cell.cache
    device = device_named(cell.device)
    words = ["warpwatch", "run", target, "--no-store", "--device", device, "--mode", cell.mode]
    for name, seconds in limits.items():
        words += [_FLAG_FOR_LIMIT[name], f"{seconds:g}"]
    for name, value in cell.params.items():
        words += ["--axis", f"{name}={axis_values.show_value(value)}"]
    if cell.cache != "cold":
        words += ["--cache", cell.cache]
    # A built-in suite may have variants of its own, and would otherwise run them all.
    if cell.variant != "default" or path.startswith(builtin_suites.PREFIX):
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
