"""The share of each field's exposure during which the lamp was lit.

Luma is not light: through gamma, knee and clipping, the core of a lamp that was lit for a tenth of
a field can read as fully lit, which dates the flash several milliseconds early. So the core says
only whether the lamp is lit. How much of a field it lit is read from pixels that it brightens but
little, its halo and what it shines on, for which any camera is nearly linear.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma, true_spans
from pollex.tracking.levels import LIT_SHARE, between_levels, lit_share
from pollex.tracking.pixels import in_boxes
from pollex.video.source import TILE_PX, Batch, Box, VideoInfo, windows

HALO_PX, MOST_TILES = 4, 3  # read around the lamp's box; of a larger lamp, only a part of the rim
EDGE_SHARE, EDGE_FRAMES = 0.15, 3  # of a flash, a change that counts; frames read around it
PICTURES_AT_ONCE = 1000  # as floats, in memory

BLACK_LUMA, KNEE_LUMA, CLIPPED_LUMA = 16, 195, 230  # a knee lies at about 85% of white
LUMAS = np.arange(256.0)
BT709 = (np.maximum(LUMAS - BLACK_LUMA, LUMAS / 100) / 219 + 0.099) ** (1 / 0.45)  # light, by luma
SPREAD = 9, 5  # columns, and rows of a field
LEAST_NOISE_LUMA, MOST_PICTURES = 1.0, 200
# Pixels bend the same way, so a bend counts for more than noise, which averages out.
COHERENCES, MAX_NOISE = 5 / 2.0 ** np.arange(8), 0.04

PARTLY = 0.04  # a field within this of dark or lit may be so
MAX_MISFIT = 0.5  # an arm that passes the lamp brightens its box too, but not in its shape
LEAST_GAIN = 1.5  # times a pixel's noise
STEADY = 0.8  # a reading that often falls below this in mid-flash is of no use
BENDS = np.r_[0:8:0.1, -3:0:0.1] + 0.01  # log of how much steeper a curve is at 0 than at 1
SHARE_ERROR, MIN_LOG_ODDS = 0.02, 3.0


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
            flicker = min(2 * np.median(np.append(changes, 0)), self.step / 3)
            edges = np.r_[True, changes > max(EDGE_SHARE * self.step, flicker), True]
            near = np.convolve(edges, np.ones(2 * EDGE_FRAMES))[EDGE_FRAMES:-EDGE_FRAMES]
            which = which[near > 0]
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
        pictures, pixels_px = np.concatenate(self._windows), self._pixels_px()
        around = _mean(pictures, ~in_boxes(pixels_px, [self.box_px]))
        core = in_time_order(_without_flicker(brightness, around))
        share = lit_share(core, frame_period_s)
        if np.isnan(share).all():
            return share, None
        by_parity = np.full((max(frames[-1], read[-1]) + 1, 2), np.nan)
        sudden = _sudden(share.ravel())
        by_parity[frames[:, None, None], parities] = sudden.reshape(*share.shape, 1)
        width = TILE_PX * (self.window_tiles[2] - self.window_tiles[0])
        view = _View.of(pictures.reshape(len(read), 2, -1, width), by_parity[read])

        misfit = in_time_order(_in_parts(view.misfit, pictures))
        other = _is_no_flash(share.ravel(), sudden, core.ravel(), misfit.ravel())
        share[other.reshape(share.shape)] = np.nan

        def reading(meter: _Meter) -> Floats:
            light = np.where(np.isnan(brightness), np.nan, _in_parts(meter.light, pictures))
            return between_levels(in_time_order(light), share > LIT_SHARE).ravel()

        linear = _straightened(_linear_share(share.ravel(), view, reading))
        centre_px = _centre_px(view.lit - view.dark, pixels_px) if self.is_compact else None
        return linear.reshape(share.shape), centre_px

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
        lits = [pictures[is_lit[:, parity], parity][:MOST_PICTURES] for parity in shown]
        light = darks[0].mean(axis=(1, 2))
        return cls(
            dark=np.array([dark.mean(axis=0) for dark in darks]),
            lit=np.array([lit.mean(axis=0) for lit in lits]),
            variance=np.array([dark.var(axis=0) for dark in darks]) + LEAST_NOISE_LUMA**2,
            flicker=float(np.median(np.diff(light, append=light[0]) ** 2) / light.mean() ** 2),
        )

    def misfit(self, pictures: Luma) -> Floats:
        """(n, 2) what no share of a flash explains of each picture, as a share of a whole flash."""
        weights = (self.variance**-0.5).reshape(2, -1).astype(np.float32)
        gain = (self.lit - self.dark).reshape(2, -1).astype(np.float32) * weights
        change = (pictures - self.dark.reshape(2, -1).astype(np.float32)) * weights
        whole, along = (gain**2).sum(axis=1), np.einsum("nfp,fp->nf", change, gain)
        unexplained = np.einsum("nfp,nfp->nf", change, change) - along**2 / whole
        return np.asarray(np.sqrt(np.maximum(unexplained, 0) / whole), float)

    def meter(self, curve: Floats, error: Floats) -> "_Meter":
        """The generalised least squares for the lamp's light.

        `curve` gives the light for each luma, and `error` by how much luma that may be off in each
        pixel. The room's flicker is noise that all pixels share.
        """
        dark, lit = (np.interp(luma, LUMAS, curve).reshape(2, -1) for luma in (self.dark, self.lit))
        slope = np.interp(self.lit, LUMAS, np.gradient(curve)).reshape(2, -1)
        variance = slope**2 * self.variance.reshape(2, -1)
        # A pixel that the lamp seems to light by chance would pass for a very linear one.
        gain = (lit - dark) * (lit - dark > LEAST_GAIN * np.sqrt(variance))
        precision = 1 / (variance + (slope * error.reshape(2, -1)) ** 2)
        shared = (precision * dark * gain).sum(axis=1) * self.flicker
        shared /= 1 + (precision * dark**2).sum(axis=1) * self.flicker
        weights = precision * (gain - shared[:, None] * dark)
        weights /= np.maximum((weights * gain).sum(axis=1, keepdims=True), 1e-12)
        return _Meter(curve, weights, float(np.sqrt((weights**2 * variance).sum(axis=1).mean())))


@dataclass(frozen=True)
class _Meter:
    """One way to read the lamp's light, in which a whole flash is 1."""

    curve: Floats  # (256,) light, by luma
    weights: Floats  # (2, pixels)
    noise: float

    def light(self, pictures: Luma) -> Floats:
        """(n, 2) from (n, 2, pixels)."""
        light = cv2.LUT(pictures.reshape(len(pictures), -1), self.curve.astype(np.float32))
        return np.einsum(
            "nfp,fp->nf", light.reshape(pictures.shape), self.weights.astype(np.float32)
        )


