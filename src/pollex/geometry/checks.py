"""Whether a calibration belongs to a run, by all the evidence that the run holds.

Each camera's picture must have the calibration's size, shape and background. Each two must agree
on the marker and the lamp (`epipolar`), and the marker's size shows the scale.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pollex.arrays import Floats
from pollex.findings import Finding
from pollex.geometry.background import Background, spread_over
from pollex.geometry.calibration import (
    CHECK_UNIT,
    DISTANCE_MM,
    RECALIBRATE,
    Calibration,
    MisfitError,
)
from pollex.geometry.camera import Camera
from pollex.geometry.epipolar import MAX_MISFITS, Pair, check_pairs
from pollex.geometry.triangulate import views_in

if TYPE_CHECKING:
    import pandas as pd

    from pollex.tracking.scan import Scan

BACKGROUND_LIMITS = 7.0  # of `Rig.limit_px`: a pan by as much changes distances by half a percent
WIDE_ASPECT = np.sqrt(4 / 3 * 16 / 9)
# A marker's image, by its area, is 0.7 (printed rings) to 1.1 (a square) times its size.
SIZE_RATIO = (0.6, 1.3)
MIN_PICTURE_HEIGHT_MM = 45.0  # at the marker: a thumb's moves must fit into the picture
MAX_SPAN_MM = 220.0  # of the marker's rests, from their middle to both ends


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


def read_footage(
    calibration: Calibration,
    points: "pd.DataFrame",
    scans: Mapping[str, "Scan"],
    videos: Mapping[str, Sequence[Path]],
) -> dict[str, Footage]:
    """Each camera's `Footage`. A video is opened only if the board's had a background to match.

    Parameters
    ----------
    calibration, points
        As for `check_calibration`.
    scans, videos
        By camera: what tracking found, and the parts of its video.
    """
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
    pairs = [Pair(two, time_s, points_px[ij], [own[i] for i in ij]) for ij, two in rig.pairs()]
    try:
        shifts_px = [
            _check_picture(camera, each, calibration.backgrounds.get(camera.name), rig.limit_px)
            for camera, each in zip(rig.cameras, own, strict=True)
        ]
        findings += check_pairs(pairs)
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


def _check_scale(pairs: Sequence[Pair], marker_mm: float | None) -> float | None:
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
