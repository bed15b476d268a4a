"""Adds each kernel's machine code, launch shape and resources to a result, from one more call."""

import math
import struct
from contextlib import suppress
from dataclasses import dataclass, replace

import torch

from warpwatch.compat.inductor_graphs import has_inductor_graphs, inductor_graphs_bypassed
from warpwatch.compat.torch_internals import kernel_name
from warpwatch.devices.cuda_driver import DriverError
from warpwatch.devices.kernel_launches import KernelLaunch, LoadedFunction, on_kernel_launches
from warpwatch.devices.launch import Launch
from warpwatch.environment.cubin import Cubin, KernelCode
from warpwatch.environment.variables import is_switched_on
from warpwatch.model.json_values import json_digest
from warpwatch.model.machine_code import MAX_CODE_BYTES, MachineCode
from warpwatch.model.result import Kernel, Result
from warpwatch.ranks.agreement import on_all_ranks, on_any_rank, was_raised_on_all_ranks

_SWITCH = "WARPWATCH_NO_MACHINE_CODE"
_WARP_SIZE = 32
_HASH_LENGTH = 12
# An argument of another size is a struct, whose padding holds arbitrary bytes.
_SCALAR_SIZES = (4, 8)
_ADDRESSES = range(2**32, 2**57)
_NOT_SEEN = "CUPTI gives no code for kernels that only a CUDA graph launches"


class _NotRecorded(Exception):
    """Its message says why the call's launches are not known."""


@dataclass(frozen=True)
class _ObservedLaunch:
    code: KernelCode
    function: LoadedFunction
    grid: tuple[int, ...]
    block: tuple[int, ...]
    dynamic_shared_memory: int
    scalars: list[int]

    @property
    def threads(self) -> int:
        return math.prod(self.grid + self.block)


class MachineCodeObserver:
    """Use one for as long as CUPTI stays attached. It sends each kernel's code only once."""

    def __init__(self, device: torch.device) -> None:
        properties = torch.cuda.get_device_properties(device)
        self._architecture = f"sm_{properties.major}{properties.minor}"
        self._max_warps = properties.max_threads_per_multi_processor // _WARP_SIZE
        self._cubins: dict[int, Cubin] = {}
        self._functions: dict[tuple[int, str], tuple[KernelCode, LoadedFunction] | None] = {}
        self._sent: set[str] = set()

    @staticmethod
    def why_unavailable(result: Result) -> str | None:
        if is_switched_on(_SWITCH):
            return f"{_SWITCH} is set"
        return None if result.timer == "cupti" else "the cell was timed without CUPTI"

    def describe(self, result: Result, launch: Launch) -> Result:
        """`launch` must launch the result's kernels directly, and not through a CUDA graph."""
        names = {kernel.name for kernel in result.kernels if not kernel.is_copy}
        try:
            launches = self._launches_of(launch)
            if on_any_rank(not names <= launches.keys() and has_inductor_graphs()):
                with inductor_graphs_bypassed():
                    launches = self._launches_of(launch) | launches
        except _NotRecorded as error:
            return replace(result, no_machine_code=str(error))
        kernels = [self._described(kernel, launches.get(kernel.name)) for kernel in result.kernels]
        codes = {one.code.hash: one.code for some in launches.values() for one in some}
        new = {
            name: MachineCode.of(self._architecture, codes[name].instructions)
            for name in {kernel.code for kernel in kernels if kernel.code} - self._sent
            if len(codes[name].instructions) <= MAX_CODE_BYTES
        }
        self._sent.update(new)
        reason = None if names <= launches.keys() else _NOT_SEEN
        return replace(result, kernels=kernels, machine_code=new, no_machine_code=reason)

    def _launches_of(self, launch: Launch) -> dict[str, list[_ObservedLaunch]]:
        """Makes the call, and returns its launches by the kernel's name."""
        launches: dict[str, list[_ObservedLaunch]] = {}

        def record(kernel: KernelLaunch) -> None:
            with suppress(DriverError, struct.error, IndexError, ValueError):
                if observed := self._observe(kernel):
                    launches.setdefault(kernel_name(kernel.name), []).append(observed)

        try:
            if launch.reset:
                launch.reset()
            with on_kernel_launches(record) as is_subscribed:
                launch.call()
        except Exception as error:
            if not was_raised_on_all_ranks():
                raise
            raise _NotRecorded(f"the call that records it raised {type(error).__name__}") from None
        torch.cuda.synchronize()
        if not on_all_ranks(is_subscribed):
            raise _NotRecorded("another tool has subscribed to CUPTI")
        return launches

    def _observe(self, launch: KernelLaunch) -> _ObservedLaunch | None:
        parameters = launch.parameters
        if (key := (launch.module_id, launch.name)) not in self._functions:
            if launch.module_id not in self._cubins:
                self._cubins[launch.module_id] = Cubin(launch.cubin)
            code = self._cubins[launch.module_id].code_of(launch.name, launch.cubin)
            self._functions[key] = (code, LoadedFunction(parameters.function)) if code else None
        if not (found := self._functions[key]):
            return None
        code, function = found
        sizes = function.argument_sizes if parameters.arguments else []
        values = (
            int.from_bytes(launch.argument(index, size), "little")
            for index, size in enumerate(sizes)
            if size in _SCALAR_SIZES
        )
        scalars = [value for value in values if value not in _ADDRESSES]
        shape = (parameters.grid, parameters.block, parameters.dynamic_shared_memory)
        return _ObservedLaunch(code, function, *shape, scalars)

    def _described(self, kernel: Kernel, launches: list[_ObservedLaunch] | None) -> Kernel:
        if not launches:
            return kernel
        main = max(launches, key=lambda launch: launch.threads)
        function, threads, occupancy = main.function, math.prod(main.block), None
        with suppress(DriverError):
            blocks = function.resident_blocks(threads, main.dynamic_shared_memory)
            occupancy = round(blocks * math.ceil(threads / _WARP_SIZE) / self._max_warps, 4)
        shapes = [
            [one.code.hash, one.grid, one.block, one.dynamic_shared_memory] for one in launches
        ]
        return replace(
            kernel,
            code=main.code.hash,
            grid=list(main.grid),
            block=list(main.block),
            registers=function.registers,
            shared_memory=function.static_shared_memory + main.dynamic_shared_memory,
            spills=function.local_memory,
            occupancy=occupancy,
            # Sorted, because launches from two threads have no fixed order.
            launches_hash=json_digest(sorted(shapes), _HASH_LENGTH),
            arguments_hash=json_digest(sorted(one.scalars for one in launches), _HASH_LENGTH),
        )
