"""The source for files that use `triton.testing.perf_report`. Each plot becomes a benchmark.

The file is imported with Triton's `Mark` class patched, so its plots are recorded and none is run.
"""

import builtins
import dis
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from warpwatch.authoring.definition import MAX_NAME, RESERVED_AXES, Benchmark
from warpwatch.authoring.source_locations import is_user_file
from warpwatch.model.axis_values import show_value, to_json
from warpwatch.model.cell import PROVIDER
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_values import Json, canonical_json

from .adapters.registry import replace_known_timers
from .decorated_source import declared_in, import_file
from .perf_report_benchmark import PerfReportBenchmark
from .source import Source

# The options of `Mark.run` itself. It passes any other keyword on to the plot's function.
_RUN_OPTIONS = {"show_plots", "print_data", "save_path", "return_df", "diff_col", "save_precision"}


@dataclass(frozen=True)
class _PlotDeclaration:
    """One plot of a function that is decorated with `perf_report`."""

    function: Callable[..., Any]
    config: Any
    """A `triton.testing.Benchmark`."""
    args: dict[str, Any]
    line: int

    @property
    def is_callable(self) -> bool:
        """True if the function gets all its arguments, and the globals that it uses exist."""
        names = [*self.config.x_names, self.config.line_arg, *self.args]
        try:
            inspect.signature(self.function).bind(**dict.fromkeys(names))
        except TypeError:
            return False
        defined = {*getattr(self.function, "__globals__", ()), *vars(builtins)}
        code = getattr(self.function, "__code__", None)
        instructions = dis.get_instructions(code) if code else ()
        return all(i.argval in defined for i in instructions if i.opname == "LOAD_GLOBAL")


class PerfReportSource(Source):
    def matches(self, path: str) -> bool:
        return b"perf_report" in Path(path).read_bytes()

    def load(self, path: str, directory: str) -> Sequence[Benchmark]:
        """Returns the file's plots, unless it also uses `@ww.benchmark`."""
        with _record_plots(path) as plots:
            import_file(Path(path), directory)
            return declared_in(path) or plots()


@contextmanager
def _record_plots(path: str) -> Iterator[Callable[[], list[PerfReportBenchmark]]]:
    """Records the plots that the file declares in the block. Yields a function to get them."""
    try:
        from triton.testing import Mark
    except ImportError:
        yield list  # If the file needs Triton, its own import raises the error.
        return
    marks: dict[Any, int] = {}  # Each decorated function's `Mark`, and its line in the file.
    runs: list[tuple[Any, dict[str, Any]]] = []  # Each call of `Mark.run`, with its arguments.
    init, run = Mark.__init__, Mark.run

    def recording_init(mark: Any, *args: Any, **kwargs: Any) -> None:
        init(mark, *args, **kwargs)
        if line := _line_in(path):
            marks[mark] = line

    def recording_run(mark: Any, *_: Any, **kwargs: Any) -> Any:
        if line := _line_in(path):
            marks.setdefault(mark, line)
            runs.append((mark, {k: v for k, v in kwargs.items() if k not in _RUN_OPTIONS}))
        if not kwargs.get("return_df"):
            return None
        from unittest.mock import MagicMock  # Slow to import.

        return MagicMock()  # The file may go on to print or save the table.

    def declarations() -> list[_PlotDeclaration]:
        ran = {mark for mark, _ in runs}
        never_run: list[tuple[Any, dict[str, Any]]] = [(m, {}) for m in marks if m not in ran]
        declared = []
        for mark, args in runs + never_run:
            is_single_plot = hasattr(mark.benchmarks, "args")
            for config in [mark.benchmarks] if is_single_plot else mark.benchmarks:
                declared.append(_PlotDeclaration(mark.fn, config, config.args | args, marks[mark]))
        return declared

    def plots() -> list[PerfReportBenchmark]:
        declared = declarations()
        if not (declared and all(plot.is_callable for plot in declared)):
            marks.clear()
            runs.clear()
            # The file may create its plots, or pass their arguments, only when it is `__main__`.
            _run_as_a_script(path)
            declared = declarations()
        return _as_benchmarks([plot for plot in declared if plot.is_callable] or declared, path)

    replace_known_timers()
    Mark.__init__, Mark.run = recording_init, recording_run
    try:
        yield plots
    finally:
        Mark.__init__, Mark.run = init, run


