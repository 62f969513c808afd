"""From all sightings to a few columns of centres, each of which follows one thing."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.tracking.appearance import Appearance
from pollex.tracking.centres import Sightings
from pollex.tracking.following import MOST_CANDIDATES
from pollex.tracking.linking import distinct_places, sort_out
from pollex.tracking.marker_search import Marker
from pollex.tracking.screening import centres_px, is_sound
from pollex.video.source import FieldOrder

MIN_SEEN_SHARE = 0.05  # of the video; what shows less often is a stray glint, not the marker
MIN_OWN_SHARE = 0.3  # of a further track; with less it is an earlier one over again
STRAY_SHARE = 0.3  # of the way across a gap, by which the path may leave the straight line


@dataclass(frozen=True)
class Candidates:
    """By frame, and by parity within it. Column 0 is the marker."""

    centres_px: Floats  # (frames, 2, k, 2)
    looks: Floats  # (k, 2) usual radius and contrast
    refused_px: Floats  # (frames, 2, 2) rough centres where the marker was seen, but not whole
    reflections_px: Floats  # (m, 3)


def find_candidates(
    kinds: list[tuple[Marker, Sightings]], frame_count: int, order: FieldOrder
) -> Candidates:
    """Link and screen the sightings of each kind of spot; the likeliest kind comes first."""
    swap = int(order == "bottom_first")  # turns a field's number into its turn in time, and back
    field_count = 2 * frame_count
    tracks, reflections = [], []
    for marker, found in kinds:
        found = found[np.argsort(found["field"] ^ swap, kind="stable")]
        fitted, loose = found[found["fitted"]], found[~found["fitted"]]
        things = sort_out(fitted, (fitted["field"] ^ swap).astype(int), field_count, marker)
        reflections.append(things.reflections_px)
        scraps = fitted[things.scraps]
        loose = np.concatenate([scraps[scraps["contrast"] > marker.look.contrast / 2], loose])
        for rank, members in enumerate(things.columns.T):
            tracks.append((rank, fitted[members[members >= 0]], loose, marker.look))
    columns: list[Floats] = []
    looks = []
    refused = np.full((field_count, 2), np.nan)
    # Two kinds can both fit one spot; it belongs to the kind for which it ranks first.
    for _, track, loose, look in sorted(tracks, key=lambda entry: entry[0]):
        column, unsound = _column(track, loose, look, field_count, order)
        for earlier in columns:
            column[np.hypot(*(column - earlier).T) < look.radius_px] = np.nan
        seen = np.isfinite(column[:, 0]).sum()
        if seen > (MIN_OWN_SHARE * len(track) if columns else MIN_SEEN_SHARE * field_count):
            refused = refused if columns else unsound
            columns.append(column)
            looks.append([np.median(track["radius"]), np.median(track["contrast"])])
    columns = columns[:MOST_CANDIDATES] or [np.full((field_count, 2), np.nan)]
    by_parity = np.arange(field_count).reshape(-1, 2) ^ swap
    reflections_px = distinct_places([place for places in reflections for place in places])
    return Candidates(
        centres_px=np.stack(columns, axis=1)[by_parity],
        looks=np.array(looks[:MOST_CANDIDATES] or [[np.nan, np.nan]], float),
        refused_px=refused[by_parity],
        reflections_px=reflections_px,
    )


def _column(
    track: Sightings, loose: Sightings, look: Appearance, field_count: int, order: FieldOrder
) -> tuple[Floats, Floats]:
    """For each turn, the centre that is a measurement, and the one that is not."""
    column, refused = np.full((2, field_count, 2), np.nan)
    if not len(track):
        return column, refused
    swap = int(order == "bottom_first")
    track = np.concatenate([track, _in_gaps(track, loose, swap, look)])
    track = track[np.argsort(track["field"] ^ swap, kind="stable")]
    turns: Ints = (track["field"] ^ swap).astype(int)
    sound = is_sound(track, turns, look, progressive=order == "progressive")
    if sound.any():
        column[turns[sound]] = centres_px(track[sound])
    dented = ~sound & (track["contrast"] > look.contrast / 2)
    refused[turns[dented]] = track["xy"][dented]
    return column, refused


def _in_gaps(track: Sightings, loose: Sightings, swap: int, look: Appearance) -> Sightings:
    """The stray sightings that lie on the way across the track's gaps, one for a field."""
    turns, loose_turns = track["field"] ^ swap, loose["field"] ^ swap
    after = np.searchsorted(turns, loose_turns).clip(0, len(turns) - 1)
    way_px = np.hypot(*(track["xy"][after] - track["xy"][(after - 1).clip(0)]).T)
    expected = np.transpose([np.interp(loose_turns, turns, axis) for axis in track["xy"].T])
    close = np.hypot(*(loose["xy"] - expected).T) < look.radius_px + STRAY_SHARE * way_px
    chosen = loose[close & (turns[after] != loose_turns) & (loose["radius"] < 2 * look.radius_px)]
    return chosen[np.unique(chosen["field"], return_index=True)[1]]
