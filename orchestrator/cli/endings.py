"""How a command ends: what it prints, and its exit status."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from warpwatch.errors import BadInput, NoVerdict
from warpwatch.records import Json

FINE, FAILED, BAD_INPUT, NO_VERDICT, INTERRUPTED = 0, 1, 2, 3, 130


def print_json(document: Json) -> None:
    print(
        json.dumps(
            document, default=vars, indent=2 if sys.stdout.isatty() else None, allow_nan=False
        )
    )


@contextmanager
def explained(as_json: bool) -> Iterator[None]:
    """Ends the command with a message where the block raises an error meant for the user."""
    try:
        yield
    except BadInput as error:
        _end(str(error), BAD_INPUT, as_json)
    except NoVerdict as error:
        _end(str(error), NO_VERDICT, as_json)
    except KeyboardInterrupt:
        _end("interrupted.", INTERRUPTED, as_json)


def _end(message: str, status: int, as_json: bool) -> NoReturn:
    from warpwatch_orchestrator.report.terminal import printable

    print(f"warpwatch: {printable(message)}", file=sys.stderr)
    if as_json:
        print_json({"error": message})
    raise typer.Exit(status)
