"""Rigid motions, and OpenCV's camera model. Pixel (0, 0) is the top-left pixel's centre."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from pollex.arrays import Floats

ZERO = np.zeros(3)
UNDISTORT_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-11)
REFERENCE_ROWS = 576  # limits in pixels are for PAL, and grow with a larger picture


def rms(values: Floats, axis: int | tuple[int, ...] | None = None) -> Floats:
    """Root mean square of what is not NaN; NaN where all is."""
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.nansum(values**2, axis) / np.isfinite(values).sum(axis))


@dataclass(frozen=True)
class Pose:
    """A rotation followed by a translation."""

    rotation: Floats  # (3,) Rodrigues vector
    translation_mm: Floats  # (3,)

    @classmethod
    def from_matrix(cls, matrix: Floats, translation_mm: Floats) -> "Pose":
        return cls(np.asarray(cv2.Rodrigues(matrix)[0], float).ravel(), translation_mm)

    @cached_property
    def matrix(self) -> Floats:
        """(3, 3) rotation."""
        return np.asarray(cv2.Rodrigues(np.asarray(self.rotation, float))[0], float)

    def apply(self, xyz_mm: Floats) -> Floats:
        """Move (..., 3) points."""
        return xyz_mm @ self.matrix.T + self.translation_mm

    def inverse(self) -> "Pose":
        return Pose(-self.rotation, -self.translation_mm @ self.matrix)

    def after(self, first: "Pose") -> "Pose":
        """The motion `first`, then this one."""
        return Pose.from_matrix(self.matrix @ first.matrix, self.apply(first.translation_mm))


IDENTITY = Pose(ZERO, ZERO)


def fit_pose(source_mm: Floats, target_mm: Floats) -> Pose:
    """The rigid motion that takes (n, 3) points, not all on a line, nearest to their targets."""
    # Umeyama's rotation is Kabsch's. Its translation is for a scaled copy, and is not used.
    similarity, _ = cv2.estimateAffine3D(source_mm.copy(), target_mm.copy(), force_rotation=True)
    matrix = np.asarray(similarity, float)[:, :3]
    return Pose.from_matrix(matrix, target_mm.mean(axis=0) - matrix @ source_mm.mean(axis=0))


def misfit_mm(source_mm: Floats, target_mm: Floats) -> Floats:
    """(n,) distances left after the best rigid motion: a difference in shape or size."""
    return np.linalg.norm(fit_pose(source_mm, target_mm).apply(source_mm) - target_mm, axis=1)


@dataclass(frozen=True)
class Camera:
    """One calibrated camera. Points have any leading shape; NaN in gives NaN out."""

    name: str  # "cam1", "cam2", ...
    size_px: tuple[int, int]  # width, height
    matrix: Floats  # (3, 3), with separate fx and fy, and perhaps skew
    distortions: Floats  # up to 14 terms in OpenCV's order; absent ones are zero
    rotation: Floats  # (3,) Rodrigues vector, world to camera
    translation_mm: Floats  # (3,)

    @cached_property
    def pose(self) -> Pose:
        """World to camera."""
        return Pose(self.rotation, self.translation_mm)

    @property
    def centre_mm(self) -> Floats:
        """(3,) where the camera stands."""
        return self.pose.inverse().translation_mm

    @property
    def projection(self) -> Floats:
        """(3, 4) from homogeneous points in the world to homogeneous undistorted pixels."""
        return self.matrix @ np.column_stack([self.pose.matrix, self.translation_mm])

    def placed(self, pose: Pose) -> "Camera":
        """The same lens with another pose."""
        return replace(self, rotation=pose.rotation, translation_mm=pose.translation_mm)

    def depth_mm(self, xyz_mm: Floats) -> Floats:
        """Distance along the optical axis; negative behind the camera."""
        return self.pose.apply(xyz_mm)[..., 2]

    def project(self, xyz_mm: Floats) -> Floats:
        """(..., 3) points in the world to (..., 2) pixels."""
        rays = self._distorted(self.pose.apply(xyz_mm).reshape(-1, 3))
        return self._pixels(rays).reshape(*xyz_mm.shape[:-1], 2)

    def undistort(self, points_px: Floats) -> Floats:
        """(..., 2) pixels as a lens without distortion would show them; NaN where none would."""
        straight_px = np.full(points_px.shape, np.nan)
        seen = np.isfinite(points_px).all(axis=-1)
        if seen.any():
            bent = (points_px[seen] - self.matrix[:2, 2]) @ np.linalg.inv(self.matrix[:2, :2]).T
            found = cv2.undistortPoints(bent[:, None], *self._lens, criteria=UNDISTORT_UNTIL)
            rays = np.asarray(found, float).reshape(-1, 2)
            again = self._distorted(np.column_stack([rays, np.ones(len(rays))]))
            straight_px[seen] = np.where(abs(again - bent) < 1e-8, self._pixels(rays), np.nan)
        return straight_px

    @property
    def _lens(self) -> tuple[Floats, Floats]:
        """OpenCV ignores the skew of a camera matrix, so it is given the distortion alone."""
        return np.eye(3), np.r_[self.distortions, np.zeros(14 - len(self.distortions))]

    def _distorted(self, local_mm: Floats) -> Floats:
        if not len(local_mm):
            return np.empty((0, 2))
        rays, _ = cv2.projectPoints(local_mm, ZERO, ZERO, *self._lens)
        return np.asarray(rays, float).reshape(-1, 2)

    def _pixels(self, rays: Floats) -> Floats:
        return rays @ self.matrix[:2, :2].T + self.matrix[:2, 2]
