"""`warpwatch compare`: compare stored results, or measure two sides and compare them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit

from warpwatch import ClientError
from warpwatch.model.errors import BadInput, NoVerdict

from . import exit_status, options
from .backends import open_backend
from .command_group import WANTS_JSON
from .options import Text, Texts, argument, one_of, option
from .output import print_json
from .post import HOST_NAMES, Gate, post_or_warn

if TYPE_CHECKING:
    from warpwatch.model.api.comparison import Comparison
    from warpwatch.model.json_values import Json

_STATUS = {"pass": exit_status.OK, "fail": exit_status.FAILED, "no verdict": exit_status.NO_VERDICT}

_A = argument("A", "Before: a job id, branch, commit, tag, variant or device model.")
_JOB = option("--job ID", "The job whose variants or device models A and B name.", min=1)
_ACROSS_DEVICES = option("--across-devices", "Compare one device model with another.")
_THRESHOLD = option("--threshold PERCENT", "The smallest change of a time that counts.")
_TIME_LIMIT = option("--max-seconds SECONDS", "The time limit for measuring. Default: 1800.")
_CHANGED_ONLY = option("--changed-only", "Measure only cells whose kernels or first values differ.")
_CHECK = one_of("format", ("table", "json", "markdown", "junit"))
_FORMAT = option("--format FORMAT", "table (default), json, markdown or junit.", callback=_CHECK)
_POST_HELP = "github or gitlab: comment on the CI job's pull request, and set a commit status."
_POST = option("--post HOST", _POST_HELP, callback=one_of("post", HOST_NAMES))
_REPORT = option("--report FILE", "Also write the JSON output to this file, for warpwatch post.")


def compare(
    context: Context,
    a: Annotated[Text, _A] = None,
    b: Annotated[Text, argument("B", "After. It names the same kinds of thing as A.")] = None,
    targets: Annotated[Texts, argument("TARGET", options.TARGET_HELP)] = None,
    project: options.Project = None,
    job: Annotated[int | None, _JOB] = None,
    benchmark: Annotated[Text, option("--benchmark NAME", "Only this benchmark.")] = None,
    across_devices: Annotated[bool, _ACROSS_DEVICES] = False,
    threshold: Annotated[float | None, _THRESHOLD] = None,
    everything: Annotated[bool, option("--all", "Also print unchanged and skipped rows.")] = False,
    format: Annotated[Text, _FORMAT] = None,
    post: Annotated[Text, _POST] = None,
    gate: Gate = None,
    report: Annotated[Text, _REPORT] = None,
    seconds: Annotated[float | None, _TIME_LIMIT] = None,
    changed_only: Annotated[bool, _CHANGED_ONLY] = False,
    priority: options.Priority = None,
    build: options.Build = None,
    select: options.Select = None,
    mode: options.Modes = None,
    no_cudagraph: options.NoCudagraph = False,
    cache: options.Caches = None,
    variant: options.Variants = None,
    axis: options.Axes = None,
    device: options.Devices = None,
    gpus: options.Gpus = None,
    timeout: options.Timeout = None,
    compile_timeout: options.CompileTimeout = None,
    include: options.Include = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare two jobs, commits, tags, variants or device models.

    Without TARGET, it compares stored results. Without B, it compares the job A, by default the
    latest, with its baseline.

    With TARGET, it measures A and B now, in alternating rounds. They must be two git refs or two
    variants. The ref . means the local files, with their uncommitted changes. The flags from
    --max-seconds to --include apply only to measuring.

    In a CI job, give only TARGET to measure the pull request against its merge base.

    Without --threshold, the project's thresholds apply. The exit status is 0 for pass, 1 for fail,
    and 3 for no verdict. A failure to post does not change it.
    """
    from warpwatch_orchestrator.app.comparisons.compare import ComparisonQuery
    from warpwatch_orchestrator.pull_requests.hosts import detect_host, open_host
    from warpwatch_orchestrator.render.progress_bar import ProgressBar
    from warpwatch_orchestrator.spec.fields import MAX_SECONDS
    from warpwatch_orchestrator.spec.request import Flags, assemble

    from .ci_job import are_targets, refs_of_pull_request

    context.meta[WANTS_JSON] = wants_json = as_json or format == "json"
    if as_json and format not in (None, "json"):
        raise BadInput(f"--json and --format {format} ask for different output. Give one of them.")
    flags = (select, mode, no_cudagraph, cache, variant, axis, device, timeout, compile_timeout)
    query = ComparisonQuery(a, b, project, job, across_devices, threshold, benchmark, explain=True)
    arguments = [text for text in (a, b, *(targets or ())) if text is not None]
    host_name = post or detect_host()
    is_pull_request = bool(host_name) and are_targets(arguments)
    is_measured = is_pull_request or bool(targets and a and b)
    if gate and not post:
        raise BadInput("--gate names what --post posts. Give --post too.")
    if is_measured and (job or across_devices or benchmark):
        raise BadInput(
            "--job, --benchmark and --across-devices need stored results. "
            "To choose what to measure, use -k."
        )
    if not is_measured and any((*flags, include, seconds, changed_only, priority, build, gpus)):
        raise BadInput("one of these flags is only for measuring. To measure, give A B TARGET.")
    if seconds is not None and not 0 < seconds <= MAX_SECONDS:
        raise BadInput(f"--max-seconds: give more than 0, and at most {MAX_SECONDS:,}.")
    host = open_host(host_name) if host_name and (post or is_pull_request) else None

    def measure() -> "Comparison":
        named = arguments if is_pull_request else arguments[2:]
        draft = assemble(named, Flags(*flags, project, include)).draft()
        if host and is_pull_request:
            before, after = refs_of_pull_request(host, draft)
        else:
            before, after = arguments[:2]
        with open_backend(gpus) as backend, ProgressBar() as progress:
            limits = {"threshold": threshold, "seconds": seconds, "changed_only": changed_only}
            return backend.run_comparison(
                before, after, draft, progress, build=build, priority=priority, **limits
            )

    def read_stored() -> "Comparison":
        with open_backend() as backend:
            return backend.compare_stored(query)

    def publish(comparison: "Comparison | None", error: str | None = None) -> None:
        if report:
            _write_report(report, comparison or {"error": error})
        if host and post:
            post_or_warn(host, comparison, gate)

    try:
        comparison = measure() if is_measured else read_stored()
    except (BadInput, NoVerdict, ClientError) as error:
        publish(None, str(error))
        raise
    for note in comparison.notes:
        print(f"warpwatch: {note}", file=sys.stderr)
    _print(comparison, "json" if wants_json else format, everything)
    sys.stdout.flush()  # Posting may wait for a rate limit.
    publish(comparison)
    raise Exit(_STATUS[comparison.verdict])


def _write_report(path: str, document: "Json") -> None:
    """Like a failure to post, a failure to write does not change the exit status."""
    from warpwatch.model.json_encoding import encode

    try:
        Path(path).write_bytes(encode(document))
    except OSError as error:
        print(f"warpwatch: --report: cannot write {path!r}: {error.strerror}.", file=sys.stderr)


def _print(comparison: "Comparison", format: Text, everything: bool) -> None:
    from warpwatch_orchestrator.render.comparison_junit import as_junit
    from warpwatch_orchestrator.render.comparison_markdown import as_markdown
    from warpwatch_orchestrator.render.comparison_table import print_table
    from warpwatch_orchestrator.render.terminal import console

    if format == "json":
        print_json(comparison)
    elif format == "markdown":
        print(as_markdown(comparison, everything=everything))
    elif format == "junit":
        print(as_junit(comparison))
    else:
        print_table(console(), comparison, everything=everything)
