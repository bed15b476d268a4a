"""What an H200 recorded for `benchmarks/detection/causes.py`, and a mock of ncu.

The fixture has the machine code of that file's own kernels, but not that of libraries. The two
tables are some columns of ncu's output for `bank_conflicts`, `other_data` and `extra_copy`.
"""

import json
import sys
from functools import cache
from pathlib import Path

from warpwatch.model.json_encoding import decode
from warpwatch.model.result import Result

FIXTURES = Path(__file__).parents[1] / "fixtures"
RESULTS = FIXTURES / "planted-h200.json"

# Its report is the name of the side, which the profiled program must write to the file $SIDE.
_NCU = """#!{python}
import os, pathlib, subprocess, sys
arguments = sys.argv[1:]
if arguments[0] == "--import":
    side = pathlib.Path(arguments[1]).read_text()
    print(pathlib.Path("{fixtures}", f"ncu-{{side}}.csv").read_text())
    sys.exit()
pathlib.Path(__file__).with_name("arguments").write_text(" ".join(arguments))
if error := os.environ.get("NCU_ERROR"):
    sys.exit(error)
report, *command = arguments[arguments.index("--export") + 1 :]
sys.exit(subprocess.call(command, env=os.environ | {{"SIDE": report}}))
"""


@cache
def planted():
    """Returns the result before and the result after each slowdown, by its name."""
    return decode(dict[str, list[Result]], json.loads(RESULTS.read_text()))


def install_mock_ncu(folder):
    folder.mkdir()
    (folder / "ncu").write_text(_NCU.format(python=sys.executable, fixtures=FIXTURES))
    (folder / "ncu").chmod(0o755)
