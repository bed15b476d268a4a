"""Discovers the benchmarks that a job's files declare, by importing the files in a runner."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from warpwatch.model import builtin_suites
from warpwatch.model.batch import DeviceInfo, SourceFile
from warpwatch.model.benchmark_info import BenchmarkInfo
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.model.source_options import PROGRAM_STYLES
from warpwatch.specs.file_styles import style_of
from warpwatch.specs.targets import Target
from warpwatch_workers.workspaces.build_products import BuildProducts
from warpwatch_workers.workspaces.workspaces import Workspace

from .device_lock import DeviceLock
from .file_lister import FileLister

_POLL_SECONDS = 0.2

DiscoveredBenchmarks = tuple[list[Target], dict[str, list[BenchmarkInfo]]]
"""The targets that could be imported, and their benchmarks by `Target.key`."""


def discover_benchmarks(
    targets: Sequence[Target],
    lister: FileLister,
    workspace: Workspace,
    directory: str,
    timeout: float,
    choose_device: Callable[[], DeviceInfo],
) -> DiscoveredBenchmarks:
    """Returns the benchmarks of each target. Raises `BadInput` if a file does not import.

    A file that was added to a commit which lacks it is skipped instead, as it may need newer code.
    `choose_device` is called only for a script or a pytest file, whose cells depend on the device.
    """
    listings, errors, folder = {}, [], workspace.path_of(directory)
    for key, target in {target.key: target for target in targets}.items():
        source, redirect = target.source, workspace.redirect
        try:
            with _device_for(target, choose_device) as device:
                visible_gpu = None if device is None else device.id if device.is_gpu else ""
                file = SourceFile(source, folder, redirect, target.options, visible_gpu)
                listings[key] = lister.listings(file, timeout, workspace.python)
        except BadInput as error:
            if reason := BuildProducts(workspace).explain(str(error), folder):
                raise NoVerdict(reason) from None
            if source not in map(workspace.path_of, workspace.added_files):
                raise
            errors.append(error)
    if errors and not any(listings.values()):
        raise errors[0]
    return [target for target in targets if target.key in listings], listings


@contextmanager
def _device_for(
    target: Target, choose_device: Callable[[], DeviceInfo]
) -> Iterator[DeviceInfo | None]:
    """A script sets up all its shapes on the GPU, so it waits until no job is measuring there."""
    style = target.options.style or style_of(Path(target.source))
    if style not in PROGRAM_STYLES or target.source.startswith(builtin_suites.PREFIX):
        yield None
        return
    device = choose_device()
    lock = DeviceLock(device.id)
    if style == "script" and device.is_gpu and not lock.try_acquire():
        print(f"waiting for {device.model}, on which another job is measuring", file=sys.stderr)
        while not lock.try_acquire():
            time.sleep(_POLL_SECONDS)
    try:
        yield device
    finally:
        lock.release()
