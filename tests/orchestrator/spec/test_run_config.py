from warpwatch.model.benchmark_info import Variant
from warpwatch.model.cell import Cell
from warpwatch.model.source_options import SourceOptions
from warpwatch_orchestrator.spec.run_config import CellConfig


def config(gpus, options):
    return CellConfig(
        Cell("b", {"gpus": gpus}, "eager", "cold", "default"), "b.py", Variant(), options=options
    )


def test_cells_with_different_numbers_of_ranks_never_share_a_batch():
    configs = [config(gpus, SourceOptions(has_ranks=True)) for gpus in (1, 2, 4)]
    configs.append(config(1, None))
    assert [config.gpus for config in configs] == [1, 2, 4, 1]
    assert len({config.batch_key for config in configs}) == 4


def test_an_ordinary_axis_named_gpus_needs_one_device():
    assert config(8, None).gpus == config("all", None).gpus == 1
    assert config(8, None).batch_key == config("all", None).batch_key
