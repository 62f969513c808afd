"""The lamp's brightness in each field, and from that the share of the exposure that it lit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Floats, true_spans
from pollex.tracking.lamp_search import CLIPPED_LUMA, Blinker
from pollex.tracking.places import Box
from pollex.video.source import TILE_PX, Batch, VideoSource, windows

MIN_SHARE_OF_PEAK = 0.2  # of a pixel that belongs to the lamp
MIN_UNCLIPPED_SIGNAL = 150.0  # root of the summed squares, in luma: 40 times a usual noise
MAX_CLIPPED_SHARE = 0.2
MOST_FLASHES_TRIED = 3
SHAKE_PX = 4  # by which the lamp may shift in the picture
LEVEL_SPAN_S = 0.4  # over which the dark level is taken as steady
LIT_SHARE = 0.3  # of the usual flash; only sorts the fields that give the two levels
MIN_FLASH_NOISES = 8

Medians = Callable[[Floats, Bools], tuple[Floats, Floats]]  # frames, and the level at each


@dataclass(frozen=True)
class Lamp:
    """Which pixels show the lamp."""

    box_px: Box
    corner_tiles: tuple[int, int]  # left and top of `mask`
    mask: Bools  # (rows, columns) of whole tiles
    ground: "Lamp | None" = None  # pixels that show the room's flicker alone

    def brightness(self, batch: Batch) -> Floats:
        """(n, 2) mean luma of those pixels in the top and bottom field; NaN under a dropout."""
        count, (height, width) = len(batch.frames), self.mask.shape
        left, top = (np.full(count, corner) for corner in self.corner_tiles)
        size_tiles = width // TILE_PX, height // TILE_PX
        luma, damaged = windows(batch, np.arange(count), left, top, size_tiles)
        means = np.stack([luma[:, p::2][:, self.mask[p::2]].mean(axis=1) for p in (0, 1)], axis=1)
        means[damaged.any(axis=(1, 2))] = np.nan
        return means - self.ground.brightness(batch) if self.ground else means


def lamp_in_box(box_px: Box) -> Lamp:
    """The lamp as set by hand: all of a box."""
    left, top, right, bottom = box_px
    x0, y0 = left // TILE_PX * TILE_PX, top // TILE_PX * TILE_PX
    mask = np.zeros([-(-side // TILE_PX) * TILE_PX for side in (bottom - y0, right - x0)], bool)
    mask[top - y0 : bottom - y0, left - x0 : right - x0] = True
    return Lamp(box_px, (x0 // TILE_PX, y0 // TILE_PX), mask)


def lamp_of(blinker: Blinker, source: VideoSource) -> Lamp:
    """Watch the clearest flash in the best tile, and keep the pixels that follow it linearly."""
    column, row = (blinker.best_px // TILE_PX).astype(int).tolist()
    for rise in blinker.rises[:MOST_FLASHES_TRIED]:
        luma, damaged = _tiles_around(source, rise, column, row)
        if not damaged.any():
            break
    fields = luma.reshape(len(luma), TILE_PX // 2, 2, TILE_PX).transpose(0, 2, 1, 3)
    gains = fields - fields[0]
    sums = gains.sum(axis=(2, 3))
    mask = np.zeros((TILE_PX, TILE_PX), bool)
    for parity in (0, 1):
        # A flash of one field shows in one parity only, which then stands for both.
        shown = parity if sums[:, parity].max() > sums.max() / 2 else 1 - parity
        brightest = sums[:, shown].argmax(), shown
        mask[parity::2] = _linear_pixels(fields[brightest], gains[brightest])
    ground = blinker.ground_tile and Lamp(blinker.box_px, blinker.ground_tile, np.ones_like(mask))
    return Lamp(blinker.box_px, (column, row), mask, ground or None)


def _tiles_around(source: VideoSource, frame: int, column: int, row: int) -> tuple[Floats, Bools]:
    """One tile of the frame and of its two neighbours, and which of these are dropouts."""
    parts = [
        batch.tiles(which, np.full_like(which, column), np.full_like(which, row))
        for batch in source.batches(frame + np.arange(-1, 2))
        for which in [np.arange(len(batch.frames))]
    ]
    luma, damaged = (np.concatenate(part) for part in zip(*parts, strict=True))
    return luma.astype(float), damaged


def _linear_pixels(lit: Floats, gain: Floats) -> Bools:
    """The pixels that the lamp lights; only those that it does not clip, if they are enough."""
    lamp = gain >= min(MIN_SHARE_OF_PEAK * gain.max(), gain.max())
    unclipped = lamp & (lit < CLIPPED_LUMA)
    clips = unclipped.sum() < (1 - MAX_CLIPPED_SHARE) * lamp.sum()
    if clips and np.linalg.norm(gain[unclipped]) >= MIN_UNCLIPPED_SIGNAL:
        return unclipped
    room = np.ones((SHAKE_PX + 1, 2 * SHAKE_PX + 1), np.uint8)
    return cv2.dilate(lamp.astype(np.uint8), room) > 0


def lit_share(brightness: Floats, frame_period_s: float) -> Floats:
    """From (frames, fields in time order) brightness to 0 for dark and 1 for lit throughout.

    Both levels are followed through the video, and for each parity apart, since the two see
    different rows of the lamp. All is NaN if it never flashes.
    """
    span = max(2, round(LEVEL_SPAN_S / frame_period_s))
    lit = _roughly_lit(brightness, span)
    if not lit.any():
        return np.full_like(brightness, np.nan)
    before, after = np.roll(lit, 1), np.roll(lit, -1)
    dark = ~(lit | before | after) & np.isfinite(brightness)
    excess = brightness - _follow(brightness, dark, partial(_of_groups, count=span))
    throughout = lit & before & after
    if len(true_spans(throughout.ravel())) >= 0.8 * len(true_spans(lit.ravel())):
        full = _follow(excess, throughout, _of_flashes)
    else:  # too short a flash to fill a field for certain: its brightest come nearest
        own = [column[chosen] for column, chosen in zip(excess.T, lit.T, strict=True)]
        columns = [column if len(column) > 2 else excess[lit] for column in own]
        full = np.array([np.quantile(column, 0.9, method="higher") for column in columns])
    return np.clip(excess / np.maximum(full, 1e-3), 0, 1)


def _roughly_lit(brightness: Floats, span: int) -> Bools:
    starts = np.arange(0, len(brightness), span)
    lows = np.nan_to_num(np.fmin.reduceat(brightness, starts), nan=255)
    # An opening takes off what is as short as a flash, and follows any slower drift.
    width = 3 + round(1.5 * _flash_frames(brightness) / span)
    padded = np.pad(lows, ((width - 1, width - 1), (0, 0)), constant_values=255)
    eroded = sliding_window_view(padded, width, axis=0).min(axis=2)
    floor = sliding_window_view(eroded, width, axis=0).max(axis=2)
    frames = np.arange(len(brightness))
    floor = np.transpose([np.interp(frames, starts + span / 2, column) for column in floor.T])
    excess = np.nan_to_num(brightness - floor)
    highs = np.sort(np.maximum.reduceat(excess.max(axis=1), starts))
    # One span in two hundred may be a freak, such as a white sleeve in front of the lamp.
    flash = np.median(highs[highs >= highs[-1 - len(highs) // 200] / 2])
    noise = np.median(np.abs(np.diff(excess, axis=0))) if len(excess) > 1 else 0.0
    return excess > max(LIT_SHARE * flash, MIN_FLASH_NOISES * noise, 1.0)


def _flash_frames(brightness: Floats) -> float:
    """How long the longer flashes last, from each sudden rise to the next sudden fall."""
    level = brightness.max(axis=1)
    steps = np.nan_to_num(level[2:] - level[:-2])
    sudden = np.sort(np.abs(steps))[::-1][len(steps) // 200 :].max(initial=0) / 2
    rises, falls = np.flatnonzero(steps > sudden), np.flatnonzero(steps < -sudden)
    following = np.searchsorted(falls, rises)
    ended = following < len(falls)
    return float(np.quantile(falls[following[ended]] - rises[ended], 0.8)) if ended.any() else 0.0


def _follow(values: Floats, chosen: Bools, medians: Medians) -> Floats:
    """In each column, the line through the `medians` of its chosen values, or else another's."""
    levels = np.full_like(values, np.nan)
    for column in range(values.shape[1]):
        source = column if chosen[:, column].any() else int(chosen.sum(axis=0).argmax())
        if chosen[:, source].any():
            knots = medians(values[:, source], chosen[:, source])
            levels[:, column] = np.interp(np.arange(len(values)), *knots)
    return levels


def _of_groups(values: Floats, chosen: Bools, count: int) -> tuple[Floats, Floats]:
    """The middle frame and the median of each `count` chosen values."""
    frames = np.flatnonzero(chosen)
    size = min(count, len(frames))
    starts = np.r_[np.arange(0, len(frames) - size, size), len(frames) - size]
    groups = frames[starts[:, None] + np.arange(size)]
    return groups.mean(axis=1), np.median(values[groups], axis=1)


def _of_flashes(values: Floats, chosen: Bools) -> tuple[Floats, Floats]:
    """Each flash's median, at both of its ends: exposure may change from one to the next."""
    spans = true_spans(chosen)
    medians = [np.median(values[start:stop]) for start, stop in spans]
    return (spans - np.array([0.0, 1])).ravel(), np.repeat(medians, 2)
