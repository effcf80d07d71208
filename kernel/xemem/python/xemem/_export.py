"""Offering memory to the group."""

import ctypes
import errno
import math
import mmap
import os
import select
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._library import (
    MEMORY,
    SIGNAL,
    encode_name,
    failure,
    library,
    require_range,
    slices,
)
from ._lifetime import Handle

if TYPE_CHECKING:
    from typing_extensions import Buffer


def allocate(shape: int | Sequence[int], dtype: DTypeLike = float) -> NDArray[Any]:
    """Make an array of zeros on pages of its own, which export() accepts whatever its size."""
    element = np.dtype(dtype)
    size = (
        math.prod(shape if isinstance(shape, Sequence) else [shape]) * element.itemsize
    )
    if size <= 0:
        raise ValueError(
            f"an array of shape {shape} and type {element} has no memory to share"
        )
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    return np.frombuffer(pages, element).reshape(shape)


def _fills_its_mapping(memory: memoryview) -> bool:
    owner: object = memory
    while isinstance(owner, memoryview | np.ndarray):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return isinstance(owner, mmap.mmap) and len(owner) == memory.nbytes


def _pages_of(memory: memoryview) -> tuple[int, int]:
    """Return the address and size of the buffer's pages, which must hold nothing else."""
    if not memory.c_contiguous or not memory.nbytes:
        raise ValueError("only a contiguous buffer that is not empty can be exported")
    address = np.frombuffer(memory, np.uint8).ctypes.data
    slack = -memory.nbytes % mmap.PAGESIZE
    if address % mmap.PAGESIZE or (slack and not _fills_its_mapping(memory)):
        raise ValueError(
            "the buffer shares pages with other data, which an export would reveal; make it with xemem.allocate()"
        )
    return address, memory.nbytes + slack


class Export:
    """A segment, which lasts until close() or until nothing refers to this object."""

    def __init__(
        self, memory: memoryview | None, name: str | None, mode: int, signals: bool
    ) -> None:
        require_range("mode", mode, 0, 0o777)
        if memory is None and not signals:
            raise ValueError(
                "there is nothing to export; pass a buffer, or signals=True"
            )
        encoded = None if name is None else encode_name(name)
        address, size = (0, 0) if memory is None else _pages_of(memory)
        flags = (MEMORY if size else 0) | (SIGNAL if signals else 0)
        events = ctypes.c_int()
        self.id: int = library().xemem_make_ext(
            address, size, encoded, mode, flags, 0, events
        )
        if self.id < 0:
            raise failure(
                f"export {name or 'a segment'!r}",
                {errno.EEXIST: "the group has a segment of that name"},
            )
        self.name = name
        remove = library().xpmem_remove

        # The handle keeps the buffer, so that its pages are not reused while they are exported.
        def withdraw(segment: int) -> None:
            remove(segment)
            if memory is not None:
                memory.release()

        self._segment = Handle("export", self.id, withdraw)
        self._events = Handle("export", events.value, os.close) if signals else None

    def fileno(self) -> int:
        """Return a descriptor that polls readable while signals wait."""
        if self._events is None:
            raise ValueError(
                "this segment takes no signals; export it with signals=True"
            )
        return self._events.value

    def wait(self, timeout: float | None = None) -> bool:
        """Take one signal, or return False if none comes in time."""
        poller = select.poll()
        poller.register(self.fileno(), select.POLLIN)
        for milliseconds in slices(timeout):
            poller.poll(milliseconds)
            if library().xpmem_ack(self.fileno()) == 0:
                return True
            if ctypes.get_errno() != errno.EAGAIN:
                raise failure("take a signal")
        return False

    def close(self) -> None:
        """Remove the segment. Importers that touch it afterwards get SIGBUS."""
        self._segment.close()
        if self._events is not None:
            self._events.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def export(
    buffer: "Buffer | NDArray[Any] | None",
    name: str | None = None,
    *,
    mode: int = 0o666,
    signals: bool = False,
) -> Export:
    """Share a buffer's pages with the group. Without a buffer, the segment only takes signals."""
    if isinstance(buffer, np.ndarray):
        if buffer.dtype.hasobject:
            raise ValueError(
                "an array of Python objects means nothing to another process"
            )
        return Export(buffer.data, name, mode, signals)
    return Export(None if buffer is None else memoryview(buffer), name, mode, signals)
