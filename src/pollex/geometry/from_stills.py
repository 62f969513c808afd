"""Calibration from still pictures of a board. Their numbers are a hint; geometry pairs them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from pollex.arrays import Floats, Ints, Luma
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.board import Board, BoardFinder
from pollex.geometry.bundle import Views
from pollex.geometry.corners import refine_corners
from pollex.geometry.from_views import IF_MISFIT, calibrate_views
from pollex.geometry.pose import Pose, fit_pose
from pollex.geometry.result import Calibration
from pollex.geometry.survey import MIN_VIEWS, Survey, landmarks_mm, survey

PAIR_TOLERANCE = 0.25  # of the board's radius: one camera alone places the board to about 0.05
NAMESAKE_ADVANTAGE = 4.0  # a picture with another number must fit this much better to be taken
ANCHORS = 6  # pictures of camera 1 that are tried against every picture of camera 2


def calibrate_stills(pictures: Sequence[Sequence[Path]], board: Board, source: str) -> Calibration:
    """`pictures` holds the files of each camera, in the order of their numbers."""
    surveys, paths = zip(*(_survey_stills(each, board) for each in pictures), strict=True)
    numbers = [np.array([_number(path) for path in each]) for each in paths]
    namesakes = numbers[0][:, None] == numbers[1]
    first, second = pair_views(surveys[0], surveys[1], namesakes, board)
    if len(first) < min(MIN_VIEWS, namesakes.any(axis=1).sum()):
        raise PollexError(
            f"Among the {source}, only {len(first)} pairs show the same pose. " + IF_MISFIT
        )
    corners_px = np.stack([surveys[0].corners_px[first], surveys[1].corners_px[second]])
    names = np.array([paths[0][index].name for index in first])
    views = Views(names, board.points_mm, corners_px, np.zeros_like(corners_px[1]))
    calibration = calibrate_views(views, (surveys[0].camera, surveys[1].camera), board, source)

    found = {*paths[0], *paths[1]}
    paired = {*(paths[0][index] for index in first), *(paths[1][index] for index in second)}
    renumbered = {paths[1][index] for index in second[~namesakes[first, second]]}
    notes = {
        ("board_not_found", "The board was not found in"): {*pictures[0], *pictures[1]} - found,
        ("stills_unpaired", "The other camera has no picture of the pose in"): found - paired,
        ("stills_renumbered", "Paired by the board's pose, against their numbers"): renumbered,
    }
    findings = [
        Finding(kind, f"{words}: {', '.join(map(_label, sorted(files)))}.")
        for (kind, words), files in notes.items()
        if files
    ]
    return replace(calibration, findings=(*findings, *calibration.findings))


def pair_views(first: Survey, second: Survey, namesakes: np.ndarray, board: Board) -> Ints:
    """(2, m) indices of the pictures that show the same pose.

    One true pair gives the motion from camera to camera, and under it the other pairs coincide.
    """
    marks_mm = [landmarks_mm(each.poses, board) for each in (first, second)]
    tolerance_mm = PAIR_TOLERANCE * board.radius_mm
    turns = [fit_pose(board.points_mm, board.points_mm[order]) for order in board.orders]
    anchors = first.poses[:: -(-len(first.poses) // ANCHORS)]

    def distances_mm(motion: Pose) -> Floats:
        moved, fixed = motion.apply(marks_mm[0]).reshape(-1, 6), marks_mm[1].reshape(-1, 6)
        squares = (moved**2).sum(1)[:, None] + (fixed**2).sum(1) - 2 * moved @ fixed.T
        return np.sqrt(abs(squares) / 2)

    def support(motion: Pose) -> float:
        return float((1 - distances_mm(motion).min(axis=1) / (2 * tolerance_mm)).clip(0).sum())

    guesses = product(anchors, second.poses, turns)
    motion = max((to.after(turn).after(at.inverse()) for at, to, turn in guesses), key=support)
    for slack in (2, 1, 1):
        distance_mm = distances_mm(motion)
        cost = distance_mm / np.where(namesakes, NAMESAKE_ADVANTAGE, 1)
        mutual = (cost == cost.min(axis=0)) & (cost == cost.min(axis=1, keepdims=True))
        pairs = np.array(np.nonzero(mutual & (distance_mm < slack * tolerance_mm)))
        if pairs.shape[1] < 2:
            break
        motion = fit_pose(*(marks_mm[side][pairs[side]].reshape(-1, 3) for side in (0, 1)))
    return pairs


def _survey_stills(paths: Sequence[Path], board: Board) -> tuple[Survey, list[Path]]:
    """And the pictures in which the board was found."""
    finder, found, shape = BoardFinder(board), {}, None
    for path in paths:
        picture = _read_picture(path)
        if picture.shape != (shape := shape or picture.shape):
            raise PollexError(
                f"{_label(path)} is not the size of {_label(paths[0])}. "
                "Give pictures as the camera made them, not cropped, turned or resized."
            )
        rough_px = finder.find(picture, thorough=True)
        if rough_px is not None and (exact := refine_corners(picture, rough_px, board)) is not None:
            found[path] = exact
    corners_px = np.array(list(found.values())).reshape(-1, len(board.points_mm), 2)
    name = f"the pictures {_label(paths[0])} to {paths[-1].name}"
    size_px = picture.shape[1], picture.shape[0]
    return survey(name, size_px, board, corners_px, np.zeros(len(found))), list(found)


def _read_picture(path: Path) -> Luma:
    content = np.fromfile(path, np.uint8)
    flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION
    picture = cv2.imdecode(content, flags) if content.size else None
    if picture is None:
        raise PollexError(f"{_label(path)} cannot be read as a picture. Replace or remove it.")
    return np.asarray(picture, np.uint8)


def _number(path: Path) -> str:
    """What two pictures of one pose have in common: the last number in the name."""
    numbers = re.findall(r"\d+", path.stem)
    return numbers[-1].lstrip("0") if numbers else path.stem.casefold()


def _label(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"
