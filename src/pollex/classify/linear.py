"""Boundaries and prototypes, after E. Koriťáková, Analýza a klasifikace dat, lecture 4.

Fisher's discriminant and the minimum-distance classifier are our own. The SVM, least squares and
the perceptron are scikit-learn's, with scales, memberships and the schemes for many classes added.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model
from sklearn.base import TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVC

from pollex.arrays import Bools, Floats, Ints
from pollex.classify.base import Classifier, check_choice, check_positive, feature_scales
from pollex.classify.gaussian import floored
from pollex.classify.normal import best_rows, class_moments

SCHEMES = ("largest", "one_vs_rest", "one_vs_one")
LINEAR_BLOCK = 16_384  # points at a time, so that their scores stay in the processor's cache

Discriminants = Callable[[Floats], Floats]  # points (n, d) to one function for each class, (n, k)

# The least variance in S_W, as a share of the total. A direction in which no class varies
# then decides alone if it parts the classes, and counts for nothing if it does not.
LEAST_VARIANCE = 1e-10

RIDGE = 1e-6  # only so that a constant feature or too few points leave one solution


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
        for sides in _contests(memberships, self.scheme):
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


def _nearness(points: Floats, prototypes: Floats, metric: Floats) -> Floats:
    """(m, n) −½ (x − p)ᵀ metric (x − p) for prototypes (m, d), less the term that all share.

    What is left is linear in x, so it still tells the prototypes apart from far away.
    """
    origin = prototypes.mean(axis=0)
    slopes = (prototypes - origin) @ metric
    scores = slopes @ points.T
    scores -= (slopes * (prototypes + origin)).sum(axis=1, keepdims=True) / 2
    return scores


def _contests(memberships: Floats, scheme: str) -> list[Floats]:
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


@dataclass(frozen=True)
class _Pooled:
    """Classes that share one covariance, S_W."""

    centroids: Floats  # (k, d)
    covariances: Floats  # (k, d, d) each class's own, with the divisor n − 1
    whiten: Floats  # (d, d) S_W⁻¹ = whiten @ whiten.T

    def __call__(self, points: Floats) -> Floats:
        return _nearness(points, self.centroids, self.whiten @ self.whiten.T).T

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


@dataclass(frozen=True)
class _Nearest:
    prototypes: list[Floats]  # (m, d) for each class

    def __call__(self, points: Floats) -> Floats:
        scores = _nearness(points, np.concatenate(self.prototypes), np.eye(points.shape[1]))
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


@dataclass(frozen=True)
class _AgainstRest:
    """Each class's function is its boundary against the rest; two classes share one."""

    origin: Floats  # (d,)
    scales: Floats  # (d,)
    boundaries: list[Any]

    def __call__(self, points: Floats) -> Floats:
        scaled = (points - self.origin) / self.scales
        scores = np.column_stack([each.decision_function(scaled) for each in self.boundaries])
        return np.c_[scores, -scores] if len(self.boundaries) == 1 else scores


class _Wrapper(BoundaryClassifier):
    """Classes count equally, whatever their size. A fuzzy point stands on both sides, weighted."""

    degree: int
    scale: str | ArrayLike

    @abstractmethod
    def _boundary(self) -> Pipeline: ...

    def _fit_discriminants(self, points: Floats, memberships: Floats) -> _AgainstRest:
        check_positive("degree", self.degree, Integral)
        origin, scales = points.mean(axis=0), feature_scales(self.scale, points)
        sizes = memberships.sum(axis=0)
        problems = _contests(memberships * sizes.mean() / sizes, "one_vs_rest")
        boundaries = []
        for sides in problems[:1] if len(sizes) == 2 else problems:
            rows, side = np.nonzero(sides)
            boundary = self._boundary()
            weights = {f"{boundary.steps[-1][0]}__sample_weight": sides[rows, side]}
            boundaries.append(boundary.fit((points[rows] - origin) / scales, side == 0, **weights))
        return _AgainstRest(origin, scales, boundaries)


class SupportVectorMachine(_Wrapper):
    """The boundary with the widest margin: scikit-learn's SVC.

    Parameters
    ----------
    kernel : "linear", "poly" or "rbf"
    degree : of the kernel "poly"
    C : the price of a point inside the margin
    scheme : "largest", "one_vs_rest" or "one_vs_one"
    scale : "each" or "common" to learn it, or what to divide the features by
    """

    def __init__(
        self,
        kernel: str = "linear",
        degree: int = 2,
        C: float = 1.0,
        scheme: str = "largest",
        scale: str | ArrayLike = "each",
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.C = C
        self.scheme = scheme
        self.scale = scale

    def _boundary(self) -> Pipeline:
        check_choice("kernel", self.kernel, ("linear", "poly", "rbf"))
        return make_pipeline(SVC(C=self.C, kernel=self.kernel, degree=self.degree, coef0=1.0))


class _Polynomial(_Wrapper):
    def __init__(
        self, degree: int = 1, scheme: str = "largest", scale: str | ArrayLike = "each"
    ) -> None:
        self.degree = degree
        self.scheme = scheme
        self.scale = scale

    def _mapped(self, linear: Any) -> Pipeline:
        powers = [PolynomialFeatures(self.degree, include_bias=False)] if self.degree > 1 else []
        return make_pipeline(*powers, linear)


class LeastSquares(_Polynomial):
    """The polynomial of `degree` that is closest to +1 in a class and −1 outside it.

    scikit-learn's RidgeClassifier; `scheme` and `scale` are those of `SupportVectorMachine`.
    """

    def _boundary(self) -> Pipeline:
        return self._mapped(linear_model.RidgeClassifier(alpha=RIDGE))


class Perceptron(_Polynomial):
    """A polynomial boundary of `degree`, moved by each point that it gets wrong.

    scikit-learn's Perceptron; `scheme` and `scale` are those of `SupportVectorMachine`.
    """

    def _boundary(self) -> Pipeline:
        return self._mapped(linear_model.Perceptron(random_state=0))
