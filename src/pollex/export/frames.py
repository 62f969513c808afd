"""Coordinate frames for exported paths. Each is right-handed, in mm, and a rigid motion away."""

from collections.abc import Collection

import numpy as np

from pollex.arrays import Floats, Names
from pollex.errors import PollexError
from pollex.geometry.pose import Pose
from pollex.geometry.result import Calibration

# Three positions closer to one line than this leave the plane to their scatter.
MIN_HEIGHT_MM = 3.0

DESCRIPTIONS = {
    "calibration": "The frame of calibration.toml, as in positions.csv.",
    "board": "The calibration board in the first view that both cameras saw: origin at its "
    "centre, x across it, y down it, z away from the cameras.",
    "positions": "The first three rest positions by alphabet: origin at their mean, x from the "
    "first to the third, y towards the second, z normal to their plane.",
}


def board_frame(calibration: Calibration) -> Pose:
    """From the calibration's frame to the board's."""
    if calibration.board_pose is None:
        raise PollexError(
            "export.frame is board, but the calibration was not made from a board here. "
            "Set export.frame to calibration or positions."
        )
    return calibration.board_pose.inverse()


def positions_frame(xyz_mm: Floats, position: Names, names: Collection[str]) -> Pose:
    """From the frame of (n, 3) points to that of the positions, given each point's class."""
    chosen = sorted(names)[:3]
    known = np.isfinite(xyz_mm).all(axis=1)
    rests_mm = [xyz_mm[known & (position == name)] for name in chosen]
    visited = [name for name, points in zip(chosen, rests_mm, strict=True) if len(points)]
    if len(visited) < 3:
        raise PollexError(
            "export.frame is positions, which needs rests in three of them with each calibration, "
            f"but the thumb rested only in {', '.join(visited) or 'none'}. "
            "Set export.frame to calibration or board."
        )
    first, second, third = centres_mm = np.array([np.median(mm, axis=0) for mm in rests_mm])
    x_axis = (third - first) / np.linalg.norm(third - first)
    normal = np.cross(x_axis, second - first)
    height_mm = np.linalg.norm(normal)
    if not height_mm >= MIN_HEIGHT_MM:
        raise PollexError(
            f"export.frame is positions, but {', '.join(chosen)} lie within {height_mm:.1f} mm of "
            "one line, and so fix no plane. Set export.frame to calibration or board."
        )
    axes = np.array([x_axis, np.cross(normal, x_axis) / height_mm, normal / height_mm])
    return Pose.from_matrix(axes, -axes @ centres_mm.mean(axis=0))
