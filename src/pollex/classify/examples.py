"""What a classifier learns from: points in groups, and how widely new groups may land.

The points of one group are near-copies, so a class seen in three groups has a flat covariance, and
would reject most new ones. What counts is the scatter between groups.
"""

from dataclasses import dataclass, replace

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.classify.normal import class_moments, raise_to_floor, scatter

UNDECIDED = -1  # in place of the index of a class

STRAY_MARGIN_SD = 2.8  # beyond the usual distance from the centre: 4.5 SD in three dimensions
GROUPS_TO_OUTVOTE = 3
LONGEST_STEP_SD = 0.5  # beyond the usual distance, so that near classes stay separable


@dataclass(frozen=True)
class Examples:
    """Points in groups of near-copies, such as the fields of one rest."""

    points: Floats  # (n, d)
    memberships: Floats  # (n, k) each row sums to 1
    groups: Ints  # (n,) the rest of each point
    classes: tuple[str, ...]
    labelled: bool  # the classes were given; otherwise they are clusters, and no truth is known

    @property
    def targets(self) -> Ints:
        """(n,) the class that each point belongs to most."""
        return self.memberships.argmax(axis=1)

    def select(self, rows: Bools | Ints) -> "Examples":
        return replace(
            self,
            points=self.points[rows],
            memberships=self.memberships[rows],
            groups=self.groups[rows],
        )

    def leading(self) -> "Examples":
        """Each point in its strongest class only, with that membership as its weight.

        A class that leads nowhere keeps what it has.
        """
        leads = self.memberships == self.memberships.max(axis=1, keepdims=True)
        return replace(self, memberships=self.memberships * (leads | ~leads.any(axis=0)))

    def finite(self) -> "Examples":
        return self.select(np.all(np.isfinite(self.points), axis=1))

    def thinned(self, count: int) -> "Examples":
        """About `count` points, evenly spread. No group and no class is lost."""
        if len(self.points) <= count:
            return self
        even = np.linspace(0, len(self.points) - 1, count).astype(int)
        _, firsts = np.unique(self.groups, return_index=True)
        missed = firsts[~np.isin(self.groups[firsts], self.groups[even])]
        return self.select(np.unique(np.r_[even, missed, self.memberships.argmax(axis=0)]))

    def by_group(self) -> tuple["Examples", Ints]:
        """One example for each group, its mean, and (n,) each point's row among those."""
        groups, rows, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)

        def means(values: Floats) -> Floats:
            return np.column_stack([np.bincount(rows, column) / sizes for column in values.T])

        points, memberships = means(self.points), means(self.memberships)
        return replace(self, points=points, memberships=memberships, groups=groups), rows


def class_spreads(examples: Examples, min_scatter: float) -> tuple[Floats, Floats]:
    """Centres (k, d) and covariances (k, d, d), none narrower than the pooled scatter.

    `min_scatter`, a length in the points' unit, is the least standard deviation.
    """
    centres, covariances = class_moments(examples.points, examples.memberships)
    means, rows = examples.by_group()
    within = scatter(examples.points - means.points[rows], np.full(len(rows), 1 / len(rows)))
    pooled = raise_to_floor(within + _between_groups(means), min_scatter**2 * np.eye(len(within)))
    # A centre found from m groups is itself off by 1/m of that variance.
    group_counts = np.maximum(means.memberships.sum(axis=0), 1.0)
    floors = pooled * (1 + 1 / group_counts)[:, None, None]
    return centres, raise_to_floor(covariances, floors)


def stray_points(examples: Examples, min_scatter: float) -> Bools:
    """(n,) the points of groups that lie far from most groups of their class.

    One group half-way to another class would stretch its own class until it looked ordinary.
    """
    means, rows = examples.by_group()
    distances = np.full(len(means.points), np.nan)
    for target in range(len(examples.classes)):
        own = means.targets == target
        if own.sum() >= GROUPS_TO_OUTVOTE:
            offsets = means.points[own] - np.median(means.points[own], axis=0)
            distances[own] = np.linalg.norm(offsets, axis=1)
    if np.isnan(distances).all():
        return np.zeros(len(rows), bool)
    usual_sd = np.sqrt(examples.points.shape[1])
    deviation = max(min_scatter, np.nanmedian(distances) / usual_sd)
    stray = distances > deviation * (usual_sd + STRAY_MARGIN_SD)
    # A class that is wide all over, or known only from stray groups, keeps them.
    mass = means.memberships
    is_wide = mass[stray].sum(axis=0) >= mass.sum(axis=0) / 2
    return (stray & ~(mass[:, is_wide] > 0).any(axis=1))[rows]


def widened(points: Floats, targets: Ints, covariances: Floats) -> Floats:
    """Points (n, d) moved at random, so that each class gets about its covariance (k, d, d).

    This is the floor for a method that has no covariance. A class that is wide enough stays put.
    """
    steps = np.random.default_rng(0).normal(size=points.shape)
    longest = np.sqrt(points.shape[1]) + LONGEST_STEP_SD
    steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True) / longest, 1)
    moved = points.copy()
    for target in np.unique(targets):
        own = targets == target
        _, (present,) = class_moments(points[own], np.ones((own.sum(), 1)))
        lacking, axes = np.linalg.eigh(covariances[target] - present)
        moved[own] += steps[own] @ (axes * np.sqrt(lacking.clip(0))) @ axes.T
    return moved


def _between_groups(means: Examples) -> Floats:
    """(d, d) unbiased covariance of the groups' means about their classes' centres."""
    _, covariances = class_moments(means.points, means.memberships)
    counts = means.memberships.sum(axis=0)
    freedom = max(counts.sum() - len(counts), 1.0)
    return np.einsum("k,kij->ij", counts, covariances) / freedom
