"""Two cameras: projection, epipolar error and triangulation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pollex.arrays import Floats
from pollex.geometry.camera import Camera

__all__ = ["Camera", "StereoRig"]


@dataclass(frozen=True)
class StereoRig:
    """Image points are (2, n, 2): camera, point, x and y. NaN in gives NaN out."""

    cameras: tuple[Camera, Camera]
    tolerance_px: float = 1.0  # the epipolar error at rest beyond which a run is refused

    @property
    def baseline_mm(self) -> float:
        """Distance between the cameras."""
        return float(np.linalg.norm(self.cameras[0].centre_mm - self.cameras[1].centre_mm))

    @property
    def angle_deg(self) -> float:
        """Angle between the optical axes."""
        first, second = (camera.pose.matrix[2] for camera in self.cameras)
        return float(np.degrees(np.arccos(np.clip(first @ second, -1, 1))))

    def project(self, xyz_mm: Floats) -> Floats:
        """Image points of (n, 3) points."""
        return np.stack([camera.project(xyz_mm) for camera in self.cameras])

    def undistort(self, points_px: Floats) -> Floats:
        """Image points without the lenses' distortion, for `undistorted_epipolar_px`."""
        return np.stack([c.undistort(p) for c, p in zip(self.cameras, points_px, strict=True)])

    def epipolar_px(self, points_px: Floats) -> Floats:
        """(n,) signed distance of a point from the line on which the other camera puts it."""
        return self.undistorted_epipolar_px(self.undistort(points_px))

    def undistorted_epipolar_px(self, undistorted_px: Floats) -> Floats:
        """`epipolar_px` for points that are undistorted already: the fast form, for optimisers."""
        error, _, steepness = self._epipolar(undistorted_px)
        return error / np.sqrt(steepness / 2)

    def triangulate(self, points_px: Floats) -> tuple[Floats, Floats]:
        """The (n, 3) points that fit best in the pictures, and their (n,) RMS error in pixels."""
        undistorted_px = self.undistort(points_px)
        # Sampson's correction: the least shift in pixels after which the two rays meet.
        error, gradient, steepness = self._epipolar(undistorted_px)
        xyz_mm = self._intersect(undistorted_px - gradient * (error / steepness)[..., None])
        squared_px = ((self.project(xyz_mm) - points_px) ** 2).sum(axis=-1)
        return xyz_mm, np.sqrt(squared_px.mean(axis=0))

    @cached_property
    def _fundamental(self) -> Floats:
        first, second = self.cameras
        between = second.pose.after(first.pose.inverse())
        essential = np.cross(between.translation_mm, between.matrix.T).T
        return np.linalg.inv(second.matrix).T @ essential @ np.linalg.inv(first.matrix)

    def _epipolar(self, undistorted_px: Floats) -> tuple[Floats, Floats, Floats]:
        """x₂ᵀ F x₁, its (2, n, 2) gradient by the image points, and the gradient's square."""
        first, second = undistorted_px
        f = self._fundamental
        by_first, by_second = second @ f[:2, :2] + f[2, :2], first @ f[:2, :2].T + f[:2, 2]
        error = np.einsum("...i,...i->...", second, by_second) + first @ f[2, :2] + f[2, 2]
        gradient = np.stack([by_first, by_second])
        return error, gradient, np.einsum("c...i,c...i->...", gradient, gradient)

    def _intersect(self, undistorted_px: Floats) -> Floats:
        """Where the ray of the first camera passes nearest to that of the second."""
        rays = []
        for camera, points in zip(self.cameras, undistorted_px, strict=True):
            back = np.linalg.inv(camera.matrix @ camera.pose.matrix)
            rays.append(points @ back[:, :2].T + back[:, 2])
        start, other = (camera.centre_mm for camera in self.cameras)
        across = np.cross(rays[1], np.cross(rays[0], rays[1]))
        with np.errstate(divide="ignore", invalid="ignore"):
            reach = across @ (other - start) / (across * rays[0]).sum(axis=-1)
        return start + reach[..., None] * rays[0]
