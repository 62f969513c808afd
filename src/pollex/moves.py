"""When a marker moved and when it rested, in any coordinates: pixels or millimetres.

This is the one place where a path is cut into moves and rests. Every threshold is relative to
the path's noise or to the least move that counts, so the unit does not matter. The times are
good to a few fields; `pollex.motion` refines them.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from pollex.arrays import Bools, Floats, Ints, true_spans

LEAST_OF_USUAL = 1 / 7  # as 5 mm is of a thumb's 35 mm between positions
LEAST_PX = 3.0  # a spot's centre wanders less than this with the light and the focus
MOVE_S = 1.0  # about as long as a slow move, and shorter than a rest
HALT_S = 0.1  # a briefer halt is part of the move
BLURS_S = (0.04, 0.08, 0.16)  # the first that stills the tremor; a Gaussian does not ring
SLOW_BLUR_S = 0.2
OVER_RESTING = 4.0  # a marker is under way at this many times its speed at rest
# Bounds on that speed, in least moves a second: above a thumb's sag, and below any real move.
UNDER_WAY_PER_S = (0.6, 4.0)
SLOWLY_UNDER_WAY_PER_S = (0.14, 1.0)
# Two strokes are two moves if the speed stays under this share of their peak for this long,
# and for half a stroke, even if the first one's slow tail never ends. A correction follows sooner.
LULL_SHARE, LULL_S = 0.25, 0.25
BRIDGED_PERIODS = 2.5  # one missing field is no gap


@dataclass(frozen=True)
class Moves:
    """A marker's changes of place, in time order. Each field is (m,)."""

    start_s: Floats  # a little before the onset
    end_s: Floats
    middle_s: Floats  # of the travel, which is nearly the same instant in every view
    extent: Floats  # the farthest that it got from where it began, in the points' unit
    whole: Bools  # seen from rest to rest; otherwise the times only bound it

    def rests_s(self, first_s: float, last_s: float) -> Floats:
        """(m + 1, 2) start and end of the rests around the moves, from `first_s` to `last_s`."""
        return np.column_stack([np.r_[first_s, self.end_s], np.r_[self.start_s, last_s]])


def find_moves(time_s: Floats, points: Floats, least: float | None = None) -> Moves:
    """Every change of place, also one that happened while the marker was not seen.

    Parameters
    ----------
    time_s
        (n,) increasing. Fields may be missing.
    points
        (n, d) the marker, NaN where it was not seen.
    least
        A move takes the marker farther than this. If None, the points are pixels, and it is
        `least_move_px`.
    """
    seen = np.isfinite(points.sum(axis=1))
    if seen.sum() < 2:
        return Moves(np.empty(0), np.empty(0), np.empty(0), np.empty(0), np.empty(0, bool))
    least = least or least_move_px(time_s, points)
    time_s, path, known = _evenly(time_s, points, seen)
    period_s = float(time_s[1] - time_s[0])
    spans = true_spans(_under_way(path / least, known, period_s))
    extent = np.array([excursion(path, *span) for span in spans], dtype=float)
    spans, extent = spans[extent > least], extent[extent > least]
    start, stop = spans.T

    def summed(values: Floats | Bools, first: Ints, last: Ints) -> Floats:
        total = np.r_[0.0, np.cumsum(values)]
        return total[last] - total[first]

    energy = speed(path, period_s) ** 2
    middle_s = summed(energy * time_s, start, stop) / summed(energy, start, stop)
    halt = round(HALT_S / period_s)
    unknown = np.pad(~known, halt, constant_values=True)
    whole = summed(unknown, start, stop + 2 * halt) == 0
    return Moves(time_s[start], time_s[stop - 1], middle_s, extent, whole)


