"""Prints the soak's figures, and the outcome of its checks."""

import os
import statistics
import time
from collections.abc import Sequence

from soak_checks import Outcome
from soak_jobs import Workload
from soak_kills import PERCENT_BY_KIND, Kill
from sqlalchemy import Engine, text

_MAX_VIOLATIONS_SHOWN = 10
_COUNTS = {
    "jobs": """SELECT concat_ws(', ', status, 'verdict ' || coalesce(verdict, 'null'), reason),
               count(*) FROM jobs GROUP BY 1""",
    "cells": """SELECT concat_ws(', ', coalesce(status, state), reason), count(*)
                FROM job_cells LEFT JOIN results ON id = result_id GROUP BY 1""",
    "cells that were queued again after a death": """SELECT status, count(*) FROM results
                WHERE purpose != 'confirmation' AND attempt > (SELECT min(attempt) FROM results)
                GROUP BY 1""",
    "re-runs": """SELECT concat_ws(', ', status, reason), count(*) FROM results
                  WHERE purpose = 'confirmation' GROUP BY 1""",
    "alerts": "SELECT kind, count(*) FROM alerts GROUP BY 1",
}


def print_progress(kills: Sequence[Kill], first_of_burst: int, workload: Workload) -> None:
    burst = (f"{kill} {kill.seconds_to_recover:.0f} s" for kill in kills[first_of_burst:])
    print(
        f"{time.strftime('%T')} {len(kills)} kills, {len(workload.job_ids)} jobs, "
        f"{len(workload.result_ids)} results, load {os.getloadavg()[0]:.1f}: {', '.join(burst)}",
        flush=True,
    )


def print_kills(kills: Sequence[Kill], seconds: float) -> None:
    print(f"\n{len(kills):,} kills in {seconds / 60:.1f} minutes, on {os.cpu_count()} cores")
    print("Seconds from a kill until new processes stored a result from the node that it affected.")
    print("A kill is alone if it overlapped with no other kill that affected that node.")
    print(f"  {'':10}  kills  median longest   alone  median longest")
    for kind in PERCENT_BY_KIND:
        of_kind = [kill for kill in kills if kill.kind == kind]
        print(f"  {kind:10} {_columns(of_kind)}  {_columns([k for k in of_kind if k.is_alone])}")


def _columns(kills: Sequence[Kill]) -> str:
    seconds = [kill.seconds_to_recover for kill in kills if kill.seconds_to_recover is not None]
    if not seconds:
        return f"{len(kills):6} {'-':>7} {'-':>7}"
    return f"{len(kills):6} {statistics.median(seconds):7.1f} {max(seconds):7.1f}"


def print_counts(database: Engine, workload: Workload) -> None:
    groups: dict[str, dict[str, int]]
    with database.connect() as connection:
        groups = {name: dict(connection.execute(text(q)).all()) for name, q in _COUNTS.items()}
    groups["times that a worker was set aside, and undrained by the soak"] = workload.set_aside
    for name, counts in groups.items():
        print(f"{sum(counts.values()):,} {name}")
        for label, count in sorted(counts.items(), key=lambda item: -item[1]):
            print(f"  {count:6,} {label}")
    print(f"The longest time without a stored result was {workload.longest_stall:.0f} s.")


def print_outcomes(outcomes: Sequence[Outcome]) -> None:
    for claim, violations, finds_planted_fault in outcomes:
        planted = "found" if finds_planted_fault else "NOT FOUND"
        print(f"{'FAILED' if violations else 'ok':6} {claim} (planted fault: {planted})")
        for violation in violations[:_MAX_VIOLATIONS_SHOWN]:
            print(f"         {violation}")
        if len(violations) > _MAX_VIOLATIONS_SHOWN:
            print(f"         and {len(violations) - _MAX_VIOLATIONS_SHOWN} more")
