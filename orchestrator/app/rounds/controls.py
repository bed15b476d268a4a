"""Controls: suspect cells are measured against the code and variants of their last good job.

If the old code is just as slow today, the cause is the machine and not the change. A branch whose
baseline is from an earlier commit is measured against its merge base as well. The outcomes are
written to the job's `Confirmation`.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from warpwatch.client.submissions import Draft
from warpwatch.client.trial_requests import fallback_files
from warpwatch.model.cell import Cell
from warpwatch.model.units import show_count
from warpwatch.repository import git
from warpwatch_orchestrator.analysis.detection.rerun_tracker import Suspect
from warpwatch_orchestrator.analysis.trials import control, merge_base
from warpwatch_orchestrator.analysis.trials.control import NEW, OLD, ControlInput
from warpwatch_orchestrator.analysis.trials.merge_base import BASE
from warpwatch_orchestrator.analysis.trials.rounds import Rounds
from warpwatch_orchestrator.analysis.trials.shared_code import shared_code_in
from warpwatch_orchestrator.app.alerts.measured.confirmation import Confirmation, ControlResult
from warpwatch_orchestrator.app.run_configs import config_at_merge_base, config_of
from warpwatch_orchestrator.spec.run_config import Arm, RunConfig
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.results.result_queries import results_by_id
from warpwatch_orchestrator.store.sql.bulk import chunks
from warpwatch_workers.workspaces.workspaces import Checkout, Upload

from .profiles import profile_rounds
from .round_plan import MeasuredJob, RoundPlan, RoundPlans, as_cell
from .worst_cells import worst_cells

# Suspects may have different last good jobs, and each of those may need a build.
_MAX_GOOD_JOBS = 3
# Cells are settled a group at a time, so that a short budget goes to the most urgent ones.
_CELLS_AT_ONCE = 48


def control_rounds(job: MeasuredJob, confirmation: Confirmation) -> RoundPlans[None]:
    """Plans the rounds for the suspects that remain after the re-runs, and then their profiles."""
    worst = [cell.suspect for cell in worst_cells(job, confirmation)]
    at_base, others = confirmation.for_merge_base(), confirmation.for_controls(worst)
    left_out = (s for s in (*at_base, *others) if s.change and confirmation.was_left_out(s))
    controls = _Controls(job, confirmation, frozenset(suspect.position for suspect in left_out))
    for good, suspects in controls.by_last_good_job(at_base):
        yield from controls.against_merge_base(good, suspects)
    for good, suspects in controls.by_last_good_job(others, {s.position for s in at_base}):
        yield from controls.against_last_good(good, suspects)
    yield from profile_rounds(job, confirmation, controls.old_arms)


@dataclass(frozen=True)
class _Controls:
    """The controls of one job. In its methods, `good` is the id of the suspects' last good job."""

    job: MeasuredJob
    confirmation: Confirmation
    whole_commands: frozenset[int]
    old_arms: dict[int, Arm] = field(default_factory=dict)
    """By position, the arm that each cell was measured against."""

    def by_last_good_job(
        self, suspects: Sequence[Suspect], taken: Collection[int] = ()
    ) -> Iterator[tuple[int, list[Suspect]]]:
        """Groups the suspects by their last good job, except those at the `taken` positions.

        A cell is in one group only, because its results are stored by arm name.
        """
        origins, taken = self.confirmation.origins, set(taken)
        for good, _ in Counter(origins[s].job for s in suspects).most_common(_MAX_GOOD_JOBS):
            group = [s for s in suspects if origins[s].job == good and s.position not in taken]
            taken |= {suspect.position for suspect in group}
            yield good, group

    def against_last_good(self, good: int, suspects: Sequence[Suspect]) -> RoundPlans[None]:
        """Measures the old and the new arm.

        If both the code and the variant changed, two more arms each have only one of the changes.
        """
        config, cells = self._last_good(good, suspects)
        new, old = self.job.config.arm(NEW, self.job.queue.cells_at(cells)), config.arm(OLD, cells)
        record, origins, rounds = self.job.record, self.confirmation.origins, self.job.rounds
        is_same_commit = all(origins[suspect].commit == record.sha for suspect in suspects)
        if new.code is None and is_same_commit and not record.dirty:
            old = new.with_variants_of(old, OLD)  # The local files are those of the old commit.
        inputs = self._changed_cells(old, new, suspects, config.is_exact)
        crossed = {i.position for i in inputs.values() if i.code_changed and i.variant_change}
        new_code = new.with_variants_of(old, control.NEW_CODE).only(crossed)
        new_variant = old.with_variants_of(new, control.NEW_VARIANT).only(crossed)
        arms = (old, new, new_code, new_variant)
        yield from self._measure(arms, inputs.values(), control.is_open, f"job {good}")
        for suspect, cell in inputs.items():
            if cell.code_changed and shared_code_in(rounds, OLD, NEW, [cell.position]):
                cell = replace(cell, is_exact=False)
            reading = control.reading(cell, rounds)
            if control.old_code_runs(cell, rounds) and (reading != "alike" or cell.is_exact):
                clears_code = reading == "alike" and (
                    cell.has_same_source or control.rules_out_a_slowdown(cell, rounds, OLD)
                )
                evidence = control.evidence(cell, rounds, good)
                outcome = ControlResult(reading or "undecided", evidence, clears_code)
                self.confirmation.controls[suspect] = outcome
                self.old_arms[cell.position] = old

    def against_merge_base(self, good: int, suspects: Sequence[Suspect]) -> RoundPlans[None]:
        """Measures the job against its merge base.

        The last good code runs too, to show whether the tracked branch made the change.
        """
        job, rounds = self.job, self.job.rounds
        with job.queue.database.connect() as connection:
            at_base = config_at_merge_base(connection, job.record, job.config)
        if at_base is None or job.record.merge_base is None:
            return
        last_good, old_cells = self._last_good(good, suspects)
        cells = job.queue.cells_at(suspect.position for suspect in suspects)
        cells = {p: cell for p, cell in cells.items() if cell.benchmark in at_base.benchmarks}
        new = job.config.arm(NEW, cells)
        old = last_good.arm(OLD, old_cells).only(cells).with_variants_of(new, OLD)
        at_base = self._with_untracked_files(at_base, cells.values())
        base = at_base.arm(BASE, cells)
        # A cell that the branch has renamed has its former name at the merge base.
        renamed = {p: replace(c, cell=old_cells.get(p, c.cell)) for p, c in base.cells.items()}
        base = replace(base, cells=renamed)
        inputs = {
            suspect: self._input(suspect, new, code_changed=True, is_exact=at_base.is_exact)
            for suspect in suspects
            if suspect.position in cells and not base.has_same_code(new, suspect.position)
        }
        name = f"the merge base, {job.record.merge_base[:10]}"
        yield from self._measure((old, base, new), inputs.values(), merge_base.is_open, name)
        for suspect, cell in inputs.items():
            # The outcome "same" is kept only if something else explains the change. Otherwise the
            # cause may be code that all the arms share.
            is_isolated = cell.is_exact and not shared_code_in(rounds, BASE, NEW, [cell.position])
            is_explained = (
                (is_isolated and self.confirmation.host_may_be_the_cause(suspect))
                or (cell.change is not None and cell.change.side < 0)
                or control.is_back_to_usual(cell, rounds)
            )
            comparison = merge_base.compare(cell, rounds)
            if comparison and (comparison.outcome != "same" or is_explained):
                self.confirmation.at_merge_base[suspect] = comparison
                self.old_arms[cell.position] = base

    def _measure(
        self,
        arms: Sequence[Arm],
        inputs: Collection[ControlInput],
        is_open: Callable[[ControlInput, Rounds], bool],
        reference: str,
    ) -> RoundPlans[None]:
        """Plans rounds until every cell is decided. `is_open` is True for an undecided cell."""
        arms = [arm.only({cell.position for cell in inputs}) for arm in arms]
        for group in chunks(inputs, _CELLS_AT_ONCE):
            while positions := {cell.position for cell in group if is_open(cell, self.job.rounds)}:
                note = f"measuring {show_count(len(positions), 'cell')} against {reference}"
                needed = [arm for arm in arms if positions & arm.cells.keys()]
                if not (yield RoundPlan(needed, positions, note, self.whole_commands)):
                    return

    def _last_good(
        self, good: int, suspects: Sequence[Suspect]
    ) -> tuple[RunConfig, dict[int, Cell]]:
        """Returns how that job ran, and the cells that it can still run, as it named them."""
        with self.job.queue.database.connect() as connection:
            config = config_of(connection, read_job_record(connection, good), self.job.config)
            results = results_by_id(
                connection, {suspect.before_result for suspect in suspects}
            ).results
        by_id = {r.id: as_cell(r) for r in results if r.benchmark in config.benchmarks}
        cells = {s.position: by_id[s.before_result] for s in suspects if s.before_result in by_id}
        return self._with_untracked_files(config, cells.values()), cells

    def _changed_cells(
        self, old: Arm, new: Arm, suspects: Sequence[Suspect], is_exact: bool
    ) -> dict[Suspect, ControlInput]:
        """Returns the suspects whose code or variant differs. The others need no rounds."""
        inputs = {}
        for suspect in (suspect for suspect in suspects if suspect.position in old.cells):
            code_changed = not old.has_same_code(new, suspect.position)
            cell = self._input(suspect, old, code_changed=code_changed, is_exact=is_exact)
            before, after = (arm.cells[suspect.position].variant for arm in (old, new))
            if before != after:
                only_pip = replace(before, pip=after.pip) == after
                cell = replace(cell, variant_change="packages" if only_pip else "variant")
            if cell.code_changed or cell.variant_change:
                inputs[suspect] = cell
            elif isinstance(new.code, Upload) and cell.is_exact and cell.has_same_source:
                # Every uploaded file is the same, so the re-runs have measured the old code.
                self.confirmation.controls[suspect] = ControlResult("alike", clears_the_code=True)
        return inputs

    def _input(
        self, suspect: Suspect, arm: Arm, *, code_changed: bool, is_exact: bool
    ) -> ControlInput:
        return ControlInput(
            suspect.position,
            suspect.metric,
            suspect.change,
            code_changed,
            variant_change=None,
            # A command may run a program from anywhere on its node.
            is_exact=is_exact and not arm.cells[suspect.position].command,
            has_same_source=self.confirmation.origins[suspect].changed == "nothing",
        )

    def _with_untracked_files(self, config: RunConfig, cells: Collection[Cell]) -> RunConfig:
        """For a job that runs local files: adds those that git does not track to the checkout."""
        code, is_local_job = config.code, self.job.config.code is None
        if not (is_local_job and isinstance(code, Checkout) and code.url.startswith("/")):
            return config
        top = Path(code.url)
        files = {top / config.benchmarks[cell.benchmark].source for cell in cells}
        present = [str(file) for file in sorted(files) if file.is_file()]
        needed = fallback_files(Draft({}, present, stays_on_this_machine=True), top)
        tracked = set((git.query(top, "ls-files", "-z") or "").split("\0"))
        if not (untracked := {name: file for name, file in needed.items() if name not in tracked}):
            return config
        return replace(config, code=replace(code, fill_ins=untracked), is_exact=False)
