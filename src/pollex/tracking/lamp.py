"""The share of each field's exposure during which the lamp was lit.

Luma is not light: through gamma, knee and clipping, the core of a lamp that was lit for a tenth of
a field can read as fully lit, which dates the flash several milliseconds early. So the core says
only whether the lamp is lit. How much of a field it lit is read from pixels that it brightens but
little, its halo and what it shines on, for which any camera is nearly linear.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Floats, Ints, Luma, true_spans
from pollex.tracking.pixels import Box, in_boxes
from pollex.video.source import TILE_PX, Batch, VideoInfo, windows

HALO_PX, MOST_TILES = 4, 3  # read around the lamp's box; of a larger lamp, only a part of the rim
EDGE_SHARE, EDGE_FRAMES = (
    0.15,
    3,
)  # a change by this share of a flash, and the frames read around it

BLACK_LUMA, KNEE_LUMA, CLIPPED_LUMA = 16, 195, 230  # a knee lies at about 85% of white
LUMAS = np.arange(256.0)
BT709 = (np.maximum(LUMAS - BLACK_LUMA, LUMAS / 100) / 219 + 0.099) ** (1 / 0.45)  # light, by luma
SHARPENED = np.ones((3, 7), np.uint8)  # rows of a field, and columns
LEAST_NOISE_LUMA, MOST_PICTURES = 1.0, 200
COHERENCE = 5.0  # pixels bend the same way, so their bends do not average out as noise does

LEVEL_SPAN_S = 0.4  # over which the dark level is taken as steady
LIT_SHARE = 0.3  # of the usual flash; only sorts the fields that give the two levels
MIN_FLASH_NOISES = 8
FLASH_FACTOR = 1.6  # exposure changes a flash's height by less; a passing arm is no flash

PARTLY = 0.04  # a field within this of dark or lit may be so
EXPONENTS = np.geomspace(1, 6, 37)
SHARE_ERROR, MIN_LOG_ODDS = 0.02, 4.0

Medians = Callable[[Floats, Bools], tuple[Floats, Floats]]  # frames, and the level at each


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
        which = np.arange(len(batch.frames))
        if self.step:
            blocks = batch.thumbnails(region=self.window_tiles).reshape(len(which), -1)
            changes = np.abs(np.diff(blocks.astype(np.int16), axis=0)).max(axis=1)
            # The batch's ends count as changes, since one may lie just beyond them.
            edges = np.r_[True, changes > EDGE_SHARE * self.step, True]
            near = np.convolve(edges, np.ones(2 * EDGE_FRAMES))[EDGE_FRAMES:-EDGE_FRAMES]
            which = which[near > 0]
        left, top, right, bottom = self.window_tiles
        corners = np.full_like(which, left), np.full_like(which, top)
        luma, damaged = windows(batch, which, *corners, (right - left, bottom - top))
        fields = np.stack([luma[:, 0::2], luma[:, 1::2]], axis=1).reshape(len(which), 2, -1)
        inside = in_boxes(self._pixels_px(), [self.box_px])
        brightness = (fields * inside).sum(axis=2) / inside.sum(axis=1)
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
        core = in_time_order(brightness)
        if self.levels:
            return np.clip((core - self.levels[0]) / np.ptp(self.levels), 0, 1), None
        share, centre_px = lit_share(core, frame_period_s), None
        if self.step and np.isfinite(share).any():
            state = np.full((max(frames[-1], read[-1]) + 1, 2), np.nan)
            for column, own in zip(share.T, parities, strict=True):
                state[frames[:, None], own] = column[:, None]
            lit, left, _, right, _ = share > LIT_SHARE, *self.window_tiles
            pictures = np.concatenate(self._windows).reshape(
                len(read), 2, -1, TILE_PX * (right - left)
            )
            view = _View.of(pictures, state[read])

            def reading(curve: Floats, error: Floats) -> Floats:
                light = view.light(pictures, curve, error) + 0 * brightness
                return lit_share(in_time_order(light), frame_period_s, lit)

            share = _linear_share(view, reading) + 0 * share
            centre_px = _centre_px(view.lit - view.dark, self._pixels_px())
        return _straightened(share.ravel()).reshape(share.shape), centre_px

    def _pixels_px(self) -> Floats:
        """(2, pixels, 2) x and y of the window's pixels of each parity."""
        left, top, right, bottom = (TILE_PX * edge for edge in self.window_tiles)
        grid = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), axis=2)
        return np.stack([grid[0::2], grid[1::2]]).reshape(2, -1, 2).astype(float)


