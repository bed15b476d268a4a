import pytest

from warpwatch.authoring.case import Skip
from warpwatch.model.errors import Unsupported
from warpwatch.ranks.placement import SHARE_GPU, place_ranks


def test_each_rank_sees_all_of_the_cells_gpus_and_gets_its_own_cores():
    placements = place_ranks(2, 3, ["GPU-b", "GPU-a", "GPU-c"], [4, 5, 8, 9], {SHARE_GPU: "1"})
    assert [(p.visible_gpus, p.gpu_index, p.cores, p.shares_gpu) for p in placements] == [
        ("GPU-b,GPU-a", 0, [4, 5], False),
        ("GPU-b,GPU-a", 1, [8, 9], False),
    ]


@pytest.mark.parametrize("variables", [{}, {SHARE_GPU: "0"}])
def test_ranks_do_not_share_a_gpu_unless_the_variant_says_so(variables):
    with pytest.raises(Skip, match="needs 4 GPUs of one model on one node, and only 2 GPUs can"):
        place_ranks(4, 2, ["GPU-a", "GPU-b"], [], variables)
    shared = place_ranks(4, 2, ["GPU-a", "GPU-b"], [], {SHARE_GPU: "1"})
    assert [(p.gpu_index, p.shares_gpu) for p in shared] == [(0, True), (1, True)] * 2


def test_the_cpu_runs_any_number_of_ranks():
    placements = place_ranks(8, 0, ["node-cpu-0"], [2, 3], {})
    assert [(p.visible_gpus, p.cores, p.shares_gpu) for p in placements] == [(None, [], False)] * 8


def test_mig_instances_are_refused():
    with pytest.raises(Unsupported, match="MIG"):
        place_ranks(2, 2, ["MIG-a", "MIG-b"], [], {})
