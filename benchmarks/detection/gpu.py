"""Alerts on a real GPU, through `warpwatch run`: none when nothing changes, and the right ones."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import cells

from warpwatch.axes import to_json
from warpwatch.records import Json

_CONVOLUTIONS = {"benchmarks": ["builtin:conv"], "select": ["conv.forward", "conv.backward"]}
_VARIABLE = "TORCH_CUDNN_V8_API_DISABLED"


class Project:
    """A repository and a store. Every run is of a new commit, as a nightly's is."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._home = folder / "project", folder / "state"
        self.folder.mkdir(parents=True)
        self._git("init", "-q", "-b", "main")

    def command(self, *arguments: str) -> str:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("WARPWATCH_")}
        done = subprocess.run(
            [sys.executable, "-m", "warpwatch", *arguments],
            cwd=self.folder,
            env=inherited | {"WARPWATCH_HOME": str(self._home)},
            capture_output=True,
            text=True,
        )
        if done.returncode > 1:
            sys.exit(done.stderr)
        return done.stdout

    def run(self, title: str, target: str) -> Json:
        self._git("add", "-A")
        self._git("commit", "-q", "--allow-empty", "-m", title)
        began = time.monotonic()
        job = json.loads(self.command("run", target, "--json"))
        statuses = Counter(result["status"] for result in job["results"])
        suspects = {json.dumps([r["benchmark"], r["params"], r["mode"]]) for r in job["reruns"]}
        row = (title, statuses["ok"], len(suspects), len(job["reruns"]), len(job["alerts"]))
        print("| {} | {} | {} | {} | {} |".format(*row), f"{time.monotonic() - began:.0f} |")
        return job

    def show(self, job: Json) -> None:
        for alert in job["alerts"]:
            print("\n" + self.command("alerts", "show", str(alert["id"])))

    def _git(self, *arguments: str) -> None:
        who = ["-c", "user.name=warpwatch", "-c", "user.email=warpwatch@example.com"]
        subprocess.run(
            ["git", *who, "-c", "commit.gpgsign=false", *arguments], cwd=self.folder, check=True
        )


def print_header() -> None:
    print("\n| run | ok cells | suspect cells | re-runs | alerts | seconds |")
    print("|---|---|---|---|---|---|")


def unchanged_then_planted(project: Project, runs: int) -> None:
    print_header()
    file = Path(shutil.copy(cells.__file__, project.folder))
    jobs = [project.run(f"unchanged {number}", file.name) for number in range(1, runs + 1)]
    file.write_text(file.read_text().replace("PERCENT = 100", "PERCENT = 102"))
    planted = project.run("2% more work", file.name)
    for job in (*jobs, planted):
        project.show(job)
    changes = [
        change
        for alert in planted["alerts"]
        if alert["kind"] == "regression"
        for change in json.loads(project.command("alerts", "show", str(alert["id"]), "--json"))[
            "alert"
        ]["changes"]
        if change["metric"] == "gpu_time" and change["confirmed"]
    ]
    times = [r["metrics"]["gpu_time"]["value"] for r in jobs[-1]["results"] if _is_planted(r)]
    found = sum(map(_is_planted, changes))
    print(f"Alerts in {runs} unchanged runs: {sum(len(job['alerts']) for job in jobs)}.")
    print(
        f"Found {found} of the {len(times)} planted cells, of {min(times) * 1e6:.0f} to "
        f"{max(times) * 1e6:.0f} µs, and blamed {len(changes) - found} others."
    )


def cudnn_switched_off(project: Project) -> None:
    print_header()
    for title, env in (("cuDNN v8", {}), ("cuDNN v7", {_VARIABLE: "1"})):
        spec = _CONVOLUTIONS | {"variants": {"default": {"env": env}}}
        (project.folder / "job.json").write_text(json.dumps(spec))
        job = project.run(title, "job.json")
    project.show(job)
    naming = [
        a for a in job["alerts"] if _VARIABLE in (a["cause"] or "") and a["explanation"]["kernels"]
    ]
    print(
        f"Alerts: {len(job['alerts'])}, of which {len(naming)} name the variable and the kernels."
    )


def _is_planted(cell: Json) -> bool:
    given = [cell["params"].get(axis) for axis in ("n", "rows", "cols", "mnk", "dtype", "provider")]
    return [cell["benchmark"], *filter(None, given)] in to_json(cells.PLANTED)
