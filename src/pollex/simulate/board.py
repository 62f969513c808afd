"""A chessboard that is shown to both cameras, as stills or as two unsynchronised videos."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from pollex.arrays import Floats
from pollex.simulate import dv
from pollex.simulate.filming import GROUND_LEVEL, Levels, expose, field_times_s
from pollex.simulate.optics import Lens, aim, turn
from pollex.simulate.scenario import Board, Camcorder

BLACK_LEVEL, WHITE_LEVEL = 30.0, 205.0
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


def render_board(board: Board, pose: Floats, lens: Lens, rows: slice = slice(None)) -> Levels:
    """These rows of the picture, free of noise."""
    texture = _texture(board.corners)
    texel_mm = board.square_mm / TEXELS_IN_SQUARE
    axes = lens.rotation @ turn(pose[:3])[:, :2] * texel_mm
    middle = (np.array(texture.shape[::-1]) - 1) / 2
    origin = lens.rotation @ pose[3:] + lens.translation_mm - axes @ middle
    ray_to_texel = np.linalg.inv(np.column_stack([axes, origin]))
    texels = cv2.perspectiveTransform(lens.rays[rows], ray_to_texel)
    picture = cv2.remap(texture, texels, None, cv2.INTER_LINEAR, borderValue=GROUND_LEVEL)
    return np.asarray(picture)


def photograph_board(
    folder: Path, showing: Showing, camera: Camcorder, rng: np.random.Generator
) -> None:
    """One PNG for each pose."""
    folder.mkdir(parents=True, exist_ok=True)
    lens = aim(camera)
    for number, pose in enumerate(showing.poses, start=1):
        picture = expose(render_board(showing.board, pose, lens), camera.noise, rng)
        (folder / f"{number:02}.png").write_bytes(cv2.imencode(".png", picture)[1].tobytes())


def film_board(path: Path, showing: Showing, camera: Camcorder, rng: np.random.Generator) -> None:
    """A video on the camera's own clock, combed wherever the board moves."""
    dv.write_video(path, _board_frames(showing, camera, rng))


def _board_frames(
    showing: Showing, camera: Camcorder, rng: np.random.Generator
) -> Iterator[dv.Frames]:
    lens = aim(camera)
    levels = np.empty((dv.HEIGHT, dv.WIDTH), np.float32)
    count = int((showing.duration_s - camera.clock.start_s) * dv.FRAME_RATE)
    for number in np.arange(count)[:, None]:
        for first_row, time_s in zip((1, 0), field_times_s(camera, number), strict=True):
            rows = slice(first_row, None, 2)
            levels[rows] = render_board(showing.board, showing.pose_at(time_s), lens, rows)
        frames = dv.encode([expose(levels, camera.noise, rng)])
        if camera.timecode:
            dv.stamp(frames, number)
        yield frames


@cache
def _texture(corners: tuple[int, int]) -> Levels:
    """The printed sheet, blurred as the lens would blur it."""
    across, down = corners
    squares = np.where(np.indices((down + 1, across + 1)).sum(axis=0) % 2, WHITE_LEVEL, BLACK_LEVEL)
    sheet = np.kron(squares, np.ones((TEXELS_IN_SQUARE, TEXELS_IN_SQUARE)))
    sheet = np.pad(sheet, TEXELS_IN_SQUARE * 2 // 3, constant_values=WHITE_LEVEL)
    sheet = np.pad(sheet, TEXELS_IN_SQUARE // 4, constant_values=GROUND_LEVEL)
    return np.asarray(cv2.GaussianBlur(sheet.astype(np.float32), (0, 0), 1.5))
