"""Reads and checks a `jsonl` export. `export_lines.py` defines its lines."""

import marshal
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from warpwatch.model.cell_key import CellIdentity
from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import canonical_json
from warpwatch.model.machine_code import MachineCode
from warpwatch_orchestrator.model.metric_rules import RULES
from warpwatch_orchestrator.spec.schema import Spec, validate_as

from .export_lines import LINE_TYPES, VERSION, ExportedCell, JobLine, MachineCodeLine, ResultLine
from .files import File
from .json_records import parse_json, validate

# The facts of an environment that must be JSON objects.
_OBJECT_FACTS = ("variables", "flags", "extensions", "packages")


def _parse_lines(file: File) -> Iterator[tuple[int, str, Any]]:
    """Yields each line's number, key and validated record."""
    for number, text in enumerate(file.lines(), 1):
        if text.strip():
            data = parse_json(text, number)
            if not (isinstance(data, dict) and len(data) == 1):
                raise BadInput(f"line {number}: each line of an export is an object with one key.")
            ((kind, fields),) = data.items()
            line_type = LINE_TYPES.get(kind)
            record = validate(line_type, fields, f"line {number}: {kind}") if line_type else None
            yield number, kind, record


def read_export(file: File) -> Iterator[tuple[str, Any]]:
    """Yields each line's key and record. The record of an unknown key is None.

    It raises `BadInput` unless the whole export can be stored, so store nothing before it ends.
    """
    environments: set[str] = set()
    count, job, used_keys, has_ended = 0, None, set[object](), False
    for index, (number, kind, record) in enumerate(_parse_lines(file)):
        try:
            if has_ended or (kind == "warpwatch") != (index == 0):
                raise BadInput("an export has one `warpwatch` line first, and one `end` line last.")
            if kind == "result":
                count += 1
                _check_result(record, job, environments, used_keys)
            elif kind == "job":
                job, used_keys = record, set()
                known_keys = {k: v for k, v in record.spec.items() if k in Spec.model_fields}
                validate_as(Spec, known_keys, "spec: ")
            elif kind == "environment":
                environments.add(record["id"])
                if not all(isinstance(record["facts"].get(key, {}), dict) for key in _OBJECT_FACTS):
                    raise BadInput(f"{', '.join(_OBJECT_FACTS)} must be objects.")
            elif kind in ("join", "retired"):
                for key in record.keys() & {"old", "new", "cell"}:
                    cell_identity(
                        record[key]
                    )  # Raises `BadInput` for params that cannot be stored.
            elif kind == "machine_code":
                _check_code(record)
            elif kind == "warpwatch" and (version := record["version"]) != VERSION:
                raise BadInput(f"the export has format version {version}. Upgrade warpwatch.")
            elif kind == "end":
                has_ended = True
                if (expected := record["results"]) != count:
                    raise BadInput(f"there were {expected:,} results, and {count:,} are left.")
        except BadInput as error:
            raise BadInput(f"line {number}: {error}") from None
        yield kind, record
    if not has_ended:
        raise BadInput("the export has no `end` line, so it was cut short. Export it again.")


def cell_identity(cell: ExportedCell) -> CellIdentity:
    params = _canonical_params(marshal.dumps(cell["params"], 2))
    return CellIdentity(
        cell["benchmark"], params, cell["mode"], cell["cache"], cell["variant"], cell["device"]
    )


@lru_cache(maxsize=20_000)
def _canonical_params(marshaled: bytes) -> str:
    """Cached, because `canonical_json` is slow and every job repeats the same params."""
    try:
        return canonical_json(marshal.loads(marshaled))
    except ValueError:
        raise BadInput("the result's params are not finite.") from None


def _check_code(line: MachineCodeLine) -> None:
    try:
        MachineCode(line["architecture"], line["compressed"]).instructions()
    except ValueError as error:
        raise BadInput(f"the machine code cannot be read: {error}.") from None


def _check_result(
    result: ResultLine, job: JobLine | None, environments: set[str], used_keys: set[object]
) -> None:
    """`used_keys` has the attempts and positions of the job's earlier results, and gains these."""
    if job is None or result["benchmark"] not in job.benchmarks:
        raise BadInput(f'no job before it has the benchmark "{result["benchmark"]}".')
    if result["environment"] not in environments:
        raise BadInput(f'no line before it has the environment "{result["environment"]}".')
    # Only a hash of the cell is kept, to save memory.
    keys: list[object] = [hash((cell_identity(result), result["attempt"]))]
    if "position" in result:
        keys.append(str(result["position"]))  # As text, so that it cannot equal a hash.
    if not used_keys.isdisjoint(keys):
        raise BadInput("the job has this result twice.")
    used_keys.update(keys)
    for name, metric in result.get("metrics", {}).items():
        value = metric["value"]
        if name in RULES:
            is_impossible = value + RULES[name].offset <= 0  # Screening takes its logarithm.
        else:
            is_impossible = value < 0 and "better" in metric
        if is_impossible:
            raise BadInput(f"the result's {name} is {value:g}, which is impossible.")
