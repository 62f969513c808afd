"""Which of a file's statements on time deserve belief. Any can be absent, stuck or corrupt."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Ints, true_spans
from pollex.video.evidence import COUNTER_CYCLE, UNKNOWN, Evidence

MAX_CORRUPT_RUN = 12  # frames in a row whose readings may be wrong together
MAX_REPEATS_IN_MOTION = 12
_MOVING_FRAMES = 3
_NOISY_CHANGE, _NOISY_SHARE = 0.5, 0.4
_MAX_COUNTER_DISSENT = 0.02


def find_repeats(evidence: Evidence) -> Bools:
    """Frames that a capture program wrote again in place of the ones that it lost.

    A camera's noise makes every true frame new. Without noise (a heavily compressed or a drawn
    video) a still scene repeats by itself, and a copy is known only by its stale timecode or, if
    the codec keeps every change, by standing in the middle of a movement.
    """
    is_copy = (evidence.change == 0) & evidence.readable & np.r_[False, evidence.readable[:-1]]
    if np.mean(evidence.change > _NOISY_CHANGE) > _NOISY_SHARE:
        return is_copy
    steps = np.diff(evidence.timecode, prepend=UNKNOWN)
    if np.mean(steps == 1) > 0.5:
        return is_copy & (steps == 0) & (evidence.timecode != UNKNOWN)
    repeats = np.zeros_like(is_copy)
    moves = np.pad(evidence.change > 0, _MOVING_FRAMES)
    for start, stop in true_spans(is_copy & ~evidence.skips_detail):
        before, after = (
            moves[start:][:_MOVING_FRAMES],
            moves[stop + _MOVING_FRAMES :][:_MOVING_FRAMES],
        )
        repeats[start:stop] = stop - start <= MAX_REPEATS_IN_MOTION and before.all() and after.all()
    return repeats


def believed_timecode(timecode: Ints, counter: Ints, steps: Ints) -> Ints:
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


def believed_counter(counter: Ints, timecode: Ints) -> Ints:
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
