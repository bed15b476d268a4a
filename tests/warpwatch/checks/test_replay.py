"""How far a replay may differ from an eager call. A function stands for the graph's replay."""

from contextlib import nullcontext

import pytest
import torch

from warpwatch import Case
from warpwatch.checks.replay import WrongReplay, check_replay
from warpwatch.checks.tensor_discovery import discover_state
from warpwatch.devices.launch import Launch
from warpwatch.graphs.capture import GraphedCall

SIZE = 100_000


def check(in_replay, between_eager_calls=0, written=SIZE):
    """The first two arguments are numbers of elements that differ."""
    x, calls = torch.rand(SIZE) + 1, iter([0, between_eager_calls, 0])

    def step(differing):
        x[:written] *= 2
        x[:differing] *= -1

    case = Case(lambda: step(next(calls)))
    graphed = GraphedCall(Launch(int), lambda: step(in_replay))
    return check_replay(case, discover_state(case), graphed, None)


@pytest.mark.parametrize("counts", [(0, 0), (90, 0), (700, 200)])
def test_a_replay_may_differ_by_rounding_or_as_much_as_two_eager_calls(counts):
    assert check(*counts) is None


@pytest.mark.parametrize("counts", [(200, 0), (SIZE, 200), (64, 0, 64)])
def test_more_than_that_is_wrong_even_in_a_small_part_of_a_tensor(counts):
    with pytest.raises(WrongReplay, match=f"differs in {counts[0]:,} of"):
        check(*counts)


def test_a_call_that_hardly_repeats_itself_cannot_be_checked():
    assert "differs between two eager calls" in check(SIZE, SIZE // 2)


def check_deep_model(replay):
    """`replay` gets the model, as a function of the matrix product to use."""
    torch.manual_seed(0)
    x, weights = torch.randn(64, 128).bfloat16(), (torch.randn(24, 128, 128) / 9).bfloat16()

    def model(mm):
        hidden = x
        for weight in weights:
            hidden = mm(hidden, weight).tanh()
        return hidden

    case = Case(lambda: model(torch.mm))
    graphed = GraphedCall(Launch(int), lambda: replay(model))
    return check_replay(case, discover_state(case), graphed, None)


def in_two_halves(a, b):
    return a[:, :64] @ b[:64] + a[:, 64:] @ b[64:]


def test_a_deep_model_may_use_kernels_that_round_differently_under_capture():
    assert check_deep_model(lambda model: model(in_two_halves)) is None


@pytest.mark.parametrize("left_over", [0, float("nan"), float("-inf")])
def test_such_a_model_must_still_write_all_its_rows(left_over):
    with pytest.raises(WrongReplay):
        check_deep_model(lambda model: model(torch.mm).index_fill(0, torch.tensor([5]), left_over))


@pytest.mark.parametrize("has_other_output", [True, False])
def test_only_a_small_part_of_the_outputs_may_be_nothing_but_rounding(has_other_output):
    x = torch.randn(512, 256, generator=torch.Generator().manual_seed(0))

    def call(rows):
        nearly_zero = (rows - rows.mean(0)).sum(0)
        return nearly_zero, x + 1 if has_other_output else None

    case, graphed = Case(lambda: call(x)), GraphedCall(Launch(int), lambda: call(x.flip(0)))
    with nullcontext() if has_other_output else pytest.raises(WrongReplay):
        assert check_replay(case, discover_state(case), graphed, None) is None
