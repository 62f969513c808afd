"""Calibration from two videos of a board that began at different times."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pollex.geometry.board import Board
from pollex.geometry.bundle import Views
from pollex.geometry.film import BoardFilm, follow_board
from pollex.geometry.from_views import calibrate_views
from pollex.geometry.offset import find_offset_s, interpolate
from pollex.geometry.result import Calibration
from pollex.geometry.survey import diverse_views, landmarks_mm
from pollex.video.source import VideoSource

MAX_VIEWS = 40

log = logging.getLogger(__name__)


def calibrate_videos(videos: Sequence[VideoSource], board: Board, source: str) -> Calibration:
    """Uses the slowest moments that differ; the board need never stop."""
    first, second = films = [follow_board(video, board) for video in videos]
    offset_s = find_offset_s(
        [film.time_s for film in films],
        [landmarks_mm(film.survey.poses, board) for film in films],
        source,
    )
    log.info("Camera 2's video of the board began %.3f s before camera 1's", offset_s)
    views = _common_views(first, second, offset_s)
    calibration = calibrate_views(views, (first.survey.camera, second.survey.camera), board, source)
    return replace(calibration, findings=first.findings + second.findings + calibration.findings)


def _common_views(first: BoardFilm, second: BoardFilm, offset_s: float) -> Views:
    """Frames of camera 1, with camera 2's corners interpolated to their instants."""
    other_px_s = interpolate(second.time_s, second.speed_px_s, first.time_s + offset_s)
    common = np.flatnonzero(np.isfinite(other_px_s))
    speed_px_s = np.maximum(first.speed_px_s, other_px_s)[common]
    chosen = common[diverse_views(first.survey.corners_px[common], speed_px_s, MAX_VIEWS)]
    time_s = first.time_s[chosen]
    first_px = first.corners_in(np.searchsorted(first.frame_time_s, time_s))
    second_px, velocity_px_s = second.exact_corners(time_s + offset_s)
    corners_px = np.stack([first_px, second_px])
    seen = np.isfinite(corners_px[..., 0])
    sound = np.array(
        [all(map(first.board.fixes_a_plane, pair)) for pair in seen.swapaxes(0, 1)], bool
    )
    names = np.array([f"{moment_s:.2f} s" for moment_s in time_s[sound]], str)
    return Views(names, first.board.points_mm, corners_px[:, sound], velocity_px_s[sound])
