"""The text that names a job in a menu."""

from datetime import tzinfo
from pathlib import PurePath

from warpwatch.model.api.job import StoredJob
from warpwatch.model.units import show_count

from .labels import clock_time, first_line, short_commit

_TRIALS = {"a": "A of", "b": "B of", "bisect": "bisection of", "backfill": "backfill of"}
_TRIALS["search"] = "search in"


def job_label(job: StoredJob, zone: tzinfo) -> str:
    """Returns text such as `7 · nightly · 4f1c09a2 Fuse the bias · Tue 3 Mar, 02:30 · 90 cells`.

    What tells jobs apart best comes first, because a narrow menu cuts off the end.
    """
    cells = show_count(job.cells, "cell")
    parts = [
        str(job.id),
        "excluded" if job.excluded else None,
        job.status if job.status != "done" else None,
        _what_ran(job),
        job.branch if job.purpose != "tracked" else None,
        f"{short_commit(job.commit, job.tags)} {first_line(job.subject, 32)}".strip(),
        clock_time(job.created_at, zone),
        f"{cells}, {job.cells_failed:,} failed" if job.cells_failed else cells,
    ]
    return " · ".join(filter(None, parts))


def _what_ran(job: StoredJob) -> str:
    names = [first_line(PurePath(target).name or target, 40) for target in job.targets]
    targets = ", ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"
    return " ".join(filter(None, [_TRIALS.get(job.trial or ""), job.schedule or targets]))
