"""A host-wide lock on one device, so that two jobs never measure on it at once."""

import fcntl
import os
from collections.abc import Iterable
from pathlib import Path

# Not $TMPDIR, which differs between the users who share a device.
_FOLDER = Path("/tmp")


class DeviceLock:
    """An exclusive `flock` on a file in /tmp. The kernel releases it when its holder dies."""

    def __init__(self, device_id: str) -> None:
        self._path = _FOLDER / f"warpwatch-{device_id}.lock"
        self._descriptor: int | None = None

    def try_acquire(self) -> bool:
        """Returns True if this object holds the lock. It never blocks."""
        if self._descriptor is None:
            descriptor = self._open()
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                return False
            self._descriptor = descriptor
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self) -> int:
        """Opens the file read-only, which works whichever user created it.

        `filelock` is not used here because it needs write access to the file.
        """
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            descriptor = os.open(self._path, flags | os.O_CREAT | os.O_EXCL)
        except FileExistsError:
            return os.open(self._path, flags)
        os.fchmod(descriptor, 0o444)
        return descriptor


class DeviceLocks:
    """The locks of several devices. It holds all or none, so two holders cannot deadlock."""

    def __init__(self, device_ids: Iterable[str]) -> None:
        self._locks = [DeviceLock(device_id) for device_id in sorted(device_ids)]

    def try_acquire(self) -> bool:
        if all(lock.try_acquire() for lock in self._locks):
            return True
        self.release()
        return False

    def release(self) -> None:
        for lock in self._locks:
            lock.release()
