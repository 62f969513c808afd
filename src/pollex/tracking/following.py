"""Finding the marker in every field of a batch, with as few decoded pixels as will do.

Thumbnails suggest where to measure. Only fields in which that fails are searched pixel by pixel.
"""

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Ints, Luma
from pollex.tracking.centres import SIGHTING, SIZE_TOLERANCE, Meter, Sightings
from pollex.tracking.marker_search import FIXED_SHARE, SAME_PLACE_PX, Marker, least_block_share
from pollex.tracking.pixels import Pixels, half_size_for
from pollex.tracking.places import block_centres_px, inside_any, may_be_marker, near_any
from pollex.tracking.spots import disc_and_surroundings, peak_centres, peaks, standout
from pollex.tracking.survey import Survey, Target
from pollex.video.source import THUMBNAIL_STEP_PX, TILE_PX, Batch, VideoInfo

MOST_CANDIDATES = 3
MIN_CONTRAST_SHARE = 0.3  # of the marker's usual contrast
KEY_FRAME_EVERY, STEADY_PX = 5, 1.0
WHOLE_THUMBNAIL_EVERY = 32  # frames; the others are read only around what these show
REGION_MARGIN_PX = 16
SEARCH_FIELDS = 8  # how far a search reaches in time from a field with the marker
SEARCH_RADII, SEARCH_EXTRA_PX = 2.5, 16  # and how far in the picture
PROBE_EVERY = 25  # fields; in a longer absence, the known rests are searched so often


