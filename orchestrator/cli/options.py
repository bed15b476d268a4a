"""The arguments and flags that several commands share."""

from typing import Annotated

from typer import Argument, Option

TARGET_HELP = (
    "A spec file (- for standard input), a Python file, FILE::NAME, a folder or builtin:NAME."
)

Select = Annotated[
    list[str] | None,
    Option(
        "-k", metavar="PATTERN", help="Only benchmarks whose name has this part, or fits this glob."
    ),
]
Modes = Annotated[
    list[str] | None,
    Option(
        "--mode",
        metavar="MODE",
        help="eager, cudagraph, compile or compile-cudagraph. The first two by default.",
    ),
]
NoCudagraph = Annotated[
    bool, Option("--no-cudagraph", help="Leave out the cells that use CUDA graphs.")
]
Caches = Annotated[
    list[str] | None,
    Option("--cache", metavar="STATE", help="The L2 cache: cold (the default) or warm."),
]
Variants = Annotated[
    list[str] | None,
    Option("--variant", metavar="NAME", help="Only these of the spec's or the suite's variants."),
]
Axes = Annotated[
    list[str] | None,
    Option(
        "--axis",
        metavar="N=V,V",
        help="Replace an axis' values: n=64,128 or dtype=bfloat16 or 'shape=(8,8),None'.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
Details = Annotated[
    bool,
    Option(
        "--details",
        help="Add each cell's kernels, memory and output; in JSON, its samples and output.",
    ),
]
Devices = Annotated[
    list[str] | None,
    Option(
        metavar="MODEL",
        help="A device model, such as H100, or cpu. Each runs the whole matrix.",
    ),
]
Gpus = Annotated[
    str | None,
    Option(metavar="N", help="How many GPUs share the matrix, or which: 0,3. All by default."),
]
Build = Annotated[
    str | None,
    Option(metavar="COMMAND", help="Builds each commit in its own checkout: 'pip install .'"),
]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="For one cell. 120 by default.")]
CompileTimeout = Annotated[
    float | None,
    Option(
        metavar="SECONDS",
        help="For a cell's set-up and first call. 5 × the timeout by default.",
    ),
]
ConfirmSeconds = Annotated[
    float | None,
    Option(metavar="SECONDS", help="For re-running suspects. 300 by default; 0 for none."),
]
Project = Annotated[str | None, Option(metavar="NAME", help="The project that results belong to.")]
Commit = Annotated[
    str | None, Option(metavar="SHA", help="Record this commit, not the checkout's.")
]
Branch = Annotated[
    str | None, Option(metavar="NAME", help="Record this branch, not the checkout's.")
]
Ref = Annotated[
    str | None, Option(metavar="NAME", help="With a git source: this branch, tag or commit.")
]
Include = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="A file or folder to send along with the benchmarks."),
]
Priority = Annotated[
    str | None,
    Option(
        metavar="LEVEL", help="low, normal or high. A higher one goes first, and stops a lower."
    ),
]
Wait = Annotated[bool, Option("--wait", help="Follow the job to its end, and print its results.")]
Targets = Annotated[list[str], Argument(metavar="TARGET...", help=TARGET_HELP)]
JobId = Annotated[int, Argument(metavar="ID", min=1)]
