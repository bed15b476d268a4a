import json
import shlex
from types import SimpleNamespace

import pytest

from warpwatch.model.cell_key import CellKey
from warpwatch.model.source_options import SourceOptions
from warpwatch_orchestrator.analysis.explanation.reproduce_command import command_for, hint_for
from warpwatch_orchestrator.spec.schema import validate

CELL = CellKey("mm", {"n": 2}, "eager", "cold", "default", "H100")
FLAGS = "--no-store --device H100 --mode eager --axis n=2"
SHA = "ab" * 20


def job(path, spec=None, args=(), **fields):
    """The fields of job 9 that its command depends on. `path` is the source of its benchmark."""
    usual = {"id": 9, "sha": SHA, "submitted_by": "ci"}
    return SimpleNamespace(
        spec=validate({"benchmarks": [path]} | (spec or {}), "").without_secrets(),
        benchmarks={"mm": {"source": path}},
        options_of=lambda _: SourceOptions(args=list(args)),
        **dict.fromkeys(("imported", "repository", "packages", "dirty")) | usual | fields,
    )


def piped_spec(command):
    return json.loads(shlex.split(command)[2])


@pytest.mark.parametrize(
    ("path", "repository", "opening", "hint"),
    [
        ("b.py", None, "warpwatch run b.py", "in the folder whose files job 9 uploaded"),
        ("/src/b.py", {"root": "."}, "warpwatch run /src/b.py", "in the folder where job 9 ran"),
        ("b.py", {"root": "perf"}, "warpwatch run perf/b.py", "at the top of a checkout"),
        ("b.py", {"root": ".."}, "warpwatch run b.py", "in the folder whose files job 9 uploaded"),
        (
            "b.py",
            {"root": "perf", "directory": "my dir"},
            """cd "$(git rev-parse --show-toplevel)"/'my dir' && warpwatch run ../perf/b.py""",
            "at the top of a checkout",
        ),
    ],
)
def test_a_files_path_is_the_one_that_its_hint_leads_to(path, repository, opening, hint):
    stored = job(path, repository=repository)
    assert command_for(CELL, stored) == f"{opening}::mm {FLAGS}"
    assert hint in hint_for(CELL, stored, 8) and "commit ababababab" in hint_for(CELL, stored, 8)


def test_an_uploaded_command_runs_in_its_folder_of_the_checkout():
    stored = job("command:cpp", {"commands": {"cpp": "./bench"}}, repository={"root": "perf"})
    assert piped_spec(command_for(CELL, stored))["commands"]["cpp"]["directory"] == "perf"


def test_a_git_source_is_fetched_at_the_jobs_commit():
    stored = job("perf/b.py", {"source": {"git": "git@example.com:k.git", "ref": "main"}})
    spec = piped_spec(command_for(CELL, stored))
    assert (spec["benchmarks"], spec["source"]["ref"]) == (["perf/b.py::mm"], SHA)
    assert "in any folder" in hint_for(CELL, stored, 8)


def test_a_longer_time_limit_is_kept_and_a_command_is_always_one_line():
    assert " --timeout 900 " in command_for(CELL, job("b.py", {"timeout": 900}))
    command = command_for(CELL, job("b.py", args=["two\nlines"]))
    assert command.isprintable() and piped_spec(command)["benchmarks"][0]["args"] == ["two\nlines"]


def test_imported_results_get_advice_instead_of_a_command():
    stored = job("b.py", imported="table")
    assert command_for(CELL, stored) is None
    assert hint_for(CELL, stored, 8).endswith("warpwatch compare 8 9")
