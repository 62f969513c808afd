"""From sightings to things: the marker, other things that move, and reflections that stay."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.tracking.appearance import Appearance
from pollex.tracking.boxes import near_any
from pollex.tracking.centres import Sightings
from pollex.tracking.following import MOST_CANDIDATES
from pollex.tracking.marker_search import SAME_PLACE_PX, Marker

MIN_SIGHTINGS = 6
LONGEST_STEP_RADII = 8.0  # from one field to the next
COASTING_FIELDS = 25  # how long a hidden thing is expected to keep its speed
LONGEST_GAP_FIELDS = 150
LONGEST_BLINK_FIELDS = 2
MOST_SHARED_FIELDS = 2  # two things that are seen at once more often than this are not one
UNLIKENESS_STEP = 0.2  # smaller differences of look are chance
MAX_UNLIKENESS = 0.8
MAX_OPEN_TRACKS = 64


@dataclass(frozen=True)
class Things:
    """Which sighting belongs to what."""

    columns: Ints  # (fields, k) index of a sighting, or -1; column 0 is the marker
    reflections_px: Floats  # (m, 3) x, y and radius


@dataclass(frozen=True)
class _Track:
    members: Ints
    turns: Ints
    place_px: Floats  # (3,) median x, y and radius
    moves: bool
    unlikeness: float  # 0 for the marker's own look


def sort_out(found: Sightings, turns: Ints, field_count: int, marker: Marker) -> Things:
    """Link the sightings, which are in order of `turns`: the number of each one's field in time."""
    segments = _segments(found["xy"], turns, marker.look.radius_px)
    joined = _join(segments, found["xy"], turns, marker.look.radius_px)
    least = min(MIN_SIGHTINGS, field_count)
    tracks = [_track(m, found, turns, marker.look) for m in joined if len(m) >= least]
    tracks.sort(key=lambda track: (track.unlikeness // UNLIKENESS_STEP, -len(track.members)))
    columns = np.full((field_count, MOST_CANDIDATES), -1)
    accounted = np.zeros(field_count, bool)  # the marker is seen, or hidden between two sightings

    def clashes(track: _Track) -> Bools:
        return (columns[track.turns] >= 0).sum(axis=0) > MOST_SHARED_FIELDS

    def assign(track: _Track, column: int) -> None:
        vacant = columns[track.turns, column] < 0
        columns[track.turns[vacant], column] = track.members[vacant]
        accounted[track.turns[0] : track.turns[-1] + 1] |= column == 0

    for track in (track for track in tracks if track.moves):
        free = np.flatnonzero(~clashes(track))
        for column in free[free >= (0 if track.unlikeness < MAX_UNLIKENESS else 1)][:1]:
            assign(track, column)
    still = [track for track in tracks if not track.moves]
    fixed_px = _distinct([track.place_px for track in still if clashes(track)[0]])
    # A still spot is the marker only at times when the marker is not known to be elsewhere.
    for track in still if accounted.any() or not marker.moved else ():
        fixed = near_any(track.place_px[None, :2], fixed_px, SAME_PLACE_PX / 2)[0]
        if track.unlikeness < MAX_UNLIKENESS and not (fixed or accounted[track.turns].any()):
            assign(track, 0)
    used = 1 + int(np.flatnonzero((columns >= 0).any(axis=0)).max(initial=0))
    return Things(columns[:, :used], _distinct([*marker.reflections_px, *fixed_px]))


def _segments(xy: Floats, turns: Ints, radius_px: float) -> list[Ints]:
    """Unbroken chains of sightings, each the nearest to the one in the field before and back."""
    if not len(xy):
        return []
    index = np.arange(len(xy))
    before, step_px = _nearest(xy, turns, -1)
    after, next_step_px = _nearest(xy, turns, 1)
    # A jump out of one rest and into another is no movement, but two different spots.
    # Two steps each way are looked at, as every other one is zero in progressive video.
    around = [step_px[before[before]], step_px[before], next_step_px, next_step_px[after]]
    around_px = np.nan_to_num(around, posinf=0).max(axis=0)
    allowed_px = np.minimum(radius_px + 4 * around_px, LONGEST_STEP_RADII * radius_px)
    root = np.where((after[before] == index) & (step_px < allowed_px), before, index)
    while not np.array_equal(root, further := root[root]):
        root = further
    order = np.argsort(root, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(root[order])) + 1)


def _nearest(xy: Floats, turns: Ints, lag: int) -> tuple[Ints, Floats]:
    """Each sighting's nearest in the field `lag` later, and its distance: infinite if none."""
    start = np.searchsorted(turns, turns + lag)
    others = np.minimum(start[:, None] + np.arange(np.bincount(turns).max()), len(xy) - 1)
    distance = np.hypot(xy[others, 0] - xy[:, :1], xy[others, 1] - xy[:, 1:])
    distance[turns[others] != turns[:, None] + lag] = np.inf
    best = np.arange(len(xy)), distance.argmin(axis=1)
    return np.where(np.isfinite(distance[best]), others[best], best[0]), distance[best]


def _join(segments: list[Ints], xy: Floats, turns: Ints, radius_px: float) -> list[Ints]:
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


def _end(last: Ints, xy: Floats, turns: Ints) -> tuple[float, ...]:
    speed = np.hypot(*(xy[last[-1]] - xy[last[0]])) / max(1, len(last) - 1)
    return turns[last[-1]], *xy[last[-1]], speed


def _track(members: Ints, found: Sightings, turns: Ints, look: Appearance) -> _Track:
    own = found[members]
    radius_px, contrast = np.median(own["radius"]), np.median(own["contrast"])
    unlikeness = abs(np.log(contrast / look.contrast)) + 3 * abs(radius_px / look.radius_px - 1)
    # Only travel that was watched counts. A half-covered reflection shifts by less than its radius.
    watched = np.diff(turns[members], prepend=turns[members[0]]) <= LONGEST_BLINK_FIELDS
    path_px = np.cumsum(
        np.diff(own["xy"], axis=0, prepend=own["xy"][:1]) * watched[:, None], axis=0
    )
    moves = np.hypot(*np.ptp(path_px, axis=0)) > max(radius_px, 2 * SAME_PLACE_PX)
    place_px = np.r_[np.median(own["xy"], axis=0), radius_px]
    return _Track(members, turns[members], place_px, bool(moves), float(unlikeness))


def _distinct(places_px: list[Floats]) -> Floats:
    kept = np.zeros((0, 3))
    for place in places_px:
        if not near_any(place[None, :2], kept, SAME_PLACE_PX)[0]:
            kept = np.r_[kept, place[None]]
    return kept
