"""The calibration from paired views of a board, be they stills or moments of two videos."""

from dataclasses import replace

import numpy as np

from pollex.arrays import Bools, Floats
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.board import Board
from pollex.geometry.bundle import Bundle, Views
from pollex.geometry.camera import Camera
from pollex.geometry.checks import require_plausible_board
from pollex.geometry.fitting import Fit, errors_px, fit_board, rms
from pollex.geometry.pose import fit_pose, misfit_mm
from pollex.geometry.quality import coverage, require_quality, uncertainty_mm, used_corners_px
from pollex.geometry.result import Calibration, Quality
from pollex.geometry.rig import StereoRig
from pollex.geometry.survey import (
    WHAT_TO_FILM,
    diverse_views,
    landmarks_mm,
    locate,
    require_tilt,
    require_views,
)

FOLDS = 6
MAX_REJECTED_SHARE = 1 / 3
IF_MISFIT = (
    "Check that the board is flat and stiff, that both cameras saw it at the same moments, and "
    "that neither moved, zoomed or stabilised its picture."
)


def calibrate_views(
    views: Views, lenses: tuple[Camera, Camera], board: Board, source: str
) -> Calibration:
    """`lenses` are rough. The corners may be numbered from another end in each camera."""
    _require_distinct(views.corners_px[0], source)
    start, views = _first_guess(views, lenses, board)
    fit = fit_board(start, views)
    used = np.isfinite(fit.views.corners_px).sum(axis=(0, 2, 3)) > 0
    if np.mean(~used) > MAX_REJECTED_SHARE:
        raise PollexError(
            f"{np.sum(~used)} of {len(used)} views in the {source} disagree with the others. "
            + IF_MISFIT
        )
    _require_distinct(views.corners_px[0, used], source)
    poses = tuple(pose for pose, kept in zip(fit.bundle.poses, used, strict=True) if kept)
    require_tilt(poses, f"the {source}")
    require_plausible_board(fit.bundle.rig, np.array([p.translation_mm for p in poses]), source)
    quality = _quality(fit, views, used)
    require_quality(quality, source, if_misfit=IF_MISFIT, if_uncertain=WHAT_TO_FILM)
    return Calibration(fit.bundle.rig, source, quality, poses[0], _findings(quality))


def _require_distinct(corners_px: Floats, source: str) -> None:
    distinct = diverse_views(corners_px, np.zeros(len(corners_px)), len(corners_px))
    require_views(len(distinct), f"the {source}, as seen by both cameras")


def _first_guess(views: Views, lenses: tuple[Camera, Camera], board: Board) -> tuple[Bundle, Views]:
    """Place camera 2 by the board's centres and normals, then number its corners as camera 1's."""
    poses = [
        tuple(locate(lens, board, corners) for corners in corners_px)
        for lens, corners_px in zip(lenses, views.corners_px, strict=True)
    ]
    source_mm, target_mm = (landmarks_mm(each, board).reshape(-1, 3) for each in poses)
    misfit = misfit_mm(source_mm, target_mm)
    sound = misfit <= 2 * np.median(misfit)
    second = lenses[1].placed(fit_pose(source_mm[sound], target_mm[sound]))
    rig = StereoRig((replace(lenses[0], name="cam1"), replace(second, name="cam2")))
    bundle = Bundle(rig, poses[0], np.zeros(len(views.names)))

    corners_px, velocity_px_s = views.corners_px.copy(), views.velocity_px_s.copy()
    for view, expected_px in enumerate(second.project(bundle.world_mm(views))):
        order = board.nearest_order(corners_px[1, view], expected_px)
        corners_px[1, view], velocity_px_s[view] = (
            corners_px[1, view, order],
            velocity_px_s[view, order],
        )
    return bundle, replace(views, corners_px=corners_px, velocity_px_s=velocity_px_s)


def _quality(fit: Fit, views: Views, used: Bools) -> Quality:
    """Each fold of views is triangulated by a fit to the other folds."""
    fold_of = np.where(used, np.cumsum(used) % FOLDS, -1)
    rigs = [
        fit.refitted(fit.views.without((fold_of == fold)[:, None])).rig for fold in range(FOLDS)
    ]
    corners_px = fit.bundle.simultaneous_px(fit.views)
    held_out_mm = np.full(corners_px.shape[1:3], np.nan)
    for view in np.flatnonzero(used):
        found_mm = rigs[fold_of[view]].triangulate(corners_px[:, view])[0]
        seen = np.isfinite(found_mm[:, 0])
        if seen.sum() >= 4:
            held_out_mm[view, seen] = misfit_mm(found_mm[seen], views.points_mm[seen])
    kept_px, all_px = errors_px(fit.bundle, fit.views), errors_px(fit.bundle, views)
    return Quality(
        reprojection_px=float(rms(kept_px)),
        held_out_mm=float(rms(held_out_mm)),
        uncertainty_mm=uncertainty_mm(fit, rigs),
        coverage=coverage(fit),
        view_names=views.names,
        view_used=used,
        view_reprojection_px=np.where(used, rms(kept_px, (0, 2)), rms(all_px, (0, 2))),
        view_held_out_mm=rms(held_out_mm, 1),
        corners_px=used_corners_px(fit),
    )


def _findings(quality: Quality) -> tuple[Finding, ...]:
    rejected = quality.view_names[~quality.view_used]
    message = (
        f"Views of the board that fit far worse than the rest are left out: {', '.join(rejected)}."
    )
    return (Finding("board_views_rejected", message),) if len(rejected) else ()
