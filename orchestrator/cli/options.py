"""The arguments and flags that several commands share."""

from typing import Annotated

from typer import Option

TARGET_HELP = "A spec file, a Python file, FILE::NAME, a folder or builtin:NAME."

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
