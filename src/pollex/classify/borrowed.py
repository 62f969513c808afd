"""scikit-learn's SVM, least squares and perceptron, with scales, memberships and schemes."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVC

from pollex.arrays import Floats
from pollex.classify.base import check_choice, check_positive, feature_scales
from pollex.classify.schemes import BoundaryClassifier, contests

RIDGE = 1e-6  # only so that a constant feature or too few points leave one solution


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


class _Borrowed(BoundaryClassifier):
    """Classes count equally, whatever their size. A fuzzy point stands on both sides, weighted."""

    degree: int
    scale: str | ArrayLike

    @abstractmethod
    def _boundary(self) -> Pipeline: ...

    def _fit_discriminants(self, points: Floats, memberships: Floats) -> _AgainstRest:
        check_positive("degree", self.degree, Integral)
        origin, scales = points.mean(axis=0), feature_scales(self.scale, points)
        sizes = memberships.sum(axis=0)
        problems = contests(memberships * sizes.mean() / sizes, "one_vs_rest")
        boundaries = []
        for sides in problems[:1] if len(sizes) == 2 else problems:
            rows, side = np.nonzero(sides)
            boundary = self._boundary()
            weights = {f"{boundary.steps[-1][0]}__sample_weight": sides[rows, side]}
            boundaries.append(boundary.fit((points[rows] - origin) / scales, side == 0, **weights))
        return _AgainstRest(origin, scales, boundaries)


class SupportVectorMachine(_Borrowed):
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


class _Polynomial(_Borrowed):
    def __init__(
        self, degree: int = 1, scheme: str = "largest", scale: str | ArrayLike = "each"
    ) -> None:
        self.degree = degree
        self.scheme = scheme
        self.scale = scale

    def _mapped(self, linear: Any) -> Pipeline:
        return make_pipeline(PolynomialFeatures(self.degree, include_bias=False), linear)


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