def lit_share(brightness: Floats, frame_period_s: float, lit: Bools | None = None) -> Floats:
    """From (frames, fields in time order) brightness to 0 for dark and 1 for lit throughout.

    Both levels are followed through the video, and for each parity apart, since the two see
    different rows of the lamp. `lit` says roughly which fields are lit, if that is known. The
    result is NaN where something else than a flash is seen, and everywhere if there is no flash.
    """
    span = max(2, round(LEVEL_SPAN_S / frame_period_s))
    lit = _roughly_lit(brightness, span) if lit is None else lit
    if not lit.any():
        return np.full_like(brightness, np.nan)
    before, after = np.roll(lit, 1), np.roll(lit, -1)
    dark = ~(lit | before | after) & np.isfinite(brightness)
    excess = brightness - _follow(brightness, dark, partial(_of_groups, count=span))
    throughout, flashes = lit & before & after & np.isfinite(brightness), true_spans(lit.ravel())
    if len(true_spans(throughout.ravel())) < 0.8 * len(flashes):
        # Too short a flash to fill a field for certain: its brightest come nearest.
        own = [column[chosen] for column, chosen in zip(excess.T, lit.T, strict=True)]
        columns = [column if len(column) > 2 else excess[lit] for column in own]
        full = np.array([np.nanquantile(column, 0.9, method="higher") for column in columns])
        return np.clip(excess / np.maximum(full, 1e-3), 0, 1)
    share = np.clip(excess / np.maximum(_follow(excess, throughout, _of_flashes), 1e-3), 0, 1)
    heights = np.array([np.fmax.reduce(excess.flat[start:stop]) for start, stop in flashes])
    ratios = heights / np.nanmedian(heights)
    for start, stop in flashes[(ratios > FLASH_FACTOR) | (ratios < 1 / FLASH_FACTOR)]:
        share.flat[start:stop] = np.nan if stop - start > 2 else share.flat[start:stop]
    return share


@dataclass(frozen=True)
class _View:
    """The lamp's window, by parity: (2, rows, columns) each."""

    dark: Floats
    lit: Floats
    variance: Floats  # of each pixel while the lamp is dark, as where the thumb passes
    flicker: float  # variance of the whole window's light, from frame to frame

    @classmethod
    def of(cls, pictures: Luma, share: Floats) -> Self:
        """From (n, 2, rows, columns) pictures, and roughly how much of each was lit."""
        is_dark, is_lit = share < PARTLY, share > 1 - LIT_SHARE
        # A flash of one field may show in one parity only, which then stands for both.
        shown = [parity if is_lit[:, parity].any() else 1 - parity for parity in (0, 1)]
        darks = [pictures[is_dark[:, parity], parity][:MOST_PICTURES] for parity in shown]
        lit = [pictures[is_lit[:, parity], parity][:MOST_PICTURES].mean(axis=0) for parity in shown]
        light = darks[0].mean(axis=(1, 2))
        return cls(
            dark=np.array([dark.mean(axis=0) for dark in darks]),
            lit=np.array(lit),
            variance=np.array([dark.var(axis=0) for dark in darks]) + LEAST_NOISE_LUMA**2,
            flicker=float(np.median(np.diff(light, append=light[0]) ** 2) / light.mean() ** 2),
        )

    def light(self, pictures: Luma, curve: Floats, error: Floats) -> Floats:
        """(n, 2) the lamp's light in each picture, by generalised least squares.

        `curve` gives the light for each luma, and `error` by how much luma it may be off in each
        pixel. The room's flicker is noise that all pixels share.
        """
        dark, lit, slope = (
            np.interp(luma, LUMAS, values).reshape(2, -1)
            for luma, values in (
                (self.dark, curve),
                (self.lit, curve),
                (self.lit, np.gradient(curve)),
            )
        )
        gain = lit - dark
        precision = 1 / (slope**2 * (self.variance + (COHERENCE * error) ** 2).reshape(2, -1))
        shared = (precision * dark * gain).sum(axis=1) * self.flicker
        shared /= 1 + (precision * dark**2).sum(axis=1) * self.flicker
        weights = precision * (gain - shared[:, None] * dark)
        weights *= 100 / (weights * gain).sum(axis=1, keepdims=True)
        light = cv2.LUT(pictures.reshape(len(pictures), -1), curve.astype(np.float32))
        return np.einsum("nfp,fp->nf", light.reshape(len(light), 2, -1), weights.astype(np.float32))


