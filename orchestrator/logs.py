"""The service's log: one event a line, as JSON unless a terminal is reading."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import TextIO

_LOGGER = logging.getLogger("warpwatch")
_LOGGER.addHandler(logging.NullHandler())  # `warpwatch run` has its progress bar instead.


def info(event: str, **fields: object) -> None:
    _LOGGER.info(event, extra={"fields": fields})


def warning(event: str, **fields: object) -> None:
    _LOGGER.warning(event, extra={"fields": fields})


def exception(event: str, **fields: object) -> None:
    _LOGGER.exception(event, extra={"fields": fields})


def begin(process: str, stream: TextIO | None = None) -> None:
    """On standard error, by default."""
    handler = logging.StreamHandler(stream := stream or sys.stderr)
    handler.setFormatter(_Lines(process, as_json=not stream.isatty()))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _LOGGER.setLevel(logging.INFO)


class _Lines(logging.Formatter):
    def __init__(self, process: str, *, as_json: bool) -> None:
        super().__init__()
        self._process, self._as_json = process, as_json

    def format(self, record: logging.LogRecord) -> str:
        moment, event = datetime.fromtimestamp(record.created, UTC), record.getMessage()
        fields = {k: v for k, v in getattr(record, "fields", {}).items() if v is not None}
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            time, level = moment.isoformat(timespec="milliseconds"), record.levelname.lower()
            line = {"time": time, "level": level, "process": self._process, "event": event}
            return json.dumps(line | fields | ({"traceback": trace} if trace else {}), default=str)
        shown = (f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())
        text = " ".join(
            [f"{moment.astimezone():%H:%M:%S}", f"{record.levelname.lower():7}", event, *shown]
        )
        return f"{text}\n{trace}" if trace else text
