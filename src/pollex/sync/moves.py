"""The marker's moves as readings of one camera's clock against the other's.

A marker that moves across the epipolar lines leaves them unless both views are of one instant, so
each move gives the offset to a fraction of a millisecond. A move along those lines gives it only
roughly, from when each camera saw it.
"""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.pulses.edges import Edges, nearest
from pollex.stereo.rig import StereoRig
from pollex.sync.links import Links
from pollex.sync.view import View

HALF_SPAN_S = 0.04  # over which the speed is taken
LEAST_MOVE_PX = 3.0
LEAST_SHARE_OF_USUAL = 0.08  # of a move's extent
REST_S = 0.12  # on both sides of a move, which give the epipolar error at rest
LONGEST_MOVE_S = 3.0
PAIRING_S = 1.5  # the longest drop that a move alone can show
TIMING_SIGMA_S = 0.012  # perspective and a bowed path shift the middle of a move between views
CALIBRATION_PX = 0.1  # error that varies along a path, and so mimics a lag
LEAST_SIGMA_PX = 0.02
MISFIT_PX = 0.6
SAME_POINT_PX = 4.0  # epipolar error up to which two views may be of one point
ITERATIONS = 4


@dataclass(frozen=True)
class Moves:
    """When the marker changed place in one view. Each field is (n,)."""

    start_s: Floats
    end_s: Floats
    middle_s: Floats  # of the travel
    whole: Bools  # seen from rest to rest

    @property
    def edges(self) -> Edges:
        """The moves as a train of events."""
        return Edges(self.middle_s - TIMING_SIGMA_S, self.middle_s + TIMING_SIGMA_S)

    def without(self, which: Ints) -> "Moves":
        """All other moves."""
        columns = self.start_s, self.end_s, self.middle_s, self.whole
        return Moves(*(np.delete(column, which) for column in columns))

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
    whole &= np.searchsorted(view.breaks_s, start_s) == np.searchsorted(view.breaks_s, end_s)
    return Moves(start_s, end_s, middle_s, whole)


def move_links(
    views: tuple[View, View], moves: tuple[Moves, Moves], rig: StereoRig, rough: Links
) -> tuple[Links, Bools]:
    """A reading from each move that both cameras saw alike, near the offsets of `rough`.

    Also gives (n, 2) whether the views agree on its very start and its very end; if not, frames
    may be missing there.
    """
    i, j = _pairs(moves, rough)
    if not len(i):
        return rough[i], np.empty((0, 2), bool)
    timing_s = moves[1].middle_s[j] - moves[0].middle_s[i]
    paths = _Paths(views, moves[0].start_s[i], moves[0].end_s[i], rig)
    offset_s, error_px, speed_px_s = paths.align(timing_s)

    rms_px = np.sqrt(np.nanmean(error_px**2, axis=1))
    peak_px_s = np.nanmax(np.abs(speed_px_s), axis=1) + 1e-9
    noise_s = rms_px / (np.sqrt(np.nansum(speed_px_s**2, axis=1)) + 1e-9)
    sigma_s = np.minimum(np.hypot(noise_s, LEAST_SIGMA_PX / peak_px_s), TIMING_SIGMA_S)
    reach_s = 3 * np.minimum((CALIBRATION_PX + rms_px) / peak_px_s, TIMING_SIGMA_S)

    alike, ends_alike = paths.progress_agrees(offset_s)
    alike &= np.nanmax(np.abs(error_px), axis=1) < max(MISFIT_PX, 6 * np.median(rms_px))
    alike &= np.nanmax(np.abs(paths.epipolar_px(offset_s)), axis=1) < SAME_POINT_PX
    alike &= np.abs(offset_s - timing_s) < 4 * TIMING_SIGMA_S
    alike &= (np.bincount(i, alike)[i] == 1) & (np.bincount(j, alike)[j] == 1)
    times = moves[0].start_s[i], moves[0].end_s[i]
    links = Links(*times, offset_s, np.zeros(len(i)), sigma_s, reach_s, np.ones(len(i), bool), i, j)
    return links[alike], ends_alike[alike]


def _pairs(moves: tuple[Moves, Moves], rough: Links) -> tuple[Ints, Ints]:
    """For each move, camera 2's nearest by the reading before it and by the one after it."""
    if not len(moves[1].whole):
        return np.empty(0, int), np.empty(0, int)
    own = np.flatnonzero(moves[0].whole)
    after = np.searchsorted(rough.time_s, moves[0].middle_s[own])
    i, reading = np.r_[own, own], np.r_[after - 1, after].clip(0, len(rough) - 1)
    expected_s = moves[0].middle_s[i] + rough.offset_s[reading]
    j = nearest(moves[1].middle_s, expected_s)
    near = moves[1].whole[j] & (np.abs(moves[1].middle_s[j] - expected_s) < PAIRING_S)
    i, j = np.unique(np.c_[i, j][near], axis=0).T
    return i, j


