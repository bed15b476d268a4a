"""The Fleet page: the workers, what they are doing, and which builds run on their GPUs."""

from collections import Counter

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.alert import NEEDS_ATTENTION
from warpwatch.model.api.worker import StoredWorker
from warpwatch.model.json_values import Json
from warpwatch.model.units import show_count
from warpwatch_dashboard.components import badges, pickers
from warpwatch_dashboard.components.alert_rows import alert_rows, latest_alerts
from warpwatch_dashboard.components.builds import compatibility_table
from warpwatch_dashboard.components.tables import Column, table
from warpwatch_dashboard.markup import dotted, heading, link, show, tag, title
from warpwatch_dashboard.session import actions, url
from warpwatch_dashboard.session.live import live_records
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import first_line, listed, quantity, status_name

_ALERTS_SHOWN = 20
_OUT_OF_SERVICE = ("drained", "draining", "set_aside")
_COLUMNS: list[Column[StoredWorker]] = [
    Column("Device", lambda w: [w.device or "not known yet", tag("div.small.faint", w.id)], "long"),
    Column("Node", lambda worker: worker.node),
    Column("Health", lambda worker: badges.state(worker.status)),
    Column("Task", lambda w: dotted(badges.job_link(w.job), w.doing, first_line(w.reason)), "long"),
    Column("Since", lambda worker: badges.ago(worker.changed_at)),
    Column("Capability", lambda worker: _fact(worker, "compute_capability"), "number"),
    Column("Memory", lambda worker: quantity(_fact(worker, "gpu_memory"), "B"), "number"),
    Column("Driver", lambda worker: _fact(worker, "driver")),
]


def page() -> None:
    title("Fleet")
    workers = _fetch_workers()
    live_records(workers, _fetch_workers, _worker_table, seconds=2, page_depends_on=_in_service)
    if workers:
        _drain_controls(workers)
    if alerts := latest_alerts(_ALERTS_SHOWN + 1, kind="machine", state=NEEDS_ATTENTION):
        rest = [f"The latest {_ALERTS_SHOWN}. ", link("All of them", "alert", kind="machine")]
        heading("Slow machines", rest if len(alerts) > _ALERTS_SHOWN else None)
        show(alert_rows(alerts[:_ALERTS_SHOWN]))
    compatibility_table(api().builds(), workers)


def _fetch_workers() -> list[StoredWorker]:
    return sorted(api().workers(), key=lambda worker: (worker.node, worker.id))


def _in_service(workers: list[StoredWorker]) -> dict[str, bool]:
    return {worker.id: worker.status not in _OUT_OF_SERVICE for worker in workers}


def _worker_table(workers: list[StoredWorker]) -> None:
    if not workers:
        command = tag("code", "warpwatch worker --head ADDRESS")
        show("No worker has joined yet. A server starts its own, and ", command, " adds others.")
        return
    counts = Counter(status_name(worker.status) for worker in workers)
    states = listed([f"{count} {name}" for name, count in counts.most_common()])
    show(tag("p.lead", f"{show_count(len(workers), 'worker')}: {states}."))
    table("workers", _COLUMNS, workers)


def _fact(worker: StoredWorker, name: str) -> Json:
    return (worker.environment or {}).get(name)


def _drain_controls(workers: list[StoredWorker]) -> None:
    in_service = _in_service(workers)
    with pickers.controls():
        name = url.select("Worker", "worker", list(in_service), width=400, show_single=True)
        is_out = not in_service[name]

        def drain_or_undrain(client: TypedClient) -> str:
            if is_out:
                client.undrain(name)
                return f"{name} takes work again."
            client.drain(name)
            return f"{name} takes no more work."

        actions.button("Return to service" if is_out else "Drain", "admin", drain_or_undrain)
