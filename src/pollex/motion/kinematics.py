"""From a track to its moves: onset, offset, size, and how many cameras saw each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np

from pollex import intervals
from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.config.motion import GapSettings, MoveSettings, TrialSettings
from pollex.motion.onsets import fit_path, rest_autocovariance
from pollex.motion.results import Motion, Move, Track, task_fields
from pollex.motion.track import (
    bridged,
    fields_in,
    fill_gaps,
    is_known,
    is_useful,
    join_views,
    smooth,
    useful_views,
)
from pollex.moves import BRIDGED_PERIODS, excursion, find_moves, least_move_px, speed

NOMINAL_LEAST_MM = 5.0  # what `least_move_px` stands for, so that settings in mm apply to pixels
LEAD_S = 0.3  # of rest on either side of a move, for its fit
NEAR_S = 0.2  # a gap this near to a move may hide its first or last part
BRIEFEST_S = 0.035  # a thumb neither starts and stops, nor halts, in less time
SLOWEST_PERIOD_S = 0.051  # a fast camera that falls to 20 frames a second has no gaps
MIN_FIELDS, MAX_FIELDS = 6, 150  # in a fit, whose time grows as their cube
# Shares of the least move.
STILL_SHARE = 0.1  # the marker has not left its rest
HIDDEN_SHARE = 0.3  # a gap across which it shifts more hides a part of a move
NOISE_FLOOR_SHARE = 0.001
# Only a stroke of under 0.12 s changes its step by this share of its length from field to field.
LEAP_SHARE, LEAP_PERIOD_S = 1 / 6, 0.02
PLOT_CUTOFF_HZ = 10.0


def find_motion(
    track: Track, pulse_s: Floats, gaps: GapSettings, moves: MoveSettings, trials: TrialSettings
) -> Motion:
    """Every move of a run, timed between the fields.

    Parameters
    ----------
    track
        From `make_track`. Millimetres are used if it has them, and otherwise pixels.
    pulse_s
        (p,) the flashes, which tell the task from what else the tape holds.
    gaps, moves, trials
        The settings of those names.
    """
    windows_s = move_windows_s(pulse_s, trials)
    task = task_fields(track, windows_s)
    views = () if is_useful(track.measured, track, task) else useful_views(track, task)
    seen_path, sources = join_views(track, views, task)
    path = fill_gaps(seen_path, track.period_s, gaps.max_fill_s)
    per_mm = _per_mm(track, path, task) if views else 1.0
    motion = Motion(track, (), windows_s, views, path, per_mm, moves.min_mm * per_mm)
    rough = find_moves(track.time_s, path, motion.least)
    spans_s = np.c_[rough.start_s, rough.end_s]
    resting = ~intervals.overlaps(spans_s, track.time_s - NEAR_S, track.time_s + NEAR_S)
    longest_gap = max(fields_in(gaps.max_fill_s, track.period_s), 1)
    pictures_px = None, None, *track.views_px.values()
    joined, measured, *cameras = (
        _Source(points, picture_px, motion, resting, longest_gap)
        for points, picture_px in zip((seen_path, *sources), pictures_px, strict=True)
    )
    timer = _Timer(motion, bridged(path), joined, measured, cameras, moves.onset_share)
    spans = np.rint((spans_s - track.time_s[0]) / track.period_s).astype(int) + np.array([0, 1])
    # Each move may use the rests around it up to their middles.
    bounds = [0, *(spans[:-1, 1] + spans[1:, 0]) // 2, len(path)]
    found = (timer.measure(*span, *bounds[n : n + 2]) for n, span in enumerate(spans))
    return replace(motion, moves=tuple(move for move in found if move))


def in_views(motion: Motion, views: Sequence[str]) -> Motion:
    """The same moves with the path in those cameras' pixels, to go with other runs."""
    if tuple(views) == motion.views:
        return motion
    path = bridged(join_views(motion.track, views, motion.in_task)[0])
    path[~is_known(motion.path)] = np.nan
    per_mm = _per_mm(motion.track, path, motion.in_task)
    least = motion.least / motion.per_mm * per_mm
    return replace(motion, views=tuple(views), path=path, per_mm=per_mm, least=least)


def smooth_speed(motion: Motion) -> Floats:
    """(n,) for plots, in the path's unit a second; NaN where unknown."""
    period_s = motion.track.period_s
    speeds = speed(smooth(motion.path, PLOT_CUTOFF_HZ, period_s), period_s)
    return np.where(is_known(motion.path), speeds, np.nan)


