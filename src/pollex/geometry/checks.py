"""Whether a calibration belongs to a run, by all the evidence that the run holds.

Two views of a point give four numbers for three coordinates, and the one to spare is the epipolar
error. The marker alone is weak evidence: its rests lie close together, and two cameras see
different sides of it. So the lamp is a second point, the background shows a camera that was moved,
and the marker's size shows the scale.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Floats, Ints
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.background import Background, spread_over
from pollex.geometry.calibration import CHECK_UNIT, DISTANCE_MM, Calibration
from pollex.geometry.camera import Camera
from pollex.geometry.triangulate import Rig, views_in
from pollex.moves import find_moves

if TYPE_CHECKING:
    import pandas as pd

    from pollex.tracking.scan import Scan

MIN_REST_S = 1.0  # from one move to the next
MIN_FIELDS = 10
ANOTHER_PLACE_PX = 8.0
# How far the middle of a thing's image may lie from the image of its middle, in radii: a matt
# ball is brightest towards the light, and a half-sphere shows each camera another side.
MARKER_OFFSET, LAMP_OFFSET = 0.3, 0.1
UNKNOWN_RADIUS_PX = 15.0  # for a track from another program, which follows a part of the thumb
MAX_MISFITS = 0.2  # share of the samples; a wrong calibration may fit one or two positions
NOTABLE_SHARE = 0.3  # of the marker's limit: an error that is reported
SWAPPED_GAIN = 8.0  # how much better the cameras must fit the other way round
MAX_UNSEEN_TURN = 0.5  # radians by which a camera may go round the thumb, with the rests fitting
BACKGROUND_LIMITS = 7.0  # of `Rig.limit_px`: a pan by as much changes distances by half a percent
WIDE_ASPECT = np.sqrt(4 / 3 * 16 / 9)
# A marker's image, by its area, is 0.7 (printed rings) to 1.1 (a square) times its size.
SIZE_RATIO = (0.6, 1.3)
# A bump: a step of this share of the marker's limit, and of so many standard deviations (a
# steady drift looks like a step of 3.5), which chance would give this seldom.
MIN_STEP_SHARE, MIN_STEP_SD, MAX_CHANCE = 0.05, 4.5, 1e-6

MIN_PICTURE_HEIGHT_MM = 45.0  # at the marker: a thumb's moves must fit into the picture
MAX_SPAN_MM = 220.0  # of the marker's rests, from their middle to both ends
RECALIBRATE = (
    "Put a calibration made with the cameras as they stood in this run into the run's folder, or "
    "take the calibration away to get labels and times without millimetres."
)
IF_ROUGH = "If it is only rough, raise calibration.max_epipolar_px."


@dataclass(frozen=True)
class Footage:
    """What one camera's recording of a run shows besides the marker's path. None is unknown."""

    size_px: tuple[int, int]
    widescreen: bool | None = None
    marker_radius_px: float | None = None
    lamp_px: Floats | None = None  # (2,) its centre
    lamp_radius_px: float = 0.0
    background: Background | None = None

    @classmethod
    def of(cls, scan: "Scan", marker_px: Floats, background: Background | None) -> "Footage":
        """`marker_px` (n, 2) tells which of the scan's spots is the marker."""
        middles_px = np.ma.median(np.ma.masked_invalid(scan.candidates_px), axis=0)
        apart_px = abs(middles_px - np.ma.median(np.ma.masked_invalid(marker_px), axis=0))
        box_px, radius_px = scan.scene.lamp_px, float(scan.looks[apart_px.sum(axis=1).argmin(), 0])
        return cls(
            scan.size_px,
            scan.widescreen,
            radius_px if radius_px > 0 else None,
            scan.scene.lamp_centre_px,
            0.0 if box_px is None else float(min(box_px[2:] - box_px[:2])) / 2,
            background,
        )


@dataclass(frozen=True)
class Agreement:
    """How well a calibration fits one run: the worst of its cameras, and None without evidence."""

    marker_epipolar_px: float | None = None  # the median of the rests
    marker_limit_px: float | None = None
    lamp_epipolar_px: float | None = None
    background_shift_px: float | None = None  # since the board was filmed
    marker_mm: float | None = None  # the marker's diameter by the calibration's scale
    scale_confirmed: bool = False  # by the setting tracking.marker_mm
    findings: tuple[Finding, ...] = ()

    def metrics(self) -> dict[str, float | bool | None]:
        """The figures for metrics.json."""
        return {key: value for key, value in vars(self).items() if key != "findings"}


class MisfitError(PollexError):
    """The calibration is not that of this run."""


def read_footage(
    calibration: Calibration,
    points: "pd.DataFrame",
    scans: Mapping[str, "Scan"],
    videos: Mapping[str, Sequence[Path]],
) -> dict[str, Footage]:
    """Each camera's `Footage`. A video is opened only if the board's had a background to match."""
    footage = {}
    for name, scan in scans.items():
        background = None
        if name in calibration.backgrounds and not calibration.backgrounds[name].is_blank:
            from pollex.video import open_video

            video = open_video(videos[name])
            frames = np.array(spread_over(video.info.frame_count))
            pictures = [picture for _, picture in video.pictures(frames)]
            background = Background.of(pictures) if pictures else None
        footage[name] = Footage.of(
            scan, points[[f"{name}_x_px", f"{name}_y_px"]].to_numpy(), background
        )
    return footage


