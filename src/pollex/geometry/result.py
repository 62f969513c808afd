"""A finished calibration, with the figures that say how good it is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pollex.arrays import Bools, Floats, Names
from pollex.findings import Finding
from pollex.geometry.pose import Pose
from pollex.geometry.rig import StereoRig

# Limits beyond which a calibration is refused; the report shows them beside the figures.
MAX_REPROJECTION_PX = 1.5
MAX_HELD_OUT_MM = 2.0
MAX_UNCERTAINTY_MM = 0.5


@dataclass(frozen=True)
class Quality:
    """How well a calibration made here fits. For an object, each of its points is a view."""

    reprojection_px: float  # RMS distance over the corners of the views used
    held_out_mm: float  # RMS error of corners triangulated by a fit that left their view out
    uncertainty_mm: float  # standard error, from the calibration, of points in a 40 mm cube
    coverage: tuple[float, float]  # share of each camera's picture that the corners span
    view_names: Names  # (v,) the stills' names, or the time in camera 1's video
    view_used: Bools  # (v,) False where the view was rejected
    view_reprojection_px: Floats  # (v,)
    view_held_out_mm: Floats  # (v,) NaN where rejected, or seen by one camera only
    corners_px: tuple[Floats, Floats]  # (m, 2) for each camera: every corner used


@dataclass(frozen=True)
class Calibration:
    """The rig, in mm, and where it came from."""

    rig: StereoRig
    source: str  # a phrase for the report, such as "chessboard videos cam1.avi and cam2.avi"
    quality: Quality | None = None  # None for an imported calibration
    # Board to world, in the first view that both cameras saw. The board's origin is its centre,
    # x runs across, y down and z away from the cameras.
    board_pose: Pose | None = None
    findings: tuple[Finding, ...] = ()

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
