"""From both views to the 3-D track and its moves."""

import logging
from pathlib import Path

from pollex.config.motion import GapSettings, MoveSettings
from pollex.geometry.result import Calibration
from pollex.motion.gaps import fill_gaps
from pollex.motion.moves import find_moves
from pollex.stages.store import load, save
from pollex.sync.timeline import Timeline

log = logging.getLogger(__name__)


def triangulate(
    *,
    timeline_file: Path,
    calibration_file: Path,
    gaps: GapSettings,
    moves: MoveSettings,
    motion_file: Path,
) -> None:
    timeline = load(timeline_file, Timeline)
    xyz_mm, reprojection_px = load(calibration_file, Calibration).rig.triangulate(
        timeline.points_px
    )
    track = fill_gaps(timeline.time_s, xyz_mm, reprojection_px, gaps.max_fill_s)
    motion = find_moves(track, moves)
    log.info(
        "%d of %d fields measured, %d moves", track.measured.sum(), len(xyz_mm), len(motion.moves)
    )
    save(motion_file, motion)
