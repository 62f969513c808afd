"""What one camera alone tells of a board: its corners, a rough lens, and the board's poses."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pollex.arrays import Floats, Ints, Luma
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.background import Background, spread_over
from pollex.geometry.board import Board, BoardFinder, refine_corners
from pollex.geometry.camera import ZERO, Camera, Pose, rms
from pollex.video.source import VideoSource

MIN_VIEWS = 6
MIN_TILT_DEG = 10.0  # between the two most different views
SAME_VIEW_PX = 5.0  # RMS shift of the corners
STILL_PX_S = 10.0  # slower than this, speed hardly matters
UNKNOWN_SPEED_PX_S = 1e4  # for a sighting with no neighbour
LENS_VIEWS = 15
LENS_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 500, 1e-8)
SAMPLE_PERIOD_S = 0.11
MAX_GAP_S = 0.35  # between two sightings, for the path between them to count
MAX_LENGTH_S = 900.0
MAX_BEND = 0.25  # of a square: a hand-held board leaves a straight path by far less in one frame
WHAT_TO_FILM = (
    "Show the cameras the board in 15 or more poses around the place of the thumb: tilted by up "
    "to 30° left, right, up and down, nearer and farther, and held still for a moment in each."
)
CHECK_CORNERS = (
    "Check calibration.board.corners: it counts the inner corners, one fewer than the squares."
)


@dataclass(frozen=True)
class Sightings:
    """The board in v pictures of one camera, which stands at the origin."""

    camera: Camera
    corners_px: Floats  # (v, n, 2)
    poses: tuple[Pose, ...]  # board to camera
    background: Background


@dataclass(frozen=True)
class Stills:
    """One camera's separate pictures of the board, with exact corners."""

    sightings: Sightings
    labels: list[str]  # (v,) of the pictures that show the board
    blank: list[str]  # of those that do not


