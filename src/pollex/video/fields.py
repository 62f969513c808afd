"""Whole fields, one at a time. The two fields of a frame are never blended."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pollex.arrays import Luma
from pollex.video.recording import open_video
from pollex.video.source import BOTH_PARITIES, PARITIES, Box, VideoSource, field_index, frame_of

if TYPE_CHECKING:
    from pollex.config.video import VideoSettings


@dataclass(frozen=True)
class Field:
    """The rows of a frame that were exposed at one instant."""

    time_s: float
    parity: int  # 0: rows 0, 2, 4, ...; 1: rows 1, 3, 5, ...; 2: all rows
    index: int  # what `field_pictures` needs to find it again
    frame: Luma  # (height, width) the frame that holds it

    @property
    def luma(self) -> Luma:
        """Its own rows. Row r is row 2 r + parity of an interlaced frame."""
        return self.frame if self.parity == BOTH_PARITIES else self.frame[self.parity :: 2]

    def picture(self) -> Luma:
        """(height, width) of this field alone, in the pixels of the full frame."""
        return _full_height(self.frame, self.parity)


def read_fields(path: Path | str) -> Iterator[tuple[float, Luma]]:
    """Yield `(time_s, luma)` for every field of a video, in time order, timed by the file alone.

    Time counts from the first field and jumps over the drops that the file shows. An interlaced
    frame gives two fields of half its height. In DV the earlier one is rows 1, 3, 5, ... and the
    later one rows 0, 2, 4, ..., so the same row number lies one frame row lower in the earlier
    field; `timed_fields` tells each field's parity. A progressive frame is one field.
    """
    for field in timed_fields([Path(path)]):
        yield field.time_s, field.luma.copy()


def timed_fields(
    parts: Sequence[Path], settings: "VideoSettings | None" = None, step: int = 1
) -> Iterator[Field]:
    """The fields of every `step`-th frame. The others are decoded only if the codec needs them."""
    source = open_video(parts, settings)
    timing = source.timing()
    parities = PARITIES[source.info.field_order]
    period_s = source.info.frame_period_s / len(parities)
    frames = np.arange(0, source.info.frame_count, step)
    for frame, luma in source.pictures(frames[timing.usable[frames]]):
        for turn, parity in enumerate(parities):
            time_s = float(timing.time_s[frame]) + turn * period_s
            yield Field(time_s, parity, int(field_index(np.array(frame), parity)), luma)


def field_pictures(
    video: Sequence[Path] | VideoSource, indices: Iterable[int], within: Box | None = None
) -> Iterator[tuple[int, Luma]]:
    """Seek to fields by their `field_index`: yield it with the picture of that field alone.

    `video` is a recording's parts, or the open recording. Each comes once,
    in rising order of index. A frame that cannot be read is left out. `within` is the
    only part that must be right.
    """
    wanted = np.unique(np.fromiter(indices, np.int64))
    frames, parities = frame_of(wanted), wanted % (BOTH_PARITIES + 1)
    source = open_video(video) if isinstance(video, Sequence) else video
    for frame, luma in source.pictures(np.unique(frames), within):
        for row in range(*np.searchsorted(frames, [frame, frame + 1])):
            yield int(wanted[row]), _full_height(luma, int(parities[row]))


def _full_height(frame: Luma, parity: int) -> Luma:
    """Each row of the other field becomes the mean of its neighbours, so nothing shifts."""
    picture = frame.copy()
    if parity == BOTH_PARITIES or len(frame) < 2:
        return picture
    own = frame[parity::2]
    above, below = own[:-1], own[1:]
    picture[parity + 1 : -1 : 2] = (above | below) - ((above ^ below) >> 1)  # mean, within 8 bits
    if parity == 1:
        picture[0] = own[0]
    if (len(frame) - 1) % 2 != parity:
        picture[-1] = own[-1]
    return picture