def _linear_share(view: _View, reading: Callable[[Floats, Floats], Floats]) -> Floats:
    """The lit share, read with the camera's curve undone if the lamp shows that there is one."""
    gain = np.abs(view.lit - view.dark)
    bend = gain**2 / (8 * np.maximum(view.dark - BLACK_LUMA, 1) + 4 * gain)  # by gamma, at most
    clipped = gain * (view.lit > CLIPPED_LUMA)
    plain, faint = reading(LUMAS, clipped), reading(LUMAS, clipped + bend)
    lit = plain > LIT_SHARE
    steady = np.roll(lit, 1) & lit & np.roll(lit, -1)
    edges = (np.roll(lit, 1) | lit | np.roll(lit, -1)) & ~steady
    partly = edges & (faint > PARTLY) & (faint < 1 - 2 * PARTLY)
    excess = (plain - faint)[partly]
    if len(excess) < 2 or excess.mean() < PARTLY / 2 + 2 * excess.std() / np.sqrt(len(excess)):
        return plain
    # Sharpening and the codec spread the core's error to the pixels around it.
    squeezed = gain * (view.lit > KNEE_LUMA) * (view.dark < KNEE_LUMA) + clipped
    around = np.array([cv2.dilate(field, SHARPENED) for field in squeezed])
    return np.where(edges, reading(BT709, squeezed + (around + bend) / 8), plain)


def _straightened(share: Floats) -> Floats:
    """Raised to the power under which the flashes are equally long and begin at any time.

    Some bend is in every pixel, as when a red lamp clips the red channel alone. It lengthens a
    flash by an amount that depends on where the fields cut it, and so it can be measured.
    """
    flashes = true_spans(share > PARTLY)
    flashes = flashes[np.diff(flashes)[:, 0] > 2]
    ends = share[flashes - (0, 1)]
    partly = (ends < 1 - PARTLY).all(axis=1)
    if partly.sum() < 3:
        return share
    powers = ends[partly] ** EXPONENTS[:, None, None]
    widths = np.diff(flashes[partly])[:, 0] + powers.sum(axis=2)
    misses = np.abs(widths - np.median(widths, axis=1, keepdims=True))
    scatter = np.minimum(misses, 0.5).mean(axis=1) + SHARE_ERROR
    slopes = EXPONENTS[:, None, None] * powers / ends[partly]
    log_likelihood = np.log(slopes).sum(axis=(1, 2)) - partly.sum() * np.log(scatter)
    if log_likelihood.max() < log_likelihood[0] + MIN_LOG_ODDS:
        return share
    straight, edges = share.copy(), np.r_[flashes[:, 0], flashes[:, 1] - 1]
    straight[edges] **= EXPONENTS[log_likelihood.argmax()]
    return straight


def _centre_px(gain: Floats, pixels_px: Floats) -> Floats | None:
    core = np.clip(gain / gain.max() - 0.5, 0, 0.3).ravel()
    points_px = pixels_px.reshape(-1, 2)
    on_rim = ((points_px == points_px.min(axis=0)) | (points_px == points_px.max(axis=0))).any(1)
    return None if core[on_rim].any() else np.average(points_px, axis=0, weights=core)


def _tiles_over(corners_px: np.ndarray) -> Box:
    (left, top), (right, bottom) = (
        np.floor(corners_px[0] / TILE_PX),
        np.ceil(corners_px[1] / TILE_PX),
    )
    return int(left), int(top), int(right), int(bottom)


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