@dataclass(frozen=True)
class Film:
    """The board's path through one camera's video: rough throughout, and exact where asked.

    Times are the video's own. A frame is taken whole, so the order of its fields does not matter.
    """

    video: VideoSource
    board: Board
    frames: Ints  # every usable frame
    frame_time_s: Floats
    time_s: Floats  # (v,) of the sightings
    speed_px_s: Floats  # (v,)
    sightings: Sightings
    findings: tuple[Finding, ...]

    def corners_at(self, at_s: Floats) -> tuple[Floats, Floats]:
        """(m, n, 2) exact corners and their velocity, from a parabola through three frames."""
        nearest = np.rint(np.interp(at_s, self.frame_time_s, np.arange(len(self.frames))))
        around = nearest.astype(int).clip(1, len(self.frames) - 2)[:, None] + (-1, 0, 1)
        values = 2 * len(self.board.points_mm)
        corners_px = self.corners_in(around.ravel()).reshape(len(at_s), 3, values)
        powers = (self.frame_time_s[around] - at_s[:, None])[..., None] ** np.arange(3)
        parabola = (np.linalg.inv(powers) @ corners_px).reshape(len(at_s), 3, values // 2, 2)
        return parabola[:, 0], np.nan_to_num(parabola[:, 1])

    def corners_in(self, which: Ints) -> Floats:
        """(m, n, 2) exact corners in `frames[which]`; NaN where they cannot be measured."""
        wanted, back = np.unique(which, return_inverse=True)
        rough_px = interpolate(self.time_s, self.sightings.corners_px, self.frame_time_s[wanted])
        corners_px = np.full_like(rough_px, np.nan)
        for frame, picture in self.video.pictures(self.frames[wanted]):
            row = np.searchsorted(self.frames[wanted], frame)
            if (exact_px := refine_corners(picture, rough_px[row], self.board)) is not None:
                corners_px[row] = exact_px
        return corners_px[back]


def interpolate(time_s: Floats, values: Floats, at_s: Floats) -> Floats:
    """`values` (v, ...) at other times, linearly; NaN outside them and across gaps."""
    after = np.searchsorted(time_s, at_s).clip(1, len(time_s) - 1)
    gap_s = time_s[after] - time_s[after - 1]
    share = (at_s - time_s[after - 1]) / gap_s
    share = np.where((gap_s <= MAX_GAP_S) & (abs(share - 0.5) <= 0.5 + 1e-6), share, np.nan)
    share = share.reshape(-1, *[1] * (values.ndim - 1))
    return values[after - 1] * (1 - share) + values[after] * share


def read_picture(path: Path) -> tuple[str, Luma]:
    """A label for messages, and the picture's luma."""
    label, content = f"{path.parent.name}/{path.name}", np.fromfile(path, np.uint8)
    flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION
    picture = cv2.imdecode(content, flags) if content.size else None
    if picture is None:
        raise PollexError(f"{label} cannot be read as a picture. Replace or remove it.")
    return label, np.asarray(picture, np.uint8)


def sight_stills(name: str, pictures: Iterable[tuple[str, Luma]], board: Board) -> Stills:
    """Find the board in the labelled pictures of the camera `name`."""
    finder, labels, shape = BoardFinder(board), [], None
    found: dict[str, Floats] = {}
    examples: list[tuple[Luma, Floats]] = []
    for label, picture in pictures:
        labels.append(label)
        if picture.shape != (shape := shape or picture.shape):
            raise PollexError(
                f"{label} is not the size of {labels[0]}. "
                "Give pictures as the camera made them, not cropped, turned or resized."
            )
        rough_px = finder.find(picture, thorough=True)
        if rough_px is not None and (exact := refine_corners(picture, rough_px, board)) is not None:
            found[label] = exact
            examples = [*examples[:4], (picture, exact)]
    where = f"the pictures {labels[0]} to {labels[-1].rpartition('/')[2]}"
    corners_px = np.array(list(found.values()))
    sightings = _survey(name, where, board, corners_px, np.zeros(len(found)), examples)
    return Stills(sightings, list(found), [label for label in labels if label not in found])


def sight_film(name: str, video: VideoSource, board: Board) -> Film | None:
    """Look for the board about ten times a second. None if each frame shows another pose."""
    from tqdm import tqdm

    info = video.info
    if info.frame_count * info.frame_period_s > MAX_LENGTH_S:
        raise PollexError(
            f"{info.name} is longer than {MAX_LENGTH_S / 60:.0f} minutes, the limit for a video "
            "of the board. Half a minute is enough."
        )
    if info.frame_period_s > MAX_GAP_S or info.frame_count * info.frame_period_s < 1:
        return None
    frames, frame_time_s, findings = _unbroken_frames(video)
    sampled = frames[:: max(1, round(SAMPLE_PERIOD_S / info.frame_period_s))]
    finder = BoardFinder(board)
    found = _follow(tqdm(video.pictures(sampled), info.name, len(sampled), disable=None), finder)
    sighted = np.array(list(found), int)
    chosen = sighted[spread_over(len(sighted))]
    trios = np.intersect1d(chosen[:, None] + (0, 1, 2), frames)
    pictures = dict(video.pictures(trios))
    if _is_slideshow(_follow(pictures.items(), finder), board):
        return None
    time_s, corners_px = frame_time_s[np.searchsorted(frames, sighted)], np.array([*found.values()])
    speed_px_s = _speed_px_s(time_s, corners_px, 1.5 * max(SAMPLE_PERIOD_S, info.frame_period_s))
    examples = [(pictures[frame], found[frame]) for frame in chosen]
    sightings = _survey(name, info.name, board, corners_px, speed_px_s, examples)
    return Film(video, board, frames, frame_time_s, time_s, speed_px_s, sightings, findings)


def _unbroken_frames(video: VideoSource) -> tuple[Ints, Floats, tuple[Finding, ...]]:
    """The usable frames of the longest segment recorded without a pause, and their times."""
    timing, name = video.timing(), video.info.name
    segment = max(np.split(np.arange(len(timing.time_s)), timing.breaks), key=len)
    frames = segment[timing.usable[segment]]
    notes = [(finding.kind, finding.message) for finding in timing.findings]
    if len(timing.breaks):
        notes.append(("board_video_paused", "Only the longest part without a pause is used."))
    findings = (Finding(kind, f"Calibration video {name}: {message}") for kind, message in notes)
    return frames, timing.time_s[frames], tuple(findings)


def _follow(pictures: Iterable[tuple[int, Luma]], finder: BoardFinder) -> dict[int, Floats]:
    """The rough corners by frame, numbered from the same end throughout."""
    found: dict[int, Floats] = {}
    for frame, picture in pictures:
        if (rough_px := finder.find(picture)) is not None:
            last_px = next(reversed(found.values()), rough_px)
            found[frame] = rough_px[finder.board.nearest_order(rough_px, last_px)]
    return found


def _is_slideshow(found: dict[int, Floats], board: Board) -> bool:
    """Whether the board is mostly far from midway between its places in the frames around."""
    bends = [
        rms((found[frame - 1] + found[frame + 1]) / 2 - own_px)
        / (np.nanstd(own_px, axis=0).max() / board.points_mm.std(axis=0).max() * board.square_mm)
        for frame, own_px in found.items()
        if frame - 1 in found and frame + 1 in found
    ]
    return bool(np.sum(np.greater(bends, MAX_BEND)) > len(bends) / 2)


def _speed_px_s(time_s: Floats, corners_px: Floats, max_gap_s: float) -> Floats:
    """(v,) RMS speed of the corners on the faster side of each sighting."""
    if len(time_s) < 2:
        return np.full(len(time_s), UNKNOWN_SPEED_PX_S)
    gaps_s = np.diff(time_s)
    speeds = rms(np.linalg.norm(np.diff(corners_px, axis=0), axis=-1), axis=1) / gaps_s
    speeds = np.r_[np.nan, np.where(gaps_s <= max_gap_s, speeds, np.nan), np.nan]
    return np.nan_to_num(np.maximum(speeds[:-1], speeds[1:]), nan=UNKNOWN_SPEED_PX_S)


def _survey(
    name: str,
    where: str,
    board: Board,
    corners_px: Floats,
    speed_px_s: Floats,
    examples: list[tuple[Luma, Floats]],
) -> Sightings:
    """Raises unless the views can fix a lens. `examples` are a few pictures with their corners."""
    if not examples:
        raise PollexError(f"No {board.describe()} was found in {where}. {CHECK_CORNERS}")
    chosen_px = corners_px[diverse_views(corners_px, speed_px_s, LENS_VIEWS)]
    require_views(len(chosen_px), where)
    background = Background.of(
        [picture for picture, _ in examples],
        np.concatenate([board.outline_px(own_px) for _, own_px in examples]),
    )
    camera = _rough_lens(name, background.size_px, board, chosen_px)
    poses = tuple(locate(camera, board, corners) for corners in corners_px)
    require_tilt(poses, where)
    return Sightings(camera, corners_px, poses, background)


def _rough_lens(name: str, size_px: tuple[int, int], board: Board, corners_px: Floats) -> Camera:
    """A centred lens with k1 alone."""
    seen = np.isfinite(corners_px[..., 0])
    points_mm = [board.points_mm[mask].astype(np.float32) for mask in seen]
    points_px = [own[mask].astype(np.float32) for own, mask in zip(corners_px, seen, strict=True)]
    simple = cv2.CALIB_FIX_K2 | cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST
    _, matrix, distortions, _, _ = cv2.calibrateCamera(
        points_mm,
        points_px,
        size_px,
        np.eye(3),
        np.zeros(5),
        flags=simple | cv2.CALIB_FIX_PRINCIPAL_POINT,
        criteria=LENS_UNTIL,
    )
    return Camera(name, size_px, np.asarray(matrix, float), np.ravel(distortions), ZERO, ZERO)


def locate(camera: Camera, board: Board, corners_px: Floats) -> Pose:
    """Board to camera. IPPE weighs both tilts that look alike through a long lens."""
    seen = np.isfinite(corners_px[:, 0])
    sighting = board.points_mm[seen], corners_px[seen], camera.matrix, camera.distortions
    _, rotation, translation = cv2.solvePnP(*sighting, flags=cv2.SOLVEPNP_IPPE)
    rotation, translation = cv2.solvePnPRefineLM(*sighting, rotation, translation)
    return Pose(np.asarray(rotation, float).ravel(), np.asarray(translation, float).ravel())


def diverse_views(corners_px: Floats, speed_px_s: Floats, most: int) -> Ints:
    """Rising indices of views that differ, slow ones first: each is farthest from those before.

    At most `most` are taken from the (v, n, 2) `corners_px`, which move at (v,) `speed_px_s`.
    """
    distance_px = np.full(len(corners_px), 1e4)
    worth = np.isfinite(corners_px[..., 0]).sum(axis=1) / (speed_px_s + STILL_PX_S)
    chosen: list[int] = []
    scores: list[float] = []
    while len(chosen) < most and (distance_px > SAME_VIEW_PX).any():
        score = np.where(distance_px > SAME_VIEW_PX, distance_px * worth, -1)
        best = int(score.argmax())
        if len(chosen) >= 2 * MIN_VIEWS and score[best] < scores[2 * MIN_VIEWS - 1] / 8:
            break  # the pauses are used up, and are enough
        chosen.append(best)
        scores.append(score[best])
        shifts_px = np.linalg.norm(corners_px - corners_px[best], axis=-1)
        distance_px = np.fmin(distance_px, rms(shifts_px, axis=1))
        distance_px[best] = 0
    return np.array(sorted(chosen), np.int64)


def require_views(count: int, where: str) -> None:
    if count < MIN_VIEWS:
        raise PollexError(
            f"Too few different poses of the board in {where}: {count}, of the {MIN_VIEWS} needed. "
            + WHAT_TO_FILM
        )


def require_tilt(poses: Iterable[Pose], where: str) -> None:
    """Parallel views cannot tell a long lens from a near board."""
    normals = np.array([pose.matrix[:, 2] for pose in poses])
    extreme = normals[np.argmin(normals @ normals.mean(axis=0))]
    tilt_deg = np.degrees(np.arccos(np.clip((normals @ extreme).min(), -1, 1)))
    if not tilt_deg >= MIN_TILT_DEG:
        raise PollexError(
            f"The views of the board in {where} are too similar: its tilt varies by only "
            f"{tilt_deg:.0f}°. {WHAT_TO_FILM}"
        )
