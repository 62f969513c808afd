"""Whether a calibration belongs to a recording, judged by the marker at rest.

Two views of a point give four numbers for three coordinates. The one to spare is the epipolar
error, and it shows a camera that has moved, but only as far as it moved across the epipolar lines.
"""

from collections.abc import Sequence

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.bump import ANOTHER_PLACE_PX, find_bump
from pollex.geometry.rig import StereoRig

REFERENCE_ROWS = 576  # limits in pixels grow with a picture that is larger than this
NOTABLE_SHARE = 0.3  # of the rig's tolerance: an error that is reported
NEGLIGIBLE_SHARE = 0.1  # of it: an error that is evidence of nothing
SWAPPED_GAIN = 8.0  # how much better the cameras must fit the other way round
MAX_GAP_S, MAX_JUMP_PX = 2.0, 4.0  # within one rest
MIN_REST_S = 0.25

BASELINE_MM = (20.0, 30_000.0)
DISTANCE_MM = (100.0, 15_000.0)
MIN_PICTURE_HEIGHT_MM = 45.0  # at the marker: a thumb's moves must fit into the picture
MAX_SPAN_MM = 220.0  # of the marker's rests, from their middle to both ends
CHECK_UNIT = "Check calibration.unit, or calibration.board.square_mm."


class MisfitError(PollexError):
    """The calibration is not that of this recording. The stage adds where it came from."""


def require_plausible(rig: StereoRig, source: str) -> None:
    """What can be said of a rig before any marker is seen."""
    if not BASELINE_MM[0] <= rig.baseline_mm <= BASELINE_MM[1]:
        raise PollexError(
            f"By the {source}, the cameras are {rig.baseline_mm:.4g} mm apart, "
            f"which is not plausible. {CHECK_UNIT}"
        )


def require_plausible_board(rig: StereoRig, centres_mm: Floats, source: str) -> None:
    """By the (v, 3) places of the board. A wrong square size would otherwise pass for a misfit."""
    distance_mm = min(float(np.median(camera.depth_mm(centres_mm))) for camera in rig.cameras)
    if not DISTANCE_MM[0] <= distance_mm <= DISTANCE_MM[1]:
        raise PollexError(
            f"By the {source}, the board is {distance_mm:.4g} mm from a camera, which is not "
            "plausible. Check calibration.board.square_mm."
        )
    if rig.baseline_mm < BASELINE_MM[0]:
        raise PollexError(
            f"The {source} were all taken from one place. Check that they come from two cameras."
        )


def check_rig(
    rig: StereoRig,
    time_s: Floats,
    points_px: Floats,
    still: Bools,
    sizes_px: Sequence[tuple[int, int]],
) -> tuple[Finding, ...]:
    """Judge the rig by (2, n, 2) image points, using those at which the marker is `still`.

    Raises
    ------
    PollexError
        For pictures of another size, swapped cameras, a calibration that does not fit, a camera
        that moved during the run, or a scale that no thumb could have.
    """
    check_sizes(rig, sizes_px)
    rest_s, rest_px = _rests(time_s, points_px, still)
    if not len(rest_s):
        message = "Both cameras never saw the marker at rest, so the calibration is not checked."
        return (Finding("calibration_unchecked", message),)
    limit_px = rig.tolerance_px * max(1.0, min(min(size) for size in sizes_px) / REFERENCE_ROWS)
    error_px = np.nan_to_num(rig.epipolar_px(rest_px), nan=1e3)
    xyz_mm = rig.triangulate(rest_px)[0]
    typical_px = float(np.median(abs(error_px)))
    _refuse_fixed_spot(rest_px, typical_px, limit_px)
    _refuse_swapped(rig, rest_px, typical_px, limit_px)
    _refuse_bump(rest_s, rest_px, error_px, limit_px)
    _refuse_misfit(rig, error_px, xyz_mm, limit_px)
    _refuse_scale(rig, xyz_mm[np.isfinite(xyz_mm[:, 0])])
    if typical_px < NOTABLE_SHARE * limit_px:
        return ()
    message = (
        f"At rest the two views of the marker disagree by {typical_px:.2f} px (the limit is "
        f"{limit_px:.1f}). A camera may have shifted since the calibration, or it may be another "
        "subject's. Distances can then be off by a percent or two."
    )
    return (Finding("epipolar_offset", message),)


def check_sizes(rig: StereoRig, sizes_px: Sequence[tuple[int, int]]) -> None:
    """A calibration holds only for pictures of the size that it was made for."""
    for number, (camera, size) in enumerate(zip(rig.cameras, sizes_px, strict=True), 1):
        if tuple(size) != tuple(camera.size_px):
            raise MisfitError(
                f"Camera {number} filmed {size[0]} × {size[1]} pixels, but its calibration is for "
                f"{camera.size_px[0]} × {camera.size_px[1]}. Calibrate with the same camera "
                "settings or, for a file that states no size, set calibration.picture_px."
            )


