"""How much of a field a flash lit, from pixels whose luma is nearly linear in its light.

Luma is not light: through gamma, knee and clipping, the core of a lamp that was lit for a tenth of
a field can read as fully lit, which dates the flash several milliseconds early. So the core says
only whether the lamp is lit. How much of a field it lit is read from pixels that it brightens but
little, its halo and what it shines on, for which any camera is nearly linear.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from pollex.arrays import Floats, Luma, true_spans
from pollex.tracking.levels import LIT_SHARE

BLACK_LUMA, KNEE_LUMA, CLIPPED_LUMA = 16, 195, 230  # a knee lies at about 85% of white
LUMAS = np.arange(256.0)
BT709 = (np.maximum(LUMAS - BLACK_LUMA, LUMAS / 100) / 219 + 0.099) ** (1 / 0.45)  # light, by luma
SPREAD = 9, 5  # columns, and rows of a field
LEAST_NOISE_LUMA, MOST_PICTURES = 1.0, 200
# Pixels bend the same way, so a bend counts for more than noise, which averages out.
COHERENCES, MAX_NOISE = 5 / 2.0 ** np.arange(8), 0.04

PARTLY = 0.04  # a field within this of dark or lit may be so
LEAST_GAIN = 1.5  # times a pixel's noise
STEADY = 0.8  # a reading that often falls below this in mid-flash is of no use
BENDS = np.r_[0:8:0.1, -3:0:0.1] + 0.01  # log of how much steeper a curve is at 0 than at 1
SHARE_ERROR, MIN_LOG_ODDS = 0.02, 3.0


@dataclass(frozen=True)
class LampView:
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

    def meter(self, curve: Floats, error: Floats) -> "Meter":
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
        return Meter(curve, weights, float(np.sqrt((weights**2 * variance).sum(axis=1).mean())))


@dataclass(frozen=True)
class Meter:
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


def linear_share(core: Floats, view: LampView, reading: Callable[[Meter], Floats]) -> Floats:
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

    def faintest(curve: Floats, error: Floats) -> Meter:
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


def straightened(share: Floats) -> Floats:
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
