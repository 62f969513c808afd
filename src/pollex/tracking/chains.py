"""Chaining sightings through time. `turns` numbers each sighting's field in time, and never falls.

A segment is an unbroken chain, and a track is segments joined across gaps. Both are arrays of
indices into the sightings.
"""

import numpy as np

from pollex.arrays import Floats, Ints

LONGEST_STEP_RADII = 8.0  # from one field to the next
JOLT_RATIO, JOLT_EXTRA_PX = 8.0, 2.0  # a frame's travel against its neighbour's, and its least
COASTING_FIELDS = 25  # how long a hidden thing is expected to keep its speed
LONGEST_GAP_FIELDS = 150
MAX_OPEN_TRACKS = 64


def find_segments(xy: Floats, turns: Ints, radius_px: float) -> list[Ints]:
    """Chains in which each sighting is the nearest to the one before, and the motion is smooth."""
    if not len(xy):
        return []
    index = np.arange(len(xy))
    before, after = _nearest(xy, turns, -1), _nearest(xy, turns, 1)
    linked = (after[before] == index) & (before != index)
    linked &= _apart_px(xy, index, before) < LONGEST_STEP_RADII * radius_px
    before = np.where(linked, before, index)
    after = np.where(before[after] == index, after, index)
    # A thumb gathers and loses speed. A jolt is a leap between it and a reflection that it covers.
    # Whole frames are compared, as the order of their fields may yet prove wrong.
    earlier_px = _apart_px(xy, index, before[before])
    later_px = _apart_px(xy, index, after[after])
    least_px = radius_px / 2 + JOLT_EXTRA_PX
    starts = (later_px > np.maximum(least_px, JOLT_RATIO * earlier_px)) & (before != index)
    stops = (earlier_px > np.maximum(least_px, JOLT_RATIO * later_px)) & (after != index)
    root = np.where(stops | starts[before], index, before)
    while not np.array_equal(root, further := root[root]):
        root = further
    order = np.argsort(root, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(root[order])) + 1)


def join_segments(segments: list[Ints], xy: Floats, turns: Ints, radius_px: float) -> list[Ints]:
    """Continue each track with the nearest segment that it could have reached while hidden."""
    tracks: list[list[Ints]] = []
    ends = np.zeros((len(segments), 4))  # turn, x, y and speed of each track's last sighting
    recent: list[int] = []
    for segment in segments:
        turn, *place, speed = _end(segment[:3][::-1], xy, turns)
        gap = turn - ends[recent, 0]
        distance = np.hypot(*(ends[recent, 1:3] - place).T)
        coasted = 1.5 * np.maximum(ends[recent, 3], speed) * np.minimum(gap, COASTING_FIELDS)
        distance[(gap <= 0) | (gap > LONGEST_GAP_FIELDS) | (distance > radius_px + coasted)] = (
            np.inf
        )
        if np.isfinite(distance).any():
            number = recent.pop(int(distance.argmin()))
        else:
            number = len(tracks)
            tracks.append([])
        tracks[number].append(segment)
        ends[number] = _end(segment[-3:], xy, turns)
        recent = [*recent[-MAX_OPEN_TRACKS:], number]
    return [np.concatenate(track) for track in tracks]


def _nearest(xy: Floats, turns: Ints, lag: int) -> Ints:
    """Each sighting's nearest in the field `lag` later; itself if there is none."""
    index = np.arange(len(xy))
    nearest, least_px = index, np.full(len(xy), np.inf)
    start = np.searchsorted(turns, turns + lag)
    for rank in range(np.bincount(turns).max()):
        other = np.minimum(start + rank, len(xy) - 1)
        apart_px = np.where(turns[other] == turns + lag, _apart_px(xy, index, other), np.inf)
        nearest = np.where(apart_px < least_px, other, nearest)
        least_px = np.minimum(apart_px, least_px)
    return nearest


def _apart_px(xy: Floats, these: Ints, those: Ints) -> Floats:
    x, y = xy.T
    return np.sqrt((x[these] - x[those]) ** 2 + (y[these] - y[those]) ** 2)


def _end(last: Ints, xy: Floats, turns: Ints) -> tuple[float, ...]:
    speed = np.hypot(*(xy[last[-1]] - xy[last[0]])) / max(1, len(last) - 1)
    return turns[last[-1]], *xy[last[-1]], speed
