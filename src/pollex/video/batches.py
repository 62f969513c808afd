"""Frames that were decoded in full, and the little of them that is worth holding for later.

Tracking surveys some stretches of a video before its pass over all of it. Their pictures would not
fit in memory, but the pass wants only the places where something moves or flashes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.video.source import THUMBNAIL_STEP_PX, TILE_PX

BLOCKS_PER_TILE = TILE_PX // THUMBNAIL_STEP_PX
AROUND_CHANGE_TILES = 9  # a square that holds a lamp's halo, or a search around a marker


def block_means(picture: Luma) -> Luma:
    """The thumbnail of a picture of whole tiles."""
    for _ in range(3):  # OpenCV halves much faster than it divides by 8
        picture = np.asarray(cv2.resize(picture, None, None, 0.5, 0.5, cv2.INTER_AREA))
    return picture


@dataclass(frozen=True)
class _Thumbnails:
    frames: Ints
    means: Luma  # (n, 2 * rows, 2 * columns)

    def thumbnails(
        self, which: Ints | None = None, region: tuple[int, int, int, int] | None = None
    ) -> Luma:
        means = self.means
        if region is not None:
            left, top, right, bottom = (BLOCKS_PER_TILE * edge for edge in region)
            means = means[:, top:bottom, left:right]
        return means if which is None else means[which]


@dataclass(frozen=True)
class DecodedBatch(_Thumbnails):
    """Whole pictures."""

    luma: Luma  # (n, height, width), padded to whole tiles
    size_px: tuple[int, int]

    def tiles(self, which: Ints, columns: Ints, rows: Ints) -> tuple[Luma, Bools]:
        lines, places = self._lines(columns, rows)
        tiles = lines.take(which[:, None] * lines.shape[1] + places)
        return tiles[..., None].view(np.uint8), np.zeros(len(which), bool)

    def picture(self, which: int) -> Luma:
        width, height = self.size_px
        return self.luma[which, :height, :width].copy()

    def liveliness(self) -> Floats:
        """(rows, columns) how near each tile lies to how large a change. A small lamp counts."""
        square = np.ones((BLOCKS_PER_TILE * AROUND_CHANGE_TILES,) * 2, np.uint8)
        change = cv2.dilate(np.ptp(self.means, axis=0), square)[
            ::BLOCKS_PER_TILE, ::BLOCKS_PER_TILE
        ]
        return np.asarray(cv2.GaussianBlur(change**2.0, (0, 0), AROUND_CHANGE_TILES / 2), float)

    def excerpt(self, merit: Floats, count: int) -> "Excerpt":
        """With those `count` tiles of each frame whose (rows, columns) `merit` is highest."""
        best = np.sort(np.argsort(-merit, axis=None)[:count])
        rows, columns = np.unravel_index(best, merit.shape)
        slots = np.full(merit.shape, -1)
        slots[rows, columns] = np.arange(len(best))
        lines, places = self._lines(columns, rows)
        held = lines.take(places, axis=1)[..., None].view(np.uint8)
        both = [0, -1]
        ends = DecodedBatch(self.frames[both], self.means[both], self.luma[both], self.size_px)
        return Excerpt(self.frames, self.means, slots, held, ends)

    def _lines(self, columns: Ints, rows: Ints) -> tuple[np.ndarray, Ints]:
        """(n, lines) items of 16 pixels, which move fast, and (m, 16) those of each tile."""
        lines = self.luma.view(f"V{TILE_PX}")
        places = (TILE_PX * rows[:, None] + np.arange(TILE_PX)) * lines.shape[2] + columns[:, None]
        return lines.reshape(len(lines), -1), places


@dataclass(frozen=True)
class Excerpt(_Thumbnails):
    """Some tiles of each frame of a batch, and its first and last picture."""

    slots: Ints  # (rows, columns) where each tile is in `held`, or -1
    held: Luma  # (n, m, 16, 16)
    ends: DecodedBatch


@dataclass(frozen=True)
class RecalledBatch(Excerpt):
    """Gives just what the batch gave: it is decoded again if its excerpt lacks anything asked."""

    decode: Callable[[], DecodedBatch]

    def tiles(self, which: Ints, columns: Ints, rows: Ints) -> tuple[Luma, Bools]:
        slots, at_end = self.slots[rows, columns], np.isin(self.frames[which], self.ends.frames)
        if (slots[~at_end] < 0).any():
            return self._whole.tiles(which, columns, rows)
        luma, damaged = self.ends.tiles(which.clip(max=1), columns, rows)
        luma[~at_end] = self.held[which[~at_end], slots[~at_end]]
        return luma, damaged

    def picture(self, which: int) -> Luma:
        if self.frames[which] in self.ends.frames:
            return self.ends.picture(min(which, 1))
        return self._whole.picture(which)

    @cached_property
    def _whole(self) -> DecodedBatch:
        return self.decode()
