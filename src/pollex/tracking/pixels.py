"""Small crops of single fields, for which each tile is asked of the video once at most."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.video.source import TILE_PX, Batch, VideoInfo

Box = tuple[int, int, int, int]  # left, top, right, bottom; the last two exclusive

TILE_ROWS = TILE_PX // 2  # in one field
UNREAD, OUTSIDE = 0, 1  # slots in the store of tiles; the tiles that were read follow them


def in_boxes(points_px: Floats, boxes: Iterable[Box], margin_px: float = 0) -> Bools:
    """Whether each of the (..., 2) points lies in any of the boxes, widened by the margin."""
    corners = np.array(list(boxes), float).reshape(-1, 2, 2)
    points = points_px[..., None, :]
    inside = (points >= corners[:, 0] - margin_px) & (points < corners[:, 1] + margin_px)
    return np.asarray(inside.all(axis=-1).any(axis=-1))


@dataclass(frozen=True)
class Crops:
    """Rectangles of one size, black beyond the picture. Their rows are two pixels apart."""

    luma: Luma  # (n, rows, columns); the marker is bright here even if it was filmed dark
    middle_px: Floats  # (n, 2) x and y of the middle pixel, in the full frame
    damaged: Bools  # (n,) touched by a tape dropout


class Pixels:
    """The pixels of one batch. Its field `2 * i + parity` is in the batch's frame `i`."""

    def __init__(self, batch: Batch, info: VideoInfo, *, invert: bool = False) -> None:
        self.frames, self.size_px = batch.frames, np.array(info.size_px)
        self._batch, self._invert = batch, invert
        columns, rows = info.size_tiles
        # One more row and column stand for everything beyond the picture.
        self._slots = np.zeros((len(batch.frames), rows + 1, columns + 1), np.int32)
        self._count = OUTSIDE + 1
        self._tiles = np.zeros((self._count, TILE_PX, TILE_PX), np.uint8)
        self._damaged = np.zeros(self._count, bool)
        self.dropouts = np.zeros(len(batch.frames), bool)  # frames with a damaged tile, so far

    def top_field(self, frame: int) -> Luma:
        """(rows, width) rows 0, 2, 4, ... of a whole frame."""
        field = np.ascontiguousarray(self._batch.picture(frame)[::2])
        return ~field if self._invert else field

    def crop(self, fields: Ints, around_px: Floats, half_size: tuple[int, int]) -> Crops:
        """The crop of each field whose middle pixel is nearest to a point.

        `half_size` is the number of columns and of rows on each side of the middle.
        """
        parity = fields % 2
        width, height = 2 * half_size[0] + 1, 2 * half_size[1] + 1
        column = np.rint(around_px[:, 0]).astype(int)
        row = np.rint((around_px[:, 1] - parity) / 2).astype(int)
        left, top = column - half_size[0], row - half_size[1]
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
        return Crops(
            views[np.arange(len(fields)), top % TILE_ROWS, left % TILE_PX],
            np.column_stack([column, 2.0 * row + parity]),
            np.asarray(self._damaged[slots].any(axis=(1, 2))),
        )

    def _slots_under(self, frames: Ints, rows: Ints, columns: Ints) -> Ints:
        """(n, rows, columns) where each tile is in the store, after reading the missing ones."""
        _, row_count, column_count = self._slots.shape
        rows, columns = rows.clip(-1, row_count - 1), columns.clip(-1, column_count - 1)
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
            start, self._count = self._count, self._count + len(luma)
            if self._count > len(self._tiles):
                self._tiles.resize((2 * self._count, TILE_PX, TILE_PX), refcheck=False)
                self._damaged.resize(2 * self._count, refcheck=False)
            self._tiles[start : self._count] = ~luma if self._invert else luma
            self._damaged[start : self._count] = damaged
            self.dropouts[which[inside][damaged]] = True
            slots[inside] = np.arange(start, self._count)
        self._slots.reshape(-1)[keys] = slots


def _tiles_under(start: Ints, length: int, tile: int) -> Ints:
    """(n, most) the tiles along one axis; the last is repeated where fewer are touched."""
    most = (length + tile - 2) // tile + 1
    return np.minimum(
        start[:, None] // tile + np.arange(most), (start[:, None] + length - 1) // tile
    )
