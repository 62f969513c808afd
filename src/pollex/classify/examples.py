"""What a classifier learns from."""

from dataclasses import dataclass, replace

import numpy as np

from pollex.arrays import Bools, Floats, Ints

UNDECIDED = -1  # in place of the index of a class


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
