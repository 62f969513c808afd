"""Which pictures of different cameras show the board in the same pose.

Each camera alone gives the board's centre and normal in its own frame. One camera after another
is fitted to the poses that are known so far, and adds those that only it saw. So a camera need
share poses with any one other, not with the first.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.board import Board
from pollex.geometry.bundle import Views
from pollex.geometry.camera import Pose, fit_pose, misfit_mm
from pollex.geometry.sightings import MIN_VIEWS, Film, Stills, diverse_views, interpolate
from pollex.geometry.triangulate import Rig

PAIR_TOLERANCE = 0.25  # of the board's radius: one camera alone places the board to about 0.05
NAMESAKE_ADVANTAGE = 4.0  # a picture with another number must fit this much better to be taken
SEED_POSES = 6  # known poses that are tried against every picture of the next camera
MAX_VIEWS = 40  # of a video, for two cameras
STEP_S = 0.02
MIN_OVERLAP_S = 2.0
MAX_MISMATCH = 0.15  # share of two paths' variance that no rigid motion explains
# Another offset is a rival if it fits nearly as well, over nearly as much, from another direction.
RIVAL_MISMATCH_RATIO, RIVAL_EVIDENCE_SHARE, RIVAL_ANGLE_DEG = 1.5, 0.5, 8.0
IF_MISFIT = (
    "Check that the board is flat and stiff, that the cameras saw it at the same moments, and "
    "that none moved, zoomed or stabilised its picture."
)

Paired = tuple[Views, Rig, tuple[Finding, ...]]  # the rig is rough


def _landmarks_mm(poses: Iterable[Pose], board: Board) -> Floats:
    """(v, 2, 3) the board's centre and a point on its normal, whichever way it is numbered."""
    marks_mm = np.array([[0, 0, 0], [0, 0, board.radius_mm]])
    return np.array([pose.apply(marks_mm) for pose in poses])


def _join_all(count: int, join: Callable[[int], None]) -> None:
    """Join every camera but the first. One that cannot be joined yet is tried after the others."""
    waiting = list(range(1, count))
    while waiting:
        errors = {}
        for index in waiting:
            try:
                join(index)
            except PollexError as error:
                errors[index] = error
        if len(errors) == len(waiting):
            raise errors[waiting[0]]
        waiting = list(errors)


def pair_stills(stills: Sequence[Stills], board: Board, source: str) -> Paired:
    """Pair pictures by the board's pose; the numbers in their names are only a hint."""
    cameras = [own.sightings.camera for own in stills]
    poses, labels = list(stills[0].sightings.poses), list(stills[0].labels)
    pictures = [{0: row} for row in range(len(poses))]  # of each pose: the row in each camera
    renumbered: list[str] = []

    def join(index: int) -> None:
        own, name = stills[index], cameras[index].name
        namesakes = np.equal.outer(*([*map(_number, each)] for each in (labels, own.labels)))
        motion, pairs = _match_poses(poses, own.sightings.poses, namesakes, board)
        if len(pairs) < MIN_VIEWS:
            raise PollexError(
                f"Among the {source}, only {len(pairs)} of {name} show a pose that another camera "
                f"saw too, of the {MIN_VIEWS} needed. {IF_MISFIT}"
            )
        cameras[index] = cameras[index].placed(motion)
        for known, row in pairs:
            pictures[known][index] = row
        renumbered.extend(own.labels[row] for known, row in pairs if not namesakes[known, row])
        for row in np.setdiff1d(np.arange(len(own.labels)), pairs[:, 1]).tolist():
            poses.append(motion.inverse().after(own.sightings.poses[row]))
            labels.append(own.labels[row])
            pictures.append({index: row})

    _join_all(len(stills), join)
    shared = [view for view, rows in enumerate(pictures) if len(rows) > 1]
    corners_px = np.full((len(stills), len(shared), len(board.points_mm), 2), np.nan)
    for place, view in enumerate(shared):
        for index, row in pictures[view].items():
            corners_px[index, place] = stills[index].sightings.corners_px[row]
    names = np.array([labels[view].rpartition("/")[2] for view in shared])
    alone = [label for label, rows in zip(labels, pictures, strict=True) if len(rows) == 1]
    notes = [
        ("board_not_found", "The board was not found in", [x for own in stills for x in own.blank]),
        ("stills_unpaired", "No other camera has a picture of the pose in", alone),
        ("stills_renumbered", "Paired by the board's pose, against their numbers", renumbered),
    ]
    findings = tuple(Finding(kind, f"{words}: {', '.join(x)}.") for kind, words, x in notes if x)
    views = Views(names, board.points_mm, corners_px, np.zeros_like(corners_px))
    return views, Rig(tuple(cameras)), findings


def _number(label: str) -> str:
    """What two pictures of one pose have in common: the last number in the name."""
    stem = re.sub(r"\.\w+$", "", label.rpartition("/")[2])
    numbers = re.findall(r"\d+", stem)
    return numbers[-1].lstrip("0") if numbers else stem.casefold()


