"""`warpwatch profile`: the only command that imports users' code and torch into its own process."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from warpwatch.model.axis_values import show_params
from warpwatch.model.batch import SourceFile
from warpwatch.model.cell import GPUS
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.model.profile import trace_of_rank

from . import options
from .options import option
from .output import present

_TRACE = option("--trace FILE", "Write a Chrome trace of the calls to this file.", dir_okay=False)


def profile(
    targets: options.Targets,
    select: options.Select = None,
    mode: options.Modes = None,
    no_cudagraph: options.NoCudagraph = False,
    cache: options.Caches = None,
    variant: options.Variants = None,
    axis: options.Axes = None,
    calls: Annotated[int, option("--calls N", "The number of calls.", min=1, max=1_000_000)] = 5,
    trace: Annotated[Path | None, _TRACE] = None,
    as_json: options.AsJson = False,
) -> None:
    """Run one cell in this process, for Nsight or a debugger.

    It runs the first cell that matches the flags, without Ray. Nothing is checked, timed or stored.
    """
    from warpwatch_orchestrator.app.jobs.plan import list_cells
    from warpwatch_orchestrator.spec.request import Flags, assemble

    request = assemble(targets, Flags(select, mode, no_cudagraph, cache, variant, axis))
    if request.spec.source:
        raise BadInput("source: `profile` runs only local files. Name a file in a checkout.")
    if trace and not os.access(folder := trace.absolute().parent, os.W_OK):
        raise BadInput(f"--trace: cannot write in {folder}. Create that folder first.")
    matrix = list_cells(request)
    entry, cell = next((e, placed.cell) for e in matrix.entries for placed in matrix.cells(e, None))
    source, variant_spec = entry.info.source, entry.variants[cell.variant]
    if entry.info.problem:
        raise BadInput(entry.info.problem)
    if request.spec.command_at(source):
        raise BadInput(f"{cell.benchmark} is a separate program. Start the profiler on it instead.")
    if (total := sum(map(matrix.count, matrix.entries))) > 1:
        hint = "To choose another, use -k, --axis or --mode."
        print(f"Running the first of {total:,} cells. {hint}", file=sys.stderr)
    if variant_spec.python or variant_spec.pip:
        raise BadInput(
            f'variant "{cell.variant}" has its own `python` or `pip`, but `profile` runs in this '
            "process. Install warpwatch in such an environment, and run it without the variant."
        )
    # torch reads some variables only when it is imported, below.
    os.environ.update(variant_spec.env)

    from warpwatch.runner.profile import profile as call_cell

    name = " ".join(filter(None, [cell.benchmark, show_params(cell.params), cell.mode, cell.cache]))
    file = SourceFile(source, os.getcwd(), options=entry.info.options)
    trace_path = str(trace.absolute()) if trace else None
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        if failure := call_cell(file, cell, variant_spec.flags, calls, trace_path):
            raise NoVerdict(f"{name}: {failure.status}: {failure.reason}")
    text, document = f"{name}: {calls} calls made.", {"cell": cell, "calls": calls}
    if trace_path and file.options.has_ranks:
        traces = [trace_of_rank(trace_path, rank) for rank in range(cell.params[GPUS])]
        text += f" The traces are in {', '.join(map(os.path.relpath, traces))}."
        document |= {"trace": traces[0], "traces": traces}
    else:
        text += f" The trace is in {trace}." if trace else ""
        document |= {"trace": trace_path}
    present(as_json, document, text)
