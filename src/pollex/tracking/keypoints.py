"""A body part that DeepLabCut or SLEAP followed, in place of the marker.

Both give one position for each frame of the file, counted from 0. The times and the lamp remain
those of the video's own scan.
"""

import io
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.text import folded, read_text
from pollex.tracking.scan import Scan
from pollex.video.source import BOTH_PARITIES, frame_of

MAX_BYTES = 500_000_000
MIN_LIKELIHOOD = 0.6  # DeepLabCut's own default; SLEAP leaves out what it doubts
MAX_SHARED_FRAMES = 0.01  # tracks of one body overlap in hardly any frame; those of two do
_OF_SPOTS = re.compile("marker|spot|reflection")  # kinds of finding that no longer apply


@dataclass(frozen=True)
class Keypoints:
    """One body part in a table."""

    name: str
    xy_px: Floats  # (frames, 2) up to the last frame that the table has; NaN where not found
    lists_every_frame: bool  # DeepLabCut's does, and SLEAP's only those with a body in them


def read_keypoints(path: Path, keypoint: str | None = None) -> Keypoints:
    """Read one body part from the CSV that DeepLabCut or SLEAP exports.

    Parameters
    ----------
    path
        The table, of one animal or of several.
    keypoint
        The body part, or "individual/body part". By default the only one, or else the thumb's tip.
    """
    text = read_text(path, MAX_BYTES).lstrip()
    from_deeplabcut = folded(text[:10]).strip('"').startswith("scorer")
    try:
        parts = (_deeplabcut if from_deeplabcut else _sleap)(text)
    except (ValueError, KeyError, IndexError) as error:
        raise PollexError(
            f"{path.name} is not a table as DeepLabCut or SLEAP writes it ({str(error).strip()}). "
            "Export the analysed video's keypoints as CSV again."
        ) from None
    name = _choose(list(parts), keypoint, path)
    found = parts[name].dropna()
    found = found[~found.index.duplicated(keep=False)]  # which of two is the thumb is unknown
    if found.empty:
        raise PollexError(f"{path.name} has {name} in no frame. Check tracking.keypoint.")
    count = max(part.index.max() for part in parts.values()) + 1
    if count > MAX_BYTES // 100 or found.index.min() < 0:
        raise PollexError(f"{path.name} has impossible frame numbers. Export it again.")
    return Keypoints(name, found.reindex(range(count)).to_numpy(float), from_deeplabcut)


def with_keypoints(scan: Scan, path: Path, frame_count: int, keypoint: str | None = None) -> Scan:
    """The scan of a video with the table's body part as its only candidate for the marker.

    Parameters
    ----------
    scan
        Of the video that the table was made from.
    path, keypoint
        As for `read_keypoints`.
    frame_count
        The video's `VideoInfo.frame_count`.
    """
    points = read_keypoints(path, keypoint)
    frame, parity = np.divmod(scan.field_index, BOTH_PARITIES + 1)
    interlaced, count = parity[0] != BOTH_PARITIES, len(points.xy_px)
    # A decoder may leave out a last frame that was cut short.
    if (
        interlaced and 2 * frame_count - 2 <= count <= 2 * frame_count
    ):  # deinterlaced, at 50 a second
        is_later = parity != (1 if scan.scene.field_order == "bottom_first" else 0)
        xy_px = _padded(points.xy_px, 2 * frame_count)[2 * frame + is_later]
    elif count <= frame_count and (count >= frame_count - 1 or not points.lists_every_frame):
        xy_px = _padded(points.xy_px, frame_count)[frame]
        if interlaced:
            xy_px = _on_fields(xy_px, scan)
    else:
        raise PollexError(
            f"{path.name} has {count} frames, but {scan.name} has {frame_count}. Analyse this very "
            "video, neither cut nor converted to another frame rate."
        )
    seen_px = xy_px[np.isfinite(xy_px[:, 0])]
    if not len(seen_px) or (np.median(seen_px, axis=0) > scan.size_px).any():
        raise PollexError(
            f"{path.name} does not have {points.name} within the picture of {scan.name}. "
            "Analyse this very video, neither scaled nor cropped."
        )
    of_the_video = [each for each in scan.findings if not _OF_SPOTS.search(each.kind)]
    message = f"The keypoint {points.name} of {path.name} stands in for the marker."
    return replace(
        scan,
        candidates_px=xy_px[:, None],
        looks=np.full((1, 2), np.nan),
        scene=replace(scan.scene, marker_px=np.full(3, np.nan), reflections_px=np.empty((0, 3))),
        findings=(*of_the_video, Finding("keypoints", message)),
    )


