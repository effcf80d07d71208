"""Reading a stream of frames."""

import ctypes
import errno
import gc
import weakref
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._library import (
    MAX_READERS,
    Frame,
    encode_name,
    failure,
    library,
    never_appeared,
    require_range,
    slices,
)
from ._lifetime import Handle, View


class SeatTakenError(RuntimeError):
    """Another reader has taken this one's seat, so the frames that it holds may be torn."""


def _open(name: str, seat: int, timeout: float | None) -> Handle:
    encoded = encode_name(name)
    require_range("seat", seat, 0, MAX_READERS - 1)
    for milliseconds in slices(timeout):
        reader = library().xemem_frames_open(encoded, seat, milliseconds)
        if reader:
            return Handle("stream", reader, library().xemem_frames_close)
        if ctypes.get_errno() not in (errno.ENOENT, errno.EINTR):
            reasons = {
                errno.EPROTO: "it is not a stream of frames of this version; use attach() for a plain segment",
                errno.ERANGE: f"it has no seat {seat}; have its writer allow more readers",
            }
            raise failure(f"read {name!r}", reasons)
    raise never_appeared(name, timeout)


class Frames:
    """Yields the newest whole frame, again and again, as a read-only array.

    A frame stays whole while any array views it. Two can be held at once, which is what a `for`
    loop needs: its variable still has the old frame when the new one is taken.
    """

    def __init__(self, name: str, seat: int, timeout: float | None) -> None:
        self._reader: Handle | None = _open(name, seat, timeout)
        self._seat = seat
        self._timeout = timeout
        self._held: dict[int, tuple[Frame, weakref.ref[View]]] = {}
        layout = library().xemem_frames_describe(self._reader.value).contents
        self.name = name
        self.dtype: np.dtype[Any] = np.dtype(layout.format.decode())
        self.shape: tuple[int, ...] = tuple(layout.shape[: layout.dimensions])
        # These two describe the frame that was yielded last.
        self.number = 0
        self.tag = 0
        # The stream ended because its writer was gone, and the frames with it.
        self.writer_lost = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> NDArray[Any]:
        if self._reader is None:
            raise StopIteration
        frame = Frame()
        error = self._take(self._reader, frame)
        if error == errno.EBUSY:
            gc.collect()
            error = self._take(self._reader, frame)
        if error == errno.EPIPE:
            self.close()
            raise StopIteration
        if error:
            self._fail(error)
            raise StopIteration
        view = View(self._reader, frame.data, frame.size, writable=False)
        self.number, self.tag = frame.number, frame.tag
        self._held[frame.number] = (frame, weakref.ref(view))
        return view.array(self.dtype).reshape(self.shape)

    def close(self) -> None:
        """Give up the seat. Frames that arrays still view become private copies."""
        if self._reader is None or not self._reader.is_open:
            return
        error = self._release_unviewed(self._reader)
        if error or library().xemem_frames_leave(self._reader.value):
            self._fail(ctypes.get_errno())
        self._reader = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _release_unviewed(self, reader: Handle) -> int:
        for number, (frame, view) in list(self._held.items()):
            if view() is None:
                del self._held[number]
                if library().xemem_frames_release(reader.value, frame):
                    return ctypes.get_errno()
        return 0

    def _take(self, reader: Handle, frame: Frame) -> int:
        """Fill in the next frame, or return an error number."""
        if error := self._release_unviewed(reader):
            return error
        for milliseconds in slices(self._timeout):
            if library().xemem_frames_next(reader.value, milliseconds, frame) == 0:
                return 0
            if ctypes.get_errno() not in (errno.ETIMEDOUT, errno.EINTR):
                return ctypes.get_errno()
        return errno.ETIMEDOUT

    def _fail(self, error: int) -> None:
        """Raise the exception for an error number. The writer's death only ends the stream."""
        match error:
            case errno.EOWNERDEAD:
                self._reader = None
                self.writer_lost = True
            case errno.ESTALE:
                self._reader = None
                raise SeatTakenError(
                    f"another reader took seat {self._seat} of {self.name!r}, so the last frames may be torn; "
                    "give each reader a seat of its own"
                )
            case errno.EBUSY:
                raise BufferError(
                    f"arrays still view two frames of {self.name!r}; keep frame.copy() instead of the frame"
                )
            case errno.ETIMEDOUT:
                raise TimeoutError(
                    f"{self.name!r} had no new frame within {self._timeout} s"
                )
            case _:
                raise failure(f"read {self.name!r}")


def frames(name: str, *, seat: int = 0, timeout: float | None = None) -> Frames:
    """Wait for a stream, and take a seat in it. The timeout also applies to each frame."""
    return Frames(name, seat, timeout)
