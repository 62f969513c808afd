"""The path of one move between its fields, with no assumption about the move's shape.

Raw speed is noisy, and a low-pass filter spreads a move into its rests, so that the onset comes
early. This is a smoothing spline whose stiffness is learnt at each instant instead:

    x(t) = a quadratic + Σ_j u_j (t − τ_j)₊² + noise,    u_j ~ N(0, q_j)

The u_j are steps in acceleration at knots τ_j, two to a field. Their variances q_j are fitted by
maximum evidence (MacKay's update, pooled over neighbouring knots). They vanish in the rests, which
pins the start, and grow wherever the thumb does something sudden. The noise has the
autocovariance of the run's own rests, so a tremor is carried through the move and taken out.
"""

import numpy as np
import scipy

from pollex.arrays import Bools, Floats, Ints
from pollex.motion.track import is_known, smooth

TREMOR_ABOVE_HZ = 2.0  # slower change at rest is the thumb's own course
NOISE_MEMORY_S = 2.0  # longer lags of the autocovariance are mostly chance
OUTLIER_OVER_USUAL = 5.0
KNOTS_PER_FIELD = 2
STEPS_PER_FIELD = 20
POOLED_SHARE = 1 / 50  # of the fields, and at least one: a slower move is pooled over longer
UPDATES = 6  # onsets change by under 0.1 ms after these


def rest_autocovariance(path: Floats, resting: Bools, period_s: float, floor: float) -> Floats:
    """(n,) by lag in fields, of one coordinate's noise and tremor.

    Parameters
    ----------
    path, resting
        (n, d) with NaN where unseen, and (n,) the fields that are well away from any move.
    period_s
        Between fields.
    floor
        The least standard deviation that is believed.
    """
    count, resting = len(path), resting & is_known(path)
    spectrum = np.zeros(count + 1)
    if resting.sum() * period_s > 1 / TREMOR_ABOVE_HZ:
        still = np.where(resting[:, None], path, np.nan)
        noise = np.nan_to_num(still - smooth(still, TREMOR_ABOVE_HZ, period_s))
        size = np.linalg.norm(noise, axis=1)
        noise[size > OUTLIER_OVER_USUAL * np.median(size[resting])] = 0
        power = np.mean(np.abs(np.fft.rfft(noise, 2 * count, axis=0)) ** 2, axis=1)
        lag_s = np.abs(np.fft.fftfreq(2 * count)) * 2 * count * period_s
        tapered = np.fft.irfft(power / resting.sum()) * np.exp(-lag_s / NOISE_MEMORY_S)
        spectrum = np.fft.rfft(tapered).real
    # No frequency is taken to be cleaner than the usual one, least of all those filtered out.
    return np.fft.irfft(np.maximum(spectrum, max(np.median(spectrum), floor**2)))[:count]


def fit_path(fields: Ints, points: Floats, autocovariance: Floats) -> tuple[Floats, Floats]:
    """A move's path at fine steps.

    Parameters
    ----------
    fields, points
        (m,) the numbers of the fields, with some rest on either side, and the (m, d) marker.
    autocovariance
        From `rest_autocovariance`.

    Returns
    -------
    (f,) evenly spaced fractional field numbers, and the (f, d) path at them.
    """
    stride = np.median(np.diff(fields))
    at = (fields - fields[0]) / stride
    knots = np.arange(0.5, at[-1] * KNOTS_PER_FIELD) / KNOTS_PER_FIELD

    def bases(where: Floats) -> tuple[Floats, Floats]:
        return np.vander(where / at[-1], 3), np.maximum(where[:, None] - knots, 0) ** 2

    noise = np.linalg.cholesky(autocovariance[np.abs(fields[:, None] - fields)])
    quadratic, steps, data = (
        scipy.linalg.solve_triangular(noise, each, lower=True)
        for each in (*bases(at), points - points[0])
    )
    # The quadratic is free, so only what it cannot explain says anything about the steps.
    contrasts = np.linalg.qr(quadratic, mode="complete")[0][:, 3:].T
    pooled = KNOTS_PER_FIELD * max(POOLED_SHARE * at[-1], 1)
    weights = _sparse_weights(contrasts @ steps, contrasts @ data, autocovariance[0], pooled)
    course = np.linalg.lstsq(quadratic, data - steps @ weights)[0]
    fine = np.arange(0, at[-1] * STEPS_PER_FIELD + 1) / STEPS_PER_FIELD
    quadratic, steps = bases(fine)
    return fields[0] + fine * stride, points[0] + quadratic @ course + steps @ weights


def _sparse_weights(design: Floats, data: Floats, variance: float, pooled: float) -> Floats:
    """(k, d) posterior mean of u in data = design @ u + white noise, with each q_j learnt."""
    variances = np.full(design.shape[1], 10 * variance)
    for _ in range(UPDATES + 1):
        covariance = (design * variances) @ design.T + np.eye(len(data))
        gain = variances * np.linalg.solve(covariance, design)
        weights = gain.T @ data
        shares = [np.mean(weights**2, axis=1), np.sum(design * gain, axis=0)]
        power, determined = scipy.ndimage.gaussian_filter1d(shares, pooled)
        variances = power / determined.clip(min=1e-12)
    return np.asarray(weights)
