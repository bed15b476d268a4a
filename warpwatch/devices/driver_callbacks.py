"""ctypes bindings for CUPTI's callback API, which reports each call of the CUDA driver."""

import ctypes
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_uint32, c_void_p

from . import cupti

DRIVER_API, RESOURCE = 1, 3  # Values of `CUpti_CallbackDomain`.
_ON_EXIT = 1  # CUPTI_API_EXIT
_SUCCESS = 0  # CUDA_SUCCESS


class DriverCallData(ctypes.Structure):
    """The first fields of `CUpti_CallbackData`. `symbol` is valid only for a kernel launch."""

    _fields_ = (
        ("site", c_int),
        ("function", c_char_p),
        ("params", c_void_p),
        ("returned", POINTER(c_int)),
        ("symbol", c_char_p),
    )

    @property
    def has_returned(self) -> bool:
        return bool(self.site == _ON_EXIT)

    @property
    def has_succeeded(self) -> bool:
        return self.has_returned and self.returned[0] == _SUCCESS


def read_struct(layout: struct.Struct, address: int) -> tuple[int, ...]:
    return layout.unpack(ctypes.string_at(address, layout.size))


_Callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_uint32, c_void_p)


@contextmanager
def subscription(
    listener: Callable[[int, int, int], None], callbacks: Mapping[int, Sequence[int] | None]
) -> Iterator[bool]:
    """Calls `listener(domain, callback_id, address_of_data)` on the thread that caused an event.

    `callbacks` has the wanted ids in each domain, or None for all. It yields False if CUPTI is not
    attached, or if another tool holds its only subscription.
    """
    subscriber, callback = c_void_p(), _Callback(lambda _, *event: listener(*event))
    library = cupti.library() if cupti.is_attached() else None
    if library is None or library.cuptiSubscribe(byref(subscriber), callback, None):
        yield False
        return
    try:
        for domain, ids in callbacks.items():
            if ids is None:
                library.cuptiEnableDomain(1, subscriber, domain)
            for callback_id in ids or ():
                library.cuptiEnableCallback(1, subscriber, domain, callback_id)
        yield True
    finally:
        library.cuptiUnsubscribe(subscriber)


@contextmanager
def on_driver_calls(listener: Callable[[DriverCallData], None]) -> Iterator[None]:
    """Calls `listener` as each driver call of the block returns, if there can be a subscription."""

    def forward(domain: int, callback_id: int, address: int) -> None:
        if (data := DriverCallData.from_address(address)).has_returned:
            listener(data)

    with subscription(forward, {DRIVER_API: None}):
        yield