def _rests(time_s: Floats, points_px: Floats, still: Bools) -> tuple[Floats, Floats]:
    """The (m,) middle times and (2, m, 2) points of the rests. The fields of one err alike."""
    rows = np.flatnonzero(still & np.isfinite(points_px).all(axis=(0, 2)) & np.isfinite(time_s))
    jumps_px = abs(np.diff(points_px[:, rows], axis=1)).max(axis=(0, 2))
    ends = (np.diff(time_s[rows]) > MAX_GAP_S) | (jumps_px > MAX_JUMP_PX)
    pieces = np.split(rows, np.flatnonzero(ends) + 1)
    rests = [piece for piece in pieces if len(piece) > 2 and np.ptp(time_s[piece]) >= MIN_REST_S]
    rest_px = np.array([np.median(points_px[:, rest], axis=1) for rest in rests])
    return np.array([time_s[r].mean() for r in rests]), rest_px.reshape(-1, 2, 2).swapaxes(0, 1)


def _refuse_fixed_spot(rest_px: Floats, typical_px: float, limit_px: float) -> None:
    """A camera that cannot see the marker settles for a reflection. That is not the rig's fault."""
    moves = np.ptp(rest_px, axis=1).max(axis=1) > ANOTHER_PLACE_PX
    if typical_px > limit_px and moves.sum() == 1:
        number = moves.argmin() + 1
        raise PollexError(
            f"Camera {number} shows no marker, only a spot that never moves. Check that it is the "
            f"right video. For a faint marker, set tracking.cam{number}.marker_region_px."
        )


def _refuse_swapped(rig: StereoRig, rest_px: Floats, typical_px: float, limit_px: float) -> None:
    swapped_px = float(np.median(abs(rig.epipolar_px(rest_px[::-1]))))
    if (
        typical_px > max(NEGLIGIBLE_SHARE * limit_px, SWAPPED_GAIN * swapped_px)
        and swapped_px < limit_px
    ):
        raise MisfitError(
            f"The cameras seem to be swapped: the two views of the marker disagree by "
            f"{typical_px:.1f} px, but by {swapped_px:.2f} px the other way round. Exchange the "
            "names of the two videos, or the cameras of the calibration."
        )


def _refuse_misfit(rig: StereoRig, error_px: Floats, xyz_mm: Floats, limit_px: float) -> None:
    # Not the median: a wrong calibration may happen to fit one or two of the positions.
    most_px = float(np.quantile(abs(error_px), 0.8))
    behind = np.mean([camera.depth_mm(xyz_mm) < 0 for camera in rig.cameras]) > 0.25
    if behind or most_px > limit_px:
        symptom = f"disagree by {most_px:.1f} px (limit {limit_px:.1f})"
        raise MisfitError(
            "The calibration does not fit this run: the two views of the marker "
            f"{'meet behind the cameras' if behind else symptom}. Either a camera was bumped or "
            "zoomed after calibrating, or this is another subject's calibration. Put one made "
            "with the cameras as they stood in this run into the run's folder. If it is "
            "only rough, raise calibration.max_epipolar_px."
        )


def _refuse_bump(rest_s: Floats, rest_px: Floats, error_px: Floats, limit_px: float) -> None:
    if bump := find_bump(rest_px, error_px, limit_px):
        raise PollexError(
            f"A camera was bumped between {rest_s[bump.last_before]:.0f} s and "
            f"{rest_s[bump.first_after]:.0f} s: the epipolar error changes by {bump.step_px:.2f} "
            "px and stays so. Cut the videos there; the part that no longer fits needs a "
            "calibration of its own."
        )


def _refuse_scale(rig: StereoRig, xyz_mm: Floats) -> None:
    """Refuses a unit that is wrong by ten times or more. It never corrects one."""
    middle_mm = np.median(xyz_mm, axis=0)
    span_mm = 2 * np.quantile(np.linalg.norm(xyz_mm - middle_mm, axis=1), 0.8)
    distances_mm = [float(camera.depth_mm(middle_mm)) for camera in rig.cameras]
    height_mm = min(
        distance_mm * camera.size_px[1] / camera.matrix[1, 1]
        for distance_mm, camera in zip(distances_mm, rig.cameras, strict=True)
    )
    if (
        not DISTANCE_MM[0] <= min(distances_mm) <= DISTANCE_MM[1]
        or height_mm < MIN_PICTURE_HEIGHT_MM
        or span_mm > MAX_SPAN_MM
    ):
        raise MisfitError(
            "The calibration's scale is not plausible: the marker would be "
            f"{min(distances_mm):.4g} mm from a camera, in a picture {height_mm:.4g} mm high, and "
            f"rest at places up to {span_mm:.4g} mm apart. {CHECK_UNIT}"
        )
