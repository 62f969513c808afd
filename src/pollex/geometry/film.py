"""The board's path through one camera's video: rough throughout, and exact where asked."""

from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from pollex.arrays import Floats, Ints
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.board import Board, BoardFinder
from pollex.geometry.corners import refine_corners
from pollex.geometry.fitting import rms
from pollex.geometry.offset import interpolate
from pollex.geometry.survey import Survey, survey
from pollex.video.source import VideoSource

SAMPLE_PERIOD_S = 0.11
MAX_LENGTH_S = 900.0
UNKNOWN_SPEED_PX_S = 1e4  # for a sighting with no neighbour


@dataclass(frozen=True)
class BoardFilm:
    """Times are the video's own. A frame is taken whole, so field order does not matter."""

    video: VideoSource
    board: Board
    frames: Ints  # every usable frame
    frame_time_s: Floats
    time_s: Floats  # (v,) of the sightings
    speed_px_s: Floats  # (v,)
    survey: Survey
    findings: tuple[Finding, ...]

    def exact_corners(self, at_s: Floats) -> tuple[Floats, Floats]:
        """(m, n, 2) corners and their velocity, from a parabola through the nearest frames."""
        nearest = np.rint(np.interp(at_s, self.frame_time_s, np.arange(len(self.frames))))
        around = nearest.astype(int).clip(1, len(self.frames) - 2)[:, None] + (-1, 0, 1)
        corners_px = self.corners_in(around.ravel()).reshape(*around.shape, -1)
        powers = (self.frame_time_s[around] - at_s[:, None])[..., None] ** np.arange(3)
        parabola = (np.linalg.inv(powers) @ corners_px).reshape(*around.shape, -1, 2)
        return parabola[:, 0], np.nan_to_num(parabola[:, 1])

    def corners_in(self, which: Ints) -> Floats:
        """(m, n, 2) exact corners in `frames[which]`; NaN where they cannot be measured."""
        wanted, back = np.unique(which, return_inverse=True)
        rough_px = interpolate(self.time_s, self.survey.corners_px, self.frame_time_s[wanted])
        corners_px = np.full_like(rough_px, np.nan)
        for frame, picture in self.video.pictures(self.frames[wanted]):
            row = np.searchsorted(self.frames[wanted], frame)
            if (exact_px := refine_corners(picture, rough_px[row], self.board)) is not None:
                corners_px[row] = exact_px
        return corners_px[back]


def follow_board(video: VideoSource, board: Board) -> BoardFilm:
    """Look for the board about ten times a second."""
    info = video.info
    if info.frame_count * info.frame_period_s > MAX_LENGTH_S:
        raise PollexError(
            f"{info.name} is longer than {MAX_LENGTH_S / 60:.0f} minutes, the limit for a video "
            "of the board. Half a minute is enough."
        )
    frames, frame_time_s, findings = _unbroken_frames(video)
    sampled = frames[:: max(1, round(SAMPLE_PERIOD_S / info.frame_period_s))]
    finder, found = BoardFinder(board), []
    corners: list[Floats] = []
    for frame, picture in tqdm(video.pictures(sampled), info.name, len(sampled), disable=None):
        if (rough_px := finder.find(picture)) is not None:
            found.append(frame)
            corners.append(rough_px[board.nearest_order(rough_px, (corners or [rough_px])[-1])])
    time_s = frame_time_s[np.searchsorted(frames, found)]
    corners_px = np.array(corners).reshape(-1, len(board.points_mm), 2)
    speed_px_s = _speed_px_s(time_s, corners_px, 1.5 * max(SAMPLE_PERIOD_S, info.frame_period_s))
    sightings = survey(info.name, info.size_px, board, corners_px, speed_px_s)
    return BoardFilm(video, board, frames, frame_time_s, time_s, speed_px_s, sightings, findings)


def _unbroken_frames(video: VideoSource) -> tuple[Ints, Floats, tuple[Finding, ...]]:
    """The usable frames of the longest stretch recorded without a pause, and their times."""
    timing, name = video.timing(), video.info.name
    stretch = max(np.split(np.arange(len(timing.time_s)), timing.breaks), key=len)
    frames = stretch[timing.usable[stretch]]
    notes = [(finding.kind, finding.message) for finding in timing.findings]
    if len(timing.breaks):
        notes.append(("board_video_paused", "Only the longest stretch without a pause is used."))
    findings = (Finding(kind, f"Calibration video {name}: {message}") for kind, message in notes)
    return frames, timing.time_s[frames], tuple(findings)


def _speed_px_s(time_s: Floats, corners_px: Floats, max_gap_s: float) -> Floats:
    """(v,) RMS speed of the corners on the faster side of each sighting."""
    gaps_s = np.diff(time_s)
    speeds = rms(np.linalg.norm(np.diff(corners_px, axis=0), axis=-1), axis=1) / gaps_s
    speeds = np.r_[np.nan, np.where(gaps_s <= max_gap_s, speeds, np.nan), np.nan]
    return np.nan_to_num(np.maximum(speeds[:-1], speeds[1:]), nan=UNKNOWN_SPEED_PX_S)[: len(time_s)]
