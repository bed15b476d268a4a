import pytest

pytestmark = pytest.mark.gpu

SOURCE = """
    from warpwatch.suites import fp8_gemm, gemm

    LARGE = {"mnk": [(4096, 4096, 8192)], "provider": ["torch"]}
    ww.benchmark(axes={**LARGE, "dtype": [torch.bfloat16, torch.float32]})(gemm.matmul)
    ww.benchmark(name="fp8", axes=LARGE, requires={"capability": "8.9"})(fp8_gemm.matmul)

    @ww.benchmark
    def copy(device):
        x = torch.rand(2**27, device=device)
        return ww.Case(x.clone, bytes=2 * x.nbytes)
"""


def test_large_products_and_copies_come_near_the_rates_that_shares_are_taken_of(gpu, write):
    results = gpu.run(write("large.py", SOURCE))
    shares = {
        name: result.metrics[f"{'bandwidth' if name == 'copy' else 'throughput'}_share"].value
        for name, result in results.items()
        if result.status != "unsupported"
    }
    assert len(shares) >= 3
    assert shares == pytest.approx(dict.fromkeys(shares, 1), abs=0.15)
