"""Running git or a build, so that nothing of it outlives its time or its caller."""

import fcntl
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from warpwatch.git import without_credentials
from warpwatch_workers.environ import for_users_code

# When its input closes, which the caller's death also does, this kills the whole process group.
_GUARD = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec nice "$@" </dev/null 3<&-'
_TAIL_BYTES = 3000


class CommandFailed(Exception):
    """Its text is the end of what the command printed."""


def run(command: Sequence[str], folder: Path, environ: Mapping[str, str], seconds: float) -> str:
    """Gives the end of its output. It runs niced, since the node may be measuring."""
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "sh", *command],
            cwd=folder,
            env=for_users_code(environ),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process:
            try:
                ending = f"exit status {status}" if (status := process.wait(seconds)) else None
            except subprocess.TimeoutExpired:
                ending = f"stopped after {seconds:g} s"
        start = max(log.seek(0, os.SEEK_END) - _TAIL_BYTES, 0)
        log.seek(start)
        text = log.read().decode(errors="replace")
    # A line that is cut short could begin in the middle of a password.
    tail = without_credentials(text.partition("\n")[2] if start else text).strip()
    if ending:
        raise CommandFailed(f"{ending}:\n{tail}" if tail else ending)
    return tail


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Against the node's other processes, while `folder` is made, changed or removed."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
