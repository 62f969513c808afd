"""Calibrate the two cameras, or import their calibration."""

import logging
from dataclasses import replace
from pathlib import Path

import cv2

from pollex.config.calibration import CalibrationSettings
from pollex.dataset.calibration import CalibrationSource, CameraChoice, identify_calibration
from pollex.geometry.board import Board
from pollex.geometry.checks import require_plausible
from pollex.geometry.from_stills import calibrate_stills
from pollex.geometry.from_videos import calibrate_videos
from pollex.geometry.result import Calibration
from pollex.geometry.toml_file import read_toml, write_toml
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
    source = identify_calibration(sources, cameras, calibration)
    result = make_calibration(source, cameras, calibration)
    log.info("%s", result.metrics())
    write_toml(result.rig, toml_file)
    save(calibration_file, result)


def make_calibration(
    source: CalibrationSource, cameras: tuple[str, str], settings: CalibrationSettings
) -> Calibration:
    """Fit or import the rig, and refuse one that is not plausible. Writes nothing."""
    cv2.setNumThreads(1)
    result = _calibration(source, CameraChoice(cameras, settings.cameras), settings)
    require_plausible(result.rig, result.source)
    return replace(result, rig=replace(result.rig, tolerance_px=settings.max_epipolar_px))


def _calibration(
    source: CalibrationSource, choice: CameraChoice, settings: CalibrationSettings
) -> Calibration:
    """The rarer kinds import what they need here: pandas alone would double a job's time."""
    words, path = source.describe(), source.files[0][0]
    match source.kind:
        case "toml":
            return Calibration(read_toml(path, source.mm_per_unit, choice), words)
        case "stills":
            return calibrate_stills(source.files, Board.from_settings(settings.board), words)
        case "videos":
            from pollex.video import open_video

            videos = [open_video(parts) for parts in source.files]
            return calibrate_videos(videos, Board.from_settings(settings.board), words)
        case "object":
            from pollex.geometry.from_object import calibrate_object

            return calibrate_object(path, settings.picture_px, words)
        case "opencv":
            from pollex.geometry.opencv_file import read_opencv

            rig = read_opencv(source.files[0], source.mm_per_unit, settings.picture_px, choice)
            return Calibration(rig, words)
        case "dlt":
            from pollex.geometry.dlt import read_dlt

            return Calibration(read_dlt(path, source.mm_per_unit, choice, settings), words)
