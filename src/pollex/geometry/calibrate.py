"""From a calibration's files to the cameras: fitted to a board or an object, or imported."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from pollex.arrays import Luma
from pollex.config.calibration import CalibrationSettings
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry import formats
from pollex.geometry.background import spread_over
from pollex.geometry.board import Board, count_corners
from pollex.geometry.bundle import PINHOLE, Bundle, Views, add_lens_terms, adjust_robustly
from pollex.geometry.calibration import (
    BASELINE_MM,
    CHECK_UNIT,
    DISTANCE_MM,
    Calibration,
    cross_validate,
)
from pollex.geometry.camera import Pose
from pollex.geometry.pairing import IF_MISFIT, Paired, pair_films, pair_stills
from pollex.geometry.sightings import (
    CHECK_CORNERS,
    MIN_VIEWS,
    WHAT_TO_FILM,
    Film,
    Stills,
    diverse_views,
    locate,
    read_picture,
    require_tilt,
    require_views,
    sight_film,
    sight_stills,
)
from pollex.geometry.sources import (
    MAX_STILLS,
    CalibrationSource,
    CameraChoice,
    identify_calibration,
)
from pollex.geometry.triangulate import Rig
from pollex.video.source import VideoSource

MAX_REJECTED_SHARE = 1 / 3


def calibrate(
    files: Iterable[str | PathLike[str]],
    cameras: Mapping[str, str] | None = None,
    settings: CalibrationSettings | None = None,
) -> Calibration:
    """Fit the cameras to a board or an object, or import their calibration. Writes nothing.

    Parameters
    ----------
    files
        The videos or stills of a board, an object's points, or another program's calibration.
        Files that are none of these are passed over.
    cameras
        The pattern of each camera's file names; by default `{"cam1": "cam1", "cam2": "cam2"}`.
    settings
        The board's size, or the unit and cameras of an imported file.

    Raises
    ------
    PollexError
        If the files give no calibration, or one that is not good enough or not plausible.
    """
    cameras = cameras or {"cam1": "cam1", "cam2": "cam2"}
    settings = settings or CalibrationSettings()
    source = identify_calibration([Path(file) for file in files], cameras, settings)
    result = _from_source(source, cameras, settings)
    for _, pair in result.rig.pairs():
        if not BASELINE_MM[0] <= pair.baseline_mm <= BASELINE_MM[1]:
            raise PollexError(
                f"By the {result.source}, {' and '.join(pair.names)} are {pair.baseline_mm:.4g} mm "
                f"apart, which is not plausible. {CHECK_UNIT}"
            )
    return replace(result, rig=replace(result.rig, tolerance_px=settings.max_epipolar_px))


def _from_source(
    source: CalibrationSource, cameras: Mapping[str, str], settings: CalibrationSettings
) -> Calibration:
    """The rarer kinds import what they need here: pandas alone would double a job's time."""
    words, choice = source.describe(), CameraChoice(cameras, settings.cameras)
    texts, unit_mm, size_px = source.files.get("", ()), source.mm_per_unit, settings.picture_px
    match source.kind:
        case "toml":
            return Calibration(formats.read_toml(texts[0], unit_mm, choice), words)
        case "opencv":
            return Calibration(formats.read_opencv(texts, unit_mm, size_px, choice), words)
        case "dlt":
            return Calibration(formats.read_dlt(texts[0], unit_mm, choice, settings), words)
        case "object":
            from pollex.geometry.known_points import calibrate_object

            return calibrate_object(texts[0], cameras, size_px, words)
        case "stills":
            board, first = Board.from_settings(settings.board), next(iter(source.files.values()))
            with _size_checked(
                board, map(read_picture, [first[n] for n in spread_over(len(first))])
            ):
                stills = [
                    sight_stills(name, map(read_picture, paths), board)
                    for name, paths in source.files.items()
                ]
                return _from_board(stills, pair_stills(stills, board, words), board, words)
        case "videos":
            from pollex.video import open_video

            board = Board.from_settings(settings.board)
            videos = {name: open_video(parts) for name, parts in source.files.items()}
            video = next(iter(videos.values()))
            with _size_checked(
                board, video.pictures(np.array(spread_over(video.info.frame_count)))
            ):
                return calibrate_videos(videos, board, words)


@contextmanager
def _size_checked(board: Board, pictures: Iterable[tuple[object, Luma]]) -> Iterator[None]:
    """If calibrating fails, and these pictures show a chessboard of another size, say that.

    A board that is given too small is found all the same, as any part of the real one.
    """
    try:
        yield
    except PollexError:
        counts = () if board.dictionary else (count_corners(picture) for _, picture in pictures)
        sizes = Counter(filter(None, counts))
        for (across, down), votes in sizes.most_common(1):
            if votes > 1 and sorted(board.corners) not in map(sorted, sizes):
                raise PollexError(
                    f"The chessboard has {across} × {down} inner corners, not "
                    f"{board.corners[0]} × {board.corners[1]}. {CHECK_CORNERS}"
                ) from None
        raise


