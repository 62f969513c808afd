"""Bundle adjustment: every lens, every camera's pose but the first, and the target's poses.

The world is the first camera's frame. Where the target moves, each camera has a small lag of its
own in each view, so neither the offsets between videos nor their rates need be exact.

The solver is Levenberg-Marquardt with the Schur complement (Hartley and Zisserman, Multiple View
Geometry, appendix 6). SciPy's `least_squares` takes a hundred times as long over the same minimum,
and a calibration needs a dozen adjustments.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Names
from pollex.geometry.camera import ZERO, Camera, Pose
from pollex.geometry.triangulate import Rig

LENS_TERMS = ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3")
PINHOLE = LENS_TERMS[:4]
OPTIONAL_TERMS = (("k1",), ("k2",), ("p1", "p2"), ("k3",))
PER_CAMERA = len(LENS_TERMS) + 6  # unknowns: the lens, then a turn and a shift
LAG_COST_PX_S = 5.0  # a lag of 20 ms weighs as much as one corner that is 0.1 px off
MAX_STEPS = 60
SETTLED = 1e-5  # share of the cost that a further step would gain
# A term must lower the cost by both: its noise variances, and a share, as errors are correlated.
MIN_GAIN_VARIANCES, MIN_GAIN_SHARE = 8.0, 0.01
OUTLIER_RATIO = 5.0  # of a view's error to the median view's, and a corner's to its view's
HARMLESS_PX = 0.15  # nothing that fits this well is an outlier
REWEIGHTINGS = 4


@dataclass(frozen=True)
class Views:
    """A rigid target with n points, seen in v poses by c cameras."""

    names: Names  # of what is judged singly: the views of a board, or the points of an object
    points_mm: Floats  # (n, 3) in the target's frame
    corners_px: Floats  # (c, v, n, 2), NaN where not seen
    velocity_px_s: Floats  # (c, v, n, 2); zero for stills, and for the first camera

    @property
    def seen(self) -> Bools:
        """(c, v, n)"""
        return np.isfinite(self.corners_px[..., 0])

    def without(self, hidden: Bools) -> "Views":
        """With the corners that a mask, broadcast to (c, v, n), marks taken as not seen."""
        return replace(self, corners_px=np.where(hidden[..., None], np.nan, self.corners_px))


@dataclass(frozen=True)
class Bundle:
    """Everything that is adjusted, with what it is adjusted to."""

    views: Views
    rig: Rig
    poses: tuple[Pose, ...]  # target to world, for each view
    terms: tuple[str, ...]  # those of `LENS_TERMS` that are free
    lags_s: Floats  # (c, v)
    weights: Floats  # (c, v)

    @classmethod
    def start(
        cls, views: Views, rig: Rig, poses: Sequence[Pose], terms: tuple[str, ...]
    ) -> "Bundle":
        shape = views.corners_px.shape[:2]
        return cls(views, rig, tuple(poses), terms, np.zeros(shape), np.ones(shape))

    @property
    def simultaneous_px(self) -> Floats:
        """The corners, moved to one instant in each view."""
        return self.views.corners_px + self.views.velocity_px_s * self.lags_s[..., None, None]

    @property
    def world_mm(self) -> Floats:
        """(v, n, 3) where the target's points were."""
        return np.stack([pose.apply(self.views.points_mm) for pose in self.poses])

    def errors_px(self, views: Views) -> Floats:
        """(c, v, n) distance of each corner of `views` from its projection."""
        seen_px = replace(self, views=views).simultaneous_px
        return np.linalg.norm(self.rig.project(self.world_mm) - seen_px, axis=-1)


def adjust(bundle: Bundle) -> Bundle:
    """The bundle with the least weighted sum of squared errors in the pictures."""
    equations, damping = _normal_equations(bundle), 1e-9
    for _ in range(MAX_STEPS):
        shared, own, gain = _solve(equations, bundle.terms, damping)
        trial = _moved(bundle, shared, own)
        if gain <= SETTLED * _cost(equations):
            return trial
        if _cost(at_trial := _normal_equations(trial)) <= _cost(equations):
            bundle, equations, damping = trial, at_trial, damping / 10
        else:
            damping *= 30
    return bundle


