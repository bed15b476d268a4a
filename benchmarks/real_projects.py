"""Runs other projects' benchmark files unchanged, and checks that their cells keep their identity.

    python benchmarks/real_projects.py FILE... [--jobs N] [--seconds S] [--out RESULTS.jsonl]

Each FILE is in a checkout of its project, and may be followed by its arguments, as one quoted word.
A file is discovered, and all its cells are measured. A copy is then edited, and discovered again in
another folder. Files run side by side, on one device, so the times themselves mean nothing.
"""

import argparse
import ast
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from warpwatch.model.batch import Batch, SourceFile
from warpwatch.model.benchmark_info import BenchmarkInfo, Variant
from warpwatch.model.cell import Cell
from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import canonical_json
from warpwatch.model.source_options import SourceOptions
from warpwatch.repository.project_root import ROOT_MARKER, project_root
from warpwatch.specs.file_styles import style_of
from warpwatch_workers.worker.runner_process import RunnerProcess


@dataclass
class Outcome:
    file: str
    cells: int = 0
    benchmarks: dict[str, list[str]] = field(default_factory=dict)
    """The names of each benchmark's params."""
    statuses: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    runs_by_itself: bool | None = None
    """It is tried only for a file with problems. None also if it took too long."""
    kept_after_lines: bool | None = None
    kept_after_shapes: bool | None = None
    """None if the file has no list of shapes, or does not run with a shorter one."""
    seconds: float = 0


def try_file(line: str, seconds: float) -> Outcome:
    name, *args = shlex.split(line)
    file, outcome, started = Path(name).absolute(), Outcome(line), time.monotonic()
    root, options = project_root(file, Path.cwd()), SourceOptions(args=args)
    with RunnerProcess(os.environ) as runner:
        try:
            found = runner.listings(SourceFile(str(file), str(root), None, options), seconds)
        except BadInput as error:
            found, outcome.problems = [], [str(error)]
        if found:
            cells = cells_of(found)
            outcome.cells, outcome.benchmarks = len(cells), {b.name: list(b.axes) for b in found}
            compare_edited_copies(runner, file, root, found, seconds, outcome)
            measure(runner, found[0], root, cells, seconds, outcome)
    if outcome.problems:
        outcome.runs_by_itself = runs_by_itself(file, args, root, seconds)
    outcome.seconds = round(time.monotonic() - started, 1)
    return outcome


def cells_of(found: list[BenchmarkInfo]) -> list[Cell]:
    """A `perf_report` plot with one x axis lists no cells. Its first value stands for the axis."""
    cells = []
    for info in found:
        first_values = {name: axis.values[0] for name, axis in info.axes.items()}
        mode = (info.default_modes or ["eager"])[0]
        cells += [Cell(info.name, p, mode, "cold", "default") for p in info.cells or [first_values]]
    return cells


def identity_of(cell: Cell) -> str:
    return f"{cell.benchmark} {canonical_json(cell.params)}"


def measure(
    runner: RunnerProcess,
    info: BenchmarkInfo,
    root: Path,
    cells: list[Cell],
    seconds: float,
    outcome: Outcome,
) -> None:
    by_position, deadline = dict(enumerate(cells)), time.monotonic() + seconds
    batch = Batch(info.source, str(root), Variant(), by_position, 120, 600, options=info.options)
    runner.send({"request": "measure", "batch": batch})
    while outcome.statuses.total() < len(cells):
        if (left := deadline - time.monotonic()) <= 0:
            outcome.statuses["out of time"] = len(cells) - outcome.statuses.total()
        for event in runner.receive(left) if left > 0 else ():
            if event["event"] == "result":
                status, reason = event["result"]["status"], event["result"]["reason"]
                outcome.statuses[status] += 1
                is_failure = status not in ("ok", "skipped") and not event["result"]["xfail"]
                if is_failure and reason not in outcome.problems:
                    outcome.problems.append(reason)


def compare_edited_copies(
    runner: RunnerProcess,
    file: Path,
    root: Path,
    found: list[BenchmarkInfo],
    seconds: float,
    outcome: Outcome,
) -> None:
    """One copy is reformatted, with lines added. The other has fewer shapes, in reverse order."""
    original, tree = set(map(identity_of, cells_of(found))), ast.parse(file.read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        copy = link_project(root, folder) / file.relative_to(root)

        def identities(text: str) -> set[str]:
            copy.unlink()
            copy.write_text(text)
            options, directory = found[0].options, str(Path(folder, "copy"))
            try:
                again = runner.listings(SourceFile(str(copy), directory, None, options), seconds)
            except BadInput:
                return set()
            return (
                set() if any(b.problem for b in again) else set(map(identity_of, cells_of(again)))
            )

        if not any(info.problem for info in found):
            reformatted = "# Added.\n\n" + ast.unparse(tree).replace(":\n", ":\n\n")
            outcome.kept_after_lines = identities(reformatted) == original
            if shorten_lists_of_shapes(tree) and (fewer := identities(ast.unparse(tree))):
                outcome.kept_after_shapes = fewer <= original


def shorten_lists_of_shapes(tree: ast.Module) -> bool:
    """Reverses each list of three or more tuples or rising numbers, and drops one item from it."""
    is_changed = False
    for node in ast.walk(tree):
        if isinstance(node, ast.List) and len(node.elts) > 2:
            numbers = [n.value for n in node.elts if isinstance(getattr(n, "value", None), int)]  # type: ignore[attr-defined]
            is_sweep = len(numbers) == len(node.elts) and numbers == sorted(set(numbers))
            if is_sweep or all(isinstance(item, ast.Tuple) for item in node.elts):
                node.elts, is_changed = node.elts[-2::-1], True
    return is_changed


def link_project(root: Path, folder: str) -> Path:
    copy = Path(folder, "copy")
    shutil.copytree(root, copy, True, shutil.ignore_patterns(".git", "docs"), os.link)
    (copy / ROOT_MARKER).touch()
    return copy


def runs_by_itself(file: Path, args: list[str], root: Path, seconds: float) -> bool | None:
    """Runs a copy of the project, because the file may write into it."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(root, Path(folder, "copy"), True, shutil.ignore_patterns(".git"))
        program = ["-m", "pytest"] if style_of(file) == "pytest" else []
        paths = filter(None, [os.environ.get("PYTHONPATH"), str(copy), str(copy / "src")])
        try:
            process = subprocess.run(
                [sys.executable, *program, file.relative_to(root), *args],
                cwd=copy,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "MPLBACKEND": "agg"},
                capture_output=True,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            return None
        return process.returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--jobs", type=int, default=1, help="the number of files at a time")
    parser.add_argument("--seconds", type=float, default=600, help="the time limit of each step")
    parser.add_argument("--out", type=argparse.FileType("a"), default=sys.stdout)
    arguments = parser.parse_args()

    def report(line: str) -> None:
        outcome = try_file(line, arguments.seconds)
        record = vars(outcome)
        print(json.dumps(record), file=arguments.out, flush=True)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(report, arguments.files))
