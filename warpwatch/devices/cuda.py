"""The `Device` for an NVIDIA GPU."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch

from warpwatch.model.cell import Mode

from . import cuda_driver
from .device import Device
from .nvml import uuid_of

FLUSH, BEGIN, END, SPIN = (f"warpwatch_{name}" for name in ("flush", "begin", "end", "spin"))
"""The names of the kernels in `instruments.ptx`."""

# The flush reads a buffer. Reading leaves clean cache lines, so the timed call does not pay for
# write-backs. A buffer of only twice the L2 size leaves some of the call's data in the cache, and
# the amount differs between processes.
_FLUSH_TIMES_L2 = 4
_CACHE_LINE = 128
_FLUSH_THREADS = 512
_CLOCK_READING_SECONDS = 40e-6
_MAX_SPINS = 8
_SPIN_RESULT_BYTES = 16  # A spin kernel writes two 64-bit words: its cycles and its nanoseconds.


def has_gpu() -> bool:
    return torch.version.cuda is not None and torch.cuda.is_available()


def may_have_gpu() -> bool:
    """Like `has_gpu`, but it does not start CUDA. A CPU worker hides all GPUs from its runners."""
    return torch.version.cuda is not None and os.environ.get("CUDA_VISIBLE_DEVICES") != ""


class CudaDevice(Device):
    """The current GPU. It also launches the small kernels that the timers need."""

    def __init__(self) -> None:
        self.torch_device = torch.device("cuda", torch.cuda.current_device())
        torch.cuda.synchronize()  # Creates the context that the driver calls below rely on.
        properties = torch.cuda.get_device_properties(self.torch_device)
        self.uuid = uuid_of(properties)
        self._module = cuda_driver.PtxModule(
            Path(__file__).with_name("instruments.ptx").read_bytes()
        )
        self._spin_results = cuda_driver.allocate_zeros(_SPIN_RESULT_BYTES * _MAX_SPINS)
        self.l2_bytes: int = properties.L2_cache_size
        size = _FLUSH_TIMES_L2 * self.l2_bytes
        resident_threads = (
            properties.multi_processor_count * properties.max_threads_per_multi_processor
        )
        self._flush = self._module.bind(
            FLUSH,
            cuda_driver.allocate_zeros(size),
            size // _CACHE_LINE,
            blocks=resident_threads // _FLUSH_THREADS,
            threads=_FLUSH_THREADS,
        )
        self._begin, self._end = self._module.bind(BEGIN), self._module.bind(END)
        self._graph_stream = torch.cuda.ExternalStream(cuda_driver.create_stream(blocking=True))
        self._stream = torch.cuda.current_stream().cuda_stream

    @contextmanager
    def use_stream_for(self, mode: Mode) -> Iterator[None]:
        """Switches to a stream that can be captured, if the mode is `cudagraph`.

        The default stream cannot be captured. The switch must include set-up, because set-up may
        run a forward pass, and autograd runs the backward pass on the stream of the forward pass.
        """
        previous = torch.cuda.current_stream()
        stream = self._graph_stream if mode == "cudagraph" else previous
        if stream != previous:
            self.synchronize()
        self._stream = stream.cuda_stream
        torch.cuda.set_stream(stream)
        try:
            yield
        finally:
            self._stream = previous.cuda_stream
            torch.cuda.set_stream(previous)

    def synchronize(self) -> None:
        cuda_driver.synchronize()

    def release_persisting_lines(self) -> None:
        cuda_driver.release_persisting_lines()

    def flush_cache(self) -> None:
        self._flush(self._stream)

    def mark_begin(self) -> None:
        """Launches an empty kernel that marks the start of a call in a CUPTI trace."""
        self._begin(self._stream)

    def mark_end(self) -> None:
        """Launches an empty kernel that marks the end of a call in a CUPTI trace."""
        self._end(self._stream)

    def spin(self, seconds: float, slot: int = 0) -> None:
        """Launches a kernel that keeps the GPU busy for `seconds`. `slot` is for `timed_spins`."""
        result_address = self._spin_results + _SPIN_RESULT_BYTES * slot
        self._module.bind(SPIN, result_address, round(seconds * 1e9))(self._stream)

    def timed_spins(self, seconds: Sequence[float]) -> list[tuple[int, int]]:
        """Runs one spin kernel for each duration. Returns the SM cycles and nanoseconds of each.

        The kernels count these themselves. A kernel that is preempted runs longer than was asked.
        """
        assert len(seconds) <= _MAX_SPINS
        for slot, duration in enumerate(seconds):
            self.spin(duration, slot)
        self.synchronize()
        words = cuda_driver.read_words(self._spin_results, 2 * len(seconds))
        return list(zip(words[::2], words[1::2], strict=True))

    def measure_sm_hertz(self) -> float:
        """Runs a short spin kernel, waits for it, and returns the SM clock frequency that it saw.

        NVML also reports the frequency, but its value can be a tenth of a second old.
        """
        ((cycles, nanoseconds),) = self.timed_spins([_CLOCK_READING_SECONDS])
        return cycles / nanoseconds * 1e9
