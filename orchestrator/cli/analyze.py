"""`warpwatch analyze`."""

import json
import math
from typing import Annotated

from typer import Argument, Option

from warpwatch.errors import BadInput
from warpwatch_orchestrator.cli import endings, options


def analyze(
    file: Annotated[
        str,
        Argument(
            metavar="FILE",
            help='JSON lines of {"name": ..., "values": [...]}, oldest value first. '
            "- is standard input.",
        ),
    ],
    threshold: Annotated[
        float, Option(metavar="PERCENT", help="A smaller change is never reported.")
    ] = 1.0,
    higher_is_better: Annotated[
        bool, Option("--higher-is-better", help="The values are rates: a drop is the suspect.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Find changes and suspect values in a file of series."""
