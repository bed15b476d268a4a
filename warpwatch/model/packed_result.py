"""`PackedResult`, a result whose large parts are already encoded for the database.

Encoding a result takes longer than storing it. Workers do it, because there are many of them and
only one dispatcher. A packed result has few objects, so it is also quick to unpickle.
"""

import json
import sys
from dataclasses import fields
from typing import NamedTuple

from .findings import Findings
from .json_encoding import decode
from .machine_code import MachineCode
from .profile import Profile
from .result import Better, Kernel, Metric, Result, Status, TritonConfig
from .stored_json import compressed_json, decompressed_json, json_text

_FINDINGS = [field.name for field in fields(Findings)]


class PackedResult(NamedTuple):
    """A field with the name of one in `Result` holds the same, unless its docstring differs."""

    status: Status
    xfail: str | None
    reason: str | None
    timer: str | None
    checked: bool
    disturbed: bool
    is_compilation_cached: bool
    metrics: list[tuple[str, float, str, float | None, Better | None]]
    """Each metric's name, and then the fields of its `Metric`."""
    kernels: list[tuple[str, str]]
    """Each kernel's name, and the rest of `Kernel.as_list` as JSON."""
    warnings: str
    """As JSON, like the next three."""
    triton_configs: str
    findings: str
    """The fields of `Findings` that are not empty."""
    environment: str
    attachments: tuple[bytes, bytes] | None
    """The samples and the log, as compressed JSON. None if both are empty."""
    files: dict[str, str]
    machine_code: dict[str, MachineCode]
    profile: Profile | None


AnyResult = Result | PackedResult


def pack(result: AnyResult) -> PackedResult:
    """Returns the result in its packed form, which it may already have."""
    if isinstance(result, PackedResult):
        return result
    attachments = None
    if result.samples or result.log:
        attachments = compressed_json(result.samples), compressed_json(result.log)
    # Pickle writes an interned text only once, however many results of a report have it.
    intern = sys.intern
    return PackedResult(
        result.status,
        result.xfail,
        result.reason,
        result.timer,
        result.checked,
        result.disturbed,
        bool(result.compilation and result.compilation.cached),
        [
            (intern(n), m.value, intern(m.unit), m.margin, m.better)
            for n, m in result.metrics.items()
        ],
        [(intern(kernel.name), json_text(kernel.as_list()[1:])) for kernel in result.kernels],
        json_text(result.warnings),
        json_text(result.triton_configs),
        json_text({name: value for name in _FINDINGS if (value := getattr(result, name))}),
        intern(json_text(result.environment)),
        attachments,
        result.files,
        result.machine_code,
        result.profile,
    )


def unpack(result: AnyResult) -> Result:
    """Returns the result as a `Result`, which it may already be."""
    if isinstance(result, Result):
        return result
    samples, log = map(decompressed_json, result.attachments) if result.attachments else ({}, "")
    return Result(
        result.status,
        result.reason,
        json.loads(result.warnings),
        result.timer,
        result.checked,
        result.disturbed,
        {metric[0]: Metric(*metric[1:]) for metric in result.metrics},
        [Kernel.from_list(name, *json.loads(rest)) for name, rest in result.kernels],
        decode(list[TritonConfig], json.loads(result.triton_configs)),
        samples,
        json.loads(result.environment),
        log,
        result.files,
        result.machine_code,
        result.profile,
        **vars(decode(Findings, json.loads(result.findings))),
    )
