"""Every sighting of marker-like spots in a batch of frames, from few decoded pixels.

Some frames are searched for spots. From each of those, the spot is followed forwards and backwards
until it meets another sighting or is gone. Nothing here decides which spot is the marker.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Bools, Floats, Ints
from pollex.tracking.centre import SPOT, Spots, comb_px, measure, no_spots, record
from pollex.tracking.detect import Background, Response, clearest, glimpse, search
from pollex.tracking.pixels import Box, Hints, Pixels, in_boxes

# One spot in one frame. The two fields are kept by parity, since their order may not be known.
SIGHTING = record(
    [
        ("frame", np.int64),
        ("spots", SPOT, 2),  # one of them may be NaN
        ("xy", np.float64, 2),  # this and the next three are means over those fields
        ("radius", np.float64),
        ("extent", np.float64, 2),
        ("contrast", np.float64),
        ("look", np.float64, 2),  # the radius and contrast that it is being followed as
        ("velocity", np.float64, 2),  # in pixels for each frame
    ]
)
Sightings = NDArray[np.void]
_PLACE = record([(name, SIGHTING[name]) for name in ("frame", "xy", "radius")])

MIN_CONTRAST = 12.0  # luma; about what the noise of a dim room makes by itself
# A flat marker that tilts by 70° keeps a third of its area and a fifth of its contrast.
SIZE_FACTOR, CONTRAST_FACTOR = 2.0, 5.0
MAX_GROWTH, MAX_BRIGHTENING = 1.5, 2.5  # of radius and contrast, from one sighting to the next
ON_FIXED_PX = 1.2  # this near to a fixed spot, it is that spot
SEARCH_RANGE_EVERY, SEARCH_ALL_EVERY = 3, 48  # frames, while the marker is missing
MOST_AHEAD, SEARCHED_AHEAD = 32, 3  # frames that an end takes at once, and in which it searches
NEAR_RADII, FAR_RADII = 2.0, 16.0  # how far from where it was expected a spot is looked for
JUMP_RADII = 1.8  # from where it was expected
SIBLING_RADII = 4.2  # and how far from where the frame's other field has it
MIN_SEARCHED_RADIUS_PX = 3
USUAL_RANGE_PX = 180  # a wider one is searched less often, which bounds time and memory
SEARCHED_ROOM = 1.5  # times its extent, around a spot whose place is only roughly known
MOST_SPOTS = 8  # taken from one picture


@dataclass
class Follower:
    """Follows spots from batch to batch."""

    view: Hints
    ignored_px: list[Box] = field(default_factory=list)  # besides those of the settings
    background: Background | None = None
    last: Sightings = field(default_factory=lambda: np.zeros(0, SIGHTING))

    def follow_marker(
        self, pixels: Pixels, looks: Floats, range_px: Floats, known: Sightings
    ) -> Sightings:
        """All sightings of spots that look like the marker or its rivals.

        Parameters
        ----------
        pixels
            The batch that comes after the last one followed.
        looks
            (k, 2) the usual radius and contrast of each spot that moves.
        range_px
            (2, 2) the corners of the box in which they usually are.
        known
            Sightings to start from as well, with frames counted within this batch.
        """
        count = len(pixels.frames)
        # One frame's pixels too, in case it is something else that is being followed.
        rough = [self._search_range(pixels, np.array([count - 1]), looks, range_px)]
        rough.append(glimpse(pixels, range_px, looks[0, 0], self.background, len(looks)))
        found = self.follow(pixels, np.r_[known, self.sight(pixels, np.concatenate(rough), looks)])

        def gaps(every: int) -> Ints:
            due = (pixels.frames % every == 0) | (np.arange(count) == count - 1)
            return np.flatnonzero(due & (np.bincount(found["frame"], minlength=count) < len(looks)))

        sparser = 1 + int(np.ptp(range_px, axis=0).prod() // USUAL_RANGE_PX**2)
        if len(frames := gaps(SEARCH_RANGE_EVERY * sparser)):
            seeds = self.sight(pixels, self._search_range(pixels, frames, looks, range_px), looks)
            found = self._grow(pixels, found, seeds)
        for frame in gaps(SEARCH_ALL_EVERY):
            if frame in gaps(SEARCH_ALL_EVERY):
                seeds = self.sight(pixels, self._search_all(pixels, frame, looks), looks)
                found = self._grow(pixels, found, seeds)
        self.last = found[found["frame"] == count - 1]
        return found

    def follow(self, pixels: Pixels, seeds: Sightings) -> Sightings:
        """The seeds, and all that follows from them and from the end of the last batch."""
        carried = self.last.copy()
        carried["frame"] = -1
        found = self._grow(pixels, carried[:0], np.concatenate([carried, seeds]))
        self.last = found[found["frame"] == len(pixels.frames) - 1]
        return found

    def sight(self, pixels: Pixels, rough: Floats, looks: Floats | None = None) -> Sightings:
        """Of rough spots, (n, 4) frame, x, y and radius, those that are like one of the `looks`."""
        guesses = np.zeros(len(rough), SIGHTING)
        guesses["frame"], guesses["spots"]["xy"] = rough[:, 0], rough[:, None, 1:3]
        guesses["radius"], guesses["extent"] = rough[:, 3], SEARCHED_ROOM * rough[:, 3:]
        found = self._measure(pixels, guesses, guesses[:0], np.ones(len(rough), bool), 0)
        # Half a frame is left to a neighbour, which knows better where its other field is.
        found = found[np.isfinite(found["spots"]["radius"]).all(axis=1)]
        found["look"] = np.column_stack([found["radius"], found["contrast"]])
        found = found[_is_new(found, found[:0])]
        if looks is None:
            return found
        unlikeness = np.abs(np.log(found["look"][:, None] / looks))
        unlikeness = (unlikeness / np.log([SIZE_FACTOR, CONTRAST_FACTOR])).max(axis=2)
        found["look"] = looks[unlikeness.argmin(axis=1)]
        return found[unlikeness.min(axis=1) < 1]

    def allowed(self, points_px: Floats) -> Bools:
        """Whether the settings let the marker be at each of the (..., 2) points."""
        region_px = self.view.marker_region_px
        allowed = ~in_boxes(points_px, [*self.view.ignore_px, *self.ignored_px])
        return allowed & in_boxes(points_px, [region_px]) if region_px else allowed

    def _search_range(
        self, pixels: Pixels, frames: Ints, looks: Floats, range_px: Floats
    ) -> Floats:
        """The clearest rough spots of each look within the usual range, in each of the frames."""
        found, middle_px = [], np.tile(range_px.mean(axis=0), (len(frames), 1))
        for look in looks:
            reach_px = np.ptp(range_px, axis=0) / 2 + NEAR_RADII * look[0]
            for xy in search(
                pixels, 2 * frames, middle_px, reach_px, look, self.background, len(looks)
            ):
                found.append(np.column_stack([frames, xy, np.full(len(xy), look[0])]))
        return np.concatenate(found)

    def _search_all(self, pixels: Pixels, frame: int, looks: Floats) -> Floats:
        """The clearest rough spots of each look in the whole of one frame."""
        top, found = pixels.top_field(frame), []
        for response in (Response.of(top, radius_px) for radius_px in looks[:, 0]):
            fixed = self.background.showing(response.level) if self.background else 0 * top
            found.append(response.spots(fixed, MIN_CONTRAST))
        spots = np.concatenate(found)
        return np.insert(clearest(spots[self.allowed(spots[:, :2])], MOST_SPOTS), 0, frame, axis=1)

    def _grow(self, pixels: Pixels, found: Sightings, seeds: Sightings) -> Sightings:
        """`found`, and every sighting that a chain of neighbours joins to a new seed."""
        seeds = seeds[_is_new(seeds, found)]
        found = np.concatenate([found, seeds[seeds["frame"] >= 0]])
        ends, steps = seeds.repeat(2), np.tile([1, -1], len(seeds))
        while len(ends):
            added, ends, steps = self._advance(pixels, found, ends, steps)
            found = np.concatenate([found, added])
        return found

    def _advance(
        self, pixels: Pixels, found: Sightings, ends: Sightings, steps: Ints
    ) -> tuple[Sightings, Sightings, Ints]:
        """One round from all open ends at once: the new sightings, and the next ends and steps."""
        end, turn = _frames_ahead(ends, steps, found, len(pixels.frames))
        guesses = _moved(ends[end], ends["frame"][end] + steps[end] * (turn + 1))
        seen = self._measure(pixels, guesses, guesses[:0], np.ones(len(end), bool), 0)
        # An end searches only where it fails first, and if that was at once, far.
        failed_at = np.full(len(ends), MOST_AHEAD)
        missing = np.isnan(seen["spots"]["radius"]).any(axis=1)
        np.minimum.at(failed_at, end[missing], turn[missing])
        soon = missing & (turn < failed_at[end] + SEARCHED_AHEAD)
        seen = self._measure(pixels, guesses, seen, soon, NEAR_RADII)
        starts = turn == 0
        seen = self._measure(pixels, guesses, seen, np.isnan(seen["radius"]) & starts, FAR_RADII)

        before = np.where(starts[:, None], ends["xy"][end], np.roll(seen["xy"], 1, axis=0))
        seen["velocity"] = (seen["xy"] - before) * steps[end, None]
        kept = _leading(np.isfinite(seen["radius"]) & (soon | ~missing), starts)
        kept[kept] = _is_new(seen[kept], found)
        kept = _leading(kept, starts)
        last = kept & (np.roll(starts, -1) | ~np.roll(kept, -1))
        # A jump may have been to another spot, which then has a past of its own.
        jumped = kept & (np.hypot(*(seen["xy"] - guesses["xy"]).T) > JUMP_RADII * seen["radius"])
        onward = seen[last]
        seen["velocity"][jumped] = 0
        return seen[kept], np.r_[onward, seen[jumped]], np.r_[steps[end[last]], -steps[end[jumped]]]

    def _measure(
        self, pixels: Pixels, guesses: Sightings, seen: Sightings, chosen: Bools, reach_radii: float
    ) -> Sightings:
        """`seen`, with the chosen guesses' missing fields measured in place or after a search."""
        if not len(seen):
            seen = guesses.copy()
            seen["spots"] = no_spots(1)
        if not chosen.any():
            return seen
        guesses, spots = guesses[chosen], seen["spots"][chosen]
        missing = np.isnan(spots["radius"])
        spots[missing] = self._spots(pixels, guesses, guesses["spots"]["xy"], missing, reach_radii)
        missing = np.isnan(spots["radius"])
        if reach_radii or not guesses["look"].any():  # one field's spot is near the other's
            alone = missing & ~missing[:, ::-1]
            spots[alone] = self._spots(pixels, guesses, spots["xy"][:, ::-1], alone, SIBLING_RADII)
        # The fields found two things, if they are far apart or only one of them jumped.
        size_px, speed_px = _searched_radius_px(guesses), np.hypot(*guesses["velocity"].T)
        misses = np.hypot(*(spots["xy"] - guesses["spots"]["xy"]).T) / size_px
        two = comb_px(spots) > SIBLING_RADII * size_px + speed_px
        one_jumped = (misses.min(axis=0) < JUMP_RADII / 5) & (misses.max(axis=0) > JUMP_RADII)
        two |= one_jumped & guesses["look"].any(axis=1)
        spots[two, misses[:, two].argmax(axis=0)] = no_spots(1)
        seen["spots"][chosen] = spots
        for name in ("xy", "radius", "extent", "contrast"):
            top, bottom = spots[name][:, 0], spots[name][:, 1]
            seen[name][chosen] = (np.fmin(top, bottom) + np.fmax(top, bottom)) / 2
        return seen

    def _spots(
        self,
        pixels: Pixels,
        guesses: Sightings,
        around_px: Floats,
        wanted: Bools,
        reach_radii: float,
    ) -> Spots:
        """For the wanted of (n, 2) fields, the expected spot at or near each (n, 2, 2) place."""
        which, parity = np.nonzero(wanted)
        if not len(which):
            return no_spots(0)
        guesses, xy = guesses[which], around_px[wanted]
        fields, extent_px = 2 * guesses["frame"] + parity, guesses["extent"]
        if reach_radii:
            radii_px, extent_px = _searched_radius_px(guesses), SEARCHED_ROOM * extent_px
            for radius_px in set(radii_px.tolist()):
                own, reach_px = radii_px == radius_px, np.full(2, reach_radii * radius_px)
                look = np.array([radius_px, guesses["contrast"][own].max()])
                [xy[own]] = search(pixels, fields[own], xy[own], reach_px, look, self.background)
        least = self.view.min_contrast or MIN_CONTRAST
        # Printed rings reach further out than their area says. A rough spot has no extent yet.
        has_look = guesses["look"].any(axis=1)
        solid_px = np.maximum(guesses["radius"], guesses["extent"].min(axis=1) * has_look)
        spots = measure(pixels, fields, xy, solid_px, extent_px, min(least, MIN_CONTRAST))
        radius_px, contrast = guesses["look"].T
        like = _within(spots["radius"], radius_px, SIZE_FACTOR)
        like &= _within(spots["radius"], guesses["radius"], MAX_GROWTH)
        like &= _within(spots["contrast"], guesses["contrast"], MAX_BRIGHTENING)
        like |= ~has_look  # then any spot will do
        like &= spots["contrast"] >= (self.view.min_contrast or contrast / CONTRAST_FACTOR)
        like &= self.allowed(spots["xy"])
        if self.background:
            # A marker that was already resting there has only covered the fixed spot.
            moved_px = np.hypot(*(spots["xy"] - around_px[wanted]).T)
            rests = (moved_px < ON_FIXED_PX / 2) & has_look
            like &= rests | (self.background.distance_px(spots["xy"]) > ON_FIXED_PX)
        spots[~like] = no_spots(1)
        return spots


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
    free = _leading(_is_new(places, found, among_themselves=False), turn == 0)
    nearest_first = np.flatnonzero(free)[np.argsort(turn[free], kind="stable")]
    free[nearest_first] = _is_new(places[nearest_first], found[:0])
    free = _leading(free, turn == 0)
    return end[free], turn[free]


