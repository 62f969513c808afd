"""From a guess of where a spot is in a frame to a sighting, if a spot like that is there."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pollex.arrays import Bools, Floats
from pollex.tracking.centre import SPOT, Spots, comb_px, measure, no_spots, record
from pollex.tracking.detect import Background, search
from pollex.tracking.pixels import Hints, Pixels, in_boxes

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
NO_SIGHTINGS = np.zeros(0, SIGHTING)

MIN_CONTRAST = 12.0  # luma; about what the noise of a dim room makes by itself
# A flat marker that tilts by 70° keeps a third of its area and a fifth of its contrast.
SIZE_FACTOR, CONTRAST_FACTOR = 2.0, 5.0
MAX_GROWTH, MAX_BRIGHTENING = 1.5, 2.5  # of radius and contrast, from one sighting to the next
ON_FIXED_PX = 1.2  # this near to a fixed spot, it is that spot
JUMP_RADII = 1.8  # from where it was expected
SIBLING_RADII = 4.2  # and how far from where the frame's other field has it
MIN_SEARCHED_RADIUS_PX = 3
SEARCHED_ROOM = 1.5  # times its extent, around a spot whose place is only roughly known


@dataclass(frozen=True)
class Spotter:
    """Measures spots, and accepts those that the settings and the background allow."""

    view: Hints
    background: Background | None = None
    is_final: bool = True  # its sightings may become the track, so their centres must be exact

    def allowed(self, points_px: Floats) -> Bools:
        """Whether the settings let the marker be at each of the (..., 2) points."""
        region_px, allowed = self.view.marker_region_px, ~in_boxes(points_px, self.view.ignore_px)
        return allowed & in_boxes(points_px, [region_px]) if region_px else allowed

    def sight(self, pixels: Pixels, rough: Floats, looks: Floats | None = None) -> Sightings:
        """Of rough spots, (n, 4) frame, x, y and radius, those that are like one of the `looks`."""
        guesses = np.zeros(len(rough), SIGHTING)
        guesses["frame"], guesses["spots"]["xy"] = rough[:, 0], rough[:, None, 1:3]
        guesses["radius"], guesses["extent"] = rough[:, 3], SEARCHED_ROOM * rough[:, 3:]
        found = self.measure(pixels, guesses)
        # Half a frame is left to a neighbour, which knows better where its other field is.
        found = found[np.isfinite(found["spots"]["radius"]).all(axis=1)]
        found["look"] = np.column_stack([found["radius"], found["contrast"]])
        found = found[is_new(found)]
        if looks is None:
            return found
        unlikeness = np.abs(np.log(found["look"][:, None] / looks))
        unlikeness = (unlikeness / np.log([SIZE_FACTOR, CONTRAST_FACTOR])).max(axis=2)
        found["look"] = looks[unlikeness.argmin(axis=1)]
        return found[unlikeness.min(axis=1) < 1]

    def measure(self, pixels: Pixels, guesses: Sightings) -> Sightings:
        """The guesses, with the spots that are at those very places; NaN where there is none."""
        unseen = guesses.copy()
        unseen["spots"] = no_spots(1)
        return self.complete(pixels, guesses, unseen, 0)

    def complete(
        self, pixels: Pixels, guesses: Sightings, seen: Sightings, reach_radii: float
    ) -> Sightings:
        """`seen`, with its missing fields looked for within so many radii of the guesses."""
        if not len(seen):
            return seen
        spots, expected_px = seen["spots"], guesses["spots"]["xy"]
        missing = np.isnan(spots["radius"])
        spots[missing] = self._spots(pixels, guesses, expected_px, missing, reach_radii)
        if reach_radii or not guesses["look"].any():  # one field's spot is near the other's
            missing = np.isnan(spots["radius"])
            alone = missing & ~missing[:, ::-1]
            spots[alone] = self._spots(pixels, guesses, spots["xy"][:, ::-1], alone, SIBLING_RADII)
        spots[_is_another_spot(spots, guesses)] = no_spots(1)
        for name in ("xy", "radius", "extent", "contrast"):
            top, bottom = spots[name][:, 0], spots[name][:, 1]
            seen[name] = (np.fmin(top, bottom) + np.fmax(top, bottom)) / 2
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
        least = min(self.view.min_contrast or MIN_CONTRAST, MIN_CONTRAST)
        # Printed rings reach further out than their area says. A rough spot has no extent yet.
        outline_px = np.minimum(*guesses["extent"].T) * (guesses["look"][:, 0] > 0)
        solid_px = np.maximum(guesses["radius"], outline_px)
        spots = measure(pixels, fields, xy, solid_px, extent_px, least, by_symmetry=self.is_final)
        spots[~self._is_as_expected(spots, guesses, around_px[wanted])] = no_spots(1)
        return spots

    def _is_as_expected(self, spots: Spots, guesses: Sightings, around_px: Floats) -> Bools:
        radius_px, contrast = guesses["look"].T
        has_look = radius_px > 0
        like = _within(spots["radius"], radius_px, SIZE_FACTOR)
        like &= _within(spots["radius"], guesses["radius"], MAX_GROWTH)
        like &= _within(spots["contrast"], guesses["contrast"], MAX_BRIGHTENING)
        like |= ~has_look  # then any spot will do
        like &= spots["contrast"] >= (self.view.min_contrast or contrast / CONTRAST_FACTOR)
        like &= self.allowed(spots["xy"])
        if self.background:
            # A marker that was already resting there has only covered the fixed spot.
            moved_px = np.hypot(*(spots["xy"] - around_px).T)
            rests = (moved_px < ON_FIXED_PX / 2) & has_look
            like &= rests | (self.background.distance_px(spots["xy"]) > ON_FIXED_PX)
        return like


def is_new(sightings: Sightings, found: Sightings = NO_SIGHTINGS, *, among: bool = True) -> Bools:
    """Whether each overlaps none of `found` in its frame, nor one before it `among` themselves."""
    frames, xy, radius_px = (
        np.concatenate([found[name], sightings[name]]) for name in ("frame", "xy", "radius")
    )
    order = np.argsort(frames, kind="stable")
    frames, places, radius_px = frames[order], (xy @ (1, 1j))[order], radius_px[order]
    counts = np.ones(len(order), bool) if among else order < len(found)
    new, lag = np.ones(len(order), bool), 1
    while (together := frames[lag:] == frames[:-lag]).any():
        overlap = np.abs(places[lag:] - places[:-lag]) < radius_px[lag:] + radius_px[:-lag]
        new[order[lag:][together & overlap & counts[:-lag]]] = False
        lag += 1
    return new[len(found) :]


def _is_another_spot(spots: Spots, guesses: Sightings) -> Bools:
    """(n, 2) the further of two fields, if they are far apart or only one of them jumped."""
    size_px, speed_px = _searched_radius_px(guesses), np.hypot(*guesses["velocity"].T)
    misses = np.hypot(*(spots["xy"] - guesses["spots"]["xy"]).T) / size_px
    one_jumped = (np.minimum(*misses) < JUMP_RADII / 5) & (np.maximum(*misses) > JUMP_RADII)
    two = comb_px(spots) > SIBLING_RADII * size_px + speed_px
    two |= one_jumped & (guesses["look"][:, 0] > 0)
    return two[:, None] & ((misses[1] > misses[0])[:, None] == (False, True))


def _searched_radius_px(guesses: Sightings) -> Floats:
    """In whole pixels, so that many are searched for at once."""
    radius_px = np.where(guesses["look"][:, 0], guesses["look"][:, 0], guesses["radius"])
    return np.maximum(np.rint(radius_px), MIN_SEARCHED_RADIUS_PX)


def _within(values: Floats, others: Floats, factor: float) -> Bools:
    return (values < factor * others) & (others < factor * values)
