"""Calibrate the cameras, or import their calibration."""

import logging
from pathlib import Path

import cv2

from pollex.config.calibration import CalibrationSettings
from pollex.geometry.calibrate import calibrate as calibrate_cameras
from pollex.geometry.formats import write_toml
from pollex.stages.store import save

log = logging.getLogger(__name__)


def calibrate(
    *,
    sources: list[Path],
    cameras: tuple[str, str],
    calibration: CalibrationSettings,
    toml_file: Path,
    calibration_file: Path,
) -> None:
    """`sources` are all files of the calibration; `cameras` the patterns of the videos' names."""
    cv2.setNumThreads(1)
    result = calibrate_cameras(sources, {"cam1": cameras[0], "cam2": cameras[1]}, calibration)
    log.info("%s", result.metrics())
    write_toml(result.rig, toml_file)
    save(calibration_file, result)