def least_move_px(time_s: Floats, points_px: Floats) -> float:
    """The least move that counts in (n, d) pixels: a seventh of the usual one."""
    later = np.searchsorted(time_s, time_s + MOVE_S).clip(max=len(time_s) - 1)
    steps_px = np.linalg.norm(points_px[later] - points_px, axis=1)
    steps_px = steps_px[steps_px > LEAST_PX]
    if not len(steps_px):
        return LEAST_PX
    # With these weights neither many twitches nor a few sweeps of the whole arm prevail.
    usual_px = np.quantile(steps_px, 0.5, weights=np.sqrt(steps_px), method="inverted_cdf")
    return max(LEAST_OF_USUAL * float(usual_px), LEAST_PX)


def speed(path: Floats, step_s: float) -> Floats:
    """(n,) along an (n, d) path that has a point every `step_s`."""
    return np.linalg.norm(np.gradient(path, step_s, axis=0), axis=1)


def excursion(path: Floats, start: int, stop: int) -> float:
    """The farthest that a path gets, from the point before `start` up to the point `stop`."""
    part = path[max(start - 1, 0) : stop + 1]
    return float(np.linalg.norm(part - part[0], axis=1).max())


def _evenly(time_s: Floats, points: Floats, seen: Bools) -> tuple[Floats, Floats, Bools]:
    """Even times, the path at them with straight lines across its gaps, and where it is known."""
    period_s = float(np.median(np.diff(time_s)))
    even_s = np.linspace(time_s[0], time_s[-1], round((time_s[-1] - time_s[0]) / period_s) + 1)
    seen_s = time_s[seen]
    path = np.column_stack([np.interp(even_s, seen_s, axis) for axis in points[seen].T])
    fence_s = np.r_[-np.inf, seen_s, np.inf]
    after_s = fence_s[np.searchsorted(fence_s, even_s - period_s / 4)]
    before_s = fence_s[np.searchsorted(fence_s, even_s + period_s / 4) - 1]
    return even_s, path, after_s - before_s < BRIDGED_PERIODS * period_s


def _under_way(path: Floats, known: Bools, period_s: float) -> Bools:
    """(n,) from a path in units of the least move."""

    def blurred_speed(blur_s: float, bounds: tuple[float, float]) -> tuple[Floats, float]:
        own = speed(
            scipy.ndimage.gaussian_filter1d(path, blur_s / period_s, axis=0, mode="nearest"),
            period_s,
        )
        resting = np.quantile(own[known], 0.3) if known.any() else 0.0
        return own, float(np.clip(OVER_RESTING * resting, *bounds))

    for blur_s in BLURS_S:
        brisk, limit = blurred_speed(blur_s, UNDER_WAY_PER_S)
        if limit < UNDER_WAY_PER_S[1]:
            break
    under_way = brisk > limit
    # A slow move begins well below that limit, or never reaches it.
    slow, slow_limit = blurred_speed(SLOW_BLUR_S, SLOWLY_UNDER_WAY_PER_S)
    gentle = [
        (start, stop)
        for start, stop in true_spans(known & (slow > slow_limit))
        if brisk[start:stop].max() < OVER_RESTING * limit
    ]
    for start, stop in [*gentle, *true_spans(~known)]:
        under_way[start:stop] |= excursion(path, start, stop) > 1
    for start, stop in true_spans(~under_way):
        if start > 0 and stop < len(path) and (stop - start) * period_s < HALT_S:
            under_way[start:stop] = True
    for start, stop in true_spans(under_way):
        under_way[start + _lulls(path[start:stop], brisk[start:stop], period_s)] = False
    return under_way


def _lulls(path: Floats, speeds: Floats, period_s: float) -> Ints:
    """The slowest point between each two strokes of a path that are moves of their own."""
    fast = true_spans(speeds >= LULL_SHARE * speeds.max())
    strokes = [(start, stop) for start, stop in fast if excursion(path, start, stop) > 1]
    lulls = [
        stop + speeds[stop:start].argmin()
        for (first, stop), (start, last) in pairwise(strokes)
        if start - stop > max(LULL_S / period_s, min(stop - first, last - start) / 2)
    ]
    return np.array(lulls, dtype=int)
