"""Parses the JSON that nccl-tests writes with `-J`. Its environment variables are not read."""

import re

from pydantic import Field

from warpwatch.model.json_values import Json

from ..json_records import Items, KnownText, Number, OptionalDate, ToolRecord, validate
from .records import Measurement, NcclTest, Rank, nccl_version, redop_and_root


class _Device(ToolRecord):
    rank: int = Field(ge=0)
    hostname: str
    pid: int = 0
    group: int = 0
    device_info: KnownText = None


class _Config(ToolRecord):
    devices: Items[_Device]
    nthreads: int = Field(1, ge=1)
    ngpus: int = Field(1, ge=1)
    aggregated_iterations: int = 1
    graph: int = 0
    blocking_collectives: bool = False


class _Values(ToolRecord):
    time: Number | None = None
    cputime: Number | None = Field(None, validation_alias="cpu_time")
    algbw: Number | None = Field(None, validation_alias="alg_bw")
    busbw: Number | None = Field(None, validation_alias="bus_bw")
    nwrong: Number | None = None


class _Result(ToolRecord):
    size: int
    count: int
    type: str
    redop: str = ""
    root: int = -1
    out_of_place: _Values | None = None
    in_place: _Values | None = None


class _Outcome(ToolRecord):
    okay: bool


class _Report(ToolRecord):
    args: Items[str]
    config: _Config
    results: Items[_Result]
    nccl_version: int
    start_time: OptionalDate = None
    out_of_bounds: _Outcome | None = None


def parse_json_report(document: Json) -> NcclTest:
    report = validate(_Report, document)
    config = report.config
    test = NcclTest(
        program=next(iter(report.args), None),
        ranks={
            d.rank: Rank(d.hostname, d.pid, d.group, d.device_info or "") for d in config.devices
        },
        gpus_per_process=config.nthreads * config.ngpus,
        settings={"blocking": True} if config.blocking_collectives else {},
        versions={"nccl": nccl_version(report.nccl_version)},
        passed=report.out_of_bounds.okay if report.out_of_bounds else None,
    )
    # `config` lacks this option.
    unalign = re.search(r" (?:-u ?|--unalign[ =])([0-9]{1,9})", " ".join(report.args))
    test.set_options(
        agg_iters=config.aggregated_iterations,
        unalign=int(unalign[1]) if unalign else 0,
        graph=config.graph,
    )
    for result in report.results:
        case = result.size, result.count, result.type, *redop_and_root(result.redop, result.root)
        for in_place, written in ((False, result.out_of_place), (True, result.in_place)):
            if written:
                values = written.model_dump(exclude_none=True, exclude={"nwrong"})
                measurement = Measurement(
                    *case, in_place, values, written.nwrong, report.start_time
                )
                test.measurements.append(measurement)
    return test
