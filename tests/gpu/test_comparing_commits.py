"""Whole commands that compare two commits of a kernel."""

import shutil

import pytest
from processes import Command, Repository

pytestmark = pytest.mark.gpu

BENCH = """
import torch, triton, triton.language as tl, warpwatch as ww

@triton.jit
def double(x, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + offsets, tl.load(x + offsets) * 2)

@ww.benchmark(modes=["eager"])
def kernel(device):
    x = torch.zeros(256, 256, device=device)

    def call():
        double[(64,)](x, BLOCK=1024)
        return x @ x

    return call
"""
BLOCKS = """
import torch, triton, triton.language as tl, warpwatch as ww

@triton.jit
def double(x, out, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.load(x + offsets) * 2)

@ww.benchmark(modes=["eager"])
def changed(device):
    x, out = torch.randn(2, 2**24, device=device)
    return lambda: double[(2**24 // {block},)](x, out, {block})

@ww.benchmark(modes=["eager"])
def unchanged(device):
    return torch.randn(2**24, device=device).sin
"""


def test_the_libraries_of_cuda_and_triton_are_not_taken_for_a_missing_build(tmp_path):
    repository = Repository(tmp_path / "kernels")
    repository.commit({"bench.py": BENCH})
    repository.commit({"README": ""})
    warpwatch = Command(tmp_path)
    warpwatch.folder = repository.folder
    del warpwatch.environ["CUDA_VISIBLE_DEVICES"]
    line = ("compare", "HEAD~1", ".", "bench.py", "--threshold", "100", "--gpus", "1")
    found = warpwatch.json(*line)
    assert {row["outcome"] for row in found["rows"]} == {"same"}
    assert "gpu_time" in {row["metric"] for row in found["rows"]}


@pytest.fixture
def two_commits(tmp_path):
    """Returns a function that commits the kernel with a block size, and the command."""
    repository, warpwatch = Repository(tmp_path / "kernels"), Command(tmp_path)
    warpwatch.folder = repository.folder
    del warpwatch.environ["CUDA_VISIBLE_DEVICES"]
    return lambda block: repository.commit({"bench.py": BLOCKS.format(block=block)}), warpwatch


def test_changed_only_measures_the_changed_kernel_and_explains_it(two_commits):
    commit, warpwatch = two_commits
    commit(2048)
    commit(128)
    line = ("compare", "HEAD~1", "HEAD", "bench.py", "--changed-only", "--threshold", "50")
    rows = warpwatch.json(*line, "--gpus", "1", status=1)["rows"]
    by_benchmark = {row["benchmark"]: row for row in rows if row["metric"] == "gpu_time"}
    assert by_benchmark["unchanged"]["outcome"] == "same code"
    assert "128-bit loads and stores were replaced" in by_benchmark["changed"]["explanation"][0]


@pytest.mark.skipif(not shutil.which("ncu"), reason="needs ncu")
def test_a_confirmed_regression_is_profiled_on_both_sides(two_commits):
    commit, warpwatch = two_commits
    for block, status in ((2048, 0), (128, 1)):
        commit(block)
        warpwatch("run", "bench.py::changed", "--gpus", "1", status=status)
    diff = warpwatch.json("explain", "1")
    assert diff["reports"] == ["before", "after"], diff["notes"]
    assert diff["kernels"][0]["counters"] and diff["kernels"][0]["sass"]
