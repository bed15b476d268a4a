import re
from dataclasses import replace

import pytest

from warpwatch.model.axis_values import show_params
from warpwatch.model.batch import DeviceInfo
from warpwatch.model.benchmark_info import Axis, BenchmarkInfo, Variant
from warpwatch.model.cell import MODES
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.model.source_options import SourceOptions
from warpwatch.specs.targets import Target
from warpwatch_orchestrator.app.jobs.device_selection import choose_devices, parse_gpus
from warpwatch_orchestrator.spec.catalog import collect_benchmarks
from warpwatch_orchestrator.spec.matrix import Matrix
from warpwatch_orchestrator.spec.request import Flags, Request, assemble
from warpwatch_orchestrator.spec.schema import validate
from warpwatch_orchestrator.spec.trials import Trial


def cells(matrix, model=None):
    placed = (found for entry in matrix.entries for found in matrix.cells(entry, model))
    return [f"{'* ' * first}{c.benchmark} {show_params(c.params)} {c.mode}" for c, first in placed]


def test_one_shapes_providers_and_modes_form_one_group(matrix_of):
    assert cells(matrix_of(axes=["n=32"])[1]) == [
        "* mm n=32 dtype=float16 provider=torch eager",
        "mm n=32 dtype=float16 provider=torch cudagraph",
        "mm n=32 dtype=float16 provider=triton eager",
        "mm n=32 dtype=float16 provider=triton cudagraph",
        "* copy shape=(1,2) eager",
        "* copy shape=None eager",
    ]


def test_a_rule_drops_the_cells_that_match_all_its_keys(matrix_of):
    _, matrix = matrix_of(
        "exclude: [{n: 64, mode: eager}, {dtype: torch.float16, provider: triton}, {shape: null},"
        " {device: A100, shape: [1, 2]}]"
    )
    assert cells(matrix, "NVIDIA A100-SXM4") == [
        "* mm n=64 dtype=float16 provider=torch cudagraph",
        "* mm n=128 dtype=float16 provider=torch eager",
        "mm n=128 dtype=float16 provider=torch cudagraph",
    ]
    assert cells(matrix, "NVIDIA H100")[3:] == ["* copy shape=(1,2) eager"]
    assert [matrix.count(entry) for entry in matrix.entries] == [3, 1]


def test_a_list_in_a_rule_means_any_of_its_values(matrix_of):
    _, matrix = matrix_of(
        "exclude: [{n: [64, 128, 7], mode: [eager, cudagraph]}, {shape: [[1, 2]]}]"
    )
    assert cells(matrix) == ["* copy shape=None eager"]


def test_two_spellings_of_one_value_make_one_cell(matrix_of):
    _, matrix = matrix_of(axes=["n=1000,1e3", "dtype=bf16,bfloat16"], select=["M*"])
    assert [entry.axes for entry in matrix.entries] == [
        {"provider": ["torch", "triton"], "n": [1000], "dtype": ["bfloat16"]}
    ]


@pytest.mark.parametrize(
    ("text", "flags", "complaint"),
    [
        (
            "axes: {dtyp: [a]}",
            {},
            'job.yaml: axes.dtyp: unknown axis "dtyp". Did you mean "dtype"?',
        ),
        ("", {"axes": ["mode=eager"]}, '--axis mode: "mode" is not an axis. Use --mode.'),
        ("", {"axes": ["n=big"]}, '--axis n: for "mm", "big" is not the kind of value'),
        ("exclude: [{size: 1}]", {}, 'exclude[0]: unknown axis "size"'),
        ("exclude: [{mode: graph}]", {}, 'exclude[0]: unknown mode "graph"'),
        ("exclude: [{n: big}]", {}, 'exclude[0].n: "big" is not a valid value'),
        ("exclude: [{provider: tritn}]", {}, 'Did you mean "triton"?'),
        ("exclude: [{cache: cold}]", {}, "leaves the matrix empty"),
        ("", {"select": ["cpy"]}, 'Did you mean "copy"?'),
        ("", {"select": ["copy"], "modes": ["cudagraph"]}, "bench.py:9: the matrix is empty"),
        pytest.param(
            f"axes: {{n: {list(range(9000))}, provider: {list(range(99))}}}",
            {},
            "1,782,002 cells, and a job may have 1,000,000",
            id="large",
        ),
    ],
)
def test_a_spec_that_does_not_fit_its_benchmarks_is_refused(matrix_of, text, flags, complaint):
    with pytest.raises(BadInput, match=re.escape(complaint)):
        matrix_of(text, **flags)


