"""The processes of a cell with ranks. To the runner they look like one child.

Each rank sends the same events as an ordinary child. The group waits for one from every rank, and
passes them on as one. It also answers the `agree` events of `ranks/agreement.py`.
"""

import math
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from warpwatch.authoring.source_locations import format_location, location_in_dump
from warpwatch.model.json_encoding import as_json, decode
from warpwatch.model.json_values import Json
from warpwatch.model.labels import ranks_label
from warpwatch.model.result import FAILURES, Result
from warpwatch.ranks.agreement import join_ranks
from warpwatch.ranks.merged_result import merge_problems, merge_successes, without_shared_times
from warpwatch.ranks.placement import Placement
from warpwatch.ranks.start_barrier import StartBarrier

from .child_process import ChildFailed, ChildProcess, SendMessage, dump_stacks, wait_for_children

RankWork = Callable[[Placement, SendMessage], None]

# After one rank has a problem, the others get this long to report theirs. They may never do so,
# because they may be waiting for that rank in a collective.
_SECONDS_FOR_OTHERS = 2.0
# One rank's event of these kinds ends all ranks.
_ENDING_EVENTS = ("finished", "cannot_preload")


class RankGroup:
    """Runs `work(placement, send)` in one fork for each placement. Use it like a `ChildProcess`."""

    def __init__(
        self, work: RankWork, placements: Sequence[Placement], channel: socket.socket
    ) -> None:
        self._channel, self._shares_gpu = channel, placements[0].shares_gpu
        barrier = StartBarrier(len(placements))
        with ExitStack() as started:
            self._ranks = [
                started.enter_context(ChildProcess(partial(_run, work, place, barrier), channel))
                for place in placements
            ]
            self._started = started.pop_all()
        self._messages: dict[int, Json] = {}
        """The message of each rank that is waiting for an answer."""
        self._crashed_rank: int | None = None
        self._is_broken = False
        """True if the ranks may have left a collective half done, so they can run no other cell."""

    def __enter__(self) -> "RankGroup":
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()

    def receive(self, deadline: float, timeout_reason: str) -> Json:
        """Returns the ranks' next message. Raises `ChildFailed` if any crashes or is too late."""
        if self._is_broken:
            return {"event": "finished"}
        answers: dict[int, Json] = dict.fromkeys(range(len(self._ranks)))
        while True:
            self._exchange(answers, deadline, timeout_reason)
            messages = dict(sorted(self._messages.items()))
            if ending := [m for m in messages.values() if m["event"] in _ENDING_EVENTS]:
                return ending[0]
            steps = set(map(_step_of, messages.values()))
            is_in_step = len(messages) == len(self._ranks) and len(steps) == 1
            if is_in_step and messages[0]["event"] == "agree":
                values = [message["value"] for message in messages.values()]
                answers = dict.fromkeys(messages, values)
            elif raised := [rank for rank, m in messages.items() if m.get("has_raised")]:
                answers = dict.fromkeys(raised)  # They raise their errors again, and report them.
            elif problems := {r: m for r, m in messages.items() if _reports_a_problem(m)}:
                return self._merged_problem(problems)
            elif not is_in_step:
                raise ChildFailed("error", _describe_steps(messages))
            else:
                return self._merged_success(list(messages.values()))

    def take_output(self) -> str:
        return _joined_output([rank.take_output() for rank in self._ranks])

    def explain(self, failure: ChildFailed, directory: str) -> tuple[str, str]:
        """Returns the reason, with where in the user's code each rank was, and the log."""
        if self._crashed_rank is not None:
            reason, own_log = self._ranks[self._crashed_rank].explain(failure, directory)
            logs = [rank.take_output() for rank in self._ranks]
            logs[self._crashed_rank] = own_log
            return f"{ranks_label([self._crashed_rank])}: {reason}", _joined_output(logs)
        logs = [rank.take_output() for rank in self._ranks]
        ranks_at: dict[str | None, list[int]] = defaultdict(list)
        for rank, log in enumerate(logs):
            if rank not in self._messages:
                ranks_at[format_location(location_in_dump(log), directory)].append(rank)
        # Ranks that are outside the user's code are usually waiting for those that are in it.
        places = [f"{ranks_label(ranks)} at {at}" for at, ranks in ranks_at.items() if at]
        where = "; ".join(places or map(ranks_label, ranks_at.values()))
        return f"{failure.reason} ({where})" if where else failure.reason, _joined_output(logs)

    def _exchange(self, answers: dict[int, Json], deadline: float, timeout_reason: str) -> None:
        """Answers some ranks, and waits for their next messages. It stops early after a problem."""
        for rank, answer in answers.items():
            self._messages.pop(rank, None)
            self._ranks[rank].resume(answer)
        stops_at = math.inf
        while not answers.keys() <= self._messages.keys():
            if time.monotonic() >= min(deadline, stops_at):
                if stops_at < math.inf:
                    return
                dump_stacks(self._ranks)
                raise ChildFailed("timeout", timeout_reason)
            ready = wait_for_children(self._ranks, self._channel, min(deadline, stops_at))
            for rank, child in enumerate(self._ranks):
                try:
                    message = child.poll(ready)
                except ChildFailed:
                    self._crashed_rank = rank
                    raise
                if message is None:
                    continue
                self._messages[rank] = message
                if message["event"] in _ENDING_EVENTS:
                    return
                if message.get("has_raised") or _reports_a_problem(message):
                    stops_at = min(stops_at, time.monotonic() + _SECONDS_FOR_OTHERS)

    def _merged_success(self, messages: list[Json]) -> Json:
        if messages[0]["event"] != "result":
            return messages[0]
        result = merge_successes([decode(Result, message["result"]) for message in messages])
        if self._shares_gpu and messages[0]["final"]:
            result = without_shared_times(result)
        return messages[0] | {"result": as_json(result)}

    def _merged_problem(self, messages: dict[int, Json]) -> Json:
        size = len(self._ranks)
        results = {rank: decode(Result, message["result"]) for rank, message in messages.items()}
        has_failure = any(result.status in FAILURES for result in results.values())
        self._is_broken = has_failure or len(results) < size
        # In a second pass that looks for the cause of a failure, some ranks may find nothing new.
        if news := {r: result for r, result in results.items() if not messages[r].get("repeats")}:
            rank, result = merge_problems(news, size)
        else:
            rank, result = next(iter(results.items()))
        return messages[rank] | {"result": as_json(result)}


