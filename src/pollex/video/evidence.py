"""What a file says about when its frames were taken, and which of those readings are valid.

Timestamps, timecode, frame counter and clock can each be absent, stuck or corrupt.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Floats, Ints

UNKNOWN = -1
COUNTER_CYCLE = 12
BARELY_CHANGED = 1e-3

MAX_CORRUPT_RUN = 12  # frames in a row whose readings may be wrong together
_END_VOTERS, _MAX_JOIN_S = 5, 1.0
_MAX_COUNTER_DISSENT = 0.02


@dataclass(frozen=True)
class Evidence:
    """One value for each frame. The reader fills it in as it meets the frames."""

    stamp_s: Floats  # by the container; NaN where it has lost count
    readable: Bools
    change: Floats  # share of samples that differ from the frame before; 0 only for an exact copy
    motion_luma: Floats  # the largest change of an 8 by 8 block's mean; NaN if not measured
    skips_detail: Bools  # the codec copies from the frame before where little changed
    timecode: Ints  # in frames
    counter: Ints  # runs from 0 to 11
    clock_s: Ints  # the camcorder's time of day
    date: Ints
    recording_start: Ints  # 1 just after the record button was pressed, else 0

    @classmethod
    def from_stamps(cls, stamp_s: Floats, *, skips_detail: bool = False) -> "Evidence":
        """Nothing is known yet but the container's times."""
        count = len(stamp_s)
        unknown = np.full((5, count), UNKNOWN)
        readable, (change, motion_luma) = np.ones(count, bool), np.full((2, count), np.nan)
        return cls(stamp_s, readable, change, motion_luma, np.full(count, skips_detail), *unknown)

    @classmethod
    def joined(cls, parts: list["Evidence"]) -> "Evidence":
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))


def valid_timecode(timecode: Ints, counter: Ints, steps: Ints) -> Ints:
    """The timecode, less its stuck and corrupt readings; all unknown unless it runs.

    `steps` are the container's, in frames from the frame before.
    """
    at = np.flatnonzero(timecode != UNKNOWN)
    at = at[np.diff(timecode[at], prepend=UNKNOWN) != 0]
    told, passed = np.diff(timecode[at]), np.diff(at)
    counted = np.diff(counter[at])
    has_counter = np.minimum(counter[at[:-1]], counter[at[1:]]) != UNKNOWN
    counter_jumps = has_counter & (counted != 0) & ((counted - passed) % COUNTER_CYCLE != 0)
    at = _trimmed(
        at,
        (told == passed)
        | (told == np.diff(np.cumsum(steps)[at]))
        | (counter_jumps & ((told - counted) % COUNTER_CYCLE == 0)),
    )
    lead = timecode[at] - at
    if not _runs(lead):
        return np.full_like(timecode, UNKNOWN)
    return _only(timecode, at[_is_steady(lead)])


def valid_counter(counter: Ints, timecode: Ints) -> Ints:
    """The counter, less its lone readings; all unknown unless it runs, and with the timecode."""
    at = np.flatnonzero(counter != UNKNOWN)
    lead = (counter[at] - at) % COUNTER_CYCLE
    if not _runs(lead):
        return np.full_like(counter, UNKNOWN)
    agrees = np.diff(lead) == 0
    at = at[np.r_[False, agrees] | np.r_[agrees, False]]
    both = at[timecode[at] != UNKNOWN]
    dissent = np.count_nonzero(np.diff(counter[both] - timecode[both]) % COUNTER_CYCLE)
    return _only(counter, at if dissent <= 1 + _MAX_COUNTER_DISSENT * len(both) else at[:0])


def steady_readings(readings: Ints) -> Ints:
    """A value that only steps now and then, less its corrupt readings."""
    at = np.flatnonzero(readings != UNKNOWN)
    at = _trimmed(at, np.diff(readings[at]) == 0)
    return _only(readings, at[_is_steady(readings[at])])


def was_filmed_before(part: Evidence, other: Evidence, period_s: float) -> bool:
    """Whether one file ends before another begins, by the clock or by a count that runs into it.

    A count that merely starts lower proves nothing: it does so on each new tape.
    """

    def ends(readings: Ints | Floats) -> Floats:
        known = readings[readings > UNKNOWN]
        own = [known[:_END_VOTERS], known[-_END_VOTERS:]]
        return np.median(own, axis=1) if len(known) else np.full(2, np.nan)

    def moments(file: Evidence) -> Floats:  # a date's digits rise with it
        has_both = np.minimum(file.date, file.clock_s) != UNKNOWN
        return np.where(has_both, file.date * 1e5 + file.clock_s, np.nan)

    (start, end), (other_start, _) = ends(moments(part)), ends(moments(other))
    gaps_s = [
        (ends(other.timecode)[0] - ends(part.timecode)[1]) * period_s,
        ends(other.stamp_s)[0] - ends(part.stamp_s)[1],
    ]
    return bool(start < end <= other_start) or any(0 < gap_s < _MAX_JOIN_S for gap_s in gaps_s)


def _trimmed(at: Ints, is_confirmed: Bools) -> Ints:
    """From the first confirmed step to the last. Nothing can bear out a jump at either end."""
    confirmed = np.flatnonzero(is_confirmed)
    return at[confirmed[0] : confirmed[-1] + 2] if len(confirmed) else at[:0]


def _runs(lead: Ints) -> bool:
    """Whether a count mostly advances by one with each frame."""
    return len(lead) > 1 and np.mean(np.diff(lead) == 0) >= 0.5


def _is_steady(values: Ints) -> Bools:
    """False on brief excursions. A running median leaves steps, however close, where they are."""
    is_steady = np.ones(len(values), bool)
    changes = np.flatnonzero(np.diff(values))
    if (np.diff(values) < 0).any():
        reach = np.arange(-MAX_CORRUPT_RUN, MAX_CORRUPT_RUN + 2)
        near = np.unique(np.clip(changes[:, None] + reach, 0, len(values) - 1))
        around = sliding_window_view(
            np.pad(values, MAX_CORRUPT_RUN, "edge"), 2 * MAX_CORRUPT_RUN + 1
        )
        is_steady[near] = values[near] == np.median(around[near], axis=1)
    return is_steady


def _only(readings: Ints, at: Ints) -> Ints:
    kept = np.full_like(readings, UNKNOWN)
    kept[at] = readings[at]
    return kept
