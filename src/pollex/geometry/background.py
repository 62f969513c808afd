"""The still background of a camera's picture, as evidence that the camera has not moved.

Only ORB features are kept, never the picture, which may show a person.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from pollex.arrays import Floats, Luma

PICTURES = 5  # spread over the recording; their median shows what stood still
SMALL_ROWS = 288  # features are sought in a picture shrunk to about this, which has no comb
FEATURES = 400
DISTINCT_RATIO = 0.8  # Lowe's test: the best match's distance over the second best's
MIN_MATCHES = 15
MIN_SPREAD = 0.1  # share of the picture that matches span; one chair that was moved spans less


@dataclass(frozen=True)
class Background:
    """Features of what stood still."""

    size_px: tuple[int, int]
    places_px: Floats  # (m, 2)
    descriptors: Luma  # (m, 32)

    @classmethod
    def of(cls, pictures: Sequence[Luma], hidden_px: Floats | None = None) -> "Background":
        """From a few whole pictures, leaving out the outline of the (m, 2) points `hidden_px`."""
        height, width = pictures[0].shape
        shrink = 2 * max(1, round(min(height, width) / SMALL_ROWS / 2))
        small = [
            cv2.resize(p, None, None, 1 / shrink, 1 / shrink, cv2.INTER_AREA) for p in pictures
        ]
        still = _median(small)
        mask = np.full_like(still, 255)
        if hidden_px is not None:
            cv2.fillConvexPoly(mask, cv2.convexHull((hidden_px / shrink).astype(np.int32)), 0)
        detector = cv2.ORB.create(FEATURES, nlevels=3, edgeThreshold=16, fastThreshold=8)
        features, descriptors = detector.detectAndCompute(still, mask)
        places_px = (np.reshape([feature.pt for feature in features], (-1, 2)) + 0.5) * shrink - 0.5
        descriptors = np.empty((0, 32)) if descriptors is None else descriptors
        return cls((width, height), places_px, np.asarray(descriptors, np.uint8))

    @property
    def is_blank(self) -> bool:
        return len(self.places_px) < MIN_MATCHES

    def shift_px(self, other: "Background") -> float:
        """How far the scene lies from where it does in `other`; NaN if they share too little."""
        if self.is_blank or other.is_blank:
            return np.nan
        nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(self.descriptors, other.descriptors, 2)
        matches = [
            best for best, rival in nearest if best.distance < DISTINCT_RATIO * rival.distance
        ]
        if len(matches) < MIN_MATCHES:
            return np.nan
        here_px = self.places_px[[match.queryIdx for match in matches]]
        there_px = other.places_px[[match.trainIdx for match in matches]]
        slack_px = 2 * min(self.size_px) / SMALL_ROWS
        shifts_px = np.linalg.norm(there_px - here_px, axis=1)
        _, alike = cv2.findHomography(here_px, there_px, cv2.RANSAC, slack_px)
        # Things can be moved, but a camera that moves leaves nothing in its place.
        for chosen in (shifts_px < slack_px, np.ravel(alike) == 1):
            if chosen.sum() >= MIN_MATCHES and self._spread(here_px[chosen]) > MIN_SPREAD:
                return float(np.median(shifts_px[chosen]))
        return np.nan

    def _spread(self, places_px: Floats) -> float:
        outline = cv2.convexHull(places_px.astype(np.float32))
        return cv2.contourArea(outline) / float(np.prod(self.size_px))


def _median(pictures: list[np.ndarray]) -> Luma:
    """By exchanges of whole pictures, as sorting each pixel's few values is slow."""
    for i, j in combinations(range(len(pictures)), 2):
        pair = pictures[i], pictures[j]
        pictures[i], pictures[j] = np.minimum(*pair), np.maximum(*pair)
    return pictures[len(pictures) // 2]


def spread_over(count: int) -> list[int]:
    """The indices of the `PICTURES` to take among `count`."""
    return sorted({int((n + 0.5) * count / PICTURES) for n in range(PICTURES)} if count else ())