def _run(work: RankWork, placement: Placement, barrier: StartBarrier, send: SendMessage) -> None:
    if placement.world_size > 1:
        join_ranks(placement.rank, barrier, send)
    work(placement, send)


def _step_of(message: Json) -> tuple[Json, ...]:
    return tuple(message.get(key) for key in ("event", "step", "position", "has_raised"))


def _reports_a_problem(message: Json) -> bool:
    return "result" in message and message["result"]["status"] != "ok"


def _describe_steps(messages: dict[int, Json]) -> str:
    ranks_at: dict[str, list[int]] = defaultdict(list)
    for rank, message in messages.items():
        ranks_at[message.get("step", message["event"])].append(rank)
    steps = "; ".join(f"{ranks_label(ranks)} in {step}" for step, ranks in ranks_at.items())
    return f"its ranks fell out of step: {steps}"


def _joined_output(texts: Sequence[str]) -> str:
    """Starts each line with its rank. Ranks that printed the same are shown once."""
    ranks_of: dict[str, list[int]] = defaultdict(list)
    for rank, text in enumerate(texts):
        ranks_of[text].append(rank)
    return "".join(
        f"[{ranks_label(ranks)}] {line}\n"
        for text, ranks in ranks_of.items()
        for line in text.splitlines()
    )
