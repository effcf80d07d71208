"""The group's segments."""

import os
from dataclasses import dataclass

from ._library import SIGNAL, SegmentEntry, failure, library


@dataclass(frozen=True)
class Segment:
    id: int
    name: str | None
    size: int
    mode: int
    uid: int
    gid: int
    takes_signals: bool


def segments() -> list[Segment]:
    """List the segments of this container's group."""
    capacity = 16
    while True:
        entries = (SegmentEntry * capacity)()
        count = library().xemem_list(entries, capacity)
        if count < 0:
            raise failure("list the segments")
        if count <= capacity:
            return [_describe(entry) for entry in entries[:count]]
        capacity = 2 * count


def _describe(entry: SegmentEntry) -> Segment:
    return Segment(
        id=entry.segid,
        name=os.fsdecode(entry.name) or None,
        size=entry.size,
        mode=entry.mode,
        uid=entry.uid,
        gid=entry.gid,
        takes_signals=bool(entry.flags & SIGNAL),
    )
