"""Every sighting of the spots that the survey chose, from batch to batch.

Thumbnails give seeds for next to nothing. Only where the marker is then still missing are pixels
searched: first those of its usual range, and more seldom the whole picture.
"""

from dataclasses import replace

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.tracking.detect import Response, clearest, glimpse, search
from pollex.tracking.follow import NEAR_RADII, Follower
from pollex.tracking.pixels import Pixels
from pollex.tracking.sightings import MAX_GROWTH, MIN_CONTRAST, NO_SIGHTINGS, Sightings, Spotter
from pollex.tracking.survey import Survey
from pollex.video.source import Batch, VideoInfo

SEARCH_RANGE_EVERY, SEARCH_ALL_EVERY = 3, 48  # frames, while the marker is missing
USUAL_RANGE_PX = 180  # a wider one is searched less often, which bounds time and memory


class MarkerSearch:
    """Collects the sightings, and the frames with a dropout near any of them."""

    def __init__(self, survey: Survey, info: VideoInfo) -> None:
        view, lamp = survey.target.view, survey.lamp
        if lamp and lamp.is_compact:
            view = replace(view, ignore_px=(*view.ignore_px, lamp.box_px))
        self._survey, self._info, self._spotter = survey, info, Spotter(view, survey.background)
        self._follower, self._found = Follower(self._spotter), [NO_SIGHTINGS]
        self._range_px = survey.range_px
        self.dropouts = np.zeros(info.frame_count, bool)

    def read(self, batch: Batch) -> None:
        """Take what is needed from the next batch."""
        if len(self._survey.looks):
            pixels = self._survey.target.pixels(batch, self._info)
            found = self._with_gaps_searched(
                pixels, self._follower.follow(pixels, self._seeds(pixels))
            )
            self._learn_range(found)
            found["frame"] = batch.frames[found["frame"]]
            self._found.append(found)
            self.dropouts[batch.frames] = pixels.dropouts

    def sightings(self) -> Sightings:
        """After the last batch: all of them, with frames counted from the video's start."""
        return np.concatenate(self._found)

    def _learn_range(self, found: Sightings) -> None:
        """The survey may have missed a position, to which the marker is then followed slowly."""
        places_px = found["xy"][found["look"][:, 0] == self._survey.looks[0, 0]]
        if len(places_px):
            corners_px = np.r_[self._survey.range_px, np.quantile(places_px, [0.05, 0.95], axis=0)]
            self._range_px = np.sort(corners_px, axis=0)[[0, -1]]

    def _seeds(self, pixels: Pixels) -> Sightings:
        survey, looks = self._survey, self._survey.looks
        known = survey.pointed_at[np.isin(survey.pointed_at["frame"], pixels.frames)]
        known["frame"] = np.searchsorted(pixels.frames, known["frame"])
        # One frame's pixels too, in case it is something else that is being followed.
        searched = self._in_range(pixels, np.array([len(pixels.frames) - 1]))
        glimpsed = glimpse(pixels, self._range_px, looks[0, 0], survey.background, len(looks))
        return np.r_[known, self._spotter.sight(pixels, np.r_[searched, glimpsed], looks)]

    def _with_gaps_searched(self, pixels: Pixels, found: Sightings) -> Sightings:
        looks, frames = self._survey.looks, np.arange(len(pixels.frames))
        # A decoy of another size, such as the nail's glint, comes and goes: that is no gap.
        ratios = np.abs(np.log(looks[:, :1] / looks[: self._survey.candidates, 0]))
        needed_px = looks[ratios.min(axis=1) < np.log(MAX_GROWTH), 0]

        def gaps(found: Sightings, every: int) -> Ints:
            counted = found["frame"][np.isin(found["look"][:, 0], needed_px)]
            due = (pixels.frames % every == 0) | (frames == frames[-1])
            return frames[due & (np.bincount(counted, minlength=len(frames)) < len(needed_px))]

        def extended(found: Sightings, rough: Floats) -> Sightings:
            return self._follower.extend(pixels, found, self._spotter.sight(pixels, rough, looks))

        sparser = 1 + int(np.ptp(self._range_px, axis=0).prod() // USUAL_RANGE_PX**2)
        if len(missing := gaps(found, SEARCH_RANGE_EVERY * sparser)):
            found = extended(found, self._in_range(pixels, missing))
        for frame in gaps(found, SEARCH_ALL_EVERY):
            if frame in gaps(found, SEARCH_ALL_EVERY):
                found = extended(found, self._anywhere(pixels, frame))
        return found

    def _in_range(self, pixels: Pixels, frames: Ints) -> Floats:
        """(m, 4) the clearest rough spots of each look within the usual range, in those frames."""
        looks, range_px, background = self._survey.looks, self._range_px, self._survey.background
        found, middle_px = [], np.tile(range_px.mean(axis=0), (len(frames), 1))
        for look in looks:
            reach_px = np.ptp(range_px, axis=0) / 2 + NEAR_RADII * look[0]
            for xy in search(pixels, 2 * frames, middle_px, reach_px, look, background, len(looks)):
                found.append(np.column_stack([frames, xy, np.full(len(xy), look[0])]))
        return np.concatenate(found)

    def _anywhere(self, pixels: Pixels, frame: int) -> Floats:
        """(m, 4) the clearest rough spots of each look in the whole of one frame."""
        top, background, found = pixels.top_field(frame), self._survey.background, []
        for response in (Response.of(top, radius_px) for radius_px in self._survey.looks[:, 0]):
            fixed = background.showing(response.level) if background else None
            found.append(response.spots(fixed, MIN_CONTRAST))
        spots = np.concatenate(found)
        return np.insert(clearest(spots[self._spotter.allowed(spots[:, :2])]), 0, frame, axis=1)
