import pytest

SOURCE = """
    def broken(x):
        doubled = x * 2
        print(end="")
        return doubled + 1

    @ww.benchmark(axes={"n": [8, 9]})
    def shapes(n):
        print("process", os.getpid())
        return ww.Case(torch.neg, args=(torch.randn(n),), reference=lambda x: -x)

    @ww.benchmark(modes=["compile"])
    def stream():
        calls = [(torch.randn(n),) for n in (3, 4, 5)]
        return ww.Case(broken, calls=calls, reference=lambda x: 2 * x + 1)

    @ww.benchmark(modes=["compile"])
    def mistaken():
        return ww.Case(lambda x: x @ torch.ones(3), args=(torch.ones(4, 4),))

    @ww.benchmark(modes=["eager"])
    def past_the_limit():
        compiled = torch.compile(lambda x, text: x + len(text), backend="eager")
        return ww.Case(compiled, calls=[(torch.ones(2), "a" * n) for n in range(12)])
"""


@pytest.fixture(scope="module")
def run(cpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiles")

    def run(text, *modes):
        source = folder / "compiled.py"
        source.write_text(f"import os, torch, warpwatch as ww\nif True:{text}")
        # Else each cell builds and loads a program for each of the CPU's vector extensions.
        env = {"TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"), "TORCHINDUCTOR_VEC_ISA_OK": "0"}
        return cpu.run(source, modes=modes, env=env)

    return run


@pytest.fixture(scope="module")
def results(run):
    return run(SOURCE, "eager", "compile", "compile-cudagraph")


def counts(result):
    assert result.checked, (result.reason, result.log)
    return [result.metrics[name].value for name in ("recompiles", "graph_breaks")]


@pytest.mark.long
def test_a_compiled_cell_shares_no_process_and_no_cache_with_another(results):
    compiled = [results[f"shapes {n} compile"] for n in (8, 9)]
    assert [counts(result) for result in compiled] == [[0, 0], [0, 0]]
    assert [result.compilation.cached for result in compiled] == [False, False]
    assert results["shapes 8 eager"].log == results["shapes 9 eager"].log
    assert len({result.log for result in [*compiled, results["shapes 8 eager"]]}) == 3
    assert results["shapes 8 eager"].compilation is None


def test_recompiles_and_graph_breaks_are_counted_with_their_reasons(results):
    result = results["stream compile"]
    assert counts(result) == [2, 2]  # Both sides of the break are recompiled, and it is met again.
    assert "size mismatch" in result.compilation.recompiles[0]
    assert "builtin" in result.compilation.graph_breaks[0]


def test_a_cell_finds_its_own_cache_again_and_says_so(results, run):
    again = run(
        SOURCE.replace("[8, 9]", "[8]").partition("@ww.benchmark(modes")[0], "compile", "eager"
    )
    first, second = results["shapes 8 compile"], again["shapes 8 compile"]
    assert second.compilation.cached
    assert 0 < second.metrics["compile_time"].value < first.metrics["compile_time"].value


def test_compiled_graphs_need_a_gpu(results):
    result = results["shapes 8 compile-cudagraph"]
    assert (result.status, result.reason) == ("unsupported", "CUDA graphs need a GPU")


def test_a_compile_error_has_its_cause_and_line(results):
    reason = results["mistaken compile"].reason
    assert "size mismatch" in reason
    assert reason.endswith("(at compiled.py:20)")


def test_a_benchmarks_own_compile_that_hits_the_recompile_limit_is_warned_of(results):
    assert any("recompile limit" in text for text in results["past_the_limit eager"].warnings)
