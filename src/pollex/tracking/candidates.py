"""From all sightings to a few columns of centres, each of which follows one thing."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.tracking.appearance import Appearance
from pollex.tracking.centres import Sightings
from pollex.tracking.following import MOST_CANDIDATES
from pollex.tracking.linking import sort_out
from pollex.tracking.marker_search import Marker
from pollex.tracking.screening import centres_px, is_sound
from pollex.video.source import FieldOrder

STRAY_SHARE = 0.3  # of the way across a gap, by which the path may leave the straight line


@dataclass(frozen=True)
class Candidates:
    """By frame, and by parity within it. Column 0 is the marker."""

    centres_px: Floats  # (frames, 2, k, 2)
    refused: Bools  # (frames, 2) the marker was seen, but not whole
    reflections_px: Floats  # (m, 3)


def find_candidates(
    kinds: list[tuple[Marker, Sightings]], frame_count: int, order: FieldOrder
) -> Candidates:
    """Link and screen the sightings of each kind of spot; the likeliest kind comes first."""
    swap = int(order == "bottom_first")  # turns a field's number into its turn in time, and back
    columns, refusals, reflections = [], [], []
    for marker, found in kinds:
        found = found[np.argsort(found["field"] ^ swap, kind="stable")]
        fitted, loose = found[found["fitted"]], found[~found["fitted"]]
        things = sort_out(fitted, (fitted["field"] ^ swap).astype(int), 2 * frame_count, marker)
        for members in things.columns.T:
            track = fitted[members[members >= 0]]
            column, refused = _column(track, loose, marker.look, 2 * frame_count, order)
            for earlier in columns:  # two kinds can both fit one spot
                column[np.hypot(*(column - earlier).T) < marker.look.radius_px] = np.nan
            if np.isfinite(column).any():
                columns, refusals = [*columns, column], [*refusals, refused]
        reflections.append(things.reflections_px)
    if not columns:
        columns, refusals = (
            [np.full((2 * frame_count, 2), np.nan)],
            [np.zeros(2 * frame_count, bool)],
        )
    by_parity = np.arange(2 * frame_count).reshape(-1, 2) ^ swap
    return Candidates(
        np.stack(columns[:MOST_CANDIDATES], axis=1)[by_parity],
        refusals[0][by_parity],
        reflections[0] if reflections else np.zeros((0, 3)),
    )


def _column(
    track: Sightings, loose: Sightings, look: Appearance, field_count: int, order: FieldOrder
) -> tuple[Floats, Bools]:
    """The centre in each turn, and whether there was a sighting that is no measurement."""
    column, refused = np.full((field_count, 2), np.nan), np.zeros(field_count, bool)
    if not len(track):
        return column, refused
    swap = int(order == "bottom_first")
    track = np.concatenate([track, _in_gaps(track, loose, swap, look)])
    track = track[np.argsort(track["field"] ^ swap, kind="stable")]
    turns: Ints = (track["field"] ^ swap).astype(int)
    sound = is_sound(track, turns, look, progressive=order == "progressive")
    if sound.any():
        column[turns[sound]] = centres_px(track[sound])
    refused[turns] = ~sound & (track["contrast"] > look.contrast / 2)
    return column, refused


def _in_gaps(track: Sightings, loose: Sightings, swap: int, look: Appearance) -> Sightings:
    """The spots of another shape that lie on the way across the track's gaps, one for a field."""
    turns, loose_turns = track["field"] ^ swap, loose["field"] ^ swap
    after = np.searchsorted(turns, loose_turns).clip(0, len(turns) - 1)
    way_px = np.hypot(*(track["xy"][after] - track["xy"][(after - 1).clip(0)]).T)
    expected = np.transpose([np.interp(loose_turns, turns, axis) for axis in track["xy"].T])
    close = np.hypot(*(loose["xy"] - expected).T) < look.radius_px + STRAY_SHARE * way_px
    chosen = loose[close & (turns[after] != loose_turns) & (loose["radius"] < 2 * look.radius_px)]
    return chosen[np.unique(chosen["field"], return_index=True)[1]]
