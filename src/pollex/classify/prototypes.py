"""The minimum-distance classifier, after E. Koriťáková."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from pollex.arrays import Floats
from pollex.classify.base import check_positive
from pollex.classify.normal import class_moments
from pollex.classify.schemes import BoundaryClassifier, nearness


@dataclass(frozen=True)
class _Nearest:
    prototypes: list[Floats]  # (m, d) for each class

    def __call__(self, points: Floats) -> Floats:
        scores = nearness(points, np.concatenate(self.prototypes), np.eye(points.shape[1]))
        ends = np.cumsum([len(own) for own in self.prototypes])
        return np.array([own.max(axis=0) for own in np.split(scores, ends[:-1])]).T


class MinimumDistance(BoundaryClassifier):
    """The class of the nearest prototype, by Euclidean distance.

    Parameters
    ----------
    prototypes : how many for each class
        One is the centroid. More are found by k-means, and make the boundary piecewise linear.
    scheme : "largest", "one_vs_rest" or "one_vs_one"

    Attributes
    ----------
    prototypes_ : for each class (m, d); m is less than asked if it has fewer distinct points
    """

    def __init__(self, prototypes: int = 1, scheme: str = "largest") -> None:
        self.prototypes = prototypes
        self.scheme = scheme

    def _fit(self, points: Floats, memberships: Floats) -> None:
        check_positive("prototypes", self.prototypes, Integral)
        super()._fit(points, memberships)
        whole = self.discriminants_[0]
        if self.scheme != "largest":
            whole = self._fit_discriminants(points, memberships)
        self.prototypes_ = whole.prototypes

    def _fit_discriminants(self, points: Floats, memberships: Floats) -> _Nearest:
        return _Nearest([self._place(points[own > 0], own[own > 0]) for own in memberships.T])

    def _place(self, points: Floats, weights: Floats) -> Floats:
        clusters = np.zeros(len(points), int)
        if self.prototypes > 1:
            from sklearn.cluster import KMeans  # slow to import, and centroids need none

            count = min(self.prototypes, len(np.unique(points, axis=0)))
            clusters = KMeans(count, n_init=3, random_state=0).fit_predict(points, None, weights)
        # The centres of k-means itself differ in their last bits with the number of threads.
        shares = (clusters[:, None] == np.unique(clusters)) * weights[:, None]
        return class_moments(points, shares)[0]
