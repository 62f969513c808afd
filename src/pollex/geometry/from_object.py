"""Calibration from an object whose points are known in 3-D and marked in both pictures."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.bundle import Bundle, Views
from pollex.geometry.dlt import fit_projection, rig_from_projections
from pollex.geometry.fitting import OPTIONAL_TERMS, PINHOLE, Fit, choose_terms, errors_px, rms
from pollex.geometry.pose import Pose
from pollex.geometry.quality import coverage, require_quality, uncertainty_mm, used_corners_px
from pollex.geometry.result import Calibration, Quality
from pollex.geometry.rig import StereoRig
from pollex.tables import numbers, read_table

COLUMNS = ("x_mm", "y_mm", "z_mm", "cam1_x_px", "cam1_y_px", "cam2_x_px", "cam2_y_px")
MIN_POINTS, MAX_POINTS = 8, 2000
MIN_DEPTH_SHARE = 0.1  # the object's thinnest extent over its widest
MAX_FOLDS = 16
MISPLACED_PX = 2.0  # a point must be off by this, and by this many times the rest, to be left out
MISPLACED_RATIO = 6.0
MORE_POINTS = "Mark 12 or more points that surround the place of the thumb in all three directions."


def calibrate_object(path: Path, size_px: tuple[int, int], source: str) -> Calibration:
    """The world is the object's frame."""
    views = _read_points(path, size_px)
    used = np.ones(len(views.points_mm), bool)
    fit = _fit(views, used, size_px, path)
    while used.sum() > max(MIN_POINTS, 0.8 * len(used)):
        worst = np.nanargmax(errors_px(fit.bundle, fit.views).max(axis=0)[0])
        fewer = used & (np.arange(len(used)) != worst)
        better = _fit(views, fewer, size_px, path)
        errors = errors_px(better.bundle, views).max(axis=0)[0]
        if not errors[worst] > max(MISPLACED_PX, MISPLACED_RATIO * float(rms(errors[fewer]))):
            break
        fit, used = better, fewer
    quality = _quality(fit, views, used)
    advice = "Check each row: the same point in both pictures, in pixels from the top left."
    require_quality(quality, source, if_misfit=advice, if_uncertain=MORE_POINTS)
    rig = _in_object_frame(fit.bundle)
    if (rig.cameras[0].depth_mm(views.points_mm) < 0).any():
        raise PollexError(
            f"{path.name} describes a mirror image. Either x, y and z are left-handed, or the "
            "pixels do not count from the top left. Correct the one that holds."
        )
    message = (
        f"Points that fit far worse than the rest are left out: {', '.join(views.names[~used])}."
    )
    findings = () if used.all() else (Finding("object_points_rejected", message),)
    return Calibration(rig, source, quality, findings=findings)


def _read_points(path: Path, size_px: tuple[int, int]) -> Views:
    """As a single view."""
    table = read_table(path, COLUMNS)
    if not MIN_POINTS <= len(table) <= MAX_POINTS:
        raise PollexError(
            f"{path.name} has {len(table)} points, and must have {MIN_POINTS} to {MAX_POINTS}. "
            + MORE_POINTS
        )
    cells = np.column_stack([numbers(table, column, path) for column in COLUMNS])
    points_mm, corners_px = cells[:, :3], np.stack([cells[:, 3:5], cells[:, 5:]])[:, None]
    if (corners_px < -1).any() or (corners_px > size_px).any():
        raise PollexError(
            f"{path.name} has points outside a picture of {size_px[0]} × {size_px[1]}. "
            "Correct them, or set calibration.picture_px."
        )
    extents_mm = np.linalg.svd(points_mm - points_mm.mean(axis=0), compute_uv=False)
    if not extents_mm[2] > MIN_DEPTH_SHARE * extents_mm[0]:
        raise PollexError(f"The points in {path.name} lie nearly in one plane. {MORE_POINTS}")
    names = np.array([f"line {line}" for line in table.index])
    return Views(names, points_mm, corners_px, np.zeros_like(corners_px[1]))


def _fit(views: Views, used: Bools, size_px: tuple[int, int], path: Path) -> Fit:
    matrices = [fit_projection(views.points_mm[used], seen[0, used]) for seen in views.corners_px]
    linear = rig_from_projections(matrices, size_px, path).cameras
    without_skew = np.array([[1, 0, 1], [1, 1, 1], [1, 1, 1]])
    first, second = (replace(camera, matrix=camera.matrix * without_skew) for camera in linear)
    origin = Pose(np.zeros(3), np.zeros(3))
    rig = StereoRig((first.placed(origin), second.placed(second.pose.after(first.pose.inverse()))))
    start = Fit(
        Bundle(rig, (first.pose,), np.zeros(1)), views.without(~used), PINHOLE, np.ones((2, 1))
    )
    return choose_terms(start, OPTIONAL_TERMS)


def _in_object_frame(bundle: Bundle) -> StereoRig:
    first, second = (c.placed(c.pose.after(bundle.poses[0])) for c in bundle.rig.cameras)
    return StereoRig((first, second))


def _quality(fit: Fit, views: Views, used: Bools) -> Quality:
    """Each fold of points is triangulated by a fit to the other folds."""
    folds = min(MAX_FOLDS, int(used.sum()))
    fold_of = np.where(used, np.cumsum(used) % folds, -1)
    held_out_mm: Floats = np.full(len(used), np.nan)
    bundles = [fit.refitted(fit.views.without(fold_of == fold)) for fold in range(folds)]
    for fold, bundle in enumerate(bundles):
        out = fold_of == fold
        found_mm = _in_object_frame(bundle).triangulate(views.corners_px[:, 0, out])[0]
        held_out_mm[out] = np.linalg.norm(found_mm - views.points_mm[out], axis=1)
    point_px = rms(errors_px(fit.bundle, views), (0, 1))
    return Quality(
        reprojection_px=float(rms(point_px[used])),
        held_out_mm=float(rms(held_out_mm)),
        uncertainty_mm=uncertainty_mm(fit, [bundle.rig for bundle in bundles]),
        coverage=coverage(fit),
        view_names=views.names,
        view_used=used,
        view_reprojection_px=point_px,
        view_held_out_mm=held_out_mm,
        corners_px=used_corners_px(fit),
    )
