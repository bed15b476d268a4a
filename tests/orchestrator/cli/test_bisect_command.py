"""The real command, on real timing noise."""

import signal

import pytest
from processes import Repository

BENCH = """
import torch, warpwatch as ww, tiles

@ww.benchmark(axes={"n": [192]}, modes=["eager"])
def mm(n):
    a = torch.randn(n, n)
    return lambda: tiles.square(a)
"""
LIBRARY = "def square(a):\n    return [a @ a for _ in range({})]\n"


@pytest.mark.long
def test_the_merge_that_slowed_64_commits_is_named_though_the_search_is_interrupted(
    warpwatch, tmp_path
):
    repository, shas = Repository(tmp_path / "kernels"), []
    for number in range(64):
        if number == 41:
            repository.git("checkout", "-qb", "idea", "@~3")
            repository.commit({"src/tiles.py": LIBRARY.format(4)})
            repository.git("checkout", "-q", "main")
            repository.git("merge", "-q", "--no-ff", "-m", "Take the idea (#12)", "idea")
        else:
            text = LIBRARY.format(1 if number < 41 else 4) + "import gone\n" * (number in (32, 48))
            repository.commit({"src/tiles.py": text, "news": str(number)})
        shas.append(repository.git("rev-parse", "HEAD"))
    repository.git("remote", "add", "origin", "git@git.test:team/kernels.git")
    # As after an editable install. Its own copy must be neither measured nor changed.
    (repository.folder / "src/tiles.py").write_text("raise SystemExit('the working tree')\n")
    (repository.folder / "bench.py").write_text(BENCH)
    warpwatch.folder = repository.folder
    warpwatch.environ |= {"PYTHONPATH": str(repository.folder / "src"), "OMP_NUM_THREADS": "1"}
    before = [
        repository.git(*asked) for asked in (["status", "-s"], ["diff"], ["show-ref", "--head"])
    ]
    line = ("bisect", "bench.py", "--good", "HEAD~63", "--bad", "main")

    first = warpwatch.start(*line)
    assert any(f"measuring {shas[47][:10]}" in said for said in first.stderr)
    first.send_signal(signal.SIGINT)
    assert (
        "So far, the cause is narrowed down to" in first.communicate()[0]
        and first.returncode == 130
    )

    done = warpwatch(*line)
    assert "resuming the search of job 1" in done.stderr and shas[31][:10] not in done.stderr
    assert f'The culprit is merge {shas[41][:10]}, "Take the idea (#12)", by Tester' in done.stdout
    for page in (f"commit/{shas[41]}", "pull/12"):
        assert f" https://git.test/team/kernels/{page}\n" in done.stdout
    assert done.stdout.count("skipped") == 2 and "measured 8 of 64" in done.stdout
    after = [
        repository.git(*asked) for asked in (["status", "-s"], ["diff"], ["show-ref", "--head"])
    ]
    assert after == before and not (repository.folder / ".git/worktrees").exists()
    assert {result["purpose"] for result in warpwatch.json("results")["results"]} == {"bisect"}
