"""The thread of a server that prunes the database on a schedule."""

import threading
from datetime import timedelta

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from warpwatch_orchestrator import logs
from warpwatch_orchestrator.app.prune_database import prune_older_than
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.sql.database import cause_of

_INTERVAL_SECONDS = 24 * 3600
_RETRY_SECONDS = 600


def prune_every_day(database: Engine, age: timedelta, stop: threading.Event) -> None:
    """Prunes at once too, so that a server which restarts every day still prunes."""
    pause = 0
    while not stop.wait(pause):
        pause = _RETRY_SECONDS
        try:
            prune_older_than(database, age, audit_log.SERVER, should_stop=stop.is_set)
            pause = _INTERVAL_SECONDS
        except DBAPIError as error:
            logs.warning("pruning failed", reason=cause_of(error))
        except Exception:
            logs.exception("pruning failed")
