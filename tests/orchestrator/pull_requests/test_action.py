"""Runs the steps of action.yml with bash, as a runner does, with the examples' inputs."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml
from code_hosts import TOKEN
from folders import ROOT
from git_repositories import published
from processes import Repository

from warpwatch_orchestrator.cli.commands import app

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
BENCH = """
import os, time, warpwatch as ww, tiles

@ww.benchmark(modes=["eager"])
def wait():
    print("variables:", dict(os.environ))
    return lambda: time.sleep(tiles.SECONDS)
"""


def inputs_of(example):
    (job,) = yaml.safe_load((ROOT / "examples" / example).read_text())["jobs"].values()
    (inputs,) = (step["with"] for step in job["steps"] if "/warpwatch@" in step["uses"])
    assert inputs.keys() <= ACTION["inputs"].keys()
    return inputs


def run_action(folder, environ, temporary, **inputs):
    """Returns the exit status, the log and the action's outputs."""
    values = {f"inputs.{name}": it.get("default", "") for name, it in ACTION["inputs"].items()}
    values |= {f"inputs.{name}": value for name, value in inputs.items()}
    values["inputs.token"] = values["inputs.token"].replace("${{ github.token }}", TOKEN)

    def evaluate(text):
        value = values.get(re.fullmatch(r"\$\{\{ (\S+) }}", text)[1], "")
        return json.dumps(value) if isinstance(value, bool) else value

    environ = {name: value for name, value in environ.items() if name != "GITHUB_TOKEN"}
    output, status, log = temporary / "output", 0, ""
    environ |= {"RUNNER_TEMP": str(temporary), "GITHUB_OUTPUT": str(output)}
    for step in ACTION["runs"]["steps"]:
        name, operator, _ = step.get("if", "always == ''").split()
        if status or (values.get(name, "") == "") != (operator == "=="):
            continue
        assert step["shell"] == "bash" and "${{" not in step["run"]
        output.write_text("")
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=folder,
            env=environ | {name: evaluate(text) for name, text in step.get("env", {}).items()},
            capture_output=True,
            text=True,
        )
        status, log = done.returncode, log + done.stdout + done.stderr
        for line in output.read_text().splitlines():
            name, _, value = line.partition("=")
            values[f"steps.{step['id']}.outputs.{name}"] = value
    return status, log, {name: evaluate(it["value"]) for name, it in ACTION["outputs"].items()}


def test_the_example_gates_the_merge_commit_of_a_shallow_detached_checkout(
    github, warpwatch, tmp_path
):
    origin = published(tmp_path / "origin")
    origin.commit({"benchmarks/bench.py": BENCH, "benchmarks/tiles.py": "SECONDS = 0.001"})
    origin.git("checkout", "-qb", "tiles")
    github.head = origin.commit({"benchmarks/tiles.py": "SECONDS = 0.005"})
    origin.git("checkout", "-q", "main")
    tip = origin.commit({"news": "main has moved on"})
    origin.git("checkout", "-q", "--detach")
    origin.git("merge", "-q", "-m", "Merge", "tiles")
    origin.git("update-ref", "refs/pull/7/merge", "HEAD")
    origin.git("checkout", "-q", "main")
    checkout = Repository(tmp_path / "checkout")
    checkout.git("remote", "add", "origin", f"file://{origin.url}")
    checkout.git("fetch", "-q", "--depth=1", "origin", "refs/pull/7/merge")
    checkout.git("checkout", "-q", "--detach", "FETCH_HEAD")
    merge = checkout.git("rev-parse", "HEAD")
    environ = warpwatch.environ | github.variables(GITHUB_SHA=merge, COPY_OF_THE_TOKEN=TOKEN)
    environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    gate = inputs_of("github-actions.yml")
    status, log, outputs = run_action(checkout.folder, environ, tmp_path, **gate)
    assert (status, outputs["verdict"]) == (1, "fail"), log
    body = github.comments[0]["body"]
    assert re.search(
        r"\| \*\*worse\*\* \| `\S*wait eager` \| `wall_time`", body.split("<details>")[0]
    )
    assert re.search(f"- A: .*{tip[:10]}.*\n- B: .*{merge[:10]}", body)
    assert (github.statuses[0]["sha"], github.statuses[0]["state"]) == (github.head, "failure")
    stored = warpwatch("results", "--details", "--json").stdout
    assert "GITHUB_RUN_ID" in stored and TOKEN not in stored + log + body

    run = {"id": 90, "head_sha": github.head, "head_branch": "tiles"}
    run["head_repository"] = {"full_name": "team/kernels"}
    environ |= github.variables({"workflow_run": run})
    inputs = dict.fromkeys(inputs_of("github-forks-post.yml"), outputs["report"])
    status, log, _ = run_action(tmp_path, environ, tmp_path, **inputs)
    assert status == 0 and "updated the comment" in log, log
    assert [comment["body"] for comment in github.comments] == [body]


@pytest.fixture
def arguments_for(tmp_path, write):
    """Runs the action with a `warpwatch` that prints its arguments, and exits with status 3."""
    write("bin/warpwatch", "#!/bin/sh\nprintf '%s\\n' \"$@\"\nexit 3\n").chmod(0o755)
    environ = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}

    def arguments_for(status=3, **inputs):
        done, log, _ = run_action(tmp_path, environ, tmp_path, **inputs)
        assert done == status, log
        return [line for line in log.splitlines() if not line.startswith("--report=")]

    return arguments_for


def test_inputs_reach_the_command_as_they_were_written(arguments_for, write):
    code = "$(touch ran); `touch ran` *"
    for name in ("my bench.py", "-k", "benchmarks/a.py"):
        write(name, "")
    inputs = {"benchmarks": "'my bench.py::mm'\n-k builtin:smoke\n", "args": f"-k '{code}' $HOME *"}
    assert arguments_for(**inputs, build=code, gate=code) == [
        *("compare", "--post=github", f"--gate={code}", f"--build={code}"),
        *("./my bench.py::mm", "./-k", "builtin:smoke", "-k", code, "$HOME", "*"),
    ]
    assert arguments_for(**inputs_of("github-forks-measure.yml")) == ["compare", "./benchmarks/"]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, "give the input benchmarks"),
        ({"benchmarks": "main"}, "does not exist"),
        ({"benchmarks": "bin", "args": "-k 'mm"}, "unmatched quote"),
        ({"benchmarks": "bin", "post": "yes"}, "true or false"),
    ],
)
def test_a_wrong_input_is_named(arguments_for, inputs, cause):
    assert cause in arguments_for(status=2, **inputs)[0]


def test_a_whole_gate_is_under_15_lines_and_the_guide_shows_it():
    text = (ROOT / "examples/github-actions.yml").read_text()
    assert len(text.splitlines()) < 15
    assert text.partition("\n")[2] in (ROOT / "docs/guides/gate-a-pull-request.md").read_text()


def test_the_gitlab_examples_command_parses():
    (job,) = yaml.safe_load((ROOT / "examples/gitlab-ci.yml").read_text()).values()
    _, name, *arguments = shlex.split(*job["script"])
    context = typer.main.get_command(app).commands[name].make_context(name, arguments)
    assert context.params["post"] == "gitlab"
