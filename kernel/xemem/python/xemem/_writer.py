"""Writing a stream of frames."""

import errno
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._library import (
    MAX_DIMENSIONS,
    MAX_READERS,
    Layout,
    check_timeout,
    encode_name,
    failure,
    library,
    require_range,
)
from ._lifetime import Handle, View

_LONGEST_LINGER_SECONDS = 1e9


class Publisher:
    """A stream, which lasts until close() or until nothing refers to this object."""

    def __init__(
        self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], readers: int
    ) -> None:
        require_range("readers", readers, 1, MAX_READERS)
        require_range("the number of dimensions", len(shape), 1, MAX_DIMENSIONS)
        for length in shape:
            require_range("a dimension", length, 1, 2**48)
        if dtype.kind not in "biufc" or not dtype.isnative:
            raise ValueError(
                f"frames hold numbers in this machine's byte order, not {dtype}"
            )
        self.name = name
        self.shape = shape
        self.dtype = dtype
        layout = Layout(dtype.str[1:].encode(), readers, len(shape), shape)
        writer = library().xemem_frames_create(encode_name(name), layout)
        if not writer:
            reasons = {
                errno.EEXIST: "the group has a segment of that name",
                errno.EINVAL: f"frames cannot have shape {shape} and type {dtype}",
            }
            raise failure(f"publish {name!r}", reasons)
        finish = library().xemem_frames_finish
        self._writer = Handle("stream", writer, lambda writer: finish(writer, 0))

    def write(self, frame: ArrayLike, tag: int = 0) -> int:
        """Copy a frame into the stream, and return its number. This never waits for a reader."""
        source = np.asarray(frame)
        if source.shape != self.shape:
            raise ValueError(
                f"frames of {self.name!r} have shape {self.shape}, not {source.shape}"
            )
        require_range("tag", tag, 0, 2**64 - 1)
        address = library().xemem_frames_begin(self._writer.value)
        slot = View(
            self._writer, address, source.size * self.dtype.itemsize, writable=True
        )
        np.copyto(slot.array(self.dtype).reshape(self.shape), source)
        return int(library().xemem_frames_publish(self._writer.value, tag))

    def close(self, timeout: float | None = 5) -> bool:
        """End the stream, and wait for its readers to leave. Return whether they all did."""
        check_timeout(timeout)
        if not self._writer.is_open:
            return True
        seconds = (
            _LONGEST_LINGER_SECONDS
            if timeout is None
            else min(timeout, _LONGEST_LINGER_SECONDS)
        )
        return not library().xemem_frames_finish(
            self._writer.take(), math.ceil(seconds * 1000)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def publish(
    name: str, shape: int | Sequence[int], dtype: DTypeLike = float, *, readers: int = 1
) -> Publisher:
    """Start a stream of frames, with a seat for each of its readers."""
    lengths = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    return Publisher(name, lengths, np.dtype(dtype), readers)
