"""From a track to its moves and rests."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.ndimage import binary_dilation, gaussian_filter1d

from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.config.motion import MoveSettings
from pollex.motion.path import fit_path
from pollex.motion.results import Motion, Move, Track
from pollex.motion.smoothing import bridged, smooth

BLUR_S = 0.04  # of the speed that tells motion from rest; a Gaussian does not ring
ACTIVE_MM_S = (3.0, 20.0)  # the least and the most that the threshold can be
ACTIVE_OVER_RESTING = 4.0  # times the speed of the quietest 30% of the fields
MIN_STILL_S = 0.1  # a shorter halt is part of the move
LEAD_S = 0.2  # of rest on either side, for the fit
STILL_MM = 0.5
HIDDEN_STEP_MM = 1.5  # a gap across which the marker shifts more hides part of a move
EDGE_FIELDS = 1.5  # the fields this near to an onset or offset must have been measured
PLOT_CUTOFF_HZ = 10.0
NOISE_CUTOFF_HZ = 3.0


def find_moves(track: Track, settings: MoveSettings) -> Motion:
    """Every displacement of more than `min_mm`, with its onset and offset between fields."""
    known = ~np.isnan(track.xyz_mm[:, 0])
    path_mm = bridged(track.xyz_mm, known)
    active = _active(path_mm, known, track.period_s, settings.min_mm)
    spans = [
        (start, stop)
        for start, stop in true_spans(active)
        if _reach_mm(path_mm[max(start - 1, 0) : stop + 1]) > settings.min_mm
    ]
    finder = _MoveFinder(track, known, path_mm, _noise_mm(track, active), settings.onset_share)
    # Each move may use the rests around it up to their middles.
    middles = [(a[1] + b[0]) // 2 for a, b in pairwise(spans)]
    bounds = [0, *middles, len(known)]
    found = [finder.measure(*span, bounds[n], bounds[n + 1]) for n, span in enumerate(spans)]
    moves = tuple(move for move in found if move.hidden or move.path_mm > settings.min_mm)
    steady_mm = smooth(track.xyz_mm, track.measured, PLOT_CUTOFF_HZ, track.period_s)
    speed_mm_s = np.where(known, _speed(steady_mm, track.period_s), np.nan)
    return Motion(track, moves, _rest_of_fields(track.time_s, moves, known), speed_mm_s)


def _active(path_mm: Floats, known: Bools, period_s: float, min_mm: float) -> Bools:
    blurred_mm = gaussian_filter1d(path_mm, BLUR_S / period_s, axis=0, mode="nearest")
    speed_mm_s = _speed(blurred_mm, period_s)
    resting_mm_s = np.quantile(speed_mm_s[known], 0.3)
    active = speed_mm_s > np.clip(ACTIVE_OVER_RESTING * resting_mm_s, *ACTIVE_MM_S)
    for start, stop in true_spans(~known):
        if _reach_mm(path_mm[max(start - 1, 0) : stop + 1]) > min_mm:
            active[start:stop] = True
    for start, stop in true_spans(~active):
        if start > 0 and stop < len(active) and (stop - start) * period_s < MIN_STILL_S:
            active[start:stop] = True
    return active


def _noise_mm(track: Track, active: Bools) -> float:
    """RMS distance of a resting marker from its slow course: tracking noise and tremor."""
    near_motion = binary_dilation(active, iterations=round(LEAD_S / track.period_s) + 1)
    quiet = track.measured & ~near_motion
    if quiet.sum() < 10:
        return 0.0
    slow_mm = smooth(track.xyz_mm, track.measured & ~active, NOISE_CUTOFF_HZ, track.period_s)
    squared_mm2 = ((track.xyz_mm - slow_mm)[quiet] ** 2).sum(axis=1)
    return float(np.sqrt(squared_mm2[squared_mm2 <= np.quantile(squared_mm2, 0.99)].mean()))


@dataclass(frozen=True)
class _MoveFinder:
    track: Track
    known: Bools
    path_mm: Floats  # with its gaps bridged
    noise_mm: float
    onset_share: float

    def measure(self, start: int, stop: int, lowest: int, highest: int) -> Move:
        """The move in the active fields start:stop, from no fields outside lowest:highest."""
        time_s, period_s = self.track.time_s, self.track.period_s
        lead = max(round(LEAD_S / period_s), (stop - start) // 5)
        window = slice(max(start - lead, lowest), min(stop + lead, highest))
        start, stop = self._trimmed(start, stop)
        bounds_s = float(time_s[start]), float(time_s[stop - 1])
        rough = Move(bounds_s[0] - period_s, bounds_s[1] + period_s, hidden=True)
        measured = self.track.measured[window]
        if self._jumps_in_a_gap(start, stop) or measured.sum() < 6:
            return rough
        span_s = bounds_s[0] - 2 * period_s, bounds_s[1] + 2 * period_s
        fine_s, fine_mm = fit_path(
            time_s[window], self.track.xyz_mm[window], measured, span_s, self.noise_mm
        )
        speed_mm_s = _speed(fine_mm, fine_s[1] - fine_s[0])
        core = (fine_s >= rough.onset_s) & (fine_s <= rough.offset_s)
        peak_mm_s = float(speed_mm_s[core].max())
        fast = [
            s
            for s in true_spans(speed_mm_s >= self.onset_share * peak_mm_s)
            if core[slice(*s)].any()
        ]
        first, last = fast[0][0], fast[-1][1] - 1
        if not self._seen(fine_s[first], fine_s[last]):
            return rough
        before_mm, after_mm = self.path_mm[window][[0, -1]]
        way_mm = np.vstack([before_mm, fine_mm[first : last + 1], after_mm])
        return Move(
            onset_s=float(fine_s[max(first - 1, 0) : first + 1].mean()),
            offset_s=float(fine_s[last : last + 2].mean()),
            amplitude_mm=float(np.linalg.norm(after_mm - before_mm)),
            path_mm=float(np.linalg.norm(np.diff(way_mm, axis=0), axis=1).sum()),
            peak_speed_mm_s=peak_mm_s,
        )

    def _trimmed(self, start: int, stop: int) -> tuple[int, int]:
        """Without the fields at either end that are still at rest, but were blurred into it."""
        inside_mm, known = self.path_mm[start:stop], self.known[start:stop]
        away = [np.linalg.norm(inside_mm - inside_mm[end], axis=1) > STILL_MM for end in (0, -1)]
        first = np.argmax(away[0] | ~known)
        last = len(known) - np.argmax((away[1] | ~known)[::-1])
        return start + int(first), start + max(int(last), int(first) + 1)

    def _jumps_in_a_gap(self, start: int, stop: int) -> bool:
        return any(
            _reach_mm(self.path_mm[max(start + first - 1, 0) : start + last + 1]) > HIDDEN_STEP_MM
            for first, last in true_spans(~self.known[start:stop])
        )

    def _seen(self, onset_s: float, offset_s: float) -> bool:
        """Both ends were measured, and nothing between them is unknown."""
        time_s, margin_s = self.track.time_s, EDGE_FIELDS * self.track.period_s
        if onset_s - margin_s < time_s[0] or offset_s + margin_s > time_s[-1]:
            return False
        edges = np.searchsorted(time_s, np.add.outer([onset_s, offset_s], [-margin_s, margin_s]))
        ends_seen = all(self.track.measured[first:last].all() for first, last in edges)
        return ends_seen and bool(self.known[edges[0, 0] : edges[1, 1]].all())


def _rest_of_fields(time_s: Floats, moves: tuple[Move, ...], known: Bools) -> Ints:
    begun = np.searchsorted([move.onset_s for move in moves], time_s)
    ended = np.searchsorted([move.offset_s for move in moves], time_s, side="right")
    return np.where(known & (begun == ended), ended, -1)


def _speed(path_mm: Floats, step_s: float) -> Floats:
    return np.linalg.norm(np.gradient(path_mm, step_s, axis=0), axis=1)


def _reach_mm(path_mm: Floats) -> float:
    """The farthest that a path gets from its start."""
    return float(np.linalg.norm(path_mm - path_mm[0], axis=1).max())
