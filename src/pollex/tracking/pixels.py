"""Small crops of single fields, for which each tile is asked of the video once at most."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.video.source import THUMBNAIL_STEP_PX, TILE_PX, Batch, Box, VideoInfo

TILE_ROWS = TILE_PX // 2  # in one field
TILES_PER_FRAME = 12  # room is made for these at first
DARK_RING = np.ones((3, 7), np.uint8)  # rows of a field and columns that no dark ring holds
UNREAD, OUTSIDE = 0, 1  # slots in the store of tiles; the tiles that were read follow them


@dataclass(frozen=True)
class Hints:
    """What the settings say of one camera, as in `ViewSettings`, whose import is slow."""

    marker_at: tuple[float, float, float] | None = None
    marker_region_px: Box | None = None
    marker_radius_px: float | None = None
    min_contrast: float | None = None
    ignore_px: tuple[Box, ...] = ()
    lamp_px: Box | Literal["auto", "none"] = "auto"
    lamp_levels: tuple[float, float] | None = None


def in_boxes(points_px: Floats, boxes: Iterable[Box | Floats], margin_px: float = 0) -> Bools:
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
    """The pixels of one batch. Its field `2 * i + parity` is in the batch's frame `i`.

    With `invert` a dark marker becomes a bright one, and with `fill` printed rings become a disc.
    """

    def __init__(
        self, batch: Batch, info: VideoInfo, *, invert: bool = False, fill: bool = False
    ) -> None:
        self.frames, self.size_px = batch.frames, np.array(info.size_px)
        self._batch, self._invert, self._fill = batch, invert, fill
        columns, rows = info.size_tiles
        # One more row and column stand for everything beyond the picture. Frames come last, so
        # that the few places in use lie on few pages of memory.
        self._slots = np.zeros((rows + 1, columns + 1, len(batch.frames)), np.int32)
        self._count = OUTSIDE + 1
        self._tiles = np.zeros((TILES_PER_FRAME * len(batch.frames), TILE_PX, TILE_PX), np.uint8)
        self._damaged = np.zeros(len(self._tiles), bool)
        self.dropouts = np.zeros(len(batch.frames), bool)  # frames with a damaged tile, so far

    def top_field(self, frame: int) -> Luma:
        """(rows, width) rows 0, 2, 4, ... of a whole frame."""
        field = np.ascontiguousarray(self._batch.picture(frame)[::2])
        return self._filled(~field if self._invert else field)

    def thumbnails(self, frames: Ints, corners_px: Floats) -> tuple[Luma, Floats]:
        """(n, h, w) block means over the box with those (2, 2) corners, and the first's middle."""
        last_tile = (self.size_px - 1) // TILE_PX
        low, high = np.clip(corners_px // TILE_PX, 0, last_tile).astype(int).tolist()
        means = self._batch.thumbnails(frames, (low[0], low[1], high[0] + 1, high[1] + 1))
        first_px = TILE_PX * np.array(low) + (THUMBNAIL_STEP_PX - 1) / 2
        return ~means if self._invert else means, first_px

    def crop(self, fields: Ints, around_px: Floats, reach_px: Floats) -> Crops:
        """A crop of each field, whose middle pixel is the nearest to a point.

        Each holds at least what lies within its own `reach_px` (n, 2) of the point, across and
        down. The rest of it, up to the size of the largest, may repeat those pixels.
        """
        parity, reach_px = fields % 2, reach_px + self._fill * len(DARK_RING)
        middle = np.column_stack([around_px[:, 0], (around_px[:, 1] - parity) / 2])
        first, last = (np.rint(middle + side * reach_px / (1, 2)).astype(int) for side in (-1, 1))
        middle = np.rint(middle).astype(int)
        half_size = np.maximum(middle - first, last - middle).max(axis=0)
        (left, top), (width, height) = (middle - half_size).T, (2 * half_size + 1).tolist()
        slots = self._slots_under(
            fields // 2,
            _tiles_under(top, height, TILE_ROWS, first[:, 1], last[:, 1]),
            _tiles_under(left, width, TILE_PX, first[:, 0], last[:, 0]),
        )
        # A tile's row moves as one 16-byte item, which is many times faster than by bytes.
        own_rows = (2 * np.arange(TILE_ROWS) + parity[:, None])[:, None, :, None]
        joined = self._tiles.view("V16").take(TILE_PX * slots[:, :, None] + own_rows)
        line = slots.shape[2] * TILE_PX
        size = slots.shape[1] * TILE_ROWS * line
        starts = size * np.arange(len(fields)) + top % TILE_ROWS * line + left % TILE_PX
        # And so does a crop's row, from a view in which one begins at every byte.
        rows = np.ndarray(joined.nbytes - width + 1, f"V{width}", joined, strides=(1,))
        luma = rows[starts[:, None] + line * np.arange(height)].view(np.uint8)
        return Crops(
            self._filled(luma.reshape(-1, width)).reshape(-1, height, width),
            np.column_stack([middle[:, 0], 2.0 * middle[:, 1] + parity]),
            np.asarray(self._damaged[slots].any(axis=(1, 2))),
        )

    def _filled(self, luma: Luma) -> Luma:
        if not self._fill:
            return luma
        return np.asarray(cv2.morphologyEx(luma, cv2.MORPH_CLOSE, DARK_RING), np.uint8)

    def _slots_under(self, frames: Ints, rows: Ints, columns: Ints) -> Ints:
        """(n, rows, columns) where each tile is in the store, after reading the missing ones."""
        row_count, column_count, frame_count = self._slots.shape
        # As unsigned numbers, tiles before the picture lie beyond it too.
        rows = np.minimum(rows.view(np.uint64), row_count - 1).view(int)
        columns = np.minimum(columns.view(np.uint64), column_count - 1).view(int)
        places = rows[:, :, None] * column_count + columns[:, None]
        keys = places * frame_count + frames[:, None, None]
        slots = self._slots.reshape(-1)
        missing = np.sort(keys[slots[keys] == UNREAD])
        if len(missing):
            self._read(missing[np.append(True, missing[1:] != missing[:-1])])
        return slots[keys].astype(int)

    def _read(self, keys: Ints) -> None:
        row_count, column_count, _ = self._slots.shape
        rows, columns, which = np.unravel_index(keys, self._slots.shape)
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


def _tiles_under(start: Ints, length: int, tile: int, first: Ints, last: Ints) -> Ints:
    """(n, most) the tiles along one axis. Only those from `first` to `last` are true ones."""
    most = ((start % tile).max() + length - 1) // tile + 1
    tiles = start[:, None] // tile + np.arange(most)
    return np.minimum(np.maximum(tiles, first[:, None] // tile), last[:, None] // tile)
