"""From sightings to things: the marker, other things that move, and reflections that stay."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.tracking.appearance import Appearance
from pollex.tracking.boxes import near_any
from pollex.tracking.centres import Sightings
from pollex.tracking.chains import find_segments, join_segments
from pollex.tracking.following import MOST_CANDIDATES
from pollex.tracking.marker_search import SAME_PLACE_PX, Marker

MIN_SIGHTINGS = 6
LONGEST_BLINK_FIELDS = 2
MOST_SHARED_FIELDS = 2  # two things that are seen at once more often than this are not one
MOVING_PX = 1.5  # in one frame
UNLIKENESS_STEP = 0.2  # smaller differences of look are chance
MAX_UNLIKENESS = 0.8


@dataclass(frozen=True)
class Things:
    """Which sighting belongs to what."""

    columns: Ints  # (fields, k) index of a sighting, or -1; column 0 is the marker
    reflections_px: Floats  # (m, 3) x, y and radius


@dataclass(frozen=True)
class _Track:
    members: Ints
    turns: Ints
    moves: bool
    moving_fields: int
    unlikeness: float  # 0 for the marker's own look

    @property
    def restless(self) -> bool:
        """Unlike a thumb, which rests most of the time."""
        return 2 * self.moving_fields > len(self.members)


def sort_out(found: Sightings, turns: Ints, field_count: int, marker: Marker) -> Things:
    """Link the sightings, which are in order of `turns`: the number of each one's field in time."""
    radius_px = marker.look.radius_px
    segments = find_segments(found["xy"], turns, radius_px)
    segments, fixed_px = _without_reflections(segments, found, turns, field_count, radius_px)
    tracks = [
        _track(members, found, turns, marker.look)
        for members in join_segments(segments, found["xy"], turns, radius_px)
        if len(members) >= min(MIN_SIGHTINGS, field_count)
    ]
    tracks = [track for track in tracks if track.unlikeness < MAX_UNLIKENESS]
    tracks.sort(key=lambda t: (t.unlikeness // UNLIKENESS_STEP, t.restless, -t.moving_fields))
    columns = _columns(tracks, field_count, may_be_still=not marker.moved)
    return Things(columns, distinct_places([*marker.reflections_px, *fixed_px]))


def distinct_places(places_px: list[Floats]) -> Floats:
    """(m, 3) x, y and radius, with each place once."""
    kept = np.zeros((0, 3))
    for place in places_px:
        if not near_any(place[None, :2], kept, SAME_PLACE_PX)[0]:
            kept = np.r_[kept, place[None]]
    return kept


def _without_reflections(
    segments: list[Ints], found: Sightings, turns: Ints, field_count: int, radius_px: float
) -> tuple[list[Ints], Floats]:
    """A reflection is a place in which a spot stands still while another is on its way."""
    xy = found["xy"]
    still = [
        np.ptp(xy[segment], axis=0).max() < _least_travel_px(radius_px) for segment in segments
    ]
    under_way = np.zeros(field_count, bool)
    for segment in (s for s, is_still in zip(segments, still, strict=True) if not is_still):
        under_way[turns[segment[1:-1]][_is_moving(xy[segment])]] = True
    fixed_px = distinct_places(
        [
            _place_px(found[segment])
            for segment, is_still in zip(segments, still, strict=True)
            if is_still and under_way[turns[segment]].sum() > 2 * MOST_SHARED_FIELDS
        ]
    )
    middles_px = np.reshape([xy[segment[len(segment) // 2]] for segment in segments], (-1, 2))
    fixed = np.array(still, bool) & near_any(middles_px, fixed_px, SAME_PLACE_PX)
    return [s for s, is_fixed in zip(segments, fixed, strict=True) if not is_fixed], fixed_px


def _columns(tracks: list[_Track], field_count: int, *, may_be_still: bool) -> Ints:
    """Give each track, best first, the lowest column in which nothing else is seen meanwhile."""
    columns = np.full((field_count, MOST_CANDIDATES), -1)
    accounted = np.zeros(field_count, bool)  # the marker is seen, or hidden between two sightings

    def assign(track: _Track, column: int) -> None:
        vacant = columns[track.turns, column] < 0
        columns[track.turns[vacant], column] = track.members[vacant]
        accounted[track.turns[0] : track.turns[-1] + 1] |= column == 0

    for track in (track for track in tracks if track.moves):
        free = (columns[track.turns] >= 0).sum(axis=0) <= MOST_SHARED_FIELDS
        if free.any():
            assign(track, int(free.argmax()))
    # A still spot is the marker only at times when the marker is not known to be elsewhere.
    for track in tracks if accounted.any() or may_be_still else ():
        if not track.moves and not accounted[track.turns].any():
            assign(track, 0)
    return columns[:, : 1 + np.flatnonzero((columns >= 0).any(axis=0)).max(initial=0)]


def _track(members: Ints, found: Sightings, turns: Ints, look: Appearance) -> _Track:
    own, place_px = found[members], _place_px(found[members])
    unlikeness = abs(np.log(np.median(own["contrast"]) / look.contrast))
    unlikeness += 3 * abs(place_px[2] / look.radius_px - 1)
    # Only travel that was watched counts.
    watched = np.diff(turns[members]) <= LONGEST_BLINK_FIELDS
    path_px = np.cumsum(np.r_[[[0, 0]], np.diff(own["xy"], axis=0) * watched[:, None]], axis=0)
    moves = np.hypot(*np.ptp(path_px, axis=0)) > _least_travel_px(look.radius_px)
    moving_fields = int(_is_moving(own["xy"]).sum())
    return _Track(members, turns[members], bool(moves), moving_fields, float(unlikeness))


def _place_px(own: Sightings) -> Floats:
    return np.median(np.c_[own["xy"], own["radius"]], axis=0)


def _is_moving(xy: Floats) -> Bools:
    """For all but the first and the last."""
    return np.abs(xy[2:] - xy[:-2]).max(axis=1) > MOVING_PX


def _least_travel_px(radius_px: float) -> float:
    """A reflection that is being covered shifts too, but by less than this."""
    return max(radius_px, 2 * SAME_PLACE_PX)