def _line_in(path: str) -> int | None:
    """Returns the executing line of `path`, or None while it imports another user module."""
    line = None
    for frame in (frame_info.frame for frame_info in inspect.stack(0)):
        code = frame.f_code
        line = line or (frame.f_lineno if code.co_filename == path else None)
        if code.co_name == "<module>" and is_user_file(code.co_filename):
            return line
    return line


def _run_as_a_script(path: str) -> None:
    code = compile(Path(path).read_bytes(), path, "exec")
    try:
        exec(code, {"__name__": "__main__", "__file__": path})
    except SystemExit as ending:
        if ending.code:
            given = "those arguments" if sys.argv[1:] else "no arguments"
            raise BadInput(f"as a script with {given}, it exits with {ending.code}.") from None


def _as_benchmarks(declared: Sequence[_PlotDeclaration], path: str) -> list[PerfReportBenchmark]:
    """Names each plot. Plots with the same `plot_name` also get the arguments that differ."""
    titles = [str(plot.config.plot_name or plot.function.__name__) for plot in declared]
    arguments = [
        {name: show_value(_json_or_type_name(v)) for name, v in plot.args.items()}
        for plot in declared
    ]
    plots: dict[str, PerfReportBenchmark] = {}
    count: Counter[str] = Counter()
    for plot, title, own_args in zip(declared, titles, arguments, strict=True):
        same_title = [args for other, args in zip(titles, arguments, strict=True) if other == title]
        differing = (
            f"{k}={v}" for k, v in own_args.items() if any(args.get(k) != v for args in same_title)
        )
        name = " ".join(" ".join([title, *differing]).split())[:MAX_NAME]
        count[name] += 1
        if count[name] > 1:
            name += f" #{count[name]}"
        with error_prefix(f'plot "{name}": '):
            plots[name] = _as_benchmark(plot, name, path)
    return list(plots.values())


def _as_benchmark(plot: _PlotDeclaration, name: str, path: str) -> PerfReportBenchmark:
    config, names = plot.config, list(plot.config.x_names)
    axes = [f"{x}_" if x in (*RESERVED_AXES, PROVIDER) else x for x in names]
    rows = [list(x) if isinstance(x, list | tuple) else [x] * len(names) for x in config.x_vals]
    if not rows or any(len(row) != len(names) for row in rows):
        raise BadInput(f"it needs x_vals, each with one value or {len(names)}.")
    lines = dict(zip(map(str, config.line_names), config.line_vals, strict=False))
    if not lines or len(lines) != len(config.line_vals):
        raise BadInput("each of its line_vals needs a name of its own in line_names.")
    shapes = {canonical_json(to_json(row)): to_json(row) for row in rows}
    cells = [
        dict(zip(axes, shape, strict=True)) | {PROVIDER: line}
        for shape in shapes.values()
        for line in lines
    ]
    values = {}
    for axis, column in zip(axes, zip(*rows, strict=True), strict=True):
        distinct = {canonical_json(to_json(value)): value for value in column}
        values[axis] = list(distinct.values())

    def call(**params: Any) -> Any:
        xs = {x: params[axis] for x, axis in zip(names, axes, strict=True)}
        return plot.function(**xs, **{config.line_arg: lines[params[PROVIDER]]}, **plot.args)

    return PerfReportBenchmark(
        call,
        name,
        values | {PROVIDER: list(lines)},
        path,
        plot.line,
        versus=next(iter(lines)),
        default_modes=["eager"],
        cells=cells if len(names) > 1 else None,
        label=str(config.ylabel or ""),
    )


def _json_or_type_name(value: object) -> Json:
    try:
        return to_json(value)
    except BadInput:
        return type(value).__name__


SOURCE = PerfReportSource()
