"""A rig of two or more cameras, and the marker's 3-D position from whichever of them see it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.geometry.camera import REFERENCE_ROWS, Camera, rms

if TYPE_CHECKING:
    import pandas as pd

GATE_MEDIANS = 9.0  # of the absolute epipolar error: six standard deviations
OFFSET_LIMITS = 3.0  # of `Rig.limit_px`: how far the marker's look may shift it between positions
OFFSET_FIELDS = 25  # over which a view's lasting offset is measured


@dataclass(frozen=True)
class Rig:
    """Image points are (c, n, 2): camera, point, x and y. NaN is a point that was not seen."""

    cameras: tuple[Camera, ...]
    tolerance_px: float = 1.0  # the setting calibration.max_epipolar_px

    @property
    def names(self) -> list[str]:
        return [camera.name for camera in self.cameras]

    @property
    def limit_px(self) -> float:
        """How far two views of a true point may disagree, in pictures of this size."""
        rows = min(min(camera.size_px) for camera in self.cameras)
        return self.tolerance_px * max(1.0, rows / REFERENCE_ROWS)

    @property
    def baseline_mm(self) -> float:
        """Distance between the first two cameras."""
        return float(np.linalg.norm(self.cameras[0].centre_mm - self.cameras[1].centre_mm))

    @property
    def angle_deg(self) -> float:
        """Angle between the optical axes of the first two cameras."""
        first, second = (camera.pose.matrix[2] for camera in self.cameras[:2])
        return float(np.degrees(np.arccos(np.clip(first @ second, -1, 1))))

    def select(self, names: Iterable[str]) -> "Rig":
        """Those of the named cameras that the rig has, in the order of `names`."""
        own = dict(zip(self.names, self.cameras, strict=True))
        return replace(self, cameras=tuple(own[name] for name in names if name in own))

    def pairs(self) -> list[tuple[list[int], "Rig"]]:
        """The indices of every two cameras, and those two as a rig."""
        return [
            ([i, j], replace(self, cameras=(self.cameras[i], self.cameras[j])))
            for i, j in combinations(range(len(self.cameras)), 2)
        ]

    def project(self, xyz_mm: Floats) -> Floats:
        """Image points of (n, 3) points."""
        return np.stack([camera.project(xyz_mm) for camera in self.cameras])

    def undistort(self, points_px: Floats) -> Floats:
        """Image points without the lenses' distortion."""
        return np.stack([c.undistort(p) for c, p in zip(self.cameras, points_px, strict=True)])

    def epipolar_px(self, points_px: Floats) -> Floats:
        """(n,) signed distance of a point from the line on which the other of two cameras puts it.

        It is Sampson's distance times √2, which for like cameras is the distance in either picture.
        """
        first, second = self.cameras
        between = second.pose.after(first.pose.inverse())
        essential = np.cross(between.translation_mm, between.matrix.T).T
        f = np.linalg.inv(second.matrix).T @ essential @ np.linalg.inv(first.matrix)
        one_px, two_px = self.undistort(points_px)
        line_in_first, line_in_second = two_px @ f[:2] + f[2], one_px @ f[:, :2].T + f[:, 2]
        error = (two_px * line_in_second[..., :2]).sum(axis=-1) + line_in_second[..., 2]
        steepness = (line_in_first[..., :2] ** 2 + line_in_second[..., :2] ** 2).sum(axis=-1)
        return error / np.sqrt(steepness / 2)

    def triangulate(self, points_px: Floats) -> tuple[Floats, Floats]:
        """The (n, 3) points that fit best in the pictures, and their (n,) RMS error in pixels.

        Both are NaN where fewer than two cameras saw the point.
        """
        straight_px = self.undistort(points_px)
        enough = np.isfinite(straight_px).all(axis=-1).sum(axis=0) >= 2
        xyz_mm = np.full((len(enough), 3), np.nan)
        projections = np.array([camera.projection for camera in self.cameras])
        xyz_mm[enough] = _intersect(projections, straight_px[:, enough])
        return xyz_mm, self.reprojection_px(xyz_mm, points_px)

    def reprojection_px(self, xyz_mm: Floats, points_px: Floats) -> Floats:
        """(n,) RMS distance of the image points from where the rig would show the points."""
        return rms(np.linalg.norm(self.project(xyz_mm) - points_px, axis=-1), axis=0)


def _intersect(projections: Floats, straight_px: Floats) -> Floats:
    """The linear solution, then one Gauss-Newton step to the least error in pixels.

    Hartley and Zisserman, Multiple View Geometry, 2nd edition, chapter 12.
    """
    seen = np.isfinite(straight_px.sum(axis=-1, keepdims=True))
    straight_px = np.where(seen, straight_px, 0)

    def planes(through_px: Floats) -> Floats:
        """(c, n, 2, 4) for each image point, two planes that meet in its ray."""
        return projections[:, None, :2] - through_px[..., None] * projections[:, None, 2:]

    def solve(slopes: Floats, targets: Floats) -> Floats:
        slopes = slopes * seen[..., None]
        normal = (slopes.swapaxes(2, 3) @ slopes).sum(axis=0) + 1e-12 * np.eye(3)
        right = (slopes.swapaxes(2, 3) @ targets[..., None]).sum(axis=0)
        return np.linalg.solve(normal, right)[..., 0]

    rays = planes(straight_px)
    xyz_mm = solve(rays[..., :3], -rays[..., 3])
    images = xyz_mm @ projections[..., :3].swapaxes(1, 2) + projections[:, None, :, 3]
    with np.errstate(divide="ignore", invalid="ignore"):
        shown_px = images[..., :2] / images[..., 2:]
        slopes = planes(shown_px)[..., :3] / images[..., 2:, None]
        return xyz_mm + solve(slopes, straight_px - shown_px)


