"""Prints the lists of jobs, schedules, workers, tokens and changes, and their plain table."""

import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from rich.text import Text

from warpwatch.model.api.audit import AuditEntry
from warpwatch.model.api.job import StoredJob
from warpwatch.model.api.schedule import StoredSchedule
from warpwatch.model.api.token import Token
from warpwatch.model.api.worker import StoredWorker
from warpwatch.model.labels import commit_label

from .terminal import console, plain

_TRIALS = {"a": "compare: A", "b": "compare: B", "search": "backfill: search"}
_STYLES = {"done": "green", "idle": "green", "running": "cyan", "busy": "cyan"}
_STYLES |= dict.fromkeys(("failed", "failing", "set_aside"), "red")
_STYLES |= dict.fromkeys(("cancelled", "drained", "draining", "offline"), "yellow")


def print_jobs(jobs: Sequence[StoredJob]) -> None:
    rows = (
        [
            job.id,
            _status(job.status),
            _cell_count(job),
            job.project,
            " ".join(filter(None, [commit_label(job.commit, job.tags, 8), job.branch])),
            _origin(job),
            local_time(job.created_at),
            "excluded" if job.excluded else _first_line(job.activity or job.reason),
        ]
        for job in jobs
    )
    header = ["job", "status", "cells", "project", "commit", "from", "queued", "note"]
    print_table(header, rows, "No job matches. To submit one: warpwatch submit builtin:smoke")


def print_schedules(schedules: Sequence[StoredSchedule]) -> None:
    rows = []
    for schedule in schedules:
        upcoming = plain("paused", "yellow") if schedule.paused else next_firing(schedule)
        last_job = None
        if schedule.last_job:
            last_job = Text.assemble(
                f"{schedule.last_job} ", _status(schedule.last_job_status or "")
            )
        skipped = schedule.last_skipped_because
        note = f"last slot skipped: {skipped}" if skipped else ""
        rows.append([schedule.name, schedule.cron, upcoming, last_job, note])
    advice = "To create one: warpwatch schedule set nightly job.yaml --cron '30 2 * * *'"
    print_table(["schedule", "cron", "next", "last job", ""], rows, f"No schedule. {advice}")


def next_firing(schedule: StoredSchedule) -> str:
    """The time at which the schedule fires next, in its own time zone."""
    if not schedule.next_at:
        return "no date"
    moment = datetime.fromisoformat(schedule.next_at).astimezone(ZoneInfo(schedule.timezone))
    return f"{moment:%a %Y-%m-%d %H:%M} {schedule.timezone}"


def print_workers(workers: Sequence[StoredWorker]) -> None:
    rows = (
        [w.id, w.node, w.device, _status(w.status), w.job, _first_line(w.reason or w.doing)]
        for w in sorted(workers, key=lambda worker: (worker.node, worker.id))
    )
    if_empty = "No worker has joined yet. The server's log says whether the server has reached Ray."
    print_table(["worker", "node", "device", "status", "job", "note"], rows, if_empty)


def print_tokens(tokens: Sequence[Token]) -> None:
    rows = []
    for token in tokens:
        note = f"revoked {local_time(token.revoked_at)}" if token.revoked_at else None
        rows.append(
            [token.name, token.role, token.describe_projects(), local_time(token.created_at), note]
        )
    if_empty = "No token. To create one: warpwatch token create NAME --role ROLE"
    print_table(["token", "role", "projects", "created", ""], rows, if_empty)


def print_audit_log(entries: Sequence[AuditEntry]) -> None:
    rows = ([local_time(e.at), e.by, e.project, " ".join(e.summary.split())] for e in entries)
    print_table(["when", "who", "project", "what"], rows, "No change matches.")


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str = ""
) -> None:
    """Prints aligned columns, or `if_empty` when there are no rows. None prints as a blank.

    The last column is a remark. A remark that does not fit is wrapped below its row, not cut.
    """
    out = console()
    table = [[_as_text(cell) for cell in row] for row in rows]
    if not table:
        out.print(if_empty, soft_wrap=True)
        return
    table.insert(0, [plain(title, "dim") for title in header])
    widths = [max(cell.cell_len for cell in column) for column in zip(*table, strict=True)]
    for *cells, remark in table:
        for cell, width in zip(cells, widths, strict=False):
            cell.pad_right(width - cell.cell_len)
        lines = [Text("  ").join([*cells, remark])]
        if out.is_terminal and remark and lines[0].cell_len > out.width:
            wrapped = textwrap.wrap(
                remark.plain, out.width, initial_indent="    ", subsequent_indent="    "
            )
            lines = [Text("  ").join(cells), *(plain(text, "dim") for text in wrapped)]
        for line in lines:
            line.rstrip()
            out.print(line, soft_wrap=True)


def local_time(moment: str) -> str:
    """An ISO 8601 time as month, day, hour and minute in this machine's time zone."""
    return f"{datetime.fromisoformat(moment).astimezone():%m-%d %H:%M}"


def _as_text(cell: object) -> Text:
    return cell if isinstance(cell, Text) else plain("" if cell is None else str(cell))


def _origin(job: StoredJob) -> str:
    if job.imported:
        return f"import: {job.imported}"
    if job.trial:
        return _TRIALS.get(job.trial, job.trial)
    return f"schedule {job.schedule}" if job.schedule else job.submitted_by or "run"


def _status(status: str) -> Text:
    return plain(status.replace("_", " "), _STYLES.get(status, ""))


def _cell_count(job: StoredJob) -> str:
    failed = f", {job.cells_failed:,} failed" if job.cells_failed else ""
    return f"{job.cells_done:,}/{job.cells:,}{failed}" if job.cells else ""


def _first_line(text: str | None) -> str:
    return (text or "").partition("\n")[0]
