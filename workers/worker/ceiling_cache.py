"""Keeps a GPU's measured ceilings in the state folder, so that later commands can reuse them."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from warpwatch.model.json_values import Json, canonical_json

_VALID_SECONDS = 6 * 3600
# Not 0: the other process may be an idle notebook, and measuring takes about a second.
_VALID_SECONDS_IF_DISTURBED = 60
_DEPEND_ON = ("gpu_uuid", "power_limit", "driver", "torch")


class MeasuredCeilings(NamedTuple):
    rates: dict[str, float]
    is_disturbed: bool
    """True if another process was using the GPU, so the rates may be too low."""


class CeilingCache:
    """The ceilings of the GPU in one environment. They are also kept in memory."""

    def __init__(self, state_folder: Path, environment: Mapping[str, Json]) -> None:
        key = canonical_json([environment[name] for name in _DEPEND_ON])
        self._file = state_folder / "ceilings" / hashlib.sha256(key.encode()).hexdigest()[:16]
        self._ceilings: dict[str, float] = {}
        self._expires_at = 0.0
        with suppress(OSError, ValueError):
            self._expires_at, self._ceilings = json.loads(self._file.read_text())

    def get(self, measure: Callable[[], MeasuredCeilings]) -> dict[str, float]:
        """Returns the ceilings, and calls `measure` first if they have expired."""
        if 0 < self._expires_at - time.time() <= _VALID_SECONDS:
            return self._ceilings
        # Set first, so that a GPU that fails is not tried for every batch.
        self._expires_at = time.time() + _VALID_SECONDS
        rates, is_disturbed = measure()
        if is_disturbed:
            self._expires_at = time.time() + _VALID_SECONDS_IF_DISTURBED
            rates = {name: max(rate, self._ceilings.get(name, 0)) for name, rate in rates.items()}
        self._ceilings = rates
        with suppress(OSError):
            self._file.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file.parent.mkdir(exist_ok=True)
            self._file.write_text(json.dumps([self._expires_at, self._ceilings]))
        return self._ceilings
