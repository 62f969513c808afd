"""A subject's runs as every export of a path sees them, in the frame that the user chose.

Each frame is right-handed, in mm, and a rigid motion away from the calibration's.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pollex.arrays import Floats, Names
from pollex.errors import PollexError
from pollex.geometry.calibration import Calibration
from pollex.geometry.camera import Pose
from pollex.motion.results import Track, Trials, read_motion, read_positions
from pollex.sync.timeline import Timeline
from pollex.work import read_json

MARKER = "thumb"
SIMULATED = "Simulated data: nobody took part."
MIN_HEIGHT_MM = 3.0  # three positions closer to one line leave the plane to their scatter
FRAMES = {
    "calibration": "The frame of calibration.toml, as in positions.csv.",
    "board": "The calibration board in the first view that the cameras shared: origin at its "
    "centre, x across it, y down it, z away from the cameras.",
    "positions": "The first three rest positions by alphabet: origin at their mean, x from the "
    "first to the third, y towards the second, z normal to their plane.",
}


@dataclass(frozen=True)
class ExportRun:
    """The results of one run."""

    name: str  # such as run-1 or ses-1/run-1
    track: Track
    position: Names  # (n,) of each field
    trials: pd.DataFrame  # trials.csv
    moves: pd.DataFrame  # every move, with or without a trial
    timeline: Timeline
    calibration: Calibration | None  # one object for the runs that share it
    simulated: bool
    frame: str = "calibration"  # of the track: a key of FRAMES

    @property
    def rate_hz(self) -> float:
        """Fields in a second of the first camera's clock."""
        time_s = self.track.time_s
        return float((len(time_s) - 1) / (time_s[-1] - time_s[0]))


def read_runs(files: Any, timelines: Mapping[str, Timeline], simulated: bool) -> list[ExportRun]:
    """`files` has the attributes motion, positions, trials and calibration, each a path by run."""
    calibrations = {path: read_json(path, Calibration) for path in files.calibration.values()}
    runs = []
    for name, timeline in timelines.items():
        track, positions = (
            read_motion(files.motion[name]).track,
            read_positions(files.positions[name]),
        )
        trials = read_json(files.trials[name], Trials)
        calibration = calibrations.get(files.calibration.get(name))
        results = track, positions.position, trials.table, trials.moves, timeline, calibration
        runs.append(ExportRun(name, *results, simulated))
    return runs


def describe_trial(trial: pd.Series) -> str:
    """Such as "trial 3, ok, corrected (onset), A-B". The user's own text comes last."""
    words = [f"trial {trial['trial']}", trial["status"]]
    if pd.notna(trial["corrected"]):
        words.append(f"corrected ({trial['corrected']})")
    if pd.notna(trial["move"]):
        words.append(trial["move"])
    return ", ".join(words)


def in_frame(runs: Sequence[ExportRun], frame: str) -> list[ExportRun]:
    """The runs with their tracks in one of FRAMES. A run with no millimetres stays as it is.

    Runs that share a calibration move as one, so a hand that drifted between them still has.
    """
    names = {str(name) for run in runs for name in np.unique(run.position) if name}
    moved = []
    for run in runs:
        if frame != "calibration" and run.calibration and run.track.scaled:
            group = [other for other in runs if other.calibration is run.calibration]
            xyz_mm = np.concatenate([other.track.xyz_mm for other in group])
            position = np.concatenate([other.position for other in group])
            pose = (
                board_frame(run.calibration)
                if frame == "board"
                else positions_frame(xyz_mm, position, names)
            )
            track = replace(run.track, xyz_mm=pose.apply(run.track.xyz_mm))
            run = replace(run, track=track, frame=frame)
        moved.append(run)
    return moved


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