def calibrate_videos(videos: Mapping[str, VideoSource], board: Board, source: str) -> Calibration:
    """From each camera's video of a moving board, or of another pose in each frame."""
    films = []
    for name, video in videos.items():
        if (film := sight_film(name, video, board)) is None:
            return _from_frames(videos, board, source)
        films.append(film)
    return _from_board(films, pair_films(films, board, source), board, source)


def _from_frames(videos: Mapping[str, VideoSource], board: Board, source: str) -> Calibration:
    step = -(-max(video.info.frame_count for video in videos.values()) // MAX_STILLS)
    stills = []
    for name, video in videos.items():
        frames = video.pictures(np.arange(0, video.info.frame_count, step))
        labelled = ((f"{video.info.name}/frame {frame}", picture) for frame, picture in frames)
        stills.append(sight_stills(name, labelled, board))
    return _from_board(stills, pair_stills(stills, board, source), board, source)


def _from_board(
    recordings: list[Stills] | list[Film], paired: Paired, board: Board, source: str
) -> Calibration:
    views, rig, findings = paired
    _require_distinct(views, rig, source)
    views, poses = _numbered_alike(views, rig, board)
    bundle = adjust_robustly(Bundle.start(views, rig, poses, (*PINHOLE, "k1", "k2")))
    used = bundle.views.seen.sum(axis=(0, 2)) > 0
    if np.mean(~used) > MAX_REJECTED_SHARE:
        raise PollexError(
            f"{np.sum(~used)} of {len(used)} views in the {source} disagree with the others. "
            + IF_MISFIT
        )
    _require_distinct(bundle.views, rig, source)
    bundle = add_lens_terms(bundle)
    poses = [pose for pose, kept in zip(bundle.poses, used, strict=True) if kept]
    require_tilt(poses, f"the {source}")
    _require_plausible(bundle.rig, poses, source)
    quality = cross_validate(bundle, views)
    quality.require(source, if_misfit=IF_MISFIT, if_uncertain=WHAT_TO_FILM)
    if rejected := ", ".join(views.names[~used]):
        message = f"Views of the board that fit far worse than the rest are left out: {rejected}."
        findings += (Finding("board_views_rejected", message),)
    backgrounds = {own.sightings.camera.name: own.sightings.background for own in recordings}
    return Calibration(bundle.rig, source, quality, poses[0], findings, backgrounds)


def _require_distinct(views: Views, rig: Rig, source: str) -> None:
    for name, corners_px, seen in zip(rig.names, views.corners_px, views.seen, strict=True):
        own_px = corners_px[seen.any(axis=1)]
        distinct = diverse_views(own_px, np.zeros(len(own_px)), MIN_VIEWS)
        require_views(len(distinct), f"the {source} that {name} shares with another camera")


def _numbered_alike(views: Views, rig: Rig, board: Board) -> tuple[Views, list[Pose]]:
    """The board's poses by the first camera that saw each, and all corners in that one's order."""
    poses = []
    for view, index in enumerate(views.seen.any(axis=2).argmax(axis=0)):
        camera = rig.cameras[index]
        in_camera = locate(camera, board, views.corners_px[index, view])
        poses.append(camera.pose.inverse().after(in_camera))
    expected_px = rig.project(np.array([pose.apply(board.points_mm) for pose in poses]))
    corners_px, velocity_px_s = views.corners_px.copy(), views.velocity_px_s.copy()
    for own in np.ndindex(corners_px.shape[:2]):
        order = board.nearest_order(corners_px[own], expected_px[own])
        corners_px[own], velocity_px_s[own] = corners_px[own][order], velocity_px_s[own][order]
    return replace(views, corners_px=corners_px, velocity_px_s=velocity_px_s), poses


def _require_plausible(rig: Rig, poses: list[Pose], source: str) -> None:
    """A wrong square size would otherwise pass for a misfit."""
    centres_mm = np.array([pose.translation_mm for pose in poses])
    distance_mm = min(float(np.median(camera.depth_mm(centres_mm))) for camera in rig.cameras)
    if not DISTANCE_MM[0] <= distance_mm <= DISTANCE_MM[1]:
        raise PollexError(
            f"By the {source}, the board is {distance_mm:.4g} mm from a camera, which is not "
            "plausible. Check calibration.board.square_mm."
        )
    for _, pair in rig.pairs():
        if pair.baseline_mm < BASELINE_MM[0]:
            raise PollexError(
                f"Among the {source}, those of {' and '.join(pair.names)} were taken from one "
                "place. Check that they come from different cameras."
            )
