"""A continuous path through the fields of one move, as smooth as they allow.

Noise in the speed blurs an onset, and a low-pass filter moves it early. So the bulk of the move
is fitted as one stroke with a beta-shaped speed profile, whose sharp start needs no filter. What
that leaves over (a correction, an overshoot) is added back, smoothed just down to the noise.
"""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import leastsq
from scipy.special import betainc

from pollex.arrays import Bools, Floats
from pollex.motion.smoothing import smooth

STEPS_PER_FIELD = 20
CUTOFFS_HZ = (1.0, 2.0, 3.5, 5.0, 7.0, 10.0, 14.0)
NOISE_ALLOWANCE = 1.3  # what is left may exceed the rests' noise by this factor
ONE_STROKE_NOISES = 5.0  # a move that lies farther from the fitted stroke is not one stroke
BOW_DEGREE = 3


def fit_path(
    time_s: Floats, xyz_mm: Floats, known: Bools, span_s: tuple[float, float], noise_mm: float
) -> tuple[Floats, Floats]:
    """Fine times, and the (m, 3) path at them. `span_s` is a rough start and end of the move."""
    fine_s = np.linspace(time_s[0], time_s[-1], (len(time_s) - 1) * STEPS_PER_FIELD + 1)
    seen_s, seen_mm = time_s[known], xyz_mm[known]
    start_s, duration_s = span_s[0], span_s[1] - span_s[0]

    def shapes(shape: Floats, at_s: Floats) -> Floats:
        """Powers of the share of the way covered; `shape` is 0 for a least-jerk stroke."""
        stretch, rise, fall = np.exp(np.clip(shape[1:], -1.5, 1.5))
        share = (at_s - start_s - shape[0] * duration_s) / (duration_s * stretch)
        way = betainc(1 + 2 * rise, 1 + 2 * fall, np.clip(share, 0, 1))
        return np.vander(2 * way - 1, BOW_DEGREE + 1)

    def weights(basis: Floats) -> Floats:
        gram = basis.T @ basis + 1e-9 * np.eye(BOW_DEGREE + 1)
        return np.asarray(np.linalg.solve(gram, basis.T @ seen_mm), float)

    def misfit(shape: Floats) -> Floats:
        basis = shapes(shape, seen_s)
        # Where a move spans too few fields to tell its profile, that of least jerk prevails.
        return np.r_[(basis @ weights(basis) - seen_mm).ravel(), noise_mm * shape[2:]]

    best = leastsq(misfit, np.full(4, 0.01), ftol=1e-4, maxfev=100, full_output=True)[0]
    stroke_mm = shapes(best, fine_s) @ weights(shapes(best, seen_s))
    if _rms_mm((xyz_mm - stroke_mm[::STEPS_PER_FIELD])[known]) > ONE_STROKE_NOISES * noise_mm:
        stroke_mm[:] = 0  # its corners would stand where the move has none
    left_mm = _down_to_noise(xyz_mm - stroke_mm[::STEPS_PER_FIELD], known, noise_mm, time_s)
    return fine_s, stroke_mm + CubicSpline(time_s, left_mm)(fine_s)


def _down_to_noise(values_mm: Floats, known: Bools, noise_mm: float, time_s: Floats) -> Floats:
    for cutoff_hz in CUTOFFS_HZ:
        smoothed_mm = smooth(values_mm, known, cutoff_hz, time_s[1] - time_s[0])
        if _rms_mm((values_mm - smoothed_mm)[known]) <= NOISE_ALLOWANCE * noise_mm:
            break
    return smoothed_mm


def _rms_mm(offsets_mm: Floats) -> float:
    return float(np.sqrt((offsets_mm**2).sum(axis=1).mean()))