def check_calibration(
    calibration: Calibration,
    points: "pd.DataFrame",
    footage: Mapping[str, Footage],
    marker_mm: float | None = None,
) -> Agreement:
    """Judge a calibration by one run.

    Parameters
    ----------
    calibration
        Of these cameras, or of some of them.
    points
        `time_s`, and the marker's pixels as `triangulate` takes them.
    footage
        For each camera of the run, as `read_footage` gives it.
    marker_mm
        The marker's true diameter, if it is known.

    Raises
    ------
    PollexError
        If the calibration does not fit, a camera moved during the run, or the cameras did not
        follow the same point. The message says which.
    """
    rig, points_px = views_in(points, calibration.rig)
    findings = [
        Finding("camera_not_calibrated", f"The calibration has no {name}: it gives no millimetres.")
        for name in footage
        if name not in rig.names
    ]
    if len(rig.cameras) < 2:
        return Agreement(findings=tuple(findings))
    time_s, own = points["time_s"].to_numpy(), [footage[name] for name in rig.names]
    pairs = [_Pair(two, time_s, points_px[ij], [own[i] for i in ij]) for ij, two in rig.pairs()]
    try:
        shifts_px = [
            _check_picture(camera, each, calibration.backgrounds.get(camera.name), rig.limit_px)
            for camera, each in zip(rig.cameras, own, strict=True)
        ]
        findings += _check_pairs(pairs)
        diameter_mm = _check_scale(pairs, marker_mm)
    except MisfitError as error:
        raise MisfitError(f"{error} The calibration is from the {calibration.source}.") from None
    if not any(len(pair.error_px) for pair in pairs):
        message = "No two cameras saw the marker at rest, so the calibration is not checked."
        findings.append(Finding("calibration_unchecked", message))
    return Agreement(
        _worst([pair.typical_px for pair in pairs]),
        _worst([pair.limit_px for pair in pairs if len(pair.error_px)]),
        _worst([pair.lamp_error_px for pair in pairs]),
        _worst(shifts_px),
        diameter_mm,
        bool(marker_mm and diameter_mm),
        tuple(findings),
    )


def _worst(values: list[float]) -> float | None:
    return max((value for value in values if np.isfinite(value)), default=None)


def _check_picture(
    camera: Camera, footage: Footage, behind_board: Background | None, limit_px: float
) -> float:
    """Check its size, its shape and what it shows. Returns the background's shift, or NaN."""
    (width, height), (fx, fy) = camera.size_px, camera.matrix.diagonal()[:2]
    if tuple(footage.size_px) != (width, height):
        raise MisfitError(
            f"{camera.name} filmed {footage.size_px[0]} × {footage.size_px[1]} pixels, but its "
            f"calibration is for {width} × {height}. Calibrate with the same camera settings or, "
            "for a file that states no size, set calibration.picture_px."
        )
    aspect = width * fy / (height * fx)
    if footage.widescreen == (max(aspect, 1 / aspect) < WIDE_ASPECT):
        now, then = ("16:9", "4:3") if footage.widescreen else ("4:3", "16:9")
        raise MisfitError(
            f"{camera.name} filmed this run in {now}, but was calibrated in {then}, which makes "
            f"distances wrong by up to a quarter. {RECALIBRATE}"
        )
    if behind_board is None or footage.background is None:
        return np.nan
    if (shift_px := behind_board.shift_px(footage.background)) > BACKGROUND_LIMITS * limit_px:
        raise MisfitError(
            f"{camera.name} was moved or zoomed after the board was filmed: the background lies "
            f"{shift_px:.0f} px from where it was. {RECALIBRATE}"
        )
    return shift_px


class _Pair:
    """Two cameras' evidence. The fields of one rest err alike, so each gives one sample."""

    def __init__(
        self, rig: Rig, time_s: Floats, points_px: Floats, footage: Sequence[Footage]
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


def _check_pairs(pairs: Sequence[_Pair]) -> list[Finding]:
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


def _check_marker(pair: _Pair) -> list[Finding]:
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


def _refuse_swapped(pair: _Pair) -> None:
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


def _check_lamp(pair: _Pair) -> list[Finding]:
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


def _check_scale(pairs: Sequence[_Pair], marker_mm: float | None) -> float | None:
    """Refuse a scale that is not plausible or not this marker's. Returns its diameter, if any."""
    diameters_mm = []
    for pair in (pair for pair in pairs if pair.fits.any()):
        xyz_mm = pair.rig.triangulate(pair.sample_px[:, pair.fits])[0]
        middle_mm = np.median(xyz_mm, axis=0)
        span_mm = 2 * np.quantile(np.linalg.norm(xyz_mm - middle_mm, axis=1), 1 - MAX_MISFITS)
        for camera, own in zip(pair.rig.cameras, pair.footage, strict=True):
            distance_mm = float(camera.depth_mm(middle_mm))
            row_mm = distance_mm / camera.matrix[1, 1]
            height_mm = row_mm * camera.size_px[1]
            if not (
                DISTANCE_MM[0] <= distance_mm <= DISTANCE_MM[1]
                and height_mm >= MIN_PICTURE_HEIGHT_MM
                and span_mm <= MAX_SPAN_MM
            ):
                raise MisfitError(
                    f"The calibration's scale is not plausible: the marker would be "
                    f"{distance_mm:.4g} mm from {camera.name}, in a picture {height_mm:.4g} mm "
                    f"high, and rest at places up to {span_mm:.4g} mm apart. {CHECK_UNIT}"
                )
            diameters_mm += [2 * own.marker_radius_px * row_mm] if own.marker_radius_px else []
    if not diameters_mm:
        return None
    diameter_mm = float(np.median(diameters_mm))
    if marker_mm and not SIZE_RATIO[0] < diameter_mm / marker_mm < SIZE_RATIO[1]:
        raise MisfitError(
            f"The calibration's scale is wrong by about {diameter_mm / marker_mm:.2g} times: the "
            f"marker would be {diameter_mm:.3g} mm across, but tracking.marker_mm is "
            f"{marker_mm:g}. {CHECK_UNIT}"
        )
    return diameter_mm
