"""Three ways from boundaries between two classes to a choice among many."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pollex.arrays import Bools, Floats, Ints
from pollex.classify.base import Classifier, check_choice
from pollex.classify.normal import best_rows

SCHEMES = ("largest", "one_vs_rest", "one_vs_one")
LINEAR_BLOCK = 16_384  # points at a time, so that their scores stay in the processor's cache

Discriminants = Callable[[Floats], Floats]  # points (n, d) to one function for each class, (n, k)


class BoundaryClassifier(Classifier):
    """A classifier with a `scheme`.

    largest: the class whose discriminant function is largest; no point is left undecided.
    one_vs_rest: the only class that beats all others taken together.
    one_vs_one: the class that beats each other class.
    Where the last two decide nothing, `predict` gives the class that came closest.
    """

    scheme: str

    def decision_function(self, X: ArrayLike) -> Floats:
        """(n, k) the largest wins. For two classes (n,), and positive for the second."""
        scores = self._scores(self._queries(X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def undecided(self, X: ArrayLike) -> Bools:
        """(n,) the points that no class claims, or more than one."""
        scores = self._scores(self._queries(X))
        if self.scheme == "largest":
            return np.zeros(len(scores), bool)
        return (scores > 0).sum(axis=1) != 1

    @abstractmethod
    def _fit_discriminants(self, points: Floats, memberships: Floats) -> Discriminants:
        """For the classes, or the two sides, in the columns of `memberships`."""

    def _fit(self, points: Floats, memberships: Floats) -> None:
        check_choice("scheme", self.scheme, SCHEMES)
        self.discriminants_: list[Any] = []
        for sides in contests(memberships, self.scheme):
            involved = sides.any(axis=1)
            self.discriminants_.append(self._fit_discriminants(points[involved], sides[involved]))

    def _choose(self, points: Floats) -> Ints:
        blocks = np.array_split(points, len(points) // LINEAR_BLOCK + 1)
        return np.concatenate([best_rows(self._scores(b).T, np.maximum) for b in blocks], dtype=int)

    def _scores(self, points: Floats) -> Floats:
        if self.scheme == "largest":
            return self.discriminants_[0](points)
        leads = [np.subtract(*functions(points).T) for functions in self.discriminants_]
        if self.scheme == "one_vs_rest":
            return np.column_stack(leads)
        worst = np.full((len(self.classes_), len(points)), np.inf)
        for (first, second), lead in zip(combinations(range(len(worst)), 2), leads, strict=True):
            worst[first] = np.minimum(worst[first], lead)
            worst[second] = np.minimum(worst[second], -lead)
        return worst.T


def nearness(points: Floats, prototypes: Floats, metric: Floats) -> Floats:
    """(m, n) −½ (x − p)ᵀ metric (x − p) for prototypes (m, d), less the term that all share.

    What is left is linear in x, so it still tells the prototypes apart from far away.
    """
    origin = prototypes.mean(axis=0)
    slopes = (prototypes - origin) @ metric
    scores = slopes @ points.T
    scores -= (slopes * (prototypes + origin)).sum(axis=1, keepdims=True) / 2
    return scores


def contests(memberships: Floats, scheme: str) -> list[Floats]:
    """The memberships of each problem that the scheme has to solve."""
    classes = range(memberships.shape[1])
    if scheme == "one_vs_one":
        return [memberships[:, pair] for pair in combinations(classes, 2)]
    if scheme == "one_vs_rest":
        return [
            np.c_[memberships[:, own], np.delete(memberships, own, axis=1).sum(axis=1)]
            for own in classes
        ]
    return [memberships]
