"""2-D tracks that DeepLabCut or SLEAP saved as CSV beside a video."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pollex.dataset import naming
from pollex.errors import PollexError
from pollex.text import folded

_HEADER = re.compile(rb"\W*(scorer|track\W+frame_idx)\W", re.IGNORECASE)


def keypoint_files(paths: Sequence[Path], videos: Mapping[str, list[Path]]) -> dict[str, Path]:
    """By camera, the table of keypoints whose name holds that of the camera's video.

    Parameters
    ----------
    paths
        The files in a run's folder.
    videos
        Each camera's parts.
    """
    found: dict[str, Path] = {}
    for path in filter(_holds_keypoints, naming.with_suffix(paths, [".csv"])):
        cameras = [
            camera
            for camera, parts in videos.items()
            for name in (camera, parts[0].stem)
            if re.search(rf"{re.escape(folded(name))}(?!\d)", folded(path.stem))
        ]
        if len(set(cameras)) != 1:
            raise PollexError(
                f"{path.name} holds keypoints, but its name does not tell of which video. "
                "Name it as the video is named, as in cam1.csv, or move it away."
            )
        if len(videos[camera := cameras[0]]) > 1:
            raise PollexError(
                f"{path.name} holds keypoints, but {camera}'s video is in parts. "
                "Join them into one file, and analyse that."
            )
        if camera in found:
            raise PollexError(
                f"{found[camera].name} and {path.name} both hold {camera}'s keypoints. Keep one."
            )
        found[camera] = path
    return found


def _holds_keypoints(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(_HEADER.match(file.read(100).replace(b"\0", b"")))  # in UTF-16 too
    except OSError:
        return False
