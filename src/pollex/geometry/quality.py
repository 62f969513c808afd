"""Judging a calibration on what it was not fitted to."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from pollex.arrays import Floats
from pollex.errors import PollexError
from pollex.geometry.fitting import Fit, rms
from pollex.geometry.pose import misfit_mm
from pollex.geometry.result import MAX_HELD_OUT_MM, MAX_REPROJECTION_PX, MAX_UNCERTAINTY_MM, Quality
from pollex.geometry.rig import StereoRig

CUBE_MM = np.array(list(product((-20.0, 0.0, 20.0), repeat=3)))  # the room in which a thumb moves


def uncertainty_mm(fit: Fit, refitted: Sequence[StereoRig]) -> float:
    """Jackknife standard error of a cube's shape and size, amid the target's points."""
    seen = np.isfinite(fit.views.corners_px).all(axis=(0, 3))
    cube_mm = CUBE_MM + np.median(fit.bundle.world_mm(fit.views)[seen], axis=0)
    points_px = fit.bundle.rig.project(cube_mm)
    cubes_mm = np.array([rig.triangulate(points_px)[0] for rig in refitted])
    if not np.isfinite(cubes_mm).all():
        return np.inf
    changes_mm = np.array([misfit_mm(other_mm, cube_mm) for other_mm in cubes_mm])
    return float(np.sqrt(len(refitted) - 1) * rms(changes_mm))


def used_corners_px(fit: Fit) -> tuple[Floats, Floats]:
    first, second = (corners[np.isfinite(corners[..., 0])] for corners in fit.views.corners_px)
    return first, second


def coverage(fit: Fit) -> tuple[float, float]:
    """For each camera, the share of the picture inside the outline of all corners."""
    first, second = (
        cv2.contourArea(cv2.convexHull(corners.astype(np.float32))) / float(np.prod(camera.size_px))
        for corners, camera in zip(used_corners_px(fit), fit.bundle.rig.cameras, strict=True)
    )
    return first, second


def require_quality(quality: Quality, source: str, *, if_misfit: str, if_uncertain: str) -> None:
    """Refuse a calibration past the limits, with the advice that suits the cause."""
    if not (
        quality.reprojection_px <= MAX_REPROJECTION_PX and quality.held_out_mm <= MAX_HELD_OUT_MM
    ):
        raise PollexError(
            f"No calibration fits the {source}: the error is {quality.reprojection_px:.2f} px "
            f"(limit {MAX_REPROJECTION_PX}) and {quality.held_out_mm:.2f} mm on held-out points "
            f"(limit {MAX_HELD_OUT_MM}). {if_misfit}"
        )
    if not quality.uncertainty_mm <= MAX_UNCERTAINTY_MM:
        raise PollexError(
            f"The {source} leave positions uncertain by {quality.uncertainty_mm:.2f} mm "
            f"(limit {MAX_UNCERTAINTY_MM}). {if_uncertain}"
        )
