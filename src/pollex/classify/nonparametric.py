"""What the fuzzy non-parametric classifiers of Chernenkiy and Ptitsyn share."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from pollex.arrays import Floats, Ints
from pollex.classify.base import Classifier, check_positive, class_priors, feature_scales

ROUNDING = 1e-9  # sums and scores that differ by less, relatively, are equal


class Nonparametric(Classifier):
    """Keeps the training set, with each feature divided by its scale."""

    priors: str | ArrayLike
    scale: str | ArrayLike

    def predict_proba(self, X: ArrayLike) -> Floats:
        """(n, k) the scores, normalised over the classes."""
        return softmax(self._log_scores(self._scaled(self._queries(X))), axis=1)

    @abstractmethod
    def _log_scores(self, queries: Floats) -> Floats:
        """(n, k) at scaled points, priors included; each row may be off by a constant."""

    def _fit(self, points: Floats, memberships: Floats) -> None:
        self.scale_ = feature_scales(self.scale, points)
        self._origin = points.mean(axis=0)
        self._points, self._memberships = self._scaled(points), memberships.copy()
        self._sizes = memberships.sum(axis=0)
        self.priors_ = class_priors(self.priors, self._sizes)
        # As written, the scores weigh each class by its size.
        self._log_weights = np.log(self.priors_ * self._sizes.sum() / self._sizes)
        # A constant feature adds no dimension to a volume.
        self._dimensions = max(np.isfinite(self.scale_).sum(), 1)

    def _choose(self, points: Floats) -> Ints:
        return first_best(self._log_scores(self._scaled(points)))

    def _scaled(self, points: Floats) -> Floats:
        return (points - self._origin) / self.scale_

    def _neighbours(self, k: float | None) -> float:
        if k is None:
            return np.sqrt(len(self._points))
        check_positive("k", k)
        return k

    def _quotas(self, k: float | None, q: float | None) -> Floats:
        """(k,) Q_j: k times the class's mean membership, or q for all."""
        if q is None:
            return self._neighbours(k) * self._sizes / len(self._points)
        check_positive("q", q)
        return np.full(len(self._sizes), float(q))


def first_best(log_scores: Floats) -> Ints:
    """(n,) a tie goes to the first class, and not to rounding, which changes with the unit."""
    return (log_scores >= log_scores.max(axis=1, keepdims=True) - ROUNDING).argmax(axis=1)
