"""The direct linear transformation: a camera as one 3 × 4 matrix, with no lens distortion."""

from pathlib import Path

import cv2
import numpy as np

from pollex.arrays import Floats
from pollex.config.calibration import CalibrationSettings
from pollex.dataset.calibration import DLT_COEFFICIENTS, CameraChoice
from pollex.errors import PollexError
from pollex.geometry.camera import Camera
from pollex.geometry.pose import Pose
from pollex.geometry.rig import StereoRig
from pollex.tables import numbers, read_rows

MAX_CONDITION = 1e7  # of K R, which is about the focal length in pixels


def read_dlt(
    path: Path, mm_per_unit: float, choice: CameraChoice, settings: CalibrationSettings
) -> StereoRig:
    """Eleven rows, with a column for each camera."""
    table, size_px, origin = read_rows(path), settings.picture_px, settings.dlt_origin
    if len(table) != DLT_COEFFICIENTS:
        raise PollexError(
            f"{path.name} has {len(table)} rows of numbers, from line {table.index[0]} on. DLT "
            f"coefficients have {DLT_COEFFICIENTS}, with a column for each camera; an object's "
            "points need the header x_mm, y_mm, z_mm, cam1_x_px, cam1_y_px, cam2_x_px, cam2_y_px."
        )
    table.columns = [f"column {number}" for number in range(1, table.shape[1] + 1)]
    columns = choice.among([name.split()[1] for name in table.columns], path)
    upright = np.eye(3)
    if origin == "bottom_left":
        upright[1] = 0, -1, size_px[1]
    in_mm = np.array([1, 1, 1, mm_per_unit])
    matrices = [np.r_[numbers(table, table.columns[c], path), 1].reshape(3, 4) for c in columns]
    rig = rig_from_projections([upright @ matrix * in_mm for matrix in matrices], size_px, path)
    if _looks_away(rig):
        raise PollexError(
            f"With the origin {origin}, {path.name} describes a mirror image. Either "
            "calibration.dlt_origin is wrong, or the calibration's x, y and z are left-handed: "
            "then change the signs of rows 3, 7 and 11."
        )
    return rig


def _looks_away(rig: StereoRig) -> bool:
    """Whether the lines of sight meet behind the cameras, and the world's origin is there too."""
    middles_px = np.array([camera.size_px for camera in rig.cameras])[:, None] / 2
    places_mm = np.vstack([rig.triangulate(middles_px)[0], np.zeros(3)])
    return bool((rig.cameras[0].depth_mm(places_mm) < 0).all())


def rig_from_projections(matrices: list[Floats], size_px: tuple[int, int], path: Path) -> StereoRig:
    """Split each (3, 4) matrix into lens and pose. A mirrored world ends up behind the cameras."""
    cameras = []
    for number, matrix in enumerate(matrices, 1):
        if not np.linalg.cond(matrix[:, :3]) < MAX_CONDITION:
            raise PollexError(
                f"The numbers in {path.name} describe no camera {number}. Check them."
            )
        matrix = matrix * np.sign(np.linalg.det(matrix[:, :3])) / np.linalg.norm(matrix[2, :3])
        _, inner, rotation, *_ = cv2.RQDecomp3x3(matrix[:, :3])
        signs = np.sign(inner.diagonal())
        lens = np.triu(inner * signs) / abs(inner[2, 2]) + 0.0
        pose = Pose.from_matrix(signs[:, None] * rotation, np.linalg.solve(lens, matrix[:, 3]))
        cameras.append(
            Camera(f"cam{number}", size_px, lens, np.zeros(5), pose.rotation, pose.translation_mm)
        )
    return StereoRig((cameras[0], cameras[1]))


def fit_projection(points_mm: Floats, points_px: Floats) -> Floats:
    """The (3, 4) matrix that fits (n, 3) points and their (n, 2) images by least squares."""
    centre_mm, size_mm = points_mm.mean(axis=0), points_mm.std(axis=0).max()
    scaled = np.column_stack([(points_mm - centre_mm) / size_mm, np.ones(len(points_mm))])
    blank = np.zeros_like(scaled)
    x, y = points_px.T[..., None]
    design = np.block([[scaled, blank, -x * scaled[:, :3]], [blank, scaled, -y * scaled[:, :3]]])
    matrix = np.r_[np.linalg.lstsq(design, points_px.T.ravel())[0], 1].reshape(3, 4)
    turn = matrix[:, :3] / size_mm
    return np.column_stack([turn, matrix[:, 3] - turn @ centre_mm])
