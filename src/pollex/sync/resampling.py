"""A camera's image points at instants between its fields."""

import numpy as np

from pollex.arrays import Floats

# Six points follow the fastest move to a few thousandths of a pixel.
POINTS = 6
# Beside a gap the points all lie to one side, where a high order would magnify the noise.
POINTS_BESIDE_GAP = 4
SAME_INSTANT_S = 1e-6


def resample(time_s: Floats, points_px: Floats, period_s: float, wanted_s: Floats) -> Floats:
    """(m, 2) local polynomial through the (n, 2) points; NaN unless both neighbours are known."""
    known = np.isfinite(points_px[:, 0]) & np.isfinite(time_s)
    time_s, points_px = time_s[known], points_px[known]
    result = np.full((len(wanted_s), 2), np.nan)
    if not len(time_s):
        return result
    begins = np.diff(time_s, prepend=-np.inf) > 1.5 * period_s
    bounds = np.flatnonzero(np.r_[begins, True])
    left = (np.searchsorted(time_s, wanted_s + SAME_INSTANT_S) - 1).clip(0)
    span = np.cumsum(begins)[left] - 1
    first, stop = bounds[span], bounds[span + 1]

    exact = np.abs(wanted_s - time_s[left]) < SAME_INSTANT_S
    result[exact] = points_px[left[exact]]
    between = ~exact & (wanted_s > time_s[left]) & (left + 1 < stop)
    centred = np.minimum(left + 1 - first, stop - left - 1) >= POINTS // 2
    counts = np.where(centred, POINTS, np.minimum(stop - first, POINTS_BESIDE_GAP))
    for count in np.unique(counts[between]):
        rows = np.flatnonzero(between & (counts == count))
        start = np.clip(left[rows] + 1 - count // 2, first[rows], stop[rows] - count)
        result[rows] = _lagrange(
            time_s, points_px, start + np.arange(count)[:, None], wanted_s[rows]
        )
    return result


def _lagrange(time_s: Floats, points_px: Floats, nodes: np.ndarray, wanted_s: Floats) -> Floats:
    node_s = time_s[nodes] - wanted_s
    total = np.zeros((len(wanted_s), 2))
    for k, own_s in enumerate(node_s):
        others_s = np.delete(node_s, k, axis=0)
        total += np.prod(others_s / (others_s - own_s), axis=0)[:, None] * points_px[nodes[k]]
    return total
