"""Writes stored results in each export format, as a stream of bytes in constant memory."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from warpwatch.model.json_encoding import encode
from warpwatch.model.json_values import Json, canonical_json
from warpwatch.model.spreadsheet_cells import escape_formula
from warpwatch.model.unicode import to_bytes
from warpwatch_orchestrator.model.metric_rules import RULES

from .export_lines import VERSION, ExportChunk, ExportedMetric, ResultLine

_COLUMNS = ["project", "benchmark", "params", "mode", "cache", "variant", "device", "status"]
_COLUMNS += ["reason", "metric", "value", "unit", "better", "date", "job", "result", "commit"]
_COLUMNS += ["branch", "purpose", "timer", "environment", "first_value"]
_COLUMNS += ["first_value_is_outlier", "commit_date", "tags"]
_PARQUET_GROUP_SIZE = 50_000
_VERSIONS = ("torch", "triton", "cuda", "cudnn", "driver")


def write_json_lines(
    settings: Iterable[Mapping[str, object]],
    chunks: Iterable[ExportChunk],
    fingerprints: Iterable[list[int]],
) -> Iterator[bytes]:
    """The format that can be imported without loss. `settings` are threshold and codebase lines."""
    yield b"".join(map(encode, [{"warpwatch": {"version": VERSION}}, *settings]))
    last_job, written_ids, count = None, set[str](), 0
    for chunk in chunks:
        new = {name: facts for name, facts in chunk.environments.items() if name not in written_ids}
        lines: list[Json] = [{"environment": {"id": name, "facts": new[name]}} for name in new]
        lines += [{"machine_code": {"hash": h, **vars(c)}} for h, c in chunk.machine_code.items()]
        if chunk.job_id != last_job:
            job = json.dumps({"id": chunk.job_id, **vars(chunk.job)}, default=datetime.isoformat)
            lines.append({"job": json.loads(job)})
        for result in chunk.results.values():
            lines.append({"result": {**result, "measured_at": result["measured_at"].isoformat()}})
        last_job, count = chunk.job_id, count + len(chunk.results)
        written_ids.update(new)
        yield b"".join(map(encode, lines))
    yield from (encode({"imported": {"fingerprints": batch}}) for batch in fingerprints)
    yield encode({"end": {"results": count}})


def write_csv(chunks: Iterable[ExportChunk]) -> Iterator[bytes]:
    yield f"\ufeff{','.join(_COLUMNS)}\r\n".encode()  # Excel needs the BOM to read UTF-8.
    for chunk in chunks:
        text = io.StringIO()
        csv.writer(text).writerows(map(escape_formula, row) for row in _table_rows(chunk))
        yield to_bytes(text.getvalue())


def write_parquet(chunks: Iterable[ExportChunk]) -> Iterator[bytes]:
    import pyarrow as pa
    from pyarrow import parquet

    types = dict.fromkeys(_COLUMNS, "string")
    types |= {"value": "double", "first_value": "double", "job": "int64", "result": "int64"}
    types["first_value_is_outlier"] = "bool"
    times = dict.fromkeys(("date", "commit_date"), pa.timestamp("us", "UTC"))
    schema = pa.schema((types | times).items())
    buffer, rows = io.BytesIO(), list[list[Json]]()

    def table() -> Json:
        arrays = [pa.array([row[i] for row in rows], kind) for i, kind in enumerate(types.values())]
        return pa.table(arrays, names=_COLUMNS).cast(schema)

    # pyarrow counts the bytes that it has written, so the buffer can be emptied between groups.
    with parquet.ParquetWriter(buffer, schema) as writer:
        for chunk in chunks:
            rows += _table_rows(chunk)
            if len(rows) >= _PARQUET_GROUP_SIZE:
                writer.write_table(table())
                rows.clear()
                yield buffer.getvalue()
                buffer.seek(0)
                buffer.truncate()
        writer.write_table(table())
    yield buffer.getvalue()


def write_pytorch_v3(chunks: Iterable[ExportChunk], *, with_untracked: bool) -> Iterator[bytes]:
    """One record a line. PyTorch's schema cannot mark a failure, a re-run or an untracked run."""
    for chunk in chunks:
        yield b"".join(
            encode(_pytorch_record(chunk, result, name, metric, chunk.job_value(result_id, name)))
            for result_id, result in chunk.results.items()
            if "position" in result and (with_untracked or result["purpose"] == "tracked")
            for name, metric in result.get("metrics", {}).items()
        )


def _table_rows(chunk: ExportChunk) -> Iterator[list[Json]]:
    """One row for each value of each cell, or one for a cell that has none. No re-runs."""
    job = chunk.job
    job_columns = {"project": job.project, "job": chunk.job_id, "branch": job.branch, "tags": ""}
    job_columns["first_value_is_outlier"] = False  # For a cell that has no value.
    if commit := job.commit:
        job_columns |= {"commit": commit["sha"], "commit_date": commit["committed_at"].isoformat()}
        job_columns["tags"] = " ".join(commit.get("tags", ()))  # git allows no space in a name.
    for result_id, result in chunk.results.items():
        if "position" not in result:  # A re-run.
            continue
        row: Json = {**result, **job_columns, "result": result_id}
        row |= {
            "params": canonical_json(result["params"]),
            "date": result["measured_at"].isoformat(),
        }
        values = [
            {**metric, "metric": name, "better": _direction(name, metric) or "neither"}
            | {"value": chunk.job_value(result_id, name), "first_value": metric["value"]}
            | {"first_value_is_outlier": metric.get("outlier", False)}
            for name, metric in result.get("metrics", {}).items()
        ]
        yield from (list(map((row | value).get, _COLUMNS)) for value in values or [{}])


def _direction(name: str, metric: ExportedMetric) -> str:
    """For warpwatch's own metrics, which have no stored direction, lower is better."""
    return metric.get("better") or ("lower" if name in RULES else "")


def _pytorch_record(
    chunk: ExportChunk, result: ResultLine, name: str, metric: ExportedMetric, value: float
) -> Json:
    """The schema allows only text as the values of an `extra_info`."""
    job, facts = chunk.job, chunk.environments[result["environment"]]
    cell = {key: result.get(key) for key in ("params", "mode", "cache", "variant")}
    params = {
        key: v if isinstance(v, str) else canonical_json(v) for key, v in result["params"].items()
    }
    runner = {"name": facts.get("host"), "cpu_info": facts.get("cpu"), "gpu_info": facts.get("gpu")}
    return {
        "schema_version": "v3",
        "timestamp": int((job.started_at or job.created_at).timestamp()),
        "name": job.project,
        "head_branch": job.branch or "",
        "head_sha": job.commit["sha"] if job.commit else "",
        "workflow_id": chunk.job_id,
        "runners": [{key: value for key, value in runner.items() if value}],
        "benchmark": {
            "name": job.project,
            "mode": result["mode"] or "",
            "dtype": params.get("dtype", ""),
            "extra_info": {"device": result["device"]},
        },
        "model": {
            "name": result["benchmark"],
            "type": "micro-benchmark",
            "backend": params.get("provider", ""),
            "extra_info": params | {"warpwatch": canonical_json(cell)},
        },
        "dependencies": {key: {"version": facts[key]} for key in _VERSIONS if facts.get(key)},
        "metric": {
            "name": name,
            "benchmark_values": [value],
            "extra_info": {"unit": metric["unit"] or "none", "better": _direction(name, metric)},
        },
    }
