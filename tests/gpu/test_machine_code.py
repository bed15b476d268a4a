from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
CASES = Path(__file__).with_name("cases") / "machine_code.py"


@pytest.fixture(scope="module")
def results(gpu):
    results = gpu.run(CASES, modes=("eager", "cudagraph", "compile-cudagraph"))
    assert {name: r.reason for name, r in results.items() if r.status != "ok"} == {}
    return results


@pytest.mark.parametrize("mode", ["eager", "cudagraph"])
@pytest.mark.parametrize("block", [256, 1024])
def test_kernels_of_one_name_each_get_the_code_that_triton_compiled(results, block, mode):
    result = results[f"scaled {block} 2.0 {mode}"]
    (kernel,) = result.kernels
    assert [kernel.code, str(kernel.registers)] == result.log.split()[:2]
    assert (kernel.grid, kernel.block) == ([2**16 // block, 1, 1], [64, 1, 1])
    assert (kernel.spills, kernel.shared_memory, result.no_machine_code) == (0, 0, None)
    assert 0.5 <= kernel.occupancy <= 1


def test_another_scalar_changes_the_hash_of_the_arguments_and_another_address_does_not(results):
    eager, graph, tripled = (
        results[f"scaled 256 {cell}"].kernels[0]
        for cell in ("2.0 eager", "2.0 cudagraph", "3.0 eager")
    )
    assert eager.arguments_hash == graph.arguments_hash != tripled.arguments_hash
    assert eager.launches_hash == graph.launches_hash == tripled.launches_hash


@pytest.mark.parametrize("name", ["libraries eager", "compiled compile-cudagraph"])
def test_every_kernel_of_aten_cublas_cudnn_and_inductor_has_code(results, name):
    sent = {h: code for result in results.values() for h, code in result.machine_code.items()}
    kernels = [kernel for kernel in results[name].kernels if not kernel.is_copy]
    assert kernels and results[name].no_machine_code is None
    assert all(sent[kernel.code].instructions() and kernel.occupancy for kernel in kernels)


def test_a_result_says_that_the_kernels_of_a_benchmarks_own_graph_have_no_code(results):
    result = results["own_graph eager"]
    assert [kernel.code for kernel in result.kernels] == [None]
    assert "only a CUDA graph launches" in result.no_machine_code


def test_a_call_that_hangs_while_its_code_is_recorded_keeps_its_times(results):
    result = results["holds_the_gil eager"]
    assert result.metrics["gpu_time"].value > 0
    assert result.no_machine_code == "the call that records it failed: it did not return"


def test_the_code_is_the_same_in_another_process_and_folder_and_after_lines_are_added(
    gpu, results, tmp_path
):
    (moved := tmp_path / CASES.name).write_text("\n" * 7 + CASES.read_text())
    again = gpu.run(moved, only=lambda cell: cell.benchmark in ("scaled", "libraries"))

    def hashes(result):
        return {k.name: (k.code, k.launches_hash, k.arguments_hash) for k in result.kernels}

    assert len(again) == 5
    for name, result in again.items():
        assert hashes(result) == hashes(results[f"{name} eager"])


@pytest.mark.parametrize("variable", ["WARPWATCH_NO_CUPTI", "WARPWATCH_NO_MACHINE_CODE"])
def test_without_machine_code_a_cell_is_still_timed_and_says_why(gpu, variable):
    only = {"only": lambda cell: cell.benchmark == "libraries", "env": {variable: "1"}}
    (result,) = gpu.run(CASES, **only).values()
    assert result.metrics["gpu_time"].value > 0 and not result.machine_code
    assert result.no_machine_code in (f"{variable} is set", "the cell was timed without CUPTI")
