"""Starts a runner or a fork server under any interpreter: `python -P boot.py ROLE SOCKET_FD`.

With the role `profile`, the argument is a file that holds a batch, whose cell ncu is to profile.

The warpwatch package is loaded by its path. Adding its parent folder to `sys.path` would also
expose the torch in that folder to an interpreter that has its own.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location(
        "warpwatch", Path(__file__).parents[1] / "__init__.py"
    )
    assert spec is not None and spec.loader is not None
    sys.modules["warpwatch"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["warpwatch"])

    from warpwatch.runner.fork_server import serve_forks
    from warpwatch.runner.server import import_libraries, serve

    role, argument = sys.argv.pop(1), sys.argv.pop(1)
    import_libraries()
    if role == "profile":
        from warpwatch.runner.profile import profile_batch

        profile_batch(Path(argument))
    else:
        (serve_forks if role == "fork-server" else serve)(int(argument))
