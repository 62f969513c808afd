"""What every video offers, however it is read.

A *frame* is a picture that the files hold, counted from 0 across all parts; frames that the
capture dropped have no number. A *field* is the rows of one *parity*: 0 for rows 0, 2, 4, ...
(the top field), 1 for rows 1, 3, 5, ... (the bottom field), `BOTH_PARITIES` for a progressive
frame. A *tile* is a square of 16 pixels, on a grid from the top-left corner. Pictures are upright:
turned and mirrored as a player shows them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.findings import Finding

TILE_PX = 16
THUMBNAIL_STEP_PX = 8
BOTH_PARITIES = 2

FieldOrder = Literal["bottom_first", "top_first", "progressive"]
PARITIES: dict[FieldOrder, tuple[int, ...]] = {
    "bottom_first": (1, 0),
    "top_first": (0, 1),
    "progressive": (BOTH_PARITIES,),
}


@dataclass(frozen=True)
class VideoInfo:
    """What is known once the files are open."""

    name: str  # of the first part, for messages
    size_px: tuple[int, int]  # width, height
    frame_period_s: float  # the file's usual one; `Timing` has the camera's
    field_order: FieldOrder  # set by hand, or else what most of the sampled frames claim
    frame_count: int  # unreadable frames included
    widescreen: bool | None = None  # 16:9 and not 4:3, if DV's flag or oblong pixels tell

    @property
    def size_tiles(self) -> tuple[int, int]:
        """Columns and rows of tiles. The picture's edge is repeated to fill the last ones."""
        width, height = self.size_px
        return -(-width // TILE_PX), -(-height // TILE_PX)


@dataclass(frozen=True)
class Timing:
    """When each frame was taken, by the files alone."""

    time_s: Floats  # (frame_count,) of the frame's first field, from 0; jumps over drops
    usable: Bools  # (frame_count,) False for a repeat, an unreadable frame, or one of unknown time
    breaks: Ints  # frames before which an unknown time passed; `time_s` runs on across them
    counts_frames: bool  # a running timecode would have shown any drop
    findings: tuple[Finding, ...]
    # Between usable frames, so that a longer step is a gap. Where the rate varies it is the
    # slowest that lasts, and frames may lie closer.
    frame_period_s: float


Box = tuple[int, int, int, int]  # left, top, right and bottom in pixels, the last two exclusive


class Batch(Protocol):
    """A few frames, valid until the next batch is asked for. `which` indexes `frames`."""

    @property
    def frames(self) -> Ints:
        """(n,) the frames' numbers, rising."""

    def thumbnails(
        self, which: Ints | None = None, region: tuple[int, int, int, int] | None = None
    ) -> Luma:
        """(m, 2 * rows, 2 * columns) mean luma of each 8 by 8 block, over both fields.

        `region` is left, top, right, bottom in tiles (the last two exclusive); by default all.
        """

    def tiles(self, which: Ints, columns: Ints, rows: Ints) -> tuple[Luma, Bools]:
        """(m, 16, 16) luma, and (m,) whether the tile is a dropout and so no measurement.

        The tiles must lie within `VideoInfo.size_tiles`. For DV each costs some microseconds, and
        each call about as much as 50 more.
        """

    def picture(self, which: int) -> Luma:
        """(height, width) luma of one whole frame."""


class VideoSource(Protocol):
    """One camera's recording."""

    @property
    def info(self) -> VideoInfo:
        """Size, rate, claimed field order and length."""

    def batches(self, frames: Ints | None = None) -> Iterator[Batch]:
        """All frames in order, or only the given ones (rising), in batches of bounded memory.

        Here and in `pictures`, frames that cannot be read are left out.
        """

    def pictures(self, frames: Ints, within: Box | None = None) -> Iterator[tuple[int, Luma]]:
        """The number and the whole (height, width) luma of each of the given frames (rising).

        With `within`, the rest of a picture may be left grey, which DV decodes sooner.
        """

    def key_frames(self) -> Ints:
        """The frames that decode by themselves. Any other costs those since the last of these."""

    def timing(self) -> Timing:
        """Nearly free after a whole pass of `batches()`.

        Before one, DV makes its own. Other codecs then give the same times, but do not yet know
        which frames are repeats or damaged.
        """


def windows(
    batch: Batch, which: Ints, left: Ints, top: Ints, size_tiles: tuple[int, int]
) -> tuple[Luma, Bools]:
    """Rectangles of (columns, rows) tiles, with their top-left tiles at `left` and `top`.

    Returns (m, 16 * rows, 16 * columns) luma and (m, rows, columns) flags of damaged tiles.
    """
    columns, rows = size_tiles
    down, across = np.mgrid[:rows, :columns]
    luma, damaged = batch.tiles(
        np.repeat(which, rows * columns),
        (left[:, None, None] + across).ravel(),
        (top[:, None, None] + down).ravel(),
    )
    joined = luma.reshape(-1, rows, columns, TILE_PX, TILE_PX).transpose(0, 1, 3, 2, 4)
    return joined.reshape(-1, rows * TILE_PX, columns * TILE_PX), damaged.reshape(-1, rows, columns)


def field_index(frame: Ints, parity: Ints | int) -> Ints:
    """One number that names a field, for `pollex.video.field_pictures` to seek to."""
    return (BOTH_PARITIES + 1) * frame + parity


def frame_of(index: Ints) -> Ints:
    """The frame that holds the field of that `field_index`."""
    return index // (BOTH_PARITIES + 1)
