"""Standing between a library and one of its methods, for the length of a block."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def after_each(owner: Any, method: str, note: Callable[[Any, Any], None]) -> Iterator[None]:
    """Calls `note(instance, returned)` after each call of the method."""
    original = getattr(owner, method)

    def noting(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        returned = original(instance, *args, **kwargs)
        note(instance, returned)
        return returned

    setattr(owner, method, noting)
    try:
        yield
    finally:
        setattr(owner, method, original)
