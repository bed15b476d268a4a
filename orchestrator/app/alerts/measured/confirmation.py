"""The second step in judging a measured job: collect the evidence about each suspect.

The dispatcher asks a `Confirmation` what to measure. First come re-runs (`wanted`), and then
controls, which measure the old code beside the new (`for_merge_base`, `for_controls`). `outcome`
combines all the evidence.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from sqlalchemy import Connection, Engine

from warpwatch.model.api.alert import Control
from warpwatch_orchestrator.analysis.detection import attribution, confirmation, second_levels
from warpwatch_orchestrator.analysis.detection.attribution import Changed
from warpwatch_orchestrator.analysis.detection.confirmation import Outcome
from warpwatch_orchestrator.analysis.detection.rerun_tracker import RerunTracker, Suspect
from warpwatch_orchestrator.analysis.explanation import causes
from warpwatch_orchestrator.analysis.trials.control import ControlReading
from warpwatch_orchestrator.analysis.trials.merge_base import BaseComparison
from warpwatch_orchestrator.model.metric_rules import rank_of
from warpwatch_orchestrator.store.alerts import judged_cells
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.results.result_queries import results_by_id
from warpwatch_orchestrator.store.series.baselines import read_values

from .screen_job import Screening

# The largest numbers of confirmed suspects, and of doubtful ones, that get a control.
_MAX_CONFIRMED_CONTROLS, _MAX_DOUBTFUL_CONTROLS = 8, 40
# If more shapes than this change in one job, a kernel's second speed is not the reason.
_FEW_SHAPES = 3
_NOT_REPEATED: tuple[Outcome, ...] = ("outlier", "gpu", "unconfirmed")


@dataclass(frozen=True)
class ControlResult:
    """The result of measuring a suspect beside the code and variant of its last good run."""

    reading: ControlReading | Literal["undecided"]
    evidence: Control | None = None
    clears_the_code: bool = False
    """True if the new code is proven to be no slower than the old."""


@dataclass(frozen=True)
class BaselineOrigin:
    """The job and commit of a suspect's last good result, and what has changed since then."""

    job: int
    commit: str | None
    changed: Changed


