"""Runs with different calibrations, brought into one frame by their positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.spatial.transform import Rotation

from pollex.arrays import Floats
from pollex.errors import PollexError
from pollex.geometry.pose import Pose
from pollex.motion.clusters import shortest_mm

FIT_SHARE = 0.2  # of the shortest side: how far matched positions may lie apart
SAME_VIEW_DEG = 30.0  # camera 1 still looks from about the same side
CLEARLY_BETTER_MM = 1.0  # beyond the scatter of the rests
VIEW_SHARE = 0.1  # of that side: settles only the turn that positions in a line leave open


@dataclass(frozen=True)
class Constellation:
    """The positions as they lie in the frame of one calibration."""

    run: str  # the first in that frame, for messages
    centres_mm: Floats  # (k, 3)
    labels: Sequence[str | None]  # of each centre, where labels.csv gives one
    view: Floats  # (3, 3) rotation from that frame to camera 1's
    scatter_mm: float


@dataclass(frozen=True)
class _Match:
    pose: Pose
    misfit_mm: float
    turn_deg: float  # of the hand as camera 1 sees it


def register(moving: Constellation, fixed: Constellation) -> Pose:
    """The rigid motion that lays `moving` on `fixed`, which has at least as many positions.

    Three positions often form a triangle with two equal sides, which fits both ways round. Labels
    then decide, or else the one way in which camera 1 sees the hand much as before.
    """
    where = f"{moving.run} and {fixed.run} have different calibrations, and"
    if len(moving.centres_mm) < 2:
        raise PollexError(
            f"{where} {moving.run} visits too few positions to match them. "
            "Name its rests in labels.csv, or give it a subject's folder of its own."
        )
    fit_mm = FIT_SHARE * shortest_mm(fixed.centres_mm) + moving.scatter_mm
    matches = [
        match
        for order in permutations(range(len(fixed.centres_mm)), len(moving.centres_mm))
        if _labels_agree(moving.labels, fixed.labels, order)
        if (match := _match(moving, fixed, list(order))).misfit_mm < fit_mm
    ]
    if not matches:
        raise PollexError(
            f"{where} their positions do not have the same shape or labels. Check each run's "
            "calibration, its unit and labels.csv, or give the run a subject's folder of its own."
        )
    good_mm = min(match.misfit_mm for match in matches) + CLEARLY_BETTER_MM + moving.scatter_mm
    same_view = [match for match in matches if match.turn_deg < SAME_VIEW_DEG]
    if len(matches) == 1:
        return matches[0].pose
    if len(same_view) == 1 and same_view[0].misfit_mm < good_mm:
        return same_view[0].pose
    ways = " or by ".join(f"{m.turn_deg:.0f}° ({m.misfit_mm:.1f} mm off)" for m in matches[:3])
    raise PollexError(
        f"{where} their positions match in more than one way: turned by {ways}. "
        "Name one rest at each position in labels.csv, in both runs."
    )


def _labels_agree(
    moving: Sequence[str | None], fixed: Sequence[str | None], order: Sequence[int]
) -> bool:
    return all(
        label == fixed[to] or label is None or (fixed[to] is None and label not in fixed)
        for label, to in zip(moving, order, strict=True)
    )


def _match(moving: Constellation, fixed: Constellation, order: list[int]) -> _Match:
    source_mm, target_mm = moving.centres_mm, fixed.centres_mm[order]
    source_centre, target_centre = source_mm.mean(axis=0), target_mm.mean(axis=0)
    view_mm = VIEW_SHARE * shortest_mm(fixed.centres_mm)
    rotation, _ = Rotation.align_vectors(
        np.vstack([target_mm - target_centre, view_mm * fixed.view]),
        np.vstack([source_mm - source_centre, view_mm * moving.view]),
    )
    pose = Pose(rotation.as_rotvec(), target_centre - rotation.apply(source_centre))
    turn = Rotation.from_matrix(fixed.view @ pose.matrix @ moving.view.T)
    misfit_mm = np.linalg.norm(pose.apply(source_mm) - target_mm, axis=1).max()
    return _Match(pose, float(misfit_mm), float(np.degrees(turn.magnitude())))
