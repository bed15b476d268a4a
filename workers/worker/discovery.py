"""Discovers the benchmarks that a job's files declare, by importing the files in a runner."""

from collections.abc import Sequence

from warpwatch.model.benchmark_info import BenchmarkInfo
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.specs.targets import Target
from warpwatch_workers.workspaces.build_products import BuildProducts
from warpwatch_workers.workspaces.workspaces import Workspace

from .runner_process import RunnerProcess

DiscoveredBenchmarks = tuple[list[Target], dict[str, list[BenchmarkInfo]]]
"""The targets that could be imported, and their benchmarks by `Target.key`."""


def discover_benchmarks(
    targets: Sequence[Target],
    runner: RunnerProcess,
    workspace: Workspace,
    directory: str,
    timeout: float,
) -> DiscoveredBenchmarks:
    """Returns the benchmarks of each target. Raises `BadInput` if a file does not import.

    A file that was added to a commit which lacks it is skipped instead, as it may need newer code.
    """
    listings, errors, folder = {}, [], workspace.path_of(directory)
    for key, target in {target.key: target for target in targets}.items():
        source, redirect = target.source, workspace.redirect
        try:
            listings[key] = runner.listings(source, folder, timeout, redirect, target.options)
        except BadInput as error:
            if reason := BuildProducts(workspace).explain(str(error), folder):
                raise NoVerdict(reason) from None
            if source not in map(workspace.path_of, workspace.added_files):
                raise
            errors.append(error)
    if errors and not any(listings.values()):
        raise errors[0]
    return [target for target in targets if target.key in listings], listings
