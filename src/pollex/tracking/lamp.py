"""The lamp's window in the frames where it changes, and which of those changes are flashes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma, true_spans
from pollex.tracking.levels import LIT_SHARE, between_levels, lit_share
from pollex.tracking.photometry import (
    LEAST_NOISE_LUMA,
    PARTLY,
    LampView,
    Meter,
    linear_share,
    straightened,
)
from pollex.tracking.pixels import in_boxes
from pollex.video.source import TILE_PX, Batch, Box, VideoInfo, windows

HALO_PX, MOST_TILES = 4, 3  # read around the lamp's box; of a larger lamp, only a part of the rim
EDGE_SHARE, EDGE_FRAMES = 0.15, 3  # of a flash, a change that counts; frames read around it
PICTURES_AT_ONCE = 1000  # as floats, in memory
MAX_MISFIT = 0.5  # an arm that passes the lamp brightens its box too, but not in its shape


@dataclass
class Lamp:
    """Reads the lamp from batch to batch, decoding only the frames in which it changes."""

    box_px: Box
    window_tiles: Box
    step: float = 0  # luma by which it flashes in the thumbnails; 0 if that is not known
    levels: tuple[float, float] | None = None  # of the box, dark and lit, if set by hand
    _frames: list[Ints] = field(default_factory=list)
    _brightness: list[Floats] = field(default_factory=list)  # (n, 2) of the box, by parity
    _windows: list[Luma] = field(default_factory=list)  # (n, 2, pixels)

    @classmethod
    def in_box(cls, box_px: Box, levels: tuple[float, float] | None) -> Self:
        """A lamp that is the mean luma of a box."""
        return cls(box_px, _tiles_over(np.reshape(box_px, (2, 2))), levels=levels)

    @classmethod
    def found(cls, box_px: Box, best_px: Floats, step: float, info: VideoInfo) -> Self:
        """A lamp that was seen to flash by `step` in that box, most clearly at `best_px`."""
        low, high = np.reshape(box_px, (2, 2)) + np.array([[-HALO_PX], [HALO_PX]])
        if (high - low).max() > MOST_TILES * TILE_PX:
            rim_px = np.array([low[0] + HALO_PX if low[0] > 0 else high[0] - HALO_PX, best_px[1]])
            low, high = rim_px - TILE_PX, rim_px + TILE_PX
        return cls(box_px, _tiles_over(np.clip([low, high], 0, info.size_px)), step)

    @property
    def is_compact(self) -> bool:
        """Whether the box is the lamp itself, and not a part of the room that it lights."""
        return np.ptp(np.reshape(self.box_px, (2, 2)), axis=0).max() <= MOST_TILES * TILE_PX

    def read(self, batch: Batch) -> None:
        """Take what is needed from the next batch."""
        which = self._near_edges(batch) if self.step else np.arange(len(batch.frames))
        left, top, right, bottom = self.window_tiles
        corners = np.full_like(which, left), np.full_like(which, top)
        luma, damaged = windows(batch, which, *corners, (right - left, bottom - top))
        fields = np.stack([luma[:, 0::2], luma[:, 1::2]], axis=1).reshape(len(which), 2, -1)
        brightness = _mean(fields, in_boxes(self._pixels_px(), [self.box_px]))
        brightness[damaged.any(axis=(1, 2))] = np.nan
        self._frames.append(batch.frames[which])
        self._brightness.append(brightness)
        if self.step:
            self._windows.append(fields)

    def lit_share(
        self, frames: Ints, parities: Ints, frame_period_s: float
    ) -> tuple[Floats, Floats | None]:
        """After the last batch: how much of each field was lit, and where the lamp is.

        Parameters
        ----------
        frames
            (n,) the frames that are wanted, rising.
        parities
            (fields, m) which parities make up each field of a frame, in time order.
        frame_period_s
            From one frame to the next.

        Returns
        -------
        share
            (n, fields) 0 for dark, 1 for lit throughout, NaN where it is not known.
        centre_px
            (2,) of the lamp's core, if all of that was read.
        """
        read = np.concatenate(self._frames)

        def in_time_order(by_parity: Floats) -> Floats:
            every = [np.interp(frames, read, column) for column in by_parity.T]
            return np.asarray(np.transpose(every)[:, parities].mean(axis=2))

        brightness = np.concatenate(self._brightness)
        if self.levels:
            share = (in_time_order(brightness) - self.levels[0]) / np.ptp(self.levels)
            return share.clip(0, 1), None
        if not self.step:
            return lit_share(in_time_order(brightness), frame_period_s), None

        # The core says roughly which fields are lit.
        pictures, pixels_px = np.concatenate(self._windows), self._pixels_px()
        around = _mean(pictures, ~in_boxes(pixels_px, [self.box_px]))
        core = in_time_order(_without_flicker(brightness, around))
        share = lit_share(core, frame_period_s)
        if np.isnan(share).all():
            return share, None

        # The clear flashes show what one looks like, and what else is bright there is none.
        by_parity = np.full((max(frames[-1], read[-1]) + 1, 2), np.nan)
        sudden = _sudden(share.ravel())
        by_parity[frames[:, None, None], parities] = sudden.reshape(*share.shape, 1)
        width = TILE_PX * (self.window_tiles[2] - self.window_tiles[0])
        view = LampView.of(pictures.reshape(len(read), 2, -1, width), by_parity[read])
        misfit = in_time_order(_in_parts(view.misfit, pictures))
        other = _is_no_flash(share.ravel(), sudden, core.ravel(), misfit.ravel())
        share[other.reshape(share.shape)] = np.nan

        def reading(meter: Meter) -> Floats:
            light = np.where(np.isnan(brightness), np.nan, _in_parts(meter.light, pictures))
            return between_levels(in_time_order(light), share > LIT_SHARE).ravel()

        linear = straightened(linear_share(share.ravel(), view, reading))
        centre_px = _centre_px(view.lit - view.dark, pixels_px) if self.is_compact else None
        return linear.reshape(share.shape), centre_px

    def _near_edges(self, batch: Batch) -> Ints:
        """The frames around each change of the window's thumbnail, and at the batch's ends."""
        blocks = batch.thumbnails(region=self.window_tiles).reshape(len(batch.frames), -1)
        changes = np.abs(np.diff(blocks.astype(np.int16), axis=0)).max(axis=1)
        flicker = min(2 * np.median(np.append(changes, 0)), self.step / 3)
        edges = np.r_[True, changes > max(EDGE_SHARE * self.step, flicker), True]
        near = np.convolve(edges, np.ones(2 * EDGE_FRAMES))[EDGE_FRAMES:-EDGE_FRAMES]
        return np.flatnonzero(near)

    def _pixels_px(self) -> Floats:
        """(2, pixels, 2) x and y of the window's pixels of each parity."""
        left, top, right, bottom = (TILE_PX * edge for edge in self.window_tiles)
        grid = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), axis=2)
        return np.stack([grid[0::2], grid[1::2]]).reshape(2, -1, 2).astype(float)


