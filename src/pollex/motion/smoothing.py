"""A low-pass filter that can bridge gaps."""

import numpy as np
from scipy.linalg import solveh_banded

from pollex.arrays import Bools, Floats

_JERK = np.array([-1.0, 3.0, -3.0, 1.0])
_BRIDGE_WEIGHT = 1e-8  # keeps the equations solvable in long gaps
_HIGHEST_SHARE_OF_RATE = 0.3


def bridged(values: Floats, known: Bools) -> Floats:
    """(n, d) with straight lines across the gaps, and level beyond the ends."""
    rows = np.arange(len(values))
    return np.column_stack([np.interp(rows, rows[known], column[known]) for column in values.T])


def smooth(values: Floats, known: Bools, cutoff_hz: float, period_s: float) -> Floats:
    """Whittaker's smoother on (n, d) with a penalty on jerk, so gaps get a least-jerk path."""
    count = len(values)
    penalty = (2 * np.sin(np.pi * min(cutoff_hz * period_s, _HIGHEST_SHARE_OF_RATE))) ** -6
    bands = np.zeros((len(_JERK), count))
    for band in range(len(_JERK)):
        for tap in range(len(_JERK) - band):
            bands[band, tap : tap + max(count - 3, 0)] += penalty * _JERK[tap] * _JERK[tap + band]
    weights = np.where(known, 1.0, _BRIDGE_WEIGHT)
    bands[0] += weights
    level = values[known].mean(axis=0)
    pulled = weights[:, None] * (bridged(values, known) - level)
    return level + solveh_banded(bands, pulled, lower=True)
