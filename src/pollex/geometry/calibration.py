"""A finished calibration, and the figures that say how good it is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Names
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.background import Background
from pollex.geometry.bundle import Bundle, Views, refits
from pollex.geometry.camera import Pose, misfit_mm, rms
from pollex.geometry.triangulate import Rig

# Limits beyond which a calibration is refused.
MAX_REPROJECTION_PX = 1.5
MAX_HELD_OUT_MM = 2.0
MAX_UNCERTAINTY_MM = 0.5
BASELINE_MM = (20.0, 30_000.0)
DISTANCE_MM = (100.0, 15_000.0)  # from a camera to the board or the marker
CHECK_UNIT = "Check calibration.unit, or calibration.board.square_mm."
RECALIBRATE = (
    "Put a calibration made with the cameras as they stood in this run into the run's folder, or "
    "take the calibration away to get labels and times without millimetres."
)

BOARD_FOLDS, OBJECT_FOLDS = 6, 16
CUBE_MM = np.array(list(product((-20.0, 0.0, 20.0), repeat=3)))  # the room in which a thumb moves


class MisfitError(PollexError):
    """The calibration is not that of this run."""


@dataclass(frozen=True)
class Quality:
    """How well a calibration made here fits. For an object, each of its points is a view."""

    reprojection_px: float  # RMS distance over the corners of the views used
    held_out_mm: float  # RMS error of corners triangulated by a fit that left their view out
    uncertainty_mm: float  # standard error, from the calibration, of points in a 40 mm cube
    coverage: tuple[float, ...]  # share of each camera's picture that the corners span
    view_names: Names  # (v,) the stills' names, or the time in the first camera's video
    view_used: Bools  # (v,) False where the view was rejected
    view_reprojection_px: Floats  # (v,)
    view_held_out_mm: Floats  # (v,) NaN where rejected
    corners_px: tuple[Floats, ...]  # (m, 2) for each camera: every corner used

    def require(self, source: str, *, if_misfit: str, if_uncertain: str) -> None:
        """Refuse a calibration past the limits, with the advice that suits the cause."""
        if not (
            self.reprojection_px <= MAX_REPROJECTION_PX and self.held_out_mm <= MAX_HELD_OUT_MM
        ):
            raise PollexError(
                f"No calibration fits the {source}: the error is {self.reprojection_px:.2f} px "
                f"(limit {MAX_REPROJECTION_PX}) and {self.held_out_mm:.2f} mm on held-out points "
                f"(limit {MAX_HELD_OUT_MM}). {if_misfit}"
            )
        if not self.uncertainty_mm <= MAX_UNCERTAINTY_MM:
            raise PollexError(
                f"The {source} leave positions uncertain by {self.uncertainty_mm:.2f} mm "
                f"(limit {MAX_UNCERTAINTY_MM}). {if_uncertain}"
            )


@dataclass(frozen=True)
class Calibration:
    """The rig, in mm, and where it came from."""

    rig: Rig
    source: str  # a phrase that can follow "the", such as "calibration in calibration.toml"
    quality: Quality | None = None  # None for an imported calibration
    # Board to world, in the first view that was used. The board's origin is its centre,
    # x runs across, y down and z away from the cameras.
    board_pose: Pose | None = None
    findings: tuple[Finding, ...] = ()
    backgrounds: dict[str, Background] = field(default_factory=dict)  # behind the board, by camera

    def metrics(self) -> dict[str, Any]:
        """The figures for metrics.json. Those of `Quality` are absent for an import."""
        figures: dict[str, Any] = {
            "source": self.source,
            "baseline_mm": self.rig.baseline_mm,
            "angle_deg": self.rig.angle_deg,
            "focal_px": [camera.matrix.diagonal()[:2].tolist() for camera in self.rig.cameras],
        }
        if quality := self.quality:
            figures |= {
                "reprojection_px": quality.reprojection_px,
                "held_out_mm": quality.held_out_mm,
                "uncertainty_mm": quality.uncertainty_mm,
                "coverage": list(quality.coverage),
                "views_used": int(np.sum(quality.view_used)),
                "views_rejected": int(np.sum(~quality.view_used)),
            }
        return figures


def cross_validate(bundle: Bundle, views: Views) -> Quality:
    """Judge an adjusted bundle on what it was not fitted to. `views` include those it rejected.

    Each fold of a board's views, or of an object's points, is triangulated by a fit to the others.
    """
    is_object = len(bundle.poses) == 1
    within = 0 if is_object else 1  # the axis of (v, n) along which one item's corners lie
    used = bundle.views.seen.sum(axis=(0, 1 + within)) > 0
    count = min(OBJECT_FOLDS if is_object else BOARD_FOLDS, int(used.sum()))
    fold_of = np.expand_dims(np.where(used, np.cumsum(used) % count, -1), within)
    folds = [np.broadcast_to(fold_of == fold, views.seen.shape[1:]) for fold in range(count)]
    others = refits(bundle, folds)

    found_mm, true_mm = np.full_like(bundle.world_mm, np.nan), bundle.world_mm
    for fold, other in zip(folds, others, strict=True):
        found_mm[fold] = other.rig.triangulate(bundle.simultaneous_px[:, fold])[0]
        true_mm[fold] = other.world_mm[fold]
    if is_object:
        held_out_mm = np.linalg.norm(found_mm - true_mm, axis=-1)
    else:  # the fit knows nothing of where a held-out board was, so only its shape counts
        held_out_mm = np.array([_shape_error_mm(each, views.points_mm) for each in found_mm])

    all_px = bundle.errors_px(views)
    kept_px = np.where(bundle.views.seen, all_px, np.nan)
    corners_px = [own[np.isfinite(own[..., 0])] for own in bundle.views.corners_px]
    return Quality(
        reprojection_px=float(rms(kept_px)),
        held_out_mm=float(rms(held_out_mm)),
        uncertainty_mm=_uncertainty_mm(bundle, [other.rig for other in others]),
        coverage=tuple(
            cv2.contourArea(cv2.convexHull(own.astype(np.float32))) / float(np.prod(camera.size_px))
            for own, camera in zip(corners_px, bundle.rig.cameras, strict=True)
        ),
        view_names=views.names,
        view_used=used,
        view_reprojection_px=rms(
            np.where(np.expand_dims(used, within), kept_px, all_px), (0, 1 + within)
        ),
        view_held_out_mm=rms(held_out_mm, within),
        corners_px=tuple(corners_px),
    )


def _shape_error_mm(found_mm: Floats, points_mm: Floats) -> Floats:
    seen, error_mm = np.isfinite(found_mm[:, 0]), np.full(len(found_mm), np.nan)
    if seen.sum() >= 4 and np.linalg.matrix_rank(points_mm[seen] - points_mm[seen][0]) > 1:
        error_mm[seen] = misfit_mm(found_mm[seen], points_mm[seen])
    return error_mm


def _uncertainty_mm(bundle: Bundle, rigs: Sequence[Rig]) -> float:
    """Jackknife standard error of a cube's shape and size, amid the target's points."""
    cube_mm = CUBE_MM + np.median(bundle.world_mm[bundle.views.seen.sum(axis=0) >= 2], axis=0)
    points_px = bundle.rig.project(cube_mm)
    cubes_mm = np.array([rig.triangulate(points_px)[0] for rig in rigs])
    if not np.isfinite(cubes_mm).all():
        return np.inf
    changes_mm = np.array([misfit_mm(other_mm, cube_mm) for other_mm in cubes_mm])
    return float(np.sqrt(len(rigs) - 1) * rms(changes_mm))
