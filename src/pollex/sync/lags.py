"""Moves as readings of one camera's clock against the other's.

A marker that moves across the epipolar lines leaves them unless both views are of one instant, so
each move gives the offset to a fraction of a millisecond. A move along those lines gives it only
roughly, from when each camera saw it.
"""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.geometry.rig import StereoRig
from pollex.sync.links import Links
from pollex.sync.moves import REST_S, TIMING_SIGMA_S, Moves
from pollex.sync.view import View

CALIBRATION_PX = 0.1  # error that varies along a path, and so mimics a lag
LEAST_SIGMA_PX = 0.02
SAME_POINT_PX = 4.0  # epipolar error up to which two views may be of one point
SHARP_S = 0.005
SEARCH_S = np.linspace(-0.16, 0.16, 9)  # around the offset that the timing gives
ITERATIONS = 4


@dataclass(frozen=True)
class Lags:
    """How pairs of moves, one in each camera, fit at their best offset. Each field is (n, ...)."""

    links: Links
    rms_px: Floats  # of the epipolar error that is left
    worst_px: Floats
    alike: Bools  # the two may be one move
    ends_alike: Bools  # (n, 2) even at its very start and end; if not, frames may be missing there


def measure_lags(
    views: tuple[View, View], moves: tuple[Moves, Moves], rig: StereoRig, i: Ints, j: Ints
) -> Lags:
    """Fit camera 1's moves `i` to camera 2's moves `j`; there must be at least one."""
    timing_s = moves[1].middle_s[j] - moves[0].middle_s[i]
    times_s = moves[0].start_s[i], moves[0].end_s[i]
    paths = _Paths(views, *times_s, rig)
    offset_s, error_px, speed_px_s = paths.align(timing_s)

    rms_px = np.sqrt(np.nanmean(error_px**2, axis=1))
    peak_px_s = np.nanmax(np.abs(speed_px_s), axis=1) + 1e-9
    noise_s = rms_px / (np.sqrt(np.nansum(speed_px_s**2, axis=1)) + 1e-9)
    sigma_s = np.minimum(np.hypot(noise_s, LEAST_SIGMA_PX / peak_px_s), TIMING_SIGMA_S)
    reach_s = 3 * np.minimum((CALIBRATION_PX + rms_px) / peak_px_s, TIMING_SIGMA_S)

    alike, ends_alike = paths.progress_agrees(offset_s)
    alike &= np.abs(offset_s - timing_s) < 4 * TIMING_SIGMA_S
    alike |= reach_s < SHARP_S  # a winding move looks different in each view
    apart = np.abs(paths.epipolar_px(offset_s)) > SAME_POINT_PX * max(rig.tolerance_px, 1)
    alike &= ~apart.any(axis=1)
    exact, is_move = np.zeros(len(i)), np.ones(len(i), bool)
    links = Links(*times_s, offset_s, exact, sigma_s, reach_s, is_move, i, j)
    return Lags(links, rms_px, np.nanmax(np.abs(error_px), axis=1), alike, ends_alike)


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

    def _between_px(self, own_px: Floats, other_px: Floats) -> Floats:
        error_px = np.full(self.used.shape, np.nan)
        error_px[self.used] = self.rig.epipolar_px(np.stack([own_px, other_px])[:, self.used])
        return error_px

    def epipolar_px(self, offset_s: Floats) -> Floats:
        return self._between_px(self.points_px, self.other_px(offset_s))

    def _cost(self, timing_s: Floats, shift_s: float) -> Floats:
        error_px = np.ma.masked_invalid(self.epipolar_px(timing_s + shift_s))
        return (
            error_px.var(axis=1).filled(np.inf) + (CALIBRATION_PX * shift_s / TIMING_SIGMA_S) ** 2
        )

    def align(self, timing_s: Floats) -> tuple[Floats, Floats, Floats]:
        """The offset of each move, the error that is left, and the speed across the lines."""
        offset_s = timing_s + SEARCH_S[np.argmin([self._cost(timing_s, s) for s in SEARCH_S], 0)]
        other_px = self.other_px(offset_s)
        # From the neighbouring fields, whose noise is not that of the error. Least squares on the
        # error itself would favour offsets of half a field, where interpolation smooths the noise.
        earlier, later = (
            self._between_px(np.roll(self.points_px, shift, axis=1), other_px) for shift in (1, -1)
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
