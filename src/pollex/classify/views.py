"""Two flat views of the classes: the plane through their centres, and Fisher's projection."""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.classify.examples import Examples
from pollex.classify.model import Model

GRID = 72  # cells along each side
BORDER_SD = 7.5  # shown around the centres: a little more than a class accepts


@dataclass(frozen=True)
class Plane:
    """Each method's decisions on a grid. Coordinates are lengths from the centres' mean."""

    across: Floats  # (w,)
    up: Floats  # (h,)
    methods: tuple[str, ...]
    regions: Ints  # (methods, h, w) the method's own choice, or UNDECIDED
    accepted: Bools  # (methods, h, w) not "unlike any class"
    groups: Floats  # (g, 2) the mean of each group, projected
    targets: Ints  # (g,)


@dataclass(frozen=True)
class Projection:
    """Each group's mean on Fisher's axes, in standard deviations within a class."""

    groups: Floats  # (g, 2); for two classes (g, 1), with the threshold at 0
    targets: Ints  # (g,)


def plane_of_centres(models: list[Model], examples: Examples) -> Plane:
    """The plane through three centres; for more the closest, and for two the widest."""
    centres, covariances = models[0].centres, models[0].covariances
    origin = centres.mean(axis=0)
    axes = _axes(centres - origin, covariances.mean(axis=0))
    flat = (centres - origin) @ axes.T
    borders = BORDER_SD * np.sqrt(np.einsum("ai,kij,aj->ka", axes, covariances, axes))
    across, up = np.linspace((flat - borders).min(axis=0), (flat + borders).max(axis=0), GRID).T
    grid = origin + np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2) @ axes
    regions = np.array([model.decide(grid) for model in models])
    accepted = np.array([models[0].accepts(grid, chosen) for chosen in regions])
    means, _ = examples.by_group()
    return Plane(
        across=across,
        up=up,
        methods=tuple(model.settings.method for model in models),
        regions=regions.reshape(-1, GRID, GRID),
        accepted=accepted.reshape(-1, GRID, GRID),
        groups=(means.points - origin) @ axes.T,
        targets=means.targets,
    )


def fisher_projection(model: Model, examples: Examples) -> Projection:
    # Late, so that a report can read these results without importing scikit-learn.
    from pollex.classify.fisher import FisherDiscriminant

    within = model.covariances.mean(axis=0)
    fisher = FisherDiscriminant(covariance_floor=within)
    axes = fisher.fit(examples.points, memberships=examples.memberships).axes_[:, :2]
    axes = axes / np.sqrt(np.einsum("ia,ij,ja->a", axes, within, axes).clip(np.finfo(float).tiny))
    means, _ = examples.by_group()
    origin = model.centres.mean(axis=0)
    return Projection((means.points - origin) @ axes, means.targets)


def _axes(centres: Floats, covariance: Floats) -> Floats:
    """(2, d) orthonormal. The first runs from the first class towards the last."""
    # The scatter only settles the directions that the centres leave open.
    span = np.linalg.eigh(centres.T @ centres + 1e-6 * covariance)[1][:, -2:].T
    x, y = span @ (centres[-1] - centres[0])
    angle = np.arctan2(y, x)
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) @ span
    return axes * [[1], [1 if axes[1] @ centres[1] >= 0 else -1]]
