"""Cameras from the numbers in a calibration file, checked on entry."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pollex.arrays import Floats
from pollex.errors import PollexError
from pollex.geometry.camera import DISTORTION_TERMS, Camera
from pollex.geometry.pose import Pose

MAX_NUMBERS = 16  # in one entry, and in one of its rows
MAX_MAGNITUDE = 1e9
ROTATION_TOLERANCE = 1e-3  # allows a matrix that was printed with four decimals


@dataclass(frozen=True)
class Entries:
    """Named values of a file. `where` names the file and the table, for messages."""

    values: Mapping[str, Any]
    where: str

    def numbers(self, key: str, *counts: int) -> Floats:
        """The flattened entry, which must hold one of these counts of finite numbers."""
        if key not in self.values:
            raise PollexError(f"{self.where} has no '{key}'. Export the calibration again.")
        value = self.values[key]
        rows = value[: MAX_NUMBERS + 1] if isinstance(value, list) else [value]
        cells = [cell for row in rows for cell in (row if isinstance(row, list) else [row])]
        try:
            numbers = np.array([float(cell) for cell in cells])
        except (TypeError, ValueError, OverflowError):
            numbers = np.array([np.nan])
        if len(numbers) not in counts or not (abs(numbers) < MAX_MAGNITUDE).all():
            raise self.fault(key, f"{' or '.join(map(str, counts))} finite numbers")
        return numbers

    def fault(self, key: str, expected: str) -> PollexError:
        return PollexError(f"{self.where}: '{key}' must hold {expected}. Correct the file.")

    def size_px(self, *keys: str) -> tuple[int, int]:
        """Width and height, from one entry or two."""
        size = np.concatenate([self.numbers(key, 2 // len(keys)) for key in keys])
        if (size < 1).any() or (size % 1).any():
            raise self.fault(keys[0], "the picture's size in whole pixels")
        return int(size[0]), int(size[1])

    def pose(self, rotation: str, translation: str, mm_per_unit: float) -> Pose:
        """From a Rodrigues vector or a matrix, and a translation."""
        turn, shift_mm = self.numbers(rotation, 3, 9), self.numbers(translation, 3) * mm_per_unit
        if len(turn) == 3:
            return Pose(turn, shift_mm)
        matrix = turn.reshape(3, 3)
        skewed = abs(matrix @ matrix.T - np.eye(3)).max() > ROTATION_TOLERANCE
        if skewed or np.linalg.det(matrix) < 0:
            raise self.fault(rotation, "a rotation")
        return Pose.from_matrix(matrix, shift_mm)

    def camera(
        self, name: str, size_px: tuple[int, int], matrix: str, distortions: str, pose: Pose
    ) -> Camera:
        """With the lens that the entries `matrix` and `distortions` describe."""
        inner = self.numbers(matrix, 9).reshape(3, 3)
        if np.tril(inner, -1).any() or inner[2, 2] != 1 or (inner.diagonal()[:2] < 10).any():
            raise self.fault(matrix, "[[fx, 0, cx], [0, fy, cy], [0, 0, 1]] in pixels")
        terms = self.numbers(distortions, 4, 5, 8, 12, 14)
        if terms[DISTORTION_TERMS:].any():
            raise self.fault(distortions, "no terms for a tilted sensor")
        terms = terms[:DISTORTION_TERMS]
        return Camera(name, size_px, inner, terms, pose.rotation, pose.translation_mm)
