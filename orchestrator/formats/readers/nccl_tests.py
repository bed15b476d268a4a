"""Reads the standard output of NVIDIA's nccl-tests, or its JSON. `formats/nccl/` parses both."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json
from warpwatch.model.result import Metric
from warpwatch_orchestrator.spec.hints import Hints

from ..files import File
from ..interface import Reader
from ..metric_units import unit_of
from ..nccl.collectives import collective_of_program, possible_collectives
from ..nccl.json_report import parse_json_report
from ..nccl.log import NCCL_TESTS_OUTPUT, parse_log
from ..nccl.records import Measurement, NcclTest
from ..rows import ImportedRow, Run, benchmark_and_params, known_text, unwatch_rates

_TIMES = {"time": "time", "cputime": "cpu_time"}
_RATES = ("algbw", "busbw")
# The difference that versions before August 2022 allow for each rank but the first.
_TOLERANCES = {"half": 1e-2, "bfloat16": 1e-2, "float": 1e-5, "double": 1e-12}


def recognizes(file: File) -> bool:
    if file.is_json:
        return file.has_json_keys("nccl_version", "config")
    if NCCL_TESTS_OUTPUT.search(file.head):
        return True
    # NCCL's messages may fill the head.
    return "NCCL INFO" in file.head and any(map(NCCL_TESTS_OUTPUT.search, file.lines()))


def read(file: File, hints: Hints) -> Iterator[ImportedRow]:
    """The tests of a log are one run, until a test repeats a cell. That test begins a new run."""
    run: Run | None = None
    cells_in_run: set[object] = set()
    uncertain_names: set[str] = set()
    for test in _tests_with_rows(file):
        name = _benchmark_name(test, file, hints, uncertain_names)
        rows = list(_rows(test, name, hints))
        cells = {(benchmark_and_params(row), row.mode, row.device) for row in rows}
        if run is None or not cells.isdisjoint(cells_in_run):
            run, cells_in_run = Run(rows[0].measured_at, label=f"line {test.line}"), set()
        cells_in_run |= cells
        for row in rows:
            row.run = run
            yield row


def _tests_with_rows(file: File) -> Iterator[NcclTest]:
    """Leaves out sizes that were rounded down to no elements, and notes tests without rows."""
    tests: Iterable[NcclTest] = (
        [parse_json_report(file.document)] if file.is_json else parse_log(file.lines(), file.note)
    )
    has_rows, problem = False, "the file has no table of nccl-tests."
    for test in tests:
        test.measurements = [m for m in test.measurements if m.size]
        if test.measurements:
            has_rows = True
            yield test
        if test.failure or not test.measurements:
            outcome = f"stopped with: {test.failure}" if test.failure else "has no results."
            if test.failure or test.ranks or test.program:
                file.note(problem := f"the test on line {test.line} {outcome}")
    if not has_rows:
        raise BadInput(problem)


def _benchmark_name(test: NcclTest, file: File, hints: Hints, uncertain_names: set[str]) -> str:
    """The test's collective. `uncertain_names` collects the names that stand for several."""
    if test.program:
        return collective_of_program(test.program)
    choices = possible_collectives(test, file.stem)
    if len(choices) != 1 and hints.benchmark:
        return hints.benchmark
    name = " or ".join(choices) or file.stem
    if name in uncertain_names:
        raise BadInput(
            f"line {test.line}: several tests could be {name}. Put each in a file that is named "
            "after its collective. If they are the same one, name it with --benchmark."
        )
    if len(choices) != 1:
        uncertain_names.add(name)
    advice = "" if len(choices) == 1 else " Give --benchmark to name it."
    file.note(f'a test does not name its collective, and is taken to be "{name}".{advice}')
    return name


def _rows(test: NcclTest, benchmark: str, hints: Hints) -> Iterator[ImportedRow]:
    device = " + ".join(sorted({known_text(r.gpu) or "" for r in test.ranks.values()} - {""}))
    problems = [_check_problem(test, measurement) for measurement in test.measurements]
    if test.passed is False and not any(problems):
        problems = ["the test found wrong values, and does not say at which size"] * len(problems)
    test_params = _test_params(test)
    # A log has no dates. A row is identified by its processes and by the rows of its test so far.
    history = sha256(ascii(sorted(test.ranks.values())).encode())
    for measurement, problem in zip(test.measurements, problems, strict=True):
        params = _case_params(measurement, benchmark) | test_params
        row = ImportedRow(benchmark, params, _metrics(measurement, hints), timer="nccl-tests")
        row.device, row.environment = device or None, test.versions
        row.mode = "cudagraph" if test.uses_graphs else "eager"
        history.update(ascii((measurement.values, measurement.at)).encode())
        row.measured_at, row.measurement_key = measurement.at, history.hexdigest()
        if problem:
            row.status, row.reason = "wrong_result", problem
        elif not measurement.values:
            row.status, row.reason = "error", test.failure
        yield row


def _case_params(measurement: Measurement, benchmark: str) -> dict[str, Json]:
    redop = None if benchmark == "sendrecv" else measurement.redop  # Some versions print `sum`.
    params = {"size": measurement.size, "type": measurement.type, "redop": redop}
    params |= {"root": measurement.root, "in_place": measurement.in_place}
    return {name: value for name, value in params.items() if value is not None}


def _test_params(test: NcclTest) -> dict[str, Json]:
    """How many GPUs took part and how they were arranged, and the options that were changed."""
    ranks = test.ranks.values()
    counts = {
        "nodes": len({rank.host for rank in ranks}),
        "groups": len({rank.group for rank in ranks}),
        "gpus_per_process": test.gpus_per_process,
    }
    params: dict[str, Json] = {"ranks": test.rank_count} if ranks else {}
    return params | {name: count for name, count in counts.items() if count > 1} | test.settings


def _metrics(measurement: Measurement, hints: Hints) -> dict[str, Metric]:
    """A bandwidth that was rounded to 0.00 is left out, and so is one without a valid time."""
    values = measurement.values
    times = {metric: values[column] for column, metric in _TIMES.items() if column in values}
    metrics = {name: unit_of(name, hints, "us").of(value) for name, value in times.items()}
    for name in _RATES:
        if values.get(name, 0) > 0 and any(time > 0 for time in times.values()):
            metrics[name] = unit_of(name, hints, "GB/s").of(values[name])
    return unwatch_rates(metrics)


def _check_problem(test: NcclTest, measurement: Measurement) -> str | None:
    """Why the measurement failed its correctness check. None if it passed, or had no check."""
    if not (wrong := measurement.wrong):
        return None
    if not test.has_deltas:
        return f"its check found wrong elements: {wrong:,.0f}"
    tolerance = _TOLERANCES.get(measurement.type, 0) * ((test.rank_count or 2) - 1)
    # The difference is printed with one digit, so one that is just too large looks equal.
    if test.passed or wrong < float(f"{tolerance:.0e}"):
        return None
    return f"its check found a difference of {wrong:g}"


READER = Reader(recognizes, read, needs_device=False)
