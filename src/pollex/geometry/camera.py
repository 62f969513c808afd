"""A pinhole camera with OpenCV's lens distortion. Pixel (0, 0) is the top-left pixel's centre."""

from dataclasses import dataclass, replace

import numpy as np

from pollex.arrays import Floats
from pollex.geometry.pose import Pose

DISTORTION_TERMS = 12  # k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4
UNDISTORT_STEPS = 200
UNDISTORT_TOLERANCE = 1e-11  # of a ray's slope: about 1e-8 px


@dataclass(frozen=True)
class Camera:
    """One calibrated camera. Points have any leading shape; NaN in gives NaN out."""

    name: str
    size_px: tuple[int, int]  # width, height
    matrix: Floats  # (3, 3), with separate fx and fy
    distortions: Floats  # in OpenCV's order; absent terms are zero
    rotation: Floats  # (3,) Rodrigues vector, world to camera
    translation_mm: Floats  # (3,)

    @property
    def pose(self) -> Pose:
        """World to camera."""
        return Pose(self.rotation, self.translation_mm)

    @property
    def centre_mm(self) -> Floats:
        """(3,) where the camera stands."""
        return self.pose.inverse().translation_mm

    def placed(self, pose: Pose) -> "Camera":
        """The same lens with another pose."""
        return replace(self, rotation=pose.rotation, translation_mm=pose.translation_mm)

    def depth_mm(self, xyz_mm: Floats) -> Floats:
        """Distance along the optical axis; negative behind the camera."""
        return self.pose.apply(xyz_mm)[..., 2]

    def project(self, xyz_mm: Floats) -> Floats:
        """(..., 3) points in the world to (..., 2) pixels."""
        x, y, z = np.moveaxis(self.pose.apply(xyz_mm), -1, 0)
        x, y = x / z, y / z
        gain, shift_x, shift_y = self._lens(x, y)
        return self._pixels(x * gain + shift_x, y * gain + shift_y)

    def undistort(self, points_px: Floats) -> Floats:
        """(..., 2) pixels as a lens without distortion would show them; NaN where none would."""
        (fx, skew, cx), (_, fy, cy) = self.matrix[:2]
        seen_y = (points_px[..., 1] - cy) / fy
        seen_x = (points_px[..., 0] - cx - skew * seen_y) / fx
        x, y = seen_x, seen_y
        with np.errstate(all="ignore"):
            for _ in range(UNDISTORT_STEPS):
                gain, shift_x, shift_y = self._lens(x, y)
                next_x, next_y = (seen_x - shift_x) / gain, (seen_y - shift_y) / gain
                unsettled = abs(next_x - x) + abs(next_y - y) > UNDISTORT_TOLERANCE
                x, y = next_x, next_y
                if not unsettled.any():
                    break
            return self._pixels(np.where(unsettled | (gain <= 0), np.nan, x), y)

    def _lens(self, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """The radial gain and the shifts in x and y that the lens gives to rays."""
        terms = np.pad(self.distortions, (0, DISTORTION_TERMS - len(self.distortions)))
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = terms
        r2 = x * x + y * y
        gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        tangential = 2 * (p1 * y + p2 * x)
        shift_x = x * tangential + r2 * (p2 + s1 + s2 * r2)
        shift_y = y * tangential + r2 * (p1 + s3 + s4 * r2)
        return gain, shift_x, shift_y

    def _pixels(self, x: Floats, y: Floats) -> Floats:
        return np.stack([x, y], axis=-1) @ self.matrix[:2, :2].T + self.matrix[:2, 2]
