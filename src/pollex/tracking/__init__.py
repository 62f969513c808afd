"""From one camera's video to the marker's centre and the lamp's level in every field."""

from collections.abc import Sequence
from pathlib import Path

from pollex.config.tracking import TrackingSettings
from pollex.config.video import VideoSettings
from pollex.tracking.scan import Scan, Scene
from pollex.tracking.scanning import scan_video
from pollex.tracking.survey import Target
from pollex.video import open_video

__all__ = ["Scan", "Scene", "track_video"]


def track_video(
    parts: Sequence[Path],
    camera: str = "cam1",
    tracking: TrackingSettings | None = None,
    video: VideoSettings | None = None,
) -> Scan:
    """The marker and the lamp in every field of one recording; NaN for what is not there."""
    tracking, video = tracking or TrackingSettings(), video or VideoSettings()
    target = Target(getattr(tracking, camera), tracking.marker == "dark", f"tracking.{camera}")
    return scan_video(open_video(parts, video), target, order_by_hand=video.field_order != "auto")
