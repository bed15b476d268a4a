"""Runs a call once and copies all that it produced, so that the next call cannot change it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from warpwatch.authoring.case import Case
from warpwatch.devices.launch import Launch, seed_all
from warpwatch.ranks.agreement import start_together

from .snapshot import Snapshot, copy_tensor, storage_address, wait_for_gpu
from .tensor_discovery import flatten_outputs, is_plain
from .tolerance import TF32_RTOL, Tolerance, WrongResult, coarsest_rtol

Tensors = dict[str, torch.Tensor]
"""Tensors by their path, such as `output[0]` or `args[1]`."""

_CALL_SEED = 2


@dataclass(frozen=True)
class CallOutputs:
    """Copies of the tensors that one call returned or modified."""

    returned: Tensors
    written: Tensors
    """The case's own tensors that the call changed."""
    side_effects: Tensors
    """The `written` tensors that the call did not also return."""
    changed_nothing: bool
    """True if the call modified no tensor and returned no new one."""
    is_random: bool
    """True if the call drew random numbers on the GPU."""


def run_and_collect(
    launch: Launch, start: Snapshot, case_tensors: Callable[[], Tensors]
) -> CallOutputs:
    """Restores `start`, sets a fixed random seed, and makes the call."""
    start.restore()
    if launch.reset:
        launch.reset()
    seed_all(_CALL_SEED)
    start_together(wait_for_gpu)  # A rank's call may read or write the buffers of another.
    value = launch.call()
    wait_for_gpu()
    start_together()
    returned = {path: _as_computed(t, path) for path, t in flatten_outputs(value).items()}
    changed = {path: tensor for path, tensor in case_tensors().items() if start.has_changed(tensor)}
    written = {path: copy_tensor(tensor) for path, tensor in changed.items()}
    returned_storages = {storage_address(t) for t in returned.values() if is_plain(t)}
    return CallOutputs(
        returned={path: copy_tensor(tensor) for path, tensor in returned.items()},
        written=written,
        side_effects={
            path: written[path]
            for path, tensor in changed.items()
            if storage_address(tensor) not in returned_storages
        },
        changed_nothing=not written and all(map(start.holds, returned.values())),
        # Seeding sets a generator's offset to 0, and drawing numbers advances it.
        is_random=any(generator.get_offset() for generator in torch.cuda.default_generators),
    )


def _as_computed(tensor: torch.Tensor, path: str) -> torch.Tensor:
    """Returns the data that is in memory now. A subclass could compute it when it is read."""
    kind = type(tensor)
    if kind in (torch.Tensor, torch.nn.Parameter) or not is_plain(tensor):
        return tensor
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise WrongResult(f"{path} is a {kind.__name__}, which computes its data when it is read")
    return torch.Tensor.as_subclass(tensor, torch.Tensor)


def tolerance_for(case: Case, case_tensors: Tensors) -> Tolerance:
    """Returns the case's tolerance. The default is no tighter than its least precise input."""
    floor = coarsest_rtol(tensor.dtype for tensor in case_tensors.values())
    has_gpu_float32 = any(t.is_cuda and t.dtype == torch.float32 for t in case_tensors.values())
    if has_gpu_float32 and _matmul_uses_tf32():
        floor = max(floor, TF32_RTOL)
    return Tolerance(case.rtol, case.atol, floor)


def _matmul_uses_tf32() -> bool:
    # This flag also reflects `allow_tf32`, which raises an error if it is read after this is set.
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")
