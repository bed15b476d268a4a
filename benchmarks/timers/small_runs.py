"""Times `warpwatch run` beside a plain script, and `run --watch` from a save to its table."""

import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import print_table

_HERE = Path(__file__).parent
_REPEATS = 3
_PLAIN_SCRIPT = """
import functools, kernels, triton.testing
for name in kernels.KERNELS:
    case = kernels.set_up(name)
    print(name, triton.testing.do_bench(functools.partial(case.fn, *case.args)))
"""
_RUN = ["-m", "warpwatch", "run"]
# Python's arguments for the plain script, and those of `warpwatch run`.
_COMMANDS = {
    "8 cells": (["-c", _PLAIN_SCRIPT], ["kernels.py", "--mode", "eager"]),
    "100 `do_bench` calls": (
        ["do_bench_script.py", "100"],
        ["do_bench_script.py", "--", "100"],
    ),
}


def print_times() -> None:
    rows = []
    for title, (script, arguments) in _COMMANDS.items():
        with tempfile.TemporaryDirectory() as home:
            environ = os.environ | {"WARPWATCH_HOME": home}
            # The first run creates the store, and measures the GPU's ceilings.
            first = _seconds([*_RUN, *arguments], environ)
            # A new project has no baseline, so no cell is measured again.
            rounds = [
                [_seconds(script, environ), _seconds([*_RUN, *project, *arguments], environ)]
                for project in (["--project", f"new-{number}"] for number in range(_REPEATS))
            ]
            with_baseline = _seconds([*_RUN, *arguments], environ)
        plain, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
        times = (f"{seconds:.1f}" for seconds in (plain, ours, first, with_baseline))
        rows.append([title, f"{ours / plain:.2f}×", *times])
    header = ["work", "ratio", "plain script", "warpwatch", "its first run", "with a baseline"]
    print_table(f"Seconds for a whole command, median of {_REPEATS}", header, rows)
    print(
        f"\nFrom a save to the table of 8 cells: {seconds_after_a_save(_HERE / 'kernels.py'):.2f} s"
    )


def seconds_after_a_save(original: Path) -> float:
    """Returns the median time that `run --watch` takes to report on a copy of the file."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(shutil.copy(original, folder))
        command = [sys.executable, *_RUN, str(file), "--mode", "eager", "--watch", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout and process.stdout.readline()
            for _ in range(_REPEATS):
                started = time.perf_counter()
                file.write_text(file.read_text() + "\n")
                assert process.stdout.readline()
                times.append(time.perf_counter() - started)
            process.send_signal(signal.SIGINT)
    return statistics.median(times)


def _seconds(arguments: list[str], environ: dict[str, str]) -> float:
    started = time.perf_counter()
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=_HERE, env=environ, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started
