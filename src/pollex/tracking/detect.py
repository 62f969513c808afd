"""Roughly where a picture has compact bright spots that its background lacks.

A spot is brighter than the mean of its two neighbours in every direction; by how much is its
response. An edge, a bar or a sheet of paper has none, since along it nothing changes. A glint has
one, but so has the background at that place, and only the difference counts.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from pollex.arrays import Floats, Ints, Luma
from pollex.tracking.pixels import Pixels, in_boxes
from pollex.video.source import THUMBNAIL_STEP_PX

RADII_PX = 2 * np.sqrt(2) ** np.arange(11)  # every size of marker, to within a fifth
NEIGHBOUR_RADII = 1.9  # far enough that a tilted or blurred marker does not reach there
SAMPLED_RADIUS_PX = 2.5  # a larger spot is looked for in a picture reduced to about this
FIELD_STEP_PX = np.array([1.0, 2.0])  # of the frame, from one pixel of a field to the next
ENOUGH_SHARE = 0.4  # of a marker's contrast, which its response reaches even when blurred
FAR_SHARE = 0.5  # of its response that a spot at the limit of a search keeps
MOST_SPOTS = 8  # taken from one picture
GLIMPSE_EVERY = 32  # frames
SAME_LUMA = 30  # exposure and a flash change a fixed spot by less
PEAK = np.ones((3, 5), np.uint8)


@dataclass(frozen=True)
class Response:
    """How much each place of a top field (rows 0, 2, 4, ...) is like a spot of one radius."""

    radius_px: float
    step_px: Floats  # (2,) of the frame, from one of its pixels to the next
    level: Luma  # the mean luma over such a spot
    contrast: Luma  # by how much that stands out in every direction

    @classmethod
    def of(cls, picture: Luma, radius_px: float, step_px: Floats = FIELD_STEP_PX) -> Self:
        """That of a field, or of a picture that was reduced from one."""
        return cls(radius_px, step_px, *_response(picture, radius_px / step_px))

    def spots(self, background: Luma | None, min_contrast: float) -> Floats:
        """(m, 4) x, y, radius and strength of the peaks above a background's contrast."""
        excess = self.contrast if background is None else cv2.subtract(self.contrast, background)
        peaks = np.flatnonzero((excess >= min_contrast) & (excess == cv2.dilate(excess, PEAK)))
        xy = (np.column_stack(np.divmod(peaks, excess.shape[1])[::-1]) + 0.5) * self.step_px
        radius_px = np.full(len(peaks), self.radius_px)
        clarity = strength(
            radius_px, *np.array([excess.flat[peaks], self.level.flat[peaks]], float)
        )
        return np.column_stack([xy - (0.5, 1), radius_px, clarity])


