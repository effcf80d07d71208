"""Usage: analytics.py [FOLDER]

Draws the solver's field about once a second, and keeps the last pictures in /pictures or FOLDER.
"""

import sys
import time
from collections import deque
from pathlib import Path

import numpy as np
import xemem
from numpy.typing import NDArray
from PIL import Image

KEPT = 100
ZOOM = 3
# Troughs are blue, calm water is dark, and crests are orange.
COLOURS = [
    (190, 240, 255),
    (30, 120, 220),
    (8, 10, 28),
    (230, 100, 30),
    (255, 240, 180),
]


def draw(field: NDArray[np.float32], path: Path) -> None:
    # The curve shows faint fringes beside the strong wave that comes in.
    levels = Image.fromarray((127.5 + 127.5 * np.tanh(2 * field)).astype(np.uint8))
    picture = levels.resize(
        (ZOOM * levels.width, ZOOM * levels.height), Image.Resampling.BILINEAR
    )
    stops = np.linspace(0, 255, len(COLOURS))
    palette = [np.interp(range(256), stops, channel) for channel in zip(*COLOURS)]
    picture.putpalette(np.column_stack(palette).astype(np.uint8).tobytes())
    picture.save(path)


def main(folder: Path) -> None:
    kept = deque(sorted(folder.glob("wave-*.png")))
    frames = xemem.frames("wave")
    for field in frames:
        path = folder / f"wave-{frames.number:09}.png"
        draw(field, path)
        # The solver has gone on meanwhile, but this frame must still be as it was published.
        if int(field.view(np.uint32).sum(dtype=np.uint64)) != frames.tag:
            sys.exit(f"frame {frames.number} is torn")
        print(f"frame {frames.number} is whole: {path}", flush=True)
        kept.append(path)
        while len(kept) > KEPT:
            kept.popleft().unlink(missing_ok=True)
        time.sleep(1)
    if frames.writer_lost:
        sys.exit("the solver is gone")
    print("the solver has finished")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "/pictures"))
