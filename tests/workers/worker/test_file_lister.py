import os
from contextlib import closing

from warpwatch.model.batch import SourceFile
from warpwatch_workers.worker.file_lister import FileLister
from warpwatch_workers.worker.runner_pool import RunnerPool

KILLS_ITS_RUNNER_ONCE = """
if not os.path.exists("killed"):
    open("killed", "w").close()
    os.kill(os.getppid(), 9)

@ww.benchmark
def one():
    return int
"""


def test_a_runner_that_is_killed_during_discovery_fails_no_job(write):
    source = write("bench.py", KILLS_ITS_RUNNER_ONCE)
    with closing(RunnerPool(os.environ)) as runners:
        found = FileLister(runners).listings(SourceFile(str(source), str(source.parent)), 60, None)
    assert [benchmark.name for benchmark in found] == ["one"]
    assert (source.parent / "killed").exists()
