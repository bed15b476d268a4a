"""Functions that declare arguments and flags, and the flags that several commands share.

The help texts and the commands' docstrings are also the source of the command reference.
"""

from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer

from warpwatch.model.errors import BadInput, describe_unknown

from .command_group import WANTS_JSON

Text = str | None
Texts = list[str] | None
"""The type of a flag that may be repeated."""
Seconds = float | None


def option(usage: str, help: str, **settings: Any) -> Any:
    """Declares a flag. `usage` is written like `--wait`, `--job ID` or `--note -m TEXT`."""
    words = usage.split()
    metavar = None if words[-1].startswith("-") else words.pop()
    return typer.Option(*words, metavar=metavar, help=help, **settings)


def argument(metavar: str, help: str, **settings: Any) -> Any:
    """Declares a positional argument."""
    return typer.Argument(metavar=metavar, help=help, **settings)


def filter_option(usage: str, help: str) -> Any:
    """Declares a flag whose value goes into a query. It is checked as the API would check it."""
    return option(usage, help, callback=_check_printable)


def _check_printable(param: typer.CallbackParam, text: Text) -> Text:
    if text and not text.isprintable():
        raise BadInput(f"{param.opts[0]}: it must be one line of printable text.")
    return text


def one_of(noun: str, choices: Collection[str]) -> Callable[[Text], Text]:
    """Returns a check for the flag `--{noun}`. Its error suggests the nearest of `choices`."""

    def check(text: Text) -> Text:
        if text is not None and text not in choices:
            raise BadInput(f"--{noun}: {describe_unknown(noun, text, choices)}")
        return text

    return check


def _remember_json_flag(context: typer.Context, is_set: bool) -> bool:
    context.meta[WANTS_JSON] = is_set
    return is_set


TARGET_HELP = (
    "A spec file (- for standard input), a Python file, FILE::NAME, a folder or builtin:NAME. "
    "Arguments after -- are given to a script, or to pytest."
)
Targets = Annotated[list[str], argument("TARGET", TARGET_HELP)]
JobId = Annotated[int, argument("ID", "The job's id.", min=1)]

# Flags that choose the cells. Each replaces the value in the spec.
Select = Annotated[
    Texts, option("-k PATTERN", "Only benchmarks whose name contains this, or matches this glob.")
]
Modes = Annotated[
    Texts, option("--mode MODE", "eager and cudagraph (the default), compile or compile-cudagraph.")
]
NoCudagraph = Annotated[bool, option("--no-cudagraph", "Leave out the cells that use CUDA graphs.")]
Caches = Annotated[Texts, option("--cache STATE", "The L2 cache: cold (the default) or warm.")]
Variants = Annotated[Texts, option("--variant NAME", "Only this variant. Default: all variants.")]
Axes = Annotated[
    Texts, option("--axis N=V,V", "Replace the values of an axis: n=64,128 or 'shape=(8,8),None'.")
]
Devices = Annotated[
    Texts,
    option("--device MODEL", "Run every cell on this model: H100, or cpu. Default: all GPUs."),
]

# Flags that say how a job runs.
Gpus = Annotated[
    Text, option("--gpus N", "How many local GPUs to use (2), or which ones (0,3). Default: all.")
]
Build = Annotated[
    Text, option("--build COMMAND", "Builds each commit in its checkout, such as 'pip install .'")
]
Timeout = Annotated[Seconds, option("--timeout SECONDS", "The time limit per cell. Default: 120.")]
_COMPILE_HELP = "The time limit for a cell's set-up and first call. Default: 5 times --timeout."
CompileTimeout = Annotated[Seconds, option("--compile-timeout SECONDS", _COMPILE_HELP)]
_CONFIRM_HELP = "The time limit for re-running suspects. 0 re-runs none. Default: 300."
ConfirmSeconds = Annotated[Seconds, option("--confirm-seconds SECONDS", _CONFIRM_HELP)]
Include = Annotated[Texts, option("--include PATH", "Another file or folder that workers need.")]
_PRIORITY_HELP = "low, normal or high. On a server, a job preempts those of lower priority."
check_priority = one_of("priority", ("low", "normal", "high"))
Priority = Annotated[Text, option("--priority LEVEL", _PRIORITY_HELP, callback=check_priority)]

# Flags that say what a job's results are recorded under.
Project = Annotated[Text, option("--project NAME", "The project. Default: the repository's.")]
Commit = Annotated[Text, option("--commit REF", "Record this commit or tag, not the checkout's.")]
Branch = Annotated[Text, option("--branch NAME", "Record this branch instead of the checkout's.")]
Ref = Annotated[Text, option("--ref NAME", "The branch, tag or commit of the spec's git source.")]

# Flags that choose what is printed.
OnlyProject = Annotated[Text, filter_option("--project NAME", "Only this project. Default: all.")]
OnlyBenchmark = Annotated[Text, filter_option("--benchmark NAME", "Only this benchmark.")]
Wait = Annotated[bool, option("--wait", "Wait for the job's results. Ctrl-C cancels the job.")]
Details = Annotated[
    bool, option("--details", "Add each cell's kernels, memory, output and, in JSON, samples.")
]
# It is parsed first, so that an error in another flag is printed as JSON too.
AsJson = Annotated[
    bool, option("--json", "Print one JSON document.", callback=_remember_json_flag, is_eager=True)
]
