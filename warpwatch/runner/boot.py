"""Starts a runner under any interpreter: `python -P boot.py CHANNEL_FD`.

This package is loaded by its path. Adding its parent folder to `sys.path` would also expose
that folder's torch to an interpreter that has its own.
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

    from warpwatch.runner.server import serve

    serve(int(sys.argv.pop(1)))
