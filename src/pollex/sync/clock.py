"""A recorder's clock against the run's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pollex.arrays import Floats


@dataclass(frozen=True)
class Clock:
    """A recorder's own seconds as a piecewise-linear function of the run's."""

    # (m, 4) start_s, end_s, offset_s, rate, in time order. From start to end on the run's clock,
    # the recorder's time is offset_s + rate × the run's. Between pieces it did not record.
    pieces: Floats

    def to_own(self, time_s: ArrayLike) -> Floats:
        """The recorder's time at each of the run's; NaN outside the pieces."""
        start_s, end_s, offset_s, rate = self.pieces.T
        return _along(np.asarray(time_s, float), start_s, end_s, offset_s, rate)

    def to_run(self, own_s: ArrayLike) -> Floats:
        """The run's time at each of the recorder's; NaN outside the pieces."""
        start_s, end_s, offset_s, rate = self.pieces.T
        bounds_s = offset_s + rate * start_s, offset_s + rate * end_s
        return _along(np.asarray(own_s, float), *bounds_s, -offset_s / rate, 1 / rate)


def _along(x: Floats, start: Floats, end: Floats, offset: Floats, rate: Floats) -> Floats:
    piece = (np.searchsorted(start, x, "right") - 1).clip(0)
    return np.where(
        (x >= start[piece]) & (x <= end[piece]), offset[piece] + rate[piece] * x, np.nan
    )
