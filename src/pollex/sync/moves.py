"""When the marker changed place in one camera's picture."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.pulses.edges import Edges
from pollex.sync.view import View

HALF_SPAN_S = 0.04  # over which the speed is taken
LEAST_MOVE_PX = 3.0
LEAST_SHARE_OF_USUAL = 0.08  # of a move's extent
REST_S = 0.12  # on both sides of a move, which give the epipolar error at rest
LONGEST_MOVE_S = 3.0
TIMING_SIGMA_S = 0.012  # perspective and a bowed path shift the middle of a move between views


@dataclass(frozen=True)
class Moves:
    """When the marker changed place in one view. Each field is (n,)."""

    start_s: Floats
    end_s: Floats
    middle_s: Floats  # of the travel
    whole: Bools  # seen from rest to rest

    def events(self, half_s: float) -> Edges:
        """The whole moves as a train."""
        return Edges(self.middle_s - half_s, self.middle_s + half_s)[self.whole]

    def without(self, which: Ints) -> "Moves":
        """All other moves."""
        kept = np.delete(np.arange(len(self.whole)), which)
        return Moves(self.start_s[kept], self.end_s[kept], self.middle_s[kept], self.whole[kept])

    def overlapping(self, start_s: float, end_s: float) -> Bools:
        """The moves that reach into a stretch."""
        return (self.end_s > start_s) & (self.start_s < end_s)


def find_moves(view: View) -> Moves:
    """Every change of place, also one that happened while the marker was not seen."""
    known = np.isfinite(view.points_px[:, 0])
    time_s, points_px = view.time_s[known], view.points_px[known]
    half, rest = (max(round(span_s / view.period_s), 1) for span_s in (HALF_SPAN_S, REST_S))
    if len(time_s) <= 2 * half:
        return Moves(np.empty(0), np.empty(0), np.empty(0), np.empty(0, bool))
    step_px = np.pad(np.hypot(*(points_px[2 * half :] - points_px[: -2 * half]).T), half)
    moving = step_px > max(5 * np.median(step_px), 0.04 * np.quantile(step_px, 0.99), 0.1)
    for stop, start in true_spans(moving).ravel()[1:-1].reshape(-1, 2):
        moving[stop:start] = start - stop <= rest
    spans = true_spans(moving)
    extent_px = np.array(
        [np.hypot(*np.ptp(points_px[a - half : b + half], axis=0)) for a, b in spans]
    )
    large_px = extent_px[extent_px > LEAST_MOVE_PX]
    usual_px = np.average(large_px, weights=large_px) if len(large_px) else 0
    first, stop = spans[extent_px > max(LEAST_MOVE_PX, LEAST_SHARE_OF_USUAL * usual_px)].T

    weight, moment = (np.r_[0, np.cumsum(step_px**2 * factor)] for factor in (1, time_s))
    middle_s = (moment[stop] - moment[first]) / (weight[stop] - weight[first])
    start_s, end_s = time_s[first], time_s[stop - 1]
    before, after = (first - rest).clip(0), (stop - 1 + rest).clip(None, len(time_s) - 1)
    whole = time_s[after] - time_s[before] < (after - before + 0.5) * view.period_s
    whole &= (after - before == stop - 1 - first + 2 * rest) & (end_s - start_s < LONGEST_MOVE_S)
    whole &= view.unbroken(start_s - REST_S, end_s + REST_S)
    return Moves(start_s, end_s, middle_s, whole)
