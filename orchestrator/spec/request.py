"""Merges a command's targets, spec file and flags into one `Request`.

A flag replaces the value in the spec file.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from warpwatch.client.submissions import Draft
from warpwatch.model import axis_values
from warpwatch.model.cell import MODES, uses_graphs
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_values import Json
from warpwatch.repository import git, lfs
from warpwatch.repository.codebase import Codebase, of_source
from warpwatch.specs.commands import with_absolute_directories
from warpwatch.specs.documents import MAX_BYTES, parse_document, read_document
from warpwatch.specs.entries import Entry, is_builtin, path_of
from warpwatch.specs.file_styles import style_of
from warpwatch.specs.provenance import Provenance, discover, home_of
from warpwatch.specs.targets import Target, absolute, absolute_path, is_spec, resolve, resolve_all
from warpwatch_orchestrator.settings import read_settings
from warpwatch_orchestrator.spec.schema import Spec, validate
from warpwatch_orchestrator.spec.submission import Submission, check_relative
from warpwatch_orchestrator.spec.trials import Trial

_STDIN = "-"
END_OF_TARGETS = "--"
_FLAG_FOR_KEY = {
    "select": "-k",
    "modes": "--mode",
    "cache": "--cache",
    "devices": "--device",
    "timeout": "--timeout",
    "compile_timeout": "--compile-timeout",
    "project": "--project",
    "confirm_seconds": "--confirm-seconds",
}


@dataclass(frozen=True)
class Flags:
    """The command-line flags that change a spec. None means that a flag was not given."""

    select: Sequence[str] | None = None
    modes: Sequence[str] | None = None
    no_cudagraph: bool = False
    cache: Sequence[str] | None = None
    variants: Sequence[str] | None = None
    axes: Sequence[str] | None = None
    devices: Sequence[str] | None = None
    timeout: float | None = None
    compile_timeout: float | None = None
    project: str | None = None
    include: Sequence[str] | None = None
    ref: str | None = None
    confirm_seconds: float | None = None


@dataclass(frozen=True)
class Request:
    """A job to plan: a spec with its targets. It knows where each value came from, for errors."""

    spec: Spec
    targets: list[Target] = field(default_factory=list)
    """Empty until the job's code is on the machine that discovers its benchmarks."""
    local_paths: tuple[list[Entry], list[str]] = ([], [])
    """The spec's `benchmarks` and `include`, as absolute paths."""
    spec_file: Path | None = None
    axes_from_flags: frozenset[str] = frozenset()
    before_flags: Spec | None = None
    """The spec as it was written. `exclude` may name axis values that a flag has replaced."""
    submission: Submission | None = None
    trial: Trial | None = None

    @classmethod
    def of(cls, submission: Submission, trial: Trial | None) -> "Request":
        """Returns the request for a trial's job on this machine. Local paths must be absolute."""
        spec = submission.spec
        targets = [] if spec.source else resolve_all(spec.entries, Path())
        paths = (spec.entries, spec.include)
        return cls(spec, targets, paths, submission=submission, trial=trial)

    @property
    def is_lenient(self) -> bool:
        """True at a backfill's old commit, which may lack names and values that the spec has."""
        return bool(self.trial and self.trial.question.get("is_lenient"))

    @property
    def home(self) -> Path:
        """The folder whose git repository describes the job's local files."""
        folders = [command.directory for command in self.spec.commands.values()]
        return home_of([target.source for target in self.targets], self.spec_file, folders)

    def provenance(self, commit: str | None, branch: str | None) -> Provenance:
        """Returns the provenance of local files. It is empty for a git `source`."""
        if not self.spec.source:
            if self.spec.commands or self.draft().files:
                lfs.require_contents(self.home)
            return discover(self.home, commit, branch, self.spec.tracked_branch)
        if commit or branch:
            raise BadInput(
                "--commit and --branch describe local files. With a `source`, use --ref."
            )
        return Provenance()

    def codebase(self, provenance: Provenance) -> Codebase | None:
        """Returns the codebase that chooses the job's project. None if the spec names a project."""
        spec = self.spec
        if spec.names_a_project:
            return None
        if self.submission and self.submission.codebase:
            return self.submission.codebase.to_codebase()
        if spec.source:
            targets = [*map(path_of, spec.entries), *spec.commands]
            return of_source(spec.source.git, provenance.codebase, targets)
        return self.draft().find_codebase(provenance.commit.sha if provenance.commit else None)

    def draft(self, commit: str | None = None) -> Draft:
        """Returns the request in the form that the client packs. `commit` is from `--commit`."""
        spec = self.spec.model_dump(mode="json", exclude_defaults=True)
        if self.spec.names_a_project:
            spec["project"] = self.spec.project
        if self.spec.source:
            return Draft(spec)
        has_no_cluster = not read_settings().ray
        draft = Draft(spec, *self.local_paths, spec.get("commands", {}), has_no_cluster)
        return draft.with_codebase(commit)

    def given_values(self, axis: str) -> list[str]:
        """Returns the values that the flags and the spec file give to an axis, as text."""
        specs = (self.spec, self.before_flags or self.spec)
        return [
            axis_values.show_value(value) for spec in specs for value in spec.axes.get(axis, [])
        ]

    @property
    def origin(self) -> str:
        """The prefix of an error message about a key of the spec."""
        return f"{self.spec_file}: " if self.spec_file else ""

    @property
    def origin_of_variants(self) -> str:
        is_from_file = self.spec.only_variants == (self.before_flags or self.spec).only_variants
        return f"{self.origin}only_variants" if is_from_file else "--variant"

    def origin_of_axis(self, name: str) -> str:
        return f"--axis {name}" if name in self.axes_from_flags else f"{self.origin}axes.{name}"


