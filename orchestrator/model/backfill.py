"""The records that a backfill's jobs exchange: what a search is asked, and what it answers."""

from dataclasses import dataclass, replace
from typing import Literal, cast

from warpwatch.model.cell import Cache, Cell, Mode
from warpwatch.model.cell_key import CellIdentity, CellKey

from .metric_rules import Rule, usual_rule

SeriesName = tuple[CellIdentity, str]
"""A cell, and the name of a metric."""

WRONG_CODE = "the results would not be those of the commit"
"""The start of the reason of a job that ran an installed copy, or the working tree."""


@dataclass(frozen=True)
class CellMetric(CellKey):
    """One metric of one cell."""

    metric: str
    unit: str
    better: str | None

    @property
    def name(self) -> SeriesName:
        return self.identity, self.metric

    @property
    def cell(self) -> Cell:
        mode, cache = cast(Mode | None, self.mode), cast(Cache | None, self.cache)
        return Cell(self.benchmark, self.params, mode, cache, self.variant)


@dataclass(frozen=True)
class SuspectedStep(CellMetric):
    """A series whose values at two commits differ enough to be measured again."""

    before: float
    after: float
    threshold: float
    """The project's threshold for the series, as a fraction."""
    is_on_gpu: bool

    @property
    def rule(self) -> Rule:
        return replace(usual_rule(self.metric, self.better), floor=self.threshold).at(self.before)

    @property
    def change(self) -> float:
        """The log change. Positive means worse."""
        return self.rule.change(self.after, self.before)


@dataclass(frozen=True)
class Gap:
    """Two commits, by their indices in the range, between which some series may have a step."""

    first: int
    last: int
    suspects: list[SuspectedStep]


Outcome = Literal["step", "gradual", "same", "open"]
"""`same`: measuring again did not confirm a change. `open`: the series needs another search."""


@dataclass(frozen=True)
class Reading(CellMetric):
    """What a search's rounds showed about one series between the commits `first` and `last`."""

    outcome: Outcome
    suspected_worse: bool
    """The direction that was tested. `same` says nothing about the other direction."""
    first: str
    last: str
    before: float | None
    """The median at `first`. None, like `after`, if the cell did not run at both commits."""
    after: float | None
    rounds: int

    @property
    def is_step(self) -> bool:
        return self.outcome in ("step", "gradual")