MODELS = ["NVIDIA A100-SXM4-80GB", "NVIDIA A10", "NVIDIA A100-SXM4-80GB", "CPU (Xeon)"]
DEVICES = [DeviceInfo(model, str(index), "CPU" not in model) for index, model in enumerate(MODELS)]


@pytest.mark.parametrize(
    ("wanted", "gpus", "chosen"),
    [
        ([], None, [0, 1, 2]),
        ([], "2", [0, 1]),
        ([], "0", [3]),
        ([], "2,", [2]),
        (["a10"], None, [1]),
        (["A100"], "1", [0]),
        (["cpu", "A10"], None, [1, 3]),
        (["cuda"], "all", [0, 1, 2]),
    ],
)
def test_devices_are_chosen_by_model_and_count(wanted, gpus, chosen):
    assert choose_devices(DEVICES, wanted, parse_gpus(gpus)) == chosen


@pytest.mark.parametrize(("wanted", "gpus"), [(["H100"], None), ([], "4"), (["A10"], "0,2")])
def test_a_device_that_is_not_there_gives_no_verdict(wanted, gpus):
    with pytest.raises(NoVerdict):
        choose_devices(DEVICES, wanted, parse_gpus(gpus))


def test_a_job_that_names_modes_or_variants_replaces_a_benchmarks_own():
    own = {"default": Variant(), "v7": Variant({"OLD": "1"})}
    listings = [BenchmarkInfo("a", "/a.py", "a.py:1", "", {}, None, None, list(MODES[1:]), own)]

    def ways(variants=None, **flags):
        request = assemble(["builtin:smoke"], Flags(**flags))
        if variants:
            request = replace(request, spec=validate({"benchmarks": "-", "variants": variants}, ""))
        (entry,) = Matrix(request, listings).entries
        return entry.modes, entry.variants

    assert ways() == (["cudagraph", "compile", "compile-cudagraph"], own)
    assert ways(no_cudagraph=True) == (["compile"], own)
    assert ways(modes=["eager"]) == (["eager"], own)
    assert ways({"v7": {}})[1] == {"v7": Variant()}


def test_variant_picks_among_the_specs_and_refuses_others(matrix_of):
    _, matrix = matrix_of("variants: {x: {}, y: {}}", variants=["y"])
    assert [list(entry.variants) for entry in matrix.entries] == [["y"], ["y"]]
    with pytest.raises(BadInput, match='--variant: unknown variant "other"'):
        matrix_of(variants=["other"])
    with pytest.raises(BadInput, match='only_variants: unknown variant "z"'):
        matrix_of("only_variants: z")


def test_a_backfills_old_commit_may_lack_a_name_an_axis_or_a_value():
    axes = {"layout": Axis(["rows", "columns"], closed=True)}
    keys = {"axes": {"layout": ["rows", "tiles"], "n": [8]}, "exclude": [{"benchmark": "conv"}]}
    targets = [Target("/b.py", "conv"), Target("/b.py", "mm")]
    request = Request(validate({"benchmarks": "b.py", **keys}, ""), targets)
    declared = {targets[0].key: [BenchmarkInfo("mm", "/b.py", "b.py:1", "aa", axes, ["eager"])]}
    with pytest.raises(BadInput, match='unknown benchmark "conv"'):
        collect_benchmarks(request, declared)
    request = replace(request, trial=Trial("backfill", {"is_lenient": True}))
    matrix = Matrix(request, collect_benchmarks(request, declared))
    (entry,) = matrix.entries
    assert [placed.cell.params for placed in matrix.cells(entry, None)] == [{"layout": "rows"}]


def test_a_spec_may_give_other_numbers_of_gpus_within_the_limits():
    def counts(values, has_ranks=True):
        options = SourceOptions(has_ranks=has_ranks)
        info = BenchmarkInfo("a", "/a.py", "a.py:1", "", {"gpus": Axis([2])}, options=options)
        request = assemble(["builtin:smoke"], Flags(None, None, False, None, None, [values]))
        return Matrix(request, [info]).entries[0].axes["gpus"]

    assert counts("gpus=1,64") == [1, 64]
    assert counts("gpus=0,65", has_ranks=False) == [0, 65]
    for bad in ("0", "65", "2.5", "none"):
        with pytest.raises(BadInput, match='--axis gpus: for "a", '):
            counts(f"gpus={bad}")
