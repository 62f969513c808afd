"""From a track to its moves and rests."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.ndimage import binary_dilation

from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.config.motion import MoveSettings
from pollex.motion.activity import find_active, reach_mm, speed_of
from pollex.motion.path import fit_path
from pollex.motion.results import Motion, Move, Track
from pollex.motion.smoothing import bridged, smooth

LEAD_S = 0.2  # of rest on either side, for the fit
MIN_FIELDS = 6  # for the fit
STILL_MM = 0.5
HALT_S = 0.06  # this long at the place of a rest, the marker is not just passing it
HIDDEN_STEP_MM = 1.5  # a gap across which the marker shifts more hides part of a move
EDGE_FIELDS = 1.5  # the fields this near to an onset or offset must have been measured
PLOT_CUTOFF_HZ = 10.0
NOISE_CUTOFF_HZ = 3.0


def find_moves(track: Track, settings: MoveSettings) -> Motion:
    """Every displacement of more than `min_mm`, with its onset and offset between fields."""
    known = ~np.isnan(track.xyz_mm[:, 0])
    path_mm = bridged(track.xyz_mm, known)
    active = find_active(path_mm, known, track.period_s, settings.min_mm)
    spans = [(a, b) for a, b in true_spans(active) if reach_mm(path_mm, a, b) > settings.min_mm]
    finder = _MoveFinder(track, known, path_mm, _noise_mm(track, active), settings.onset_share)
    # Each move may use the rests around it up to their middles.
    middles = [(a[1] + b[0]) // 2 for a, b in pairwise(spans)]
    bounds = [0, *middles, len(known)]
    found = [finder.measure(*spans[n], bounds[n], bounds[n + 1]) for n in range(len(spans))]
    moves = tuple(move for move in found if move.hidden or move.path_mm > settings.min_mm)
    steady_mm = smooth(track.xyz_mm, track.measured, PLOT_CUTOFF_HZ, track.period_s)
    speed_mm_s = np.where(known, speed_of(steady_mm, track.period_s), np.nan)
    return Motion(track, moves, _rest_of_fields(track.time_s, moves, known), speed_mm_s)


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
        start, stop, twitching = self._trimmed(start, stop)
        rough = Move(time_s[start] - period_s, time_s[stop - 1] + period_s, hidden=True)
        usable = self.track.measured[window].copy()
        usable[twitching - window.start] = False
        if self._jumps_in_a_gap(start, stop) or usable.sum() < MIN_FIELDS:
            return rough
        span_s = rough.onset_s - period_s, rough.offset_s + period_s
        fine = fit_path(time_s[window], self.track.xyz_mm[window], usable, span_s, self.noise_mm)
        move = self._timed(*fine, rough, self.path_mm[window][[0, -1]])
        return move if self._seen(move.onset_s, move.offset_s) else rough

    def _timed(self, fine_s: Floats, fine_mm: Floats, rough: Move, ends_mm: Floats) -> Move:
        """The move along a fitted path, from the rest at `ends_mm[0]` to that at `ends_mm[1]`."""
        speed_mm_s = speed_of(fine_mm, fine_s[1] - fine_s[0])
        core = (fine_s >= rough.onset_s) & (fine_s <= rough.offset_s)
        peak_mm_s = float(speed_mm_s[core].max())
        fast = true_spans(speed_mm_s >= self.onset_share * peak_mm_s)
        own = [(start, stop) for start, stop in fast if core[start:stop].any()]
        first, last = own[0][0], own[-1][1] - 1
        way_mm = np.vstack([ends_mm[0], fine_mm[first : last + 1], ends_mm[1]])
        return Move(
            onset_s=float(fine_s[max(first - 1, 0) : first + 1].mean()),
            offset_s=float(fine_s[last : last + 2].mean()),
            amplitude_mm=float(np.linalg.norm(ends_mm[1] - ends_mm[0])),
            path_mm=float(np.linalg.norm(np.diff(way_mm, axis=0), axis=1).sum()),
            peak_speed_mm_s=peak_mm_s,
        )

    def _trimmed(self, start: int, stop: int) -> tuple[int, int, Ints]:
        """Without the fields at either end that still belong to the rests; and their twitches."""
        fields = np.arange(start, stop)
        before, after = self._resting(fields), self._resting(fields[::-1])
        first = start + len(before)
        twitching = np.r_[fields[: len(before)][before], fields[::-1][: len(after)][after]]
        return first, max(stop - len(after), first + 1), twitching

    def _resting(self, fields: Ints) -> Bools:
        """For those of `fields` up to the marker's leaving for good: whether it is out of place.

        A twitch or a false detection, after which it halts where it was, does not begin the move.
        """
        distance_mm = np.linalg.norm(self.path_mm[fields] - self.path_mm[fields[0]], axis=1)
        away = (distance_mm > STILL_MM) | ~self.known[fields]
        halt = max(round(HALT_S / self.track.period_s), 2)
        stays = true_spans(~away[: distance_mm.argmax()])
        left = max((stop for start, stop in stays if start == 0 or stop - start >= halt), default=0)
        return away[:left]

    def _jumps_in_a_gap(self, start: int, stop: int) -> bool:
        """Whether a gap within the move, or so near as to hide its first or last part, does so."""
        near = round(LEAD_S / self.track.period_s)
        return any(
            reach_mm(self.path_mm, first, last) > HIDDEN_STEP_MM
            for first, last in self._gaps
            if last > start - near and first < stop + near
        )

    @cached_property
    def _gaps(self) -> Ints:
        return true_spans(~self.known)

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
