"""`warpwatch post`, and the posting that `compare --post` shares with it."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit

from warpwatch.model.errors import BadInput

from . import exit_status
from .options import Text, argument, one_of, option

if TYPE_CHECKING:
    from warpwatch.model.api.comparison import Comparison
    from warpwatch_orchestrator.pull_requests.code_host import CodeHost
    from warpwatch_orchestrator.pull_requests.posting import Posting

HOST_NAMES = ("github", "gitlab")


def _check_gate(name: Text) -> Text:
    if name and not re.fullmatch(r"\w[\w .+-]{0,59}", name, re.ASCII):
        raise BadInput("--gate: a name has up to 60 letters, digits, spaces and `_.+-`.")
    return name or None


_GATE_HELP = "The name of this gate. Each name has its own comment and commit status."
Gate = Annotated[Text, option("--gate NAME", _GATE_HELP, callback=_check_gate)]
_REPORT = argument(
    "REPORT.json", "The file from compare --report, or the output of compare --json."
)
_HOST_HELP = "github or gitlab. Default: the one whose CI this is."
_HOST = option("--host HOST", _HOST_HELP, callback=one_of("host", HOST_NAMES))


def post(
    report: Annotated[str, _REPORT], host_name: Annotated[Text, _HOST] = None, gate: Gate = None
) -> None:
    """Post a comparison's report to the pull request of this CI job.

    It is for a trusted workflow that posts for a fork's pull request, so the report is not trusted:
    the repository, the pull request, the commit and all links come from the CI's variables.

    The exit status is 0 if it posted, whatever the verdict, and 3 if it could not.
    """
    from warpwatch_orchestrator.pull_requests.hosts import detect_host, open_host
    from warpwatch_orchestrator.pull_requests.posting import Posting
    from warpwatch_orchestrator.pull_requests.report import read_report
    from warpwatch_orchestrator.settings import read_settings

    comparison = read_report(Path(report))
    if not (host_name := host_name or detect_host()):
        raise BadInput("this is not a job of GitHub Actions or GitLab CI. Run it in one.")
    # The link is to the dashboard's first page, because the report must not choose a page.
    if not _post(open_host(host_name), Posting(comparison, gate, read_settings().dashboard_url)):
        raise Exit(exit_status.NO_VERDICT)


def post_or_warn(host: "CodeHost", comparison: "Comparison | None", gate: Text) -> None:
    """Posts a comparison that this process made. A failure only prints a warning."""
    from warpwatch_orchestrator.pull_requests.posting import Posting
    from warpwatch_orchestrator.render.links import to_comparison
    from warpwatch_orchestrator.settings import read_settings

    try:
        dashboard = read_settings().dashboard_url
        url = to_comparison(dashboard, comparison) if dashboard and comparison else None
        _post(host, Posting(comparison, gate, url))
    except Exception as error:  # Nothing that goes wrong here may change the exit status.
        cause = str(error) if isinstance(error, BadInput) else type(error).__name__
        _say(host, f"nothing was posted: {cause}", is_warning=True)


def _post(host: "CodeHost", posting: "Posting") -> bool:
    """Prints what happens to the comment and the status. Returns True if neither failed."""
    from warpwatch_orchestrator.pull_requests.posting import post

    has_failed = False
    for step in post(host, posting):
        _say(host, step.message, is_warning=step.has_failed)
        has_failed |= step.has_failed
    return not has_failed


def _say(host: "CodeHost", message: str, *, is_warning: bool) -> None:
    from warpwatch_orchestrator.render.comparison_text import one_line

    line = f"warpwatch: {one_line(message)}"
    print(host.as_warning(line) if is_warning else line, file=sys.stderr)
