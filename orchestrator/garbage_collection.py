"""Makes Python's garbage collector run less often in the orchestrator's processes."""

import atexit
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Loading libraries, reading a file of results and writing a large answer all make many small
# objects. At Python's default threshold (700 to 2,000), the collector takes a third of that time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_less_often() -> None:
    """Raises the collector's threshold for this process, and skips the collection at exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


@contextmanager
def never_collecting() -> Iterator[None]:
    """For a command's start: the objects that exist when the block ends are never searched."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def collect_between_batches() -> Iterator[Callable[[], int]]:
    """Turns automatic collection off. Call the yielded function after freeing each batch.

    A comparison, or a batch of an import, has many objects and no cycles, so searching it would
    only waste time.
    """
    gc.disable()
    try:
        yield lambda: gc.collect(0)
    finally:
        gc.enable()
