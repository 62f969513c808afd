"""Bundle adjustment: both lenses, the second camera's pose and the target's pose in each view.

The world is camera 1's frame. Where the target moves, each view also has a small lag of its own
between the cameras, so neither the offset of two videos nor their rates need be exact.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from pollex.arrays import Bools, Floats, Names
from pollex.geometry.camera import Camera
from pollex.geometry.pose import Pose
from pollex.geometry.rig import StereoRig

LENS_TERMS = ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3")
LAG_COST_PX_S = 5.0  # a lag of 20 ms weighs as much as one corner that is 0.1 px off
MAX_STEPS = 60
SETTLED = 1e-5  # relative fall of the cost in one step


@dataclass(frozen=True)
class Views:
    """A rigid target, seen v times by both cameras."""

    names: Names  # of what is judged singly: the views of a board, or the points of an object
    points_mm: Floats  # (n, 3) in the target's frame
    corners_px: Floats  # (2, v, n, 2), NaN where not seen
    velocity_px_s: Floats  # (v, n, 2) in camera 2; zero for stills

    def without(self, hidden: Bools) -> "Views":
        """With the corners that a mask, broadcast to (2, v, n), marks taken as not seen."""
        return replace(self, corners_px=np.where(hidden[..., None], np.nan, self.corners_px))


@dataclass(frozen=True)
class Bundle:
    """Everything that is adjusted."""

    rig: StereoRig
    poses: tuple[Pose, ...]  # target to world, for each view
    lags_s: Floats  # (v,)

    def simultaneous_px(self, views: Views) -> Floats:
        """The corners, with camera 2's moved to camera 1's instant."""
        first, second = views.corners_px
        return np.stack([first, second + views.velocity_px_s * self.lags_s[:, None, None]])

    def world_mm(self, views: Views) -> Floats:
        """(v, n, 3) where the target's points were."""
        return np.stack([pose.apply(views.points_mm) for pose in self.poses])

    def residuals_px(self, views: Views) -> Floats:
        """(2, v, n, 2) projected minus seen."""
        return self.rig.project(self.world_mm(views)) - self.simultaneous_px(views)

    def cost(self, views: Views, weights: Floats) -> float:
        """The sum of squares that `adjust` lowers; `weights` is (2, v)."""
        residuals = np.nan_to_num(self.residuals_px(views)) * weights[..., None, None]
        return float((residuals**2).sum() + ((LAG_COST_PX_S * self.lags_s) ** 2).sum())


def adjust(bundle: Bundle, views: Views, terms: tuple[str, ...], weights: Floats) -> Bundle:
    """Levenberg-Marquardt from `bundle`, with only the named `LENS_TERMS` free."""
    free = np.r_[np.tile(np.isin(LENS_TERMS, terms), 2), np.ones(6, bool)]
    cost, damping = bundle.cost(views, weights), 1e-9
    for _ in range(MAX_STEPS):
        equations = _normal_equations(bundle, views, weights, free)
        while damping < 1e3:
            trial = _moved(bundle, free, *_solve(equations, damping))
            if (trial_cost := trial.cost(views, weights)) <= cost * (1 + 1e-12):
                break
            damping *= 30
        else:
            break
        bundle, cost, fall, damping = trial, trial_cost, cost - trial_cost, damping / 10
        if fall <= SETTLED * cost:
            break
    return bundle


def _normal_equations(bundle: Bundle, views: Views, weights: Floats, free: Bools) -> Floats:
    """(v, m, m) JᵀJ of each view. Columns: the shared unknowns, its own seven, the residual."""
    world_mm = bundle.world_mm(views)
    turned_mm = world_mm - np.array([pose.translation_mm for pose in bundle.poses])[:, None]
    count, shared = len(LENS_TERMS), len(free)
    jacobian = np.zeros((*views.corners_px.shape, shared + 8))
    for index, camera in enumerate(bundle.rig.cameras):
        local_mm = camera.pose.apply(world_mm)
        by_point, by_lens = _projection_slopes(camera, local_mm)
        by_world = by_point @ camera.pose.matrix
        jacobian[index, ..., index * count : (index + 1) * count] = by_lens
        jacobian[index, ..., shared : shared + 6] = _by_motion(turned_mm, by_world)
    jacobian[1, ..., 2 * count : shared] = _by_motion(local_mm - camera.translation_mm, by_point)
    jacobian[1, ..., -2] = -views.velocity_px_s
    jacobian[..., -1] = bundle.residuals_px(views)
    jacobian[np.isnan(jacobian[..., -1])] = 0
    jacobian = jacobian[..., np.r_[free, np.ones(8, bool)]] * weights[..., None, None, None]
    rows = np.moveaxis(jacobian, 1, 0).reshape(len(world_mm), -1, jacobian.shape[-1])
    equations = rows.transpose(0, 2, 1) @ rows
    equations[:, -2, -2] += LAG_COST_PX_S**2
    equations[:, -2, -1] += LAG_COST_PX_S**2 * bundle.lags_s
    return np.asarray(equations)


def _projection_slopes(camera: Camera, local_mm: Floats) -> tuple[Floats, Floats]:
    """Derivatives of the pixels by the points, (v, n, 2, 3), and by the lens, (v, n, 2, 9)."""
    still = np.zeros(3)
    _, slopes = cv2.projectPoints(
        local_mm.reshape(-1, 3), still, still, camera.matrix, camera.distortions
    )
    shaped = np.asarray(slopes, float).reshape(*local_mm.shape[:2], 2, -1)
    return shaped[..., 3:6], shaped[..., 6:]


def _by_motion(arm_mm: Floats, by_point: Floats) -> Floats:
    """Derivatives by a small turn of `arm_mm` and by a shift, from those by the point."""
    return np.concatenate([np.cross(arm_mm[..., None, :], by_point), by_point], axis=-1)


def _solve(equations: Floats, damping: float) -> tuple[Floats, Floats]:
    """Steps for the shared unknowns and (v, 7) for the views', by the Schur complement."""
    size = equations.shape[1] - 1
    # The constant keeps a view with no corners, such as one that is held out, where it is.
    damped = equations[:, :size, :size] * (1 + damping * np.eye(size)) + 1e-9 * np.eye(size)
    system = np.concatenate([damped, -equations[:, :size, size:]], axis=2)
    own = np.linalg.solve(system[:, -7:, -8:-1], system[:, -7:])
    reduced = (system[:, :-7] - system[:, :-7, -8:-1] @ own).sum(axis=0)
    shared_step = np.linalg.solve(reduced[:, :-8], reduced[:, -1])
    return shared_step, own[:, :, -1] - own[:, :, :-8] @ shared_step


def _moved(bundle: Bundle, free: Bools, shared_step: Floats, own_steps: Floats) -> Bundle:
    step = np.zeros(len(free))
    step[free] = shared_step
    first, second = (
        replace(
            camera,
            matrix=camera.matrix + np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 0]]),
            distortions=camera.distortions + distortions,
        )
        for camera, (fx, fy, cx, cy, *distortions) in zip(
            bundle.rig.cameras, step[:-6].reshape(2, -1), strict=True
        )
    )
    return Bundle(
        StereoRig((first, second.placed(_nudged(second.pose, step[-6:])))),
        tuple(map(_nudged, bundle.poses, own_steps)),
        bundle.lags_s + own_steps[:, 6],
    )


def _nudged(pose: Pose, step: Floats) -> Pose:
    turn = Pose(step[:3], step[3:6]).matrix
    return Pose.from_matrix(turn @ pose.matrix, pose.translation_mm + step[3:6])
