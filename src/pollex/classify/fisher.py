"""Fisher's linear discriminant, after E. Koriťáková."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from pollex.arrays import Floats
from pollex.classify.base import feature_scales
from pollex.classify.gaussian import floored
from pollex.classify.normal import class_moments
from pollex.classify.schemes import BoundaryClassifier, nearness

# The least variance in S_W, as a share of the total. A direction in which no class varies
# then decides alone if it parts the classes, and counts for nothing if it does not.
LEAST_VARIANCE = 1e-10


@dataclass(frozen=True)
class _Pooled:
    """Classes that share one covariance, S_W."""

    centroids: Floats  # (k, d)
    covariances: Floats  # (k, d, d) each class's own, with the divisor n − 1
    whiten: Floats  # (d, d) S_W⁻¹ = whiten @ whiten.T

    def __call__(self, points: Floats) -> Floats:
        return nearness(points, self.centroids, self.whiten @ self.whiten.T).T

    def boundary(self, first: int, second: int) -> tuple[Floats, float, float]:
        """w, the threshold and J(w) between two of the classes."""
        pair = [first, second]
        w = self.whiten @ self.whiten.T @ np.subtract(*self.centroids[pair])
        projected = self.centroids[pair] @ w
        variance = max(w @ self.covariances[pair].sum(axis=0) @ w, np.finfo(float).eps)
        return w, projected.mean(), np.ptp(projected) ** 2 / variance

    def canonical_axes(self) -> Floats:
        """(d, min(d, k − 1)) the directions that part the centroids best, in units of S_W."""
        white = (self.centroids - self.centroids.mean(axis=0)) @ self.whiten
        axes = np.linalg.svd(white, full_matrices=False)[2][: len(white) - 1].T
        return self.whiten @ axes * np.where(white[0] @ axes > 0, -1, 1)


class FisherDiscriminant(TransformerMixin, BoundaryClassifier):
    """Projects on w = S_W⁻¹ (x̄₁ − x̄₂), and cuts midway between the projected centroids.

    Parameters
    ----------
    scheme : "largest", "one_vs_rest" or "one_vs_one"
    covariance_floor : a variance or a (d, d) covariance, optional
        S_W is no narrower than this in any direction.

    Attributes
    ----------
    w_ : (d,) points towards the first class
    threshold_ : a point with x @ w_ above it is of the first class
    criterion_ : J(w) = (ȳ₁ − ȳ₂)² / (s₁² + s₂²)
        With more than two classes these three have a row for each boundary: for each pair of
        classes in order, or with "one_vs_rest" for each class.
    axes_ : (d, m) what `transform` projects on: w_, or for more classes the canonical axes
    """

    def __init__(self, scheme: str = "largest", covariance_floor: ArrayLike | None = None) -> None:
        self.scheme = scheme
        self.covariance_floor = covariance_floor

    def transform(self, X: ArrayLike) -> Floats:
        """(n, m) Fisher's projection."""
        return self._queries(X) @ self.axes_

    def _fit(self, points: Floats, memberships: Floats) -> None:
        super()._fit(points, memberships)
        boundaries = [
            pooled.boundary(*pair)
            for pooled in self.discriminants_
            for pair in combinations(range(len(pooled.centroids)), 2)
        ]
        if len(self.classes_) == 2:
            self.w_, self.threshold_, self.criterion_ = boundaries[0]
            self.axes_ = self.w_[:, None]
        else:
            self.w_, self.threshold_, self.criterion_ = map(np.array, zip(*boundaries, strict=True))
            self.axes_ = self._fit_discriminants(points, memberships).canonical_axes()

    def _fit_discriminants(self, points: Floats, memberships: Floats) -> _Pooled:
        centroids, covariances = class_moments(points, memberships)
        sizes = memberships.sum(axis=0)[:, None, None]
        scatters = sizes * covariances
        within = scatters.sum(axis=0) / max(sizes.sum() - len(sizes), 1)
        within = floored(within, self.covariance_floor)
        scales = feature_scales("each", points)
        variances, axes = np.linalg.eigh(within / np.outer(scales, scales))
        whiten = axes / np.sqrt(np.maximum(variances, LEAST_VARIANCE)) / scales[:, None]
        return _Pooled(centroids, scatters / np.maximum(sizes - 1, 1), whiten)
