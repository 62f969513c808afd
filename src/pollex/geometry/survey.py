"""What one camera alone can tell: a rough lens, and where the board was in each picture."""

from dataclasses import dataclass

import cv2
import numpy as np

from pollex.arrays import Floats, Ints
from pollex.errors import PollexError
from pollex.geometry.board import Board
from pollex.geometry.camera import Camera
from pollex.geometry.fitting import rms
from pollex.geometry.pose import Pose

MIN_VIEWS = 6
MIN_TILT_DEG = 10.0  # between the two most different views
SAME_VIEW_PX = 5.0  # RMS shift of the corners
STILL_PX_S = 10.0  # slower than this, speed hardly matters
LENS_VIEWS = 15
FIRST_FOCAL_WIDTHS = (1.0, 6.0)  # from a wide start alone, the fit of a long lens goes astray
WHAT_TO_FILM = (
    "Show both cameras the board in 15 or more poses around the place of the thumb: tilted by up "
    "to 30° left, right, up and down, nearer and farther, and held still for a moment in each."
)
CHECK_CORNERS = (
    "Check calibration.board.corners: it counts the inner corners, one fewer than the squares."
)


@dataclass(frozen=True)
class Survey:
    """The board in v pictures of one camera, which stands at the origin."""

    camera: Camera
    corners_px: Floats  # (v, n, 2)
    poses: tuple[Pose, ...]


def survey(
    name: str, size_px: tuple[int, int], board: Board, corners_px: Floats, speed_px_s: Floats
) -> Survey:
    """`name` is the file or folder, for messages. Raises unless the views can fix a lens."""
    chosen = corners_px[diverse_views(corners_px, speed_px_s, LENS_VIEWS)]
    if not len(chosen):
        raise PollexError(f"No {board.describe()} was found in {name}. {CHECK_CORNERS}")
    # A board that is given too small is found now and then, as a part of the real one.
    require_views(len(chosen), name, f"{WHAT_TO_FILM} {CHECK_CORNERS}")
    _, matrix, distortions = min(
        (_rough_lens(board, chosen, size_px, focal) for focal in FIRST_FOCAL_WIDTHS),
        key=lambda lens: lens[0],
    )
    camera = Camera(name, size_px, matrix, distortions, np.zeros(3), np.zeros(3))
    poses = tuple(locate(camera, board, corners) for corners in corners_px)
    require_tilt(poses, name)
    return Survey(camera, corners_px, poses)


def _rough_lens(
    board: Board, corners_px: Floats, size_px: tuple[int, int], focal_widths: float
) -> tuple[float, Floats, Floats]:
    """The error, matrix and distortions of a centred lens with k1 alone."""
    seen = np.isfinite(corners_px[..., 0])
    simple = cv2.CALIB_FIX_K2 | cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST
    focal_px, (x, y) = focal_widths * size_px[0], np.divide(size_px, 2)
    error_px, matrix, distortions, _, _ = cv2.calibrateCamera(
        [board.points_mm[mask].astype(np.float32) for mask in seen],
        [corners[mask].astype(np.float32) for corners, mask in zip(corners_px, seen, strict=True)],
        size_px,
        np.array([[focal_px, 0, x], [0, focal_px, y], [0, 0, 1]]),
        np.zeros(5),
        flags=simple | cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_FIX_PRINCIPAL_POINT,
    )
    return error_px, np.asarray(matrix, float), np.asarray(distortions, float).ravel()


def locate(camera: Camera, board: Board, corners_px: Floats) -> Pose:
    """Board to camera. IPPE weighs both tilts that look alike through a long lens."""
    seen = np.isfinite(corners_px[:, 0])
    sighting = board.points_mm[seen], corners_px[seen], camera.matrix, camera.distortions
    _, rotation, translation = cv2.solvePnP(*sighting, flags=cv2.SOLVEPNP_IPPE)
    rotation, translation = cv2.solvePnPRefineLM(*sighting, rotation, translation)
    return Pose(np.asarray(rotation, float).ravel(), np.asarray(translation, float).ravel())


def landmarks_mm(poses: tuple[Pose, ...], board: Board) -> Floats:
    """(v, 2, 3) the board's centre and a point on its normal, whichever way it is numbered."""
    marks_mm = np.array([[0, 0, 0], [0, 0, board.radius_mm]])
    return np.array([pose.apply(marks_mm) for pose in poses])


def diverse_views(corners_px: Floats, speed_px_s: Floats, most: int) -> Ints:
    """Rising indices of views that differ, slow ones first: each is farthest from those before."""
    distance_px = np.full(len(corners_px), 1e4)
    worth = np.isfinite(corners_px[..., 0]).sum(axis=1) / (speed_px_s + STILL_PX_S)
    chosen: list[int] = []
    scores: list[float] = []
    while len(chosen) < most and (distance_px > SAME_VIEW_PX).any():
        score = np.where(distance_px > SAME_VIEW_PX, distance_px * worth, -1)
        best = int(score.argmax())
        if len(chosen) >= 2 * MIN_VIEWS and score[best] < scores[2 * MIN_VIEWS - 1] / 8:
            break  # the pauses are used up, and are enough
        chosen.append(best)
        scores.append(score[best])
        shifts_px = np.linalg.norm(corners_px - corners_px[best], axis=-1)
        distance_px = np.fmin(distance_px, rms(shifts_px, axis=1))
    return np.array(sorted(chosen), np.int64)


def require_views(count: int, where: str, advice: str = WHAT_TO_FILM) -> None:
    if count < MIN_VIEWS:
        raise PollexError(
            f"Too few different poses of the board in {where}: {count}, of the {MIN_VIEWS} needed. "
            + advice
        )


def require_tilt(poses: tuple[Pose, ...], name: str) -> None:
    """Parallel views cannot tell a long lens from a near board."""
    normals = np.array([pose.matrix[:, 2] for pose in poses])
    extreme = normals[np.argmin(normals @ normals.mean(axis=0))]
    tilt_deg = np.degrees(np.arccos(np.clip((normals @ extreme).min(), -1, 1)))
    if not tilt_deg >= MIN_TILT_DEG:
        raise PollexError(
            f"The views of the board in {name} are too similar: its tilt varies by only "
            f"{tilt_deg:.0f}°. {WHAT_TO_FILM}"
        )