def move_windows_s(pulse_s: Floats, settings: TrialSettings) -> Floats:
    """(p, 2) in which each flash's move begins. However fast they come, no two overlap."""
    middles_s = np.r_[-np.inf, (pulse_s[:-1] + pulse_s[1:]) / 2][: len(pulse_s)]
    starts_s = np.maximum(pulse_s - settings.before_s, middles_s)
    ends_s = np.minimum(pulse_s + settings.after_s, np.r_[starts_s[1:], np.inf])
    return np.column_stack([starts_s, ends_s])


def _per_mm(track: Track, path_px: Floats, task: Bools) -> float:
    return least_move_px(track.time_s, np.where(task[:, None], path_px, np.nan)) / NOMINAL_LEAST_MM


@dataclass(frozen=True)
class _Source:
    """The path as it was measured, as one camera tells it, or joined from those."""

    points: Floats  # (n, d) NaN where this source has none
    picture_px: Floats | None  # (n, 2) what it is made from, if that is one camera's view
    motion: Motion
    resting: Bools  # (n,) well away from any move
    longest_gap: int  # in fields, that does not hide a move

    @cached_property
    def known(self) -> Bools:
        return is_known(self.points)

    @cached_property
    def autocovariance(self) -> Floats:
        floor = NOISE_FLOOR_SHARE * self.motion.least
        return rest_autocovariance(self.points, self.resting, self.motion.track.period_s, floor)

    @cached_property
    def as_seen(self) -> Floats:
        """The matrix back to one camera's pixels: the depth that was added to them is a guess."""
        if self.picture_px is None:
            return np.eye(self.points.shape[1])
        steps = np.diff(self.points[self.known], axis=0)
        return np.asarray(np.linalg.lstsq(steps, np.diff(self.picture_px[self.known], axis=0))[0])

    def sees(self, onset_s: float, offset_s: float) -> bool:
        """Whether it saw both ends of a move, and missed no more than a short gap of the rest."""
        ends_s, period_s = np.array([onset_s, offset_s]), self.motion.track.period_s
        after = np.searchsorted(self._seen_s, ends_s)
        between_s = self._seen_s[after] - self._seen_s[after - 1]
        timed = between_s < max(BRIDGED_PERIODS * period_s, SLOWEST_PERIOD_S)
        gaps_s, shifts = self._long_gaps
        near = slice(
            np.searchsorted(gaps_s[:, 1], onset_s - NEAR_S),
            np.searchsorted(gaps_s[:, 0], offset_s + NEAR_S),
        )
        within = intervals.overlaps(ends_s, *(gaps_s[near] + [-period_s, period_s]).T)
        hiding = within | (shifts[near] > HIDDEN_SHARE * self.motion.least)
        return bool(timed.all() and not hiding.any())

    def is_unbroken(self, start_s: float, end_s: float) -> bool:
        """Whether it has every field between two times, and the next one on either side."""
        track = self.motion.track
        around_s = start_s - track.period_s, end_s + track.period_s
        return bool(self.known[slice(*np.searchsorted(track.time_s, around_s))].all())

    @cached_property
    def _seen_s(self) -> Floats:
        return np.r_[-np.inf, self.motion.track.time_s[self.known], np.inf]

    @cached_property
    def _long_gaps(self) -> tuple[Floats, Floats]:
        """(g, 2) their first and last fields' times, and (g,) how far the marker got in each."""
        track, path = self.motion.track, bridged(self.motion.path)
        gaps = true_spans(np.r_[True, ~self.known, True])
        long = np.diff(gaps)[:, 0] > self.longest_gap
        long[[0, -1]] = True  # before and after the video
        time_s = np.r_[track.time_s[0], track.time_s, track.time_s[-1]]
        shifts = [excursion(path, start - 1, max(stop - 1, 0)) for start, stop in gaps[long]]
        return time_s[gaps[long] - [0, 1]], np.array(shifts)