def _match_poses(
    known: Sequence[Pose], own: Sequence[Pose], namesakes: Bools, board: Board
) -> tuple[Pose, Ints]:
    """The motion from the world to a camera, and (m, 2) indices of the poses that are the same.

    One true pair gives the motion, and under it the other pairs coincide.
    """
    known_mm, own_mm = _landmarks_mm(known, board), _landmarks_mm(own, board)
    tolerance_mm = PAIR_TOLERANCE * board.radius_mm
    turns = [fit_pose(board.points_mm, board.points_mm[order]) for order in board.orders]

    def distances_mm(motion: Pose) -> Floats:
        moved, fixed = motion.apply(known_mm).reshape(-1, 6), own_mm.reshape(-1, 6)
        squares = (moved**2).sum(1)[:, None] + (fixed**2).sum(1) - 2 * moved @ fixed.T
        return np.sqrt(abs(squares) / 2)

    def support(motion: Pose) -> float:
        return float((1 - distances_mm(motion).min(axis=1) / (2 * tolerance_mm)).clip(0).sum())

    def best_of(guesses: Iterable[tuple[int, int]]) -> list[Pose]:
        motions = [own[j].after(t).after(known[i].inverse()) for i, j in guesses for t in turns]
        return [max(motions, key=support)] if motions else []

    motions = best_of(np.argwhere(namesakes))
    if not motions or support(motions[0]) < min(len(known), len(own)) / 2:
        seeds = range(0, len(known), -(-len(known) // SEED_POSES))
        motions += best_of(product(seeds, range(len(own))))
    motion = max(motions, key=support)
    for slack in (2, 1, 1):
        distance_mm = distances_mm(motion)
        cost = distance_mm / np.where(namesakes, NAMESAKE_ADVANTAGE, 1)
        mutual = (cost == cost.min(axis=0)) & (cost == cost.min(axis=1, keepdims=True))
        pairs = np.argwhere(mutual & (distance_mm < slack * tolerance_mm))
        if len(pairs) < 2:
            break
        motion = fit_pose(known_mm[pairs[:, 0]].reshape(-1, 3), own_mm[pairs[:, 1]].reshape(-1, 3))
    return motion, pairs


def pair_films(films: Sequence[Film], board: Board, source: str) -> Paired:
    """Align videos that began at different times, and take the slowest moments that differ.

    `films` has each camera's video of the `board`, and `source` names them in messages.
    """
    cameras, offsets_s = [film.sightings.camera for film in films], np.zeros(len(films))
    time_s, path_mm = films[0].time_s, _landmarks_mm(films[0].sightings.poses, board)

    def join(index: int) -> None:
        nonlocal time_s, path_mm
        own_mm = _landmarks_mm(films[index].sightings.poses, board)
        offsets_s[index] = find_offset_s([time_s, films[index].time_s], [path_mm, own_mm], source)
        own_s = films[index].time_s - offsets_s[index]
        known_mm = interpolate(time_s, path_mm, own_s)
        new = np.isnan(known_mm[:, 0, 0])
        pair_mm = np.array([known_mm[~new], own_mm[~new]]).reshape(2, -1, 3)
        misfit = misfit_mm(*pair_mm)
        motion = fit_pose(*pair_mm[:, misfit <= 2 * np.median(misfit)])
        cameras[index] = cameras[index].placed(motion)
        time_s, order = np.unique(np.r_[time_s, own_s[new]], return_index=True)
        path_mm = np.concatenate([path_mm, motion.inverse().apply(own_mm[new])])[order]

    _join_all(len(films), join)
    findings = tuple(finding for film in films for finding in film.findings)
    return _views_of_films(films, offsets_s[:, None] + time_s, board), Rig(tuple(cameras)), findings


def _views_of_films(films: Sequence[Film], own_s: Floats, board: Board) -> Views:
    """From (c, m) moments on each camera's clock. The first camera's are its own frames."""
    speeds_px_s = np.array(
        [interpolate(f.time_s, f.speed_px_s, at_s) for f, at_s in zip(films, own_s, strict=True)]
    )
    seen = np.isfinite(speeds_px_s)
    seen &= seen.sum(axis=0) >= 2
    chosen = np.zeros(seen.shape[1], bool)
    for film, at_s, sees in zip(films[1:], own_s[1:], seen[1:], strict=True):
        rough_px = interpolate(film.time_s, film.sightings.corners_px, at_s[sees])
        speed_px_s = np.nanmax(speeds_px_s[:, sees], axis=0)
        most = 2 * MAX_VIEWS // len(films)
        chosen[np.flatnonzero(sees)[diverse_views(rough_px, speed_px_s, most)]] = True

    own_s, seen = own_s[:, chosen], seen[:, chosen]
    corners_px = np.full((*seen.shape, len(board.points_mm), 2), np.nan)
    velocity_px_s = np.zeros_like(corners_px)
    frames = np.searchsorted(films[0].frame_time_s, own_s[0, seen[0]])
    corners_px[0, seen[0]] = films[0].corners_in(frames)
    for index, sees in enumerate(seen[1:], 1):
        corners_px[index, sees], velocity_px_s[index, sees] = films[index].corners_at(
            own_s[index, sees]
        )
    placed = np.array([[*map(board.fixes_a_plane, own)] for own in np.isfinite(corners_px[..., 0])])
    corners_px[~placed] = np.nan
    kept = placed.sum(axis=0) >= 2
    names = np.array([f"{moment_s:.2f} s" for moment_s in own_s[0, kept]], str)
    return Views(names, board.points_mm, corners_px[:, kept], velocity_px_s[:, kept])


def find_offset_s(times_s: list[Floats], marks_mm: list[Floats], source: str) -> float:
    """The second clock's time minus the first's, at which two paths have the same shape.

    Parameters
    ----------
    times_s, marks_mm
        Of each camera: (v,) times, and the board's (v, 2, 3) landmarks in a frame of its own.
    source
        Names the videos in messages.

    Raises
    ------
    PollexError
        If no offset fits, or two do that would put the camera in different places.
    """
    paths_mm = [
        interpolate(time_s, marks - marks.mean(axis=0), np.arange(time_s[0], time_s[-1], STEP_S))
        for time_s, marks in zip(times_s, marks_mm, strict=True)
    ]
    offsets_s = np.arange(1 - len(paths_mm[0]), len(paths_mm[1])) * STEP_S
    offsets_s += times_s[1][0] - times_s[0][0]
    mismatch, variance, rotations = _compare(*paths_mm)
    evidence = variance * np.log(MAX_MISMATCH / mismatch)
    if not evidence.max() > 0:
        raise PollexError(
            f"The {source} do not show the same movement of the board at any offset in time. "
            "Check that they were filmed together, with no pause or dropped frames, and that all "
            "see the board."
        )
    near = np.flatnonzero(evidence >= 0.9 * evidence.max())
    best = near[mismatch[near].argmin()]
    cosines = (np.einsum("kij,ij->k", rotations, rotations[best]) - 1) / 2
    rivals = np.flatnonzero(
        (mismatch < RIVAL_MISMATCH_RATIO * mismatch[best])
        & (evidence > RIVAL_EVIDENCE_SHARE * evidence[best])
        & (cosines < np.cos(np.radians(RIVAL_ANGLE_DEG)))
    )
    if len(rivals):
        raise PollexError(
            f"The board moves too regularly in the {source}: offsets of {offsets_s[best]:.2f} s "
            f"and {offsets_s[rivals[evidence[rivals].argmax()]]:.2f} s between them both fit. "
            "Film it again, moving it by hand to poses that do not repeat."
        )
    before, at, after = np.pad(mismatch, 1, mode="edge")[best : best + 3]
    between = (before - after) / (2 * max(before - 2 * at + after, 1e-12))
    return float(offsets_s[best] + np.clip(between, -1, 1) * STEP_S)


def _compare(first_mm: Floats, second_mm: Floats) -> tuple[Floats, Floats, Floats]:
    """For every offset at once: the mismatch, the summed variance and the best rotation.

    Kabsch's fit needs only sums over the overlap, and those are cross-correlations.
    """
    length = len(first_mm) + len(second_mm) - 1
    size = 1 << length.bit_length()

    def overlap_sums(first: Floats, second: Floats) -> Floats:
        spectrum = np.fft.rfft(first[::-1], size, axis=0) * np.fft.rfft(second, size, axis=0)
        return np.fft.irfft(spectrum, size, axis=0)[:length]

    seen1, seen2 = (np.isfinite(path[:, :1, :1]).astype(float) for path in (first_mm, second_mm))
    one, two = np.nan_to_num(first_mm), np.nan_to_num(second_mm)
    count = overlap_sums(seen1, seen2).clip(1)
    sum1, sum2 = overlap_sums(one, seen2), overlap_sums(seen1, two)
    squares = overlap_sums(one**2, seen2) + overlap_sums(seen1, two**2)
    variance = (squares - (sum1**2 + sum2**2) / count).sum(axis=(1, 2)).clip(1e-6)
    products = overlap_sums(one[..., None, :], two[..., None]).sum(axis=1)
    left, singular, right = np.linalg.svd(products - sum2.transpose(0, 2, 1) @ sum1 / count)
    handedness = np.linalg.det(left @ right)
    left[..., 2] *= handedness[:, None]
    explained = 2 * (singular[:, 0] + singular[:, 1] + handedness * singular[:, 2])
    enough = count.ravel() * STEP_S >= MIN_OVERLAP_S
    return np.where(enough, 1 - explained / variance, 1).clip(1e-6), variance, left @ right
