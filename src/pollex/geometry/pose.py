"""Rigid motions."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pollex.arrays import Floats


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


def fit_pose(source_mm: Floats, target_mm: Floats) -> Pose:
    """The rigid motion that takes (n, 3) points nearest to their targets (Kabsch)."""
    source_centre, target_centre = source_mm.mean(0), target_mm.mean(0)
    left, _, right = np.linalg.svd((target_mm - target_centre).T @ (source_mm - source_centre))
    left[:, 2] *= np.linalg.det(left @ right)
    matrix = left @ right
    return Pose.from_matrix(matrix, target_centre - matrix @ source_centre)


def misfit_mm(source_mm: Floats, target_mm: Floats) -> Floats:
    """(n,) distances left after the best rigid motion: a difference in shape or size."""
    return np.linalg.norm(fit_pose(source_mm, target_mm).apply(source_mm) - target_mm, axis=1)