@dataclass(frozen=True)
class Background:
    """The spots that stay while the marker moves: a ruler, a glint, a screw."""

    contrast: Luma  # (rows, width) their response at the marker's radius
    level: Luma  # and their luma, by which it shows whether the hand covers them
    places_px: Floats  # (m, 2) of those that are about as clear as the marker

    @classmethod
    def learn(cls, fields: list[Luma], moving_px: list[Floats], look: Floats, luma: float) -> Self:
        """From what a third of the top fields show, away from each one's (m, 2) moving spots.

        The marker has the radius and contrast `look`, and the level `luma`.
        """
        seen = [Response.of(field, look[0]) for field in fields]
        reach = np.rint(2 * NEIGHBOUR_RADII * look[0] / FIELD_STEP_PX).astype(int).tolist()
        for response, places_px in zip(seen, moving_px, strict=True):
            for place in np.rint(places_px / FIELD_STEP_PX).astype(int).tolist():
                cv2.ellipse(response.contrast, place, reach, 0, 0, 360, 0, cv2.FILLED)
        highest, level = np.max([response.contrast for response in seen], axis=0), seen[0].level
        count = np.zeros_like(highest)
        for response in seen:
            count += response.contrast > highest // 2
            cv2.copyTo(response.level, (response.contrast == highest).view(np.uint8), level)
        fixed = highest * (count > max(len(fields) // 3, 1))
        clear = ((fixed >= ENOUGH_SHARE * look[1]) & (level > luma - look[1] / 2)).astype(np.uint8)
        places_px = cv2.connectedComponentsWithStats(clear)[3][1:] * FIELD_STEP_PX
        return cls(np.asarray(cv2.dilate(fixed, PEAK), np.uint8), level, places_px)

    def at(self, points_px: Floats) -> tuple[Luma, Luma]:
        """The response and the luma at each of the (..., 2) points."""
        columns, rows = np.moveaxis(np.rint(points_px / FIELD_STEP_PX).astype(int), -1, 0)
        height, width = self.contrast.shape
        index = rows.clip(0, height - 1), columns.clip(0, width - 1)
        return self.contrast[index], self.level[index]

    def showing(self, level: Luma, middles_px: Floats | None = None) -> Luma:
        """Its response where `level` shows it: in a field, or in stacked crops at those places."""
        contrast, own = self.contrast, self.level
        if middles_px is not None:
            size = level.shape[1], len(level) // len(middles_px)
            middles = np.floor(middles_px / FIELD_STEP_PX).tolist()
            contrast, own = (
                np.vstack([cv2.getRectSubPix(whole, size, at) for at in middles]).astype(np.uint8)
                for whole in (contrast, own)
            )
        return contrast * (cv2.absdiff(level, own) < SAME_LUMA)

    def distance_px(self, points_px: Floats) -> Floats:
        """From each of the (n, 2) points to the nearest of its clear spots."""
        apart = (points_px @ (1, 1j))[:, None] - self.places_px @ (1, 1j)
        return np.asarray(np.abs(apart).min(axis=1, initial=np.inf))


def strength(radius_px: Floats, contrast: Floats, level: Floats) -> Floats:
    """How clear a spot is: its radius times its contrast in light, which is luma squared."""
    return radius_px * contrast * (2 * level - contrast)


def responses(field: Luma, radii_px: Iterable[float]) -> Iterator[Response]:
    """A top field's response at each of the rising radii, on a pyramid."""
    picture, step_px = field, FIELD_STEP_PX
    for radius_px in radii_px:
        while radius_px >= 2 * SAMPLED_RADIUS_PX * step_px[0] and min(picture.shape) > 3:
            halved = np.array([2, 1 + (step_px[0] == step_px[1])])
            size = picture.shape[::-1] // halved
            whole = picture[: size[1] * halved[1], : size[0] * halved[0]]
            picture = np.asarray(cv2.resize(whole, size.tolist(), interpolation=cv2.INTER_AREA))
            step_px = step_px * halved
        yield Response.of(picture, radius_px, step_px)


def clearest(spots: Floats) -> Floats:
    """(m, 3) x, y and radius of the strongest of `Response.spots`, each of them once."""
    chosen: list[Floats] = []
    while len(spots) and len(chosen) < MOST_SPOTS:
        best = spots[spots[:, 3].argmax()]
        chosen.append(best[:3])
        apart = np.hypot(*(spots[:, :2] - best[:2]).T) > np.minimum(spots[:, 2], best[2]) * 2
        spots = spots[apart | (np.abs(np.log2(spots[:, 2] / best[2])) > 1.1)]
    return np.reshape(chosen, (-1, 3))


def search(
    pixels: Pixels,
    fields: Ints,
    around_px: Floats,
    reach_px: Floats,
    look: Floats,
    background: Background | None,
    count: int = 1,
) -> Floats:
    """(count, n, 2) the spots nearest to each point that are about as clear as the marker.

    `reach_px` (2,) is how far to look, across and down, and `look` the radius and contrast.
    """
    radius_px, enough = look[0], int(ENOUGH_SHARE * look[1])
    crops = pixels.crop(fields, around_px, (reach_px + NEIGHBOUR_RADII * radius_px)[None])
    rows, columns = (size // 2 for size in crops.luma.shape[1:])
    response = Response.of(crops.luma.reshape(-1, 2 * columns + 1), radius_px)
    contrast = response.contrast
    if background:
        contrast = contrast - np.minimum(
            background.showing(response.level, crops.middle_px), contrast
        )
    y, x = np.mgrid[-2 * rows : 2 * rows + 1 : 2, -columns : columns + 1].reshape(2, -1)
    distance = np.maximum(np.abs(x) / reach_px[0], np.abs(y) / reach_px[1])
    favour = (255 * (1 - (1 - FAR_SHARE) * distance) * (distance <= 1)).astype(np.uint16)
    # Beyond enough, a spot gains so little that it cannot win over a nearer one, but still peaks.
    levels = np.arange(256)
    merit = cv2.LUT(contrast, np.minimum(levels + 1, enough + levels // 4).astype(np.uint8))
    offsets_px = np.column_stack([x, y])
    best = _best(merit.reshape(len(fields), -1) * favour, offsets_px, count, radius_px)
    return crops.middle_px + offsets_px[best]


def glimpse(
    pixels: Pixels, range_px: Floats, radius_px: float, background: Background | None, count: int
) -> Floats:
    """(m, 4) frame, x, y and radius of the clearest spots in thumbnails: a few in each rest, and
    all along each move.

    That decodes nothing, and is right to a few pixels unless the marker is small or faint. It
    takes `count` spots in a frame, within the box whose corners are `range_px`.
    """
    seen_px = max(radius_px, 0.8 * THUMBNAIL_STEP_PX)
    margin_px, step_px = NEIGHBOUR_RADII * seen_px, THUMBNAIL_STEP_PX / 2
    corners_px = range_px + np.array([[-2 * margin_px], [2 * margin_px]])

    def places(frames: Ints) -> np.ndarray:
        means, first_px = pixels.thumbnails(frames, corners_px)
        finer = cv2.resize(means.reshape(-1, means.shape[2]), None, None, 2, 2, cv2.INTER_LINEAR)
        contrast = _response(np.asarray(finer, np.uint8), np.full(2, seen_px / step_px))[1]
        grid = np.indices((2 * means.shape[1], 2 * means.shape[2])).reshape(2, -1)
        points_px = first_px + (grid[::-1].T - 0.5) * step_px
        fixed = background.at(points_px)[0] if background else np.uint8(0)
        fixed = np.where(in_boxes(points_px, [range_px.ravel()], margin_px), fixed, 255)
        merit = np.maximum(contrast.reshape(len(frames), -1), fixed) - fixed
        return (points_px @ (1, 1j))[_best(merit, points_px, count, seen_px)]

    every = np.arange(len(pixels.frames))
    frames = np.r_[every[:-1:GLIMPSE_EVERY], every[-1]]
    found, span = places(frames), np.minimum(every // GLIMPSE_EVERY, len(frames) - 2)
    between = every[(np.abs(np.diff(found[0], append=found[0, -1])) > seen_px)[span]]
    if len(between):
        more, before = places(between), span[between]
        moves = np.abs(more[0] - found[0, [before, before + 1]]).min(axis=0) > step_px
        frames, found = np.r_[frames, between[moves]], np.c_[found, more[:, moves]]
    found = found.ravel()
    return np.column_stack(
        [np.tile(frames, count), found.real, found.imag, np.full(len(found), radius_px)]
    )


def _best(merit: np.ndarray, points_px: Floats, count: int, radius_px: float) -> Ints:
    """(count, n) where each row of (n, points) is highest, in places two radii apart."""
    places, found = points_px @ (1, 1j), [merit.argmax(axis=1)]
    while len(found) < count:
        merit = merit * (np.abs(places - places[found[-1], None]) > 2 * radius_px)
        found.append(merit.argmax(axis=1))
    return np.array(found)


def _response(picture: Luma, radius: Floats) -> tuple[Luma, Luma]:
    """The mean over a spot at each pixel, and by how much that stands out in every direction.

    `radius` (2,) is in the picture's own columns and rows.
    """
    side = 2 * np.rint(0.6 * radius).astype(int) + 1  # of a square within the spot
    level = np.asarray(cv2.blur(picture, side.tolist()), np.uint8)
    (x, y), (dx, dy) = (
        np.maximum(np.rint(NEIGHBOUR_RADII * radius * share), 1).astype(int).tolist()
        for share in (1, np.sqrt(0.5))
    )
    halves = np.asarray(cv2.copyMakeBorder(level >> 1, y, y, x, x, cv2.BORDER_REPLICATE), np.uint8)
    height, width = picture.shape

    def beside(right: int, down: int) -> Luma:
        return halves[y + down : y + down + height, x + right : x + right + width]

    ground = beside(x, 0) + beside(-x, 0)
    for right, down in ((0, y), (dx, dy), (dx, -dy)):
        np.maximum(ground, beside(right, down) + beside(-right, -down), out=ground)
    return level, np.asarray(cv2.subtract(level, ground), np.uint8)
