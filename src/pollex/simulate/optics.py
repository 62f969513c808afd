"""The true geometry of a simulated camera, kept apart from the code that has to estimate it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from pollex.arrays import Floats
from pollex.simulate.dv import HEIGHT, WIDTH
from pollex.simulate.scenario import Camcorder

PIXEL_ASPECT = 59 / 54  # of PAL at 4:3
PRINCIPAL_POINT_PX = (354.2, 291.6)  # a lens is never quite centred


@dataclass(frozen=True)
class Lens:
    """A pinhole with radial distortion, in OpenCV's conventions."""

    matrix: Floats  # (3, 3)
    distortions: Floats  # (5,)
    rotation: Floats  # (3, 3) lab to camera
    translation_mm: Floats  # (3,)

    def project(self, xyz_mm: Floats) -> Floats:
        """(..., 3) points in the lab to (..., 2) pixels."""
        seen = xyz_mm @ self.rotation.T + self.translation_mm
        ideal = seen[..., :2] / seen[..., 2:]
        bent = ideal * (1 + self.distortions[0] * np.sum(ideal**2, axis=-1, keepdims=True))
        return bent * np.diag(self.matrix)[:2] + self.matrix[:2, 2]

    def px_per_mm(self, xyz_mm: Floats) -> Floats:
        """(..., 2) the scale across and down at these points."""
        depth_mm = xyz_mm @ self.rotation[2] + self.translation_mm[2]
        return np.diag(self.matrix)[:2] / depth_mm[..., None]

    @cached_property
    def rays(self) -> Any:
        """(height, width, 2) float32: x/z and y/z of what each pixel sees."""
        step = 4  # exact on a grid one cell wider all round, and linear in between
        axes = [np.arange(-step, size + step, step) + (step - 1) / 2 for size in (WIDTH, HEIGHT)]
        grid = np.dstack(np.meshgrid(*axes)).astype(np.float32)
        rays = cv2.undistortPoints(grid.reshape(-1, 1, 2), self.matrix, self.distortions)
        return cv2.resize(rays.reshape(grid.shape), None, fx=step, fy=step)[step:-step, step:-step]

    def as_table(self, name: str) -> dict[str, Any]:
        """This camera's table in calibration.toml."""
        return {
            "name": name,
            "size": [WIDTH, HEIGHT],
            "matrix": self.matrix.tolist(),
            "distortions": self.distortions.tolist(),
            "rotation": cv2.Rodrigues(self.rotation)[0].ravel().tolist(),
            "translation": self.translation_mm.tolist(),
        }


def aim(camera: Camcorder) -> Lens:
    """The lens of a camera that looks at the lab's origin."""
    matrix = np.diag([camera.focal_px, camera.focal_px * PIXEL_ASPECT, 1.0])
    matrix[:2, 2] = PRINCIPAL_POINT_PX
    return Lens(
        matrix=matrix,
        distortions=np.array([camera.distortion, 0, 0, 0, 0]),
        rotation=turn([camera.elevation_deg, 0, 0]) @ turn([0, camera.azimuth_deg, 0]),
        translation_mm=np.array([0, 0, camera.distance_mm]),
    )


def turn(rotation_vector_deg: Floats | list[float]) -> Floats:
    """(3, 3) the matrix of a rotation."""
    return np.asarray(cv2.Rodrigues(np.radians(rotation_vector_deg))[0], dtype=float)
