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
    video) a still scene repeats by itself, and a copy is known only by its stale timecode or by
    standing in the middle of a movement.
    """
    is_copy = evidence.change == 0
    if np.mean(evidence.change > _NOISY_CHANGE) > _NOISY_SHARE:
        return is_copy
    steps = np.diff(evidence.timecode, prepend=UNKNOWN)
    if np.mean(steps == 1) > 0.5:
        return is_copy & (steps == 0) & (evidence.timecode != UNKNOWN)
    repeats = np.zeros_like(is_copy)
    moves = np.pad(evidence.change > 0, _MOVING_FRAMES)
    for start, stop in true_spans(is_copy):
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
    slots = np.cumsum(steps)

    def is_seconded(first: int, second: int) -> bool:
        told = timecode[second] - timecode[first]
        counted = counter[second] - counter[first]
        by_counter = UNKNOWN not in counter[[first, second]] and counted != 0
        return told in (second - first, slots[second] - slots[first]) or (
            by_counter and (told - counted) % COUNTER_CYCLE == 0
        )

    # A jump at either end has no later or earlier reading to confirm it.
    if len(at) > 1 and not is_seconded(at[0], at[1]):
        at = at[1:]
    if len(at) > 1 and not is_seconded(at[-2], at[-1]):
        at = at[:-1]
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
    """Where a value that only steps now and then is known and not corrupt."""
    at = np.flatnonzero(readings != UNKNOWN)
    if len(at) > 2:  # nothing confirms a change at either end
        at = at[int(readings[at[0]] != readings[at[1]]) :]
        at = at[: len(at) - int(readings[at[-1]] != readings[at[-2]])]
    return at[_is_steady(readings[at])]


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
