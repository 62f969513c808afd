"""Every round spot of a whole picture, at any size: what the survey chooses the marker from."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from pollex.arrays import Floats, Ints, Luma
from pollex.config.tracking import MAX_RADIUS_PX, MIN_RADIUS_PX
from pollex.tracking.spots import standout

MIN_CONTRAST = 14.0
MOST_SEEDS = 120
MIN_SHARE_OF_BEST = 0.12
# Steps of the pyramid in frame pixels, each with its rings in those steps.
RINGS = {2: (3, 5), 4: (4, 6), 8: (4, 6), 16: (5,)}
PIXEL_SPREAD = np.diag([1, 4]) / 12  # a pixel of a field has a size of its own
PATCH_RADII = 3
MAX_ELONGATION = 2.0
MAX_EDGE_SHARE = 0.12  # of the radius, from 3/4 to 1/2 of the contrast; a blotch of light has 0.35
MIN_FILL = 0.85  # of the ellipse with the same moments


@dataclass(frozen=True)
class Blob:
    """A round spot in the top field of a picture."""

    centre_px: Floats  # (2,)
    radius_px: float
    contrast: float  # above the brightest part of its surroundings
    stretch: Floats  # (2, 2) of determinant 1; makes it a circle
    patch: Luma  # rows of that field, with `middle_px` in the middle

    @property
    def middle_px(self) -> Floats:
        return np.rint(self.centre_px / (1, 2)) * (1, 2)


def find_blobs(picture: Luma, min_contrast: float) -> list[Blob]:
    """The round spots of the picture's top field, the clearest first."""
    field = np.ascontiguousarray(picture[::2])
    seeds = _seeds(field, min_contrast)
    blobs: list[Blob] = []
    for contrast, x, y, ring_px in seeds.tolist():
        if all(math.dist(blob.centre_px, (x, y)) > blob.radius_px + 2 for blob in blobs):
            blob = _outline(field, x, y, ring_px, contrast)
            blobs += [blob] if blob else []
    return blobs


def _seeds(field: Luma, least: float) -> Ints:
    """(n, 4) contrast, x, y and the ring's radius in frame pixels, by falling contrast."""
    found, small = [np.zeros((0, 4), int)], field
    for step, rings in RINGS.items():
        height, width = small.shape
        size = (width // 2, height if step == 2 else height // 2)
        if min(size) < 3:
            break
        small = np.asarray(cv2.resize(small, size, interpolation=cv2.INTER_LINEAR), np.uint8)
        smooth = np.asarray(cv2.GaussianBlur(small, (3, 3), 0.6), np.uint8)
        for ring in rings:
            response = standout(smooth[None], (ring, ring))[0]
            highest = cv2.dilate(response, np.ones((2 * ring - 1, 2 * ring - 1), np.uint8))
            tops = np.flatnonzero((response == highest) & (response >= math.ceil(least)))
            rows, columns = np.divmod(tops, size[0])
            x, y = columns * step + step // 2, rows * step + step // 2 - 1
            seeds = np.stack([response[rows, columns], x, y, np.full_like(x, ring * step)], axis=1)
            found.append(_without_neighbours(seeds, ring * step))
    seeds = np.concatenate(found)
    seeds = seeds[seeds[:, 0] >= MIN_SHARE_OF_BEST * seeds[:, 0].max(initial=0)]
    return seeds[np.argsort(-seeds[:, 0], kind="stable")][:MOST_SEEDS]


def _without_neighbours(seeds: Ints, reach_px: int) -> Ints:
    """A flat top is a run of equal maxima, of which one will do."""
    apart = np.abs(np.diff(seeds[:, 1:3], axis=0)).max(axis=1, initial=0) >= reach_px / 2
    return np.r_[seeds[:1], seeds[1:][apart]]


def _outline(field: Luma, x: int, y: int, ring_px: int, contrast: float) -> Blob | None:
    """The patch above half the contrast around a seed, if it is a filled ellipse."""
    left, top = max(0, x - 2 * ring_px), max(0, y // 2 - ring_px)
    crop = field[top : y // 2 + ring_px + 1, left : x + 2 * ring_px + 1]
    row, column = y // 2 - top, x - left
    peak = crop[row, max(0, column - 1) : column + 1].mean()
    _, labels = cv2.connectedComponents((crop > peak - contrast / 2).astype(np.uint8))
    rows, columns = np.nonzero(labels == labels[row, column])
    radius_px = math.sqrt(2 * len(rows) / math.pi)
    if not MIN_RADIUS_PX <= radius_px <= min(MAX_RADIUS_PX, ring_px):
        return None
    core_px = np.sqrt(2 * np.count_nonzero(crop[rows, columns] > peak - contrast / 4) / np.pi)
    if radius_px - core_px > 1 + MAX_EDGE_SHARE * radius_px:
        return None
    points = np.stack([columns + left, 2 * (rows + top)], axis=1)
    centre_px = points.mean(axis=0)
    spread = (points - centre_px).T @ (points - centre_px) / len(points) + PIXEL_SPREAD
    variances, axes = np.linalg.eigh(spread)
    short, long = 2 * np.sqrt(variances)
    if long > MAX_ELONGATION * short or radius_px**2 < MIN_FILL * short * long:
        return None
    stretch = axes * np.sqrt([long / short, short / long]) @ axes.T
    reach = round(PATCH_RADII * radius_px) + 8
    middle = np.rint(centre_px / (1, 2)).tolist()
    patch = cv2.getRectSubPix(field, (2 * reach + 1, reach // 2 * 2 + 1), middle)
    return Blob(centre_px, radius_px, contrast, stretch, np.asarray(patch, np.uint8))
