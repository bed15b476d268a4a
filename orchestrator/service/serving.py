"""`warpwatch serve`, from its first token to its last thread."""

import fcntl
import os
import secrets
import socket
import threading
from contextlib import suppress
from datetime import UTC, datetime

import uvicorn
from sqlalchemy import Engine

from warpwatch import home
from warpwatch.errors import Conflict, NoVerdict
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.api.app import make_app
from warpwatch_orchestrator.dispatch.connecting import cluster_address
from warpwatch_orchestrator.jobs.interrupts import Interrupts
from warpwatch_orchestrator.notify.courier import Courier
from warpwatch_orchestrator.notify.targets import read_targets
from warpwatch_orchestrator.service.housekeeping import Housekeeper
from warpwatch_orchestrator.service.supervisor import supervise
from warpwatch_orchestrator.service.watching import keep_watch
from warpwatch_orchestrator.settings import Settings
from warpwatch_orchestrator.store import tokens
from warpwatch_orchestrator.store.database import open_database, shown_url
from warpwatch_workers.nodes import Address

_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_GRACE_SECONDS = 5


def serve(settings: Settings, host: str, port: int) -> None:
    cluster_address(settings)  # Refuses a bad one now, and not in the dispatcher's log.
    targets = read_targets(settings.notify)
    logs.begin("server")
    with _listening(host, port) as listener, open_database(settings.database_url) as database:
        _leave_a_token(database)
        url = f"http://{Address(_EVERYWHERE.get(host, host), listener.getsockname()[1])}"
        sign = _Sign(url)
        sign.put_up()
        stopped, stop = Interrupts(), threading.Event()
        stopped.listen()
        config = uvicorn.Config(
            make_app(database, settings.max_jobs),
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
            threading.Thread(target=supervise, args=(stop,)),
            threading.Thread(target=housekeeper.run, args=(stop,)),
            threading.Thread(target=keep_watch, args=(database, targets, stop)),
            threading.Thread(target=Courier(database, targets).run, args=(stop,)),
        ]
        for thread in threads:
            thread.start()
        logs.info("serving", url=url, database=shown_url(settings.database_url))
        while not stopped() and all(thread.is_alive() for thread in threads):
            threads[0].join(0.1)
            sign.put_up()
        logs.info("stopping")
        stop.set()
        server.should_exit = True
        for thread in threads:
            thread.join()
        if not stopped():
            raise NoVerdict("a part of the server failed; the log says which.")
        logs.info("stopped")


class _Sign:
    """Tells local commands where the server is. Of several on one folder, one at a time does."""

    def __init__(self, url: str) -> None:
        self._url, self._is_up = url, False
        self._lock = os.open(
            home.state_folder() / f"{home.URL_FILE}.lock", os.O_CREAT | os.O_RDWR, 0o600
        )

    def put_up(self) -> None:
        if not self._is_up:
            with suppress(BlockingIOError):
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                home.keep(home.URL_FILE, self._url)
                self._is_up = True


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        listener = socket.create_server((host, port), family=family)
    except (OSError, UnicodeError) as error:
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
        raise NoVerdict(
            f"cannot listen on {Address(host, port)}: {cause}. Choose another --host or --port."
        ) from None
    # Connections inherit it. Without it, each answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _leave_a_token(database: Engine) -> None:
    """Unless the state folder has one that this database knows. A revoked one stays revoked."""
    if (kept := home.read_kept(home.TOKEN_FILE)) and tokens.find_token(database, kept):
        return
    try:
        secret = tokens.create_token(database, "local", "admin")
    except Conflict:
        secret = tokens.create_token(database, f"local-{secrets.token_hex(3)}", "admin")
    logs.info("admin token written", file=home.keep(home.TOKEN_FILE, secret))
