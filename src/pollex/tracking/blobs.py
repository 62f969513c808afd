"""Every round spot of a whole picture, at any size: what the survey chooses the marker from."""

from dataclasses import dataclass

import cv2
import numpy as np

from pollex.arrays import Floats, Luma
from pollex.config.tracking import MAX_RADIUS_PX, MIN_RADIUS_PX
from pollex.tracking.spots import peaks, standout

MIN_CONTRAST = 14.0
MOST_PER_RING = 24
MIN_SHARE_OF_BEST = 0.12
# Steps of the pyramid in frame pixels, each with its rings in those steps.
RINGS = {2: (3, 5), 4: (4, 6), 8: (4, 6), 16: (5,)}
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
    seeds = sorted(_seeds(field, min_contrast), reverse=True)
    blobs: list[Blob] = []
    for contrast, x, y, ring_px in seeds:
        if contrast < MIN_SHARE_OF_BEST * seeds[0][0]:
            break
        if all(np.hypot(*(b.centre_px - (x, y))) > b.radius_px + 2 for b in blobs):
            blob = _outline(field, x, y, ring_px, contrast)
            blobs += [blob] if blob else []
    return blobs


def _seeds(field: Luma, least: float) -> list[tuple[int, int, int, int]]:
    """Contrast, x, y and the ring's radius, in frame pixels."""
    seeds, small = [], field
    for step, rings in RINGS.items():
        height, width = small.shape
        size = (width // 2, height if step == 2 else height // 2)
        if min(size) < 3:
            break
        small = np.asarray(cv2.resize(small, size, interpolation=cv2.INTER_LINEAR), np.uint8)
        smooth = np.asarray(cv2.GaussianBlur(small, (3, 3), 0.6), np.uint8)
        for ring in rings:
            response = standout(smooth[None], (ring, ring))
            _, rows, columns = peaks(response, (ring, ring), least, MOST_PER_RING)
            seeds += [
                (int(response[0, row, column]), column * step + step // 2, y, ring * step)
                for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
                for y in [row * step + step // 2 - 1]
            ]
    return seeds


def _outline(field: Luma, x: int, y: int, ring_px: int, contrast: float) -> Blob | None:
    """The patch above half the contrast around a seed, if it is a filled ellipse."""
    left, top = max(0, x - 2 * ring_px), max(0, y // 2 - ring_px)
    crop = field[top : y // 2 + ring_px + 1, left : x + 2 * ring_px + 1]
    row, column = y // 2 - top, x - left
    peak = crop[row, max(0, column - 1) : column + 1].mean()
    _, labels = cv2.connectedComponents((crop > peak - contrast / 2).astype(np.uint8))
    rows, columns = np.nonzero(labels == labels[row, column])
    points = np.c_[columns + left, 2 * (rows + top)]
    radius_px = float(np.sqrt(2 * len(points) / np.pi))
    if not MIN_RADIUS_PX <= radius_px <= min(MAX_RADIUS_PX, ring_px):
        return None
    core_px = np.sqrt(2 * np.count_nonzero(crop[rows, columns] > peak - contrast / 4) / np.pi)
    if radius_px - core_px > 1 + MAX_EDGE_SHARE * radius_px:
        return None
    spread = np.cov(points.T, bias=True) + np.diag([1, 4]) / 12  # a pixel has a size of its own
    variances, axes = np.linalg.eigh(spread)
    short, long = 2 * np.sqrt(variances)
    if long > MAX_ELONGATION * short or radius_px**2 < MIN_FILL * short * long:
        return None
    stretch = axes * np.sqrt([long / short, short / long]) @ axes.T
    centre_px, reach = points.mean(axis=0), round(PATCH_RADII * radius_px) + 8
    middle = np.rint(centre_px / (1, 2)).tolist()
    patch = cv2.getRectSubPix(field, (2 * reach + 1, reach // 2 * 2 + 1), middle)
    return Blob(centre_px, radius_px, contrast, stretch, np.asarray(patch, np.uint8))
