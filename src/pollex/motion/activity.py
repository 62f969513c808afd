"""The stretches of a track in which the marker is under way."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from pollex.arrays import Bools, Floats, true_spans

BLURS_S = (0.04, 0.08, 0.16)  # the first that stills the tremor; a Gaussian does not ring
ACTIVE_MM_S = (3.0, 20.0)  # the least and the most that the threshold can be
ACTIVE_OVER_RESTING = 4.0  # times the speed of the quietest 30% of the fields
BRISK_OVER_ACTIVE = 4.0  # a slower move begins well below the threshold, or never reaches it
SLOW_BLUR_S = 0.2
SLOW_MM_S = (0.7, 5.0)
MIN_STILL_S = 0.1  # a shorter halt is part of the move


def find_active(path_mm: Floats, known: Bools, period_s: float, min_mm: float) -> Bools:
    """(n,) from a path with its gaps bridged. A gap is active if it hides over `min_mm`."""
    for blur_s in BLURS_S:
        speed_mm_s = _blurred_speed(path_mm, blur_s, period_s)
        limit_mm_s = _limit(speed_mm_s[known], ACTIVE_MM_S)
        if limit_mm_s < ACTIVE_MM_S[1]:
            break
    active = speed_mm_s > limit_mm_s
    slow_mm_s = _blurred_speed(path_mm, SLOW_BLUR_S, period_s)
    for start, stop in true_spans(known & (slow_mm_s > _limit(slow_mm_s[known], SLOW_MM_S))):
        gentle = speed_mm_s[start:stop].max() < BRISK_OVER_ACTIVE * limit_mm_s
        if gentle and reach_mm(path_mm, start, stop) > min_mm:
            active[start:stop] = True
    for start, stop in true_spans(~known):
        if reach_mm(path_mm, start, stop) > min_mm:
            active[start:stop] = True
    for start, stop in true_spans(~active):
        if start > 0 and stop < len(active) and (stop - start) * period_s < MIN_STILL_S:
            active[start:stop] = True
    return active


def speed_of(path_mm: Floats, step_s: float) -> Floats:
    return np.linalg.norm(np.gradient(path_mm, step_s, axis=0), axis=1)


def reach_mm(path_mm: Floats, start: int, stop: int) -> float:
    """The farthest that the marker gets, from the field before `start` up to the field `stop`."""
    part_mm = path_mm[max(start - 1, 0) : stop + 1]
    return float(np.linalg.norm(part_mm - part_mm[0], axis=1).max())


def _blurred_speed(path_mm: Floats, blur_s: float, period_s: float) -> Floats:
    return speed_of(gaussian_filter1d(path_mm, blur_s / period_s, axis=0, mode="nearest"), period_s)


def _limit(speed_mm_s: Floats, bounds_mm_s: tuple[float, float]) -> float:
    return float(np.clip(ACTIVE_OVER_RESTING * np.quantile(speed_mm_s, 0.3), *bounds_mm_s))