def _padded(xy_px: Floats, count: int) -> Floats:
    return np.pad(xy_px, ((0, count - len(xy_px)), (0, 0)), constant_values=np.nan)


def _on_fields(xy_px: Floats, scan: Scan) -> Floats:
    """A frame shows both fields, so its position is the one midway in time between them."""
    _, first, frame = np.unique(frame_of(scan.field_index), return_index=True, return_inverse=True)
    middle_s = np.bincount(frame, scan.time_s) / np.bincount(frame)
    velocity = np.diff(xy_px[first], axis=0) / np.diff(middle_s)[:, None]
    velocity[np.diff(middle_s) > 3 * scan.period_s] = np.nan  # across dropped frames
    velocity[frame[scan.breaks[scan.breaks > 0]] - 1] = np.nan
    sides = np.pad(velocity, ((1, 1), (0, 0)), constant_values=np.nan)
    before, after = sides[:-1], sides[1:]
    central = np.where(
        np.isnan(before), after, np.where(np.isnan(after), before, (before + after) / 2)
    )
    return xy_px + central[frame] * (scan.time_s - middle_s[frame])[:, None]


def _read_csv(text: str, **options: object) -> pd.DataFrame:
    """A spreadsheet may have saved it again, with semicolons and decimal commas."""
    header = text[: text.find("\n")]
    delimiter = max(",;\t", key=header.count)
    text = text if delimiter == "," else text.replace(",", ".")
    return pd.read_csv(io.StringIO(text), sep=delimiter, **options)


def _deeplabcut(text: str) -> dict[str, pd.DataFrame]:
    """x and y by frame, for each body part. The header has three rows, or four with individuals."""
    titles = _read_csv(text, header=None, nrows=4, dtype=str)[0].tolist()
    table = _read_csv(text, header=list(range(titles.index("coords") + 1)), index_col=0)
    table = table.dropna(how="all").reindex(table.index.dropna()).droplevel(0, axis=1).astype(float)
    table.index = table.index.astype(int)
    parts = {}
    for key in table.columns.droplevel(-1).unique():
        part = table.sort_index(axis=1)[key]
        sure = part["likelihood"] >= MIN_LIKELIHOOD
        parts[key if isinstance(key, str) else "/".join(key)] = part[["x", "y"]].where(sure, axis=0)
    return parts


def _sleap(text: str) -> dict[str, pd.DataFrame]:
    """x and y by frame, for each node. There is a row for each body in each frame."""
    table = _read_csv(text, dtype={"track": str}).dropna(subset="frame_idx")
    table.index = table["frame_idx"].astype(int)
    bodies = {"": table}  # a track that is lost and found again gets a new name
    if table.index.duplicated().mean() > MAX_SHARED_FRAMES and table["track"].notna().all():
        bodies = {f"{track}/": rows for track, rows in table.groupby("track")}
    nodes = [column.removesuffix(".x") for column in table if column.endswith(".x")]
    if not nodes:
        raise ValueError("it has no column such as thumb.x")
    return {
        body + node: rows[[f"{node}.x", f"{node}.y"]].astype(float)
        for body, rows in bodies.items()
        for node in nodes
    }


def _choose(names: list[str], keypoint: str | None, path: Path) -> str:
    if keypoint:
        rules = [[n for n in names if folded(keypoint) in (folded(n), folded(n).split("/")[-1])]]
    else:
        thumbs = [name for name in names if "thumb" in folded(name)]
        rules = [names, thumbs, [name for name in thumbs if "tip" in folded(name)]]
    for chosen in rules:
        if len(chosen) == 1:
            return chosen[0]
    raise PollexError(
        f"{path.name} has the keypoints {', '.join(names[:30])}. "
        "Name the one on the thumb under tracking.keypoint."
    )
