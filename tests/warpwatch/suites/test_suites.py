"""The Triton kernels, run under the interpreter and compiled for real cards, with no GPU."""

import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from warpwatch.model import builtin_suites
from warpwatch.suites import architectures
from warpwatch.suites.kernels import attention, gather, matmul, pointwise, rowwise, tma

# Sizes that are no multiple of any block, so that every mask matters.
AWKWARD = """
    from warpwatch.suites import (
        attention, conv, cross_entropy, decoder_layer, dynamic_shapes, elementwise, embedding_bag,
        fp8_gemm, gemm, launch_chain, layer_norm, models, rms_norm, rnnt_decode, rotary, softmax,
        swiglu,
    )

    from warpwatch.timers import stopping_rules, wall_timer

    # The times are not used.
    wall_timer._ON_CPU = stopping_rules.StoppingRule(1, budget_seconds=0, target_samples=3)
    models.TRANSFORMERS["tiny"] = models.Transformer(96, 6, 2, 200, 9000)
    conv.LAYERS["tiny"] = conv.Layer(2, 4, 6, 9, 3, stride=2, groups=2)
    BOTH = {"provider": ["torch", "triton"]}
    FLOATS = {"dtype": [torch.float32, torch.float16], **BOTH}
    ROWS = {"rows": [3], "cols": [1, 100], **FLOATS}
    TOKENS = {"model": ["tiny"], "tokens": [3], **FLOATS}
    HEADS = {"model": ["tiny"], "dtype": [torch.float16], "provider": ["math", "triton"]}
    CACHE = {"batch": [2], "context": [150]}
    CONV = {"layer": ["tiny"], "dtype": [torch.float32], "layout": [torch.channels_last]}
    ww.benchmark(axes={"n": [2500], **FLOATS})(elementwise.add)
    ww.benchmark(axes={"n": [2500], **FLOATS})(elementwise.gelu)
    ww.benchmark(name="softmax", axes=ROWS)(softmax.forward)
    ww.benchmark(name="layer_norm", axes=ROWS)(layer_norm.forward)
    ww.benchmark(axes={"mnk": [(1, 5, 3), (150, 40, 140)], **FLOATS})(gemm.matmul)
    ww.benchmark(axes={"steps": [3], "n": [2500], **BOTH})(launch_chain.relax)  # @ww.
    for module in (rms_norm, rotary, swiglu, cross_entropy):
        ww.benchmark(name=module.__name__, axes=TOKENS)(module.forward)
    ww.benchmark(axes={"tokens": [70], **HEADS})(attention.prefill)
    ww.benchmark(axes={**CACHE, **HEADS})(attention.decode)
    ww.benchmark(axes={**CACHE, **HEADS, **BOTH})(decoder_layer.step)
    ww.benchmark(axes={"rows": [50], "dim": [20], "bags": [5], "pooling": [1, 20], **FLOATS})(
        embedding_bag.pooled_sum
    )
    ww.benchmark(
        name="fp8", axes={"mnk": [(70, 48, 144)], "provider": ["triton-tma", "triton-upload"]}
    )(fp8_gemm.matmul)
    ww.benchmark(axes=CONV)(conv.forward)
    ww.benchmark(axes=CONV)(conv.backward)
    ww.benchmark(axes={"calls": [5], "hidden": [8], "provider": ["exact", "buckets"]})(
        dynamic_shapes.mlp
    )
    ww.benchmark(axes={"batch": [3], "hidden": [32], "frames": [6], "provider": ["eager"]})(
        rnnt_decode.greedy
    )
"""
BLOCK, TILE = {"BLOCK": 1024}, {"ROWS": 64, "KEYS": 64, "DIM": 128}
TMA_TILE = {"ROWS": 128, "COLS": 128, "DEPTH": 128}
TYPES = {
    **dict.fromkeys(
        [
            "m",
            "n",
            "k",
            "cols",
            "dim",
            "heads",
            "stride",
            "tokens",
            "group",
            "context",
            "span",
            "splits",
        ],
        "i32",
    ),
    **dict.fromkeys(["eps", "scale"], "fp32"),
    **dict.fromkeys(["cos", "sin", "parts", "logs", "scale_a", "scale_b"], "*fp32"),
    **dict.fromkeys(["indices", "offsets", "targets"], "*i64"),
}


def test_every_kernel_matches_its_reference_under_the_interpreter(cpu, write):
    results = cpu.run(write("awkward.py", AWKWARD), env={"TRITON_INTERPRET": "1"})
    assert {name: r.reason for name, r in results.items() if not r.checked} == {}
    assert len(results) == 71


def compiled(kernel, constants, capability, options=None, **types):
    types = TYPES | dict.fromkeys(constants, "constexpr") | types
    signature = {name: types.get(name, "*bf16") for name in kernel.arg_names}
    source = ASTSource(kernel, signature, constants)
    found = triton.compile(source, GPUTarget("cuda", capability, 32), options)
    assert found.asm["cubin"].startswith(b"\x7fELF")
    return found.asm["ptx"]


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(
    ("kernel", "constants", "types"),
    [
        (pointwise._add, BLOCK, {}),
        (pointwise._gelu, BLOCK, {}),
        (pointwise._relax, BLOCK, {}),
        (pointwise._swiglu, BLOCK, {}),
        (rowwise._softmax, BLOCK, {}),
        (rowwise._layer_norm, BLOCK, {}),
        (rowwise._rms_norm, BLOCK, {}),
        (rowwise._cross_entropy, BLOCK, {}),
        (rowwise._rotary, {"HEADS": 32, "HALF": 64}, {}),
        (gather._embedding_bag, {"ROWS": 16, "BLOCK": 64}, {}),
        (attention._prefill, TILE, {"k": "*bf16"}),
        (attention._decode_split, TILE | {"ROWS": 16}, {"k": "*bf16"}),
        (attention._decode_merge, {"SPLITS": 32, "DIM": 128}, {}),
        (matmul._matmul, {"TILE_M": 64, "TILE_N": 64, "TILE_K": 64}, {}),
    ],
)
def test_every_kernel_compiles(kernel, constants, types, capability):
    assert f".target sm_{capability}" in compiled(kernel, constants, capability, **types)


@pytest.mark.parametrize("kernel", [tma._tile, tma._tile_from_table])
def test_both_fp8_kernels_load_through_tma_on_hopper(kernel):
    operand = "tensordesc<fp8e4nv[128, 128]>"
    ptx = compiled(kernel, TMA_TILE, 90, a=operand, b=operand, table="*i64")
    assert "cp.async.bulk.tensor" in ptx
    assert ".e4m3.e4m3" in ptx


def test_a_kernel_built_for_ampere_does_without_hoppers_matrix_instructions():
    tile = {"TILE_M": 64, "TILE_N": 64, "TILE_K": 64}
    native, older = (
        compiled(matmul._matmul, tile, 90, options) for options in architectures._OPTIONS.values()
    )
    assert ("wgmma" in native, "wgmma" in older, "mma.sync" in older) == (True, False, True)


@pytest.mark.parametrize("suite", builtin_suites.names())
def test_each_suite_names_its_benchmarks_after_itself(cpu, suite):
    names = [listing.name for listing in cpu.listings(builtin_suites.PREFIX + suite)]
    assert names
    assert all(name.startswith(f"{suite}.") for name in names)


def test_the_nightly_takes_no_more_than_one_gpu_at_a_time():
    nightly = builtin_suites.sources_of("builtin:nightly")
    assert set(builtin_suites.names()) - {name[8:] for name in nightly} == {"collectives", "smoke"}
