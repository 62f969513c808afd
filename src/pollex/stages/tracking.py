"""Tracking one camera's video, for the workflow and for `pollex track`."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from pollex.config.tracking import TrackingSettings
from pollex.config.video import VideoSettings
from pollex.errors import PollexError
from pollex.stages import store
from pollex.tracking.scan import Scan
from pollex.tracking.scanning import scan_video
from pollex.tracking.survey import Target
from pollex.video import open_video

log = logging.getLogger(__name__)

ROWS_PER_WRITE = 8192


def track(
    *,
    videos: list[Path],
    camera: str,
    video: VideoSettings,
    tracking: TrackingSettings,
    scan_file: Path,
) -> None:
    """Scan the parts of one camera's recording."""
    scan = _scan(videos, camera, video, tracking)
    if np.isnan(scan.candidates_px[:, 0]).all():
        other = "dark" if tracking.marker == "bright" else "bright"
        raise PollexError(
            f"{scan.name}: no marker was found: no {tracking.marker}, round spot moves in it. "
            f"Check that this is the right video. For a {other} marker set tracking.marker: "
            f"{other}; for a faint one, tracking.{camera}.marker_region_px and min_contrast."
        )
    store.save(scan_file, scan)


def track_to_csv(
    video_file: Path, table_file: Path, video: VideoSettings, tracking: TrackingSettings
) -> None:
    """Write one row for each field of any video, with the settings of camera 1."""
    if table_file.exists() and video_file.exists() and table_file.samefile(video_file):
        raise PollexError(f"{table_file} is the video itself. Name another file for the table.")
    if table_file.is_dir() or not table_file.parent.is_dir():
        raise PollexError(f"{table_file} cannot be written. Name a file in a folder that exists.")
    scan = _scan([video_file], "cam1", video, tracking)
    if np.isnan(scan.candidates_px).all() and np.isnan(scan.lamp).all():
        raise PollexError(
            f"{scan.name}: neither a marker nor a lamp was found: no {tracking.marker}, round "
            "spot moves in it, and nothing flashes. Check that this is the right video."
        )
    draft = table_file.with_name(f".{table_file.name}.{os.getpid()}")
    try:
        _write_rows(scan, draft)
        draft.replace(table_file)
    except OSError as error:
        raise PollexError(f"{table_file} cannot be written: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)


def _scan(
    parts: Sequence[Path], camera: str, video: VideoSettings, tracking: TrackingSettings
) -> Scan:
    cv2.setNumThreads(1)  # its pictures here are too small to share out
    target = Target(getattr(tracking, camera), tracking.marker == "dark", f"tracking.{camera}")
    scan = scan_video(open_video(parts, video), target, order_by_hand=video.field_order != "auto")
    for finding in scan.findings:
        when = "" if finding.start_s is None else f" (at {finding.start_s:.2f} s)"
        log.info("%s%s", finding.message, when)
    return scan


def _write_rows(scan: Scan, path: Path) -> None:
    """Numbers only, so pandas, whose import would add a fifth to the run, is not needed."""
    rivals = [f"{axis}{n + 1}_px" for n in range(1, scan.candidates_px.shape[1]) for axis in "xy"]
    centres_px = scan.candidates_px.reshape(len(scan.time_s), -1)
    table = np.c_[scan.time_s, centres_px[:, :2], scan.lamp, centres_px[:, 2:]]
    row = "%.6f" + ",%.3f" * (table.shape[1] - 1) + "\n"
    with path.open("w", encoding="ascii", newline="") as file:
        file.write(",".join(["time_s", "x_px", "y_px", "lamp", *rivals]) + "\n")
        for start in range(0, len(table), ROWS_PER_WRITE):
            rows = table[start : start + ROWS_PER_WRITE]
            file.write((row * len(rows) % tuple(rows.ravel().tolist())).replace("nan", ""))