class Confirmation(RerunTracker):
    """A `RerunTracker` that reads its re-runs from the store, and also takes controls into account.

    All its state can be rebuilt from the store, so a new dispatcher can continue a job.
    """

    def __init__(self, database: Engine, screening: Screening) -> None:
        self._database, self.screening, self._last_read = database, screening, 0
        suspects = screening.suspects
        with database.connect() as connection:
            shapes = judged_cells.shapes(connection, {suspect.run.cell for suspect in suspects})
            self.origins = _read_origins(connection, suspects)
        super().__init__(suspects, shapes)
        self.controls: dict[Suspect, ControlResult] = {}
        self.at_merge_base: dict[Suspect, BaseComparison] = {}
        """The dispatcher fills in `controls` and `at_merge_base`."""
        self._was_seen_before: dict[Suspect, bool] = {}
        """For each confirmed change that may be a second level: whether earlier jobs showed it."""
        self._moved_on_gpu = {(s.run.result, s.side) for s in suspects if s.metric == "gpu_time"}

    def catch_up(self, has_another_gpu: Callable[[Suspect], bool] = lambda _: False) -> None:
        """Reads the re-runs that have been stored since the last call."""
        if not self.reruns:
            return
        job_id = self.screening.job.id
        with self._database.connect() as connection:
            runs = judged_cells.reruns_of_job(connection, job_id, self._last_read)
            self._last_read = runs[-1].result if runs else self._last_read
            values = read_values(connection, [run.result for run in runs])
            self.add_reruns(runs, values, has_another_gpu)
            for suspect in filter(self.is_confirmed_change, self.reruns):
                value, change = suspect.value, suspect.change
                assert value and change
                is_possible = value.metric == "gpu_time" and second_levels.is_within_reach(change)
                if is_possible and suspect not in self._was_seen_before:
                    earlier = judged_cells.values_of_earlier_reruns(connection, value, job_id)
                    self._was_seen_before[suspect] = second_levels.was_seen_before(change, earlier)

    def lacks_merge_base(self, suspect: Suspect) -> bool:
        """True if the job is on a branch, and the baseline is not from the branch's merge base."""
        job, commit = self.screening.job, self.origins[suspect].commit
        is_a_branch = job.purpose != "tracked" and job.sha is not None and not job.imported
        return is_a_branch and commit not in (None, job.sha, job.merge_base)

    def for_merge_base(self) -> list[Suspect]:
        """Returns the changes that may come from the tracked branch. Call it after the re-runs.

        Improvements are included, because one there can hide a smaller regression on the branch.
        """
        return [
            suspect
            for suspect in self._controllable()
            if self.lacks_merge_base(suspect)
            and (self.outcome_of_reruns(suspect) == "confirmed" or self._is_doubtful(suspect))
        ]

    def for_controls(self, worst: Collection[Suspect]) -> list[Suspect]:
        """Returns the slowdowns and failures that need a control. Call it after the re-runs.

        A few confirmed ones get a control to find their cause. They start with `worst`, the
        suspects that will lead the alerts. Doubtful ones, and all that a busy host could explain,
        get one to decide them.
        """
        suspects = [s for s in self._controllable() if s.side >= 0 and not self.lacks_merge_base(s)]
        confirmed = [s for s in suspects if self.outcome_of_reruns(s) == "confirmed"]
        confirmed.sort(key=lambda suspect: (suspect not in worst, rank_of(suspect.metric)))
        doubtful = list(filter(self._is_doubtful, suspects))
        by_host = [s for s in suspects if self._repeats(s) and self.host_may_be_the_cause(s)]
        chosen = [
            *confirmed[:_MAX_CONFIRMED_CONTROLS],
            *doubtful[:_MAX_DOUBTFUL_CONTROLS],
            *by_host,
        ]
        return list(dict.fromkeys(chosen))

    def host_may_be_the_cause(self, suspect: Suspect) -> bool:
        """True if a busy host could explain the slowdown. It cannot if `gpu_time` rose too."""
        if suspect.change is None or (suspect.run.result, 1) in self._moved_on_gpu:
            return False
        return attribution.host_can_explain(suspect.change, self.reruns[suspect])

    def rests_on_its_control(self, suspect: Suspect) -> bool:
        """True if the size of the change should come from the control, and not from the re-runs."""
        control = self.controls.get(suspect)
        if not (control and control.evidence and control.reading == "differs"):
            return False
        # With `partly`, the old code is slower today too, so the re-runs overstate the change.
        changed = self.origins[suspect].changed
        is_overstated = control.evidence.blame == "partly" and changed != "environment"
        return is_overstated or self.outcome_of_reruns(suspect) != "confirmed"

    def outcome(self, suspect: Suspect) -> Outcome:
        """Returns the final outcome. Call it when there will be no more re-runs or controls."""
        control, outcome = self.controls.get(suspect), self.outcome_of_reruns(suspect)
        reading = control.reading if control else None
        if reading == "differs":
            return "confirmed"
        if reading == "two levels":
            return "outlier"
        if outcome == "confirmed" and self._may_be_a_second_level(suspect):
            if self._was_seen_before[suspect]:
                return "slight"
            if self.awaits_more_runs(suspect):
                return "unconfirmed"
        if outcome == "confirmed" and self._is_launching_faster(suspect):
            return "slight"
        if not (suspect.change and suspect.side > 0 and self._repeats(suspect)):
            return outcome
        return attribution.attribute(
            outcome,
            suspect.change,
            self.reruns[suspect],
            self.origins[suspect].changed,
            reading,
            host_may_be_the_cause=self.host_may_be_the_cause(suspect),
        )

    def awaits_more_runs(self, suspect: Suspect) -> bool:
        """True if a short baseline may have missed a second level, which later jobs would show."""
        return (
            suspect.change is not None
            and suspect.side > 0
            and self._may_be_a_second_level(suspect)
            and second_levels.may_be_unseen(suspect.change)
            and len(self.shapes_changed_like(suspect)) <= _FEW_SHAPES
        )

    def _is_launching_faster(self, suspect: Suspect) -> bool:
        """True if only the host's part of a GPU cell's time fell, although nothing has changed."""
        return (
            suspect.change is not None
            and "compute" in suspect.run.calibration  # Only a GPU cell has this calibration.
            and (suspect.run.result, -1) not in self._moved_on_gpu
            and attribution.is_faster_host(suspect.change, self.origins[suspect].changed)
        )

    def _may_be_a_second_level(self, suspect: Suspect) -> bool:
        """True for a small change of `gpu_time` that the baseline's own code shows."""
        control, changed = self.controls.get(suspect), self.origins[suspect].changed
        is_the_old_code = attribution.is_the_old_code(changed, control.reading if control else None)
        return suspect in self._was_seen_before and is_the_old_code

    def _controllable(self) -> list[Suspect]:
        """Leaves out compile times: a second compile finds a warm cache, so it proves nothing."""
        return [suspect for suspect in self.by_urgency if suspect.metric != "compile_time"]

    def _repeats(self, suspect: Suspect) -> bool:
        """True if the re-runs show a real change, whether the code or the machine caused it."""
        if not suspect.change or self.outcome_of_reruns(suspect) in _NOT_REPEATED:
            return False
        return confirmation.repeats(suspect.change, self.reruns[suspect])

    def _is_doubtful(self, suspect: Suspect) -> bool:
        """True for a slowdown that the re-runs neither confirmed nor ruled out."""
        return (
            suspect.change is not None
            and suspect.side > 0
            and self.outcome_of_reruns(suspect) in ("slight", "outlier", "calibration")
            and confirmation.exceeds_half_threshold(suspect.change, self.reruns[suspect])
        )


def _read_origins(
    connection: Connection, suspects: Sequence[Suspect]
) -> dict[Suspect, BaselineOrigin]:
    page = results_by_id(connection, {i for s in suspects for i in (s.before_result, s.run.result)})
    results = {result.id: result for result in page.results}
    commit_of = cache(lambda job: read_job_record(connection, job).sha)

    @cache
    def changed(before: str, after: str) -> Changed:
        differences = causes.of_environment(page.environments[before], page.environments[after])
        if not (names := causes.signature(differences)):
            return "nothing"
        return "code" if names == (causes.SOURCE,) else "environment"

    origins = {}
    for suspect in suspects:
        before, after = results[suspect.before_result], results[suspect.run.result]
        assert before.job is not None
        what = changed(before.environment, after.environment)
        origins[suspect] = BaselineOrigin(before.job, commit_of(before.job), what)
    return origins