def _sudden(share: Floats) -> Floats:
    """NaN but for the flashes that come on at once, as no arm does, and the fields around them."""
    sudden = np.full_like(share, np.nan)
    for start, stop in true_spans(share > PARTLY):
        if (share[start : start + 2] > 1 - LIT_SHARE).any():
            around = slice(max(start - 2 * EDGE_FRAMES, 0), stop + 2 * EDGE_FRAMES)
            sudden[around] = share[around]
    return sudden if (sudden < PARTLY).any() else share  # a bulb warms up slowly


def _is_no_flash(share: Floats, sudden: Floats, core: Floats, misfit: Floats) -> Bools:
    """The fields in which the box is bright in another shape, or gradually and less than usual."""
    is_flash = sudden > LIT_SHARE
    other = (share > PARTLY) & (misfit > max(MAX_MISFIT, 3 * np.median(misfit[is_flash])))
    halfway = (np.median(core[is_flash]) + np.median(core[sudden < PARTLY])) / 2
    for start, stop in true_spans(share > PARTLY):
        dim = not is_flash[start:stop].any() and core[start:stop].max() < halfway
        dim &= share[start:stop].max() > LIT_SHARE  # and not mere noise
        other[start:stop] |= dim or other[start:stop].mean() > 0.5
    return other


def _in_parts(measure: Callable[[Luma], Floats], pictures: Luma) -> Floats:
    starts = range(0, len(pictures), PICTURES_AT_ONCE)
    return np.concatenate([measure(pictures[start:][:PICTURES_AT_ONCE]) for start in starts])


def _mean(pictures: Luma, chosen: Bools) -> Floats:
    """(n, 2) of the chosen of (n, 2, pixels); 0 if there are none."""
    return np.einsum(
        "nfp,fp->nf", pictures, chosen / np.maximum(chosen.sum(axis=1, keepdims=True), 1)
    )


def _without_flicker(brightness: Floats, around: Floats) -> Floats:
    """Less the part that changes with the light around it in most frames."""
    own, common = np.diff(brightness, 2, axis=0), np.diff(around, 2, axis=0)  # free of drift
    # Most of the frames that were read lie at a flash's edge, so flicker must be in nearly all.
    if not np.quantile(np.abs(common), 0.2) > LEAST_NOISE_LUMA:
        return brightness
    return brightness - around * np.nanmedian(own[common != 0] / common[common != 0])


def _centre_px(gain: Floats, pixels_px: Floats) -> Floats | None:
    core = np.clip(gain / gain.max() - 0.5, 0, 0.3).ravel()
    points_px = pixels_px.reshape(-1, 2)
    on_rim = ((points_px == points_px.min(axis=0)) | (points_px == points_px.max(axis=0))).any(1)
    return None if core[on_rim].any() else np.average(points_px, axis=0, weights=core)


def _tiles_over(corners_px: np.ndarray) -> Box:
    (left, top), (right, bottom) = corners_px[0] // TILE_PX, np.ceil(corners_px[1] / TILE_PX)
    return int(left), int(top), int(right), int(bottom)
