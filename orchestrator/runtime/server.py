"""Runs `warpwatch serve`.

The API, the periodic tasks and the sender of notifications are threads of this process. The
dispatcher and the dashboard are supervised child processes. If any thread dies, the server stops.
"""

import os
import sys
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

import uvicorn
from filelock import FileLock, Timeout

from warpwatch.client import state_folder
from warpwatch.model.errors import NoVerdict
from warpwatch_dashboard import launch_settings
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.api.app import make_app
from warpwatch_orchestrator.dispatch.ray_connection import cluster_address
from warpwatch_orchestrator.notify.destinations import parse_destinations
from warpwatch_orchestrator.notify.outbox_sender import OutboxSender
from warpwatch_orchestrator.settings import Settings
from warpwatch_orchestrator.store.maintenance.old_secrets import encrypt_old_secrets
from warpwatch_orchestrator.store.sql.database import open_database, shown_url

from .dashboard_supervisor import NOT_INSTALLED, Dashboard, listen_beside
from .housekeeper import Housekeeper, check_alerts
from .interrupts import Interrupts
from .local_tokens import dashboard_token, ensure_admin_token
from .pruner import prune_every_day
from .sockets import listen, local_url
from .supervisor import Child, supervise

_GRACE_SECONDS = 5
_DISPATCHER = (sys.executable, "-P", "-m", "warpwatch_orchestrator.runtime.dispatcher_main")


def serve(
    settings: Settings, host: str, port: int, dashboard_port: int | None, *, with_dashboard: bool
) -> None:
    cluster_address(settings)  # Reports a bad address now, not later in the dispatcher's log.
    logs.begin("server")
    with ExitStack() as stack:
        listener, dashboard = stack.enter_context(listen(host, port)), None
        if with_dashboard and launch_settings.is_installed():
            dashboard_listener = stack.enter_context(listen_beside(host, port, dashboard_port))
            dashboard = Dashboard(settings, host, dashboard_listener)
        elif with_dashboard:
            logs.warning("no dashboard", reason=NOT_INSTALLED)
        dashboard_url = dashboard.public_url if dashboard else settings.dashboard_url
        # Notifications link to it, whether this process or the dispatcher queues them.
        os.environ["WARPWATCH_DASHBOARD_URL"] = dashboard_url or ""
        destinations = parse_destinations(settings.notify)
        database = stack.enter_context(open_database(settings.database_url))
        ensure_admin_token(database)
        encrypt_old_secrets(database)
        url = local_url(host, listener.getsockname()[1])
        children, dashboard_fields = [Child("dispatcher", _DISPATCHER, dict(os.environ))], {}
        if dashboard:
            token = None if dashboard.needs_login else dashboard_token(database)
            children.append(dashboard.child(url, token, no_proxy="*"))  # The API is on this host.
            dashboard_fields = {"dashboard": dashboard.url, "login": token is None}
        url_lock = FileLock(
            state_folder.state_folder() / f"{state_folder.URL_FILE}.lock", mode=0o600
        )
        _publish_url(url, url_lock)
        stopped, stop = Interrupts().listen(), threading.Event()
        config = uvicorn.Config(
            make_app(database, settings.max_jobs, destinations),
            log_config=None,
            access_log=False,
            lifespan="off",
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server = uvicorn.Server(config)
        housekeeper = Housekeeper(database, settings.max_jobs, datetime.now(UTC))
        threads = [
            threading.Thread(target=server.run, args=([listener],)),
            *(threading.Thread(target=supervise, args=(child, stop)) for child in children),
            threading.Thread(target=housekeeper.run, args=(stop,)),
            threading.Thread(
                target=check_alerts, args=(database, destinations, settings.max_jobs, stop)
            ),
            threading.Thread(target=OutboxSender(database, destinations).run, args=(stop,)),
        ]
        if age := settings.prune_older_than:
            threads.append(threading.Thread(target=prune_every_day, args=(database, age, stop)))
        for thread in threads:
            thread.start()
        logs.info("serving", url=url, **dashboard_fields, database=shown_url(settings.database_url))
        while not stopped() and all(thread.is_alive() for thread in threads):
            threads[0].join(0.1)
            _publish_url(url, url_lock)
        logs.info("stopping")
        stop.set()
        server.should_exit = True
        for thread in threads:
            thread.join()
        if not stopped():
            raise NoVerdict("a part of the server failed; the log says which.")
        logs.info("stopped")


def _publish_url(url: str, lock: FileLock) -> None:
    """Writes the URL for local commands, unless another server on this state folder has done so.

    The server keeps the lock while it runs. When it stops, another server takes over.
    """
    if not lock.is_locked:
        with suppress(Timeout):
            lock.acquire(blocking=False)
            state_folder.write_state_file(state_folder.URL_FILE, url)
