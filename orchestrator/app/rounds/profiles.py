"""Profiles both sides of the worst cell of each regression that a job is about to report.

This comes before the job is judged, so that its alerts and its notification have the counters.
"""

from collections.abc import Mapping
from dataclasses import replace

from warpwatch.model.json_encoding import as_json
from warpwatch.model.profile import Profile, ProfileRequest
from warpwatch_orchestrator.analysis.explanation.causes import Pair
from warpwatch_orchestrator.analysis.kernels.matching import leading_changes
from warpwatch_orchestrator.analysis.kernels.names import function_name
from warpwatch_orchestrator.app.alerts.measured.confirmation import Confirmation
from warpwatch_orchestrator.spec.run_config import Arm
from warpwatch_orchestrator.store.kernels.profiles import add_profiles, read_profiles
from warpwatch_orchestrator.store.sql.database import write_transaction

from .round_plan import MeasuredJob, RoundPlan, RoundPlans
from .worst_cells import worst_cells

_ARM_NAMES = ("profile before", "profile after")


def profile_rounds(
    job: MeasuredJob, confirmation: Confirmation, old_arms: Mapping[int, Arm]
) -> RoundPlans[None]:
    """`old_arms` has, by position, the earlier code and variant that a control has run."""
    for suspect, before_result, results in worst_cells(job, confirmation):
        with job.queue.database.connect() as connection:
            is_profiled = bool(read_profiles(connection, before_result, suspect.run.result))
        if is_profiled or not all(result.kernels for result in results):
            continue
        outcome = yield from _profile(
            job, suspect.position, old_arms.get(suspect.position), results
        )
        with write_transaction(job.queue.database) as connection:
            add_profiles(connection, before_result, suspect.run.result, outcome)


def _profile(
    job: MeasuredJob, position: int, old: Arm | None, results: Pair
) -> RoundPlans[tuple[Profile, Profile] | str]:
    """Returns both profiles, or the reason why there are none."""
    if not job.config.spec.profile:
        return "the spec has `profile: false`"
    if old is None:
        return "this cell had no control, which needs earlier code or a variant that differs"
    pairs = leading_changes(*(result.kernels for result in results))
    kernels = [k for pair in pairs if pair.before and pair.after for k in (pair.before, pair.after)]
    if not (words := sorted({function_name(k.name) for k in kernels if not k.is_copy})):
        return "no kernel that changed runs on both sides"
    new, profiles = job.config.arm("", job.queue.cells_at([position])), []
    for name, arm, result in zip(_ARM_NAMES, (old, new), results, strict=True):
        request = ProfileRequest(words, as_json(result.triton_configs))
        cells = {position: replace(arm.cells[position], profile=request)}
        earlier = len(job.rounds.results(name, position))
        yield RoundPlan([replace(arm, name=name, cells=cells)], [position], "profiling with ncu")
        if not (arrived := job.rounds.results(name, position)[earlier:]):
            return "`confirm_seconds` ran out, or no worker was left"
        if not (profile := arrived[-1].result.profile):
            return arrived[-1].result.reason or "ncu failed"
        profiles.append(profile)
    return profiles[0], profiles[1]
