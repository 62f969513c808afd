"""From a few sightings in a batch of frames to all that continue them, from few decoded pixels.

Each seed has two open *ends*, one forwards and one backwards. In each round, every end guesses the
next few frames, until it meets another sighting or the spot is gone. Nothing here decides which
spot is the marker.
"""

from dataclasses import dataclass, field

import numpy as np

from pollex.arrays import Bools, Ints
from pollex.tracking.centre import comb_px, record
from pollex.tracking.pixels import Pixels
from pollex.tracking.sightings import (
    JUMP_RADII,
    NO_SIGHTINGS,
    SIGHTING,
    Sightings,
    Spotter,
    is_new,
)

MOST_AHEAD, SEARCHED_AHEAD = 32, 3  # frames that an end takes at once, and in which it searches
NEAR_RADII, FAR_RADII = 2.0, 16.0  # how far from where it was expected a spot is looked for
_PLACE = record([(name, SIGHTING[name]) for name in ("frame", "xy", "radius")])


@dataclass
class Follower:
    """Follows spots from batch to batch."""

    spotter: Spotter
    _last: Sightings = field(default_factory=NO_SIGHTINGS.copy)  # in the frame before the batch

    def follow(self, pixels: Pixels, seeds: Sightings) -> Sightings:
        """In the next batch: the seeds, and all that follows from them and from the last batch."""
        self._last["frame"] = -1
        return self.extend(pixels, NO_SIGHTINGS, np.concatenate([self._last, seeds]))

    def extend(self, pixels: Pixels, found: Sightings, seeds: Sightings) -> Sightings:
        """In the same batch: `found`, and all that a chain of neighbours joins to a new seed."""
        seeds = seeds[is_new(seeds, found)]
        found = np.concatenate([found, seeds[seeds["frame"] >= 0]])
        ends, steps = seeds.repeat(2), np.tile([1, -1], len(seeds))
        while len(ends):
            added, ends, steps = self._advance(pixels, found, ends, steps)
            found = np.concatenate([found, added])
        self._last = found[found["frame"] == len(pixels.frames) - 1]
        return found

    def _advance(
        self, pixels: Pixels, found: Sightings, ends: Sightings, steps: Ints
    ) -> tuple[Sightings, Sightings, Ints]:
        """One round from all open ends at once: the new sightings, and the next ends and steps."""
        end, turn = _frames_ahead(ends, steps, found, len(pixels.frames))
        guesses = _moved(ends[end], ends["frame"][end] + steps[end] * (turn + 1))
        seen, starts = self.spotter.measure(pixels, guesses), turn == 0

        # An end searches only where it fails first, and if that was at once, far.
        missing = np.isnan(seen["spots"]["radius"]).any(axis=1)
        failed_at = np.full(len(ends), MOST_AHEAD)
        np.minimum.at(failed_at, end[missing], turn[missing])
        soon = missing & (turn < failed_at[end] + SEARCHED_AHEAD)
        seen[soon] = self.spotter.complete(pixels, guesses[soon], seen[soon], NEAR_RADII)
        lost = np.isnan(seen["radius"]) & starts
        seen[lost] = self.spotter.complete(pixels, guesses[lost], seen[lost], FAR_RADII)

        before = np.where(starts[:, None], ends["xy"][end], np.roll(seen["xy"], 1, axis=0))
        seen["velocity"] = (seen["xy"] - before) * steps[end, None]
        kept = _leading(np.isfinite(seen["radius"]) & (soon | ~missing), starts)
        kept[kept] = is_new(seen[kept], found)
        kept = _leading(kept, starts)
        last = kept & (np.roll(starts, -1) | ~np.roll(kept, -1))
        # A jump may have been to another spot, which then has a past of its own.
        jumped = kept & (np.hypot(*(seen["xy"] - guesses["xy"]).T) > JUMP_RADII * seen["radius"])
        onward = seen[last]
        seen["velocity"][jumped] = 0
        return seen[kept], np.r_[onward, seen[jumped]], np.r_[steps[end[last]], -steps[end[jumped]]]


def _frames_ahead(ends: Sightings, steps: Ints, found: Sightings, count: int) -> tuple[Ints, Ints]:
    """Which frames to try next: each one's end, and how many frames lie between the two.

    An end goes on for about half a radius, or until it meets a sighting or another end.
    """
    speed = np.fmax(np.hypot(*ends["velocity"].T), 2 * comb_px(ends["spots"])) / ends["radius"]
    within = np.where(steps > 0, count - 1 - ends["frame"], ends["frame"])
    reach = np.minimum(np.clip(0.5 / (speed + 1e-9), 1, MOST_AHEAD).astype(int), within)
    end, turn = np.nonzero(np.arange(MOST_AHEAD) < reach[:, None])
    places = np.zeros(len(end), _PLACE)
    lags = steps[end] * (turn + 1)
    places["frame"], places["radius"] = ends["frame"][end] + lags, ends["radius"][end]
    places["xy"] = ends["xy"][end] + ends["velocity"][end] * lags[:, None]
    free = _leading(is_new(places, found, among=False), turn == 0)
    nearest_first = np.flatnonzero(free)[np.argsort(turn[free], kind="stable")]
    free[nearest_first] = is_new(places[nearest_first])
    free = _leading(free, turn == 0)
    return end[free], turn[free]


def _leading(good: Bools, starts: Bools) -> Bools:
    """In each run that begins where `starts` is set, those before the first that is not good."""
    index = np.arange(len(good))
    return np.maximum.accumulate(np.where(good, -1, index)) < np.maximum.accumulate(index * starts)


def _moved(sightings: Sightings, frames: Ints) -> Sightings:
    """Where each would be in another frame, at its present velocity."""
    shift_px = sightings["velocity"] * (frames - sightings["frame"])[:, None]
    xy = sightings["spots"]["xy"]
    moved = sightings.copy()
    moved["spots"]["xy"] = np.where(np.isnan(xy), xy[:, ::-1], xy) + shift_px[:, None]
    moved["frame"], moved["xy"] = frames, sightings["xy"] + shift_px
    return moved
