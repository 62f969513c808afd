"""A chessboard that is shown to both cameras, as stills or as two unsynchronised videos."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.simulate import dv
from pollex.simulate.filming import Levels, expose, field_times_s, with_noise
from pollex.simulate.optics import Lens, aim, turn
from pollex.simulate.scenario import Board, Camcorder

BLACK_LEVEL, GROUND_LEVEL, WHITE_LEVEL = 30.0, 50.0, 205.0
TEXELS_IN_SQUARE = 48
TILT_DEG = np.array([26.0, 16.0, 20.0])  # the most that the board turns about x, y and z
REACH_MM = np.array([30.0, 22.0, 35.0])
POSES = 14
HOLD_S, TRANSIT_S = 0.5, 0.6


@dataclass(frozen=True)
class Showing:
    """A board that is held in one pose after another."""

    board: Board
    poses: Floats  # (k, 6) rotation vector in degrees, then the board's middle in mm

    @property
    def duration_s(self) -> float:
        return len(self.poses) * (HOLD_S + TRANSIT_S)

    def pose_at(self, time_s: float) -> Floats:
        index, since_s = divmod(max(time_s, 0.0), HOLD_S + TRANSIT_S)
        here, there = self.poses.take([int(index), int(index) + 1], axis=0, mode="clip")
        phase = max(since_s - HOLD_S, 0) / TRANSIT_S
        return here + (there - here) * (1 - np.cos(np.pi * phase)) / 2


def draw_showing(board: Board, rng: np.random.Generator, poses: int = POSES) -> Showing:
    """Poses that cover each range evenly, in an order of its own for each."""
    spread = rng.permuted(np.tile(np.linspace(-1, 1, poses), (6, 1)), axis=1).T
    facing_cameras_deg = np.array([-16.0, 0, 0])
    return Showing(
        board, np.hstack([facing_cameras_deg + TILT_DEG * spread[:, :3], REACH_MM * spread[:, 3:]])
    )


def corners_mm(board: Board, pose: Floats) -> Floats:
    """(across × down, 3) the inner corners in the lab, row by row."""
    grid = np.indices(board.corners).T.reshape(-1, 2) - (np.array(board.corners) - 1) / 2
    return board.square_mm * grid @ turn(pose[:3])[:, :2].T + pose[3:]


def render_board(
    board: Board, pose: Floats, lens: Lens, rows: slice = slice(None), room: Levels | None = None
) -> Levels:
    """These rows of the picture, free of noise, before a picture of the room or a plain ground."""
    texture = _texture(board.corners)
    texel_mm = board.square_mm / TEXELS_IN_SQUARE
    axes = lens.rotation @ turn(pose[:3])[:, :2] * texel_mm
    middle = (np.array(texture.shape[::-1]) - 1) / 2
    origin = lens.rotation @ pose[3:] + lens.translation_mm - axes @ middle
    ray_to_texel = np.linalg.inv(np.column_stack([axes, origin]))
    texels = cv2.perspectiveTransform(lens.rays[rows], ray_to_texel)
    picture = np.full(texels.shape[:2], GROUND_LEVEL, np.float32)
    if room is not None:
        picture[:] = room[rows]
    cv2.remap(texture, texels, None, cv2.INTER_LINEAR, picture, cv2.BORDER_TRANSPARENT)
    return picture


def photograph_board(
    folder: Path,
    showing: Showing,
    camera: Camcorder,
    rng: np.random.Generator,
    room: Levels | None = None,
) -> None:
    """One PNG for each pose."""
    folder.mkdir(parents=True, exist_ok=True)
    lens = aim(camera)
    for number, pose in enumerate(showing.poses, start=1):
        picture = expose(render_board(showing.board, pose, lens, room=room), camera.noise, rng)
        (folder / f"{number:02}.png").write_bytes(cv2.imencode(".png", picture)[1].tobytes())


def film_board(
    path: Path,
    showing: Showing,
    camera: Camcorder,
    rng: np.random.Generator,
    room: Levels | None = None,
) -> None:
    """A video on the camera's own clock, combed wherever the board moves."""
    numbers = np.arange(int((showing.duration_s - camera.clock.start_s) * dv.FRAME_RATE))
    pictures = with_noise(_board_frames(showing, camera, numbers, room), camera.noise, rng)
    dv.write_pictures(path, pictures, numbers if camera.timecode else None)


def _board_frames(
    showing: Showing, camera: Camcorder, numbers: Ints, room: Levels | None
) -> Iterator[tuple[Levels, Bools]]:
    lens = aim(camera)
    levels, last_poses = np.zeros((dv.HEIGHT, dv.WIDTH), np.float32), np.full((2, 6), np.nan)
    for times_s in field_times_s(camera, numbers).reshape(-1, 2):
        before, poses = levels.copy(), np.array([showing.pose_at(time_s) for time_s in times_s])
        if not np.array_equal(poses, last_poses):
            for rows, pose in zip((np.s_[1::2], np.s_[::2]), poses, strict=True):
                levels[rows] = render_board(showing.board, pose, lens, rows, room)
        last_poses = poses
        yield levels, dv.as_tiles(levels != before).max(axis=(2, 3))


@cache
def _texture(corners: tuple[int, int]) -> Levels:
    """The printed sheet, blurred as the lens would blur it."""
    across, down = corners
    squares = np.where(np.indices((down + 1, across + 1)).sum(axis=0) % 2, WHITE_LEVEL, BLACK_LEVEL)
    sheet = np.kron(squares, np.ones((TEXELS_IN_SQUARE, TEXELS_IN_SQUARE)))
    sheet = np.pad(sheet, TEXELS_IN_SQUARE * 2 // 3, constant_values=WHITE_LEVEL)
    sheet = np.pad(sheet, TEXELS_IN_SQUARE // 4, constant_values=GROUND_LEVEL)
    return np.asarray(cv2.GaussianBlur(sheet.astype(np.float32), (0, 0), 1.5))
