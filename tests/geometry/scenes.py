"""Simulated cameras and boards for the tests of the stereo package."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import pandas as pd

from pollex.config.calibration import CalibrationSettings
from pollex.geometry.calibrate import calibrate
from pollex.geometry.camera import Camera, Pose, misfit_mm
from pollex.geometry.triangulate import Rig
from pollex.simulate.board import render_board
from pollex.simulate.optics import Lens, aim
from pollex.simulate.scenario import CAMERA_1, CAMERA_2
from pollex.video.source import Timing, VideoInfo

SIZE_PX = (720, 576)
LENSES = (aim(CAMERA_1), aim(CAMERA_2))
THREE = (*LENSES, aim(replace(CAMERA_2, azimuth_deg=0, elevation_deg=35)))
THUMB_MM = np.random.default_rng(0).uniform(-20, 20, (200, 3))
GRAIN = np.random.default_rng(1).normal(0, 2.5, (576 + 64, 720 + 64)).astype(np.float32)


def rig_of(lenses=LENSES):
    poses = [Pose.from_matrix(lens.rotation, lens.translation_mm) for lens in lenses]
    return Rig(
        tuple(
            Camera(f"cam{n}", SIZE_PX, lens.matrix, lens.distortions, p.rotation, p.translation_mm)
            for n, (lens, p) in enumerate(zip(lenses, poses, strict=True), 1)
        )
    )


def seen_px(xyz_mm, lenses=LENSES):
    return np.stack([lens.project(xyz_mm) for lens in lenses])


def error_mm(rig, lenses=LENSES):
    """RMS error over the thumb's room, after a rigid fit with no freedom of scale."""
    found_mm = rig.triangulate(seen_px(THUMB_MM, lenses))[0]
    return np.sqrt(np.mean(misfit_mm(found_mm, THUMB_MM) ** 2))


def noisy(levels, seed):
    top, left = np.random.default_rng(seed).integers(64, size=2)
    return cv2.add(levels, GRAIN[top : top + 576, left : left + 720], dtype=cv2.CV_8U)


def calibrated(files, patterns=("cam1", "cam2"), **settings):
    cameras = {f"cam{n}": pattern for n, pattern in enumerate(patterns, 1)}
    return calibrate(files, cameras, CalibrationSettings(**settings))


def table_of(points_px):
    """(c, n, 2) image points as the table that the cameras' synchronisation gives."""
    columns = [f"cam{n + 1}_{axis}_px" for n in range(len(points_px)) for axis in "xy"]
    table = pd.DataFrame(np.hstack(list(points_px)), columns=columns)
    return table.assign(time_s=np.arange(len(table)) * 0.02)


@dataclass
class BoardVideo:
    """An interlaced video that is drawn only where it is read."""

    board: object
    pose_at: object  # true time to the board's pose
    lens: Lens
    start_s: float
    length_s: float
    rate: float = 1.0  # true seconds in one of the camera's
    breaks: dict = field(default_factory=dict)  # frame: seconds for which recording paused

    @property
    def info(self):
        return VideoInfo("board.dv", SIZE_PX, 0.04, "bottom_first", int(self.length_s * 25))

    def timing(self):
        count = self.info.frame_count
        breaks = np.array(list(self.breaks), int)
        return Timing(np.arange(count) / 25, np.ones(count, bool), breaks, True, (), 0.04)

    def pictures(self, frames):
        levels = np.empty(SIZE_PX[::-1], np.float32)
        for frame in frames:
            paused_s = sum(length for at, length in self.breaks.items() if frame >= at)
            for first_row, delay_s in ((1, 0.0), (0, 0.02)):
                pose = self.pose_at(self.start_s + paused_s + (frame / 25 + delay_s) * self.rate)
                rows = slice(first_row, None, 2)
                levels[rows] = render_board(self.board, pose, self.lens, rows)
            yield frame, noisy(levels, frame)