def _leading(good: Bools, starts: Bools) -> Bools:
    """In each run that begins where `starts` is set, those before the first that is not good."""
    index = np.arange(len(good))
    return np.maximum.accumulate(np.where(good, -1, index)) < np.maximum.accumulate(index * starts)


def _searched_radius_px(guesses: Sightings) -> Floats:
    """In whole pixels, so that many are searched for at once."""
    radius_px = np.where(guesses["look"][:, 0], guesses["look"][:, 0], guesses["radius"])
    return np.maximum(np.rint(radius_px), MIN_SEARCHED_RADIUS_PX)


def _within(values: Floats, others: Floats, factor: float) -> Bools:
    return (values < factor * others) & (others < factor * values)


def _moved(sightings: Sightings, frames: Ints) -> Sightings:
    """Where each would be in another frame, at its present velocity."""
    shift_px = sightings["velocity"] * (frames - sightings["frame"])[:, None]
    xy = sightings["spots"]["xy"]
    moved = sightings.copy()
    moved["spots"]["xy"] = np.where(np.isnan(xy), xy[:, ::-1], xy) + shift_px[:, None]
    moved["frame"], moved["xy"] = frames, sightings["xy"] + shift_px
    return moved


def _is_new(sightings: Sightings, found: Sightings, *, among_themselves: bool = True) -> Bools:
    """Whether each overlaps none of `found` in its frame, nor one before it in `sightings`."""
    frames, xy, radius_px = (
        np.concatenate([found[name], sightings[name]]) for name in ("frame", "xy", "radius")
    )
    order = np.argsort(frames, kind="stable")
    frames, places, radius_px = frames[order], (xy @ (1, 1j))[order], radius_px[order]
    counts = np.ones(len(order), bool) if among_themselves else order < len(found)
    new, lag = np.ones(len(order), bool), 1
    while (together := frames[lag:] == frames[:-lag]).any():
        overlap = np.abs(places[lag:] - places[:-lag]) < radius_px[lag:] + radius_px[:-lag]
        new[order[lag:][together & overlap & counts[:-lag]]] = False
        lag += 1
    return new[len(found) :]