def _linear_share(core: Floats, view: _View, reading: Callable[[_Meter], Floats]) -> Floats:
    """The core's (fields,) share, with the flashes read anew from the most linear steady pixels."""
    lit = core > LIT_SHARE
    steady = np.roll(lit, 1) & lit & np.roll(lit, -1)
    flashes = (np.roll(lit, 1) | lit | np.roll(lit, -1)) & (core > PARTLY / 2)
    gain = np.abs(view.lit - view.dark)
    bend = gain**2 / (8 * np.maximum(view.dark - BLACK_LUMA, 1) + 4 * gain)  # by gamma, at most
    clipped = gain * (view.lit > CLIPPED_LUMA)
    squeezed = gain * (view.lit > KNEE_LUMA) * (view.dark < KNEE_LUMA) + clipped
    # Sharpening and the codec spread the core's error to the pixels around it.
    squeezed += np.array([cv2.blur(field, SPREAD) for field in squeezed]) / 5
    clipped *= np.sqrt(np.count_nonzero(clipped))  # many that err alike must not add up
    squeezed += clipped

    def faintest(curve: Floats, error: Floats) -> _Meter:
        """The meter that shuns those errors most, while it is still precise."""
        meters = (view.meter(curve, coherence * error) for coherence in COHERENCES)
        return next(
            (meter for meter in meters if meter.noise < MAX_NOISE), view.meter(curve, 0 * error)
        )

    readings = [core, reading(faintest(LUMAS, clipped))]
    # Faint pixels tell whether the camera has a curve at all; a machine-vision one has none.
    meter = faintest(LUMAS, squeezed + bend)
    faint = reading(meter)
    misses = (readings[1] - faint)[flashes & ~steady & (faint < 1 - 2 * PARTLY)]
    noise = meter.noise * (2 if steady.any() else 3)  # with no whole field, the lit level errs too
    if len(misses) > 1 and np.sqrt(np.mean(misses**2)) > PARTLY / 2 + noise:
        readings.append(reading(faintest(BT709, squeezed + bend / 8)))
    *_, best = (r for r in readings if r is core or np.mean(np.append(r[steady], 1) > STEADY) > 0.9)
    return np.where(flashes & np.isfinite(best), best, core * (flashes | np.isnan(core)))


def _straightened(share: Floats) -> Floats:
    """With the bend undone under which the flashes are equally long and begin at any time.

    Some bend is in every pixel, as when a red lamp clips the red channel alone. It lengthens a
    flash by an amount that depends on where the fields cut it, and so it can be measured.
    """
    flashes = true_spans(share > PARTLY)
    flashes = flashes[np.diff(flashes)[:, 0] > 2]
    ends = share[flashes - (0, 1)]
    partly = (ends < 1 - PARTLY / 2).all(axis=1)
    if partly.sum() < 3:
        return share
    bends = BENDS[:, None, None]
    straight = np.expm1(bends * ends[partly]) / np.expm1(bends)
    widths = np.diff(flashes[partly])[:, 0] + straight.sum(axis=2)
    misses = np.abs(widths - np.median(widths, axis=1, keepdims=True))
    scatter = np.minimum(misses, 0.5).mean(axis=1) + SHARE_ERROR
    slopes = bends * (straight + 1 / np.expm1(bends))
    log_likelihood = np.log(slopes).sum(axis=(1, 2)) - partly.sum() * np.log(scatter)
    if log_likelihood.max() < log_likelihood[0] + MIN_LOG_ODDS:
        return share
    bend, edges = BENDS[log_likelihood.argmax()], (flashes - (0, 1)).ravel()
    share = share.copy()
    share[edges] = np.expm1(bend * share[edges]) / np.expm1(bend)
    return share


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