def views_in(points: "pd.DataFrame", rig: Rig) -> tuple[Rig, Floats]:
    """The cameras of `rig` that have columns in the table, and their (c, n, 2) image points."""
    rig = rig.select(name for name in rig.names if f"{name}_x_px" in points)
    columns = [[f"{name}_x_px", f"{name}_y_px"] for name in rig.names]
    return rig, np.array([points[pair].to_numpy(float) for pair in columns])


def triangulate(points: "pd.DataFrame", rig: Rig | None) -> "pd.DataFrame":
    """The marker's position in each field, from all cameras that see it and agree.

    Parameters
    ----------
    points
        A row for each field, in order, with `cam1_x_px`, `cam1_y_px`, `cam2_x_px` and so on, all
        at the same instant. NaN where a camera did not see the marker.
    rig
        The calibrated cameras, or None if there is no calibration.

    Returns
    -------
    `points` with `x_mm`, `y_mm`, `z_mm`, `reprojection_px`, `views` (how many cameras were used)
    and `epipolar_px` (signed, of the first two cameras, less the marker's own offset). Where no
    two cameras agree, `views` is 0 and the others are NaN.
    """
    xyz_mm = np.full((len(points), 3), np.nan)
    reprojection_px, epipolar_px, views = xyz_mm[:, 0], xyz_mm[:, 0], np.zeros(len(points), int)
    rig, points_px = views_in(points, rig or Rig(()))
    if len(rig.cameras) >= 2:
        used, epipolar_px = _agreeing_views(rig, points_px)
        points_px[~used] = np.nan
        xyz_mm, reprojection_px = rig.triangulate(points_px)
        if len(rig.cameras) > 2:
            xyz_mm, _ = rig.triangulate(points_px - _lasting_offsets_px(rig, points_px, xyz_mm))
        views = used.sum(axis=0)
    return points.assign(
        **dict(zip(("x_mm", "y_mm", "z_mm"), xyz_mm.T, strict=True)),
        reprojection_px=reprojection_px,
        epipolar_px=epipolar_px,
        views=views,
    )


def _agreeing_views(rig: Rig, points_px: Floats) -> tuple[Bools, Floats]:
    """(c, n) the views that agree with most others, and the first pair's (n,) epipolar error."""
    count = len(rig.cameras)
    agree, errors_px = np.zeros((count, *points_px.shape[:2]), bool), []
    for (i, j), pair in rig.pairs():
        error_px = _epipolar_less_offset_px(pair, points_px[[i, j]])
        agree[i, j] = agree[j, i] = _within_gate(error_px, rig.limit_px)
        errors_px.append(np.where(agree[i, j], error_px, np.nan))
    others = agree.any(axis=1).sum(axis=0) - 1  # a view that agrees with none has no vote
    used = agree.sum(axis=1) > np.maximum(others, 0) / 2
    return used & (used.sum(axis=0) >= 2), errors_px[0]


def _epipolar_less_offset_px(pair: Rig, points_px: Floats) -> Floats:
    """The epipolar error, less the linear function of the marker's position that fits it.

    Two cameras see different sides of a real marker, and the offset changes as the thumb tilts.
    """
    error_px, limit_px = pair.epipolar_px(points_px), pair.limit_px
    if np.isnan(error_px).all():
        return error_px
    error_px = error_px - np.nanmedian(error_px)
    near = _within_gate(error_px, OFFSET_LIMITS * limit_px)
    xyz_mm = pair.triangulate(points_px)[0]
    near &= np.isfinite(xyz_mm[:, 0])
    design = np.column_stack([np.ones(len(near)), xyz_mm - xyz_mm[near].mean(axis=0)])
    for _ in range(2):
        left_px = error_px - design @ np.linalg.lstsq(design[near], error_px[near], 1e-3)[0]
        near &= _within_gate(left_px, limit_px)
    return left_px


def _within_gate(error_px: Floats, limit_px: float) -> Bools:
    known_px = abs(error_px[np.isfinite(error_px)])
    usual_px = float(np.median(known_px)) if len(known_px) else 0.0
    return abs(error_px) <= max(limit_px, GATE_MEDIANS * usual_px)


def _lasting_offsets_px(rig: Rig, points_px: Floats, xyz_mm: Floats) -> Floats:
    """(c, n, 2) each view's offset from the point that all see, carried over where fewer do.

    With it taken out, the position does not jump when a camera loses the marker.
    """
    import pandas as pd

    residuals_px = points_px - rig.project(xyz_mm)
    views = np.isfinite(residuals_px[..., 0]).sum(axis=0)
    residuals_px[:, views < views.max(initial=0)] = np.nan
    offsets = [
        pd.DataFrame(own_px)
        .rolling(OFFSET_FIELDS, center=True, min_periods=OFFSET_FIELDS // 2)
        .median()
        .interpolate(limit_direction="both")
        for own_px in residuals_px
    ]
    return np.nan_to_num(np.array(offsets))
