"""`warpwatch demo`."""

from typing import Annotated

from typer import Option

from warpwatch_orchestrator.cli import endings


def demo(
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Measure an example that gets slower, and open the dashboard on its alert."""
    from warpwatch_orchestrator.demo.showing import show_demo

    with endings.explained(as_json=False):
        show_demo(in_a_browser=not no_browser)
