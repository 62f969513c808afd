"""Small crops of single fields, for which each tile is asked of the video once at most."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.tracking.spots import offsets
from pollex.video.source import TILE_PX, Batch, VideoInfo

TILE_ROWS = TILE_PX // 2  # in one field
OUTSIDE, UNREAD = 1, 0  # slots in the store of tiles; the tiles that were read follow them


@dataclass(frozen=True)
class Crops:
    """Rectangles of one size. Their rows are two pixels of the frame apart."""

    luma: Luma  # (n, rows, columns); the marker is bright here even if it was filmed dark
    middle_px: Floats  # (n, 2) x and y of the middle pixel, in the full frame
    whole: Bools  # (n,) inside the picture and free of dropouts

    def __getitem__(self, chosen: Bools | Ints) -> Self:
        return type(self)(self.luma[chosen], self.middle_px[chosen], self.whole[chosen])


def crop_grid(half_size: tuple[int, int]) -> tuple[Floats, Floats]:
    """x and y of each pixel of a flattened crop, in frame pixels from its middle."""
    columns, rows = offsets(*half_size)
    return columns.astype(float), (2 * rows).astype(float)


def half_size_for(reach_x_px: float, reach_y_px: float) -> tuple[int, int]:
    """Columns and rows on each side of the middle, for a crop that reaches so far."""
    return max(2, round(reach_x_px)), max(2, round(reach_y_px / 2))


class Pixels:
    """The pixels of one batch. Its field `2 * i + parity` is in the batch's frame `i`."""

    def __init__(self, batch: Batch, info: VideoInfo, *, invert: bool) -> None:
        self._batch, self._invert = batch, invert
        self._size_px = np.array(info.size_px)
        columns, rows = info.size_tiles
        # One more row and column stand for everything beyond the picture.
        self._slots = np.zeros((len(batch.frames), rows + 1, columns + 1), np.int32)
        self._tiles = np.zeros((OUTSIDE + 1, TILE_PX, TILE_PX), np.uint8)
        self._damaged = np.zeros(OUTSIDE + 1, bool)

    def crop(self, fields: Ints, around_px: Floats, half_size: tuple[int, int]) -> Crops:
        """The crop of each field whose middle pixel is nearest to a point."""
        parity = fields % 2
        half = np.array(half_size)
        width, height = 2 * half + 1
        middle = np.rint(np.c_[around_px[:, 0], (around_px[:, 1] - parity) / 2]).astype(int)
        left, top = (middle - half).T
        slots = self._slots_under(
            fields // 2, _tiles_under(top, height, TILE_ROWS), _tiles_under(left, width, TILE_PX)
        )
        # A tile's row moves as one 16-byte item, which is many times faster than by bytes.
        lines = self._tiles.view("V16").reshape(-1, TILE_ROWS, 2)
        joined = lines[slots, :, parity[:, None, None]].transpose(0, 1, 3, 2).copy()
        canvas = joined.view(np.uint8).reshape(
            len(fields), slots.shape[1] * TILE_ROWS, slots.shape[2] * TILE_PX
        )
        views = sliding_window_view(canvas, (height, width), axis=(1, 2))
        luma = views[np.arange(len(fields)), top % TILE_ROWS, left % TILE_PX]
        middle_px = np.c_[middle[:, 0], 2.0 * middle[:, 1] + parity]
        reach = half * (1, 2)
        inside = ((middle_px >= reach) & (middle_px + reach < self._size_px)).all(axis=1)
        return Crops(luma, middle_px, inside & ~self._damaged[slots].any(axis=(1, 2)))

    def damaged_frames(self) -> Bools:
        """For each frame, whether any tile that was read is a dropout."""
        if not self._damaged.any():
            return np.zeros(len(self._slots), bool)
        return np.asarray(self._damaged[self._slots].any(axis=(1, 2)))

    def _slots_under(self, frames: Ints, rows: Ints, columns: Ints) -> Ints:
        """(n, rows, columns) where each tile is in the store, after reading the missing ones."""
        _, row_count, column_count = self._slots.shape
        rows, columns = np.clip(rows, -1, row_count - 1), np.clip(columns, -1, column_count - 1)
        starts = (frames[:, None] * row_count + rows % row_count) * column_count
        keys = starts[:, :, None] + columns[:, None, :] % column_count
        slots = self._slots.reshape(-1)
        missing = np.sort(keys[slots[keys] == UNREAD])
        if len(missing):
            self._read(missing[np.diff(missing, prepend=-1) > 0])
        return slots[keys].astype(int)

    def _read(self, keys: Ints) -> None:
        _, row_count, column_count = self._slots.shape
        which, rows, columns = np.unravel_index(keys, self._slots.shape)
        inside = (rows < row_count - 1) & (columns < column_count - 1)
        slots = np.full(len(keys), OUTSIDE)
        if inside.any():
            luma, damaged = self._batch.tiles(which[inside], columns[inside], rows[inside])
            slots[inside] = len(self._tiles) + np.arange(len(luma))
            self._tiles = np.concatenate([self._tiles, ~luma if self._invert else luma])
            self._damaged = np.concatenate([self._damaged, damaged])
        self._slots.reshape(-1)[keys] = slots


def _tiles_under(start: Ints, length: int, tile: int) -> Ints:
    """(n, most) the tiles along one axis; the last is repeated where fewer are touched."""
    most = (length + tile - 2) // tile + 1
    return np.minimum(
        start[:, None] // tile + np.arange(most), (start[:, None] + length - 1) // tile
    )