class Follower:
    """Holds what the survey learnt, in the form that each batch needs."""

    def __init__(self, marker: Marker, survey: Survey, info: VideoInfo, target: Target) -> None:
        self._marker, self._info, self._target = marker, info, target
        look = marker.look
        self._min_contrast = target.view.min_contrast or MIN_CONTRAST_SHARE * look.contrast
        self._meter = Meter(look, self._min_contrast)
        self._radius_px = look.radius_px
        self._ring = int(np.ceil(1.3 * look.radius_px / THUMBNAIL_STEP_PX + 1.2))
        self._least = max(3, 1.3 * float(least_block_share(look.radius_px)) * self._min_contrast)
        # Only a small lamp can pass for the marker; a wide box may be its light on the hand.
        boxes = [survey.lamp.box_px] if survey.lamp else []
        widest_px = 2 * (look.radius_px + TILE_PX)
        self._lamp_boxes = [b for b in boxes if max(b[2] - b[0], b[3] - b[1]) <= widest_px]
        self._open = self._open_blocks(survey.thumbnails)
        # Over a reflection of another size the marker can still be told, and measured.
        sizes = marker.reflections_px[:, 2] / look.radius_px
        self._decoys_px = marker.reflections_px[np.abs(sizes - 1) < SIZE_TOLERANCE]
        self._last_px = marker.rests_px[-1:]

    def follow(self, batch: Batch, pixels: Pixels) -> Sightings:
        """Every candidate in every field, with `field` counted from the start of the video."""
        frames, guesses_px = self._suggest(batch)
        fields = (2 * frames[:, None] + np.arange(2)).ravel()
        found = self._measure(pixels, fields, guesses_px.repeat(2, axis=0))
        searched = np.zeros(2 * len(batch.frames), bool)
        while len((lost := self._lost(found, searched))[0]):
            searched[lost[0]] = True
            found = np.concatenate([found, self._measure(pixels, *self._search(pixels, *lost))])
        found = self._distinct(found)
        if found["fitted"].any():
            self._last_px = found["xy"][found["fitted"]][-1:]
        found["field"] = 2 * batch.frames[found["field"] // 2] + found["field"] % 2
        return found

    def _open_blocks(self, thumbnails: Luma) -> Luma:
        """255 for the blocks that may suggest the marker, 0 for those that always stand out."""
        response = standout(thumbnails, (self._ring, self._ring))
        fixed = (response >= self._least / 2).mean(axis=0) >= FIXED_SHARE
        centres_px = block_centres_px(fixed.shape).reshape(-1, 2)
        resting = near_any(centres_px, self._marker.rests_px, self._radius_px + THUMBNAIL_STEP_PX)
        allowed = may_be_marker(centres_px, self._target.view)
        allowed &= ~inside_any(centres_px, self._lamp_boxes) & (resting | ~fixed.ravel())
        return 255 * allowed.reshape(fixed.shape).astype(np.uint8)

    def _suggest(self, batch: Batch) -> tuple[Ints, Floats]:
        """Frames of the batch, and a place in each that stands out in its thumbnail.

        Between two key frames that show one spot in one place, that place is suggested unseen.
        """
        region, count = self._region(batch), len(batch.frames)
        keys = np.r_[0 : count - 1 : KEY_FRAME_EVERY, count - 1]
        frames, places_px = self._spots(batch, keys, region)
        single_px = np.full((count, 2), np.nan)
        single_px[frames] = places_px
        single_px[np.bincount(frames, minlength=count) > 1] = np.nan
        between = np.delete(np.arange(count), keys)
        before_px, after_px = (single_px[keys[between // KEY_FRAME_EVERY + n]] for n in (0, 1))
        steady = np.hypot(*(after_px - before_px).T) < STEADY_PX
        others, others_px = self._spots(batch, between[~steady], region)
        frames = np.r_[frames, between[steady], others]
        return frames, np.r_[places_px, before_px[steady], others_px]

    def _region(self, batch: Batch) -> tuple[int, int, int, int]:
        """The tiles around the known rests, and all that stands out in a few whole thumbnails."""
        some = np.arange(len(batch.frames))[::-WHOLE_THUMBNAIL_EVERY]
        columns, rows = self._info.size_tiles
        _, spots_px = self._spots(batch, some, (0, 0, columns, rows))
        seen_px = np.r_[self._last_px, self._marker.lone_rests_px, spots_px]
        margin_px = REGION_MARGIN_PX + 2 * self._radius_px
        corners_px = [seen_px.min(axis=0) - margin_px, seen_px.max(axis=0) + margin_px + TILE_PX]
        left, top, right, bottom = np.clip(np.array(corners_px) // TILE_PX, 0, (columns, rows)).flat
        return int(left), int(top), int(right), int(bottom)

    def _spots(
        self, batch: Batch, which: Ints, region: tuple[int, int, int, int]
    ) -> tuple[Ints, Floats]:
        if not len(which):
            return which, np.zeros((0, 2))
        thumbnails = batch.thumbnails(which, region)
        thumbnails = ~thumbnails if self._target.dark_marker else thumbnails
        left, top, right, bottom = (2 * side for side in region)
        ring = self._ring, self._ring
        response = standout(thumbnails, ring) & self._open[top:bottom, left:right]
        found = peaks(response, (self._ring - 1, self._ring - 1), self._least, MOST_CANDIDATES)
        blocks = peak_centres(thumbnails, found, self._ring - 1)
        return which[found[0]], (blocks + np.array([left, top]) + 0.5) * THUMBNAIL_STEP_PX - 0.5

    def _measure(self, pixels: Pixels, fields: Ints, guesses_px: Floats) -> Sightings:
        """Fit the marker; where that fails, take whatever free spot is there and try it again."""
        if not len(fields):
            return np.zeros(0, SIGHTING)
        found = self._meter.fit(pixels, fields, guesses_px)
        failed = ~found["fitted"]
        if failed.any():
            loose = self._meter.outline(pixels, fields[failed], guesses_px[failed])
            again = self._meter.fit(pixels, loose["field"].astype(int), loose["xy"])
            found = np.concatenate([found[~failed], np.where(again["fitted"], again, loose)])
        return found[self._permitted(found["xy"], SAME_PLACE_PX)]

    def _permitted(self, points_px: Floats, reflection_reach_px: float) -> Bools:
        return (
            may_be_marker(points_px, self._target.view)
            & ~inside_any(points_px, self._lamp_boxes)
            & ~near_any(points_px, self._decoys_px, reflection_reach_px)
        )

    def _lost(self, found: Sightings, searched: Bools) -> tuple[Ints, Floats]:
        """Fields that lack a marker which nearby ones have, and the places to search in them."""
        fitted = self._distinct(found[found["fitted"]])
        counts = np.bincount(fitted["field"], minlength=len(searched)).astype(np.uint8)
        nearby = cv2.dilate(counts[None], np.ones((1, 2 * SEARCH_FIELDS + 1), np.uint8))[0]
        fields = np.flatnonzero((counts < nearby) & ~searched)
        if len(fields):
            return _beside(fitted, fields, counts, nearby[fields])
        probes = np.flatnonzero((nearby == 0) & ~searched)
        probes = probes[probes % PROBE_EVERY == 0]
        places_px = np.r_[self._last_px, self._marker.rests_px[:MOST_CANDIDATES]]
        return probes.repeat(len(places_px)), np.tile(places_px, (len(probes), 1))

    def _search(self, pixels: Pixels, fields: Ints, around_px: Floats) -> tuple[Ints, Floats]:
        """The places that stand out at the marker's size, in a wide crop around each point."""
        reach = SEARCH_RADII * self._radius_px + SEARCH_EXTRA_PX
        half_size = half_size_for(reach, reach)
        crops = pixels.crop(fields, around_px, half_size)
        ring = half_size_for(1.6 * self._radius_px + 2, 1.6 * self._radius_px + 2)
        inner, outer = disc_and_surroundings(crops.luma, self._radius_px)
        # The ring is not misled by the thumb's edge, nor the mean by a brighter spot close by.
        responses = standout(inner, ring), np.maximum(inner, outer) - outer
        found = [peaks(r, ring, self._min_contrast / 3, MOST_CANDIDATES) for r in responses]
        which, rows, columns = np.concatenate(found, axis=1)
        places_px = crops.middle_px[which] + (np.c_[columns, rows] - half_size) * (1, 2)
        keep = self._permitted(places_px, self._radius_px / 2 + 1)
        return fields[which[keep]], places_px[keep]

    def _distinct(self, found: Sightings) -> Sightings:
        """In order of field, with each spot once and the marker-like ones first."""
        found = found[np.lexsort((-found["contrast"], ~found["fitted"], found["field"]))]
        repeated = np.zeros(len(found), bool)
        for lag in range(1, np.bincount(found["field"]).max(initial=0)):
            same = found["field"][lag:] == found["field"][:-lag]
            apart_px = np.hypot(*(found["xy"][lag:] - found["xy"][:-lag]).T)
            repeated[lag:] |= same & (apart_px < 1.5 * self._radius_px)
        found = found[~repeated]
        rank = np.arange(len(found)) - np.searchsorted(found["field"], found["field"])
        return found[rank < MOST_CANDIDATES]


def _beside(fitted: Sightings, fields: Ints, counts: Luma, wanted: Luma) -> tuple[Ints, Floats]:
    """Each field with every place from the nearest field that has the wanted count of spots."""
    lags = np.arange(1, SEARCH_FIELDS + 1).repeat(2) * np.tile([-1, 1], SEARCH_FIELDS)
    others = (fields[:, None] + lags).clip(0, len(counts) - 1)
    nearest = others[np.arange(len(fields)), (counts[others] == wanted[:, None]).argmax(axis=1)]
    which, rank = np.nonzero(np.arange(MOST_CANDIDATES) < wanted[:, None])
    return fields[which], fitted["xy"][np.searchsorted(fitted["field"], nearest[which]) + rank]
