"""From sightings to things: the marker, other things that move, and reflections that stay."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.tracking.appearance import Appearance
from pollex.tracking.centres import Sightings
from pollex.tracking.chains import find_segments, join_segments
from pollex.tracking.following import MOST_CANDIDATES
from pollex.tracking.marker_search import SAME_PLACE_PX, Marker
from pollex.tracking.places import near_any

MIN_SIGHTINGS = 6
LONGEST_BLINK_FIELDS = 2
MOST_SHARED_FIELDS = 2  # two things that are seen at once more often than this are not one
REST_FIELDS = 25
MOVING_PX = 1.5  # in one frame
UNLIKENESS_STEP = 0.2  # smaller differences of look are chance
MAX_UNLIKENESS = 0.8


@dataclass(frozen=True)
class Things:
    """Which sighting belongs to what."""

    columns: Ints  # (fields, k) index of a sighting, or -1; column 0 is the marker
    scraps: Ints  # sightings in chains too short to say whose they are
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
    xy, radius_px = found["xy"], marker.look.radius_px
    segments = find_segments(xy, turns, radius_px)
    is_still = np.array(
        [np.ptp(xy[s], axis=0).max() < _least_travel_px(radius_px) for s in segments], bool
    )
    found_px = _reflections_px(segments, is_still, found, turns, field_count)
    fixed_px = distinct_places([*marker.reflections_px, *found_px])
    middles_px = np.reshape([xy[segment[len(segment) // 2]] for segment in segments], (-1, 2))
    free = ~(is_still & near_any(middles_px, fixed_px, SAME_PLACE_PX))
    # A scrap may be anything, so it must not decide where a track goes.
    lengths = np.array([len(segment) for segment in segments])
    is_scrap = lengths < np.where(is_still, min(MIN_SIGHTINGS, field_count), 3)
    scraps = np.concatenate([turns[:0], *compress(segments, free & is_scrap)])
    joined = join_segments(list(compress(segments, free & ~is_scrap)), xy, turns, radius_px)
    tracks = [_track(members, found, turns, marker.look) for members in joined]
    tracks = [track for track in tracks if track.unlikeness < MAX_UNLIKENESS]
    tracks.sort(key=lambda t: (t.unlikeness // UNLIKENESS_STEP, t.restless, -t.moving_fields))
    return Things(_columns(tracks, field_count, may_be_still=not marker.moved), scraps, fixed_px)


def distinct_places(places_px: list[Floats]) -> Floats:
    """(m, 3) x, y and radius, with each place once."""
    kept = np.zeros((0, 3))
    for place in places_px:
        if not near_any(place[None, :2], kept, SAME_PLACE_PX)[0]:
            kept = np.r_[kept, place[None]]
    return kept


def _reflections_px(
    segments: list[Ints], is_still: Bools, found: Sightings, turns: Ints, field_count: int
) -> list[Floats]:
    """A reflection is in the same place before and after a move, and is seen beside what moved."""
    xy = found["xy"]
    elsewhere, under_way = np.zeros((2, field_count), bool)
    for segment in compress(segments, ~is_still):
        elsewhere[turns[segment]] = True
        under_way[turns[segment[1:-1]][_is_moving(xy[segment])]] = True
    # Pooled by pixel, since a reflection of another size is fitted only now and then.
    standing = np.sort(np.concatenate([turns[:0], *compress(segments, is_still)]))
    pixel = np.rint(xy[standing]).astype(int) @ (1, 1 << 16)
    order = np.argsort(pixel, kind="stable")
    travel, fixed = np.cumsum(under_way), []
    for members in np.split(standing[order], np.flatnonzero(np.diff(pixel[order])) + 1):
        when = turns[members]
        returns = len(when) and travel[when[-1]] - travel[when[0]] >= MIN_SIGHTINGS
        if returns and elsewhere[when].sum() >= MIN_SIGHTINGS:
            fixed.append(_place_px(found[members]))
    return fixed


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
    # A still spot is the marker only while that is not known to be elsewhere. Between two moves
    # that were both hidden it is known by its look alone.
    for track in tracks if accounted.any() or may_be_still else ():
        convincing = track.unlikeness < UNLIKENESS_STEP and len(track.members) >= REST_FIELDS
        occupied = columns[:, 0] >= 0 if convincing else accounted
        if not track.moves and not occupied[track.turns].any():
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
