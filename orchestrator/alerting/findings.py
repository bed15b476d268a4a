"""What a job's judgement has found, before it is grouped into alerts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from warpwatch_orchestrator.detection.alert import Control, Kind
from warpwatch_orchestrator.store.baselines import Value


@dataclass(frozen=True)
class Finding:
    kind: Kind
    home: int
    result: int | None
    """None for a cell that has gone silent."""
    before_result: int
    value: Value | None = None
    before: float | None = None
    after: float | None = None
    size: float = 0
    """As a difference of logarithms. More is worse."""
    reruns: Sequence[float] = ()
    reason: str | None = None
    confirmed: bool = True
    worker: str | None = None
    faults: Mapping[str, float] = field(default_factory=dict)
    """For a machine: the calibrations that moved. None did, where another card was as usual."""
    muted_until: datetime | None = None
    control: Control | None = None
