"""Registers all commands in one Typer application. Each is defined in a module of this package.

A command parses its arguments, calls a backend (see `backends/`) and prints the result. Modules
that load pydantic, rich, SQLAlchemy or numpy are imported inside the command that needs them, so
that `--help` starts quickly.
"""

from typing import Annotated

import typer

import warpwatch

from . import (
    alerts,
    analyze,
    audit,
    backfill,
    bisect,
    compare,
    db,
    doctor,
    explain,
    import_export,
    jobs,
    list_cells,
    notify,
    post,
    profile,
    projects,
    run,
    schedule,
    series,
    serve,
    thresholds,
    token,
    workers,
)
from .command_group import CommandGroup
from .options import option

app = typer.Typer(
    cls=CommandGroup,
    help="Benchmark GPU kernels and CUDA graphs, and find out what got slower and why.",
    epilog="To get started: warpwatch demo, or warpwatch run builtin:smoke",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("demo")(serve.demo)
app.command("run")(run.run)
app.command("profile")(profile.profile)
app.command("list")(list_cells.list_benchmarks)
app.command("results")(jobs.results)
app.command("compare")(compare.compare)
app.command("explain")(explain.explain)
app.command("post")(post.post)
app.command("bisect")(bisect.bisect)
app.command("backfill")(backfill.backfill)
app.command("import")(import_export.import_results)
app.command("export")(import_export.export_results)
app.command("analyze")(analyze.analyze)
app.command("audit")(audit.audit)
app.command("doctor")(doctor.doctor)
app.command("serve")(serve.serve)
app.command("dashboard")(serve.dashboard)
app.command("head")(serve.head)
app.command("worker")(serve.worker)
app.command("submit")(run.submit)
for group in (alerts, series, thresholds, notify, jobs, projects, schedule, workers, token, db):
    app.add_typer(group.app)


def _print_version(is_set: bool) -> None:
    if is_set:
        print(f"warpwatch {warpwatch.__version__}")
        raise typer.Exit


# Eager, so that it exits before Typer imports pydantic to convert the other flags.
_VERSION = option("--version", "Print the version.", callback=_print_version, is_eager=True)


@app.callback()
def _global_options(version: Annotated[bool, _VERSION] = False) -> None: ...
