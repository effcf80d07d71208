"""Mapping another process's segment."""

import ctypes
import errno
import gc
import math
import mmap
import weakref
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._library import (
    ATTACH_FAILED,
    PERMIT_MODE,
    READ_ONLY,
    READ_WRITE,
    Address,
    encode_name,
    failure,
    library,
    never_appeared,
    require_range,
    slices,
)
from ._lifetime import Handle, View
from ._listing import segments

_GONE = "the segment has been removed"


class Attachment:
    """Part of a segment, mapped until close(), or until neither it nor an array of it exists."""

    def __init__(self, segment: int, offset: int, size: int, writable: bool) -> None:
        self.id = segment
        self.size = size
        self.writable = writable
        self._views: weakref.WeakSet[View] = weakref.WeakSet()
        action = f"attach segment {segment}"
        access = library().xpmem_get(
            segment, READ_WRITE if writable else READ_ONLY, PERMIT_MODE, None
        )
        if access < 0:
            raise failure(
                action,
                {errno.ENOENT: _GONE, errno.EACCES: "its mode forbids that access"},
            )
        self._access = Handle("attachment", access, library().xpmem_release)
        self._address = (
            library().xpmem_attach(Address(access, offset), size, None) if size else 0
        )
        if self._address == ATTACH_FAILED:
            error = failure(action, {errno.ENOENT: _GONE})
            self._access.close()
            raise error

    def array(
        self,
        dtype: DTypeLike = np.uint8,
        shape: int | Sequence[int] | None = None,
        *,
        offset: int = 0,
    ) -> NDArray[Any]:
        """View the memory from `offset` bytes on. Without a shape, take as many elements as fit."""
        self._access.check()
        element = np.dtype(dtype)
        if element.hasobject or not element.itemsize:
            raise ValueError(f"shared memory cannot hold elements of type {element}")
        if not self.size:
            raise ValueError("this attachment has no memory")
        require_range("offset", offset, 0, self.size - 1)
        room = self.size - offset
        if shape is None:
            shape = room // element.itemsize
        size = (
            math.prod(shape if isinstance(shape, Sequence) else [shape])
            * element.itemsize
        )
        if not 0 <= size <= room:
            raise ValueError(
                f"an array of shape {shape} and type {element} does not fit in {room} bytes"
            )
        view = View(self._access, self._address + offset, size, self.writable)
        self._views.add(view)
        return view.array(element).reshape(shape)

    def signal(self) -> None:
        """Send the exporter a signal, which its wait() takes."""
        if library().xpmem_signal(self._access.value):
            raise failure(
                f"signal segment {self.id}",
                {errno.ENOENT: _GONE, errno.EINVAL: "it takes no signals"},
            )

    def close(self) -> None:
        """Detach, or raise BufferError if an array still views the memory."""
        if self._views:
            gc.collect()
        if self._views:
            raise BufferError(
                "arrays still view this attachment; delete them first, or keep copies instead"
            )
        self._access.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failed: type[BaseException] | None, *_: object) -> None:
        # A BufferError would hide the exception, whose traceback may be what keeps the arrays.
        if not (failed and self._views):
            self.close()


def _wait_for(name: str, timeout: float | None) -> tuple[int, int]:
    encoded, size = encode_name(name), ctypes.c_size_t()
    for milliseconds in slices(timeout):
        segment = library().xemem_wait_segid(encoded, milliseconds, size)
        if segment > 0:
            return segment, size.value
        if ctypes.get_errno() not in (errno.ENOENT, errno.EINTR):
            raise failure(f"look up {name!r}")
    raise never_appeared(name, timeout)


def _size_of(segment: int) -> int:
    for listed in segments():
        if listed.id == segment:
            return listed.size
    raise FileNotFoundError(
        errno.ENOENT, f"this container's group has no segment {segment}"
    )


def attach(
    segment: str | int,
    *,
    writable: bool = False,
    timeout: float | None = None,
    offset: int = 0,
    size: int | None = None,
) -> Attachment:
    """Map a segment, given its id or its name. A name is waited for."""
    if offset % mmap.PAGESIZE:
        raise ValueError(f"offset must be a multiple of {mmap.PAGESIZE}, not {offset}")
    if isinstance(segment, str):
        segment, whole = _wait_for(segment, timeout)
    else:
        whole = _size_of(segment)
    require_range("offset", offset, 0, max(whole - 1, 0))
    if size is None:
        size = whole - offset
    require_range("size", size, 0, whole - offset)
    return Attachment(segment, offset, size, writable)
