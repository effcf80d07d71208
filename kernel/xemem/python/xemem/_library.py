"""libxpmem.so.0 as ctypes sees it, and how its failures become exceptions."""

import ctypes
import errno
import functools
import math
import os
import time
from collections.abc import Iterator, Mapping
from ctypes import (
    POINTER,
    c_char,
    c_char_p,
    c_int,
    c_int64,
    c_long,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

READ_ONLY = 1
READ_WRITE = 2
PERMIT_MODE = 1
MEMORY = 1
SIGNAL = 2
NAME_SIZE = 64
MAX_DIMENSIONS = 8
MAX_READERS = 16
ATTACH_FAILED = c_void_p(-1).value

# Python runs signal handlers only between calls, so no call waits longer than this.
_SLICE_SECONDS = 0.1
_HOW_TO_GET_IT = "add 'skerry.io/xemem: 1' to the container's limits"


class Address(ctypes.Structure):
    _fields_ = (("apid", c_int64), ("offset", c_int64))


class SegmentEntry(ctypes.Structure):
    _fields_ = (
        ("segid", c_int64),
        ("size", c_size_t),
        ("flags", c_int),
        ("mode", c_int),
        ("uid", c_uint32),
        ("gid", c_uint32),
        ("name", c_char * NAME_SIZE),
    )


class Layout(ctypes.Structure):
    _fields_ = (
        ("format", c_char * 8),
        ("readers", c_uint32),
        ("dimensions", c_uint32),
        ("shape", c_uint64 * MAX_DIMENSIONS),
    )


class Frame(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("size", c_size_t),
        ("number", c_uint64),
        ("tag", c_uint64),
    )


# Each function's result, then its arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "xpmem_remove": (c_int, c_int64),
    "xpmem_get": (c_int64, c_int64, c_int, c_int, c_void_p),
    "xpmem_release": (c_int, c_int64),
    "xpmem_attach": (c_void_p, Address, c_size_t, c_void_p),
    "xpmem_signal": (c_int, c_int64),
    "xpmem_ack": (c_int, c_int),
    "xemem_make_ext": (
        c_int64,
        c_void_p,
        c_size_t,
        c_char_p,
        c_int,
        c_int,
        c_int64,
        POINTER(c_int),
    ),
    "xemem_wait_segid": (c_int64, c_char_p, c_long, POINTER(c_size_t)),
    "xemem_list": (c_int, POINTER(SegmentEntry), c_int),
    "xemem_frames_create": (c_void_p, c_char_p, POINTER(Layout)),
    "xemem_frames_begin": (c_void_p, c_void_p),
    "xemem_frames_publish": (c_int64, c_void_p, c_uint64),
    "xemem_frames_finish": (c_int, c_void_p, c_long),
    "xemem_frames_open": (c_void_p, c_char_p, c_int, c_long),
    "xemem_frames_describe": (POINTER(Layout), c_void_p),
    "xemem_frames_next": (c_int, c_void_p, c_long, POINTER(Frame)),
    "xemem_frames_release": (c_int, c_void_p, POINTER(Frame)),
    "xemem_frames_leave": (c_int, c_void_p),
    "xemem_frames_close": (None, c_void_p),
}


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL("libxpmem.so.0", use_errno=True)
    except OSError as error:
        raise OSError(f"{error}; {_HOW_TO_GET_IT}") from None
    for name, (result, *arguments) in _SIGNATURES.items():
        if not hasattr(loaded, name):
            raise OSError(
                f"libxpmem.so.0 lacks {name}; take the stock library off the search path, so that Skerry's is found"
            )
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def failure(action: str, reasons: Mapping[int, str] | None = None) -> OSError:
    """Describe why the last call failed. `reasons` explains the error numbers that it expects."""
    number = ctypes.get_errno()
    known = {
        errno.ENODEV: f"there is no /dev/xpmem; {_HOW_TO_GET_IT}",
        **(reasons or {}),
    }
    return OSError(number, f"cannot {action}: {known.get(number, os.strerror(number))}")


def encode_name(name: str) -> bytes:
    encoded = os.fsencode(name)
    if not 0 < len(encoded) < NAME_SIZE or 0 in encoded:
        raise ValueError(
            f"a name has 1 to {NAME_SIZE - 1} bytes, none of them zero, unlike {name!r}"
        )
    return encoded


def require_range(what: str, value: int, lowest: int, highest: int) -> None:
    """ctypes would silently cut a number down to its C type."""
    if not lowest <= value <= highest:
        raise ValueError(f"{what} must be from {lowest} to {highest}, not {value}")


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"a timeout is 0 or more seconds, or None, not {timeout}")


def slices(timeout: float | None) -> Iterator[int]:
    """Cut a timeout into short waits, in milliseconds. There is at least one."""
    check_timeout(timeout)
    left = math.inf if timeout is None else timeout
    deadline = time.monotonic() + left
    while True:
        yield math.ceil(min(left, _SLICE_SECONDS) * 1000)
        left = deadline - time.monotonic()
        if left <= 0:
            return


def never_appeared(name: str, timeout: float | None) -> TimeoutError:
    return TimeoutError(
        f"no segment named {name!r} appeared within {timeout} s; its exporter must be in this pod, "
        "or have the same namespace and skerry.io/xemem-group label"
    )
