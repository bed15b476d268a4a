"""A commit's own code, listed by a real runner."""

import os

from processes import Repository

from warpwatch.model.batch import SourceFile
from warpwatch_workers.worker.runner_process import RunnerProcess
from warpwatch_workers.workspaces.workspace_builder import prepare
from warpwatch_workers.workspaces.workspaces import Checkout, Runtime

BENCH = """
import importlib, warpwatch as ww

def has(name):
    try:
        return bool(importlib.import_module(name))
    except ImportError:
        return False

@ww.benchmark(axes={"has": [[has("later"), has("generated")]]})
def listed(has):
    pass
"""


def test_a_commit_borrows_from_the_working_tree_only_what_git_does_not_have(tmp_path):
    repository = Repository(tmp_path / "kernels")
    old = repository.commit({"bench.py": BENCH})
    repository.commit({"src/later.py": ""})
    (repository.folder / "src/generated.py").touch()
    environ = os.environ | {"WARPWATCH_HOME": str(tmp_path), "PYTHONPATH": f"{repository.url}/src"}
    workspace = prepare(Checkout(repository.url, old), [Runtime()], environ)[Runtime()]
    with RunnerProcess(environ) as runner:
        where = map(workspace.path_of, ("bench.py", "a/later/folder"))
        (listing,) = runner.listings(SourceFile(*where, workspace.redirect), 60)
    assert listing.axes["has"].values == [[False, True]]