def adjust_robustly(bundle: Bundle) -> Bundle:
    """Views that fit badly count less, and are left out, like single corners, if far worse."""
    views = bundle.views
    for _ in range(REWEIGHTINGS):
        bundle = adjust(bundle)
        errors_px = bundle.errors_px(views)
        typical_px = np.ma.median(np.ma.masked_invalid(errors_px), axis=2).filled(np.nan) + 1e-9
        usual_px = np.nanmedian(typical_px, axis=1, keepdims=True)
        kept = views.without(_outlying(errors_px, np.maximum(typical_px, usual_px)[..., None]))
        before = bundle
        bundle = replace(bundle, views=kept, weights=np.fmin(1, usual_px / typical_px))
        if abs(bundle.weights - before.weights).max() < 0.1:
            break
    spoilt = _outlying(typical_px, usual_px).sum(axis=0) > 0
    return adjust(replace(bundle, views=kept.without(spoilt[:, None])))


def _outlying(error_px: Floats, usual_px: Floats) -> Bools:
    return error_px > np.maximum(OUTLIER_RATIO * usual_px, HARMLESS_PX)


def add_lens_terms(bundle: Bundle) -> Bundle:
    """Free each of `OPTIONAL_TERMS` that lowers an adjusted bundle's cost by more than chance."""
    cameras, equations = len(bundle.rig.cameras), _normal_equations(bundle)
    for group in (group for group in OPTIONAL_TERMS if group[0] not in bundle.terms):
        terms = (*bundle.terms, *group)
        unknowns = cameras * len(terms) + 6 * (cameras - 1 + len(bundle.poses))
        if (freedom := 2 * bundle.views.seen.sum() - unknowns) < len(terms):
            break
        _, _, gain = _solve(equations, terms, damping=1e-12)  # the score test
        needed = max(MIN_GAIN_SHARE, MIN_GAIN_VARIANCES * cameras * len(group) / freedom)
        if gain > needed * (_cost(equations) - gain):
            bundle = adjust(replace(bundle, terms=terms))
            equations = _normal_equations(bundle)
    return bundle


def refits(bundle: Bundle, folds: Sequence[Bools]) -> list[Bundle]:
    """An adjusted bundle without each of the (v, n) masks of corners in turn."""
    if len(bundle.poses) == 1:
        return [adjust(replace(bundle, views=bundle.views.without(fold))) for fold in folds]
    # Whole views are left out, so near the minimum one step on the others' equations is enough.
    equations = _normal_equations(bundle)
    others = (equations * (fold.sum(axis=1) == 0)[:, None, None] for fold in folds)
    return [_moved(bundle, *_solve(each, bundle.terms, 1e-12)[:2]) for each in others]


def _normal_equations(bundle: Bundle) -> Floats:
    """(v, m, m) JᵀJ of each view, with the residuals as J's last column.

    The columns before are `PER_CAMERA` for each camera, the view's pose, and each camera's lag.
    """
    count, world_mm = len(bundle.rig.cameras), bundle.world_mm
    arm_mm = world_mm - np.array([pose.translation_mm for pose in bundle.poses])[:, None]
    shared = count * PER_CAMERA
    equations = np.zeros((len(world_mm), shared + 7 + count, shared + 7 + count))
    for index, seen_px in enumerate(bundle.simultaneous_px):
        camera, lag = bundle.rig.cameras[index], shared + 6 + index
        local_mm = camera.pose.apply(world_mm)
        shown_px, by_point, by_lens = _projection(camera, local_mm)
        blocks = [
            by_lens,
            _by_motion(local_mm - camera.translation_mm, by_point),
            _by_motion(arm_mm, by_point @ camera.pose.matrix),
            -bundle.views.velocity_px_s[index, ..., None],
            (shown_px - seen_px)[..., None],
        ]
        jacobian = np.concatenate(blocks, axis=-1)
        jacobian[np.isnan(seen_px)] = 0
        rows = jacobian.reshape(len(world_mm), -1, jacobian.shape[-1])
        prior = np.zeros_like(rows[:, :1])
        prior[:, 0, -2], prior[:, 0, -1] = LAG_COST_PX_S, LAG_COST_PX_S * bundle.lags_s[index]
        rows = np.hstack([rows * bundle.weights[index, :, None, None], prior])
        columns = np.r_[index * PER_CAMERA + np.arange(PER_CAMERA), shared : shared + 6, lag, -1]
        equations[:, columns[:, None], columns] += rows.swapaxes(1, 2) @ rows
    return equations


