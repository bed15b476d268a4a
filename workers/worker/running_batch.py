"""`RunningBatch`: turns the events of a batch's runner into reports."""

from dataclasses import dataclass, field

from warpwatch.environment.redaction import redacted
from warpwatch.model.batch import Batch
from warpwatch.model.json_encoding import decode
from warpwatch.model.json_values import Json
from warpwatch.model.result import Result, has_failed
from warpwatch_workers.workspaces.build_products import BuildProducts

from .device_lock import DeviceLocks
from .report import Report
from .runner_process import RunnerProcess

FIRST_FAILURE_LIMIT = 8
"""After this many failures in a row the device is checked. A check that passes doubles it."""


@dataclass
class RunningBatch:
    """The progress of the batch that a worker has been given."""

    batch: Batch
    unfinished: set[int]
    products: BuildProducts
    is_stale: bool
    number: int
    locks: DeviceLocks
    failure_limit: int
    """The worker carries it over to its next batch."""
    runner: RunnerProcess | None = None
    """None until the worker has the locks."""
    has_reported_waiting: bool = False
    halfway: set[int] = field(default_factory=set)
    current: int | None = None
    held_failures: dict[int, Result] = field(default_factory=dict)
    """The failures since the last success. They are held back, as the device may be the cause."""
    can_wind_down: bool = False
    """True from when the runner accepts the batch until it is asked to end the batch early."""
    is_abandoned: bool = False
    """True if the dispatcher stopped asking for reports, so that the runners were closed."""

    @property
    def keeps_failing(self) -> bool:
        """True if the device should be checked before the remaining cells run."""
        return bool(self.unfinished) and len(self.held_failures) >= self.failure_limit

    def wind_down(self) -> bool:
        """Asks the runner to end the batch early, and returns True if it did so now.

        It asks only once: a second request would also stop the second passes that are still due.
        """
        if not (self.runner and self.can_wind_down):
            return False
        self.runner.send({"request": "wind_down"})
        self.can_wind_down = False
        return True

    def handle_event(self, event: Json, report: Report[Result]) -> None:
        match event["event"]:
            case "accepted":
                self.can_wind_down = True
            case "begin":
                self.current = event["position"]
            case "halfway":
                report.halfway.append(event["position"])
                self.halfway.add(event["position"])
                # This counts as a success, because no GPU cell is `ok` before its second pass.
                self._release_failures(report)
            case "result":
                result = redacted(decode(Result, event["result"]), self.batch.variant.env)
                result = self.products.explained(result, self.batch.directory)
                self.unfinished.discard(event["position"])
                destination = self.held_failures if has_failed(result) else report.results
                destination[event["position"]] = result
                if result.status == "ok":
                    self._release_failures(report)
            case "done" | "cannot_preload":
                report.done = True

    def handle_runner_death(self, crashed: Result, report: Report[Result]) -> None:
        """Gives `crashed` to the running cell, or to all cells if none has begun."""
        blamed = self.unfinished if self.current is None else [self.current]
        report.runner_died_on = sorted(self.unfinished.intersection(blamed))
        self.held_failures |= dict.fromkeys(report.runner_died_on, crashed)
        report.done = True

    def _release_failures(self, report: Report[Result]) -> None:
        """Reports the held failures. The device has just worked, so it did not cause them."""
        report.results |= self.held_failures
        self.held_failures, self.failure_limit = {}, FIRST_FAILURE_LIMIT
