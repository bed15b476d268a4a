"""Plans a job: turns a `Request` into a `Plan`, which has the job's code and its matrix of cells.

Planning has four steps: resolve the git ref, prepare the workspaces, discover the benchmarks, and
`build_plan`. `plan_locally` does them on this machine, without Ray. For a server,
`dispatch/planner.py` has a worker's node do the first three.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from warpwatch.model.api.job import Packages
from warpwatch.model.batch import DeviceInfo
from warpwatch.model.errors import BadInput
from warpwatch.repository.codebase import Codebase
from warpwatch.specs.provenance import Provenance
from warpwatch.specs.targets import resolve_all
from warpwatch_orchestrator.model.job_benchmark import JobBenchmark
from warpwatch_orchestrator.spec.catalog import collect_benchmarks
from warpwatch_orchestrator.spec.matrix import Matrix
from warpwatch_orchestrator.spec.request import Request
from warpwatch_orchestrator.spec.run_config import RunConfig
from warpwatch_workers.worker.device_worker import device_of
from warpwatch_workers.worker.discovery import DiscoveredBenchmarks, discover_benchmarks
from warpwatch_workers.worker.file_lister import FileLister
from warpwatch_workers.worker.runner_pool import RunnerPool
from warpwatch_workers.workspaces import refs
from warpwatch_workers.workspaces.workspace_builder import prepare
from warpwatch_workers.workspaces.workspaces import Code, Upload, Workspaces, first_built


@dataclass(frozen=True)
class Plan:
    """Everything that is needed to queue a job's cells and to run them."""

    request: Request
    matrix: Matrix
    code: Code
    directory: str
    """The working directory. It is relative to `root`, if there is one."""
    root: str | None
    """The folder that holds `code` on the machine that discovered the benchmarks."""
    workspaces: Workspaces
    provenance: Provenance = field(default_factory=Provenance)
    codebase: Codebase | None = None
    """Set if the job's project has yet to be chosen."""

    @property
    def packages(self) -> Packages:
        return self.request.spec.packages_in(self.workspaces)

    def run_config(self, benchmarks: Mapping[str, JobBenchmark]) -> RunConfig:
        spec = self.request.spec.pinned(self.packages)
        return RunConfig(self.code, self.directory, spec, benchmarks)

    def packed(self) -> "Plan":
        """Returns the plan with its local files as an upload, for workers on other machines."""
        if self.code:
            return self
        package = self.request.draft().packed()
        return replace(
            self,
            request=replace(self.request, spec=self.request.spec.with_commands(package.commands)),
            directory=package.directory,
            code=Upload(package.files),
            root=package.root,
        )


def build_plan(
    request: Request,
    code: Code,
    directory: str,
    workspaces: Workspaces,
    discovered: DiscoveredBenchmarks,
) -> Plan:
    """Applies the spec to the discovered benchmarks. Raises `BadInput` if it does not fit."""
    targets, listings = discovered
    request, workspace = replace(request, targets=targets), first_built(workspaces)
    cells = request.trial.question.get("cells") if request.trial else None
    try:
        matrix = Matrix(request, collect_benchmarks(request, listings), cells)
    except BadInput as error:
        raise BadInput(workspace.without_root(str(error))) from None
    return Plan(request, matrix, code, directory, workspace.root, workspaces)


def plan_locally(
    request: Request,
    get_lister: Callable[[], FileLister],
    provenance: Provenance,
    choose_device: Callable[[], DeviceInfo] | None = None,
) -> Plan:
    """Plans a job on this machine. `provenance` is replaced if the spec has a git source.

    A script is discovered on the device that `choose_device` returns, or else on the first one.
    """
    choose_device = choose_device or cache(lambda: _first_device(get_lister().runners))
    spec, submission, code, directory = request.spec, request.submission, None, os.getcwd()
    if source := spec.source:
        provenance = refs.resolve(source.git, source.ref, spec.tracked_branch, os.environ)
        assert provenance.commit is not None
        code = source.at(provenance.commit.sha, submission.upload() if submission else None)
        directory = submission.directory if submission else "."
    workspaces = prepare(code, spec.runtimes, os.environ)
    workspace, targets = first_built(workspaces), request.targets
    try:
        if workspace.root:
            targets = resolve_all(spec.entries, Path(workspace.root), request.origin)
        discovered = discover_benchmarks(
            targets, get_lister(), workspace, directory, spec.compile_seconds, choose_device
        )
    except BadInput as error:
        raise BadInput(workspace.without_root(str(error))) from None
    plan = build_plan(request, code, directory, workspaces, discovered)
    return replace(plan, provenance=provenance, codebase=request.codebase(provenance))


def _first_device(runners: RunnerPool) -> DeviceInfo:
    return device_of(runners.get().describe()["environments"][0])


def list_cells(request: Request) -> Matrix:
    """Returns the cells that a request would run, without measuring or storing anything."""
    with closing(RunnerPool(os.environ)) as runners:
        return plan_locally(request, lambda: FileLister(runners), Provenance()).matrix
