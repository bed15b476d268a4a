"""`Batch`, the work that a worker sends to a runner, and the records that go with it.

The constants are names on which a runner and the orchestrator must agree.
"""

from dataclasses import dataclass, field

from .benchmark_info import Variant
from .cell import GPUS, Cell
from .profile import ProfileRequest
from .source_options import SourceOptions

# The metric for how long a command ran.
DURATION = "duration"

# A key in a command's environment: the hash of the files that the command line names. It is
# removed before the environment is stored.
FILES_HASH = "files_hash"

# A key in the environment of a result whose batch has `traces_code`: a `CodeUsed`.
CODE_USED = "code_used"

# The start of the reason for a cell that failed because its checkout lacks a build product.
NEEDS_BUILD = "the commits need `--build COMMAND`, or `source.build` in the spec"

# The name of the file that holds a command's `{out}`, or its standard output.
OUT = "out"


@dataclass(frozen=True)
class ImportRedirect:
    """Redirects imports from the working tree `tree` to `root`, a checkout of a commit."""

    root: str
    tree: str


@dataclass(frozen=True)
class SourceFile:
    """A benchmark file or built-in suite, with all that a runner needs to load it."""

    path: str
    """An absolute path, or `builtin:NAME`."""
    directory: str
    """The working directory that its code sees."""
    redirect: ImportRedirect | None = None
    options: SourceOptions = field(default_factory=SourceOptions)
    visible_gpu: str | None = None
    """A value for CUDA_VISIBLE_DEVICES, in a runner that is not limited to one device already."""
    preloaded: list[str] = field(default_factory=list)
    """The `slow_imports` of an earlier listing, which the runner makes before it lists the file."""


@dataclass(frozen=True)
class CodeUsed:
    """Where the code that a cell ran came from. The lists hold paths outside its checkout."""

    sources_hash: str
    """A hash of the user's Python files that it imported, and of the files its command names."""
    in_working_tree: list[str] = field(default_factory=list)
    """Files that were loaded from the working tree instead of the checkout."""
    installed_copies: list[str] = field(default_factory=list)
    """Packages of the repository that were imported from an installed copy."""
    named_like_a_source: list[str] = field(default_factory=list)
    """Binaries outside the checkout that are named like a source in it: `libk.so` for `k.cu`."""
    other_binaries: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Batch:
    """The work that a runner is given at once: cells of one file and one variant."""

    source: str
    directory: str
    """The working directory that benchmark code sees."""
    variant: Variant
    cells: dict[int, Cell]
    """The keys are the cells' positions in the job."""
    timeout: float
    compile_timeout: float
    ceilings: dict[str, float] = field(default_factory=dict)
    """The GPU's measured peak rates. The worker fills them in."""
    restart_token: str | None = None
    """Forces new runner processes between rounds or re-runs, whenever it changes to a new text."""
    uncached: list[int] = field(default_factory=list)
    """The positions of compiled cells whose compile caches must be emptied first."""
    redirect: ImportRedirect | None = None
    """Set for a checkout of a local repository, so that its working tree is not imported."""
    extensions: str | None = None
    """The folder in which torch builds extensions.

    Each commit needs its own. Otherwise commits that alternate would overwrite each other's builds.
    """
    command: str | None = None
    """A shell command to run instead of `source`. The batch then has one cell."""
    is_round: bool = False
    """True for a round of a comparison, control or bisection."""
    traces_code: bool = False
    """True if its results include `CodeUsed`: in a round, and in a backfill."""
    root: str | None = None
    """The folder of its checkout or upload. None for files that are measured in place."""
    options: SourceOptions = field(default_factory=SourceOptions)
    slow_imports: list[str] = field(default_factory=list)
    """See `BenchmarkInfo`. A runner that has made them serves only batches with the same list."""
    profile: ProfileRequest | None = None
    """If set, the batch's one cell is run under Nsight Compute instead of being measured."""
    devices: list[str] = field(default_factory=list)
    """The ids of the devices that are reserved and locked for it, with the worker's own first.

    Empty means only the worker's own.
    """
    cores: list[int] = field(default_factory=list)
    """The CPU cores of the workers of all `devices`. Empty if those workers are not pinned."""

    @property
    def world_size(self) -> int | None:
        """The number of ranks of each of its cells, or None if they are ordinary cells."""
        cell = next(iter(self.cells.values()))
        return int(cell.params[GPUS]) if self.options.has_ranks else None

    @property
    def file(self) -> SourceFile:
        return SourceFile(self.source, self.directory, self.redirect, self.options)


@dataclass(frozen=True)
class DeviceInfo:
    """A GPU, or the CPU of a machine that has no GPU."""

    model: str
    id: str
    """The GPU's UUID, or the node and number of a CPU worker."""
    is_gpu: bool
