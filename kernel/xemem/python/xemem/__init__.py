"""NumPy arrays shared between containers and enclaves, with no copy.

Times are in seconds, and None means for ever.
"""

from ._attachment import Attachment, attach
from ._export import Export, allocate, export
from ._listing import Segment, segments
from ._reader import Frames, SeatTakenError, frames
from ._writer import Publisher, publish

__all__ = [
    "Attachment",
    "Export",
    "Frames",
    "Publisher",
    "SeatTakenError",
    "Segment",
    "allocate",
    "attach",
    "export",
    "frames",
    "publish",
    "segments",
]
