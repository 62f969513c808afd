"""What two cameras' views of the marker and the lamp say of their calibration.

Two views of a point give four numbers for three coordinates, and the one to spare is the epipolar
error. The marker alone is weak evidence: its rests lie close together, and two cameras see
different sides of it. So the lamp serves as a second point.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Floats, Ints
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.calibration import RECALIBRATE, MisfitError
from pollex.geometry.triangulate import Rig
from pollex.moves import find_moves

if TYPE_CHECKING:
    from pollex.geometry.checks import Footage

MIN_REST_S = 1.0  # from one move to the next
MIN_FIELDS = 10
ANOTHER_PLACE_PX = 8.0
# How far the middle of an object's image may lie from the image of its middle, in radii: a matt
# ball is brightest towards the light, and a half-sphere shows each camera another side.
MARKER_OFFSET, LAMP_OFFSET = 0.3, 0.1
UNKNOWN_RADIUS_PX = 15.0  # for a track from another program, which follows a part of the thumb
MAX_MISFITS = 0.2  # share of the samples; a wrong calibration may fit one or two positions
NOTABLE_SHARE = 0.3  # of the marker's limit: an error that is reported
SWAPPED_GAIN = 8.0  # how much better the cameras must fit the other way round
MAX_UNSEEN_TURN = 0.5  # radians by which a camera may go round the thumb, with the rests fitting
# A bump: a step of this share of the marker's limit, and of so many standard deviations (a
# steady drift looks like a step of 3.5), which chance would give this seldom.
MIN_STEP_SHARE, MIN_STEP_SD, MAX_CHANCE = 0.05, 4.5, 1e-6
IF_ROUGH = "If it is only rough, raise calibration.max_epipolar_px."


class Pair:
    """Two cameras' evidence. The fields of one rest err alike, so each gives one sample."""

    def __init__(
        self, rig: Rig, time_s: Floats, points_px: Floats, footage: Sequence["Footage"]
    ) -> None:
        self.rig, self.footage, self.names = rig, footage, " and ".join(rig.names)
        seen = np.isfinite(points_px).all(axis=(0, 2))
        self.path_px, time_s = points_px[:, seen], time_s[seen]
        error_px = np.nan_to_num(rig.epipolar_px(self.path_px), nan=1e3)
        moves = find_moves(time_s, np.hstack(list(self.path_px)), ANOTHER_PLACE_PX / 2)
        rests = np.split(np.arange(len(time_s)), np.searchsorted(time_s, moves.middle_s))
        rests = [r for r in rests if len(r) >= MIN_FIELDS and np.ptp(time_s[r]) >= MIN_REST_S]
        rows = [rest[error_px[rest].argsort()[len(rest) // 2]] for rest in rests]
        self.time_s = np.array([time_s[rest].mean() for rest in rests])
        self.sample_px, self.error_px = self.path_px[:, rows], error_px[rows]
        self.typical_px = float(np.median(abs(self.error_px))) if rows else np.nan
        radii_px = [own.marker_radius_px for own in footage]
        radius_px = max(UNKNOWN_RADIUS_PX if each is None else each for each in radii_px)
        self.limit_px = rig.limit_px + MARKER_OFFSET * radius_px
        self.fits = abs(self.error_px) <= self.limit_px
        lamps_px = [np.full(2, np.nan) if own.lamp_px is None else own.lamp_px for own in footage]
        self.lamp_px = np.array(lamps_px)[:, None]
        self.lamp_error_px = float(abs(rig.epipolar_px(self.lamp_px)[0]))


def check_pairs(pairs: Sequence[Pair]) -> list[Finding]:
    """What is worth a look. Raises the first fault, naming a camera that all faults share."""
    findings, faults = [], []
    for pair in (pair for pair in pairs if len(pair.error_px)):
        try:
            findings += _check_marker(pair) + _check_lamp(pair)
        except PollexError as error:
            faults.append((set(pair.rig.names), error))
    if not faults:
        return findings
    common, fault = set.intersection(*(names for names, _ in faults)), faults[0][1]
    blame = f"{common.pop()} disagrees with the other cameras. " if len(common) == 1 else ""
    raise type(fault)(f"{blame}{fault}")


def _check_marker(pair: Pair) -> list[Finding]:
    """Tracking that failed is told from a calibration that does not fit."""
    rig, limit_px, lamp_fits = pair.rig, pair.limit_px, pair.lamp_error_px <= pair.rig.limit_px
    _refuse_swapped(pair)
    if bump := _find_bump(pair.sample_px, pair.error_px, limit_px):
        before, after, step_px = bump
        raise PollexError(
            f"A camera was bumped between {pair.time_s[before]:.0f} s and "
            f"{pair.time_s[after]:.0f} s: the epipolar error of {pair.names} changes by "
            f"{step_px:.2f} px and stays so. Cut the videos there; the part that no longer fits "
            "needs a calibration of its own."
        )
    xyz_mm = rig.triangulate(pair.sample_px)[0]
    behind = np.mean([camera.depth_mm(xyz_mm) < 0 for camera in rig.cameras]) > 0.25
    if pair.fits.mean() >= 1 - MAX_MISFITS and not behind:
        message = (
            f"The views of the marker in {pair.names} disagree by {pair.typical_px:.2f} px (the "
            f"limit is {limit_px:.1f}), and no lamp confirms the calibration. The marker's shape "
            "can do that. If a camera has shifted, distances can be off by a percent or two."
        )
        notable = pair.typical_px > NOTABLE_SHARE * limit_px and not lamp_fits
        return [Finding("epipolar_offset", message)] if notable else []

    most_px = float(np.quantile(abs(pair.error_px), 1 - MAX_MISFITS))
    symptom = f"disagree by {most_px:.1f} px (limit {limit_px:.1f})"
    symptom = "meet behind the cameras" if behind else symptom
    moves = _has_two_places(pair.path_px)
    one_point = _is_one_point(pair.path_px, max(limit_px, most_px / 10))
    # The lamp may fit a moved camera by chance, and a miss within the marker is no other spot.
    other_spot = lamp_fits and most_px > 2 * limit_px
    if not other_spot and moves[0] == moves[1] and one_point:
        raise MisfitError(
            f"The calibration does not fit this run: the views of the marker in {pair.names} "
            f"{symptom}. Either a camera was bumped or zoomed after calibrating, or this is "
            f"another subject's calibration. {RECALIBRATE} {IF_ROUGH}"
        )
    if pair.fits.mean() > 0.5 and _has_two_places(pair.sample_px[:, pair.fits]).all():
        message = (
            f"In {1 - pair.fits.mean():.0%} of the run, {pair.names} do not follow the same spot. "
            "Those fields have no millimetres."
        )
        return [Finding("views_disagree", message)]
    cause = f"{pair.names} did not follow the same spot: their views {symptom}"
    if moves[0] != moves[1]:
        cause = f"{rig.names[moves.argmin()]} shows no marker, only a spot that never moves"
    raise PollexError(
        f"Tracking failed: {cause}. See with `pollex look` what each camera followed, and point "
        "at the marker with marker_at under tracking."
    )


def _refuse_swapped(pair: Pair) -> None:
    rig = pair.rig
    swapped_px = float(np.median(abs(rig.epipolar_px(pair.sample_px[::-1]))))
    better = pair.typical_px > max(SWAPPED_GAIN * swapped_px, rig.limit_px / 10)
    lamp_denies = pair.lamp_error_px <= rig.limit_px < abs(rig.epipolar_px(pair.lamp_px[::-1])[0])
    if better and swapped_px < pair.limit_px and not lamp_denies:
        raise MisfitError(
            f"{pair.names} seem to be swapped: their views of the marker disagree by "
            f"{pair.typical_px:.1f} px, but by {swapped_px:.2f} px the other way round. "
            "Exchange the names of the two videos, or the cameras of the calibration."
        )


def _has_two_places(points_px: Floats) -> Bools:
    """(2,) in each camera's picture."""
    return np.ptp(points_px, axis=1).max(axis=1) > ANOTHER_PLACE_PX


def _is_one_point(path_px: Floats, limit_px: float) -> bool:
    """Whether any two cameras could have seen one point take these (2, n, 2) paths.

    In a small volume, x₁, y₁, x₂ and y₂ of one point lie in one hyperplane. Any three rests do
    too, so it is fitted to the fields in which either view moves.
    """
    rows = np.hstack(list(path_px))
    moving = rows[1:][abs(np.diff(rows, axis=0)).max(axis=1) > ANOTHER_PLACE_PX / 8]
    if len(moving) < MIN_FIELDS:
        return True
    centred = moving - moving.mean(axis=0)
    normal = np.linalg.svd(centred, full_matrices=False)[2][-1]
    weight = np.linalg.norm(normal.reshape(2, 2), axis=1).min()  # of the view that counts less
    return bool(np.median(abs(centred @ normal)) < weight * limit_px)


def _check_lamp(pair: Pair) -> list[Finding]:
    """The lamp lies away from the thumb, where a moved camera no longer fits."""
    error_px, rig = pair.lamp_error_px, pair.rig
    if not error_px > rig.limit_px:
        return []
    limit_px = rig.limit_px + LAMP_OFFSET * max(own.lamp_radius_px for own in pair.footage)
    # The most that a moved camera gives at the lamp, given how well the marker fits: the marker's
    # own error carried outwards, and the change in perspective. More is another light.
    middle_px = np.median(pair.path_px, axis=1, keepdims=True)
    apart_px = np.linalg.norm(pair.lamp_px - middle_px, axis=-1).max()
    span_px = max(np.ptp(pair.sample_px, axis=1).max(), ANOTHER_PLACE_PX)
    spread_px = np.ptp(pair.error_px[pair.fits]) if pair.fits.any() else 0
    focal_px = min(camera.matrix[1, 1] for camera in rig.cameras)
    possible_px = pair.typical_px + spread_px * apart_px / span_px
    possible_px += MAX_UNSEEN_TURN * apart_px**2 / (2 * focal_px)
    symptom = f"views of the lamp in {pair.names} disagree by {error_px:.1f} px"
    if limit_px < error_px < possible_px:
        raise MisfitError(
            f"The calibration does not fit this run: the {symptom} (limit {limit_px:.1f}). A "
            f"camera was moved or zoomed after calibrating. {RECALIBRATE} {IF_ROUGH}"
        )
    message = (
        f"The {symptom}. Either they do not show the same point of one light, or a camera was "
        "moved after calibrating, and distances are off by some percent."
    )
    return [Finding("lamp_offset", message)]


def _find_bump(
    sample_px: Floats, error_px: Floats, limit_px: float
) -> tuple[int, int, float] | None:
    """The samples before and after a lasting step in the epipolar error, and its size in pixels.

    The error depends on where the marker is, by its look and by a pan of a camera. So it is
    modelled as a plane over the picture, and one plane is compared with one on each side of a step.
    """
    kept = _without_strays(error_px, limit_px)
    if len(kept) < 2:
        return None
    sample_px, error_px, splits = sample_px[:, kept], error_px[kept], np.arange(1, len(kept))
    place = (sample_px[0] - sample_px[0].mean(axis=0)) / ANOTHER_PLACE_PX
    rows = np.column_stack([np.ones(len(kept)), place, error_px])
    products = rows[:, :, None] * rows[:, None]
    sums = np.cumsum(products, axis=0)
    apart = _unexplained(sums[splits - 1]) + _unexplained(sums[-1] - sums[splits - 1])
    split, left, whole = splits[apart.argmin()], apart.min(), _unexplained(sums[-1])
    # At one place alone, a reflection or a finger may have spoilt the marker.
    if not all(_has_two_places(side).all() for side in np.split(sample_px, [split], axis=1)):
        return None
    # A marker whose look shifts it by so much may do so again, when the hand lies otherwise.
    usual_px = min(np.median(abs(side)) for side in np.split(error_px, [split]))
    if usual_px > limit_px:
        return None  # the calibration never fitted, which is another fault
    step_px = float(np.sqrt(max(whole - left, 0) * len(kept) / (split * (len(kept) - split))))
    freedom = max(len(kept) - 6, 1)
    but_one = _unexplained(sums[-1] - products).min()  # one odd rest is no lasting change
    stands_out = (
        step_px > max(MIN_STEP_SHARE * limit_px, MIN_STEP_SD * np.sqrt(left / freedom), usual_px)
        and min(left / but_one, 1) ** (freedom / 2) < MAX_CHANCE
    )
    if stands_out or (step_px > limit_px and left < whole / 10):
        return int(kept[split - 1]), int(kept[split]), step_px
    return None


def _without_strays(error_px: Floats, limit_px: float) -> Ints:
    """The samples that are like their neighbours, as one of a false marker is not."""
    neighbours_px = sliding_window_view(np.pad(error_px, 2, mode="reflect"), 5)
    return np.flatnonzero(abs(error_px - np.median(neighbours_px, axis=1)) <= limit_px)


def _unexplained(sums: Floats) -> Floats:
    """The squared error that the best plane leaves, from (..., 4, 4) sums of products."""
    ridge = np.diag([0, 0.01, 0.01])  # two places fix no plane
    plane = np.linalg.solve(sums[..., :3, :3] + ridge, sums[..., :3, 3:])
    return (sums[..., 3, 3] - (sums[..., 3:, :3] @ plane)[..., 0, 0]).clip(1e-12)