@dataclass(frozen=True)
class _Timer:
    """Times each move that `find_moves` found."""

    motion: Motion
    path: Floats  # with its gaps bridged
    joined: _Source
    measured: _Source
    cameras: Sequence[_Source]
    onset_share: float

    def measure(self, start: int, stop: int, lowest: int, highest: int) -> Move | None:
        """The move in the fields start:stop, from no fields outside lowest:highest.

        It is timed by the first source that saw it whole. None if it proves too small.
        """
        time_s, period_s = self.motion.track.time_s, self.motion.track.period_s
        lead = max(round(LEAD_S / period_s), (stop - start) // 5)
        window = np.arange(max(start - lead, lowest), min(stop + lead, highest))
        start, stop, twitching = self._trimmed(start, stop)
        window = np.setdiff1d(window, twitching)
        for source in (self.measured, *self.cameras):
            if self._loses(source, start, stop):
                continue
            move = self._fit(source, window, start, stop)
            if move and source.sees(move.onset_s, move.offset_s):
                break
        else:
            return Move(time_s[max(start - 1, 0)], time_s[min(stop, len(time_s) - 1)], hidden=True)
        if move.path_mm <= self.motion.least:
            return None
        views = sum(camera.sees(move.onset_s, move.offset_s) for camera in self.cameras)
        in_mm, ends_s = self.motion.unit == "mm", [move.onset_s, move.offset_s]
        if source is not self.measured:
            move = self._fit(self.joined, window, start, stop) or move
            in_mm &= bool(is_known(self.motion.track.xyz_mm[window]).all())
            # One camera misses what goes along its line of sight, such as a last correction.
            for end, joined_s in enumerate([move.onset_s, move.offset_s]):
                if self.measured.is_unbroken(*sorted([ends_s[end], joined_s])):
                    ends_s[end] = joined_s
        sized = move if in_mm else Move(move.onset_s, move.offset_s, away_s=move.away_s)
        return replace(sized, onset_s=ends_s[0], offset_s=ends_s[1], views=views)

    def _fit(self, source: _Source, window: Ints, start: int, stop: int) -> Move | None:
        """The move in start:stop as a source tells it, with its sizes in the path's unit."""
        fields = window[source.known[window]]
        fields = fields[:: ceil(len(window) / MAX_FIELDS) or 1]
        if len(fields) < MIN_FIELDS or fields[0] > stop or fields[-1] < start:
            return None
        track, points = self.motion.track, source.points[fields]
        extent = excursion(self.path, start, stop)
        if excursion(points, 0, len(points)) < extent / 2:
            return None  # it looks along the move
        if _leaps(track.time_s[fields], points, max(self.motion.least, LEAP_SHARE * extent)):
            return None
        fine, path = fit_path(fields, points, source.autocovariance)
        time_s, core = track.time_s[0] + fine * track.period_s, (fine >= start - 1) & (fine <= stop)
        speeds = speed(path @ source.as_seen, time_s[1] - time_s[0])
        peak = float(speeds[core].max())
        # The move is all of the fast parts that reach into its core, but for mere glitches.
        spans = true_spans(speeds >= self.onset_share * peak) - np.array([0, 1])
        spans = spans[[core[first : last + 1].any() for first, last in spans]]
        lasting_s = np.diff(time_s[spans])[:, 0]
        first, last = spans[lasting_s >= min(BRIEFEST_S, lasting_s.max())].ravel()[[0, -1]]
        way = np.vstack([path[0], path[first : last + 1], path[-1]])
        away = np.linalg.norm(path - path[0], axis=1) > self.motion.least
        return Move(
            onset_s=float(time_s[max(first - 1, 0) : first + 1].mean()),
            offset_s=float(time_s[last : last + 2].mean()),
            away_s=float(time_s[away.argmax()]),
            amplitude_mm=float(np.linalg.norm(path[-1] - path[0])),
            path_mm=float(np.linalg.norm(np.diff(way, axis=0), axis=1).sum()),
            peak_speed_mm_s=float(speed(path, time_s[1] - time_s[0])[core].max()),
        )

    def _loses(self, source: _Source, start: int, stop: int) -> bool:
        """Whether a gap in start:stop hides as much as a move, however far from the seen part."""
        return any(
            last - first > source.longest_gap
            and excursion(self.path, first, last) > self.motion.least
            for first, last in start + true_spans(~source.known[start:stop])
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
        distance = np.linalg.norm(self.path[fields] - self.path[fields[0]], axis=1)
        away = (distance > STILL_SHARE * self.motion.least) | ~is_known(self.motion.path[fields])
        halt = max(BRIEFEST_S / self.motion.track.period_s, 2)
        stays = true_spans(~away[: distance.argmax()])
        left = max((stop for start, stop in stays if start == 0 or stop - start >= halt), default=0)
        return away[:left]


def _leaps(time_s: Floats, points: Floats, limit: float) -> bool:
    """Whether a step changes by more than `limit`: tracking has then jumped to another spot."""
    steps_s = np.diff(time_s)
    changes = np.linalg.norm(np.diff(np.diff(points, axis=0) / steps_s[:, None], axis=0), axis=1)
    over_s = (steps_s[1:] + steps_s[:-1]) / 2
    return bool(np.any(changes * over_s > limit * np.fmax(over_s / LEAP_PERIOD_S, 1) ** 2))
