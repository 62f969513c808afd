"""Every sighting of marker-like spots in a batch of frames, from few decoded pixels.

Some frames are searched for spots. From each of those, the spot is followed forwards and backwards
until it meets another sighting or is gone. Nothing here decides which spot is the marker.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Bools, Floats, Ints
from pollex.config.tracking import ViewSettings
from pollex.tracking.centre import SPOT, Spots, measure, no_spots
from pollex.tracking.detect import Background, Response, clearest, search
from pollex.tracking.pixels import Box, Pixels, in_boxes

# One spot in one frame. The two fields are kept by parity, since their order may not be known.
SIGHTING = np.dtype(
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

MIN_CONTRAST = 12.0  # luma; about what the noise of a dim room makes by itself
# A flat marker that tilts by 70° keeps a third of its area and a fifth of its contrast.
SIZE_FACTOR, CONTRAST_FACTOR = 2.0, 5.0
MAX_GROWTH, MAX_BRIGHTENING = 1.5, 2.5  # of radius and contrast, from one sighting to the next
ON_FIXED_PX = 1.2  # this near to a fixed spot, it is that spot
STRIDE = 8  # frames; a rest is first found in steps of this, and then filled in
SEARCH_EVERY, SEARCH_GAPS_EVERY, SEARCH_ALL_EVERY = 64, 3, 48  # frames
NEAR_RADII, FAR_RADII = 2.5, 16.0  # how far from where it was expected a spot is looked for
SIBLING_RADII = 4.2  # and how far from where the frame's other field has it
MIN_SEARCHED_RADIUS_PX = 3
SEARCHED_ROOM = 1.5  # times its extent, around a spot whose place is only roughly known
MOST_SPOTS = 8  # taken from one picture


@dataclass
class Follower:
    """Follows spots from batch to batch."""

    view: ViewSettings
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
        frames = np.unique(np.r_[np.arange(SEARCH_EVERY // 2, count, SEARCH_EVERY), count - 1])
        seeds = np.concatenate([known, self._search_range(pixels, frames, looks, range_px)])
        found = self.follow(pixels, seeds)

        def gaps(every: int) -> Ints:
            due = (pixels.frames % every == 0) | (np.arange(count) == count - 1)
            return np.flatnonzero(due & (np.bincount(found["frame"], minlength=count) < len(looks)))

        seeds = self._search_range(pixels, gaps(SEARCH_GAPS_EVERY), looks, range_px)
        found = self._grow(pixels, found, seeds)
        for frame in gaps(SEARCH_ALL_EVERY):
            if frame in gaps(SEARCH_ALL_EVERY):
                found = self._grow(pixels, found, self._search_all(pixels, frame, looks))
        self.last = found[found["frame"] == count - 1]
        return found

    def follow(self, pixels: Pixels, seeds: Sightings) -> Sightings:
        """The seeds, and all that follows from them and from the end of the last batch."""
        carried = self.last.copy()
        carried["frame"] = -1
        found = self._grow(pixels, carried[:0], np.concatenate([carried, seeds]))
        self.last = found[found["frame"] == len(pixels.frames) - 1]
        return found

    def sight(
        self, pixels: Pixels, frames: Ints, spots_px: Floats, looks: Floats | None = None
    ) -> Sightings:
        """The sightings of those (n, 3) rough spots that are real and like one of the `looks`."""
        guesses = np.zeros(len(frames), SIGHTING)
        guesses["frame"], guesses["spots"]["xy"] = frames, spots_px[:, None, :2]
        guesses["radius"], guesses["extent"] = spots_px[:, 2], SEARCHED_ROOM * spots_px[:, 2:]
        found = self._measure(pixels, guesses)
        found = found[np.isfinite(found["radius"])]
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
    ) -> Sightings:
        """The clearest spot of each look within the usual range, in each of the frames."""
        found = [self.last[:0]]
        middle_px = np.tile(range_px.mean(axis=0), (len(frames), 1))
        for look in looks if len(frames) else []:
            reach_px = np.ptp(range_px, axis=0) / 2 + NEAR_RADII * look[0]
            xy = search(pixels, 2 * frames, middle_px, reach_px, look, self.background, len(looks))
            spots_px = np.insert(xy.reshape(-1, 2), 2, look[0], axis=1)
            found.append(self.sight(pixels, np.tile(frames, len(xy)), spots_px, looks))
        return np.concatenate(found)

    def _search_all(self, pixels: Pixels, frame: int, looks: Floats) -> Sightings:
        """The clearest spots of each look in the whole of one frame."""
        top = pixels.top_field(frame)
        fixed = self.background.contrast if self.background else np.zeros_like(top)
        spots = np.concatenate(
            [Response.of(top, r).spots(fixed, MIN_CONTRAST) for r in looks[:, 0]]
        )
        spots_px = clearest(spots[self.allowed(spots[:, :2])], MOST_SPOTS)
        return self.sight(pixels, np.full(len(spots_px), frame), spots_px, looks)

    def _grow(self, pixels: Pixels, found: Sightings, seeds: Sightings) -> Sightings:
        """`found`, and every sighting that a chain of neighbours joins to a new seed."""
        seeds = seeds[_is_new(seeds, found)]
        found = np.concatenate([found, seeds[seeds["frame"] >= 0]])
        for stride in (STRIDE, 1):
            ends, steps = seeds.repeat(2), np.tile([stride, -stride], len(seeds))
            while len(ends):
                added, ends, steps = self._advance(pixels, found, ends, steps)
                found, seeds = np.concatenate([found, added]), np.concatenate([seeds, added])
        return found

    def _advance(
        self, pixels: Pixels, found: Sightings, ends: Sightings, steps: Ints
    ) -> tuple[Sightings, Sightings, Ints]:
        """One round from all open ends at once: the new sightings, ends and steps."""
        # An end goes as many steps as take it about one radius further.
        travel = np.hypot(*ends["velocity"].T) * np.abs(steps) / ends["radius"]
        ahead = np.arange(1, STRIDE + 1)
        frames = ends["frame"][:, None] + steps[:, None] * ahead
        wanted = (travel[:, None] * ahead < 1) | ((ahead == 1) & (np.abs(steps) == 1)[:, None])
        wanted &= (frames >= 0) & (frames < len(pixels.frames))
        end, turn = np.nonzero(wanted)
        guesses = _moved(ends[end], frames[wanted])
        wanted[wanted] = _is_new(guesses, found, among_themselves=False)
        wanted = np.logical_and.accumulate(wanted, axis=1)
        guesses, (end, turn) = guesses[wanted[end, turn]], np.nonzero(wanted)
        first = np.argsort(turn, kind="stable")  # of two ends, the nearer takes a frame
        guesses, end, turn = (
            a[first[_is_new(guesses[first], found[:0])]] for a in (guesses, end, turn)
        )

        seen = self._measure(pixels, guesses, NEAR_RADII if abs(steps[0]) == 1 else 0)
        lost = np.isnan(seen["radius"]) & (turn == 0) & (abs(steps[0]) == 1)
        seen[lost] = self._measure(pixels, guesses[lost], FAR_RADII)
        table = np.zeros(wanted.shape, SIGHTING)
        table[end, turn] = seen
        reached = np.logical_and.accumulate(table["radius"] > 0, axis=1)
        before = np.concatenate([ends["xy"][:, None], table["xy"][:, :-1]], axis=1)
        table["velocity"] = (table["xy"] - before) / steps[:, None, None]
        reached[reached] = _is_new(table[reached], found)
        last = np.logical_and.accumulate(reached, axis=1).sum(axis=1) - 1
        goes_on = (last >= 0) & ((np.abs(steps) == 1) | (last == STRIDE - 1))
        return table[reached], table[goes_on, last[goes_on]], steps[goes_on]

    def _measure(self, pixels: Pixels, guesses: Sightings, reach_radii: float = 0) -> Sightings:
        """The sighting at each guess, or else the clearest within so many radii of it."""
        fields = 2 * guesses["frame"][:, None] + np.arange(2)
        xy, spots = guesses["spots"]["xy"].copy(), no_spots(len(guesses), 2)
        sizes_px = np.rint(
            np.where(guesses["look"][:, 0], guesses["look"][:, 0], guesses["radius"])
        )[:, None].clip(min=MIN_SEARCHED_RADIUS_PX)

        def attempt(chosen: Bools, reach_radii: float) -> None:
            for radius_px in np.unique(sizes_px[chosen.any(axis=1)]) if reach_radii else []:
                own, reach_px = (
                    chosen & (sizes_px == radius_px),
                    np.full(2, reach_radii * radius_px),
                )
                contrast = guesses["contrast"][own.any(axis=1)].max()
                xy[own] = search(
                    pixels,
                    fields[own],
                    xy[own],
                    reach_px,
                    np.array([radius_px, contrast]),
                    self.background,
                )[0]
            if chosen.any():
                guess = guesses[np.nonzero(chosen)[0]]
                extent_px = guess["extent"] * (SEARCHED_ROOM if reach_radii else 1)
                seen = measure(pixels, fields[chosen], xy[chosen], guess["radius"], extent_px)
                spots[chosen] = np.where(self._is_like(seen, guess), seen, no_spots(1))

        attempt(np.full(fields.shape, reach_radii < FAR_RADII), 0)
        if reach_radii:
            attempt(np.isnan(spots["radius"]), reach_radii)
        missing = np.isnan(spots["radius"])
        xy[:] = spots["xy"][:, ::-1]  # one field's spot is near the other's
        attempt(missing & ~missing[:, ::-1], SIBLING_RADII)
        apart_px = np.hypot(*np.diff(spots["xy"], axis=1)[:, 0].T)
        two = apart_px > SIBLING_RADII * sizes_px[:, 0] + np.hypot(*guesses["velocity"].T)
        misses_px = np.hypot(*(spots["xy"][two] - guesses["spots"]["xy"][two]).T)
        spots[two, misses_px.argmax(axis=0)] = no_spots(1)  # the fields found two things
        seen = guesses.copy()
        seen["spots"] = spots
        for name in ("xy", "radius", "extent", "contrast"):
            top, bottom = spots[name][:, 0], spots[name][:, 1]
            seen[name] = (np.fmin(top, bottom) + np.fmax(top, bottom)) / 2
        return seen

    def _is_like(self, spots: Spots, guesses: Sightings) -> Bools:
        """Whether each is the spot that was expected. A guess with no look expects any."""
        radius_px, contrast = guesses["look"].T
        least = self.view.min_contrast or np.maximum(contrast / CONTRAST_FACTOR, MIN_CONTRAST)
        sized = _within(spots["radius"], radius_px, SIZE_FACTOR)
        sized &= _within(spots["radius"], guesses["radius"], MAX_GROWTH)
        sized &= _within(spots["contrast"], guesses["contrast"], MAX_BRIGHTENING)
        like = (sized | (radius_px == 0)) & (spots["contrast"] >= least) & self.allowed(spots["xy"])
        return (
            like & (self.background.distance_px(spots["xy"]) > ON_FIXED_PX)
            if self.background
            else like
        )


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