def _cost(equations: Floats) -> float:
    return float(equations[:, -1, -1].sum())


def _projection(camera: Camera, local_mm: Floats) -> tuple[Floats, Floats, Floats]:
    """The (v, n, 2) pixels, and their derivatives by the points and by `LENS_TERMS`."""
    shape = (*local_mm.shape[:2], 2)
    shown_px, slopes = cv2.projectPoints(
        local_mm.reshape(-1, 3), ZERO, ZERO, camera.matrix, camera.distortions
    )
    by = np.asarray(slopes, float).reshape(*shape, -1)
    return np.asarray(shown_px, float).reshape(shape), by[..., 3:6], by[..., 6:]


def _by_motion(arm_mm: Floats, by_point: Floats) -> Floats:
    """Derivatives by a small turn of `arm_mm` and by a shift, from those by the point."""
    return np.concatenate([np.cross(arm_mm[..., None, :], by_point), by_point], axis=-1)


def _solve(
    equations: Floats, terms: tuple[str, ...], damping: float
) -> tuple[Floats, Floats, float]:
    """The (c, PER_CAMERA) steps of the cameras, those of the views, and the gain they promise."""
    count = (equations.shape[1] - 7) // (PER_CAMERA + 1)
    free = np.tile(np.r_[np.isin(LENS_TERMS, terms), np.ones(6, bool)], (count, 1))
    free[0, -6:] = False
    shared, own = np.flatnonzero(free), np.arange(free.size, equations.shape[1] - 1)
    # The constant keeps a view with no corners, such as one that is held out, where it is.
    diagonal = np.eye(equations.shape[1])
    damped = equations * (1 + damping * diagonal) + 1e-9 * diagonal
    with_residual = np.r_[shared, -1]
    coupling = damped[:, own[:, None], with_residual]
    eliminated = np.linalg.solve(damped[:, own[:, None], own], coupling)
    reduced = damped[:, shared[:, None], with_residual] - (
        coupling[..., :-1].swapaxes(1, 2) @ eliminated
    )
    step = np.linalg.solve(reduced.sum(axis=0)[:, :-1], -reduced.sum(axis=0)[:, -1])
    own_steps = -eliminated @ np.r_[step, 1]
    gain = -(equations[:, shared, -1] @ step).sum() - (equations[:, own, -1] * own_steps).sum()
    camera_steps = np.zeros(free.shape)
    camera_steps[free] = step
    return camera_steps, own_steps, float(gain)


def _moved(bundle: Bundle, camera_steps: Floats, view_steps: Floats) -> Bundle:
    cameras = []
    for camera, step in zip(bundle.rig.cameras, camera_steps, strict=True):
        fx, fy, cx, cy = step[:4]
        matrix = camera.matrix + np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 0]])
        lens = replace(camera, matrix=matrix, distortions=camera.distortions + step[4:-6])
        cameras.append(lens.placed(_nudged(camera.pose, step[-6:])))
    return replace(
        bundle,
        rig=Rig(tuple(cameras)),
        poses=tuple(map(_nudged, bundle.poses, view_steps)),
        lags_s=bundle.lags_s + view_steps[:, 6:].T,
    )


def _nudged(pose: Pose, step: Floats) -> Pose:
    turn = Pose(step[:3], ZERO).matrix
    return Pose.from_matrix(turn @ pose.matrix, pose.translation_mm + step[3:6])
