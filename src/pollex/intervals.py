"""Sets of times, as (m, 2) arrays of starts and ends.

Intervals include both ends, may be infinite, and may come in any order and overlap. Every function
that returns intervals returns them in order and disjoint. Work grows as m log m.
"""

import numpy as np
from numpy.typing import ArrayLike

from pollex.arrays import Bools, Floats


def overlaps(intervals: ArrayLike, start: ArrayLike, end: ArrayLike) -> Bools:
    """Whether some interval shares a time with each span from `start` to `end`."""
    starts, ends = _bounds(intervals)
    return np.asarray(np.searchsorted(starts, end, "right") > np.searchsorted(ends, start))


def contains(intervals: ArrayLike, time: ArrayLike) -> Bools:
    """Whether each time lies in some interval."""
    return overlaps(intervals, time, time)


def covers(intervals: ArrayLike, start: ArrayLike, end: ArrayLike) -> Bools:
    """Whether each span from `start` to `end` lies wholly within the intervals."""
    starts, ends = union(intervals).T
    return np.asarray(np.searchsorted(starts, start, "right") > np.searchsorted(ends, end))


def union(*intervals: ArrayLike) -> Floats:
    """The times in any of the sets. Intervals that touch become one."""
    starts, ends = _bounds(np.concatenate([np.reshape(each, (-1, 2)) for each in intervals]))
    first = np.ones(len(starts), bool)
    first[1:] = starts[1:] > ends[:-1]
    return np.column_stack([starts[first], ends[np.roll(first, -1)]])


def complement(intervals: ArrayLike, start: float = -np.inf, end: float = np.inf) -> Floats:
    """The gaps that the intervals leave between `start` and `end`."""
    gaps = np.r_[start, union(intervals).ravel().clip(start, end), end].reshape(-1, 2)
    return union(gaps[gaps[:, 1] > gaps[:, 0]])


def intersection(*intervals: ArrayLike) -> Floats:
    """The times in all of the sets, without those at which they merely touch."""
    return complement(union(*(complement(each) for each in intervals)))


def difference(intervals: ArrayLike, removed: ArrayLike) -> Floats:
    """The times in the first set and not in the second."""
    return intersection(intervals, complement(removed))


def _bounds(intervals: ArrayLike) -> Floats:
    # Sorted apart from each other, starts and ends still cover each time equally often.
    return np.sort(np.asarray(intervals, float).reshape(-1, 2), axis=0).T
