"""The Triton kernels, run under the interpreter and compiled for real cards, with no GPU."""

import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from warpwatch import suites
from warpwatch.suites.kernels import matmul, pointwise, rowwise

# Sizes that are no multiple of any block, so that every mask matters.
AWKWARD = """
    from warpwatch.suites import elementwise, gemm, launch_chain, layer_norm, softmax

    BOTH = {"provider": ["torch", "triton"]}
    FLOATS = {"dtype": [torch.float32, torch.float16], **BOTH}
    ROWS = {"rows": [3], "cols": [1, 100], **FLOATS}
    ww.benchmark(axes={"n": [2500], **FLOATS})(elementwise.add)
    ww.benchmark(axes={"n": [2500], **FLOATS})(elementwise.gelu)
    ww.benchmark(name="softmax", axes=ROWS)(softmax.forward)
    ww.benchmark(name="layer_norm", axes=ROWS)(layer_norm.forward)
    ww.benchmark(axes={"mnk": [(1, 5, 3), (150, 40, 140)], **FLOATS})(gemm.matmul)
    ww.benchmark(axes={"steps": [3], "n": [2500], **BOTH})(launch_chain.relax)  # @ww.
"""


def test_every_kernel_matches_its_reference_under_the_interpreter(cpu, write):
    results = cpu.run(write("awkward.py", AWKWARD), env={"TRITON_INTERPRET": "1"})
    assert len(results) == 34
    assert {name: r.reason for name, r in results.items() if not r.checked} == {}


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(
    ("kernel", "constants"),
    [
        (pointwise._add, {"BLOCK": 1024}),
        (pointwise._gelu, {"BLOCK": 1024}),
        (pointwise._relax, {"BLOCK": 1024}),
        (rowwise._softmax, {"BLOCK": 1024}),
        (rowwise._layer_norm, {"BLOCK": 1024}),
        (matmul._matmul, {"TILE_M": 64, "TILE_N": 64, "TILE_K": 64}),
    ],
)
def test_every_kernel_compiles(kernel, constants, capability):
    types = (
        dict.fromkeys(["m", "n", "k", "cols"], "i32")
        | {"eps": "fp32"}
        | dict.fromkeys(constants, "constexpr")
    )
    signature = {name: types.get(name, "*bf16") for name in kernel.arg_names}
    compiled = triton.compile(
        ASTSource(kernel, signature, constants), GPUTarget("cuda", capability, 32)
    )
    assert f".target sm_{capability}" in compiled.asm["ptx"]
    assert compiled.asm["cubin"].startswith(b"\x7fELF")


@pytest.mark.parametrize("suite", suites.names())
def test_each_suite_names_its_benchmarks_after_itself_and_has_both_providers(cpu, suite):
    listings = cpu.listings(suites.PREFIX + suite)
    assert listings
    for listing in listings:
        assert listing.name.startswith(f"{suite}.")
        assert listing.axes["provider"].values == ["torch", "triton"]
