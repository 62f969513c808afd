"""Frames of a file as memory, so that scattered bytes are read without copying the rest."""

import mmap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Ints
from pollex.video.container import readable

_STREAMING_BYTES = 8 << 20


@dataclass(frozen=True)
class MappedFrames:
    """A stretch of a file. It is unmapped, and its memory given back, with the last reference."""

    data: NDArray[np.uint8]
    starts: Ints  # (n,) of the frames in `data`

    def frame(self, which: int, frame_bytes: int) -> NDArray[np.uint8]:
        return self.data[self.starts[which] :][:frame_bytes]

    def read(self, places: Ints, dtype: str, which: Ints | slice = slice(None)) -> np.ndarray:
        """(frames, places) the item that begins at each of those bytes of each frame."""
        return items_at_any_byte(self.data, dtype)[self.starts[which, None] + places]


def map_frames(path: Path, offsets: Ints, frame_bytes: int) -> MappedFrames:
    """Map the stretch of the file that holds the frames at `offsets`."""
    first = int(offsets.min()) // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
    length = int(offsets.max()) + frame_bytes - first
    with readable(path) as file:
        memory = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=first)
    if length >= _STREAMING_BYTES and 2 * len(offsets) * frame_bytes > length:
        # The system then caches the file in large pages, which take far less time to map.
        with suppress(AttributeError, OSError):  # only advice, and not every system takes it
            memory.madvise(mmap.MADV_SEQUENTIAL)
            memory.madvise(mmap.MADV_HUGEPAGE)
    return MappedFrames(np.frombuffer(memory, np.uint8), offsets - first)


def items_at_any_byte(data: NDArray[np.uint8], dtype: str) -> np.ndarray:
    """A view whose item i begins at byte i, so that one index moves a whole item."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))