class _Paths:
    """Camera 1's fields of some moves, one move in each row, padded with NaN."""

    def __init__(
        self, views: tuple[View, View], start_s: Floats, end_s: Floats, rig: StereoRig
    ) -> None:
        own, self.other, self.rig = views[0], views[1], rig
        first, stop = np.searchsorted(own.time_s, [start_s - REST_S, end_s + REST_S])
        rows = first[:, None] + np.arange((stop - first).max())
        self.used = rows < stop[:, None]
        rows = rows.clip(None, len(own.time_s) - 1)
        self.time_s = own.time_s[rows]
        self.points_px = np.where(self.used[..., None], own.points_px[rows], np.nan)
        self.progress = _progress(self.points_px)
        self.period_s = own.period_s

    def other_px(self, offset_s: Floats) -> Floats:
        points_px = np.full_like(self.points_px, np.nan)
        points_px[self.used] = self.other.points_at((self.time_s + offset_s[:, None])[self.used])
        return points_px

    def _epipolar_px(self, own_px: Floats, other_px: Floats) -> Floats:
        error_px = np.full(self.used.shape, np.nan)
        error_px[self.used] = self.rig.epipolar_px(np.stack([own_px, other_px])[:, self.used])
        return error_px

    def epipolar_px(self, offset_s: Floats) -> Floats:
        return self._epipolar_px(self.points_px, self.other_px(offset_s))

    def align(self, timing_s: Floats) -> tuple[Floats, Floats, Floats]:
        """The offset of each move, the error that is left, and the speed across the lines."""
        offset_s, other_px = timing_s, self.other_px(timing_s)
        # From the neighbouring fields, whose noise is not that of the error. Least squares on the
        # error itself would favour offsets of half a field, where interpolation smooths the noise.
        earlier, later = (
            self._epipolar_px(np.roll(self.points_px, shift, axis=1), other_px) for shift in (1, -1)
        )
        speed_px_s = (earlier - later) / (2 * self.period_s)
        speed_px_s[:, [0, -1]] = np.nan
        # A calibration's error differs from one rest to the next: the first two columns take it up.
        design = np.stack([np.ones_like(speed_px_s), self.progress, speed_px_s], axis=-1)
        ridge = np.diag([1e-9, 1e-9, (CALIBRATION_PX / TIMING_SIGMA_S) ** 2])
        for _ in range(ITERATIONS):
            error_px = self.epipolar_px(offset_s)
            known = np.isfinite(error_px + design.sum(axis=-1))
            x = np.where(known[..., None], design, 0)
            y = np.where(known, error_px - speed_px_s * (offset_s - timing_s)[:, None], 0)
            fit = np.linalg.solve(x.mT @ x + ridge, x.mT @ y[..., None])
            offset_s = timing_s - fit[:, 2, 0]
        left_px = np.where(known, y - (x @ fit)[..., 0], np.nan)
        left_px[~known.any(axis=1)] = np.inf
        return offset_s, left_px, np.where(self.used, x[..., 2], np.nan)

    def progress_agrees(self, offset_s: Floats) -> tuple[Bools, Bools]:
        """Whether both views are as far along at each field: over all, and (n, 2) at each end."""
        other_px = self.other_px(offset_s)
        both = np.stack([self.progress, _progress(other_px)])
        apart = np.abs(both[0] - both[1])
        ends = [
            ~((way < 0.15) & (apart > 0.4 * way + 0.005)).any(axis=1)
            for way in (np.abs(both).max(axis=0), np.abs(1 - both).max(axis=0))
        ]
        return ~(apart > 0.3).any(axis=1), np.stack(ends, axis=1)


def _progress(points_px: Floats) -> Floats:
    """Share of the way from each row's first known point to its last."""
    known = np.isfinite(points_px[..., 0])
    rows, last = np.arange(len(known)), known.shape[1] - 1 - known[:, ::-1].argmax(axis=1)
    start_px = points_px[rows, known.argmax(axis=1)][:, None]
    way_px = points_px[rows, last][:, None] - start_px
    return ((points_px - start_px) * way_px).sum(axis=-1) / ((way_px**2).sum(axis=-1) + 1e-9)
