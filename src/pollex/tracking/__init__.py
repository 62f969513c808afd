"""From one camera's video to the marker's centre and the lamp's level in every field."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from pollex.errors import PollexError
from pollex.tracking.pixels import Hints
from pollex.tracking.scan import Scan, Scene, read_scan, write_csv, write_scan
from pollex.tracking.scanning import scan_video
from pollex.tracking.survey import Target
from pollex.video import open_video

if TYPE_CHECKING:
    from pollex.config.tracking import TrackingSettings
    from pollex.config.video import VideoSettings

__all__ = [
    "Scan",
    "Scene",
    "read_scan",
    "require_marker",
    "track_to_csv",
    "track_video",
    "write_scan",
]


def track_video(
    parts: Sequence[Path],
    camera: str = "cam1",
    tracking: "TrackingSettings | None" = None,
    video: "VideoSettings | None" = None,
    threads: int = 1,
    keypoints: Path | None = None,
) -> Scan:
    """The marker and the lamp in every field of one recording; NaN for what is not there.

    Parameters
    ----------
    parts
        The recording's files, in order.
    camera
        Whose part of `tracking` applies.
    tracking, video
        The settings of those names; by default, none.
    threads
        How many may decode a codec other than DV.
    keypoints
        DeepLabCut's or SLEAP's CSV of this video, to take in place of a marker.
    """
    cv2.setNumThreads(1)  # its pictures here are too small to share out
    hints = Hints(**dict(tracking.view(camera))) if tracking else Hints()
    target = Target(hints, tracking is not None and tracking.marker == "dark", f"tracking.{camera}")
    source = open_video(parts, video, threads)
    scan = scan_video(
        source, target, order_by_hand=video is not None and video.field_order != "auto"
    )
    if not keypoints:
        return scan
    from pollex.tracking.keypoints import with_keypoints  # pandas is slow to import

    keypoint = tracking.keypoint if tracking else None
    return with_keypoints(scan, Path(keypoints), source.info.frame_count, keypoint)


def require_marker(scan: Scan, camera: str, tracking: "TrackingSettings") -> None:
    """Raise a `PollexError` that says what to set, if that camera's scan has no marker."""
    if np.isnan(scan.candidates_px[:, 0]).all():
        other = "dark" if tracking.marker == "bright" else "bright"
        raise PollexError(
            f"{scan.name}: no marker was found: no {tracking.marker}, compact spot moves in it. "
            f"Check that this is the right video. For a {other} marker set tracking.marker: "
            f"{other}; point at a faint one with tracking.{camera}.marker_at."
        )


def track_to_csv(
    video_file: Path,
    table_file: Path,
    video: "VideoSettings | None" = None,
    tracking: "TrackingSettings | None" = None,
) -> None:
    """Write one row for each field of any video to `table_file`, with camera 1's settings."""
    if table_file.exists() and video_file.exists() and table_file.samefile(video_file):
        raise PollexError(f"{table_file} is the video itself. Name another file for the table.")
    if table_file.is_dir() or not table_file.parent.is_dir():
        raise PollexError(f"{table_file} cannot be written. Name a file in a folder that exists.")
    scan = track_video([video_file], "cam1", tracking, video, cv2.getNumberOfCPUs())
    if np.isnan(scan.candidates_px).all() and np.isnan(scan.lamp).all():
        raise PollexError(
            f"{scan.name}: neither a marker nor a lamp was found: no compact "
            "spot moves in it, and nothing flashes. Check that this is the right video."
        )
    draft = table_file.with_name(f".{table_file.name}.{os.getpid()}")
    try:
        write_csv(draft, scan)
        draft.replace(table_file)
    except OSError as error:
        raise PollexError(f"{table_file} cannot be written: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)
