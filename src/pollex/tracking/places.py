"""Places in the picture. A box is left, top, right, bottom in pixels, the last two exclusive."""

from collections.abc import Sequence

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.config.tracking import ViewSettings
from pollex.video.source import THUMBNAIL_STEP_PX

Box = tuple[int, int, int, int]


def block_centres_px(shape: tuple[int, ...]) -> Floats:
    """(h, w, 2) x and y of the middle of each block of a thumbnail."""
    rows, columns = np.mgrid[: shape[-2], : shape[-1]]
    return (np.stack([columns, rows], axis=2) + 0.5) * THUMBNAIL_STEP_PX - 0.5


def inside_any(points_px: Floats, boxes: Sequence[Box], margin_px: float = 0) -> Bools:
    """Whether each of (..., 2) points lies in one of the boxes."""
    corners = np.reshape(boxes, (-1, 2, 2)) + np.array([[-margin_px], [margin_px]])
    points_px = points_px[..., None, :]
    return ((points_px >= corners[:, 0]) & (points_px < corners[:, 1])).all(-1).any(-1)


def may_be_marker(points_px: Floats, view: ViewSettings) -> Bools:
    """Whether the settings allow the marker at each point."""
    allowed = ~inside_any(points_px, view.ignore_px)
    if view.marker_region_px is not None:
        allowed &= inside_any(points_px, [view.marker_region_px])
    return allowed


def near_any(points_px: Floats, places_px: Floats, reach_px: float) -> Bools:
    """Whether each of (n, 2) points is within reach of one of (m, 2 or more) places."""
    offsets = points_px[:, None] - places_px[None, :, :2]
    return ((offsets**2).sum(axis=2) <= reach_px**2).any(axis=1)
