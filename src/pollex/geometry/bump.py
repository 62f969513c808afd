"""A camera that moved within a run, seen as a lasting change in the epipolar error of the rests.

The error may depend on where the marker is, both before a bump (lighting, a rough calibration) and
because of one (a pan tilts the epipolar lines). So it is modelled as a plane over the picture,
and one plane for the whole run is compared with one for each side of a split.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Floats, Ints

ANOTHER_PLACE_PX = 8.0
MIN_STEP_SHARE = 0.05  # of the limit for the epipolar error
MIN_STEP_SCATTERS = 4.5  # a steady drift looks like a step of 3.5
MAX_CHANCE = 1e-6


@dataclass(frozen=True)
class Bump:
    last_before: int  # index of a rest
    first_after: int
    step_px: float


def find_bump(rest_px: Floats, error_px: Floats, limit_px: float) -> Bump | None:
    """From the (2, m, 2) image points of the rests, in order, and their (m,) epipolar errors."""
    kept = _without_strays(error_px, limit_px)
    splits = np.arange(1, len(kept))
    if not len(splits):
        return None
    place = (rest_px[0, kept] - rest_px[0, kept].mean(axis=0)) / ANOTHER_PLACE_PX
    rows = np.column_stack([np.ones(len(kept)), place, error_px[kept]])
    products = rows[:, :, None] * rows[:, None]
    sums = np.cumsum(products, axis=0)
    apart = _unexplained(sums[splits - 1]) + _unexplained(sums[-1] - sums[splits - 1])
    split, left, whole = splits[apart.argmin()], apart.min(), _unexplained(sums[-1])
    # At one place alone, a reflection or a finger may have spoilt the marker.
    if not all(map(_has_two_places, np.split(rest_px[:, kept], [split], axis=1))):
        return None
    if all(np.median(abs(side)) > limit_px for side in np.split(error_px[kept], [split])):
        return None  # the calibration never fitted, which is another fault
    # The constant step that would explain as much.
    step_px = float(np.sqrt(max(whole - left, 0) * len(kept) / (split * (len(kept) - split))))
    freedom = max(len(kept) - 6, 1)
    but_one = _unexplained(sums[-1] - products).min()  # one odd rest is no lasting change
    stands_out = (
        step_px > max(MIN_STEP_SHARE * limit_px, MIN_STEP_SCATTERS * np.sqrt(left / freedom))
        and min(left / but_one, 1) ** (freedom / 2) < MAX_CHANCE
    )
    if stands_out or (step_px > limit_px and left < whole / 10):
        return Bump(int(kept[split - 1]), int(kept[split]), step_px)
    return None


def _without_strays(error_px: Floats, limit_px: float) -> Ints:
    """The rests that are like their neighbours, as one with a false marker is not."""
    neighbours_px = sliding_window_view(np.pad(error_px, 2, mode="reflect"), 5)
    return np.flatnonzero(abs(error_px - np.median(neighbours_px, axis=1)) <= limit_px)


def _has_two_places(rest_px: Floats) -> bool:
    """In both cameras' pictures."""
    return bool(np.ptp(rest_px, axis=1).max(axis=1).min() > ANOTHER_PLACE_PX)


def _unexplained(sums: Floats) -> Floats:
    """The squared error that the best plane leaves, from (..., 4, 4) sums of products."""
    ridge = np.diag([0, 0.01, 0.01])  # two places fix no plane
    plane = np.linalg.solve(sums[..., :3, :3] + ridge, sums[..., :3, 3:])
    return (sums[..., 3, 3] - (sums[..., 3:, :3] @ plane)[..., 0, 0]).clip(1e-12)
