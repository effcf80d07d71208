"""What ties the library's resources to Python's objects."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Handle:
    """An id or a pointer, which is freed by close() or with the last reference to it.

    To a forked child it is closed, because the child has none of its parent's segments and
    attachments.
    """

    def __init__(self, what: str, value: int, free: Callable[[int], object]) -> None:
        self._what = what
        self._value = value
        self._free = free
        # A module's globals may be gone when the interpreter's last objects are freed.
        self._getpid = os.getpid
        self._process: int | None = os.getpid()

    @property
    def is_open(self) -> bool:
        return self._process == self._getpid()

    def check(self) -> None:
        if not self.is_open:
            raise ValueError(
                f"the {self._what} is closed, or belongs to the process that forked this one"
            )

    @property
    def value(self) -> int:
        self.check()
        return self._value

    def take(self) -> int:
        """Close the handle, and leave the freeing to the caller."""
        value, self._process = self.value, None
        return value

    def close(self) -> None:
        if self.is_open:
            self._free(self.take())

    def __del__(self) -> None:
        self.close()


class View:
    """The base of an array over a handle's memory, and of every array made from that one.

    It keeps the handle open, and a weak reference to it tells whether any such array exists.
    """

    def __init__(self, handle: Handle, address: int, size: int, writable: bool) -> None:
        self._handle = handle
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, not writable),
        }

    def array(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.asarray(self).view(dtype)
