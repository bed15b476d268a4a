"""The timer by which a worker notices that its dispatcher no longer asks for reports."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class SilenceTimer:
    """Calls `on_silence` from a thread once `seconds` have passed since the last pause ended."""

    def __init__(self, seconds: float, on_silence: Callable[[], None]) -> None:
        self._seconds, self._on_silence = seconds, on_silence
        self._lock = threading.Lock()
        self._deadline = 0.0
        self._is_running = False

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keeps `on_silence` from running during the block, and then restarts the timer."""
        with self._lock:
            try:
                yield
            finally:
                self._deadline = time.monotonic() + self._seconds
                if not self._is_running:
                    self._is_running = True
                    threading.Thread(target=self._wait, daemon=True).start()

    def _wait(self) -> None:
        while True:
            with self._lock:
                if (seconds_left := self._deadline - time.monotonic()) <= 0:
                    self._is_running = False
                    self._on_silence()
                    return
            time.sleep(seconds_left)
