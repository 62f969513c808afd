"""Corners to a hundredth of a pixel, as centres of symmetry.

Turned by half a turn around a corner, a chessboard looks the same. That stays true under blur,
over-exposure and any gamma, and for the two fields of a moving board taken together, whose centre
is then the corner at the middle of the frame's time.
"""

import cv2
import numpy as np

from pollex.arrays import Floats, Luma
from pollex.geometry.board import Board

SAMPLES_TO_A_SIDE = 8  # from the corner to the edge of its window
MAX_REACH_PX = 14.0  # keeps the samples close enough together to see every edge
SMOOTHING = np.array([1, 4, 6, 4, 1], np.float32) / 16  # weighs both fields equally
MAX_STEPS = 12
SETTLED_PX = 0.01
MAX_SHIFT = 0.3  # of a square: beyond it, another corner may have been found
MAX_ASYMMETRY = 0.35  # of the contrast: more is a finger, a reflection or a dropout
MAX_ASYMMETRY_RATIO = 4.0  # to the board's median, for a corner that is not nearly perfect
NEARLY_PERFECT = 0.06


def refine_corners(picture: Luma, rough_px: Floats, board: Board) -> Floats | None:
    """(n, 2) exact corners, NaN where one is hidden or spoilt; None if too few are left."""
    seen = np.isfinite(rough_px[:, 0])
    plane_mm = board.points_mm[seen, :2]
    homography = cv2.findHomography(plane_mm, rough_px[seen])[0] if seen.sum() >= 4 else None
    if homography is None:
        return None
    px_per_mm = np.sqrt(rough_px[seen].var(0).sum() / plane_mm.var(0).sum())
    reach_mm = min(board.reach_mm, MAX_REACH_PX / px_per_mm)
    window_px = _windows_px(np.asarray(homography), plane_mm, reach_mm)
    found_px, asymmetry = _centres(picture, rough_px[seen], window_px)

    shift_px = np.linalg.norm(found_px - rough_px[seen], axis=1)
    limit = np.clip(MAX_ASYMMETRY_RATIO * np.median(asymmetry), NEARLY_PERFECT, MAX_ASYMMETRY)
    found_px[~((shift_px < MAX_SHIFT * board.square_mm * px_per_mm) & (asymmetry < limit))] = np.nan
    corners_px = np.full_like(rough_px, np.nan)
    corners_px[seen] = found_px
    return corners_px if board.fixes_a_plane(np.isfinite(corners_px[:, 0])) else None


def _windows_px(homography: Floats, plane_mm: Floats, reach_mm: float) -> Floats:
    """(2, n, m, 2) offsets from each corner to points that lie opposite on the board."""
    steps = (np.arange(-SAMPLES_TO_A_SIDE, SAMPLES_TO_A_SIDE) + 0.5) / SAMPLES_TO_A_SIDE * reach_mm
    half = np.stack(np.meshgrid(steps, steps[SAMPLES_TO_A_SIDE:]), axis=-1).reshape(-1, 2)
    around_mm = plane_mm[:, None] + np.stack([half, -half])[:, None]
    around_px, centres_px = (
        cv2.perspectiveTransform(points.reshape(1, -1, 2), homography).reshape(points.shape)
        for points in (around_mm, plane_mm[:, None])
    )
    return np.asarray(around_px - centres_px)


def _centres(picture: Luma, start_px: Floats, window_px: Floats) -> tuple[Floats, Floats]:
    """Gauss-Newton on the differences of opposite points: the centres, and what is left."""
    reach_px = 2 * abs(window_px).max() + len(SMOOTHING)
    limits = np.array([start_px.min(0) - reach_px, start_px.max(0) + reach_px])
    (left, top), (right, bottom) = limits.clip(0, picture.shape[::-1]).astype(int)
    if left == right or top == bottom:
        return start_px, np.full(len(start_px), np.inf)
    smooth = cv2.sepFilter2D(picture[top:bottom, left:right], cv2.CV_32F, SMOOTHING, SMOOTHING)
    slopes = [cv2.Sobel(smooth, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0)]
    layers = cv2.merge([smooth, *slopes, np.ones_like(smooth)])

    origin_px = np.array([left, top])
    centres_px = start_px - origin_px
    for _ in range(MAX_STEPS):
        places = (centres_px[:, None] + window_px).astype(np.float32)
        samples = cv2.remap(layers, places.reshape(-1, *places.shape[2:]), None, cv2.INTER_LINEAR)
        one, other = samples.reshape(*places.shape[:3], 4)
        inside = np.minimum(one[..., 3:], other[..., 3:]) > 0.999
        difference = (one - other)[..., :3] * inside
        products = (difference.transpose(0, 2, 1) @ difference).astype(float)
        normal = products[:, 1:, 1:] + 1e-3 * np.eye(2)
        step_px = np.linalg.solve(normal, products[:, 1:, :1])[..., 0]
        centres_px -= step_px.clip(-2, 2)
        if np.mean(abs(step_px) < SETTLED_PX) >= 0.95:
            break
    contrast = (one + other)[..., 0].std(axis=1)
    asymmetry = np.sqrt(products[:, 0, 0] / one.shape[1]) / (contrast + 1e-6)
    unsound = (inside.mean(axis=(1, 2)) < 0.5) | (abs(step_px).max(1) > 10 * SETTLED_PX)
    return centres_px + origin_px, np.where(unsound | (contrast < 1), np.inf, asymmetry)
