"""From both views to the 3-D track and its moves."""

import logging
from pathlib import Path

from pollex.config.motion import GapSettings, MoveSettings, TrialSettings
from pollex.geometry.result import Calibration
from pollex.motion.kinematics import find_motion
from pollex.motion.track import make_track
from pollex.stages.store import load, save
from pollex.sync.timeline import Timeline
from pollex.work import read_json

log = logging.getLogger(__name__)


def triangulate(
    *,
    timeline_file: Path,
    calibration_file: Path,
    gaps: GapSettings,
    moves: MoveSettings,
    trials: TrialSettings,
    motion_file: Path,
) -> None:
    timeline = load(timeline_file, Timeline)
    xyz_mm, reprojection_px = read_json(calibration_file, Calibration).rig.triangulate(
        timeline.points_px
    )
    views_px = dict(zip(timeline.cameras, timeline.points_px, strict=True))
    track = make_track(
        timeline.time_s,
        views_px,
        xyz_mm,
        reprojection_px,
        max_fill_s=gaps.max_fill_s,
        min_mm=moves.min_mm,
    )
    motion = find_motion(track, timeline.pulse_s, gaps, moves, trials)
    log.info(
        "%d of %d fields measured, %d moves", track.measured.sum(), len(xyz_mm), len(motion.moves)
    )
    save(motion_file, motion)
