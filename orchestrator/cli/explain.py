"""`warpwatch explain`: say what differs between two results, down to their machine code."""

import sys
from pathlib import Path
from typing import Annotated

from warpwatch.model.errors import BadInput

from .backends import open_backend
from .options import AsJson, argument, option
from .output import present

_FIRST = argument("ID", "An alert's id. With RESULT_B, the id of the earlier result.", min=1)
_SECOND = argument("RESULT_B", "The id of the later result.", min=1)
_REPORTS = option("--reports FOLDER", "Save Nsight Compute's reports there.", file_okay=False)


def explain(
    first: Annotated[int, _FIRST],
    second: Annotated[int | None, _SECOND] = None,
    sass: Annotated[bool, option("--sass", "Print each SASS diff whole.")] = False,
    reports: Annotated[Path | None, _REPORTS] = None,
    as_json: AsJson = False,
) -> None:
    """Say what changed in an alert's kernels, or between two results.

    The most likely cause comes first. `warpwatch results --details` shows the ids of results. It
    uses the server at WARPWATCH_URL if that is set, and otherwise the local database.
    """
    from warpwatch_orchestrator.render.result_diff import print_result_diff

    with open_backend() as backend:
        diff = backend.explain_results(first, second) if second else backend.explain_alert(first)
        present(as_json, diff, lambda: print_result_diff(diff, whole_sass=sass))
        if reports and not diff.reports:
            print("warpwatch: no reports are stored for these results.", file=sys.stderr)
        for side in diff.reports if reports else ():
            assert reports and diff.after
            path = reports / f"result-{diff.after}-{side}.ncu-rep"
            _save(path, backend.profile_report(diff.after, side))


def _save(path: Path, contents: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    except OSError as error:
        raise BadInput(f"--reports: cannot write {path}: {error.strerror}.") from None
    print(f"Saved {path}.", file=sys.stderr)