def assemble(arguments: Sequence[str], flags: Flags) -> Request:
    """Builds a request from a command's TARGET arguments, of which one may be a spec file.

    Arguments after `--` are given to the scripts and pytest files among the targets.
    """
    end = arguments.index(END_OF_TARGETS) if END_OF_TARGETS in arguments else len(arguments)
    files = [Path(text) for text in arguments[:end] if is_spec(text) or text == _STDIN]
    named = [text for text in arguments[:end] if not (is_spec(text) or text == _STDIN)]
    direct = _with_arguments(named, arguments[end + 1 :])
    if len(files) > 1:
        raise BadInput(
            f"{files[1]}: a job has one spec, and {files[0]} came first. Run them one by one."
        )
    file = files[0] if files else None
    origin, base = (f"{file}: ", file.parent) if file else ("", Path())
    written = validate(_read(file), origin) if file else None
    targets, paths, include = [], [], []
    if not (written and written.source):
        targets = [target for argument in direct for target in resolve(argument, Path())]
        paths = [absolute(argument, Path()) for argument in direct]
        if written:
            targets = resolve_all(written.entries, base, origin) + targets
            paths = [absolute(entry, base) for entry in written.entries] + paths
            include = [absolute_path(text, base) for text in written.include]
            with error_prefix(origin):
                commands = with_absolute_directories(written.model_dump()["commands"], base) or {}
            written = written.with_commands(commands)
    if written:
        added = validate({"benchmarks": direct}, "").benchmarks if direct else []
        spec = written.model_copy(update={"benchmarks": [*written.benchmarks, *added]})
    else:
        spec = validate({"benchmarks": direct}, "")
    include += [absolute_path(text, Path()) for text in flags.include or ()]
    if spec.source:
        with error_prefix(origin):
            check_relative(spec)
    flag_axes = _axes(flags.axes or ())
    final = _with_flags(spec, flags).model_copy(update={"axes": spec.axes | flag_axes})
    return Request(final, targets, (paths, include), file, frozenset(flag_axes), spec)


def _with_arguments(targets: list[str], arguments: Sequence[str]) -> list[Entry]:
    """Returns an entry for each target, which gives `arguments` to its script or to pytest."""
    if not arguments:
        return list(targets)
    if not targets or any(map(is_builtin, targets)):
        raise BadInput(
            "the arguments after `--` need a script or a pytest file before it. In a spec, write "
            "`benchmarks: [{script: FILE, args: [...]}]`."
        )
    entries: list[Entry] = []
    for target in targets:
        path = Path(absolute_path(path_of(target), Path()))
        style = "pytest" if path.is_dir() else style_of(path)
        if style == "decorated":
            raise BadInput(f"{target}: it uses @ww.benchmark, so it takes no arguments after `--`.")
        entries.append({"pytest" if style == "pytest" else "script": target, "args": [*arguments]})
    return entries


def _read(file: Path) -> Json:
    if str(file) == _STDIN:
        return parse_document(sys.stdin.buffer.read(MAX_BYTES + 1), file)
    return read_document(file)


def _with_flags(spec: Spec, flags: Flags) -> Spec:
    for key, flag in _FLAG_FOR_KEY.items():
        value = getattr(flags, key)
        if value is None or value in ([], ()):
            continue
        try:  # Validate the value as the only key of a spec, with a placeholder for `benchmarks`.
            checked = validate({"benchmarks": "-", key: _split(value)}, "")
        except BadInput as error:
            _key, _, problem = str(error).splitlines()[0].partition(": ")
            raise BadInput(f"{flag}: {problem}") from None
        spec = spec.model_copy(update={key: getattr(checked, key)})
    if flags.ref is not None:
        with error_prefix("--ref: "):
            if not spec.source:
                raise BadInput("the spec has no git `source`. For local files, use --commit.")
            source = spec.source.model_copy(update={"ref": git.checked_name(flags.ref)})
        spec = spec.model_copy(update={"source": source})
    if flags.no_cudagraph:
        if spec.modes and all(map(uses_graphs, spec.modes)):
            raise BadInput("--no-cudagraph leaves no mode to run. Add --mode eager.")
        rule = {"mode": list(filter(uses_graphs, MODES))}
        spec = spec.model_copy(update={"exclude": [*spec.exclude, rule]})
    if flags.variants:  # `--variant ,` gives the name "", which is refused later as unknown.
        spec = spec.model_copy(update={"only_variants": _split(flags.variants) or [""]})
    return spec


def _split(value: Json) -> Json:
    """Flattens the values of a flag that is repeated, or that separates them with commas."""
    if not isinstance(value, list | tuple):
        return value
    return [part.strip() for item in value for part in item.split(",") if part.strip()]


def _axes(flags: Sequence[str]) -> dict[str, list[Json]]:
    """Parses `--axis` flags. The values stay text until the benchmark's axis is known."""
    axes: dict[str, list[Json]] = {}
    for flag in flags:
        name, _, text = flag.partition("=")
        with error_prefix(f"--axis {name}: "):
            values = axis_values.split_values(text)
        if not name.strip() or not values:
            raise BadInput(f"--axis {flag}: write it as NAME=VALUE,VALUE, such as --axis n=64,128.")
        axes.setdefault(name.strip(), []).extend(values)
    return axes
