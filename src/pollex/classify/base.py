"""What all estimators share: checked input, fuzzy memberships, priors and scales."""

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from pollex.arrays import Floats, Ints

MAX_MAGNITUDE = 1e50  # squared distances, and polynomials of degree five, stay finite
SUM_TOLERANCE = 1e-6  # of shares that must sum to 1
CONSTANT = 1e-12  # a feature that varies by less, relative to its size, shows only rounding


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """A classifier that learns from crisp labels or from fuzzy memberships."""

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, memberships: ArrayLike | None = None
    ) -> Self:
        """Learn from points X (n, d) with labels y (n,), or with memberships (n, k).

        Each row of `memberships` sums to 1. Its columns are the sorted values of y, which then
        only names the classes; with no y they are called 0 to k - 1.
        """
        if y is None and memberships is not None:
            points = validate_data(self, X, dtype=np.float64)
            self.classes_ = np.arange(check_array(memberships).shape[1])
        else:
            points, y = validate_data(self, X, y, dtype=np.float64)
            check_classification_targets(y)
            self.classes_, targets = np.unique(y, return_inverse=True)
            if memberships is None:
                memberships = np.eye(len(self.classes_))[targets]
        if len(self.classes_) < 2:
            raise ValueError("Training needs two classes or more, but got one class.")
        self._fit(_bounded(points), self._checked_memberships(memberships, len(points)))
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """(n,) the class of each point."""
        chosen = self._choose(self._queries(X))
        return self.classes_.take(chosen)

    @abstractmethod
    def _fit(self, points: Floats, memberships: Floats) -> None: ...

    @abstractmethod
    def _choose(self, points: Floats) -> Ints:
        """(n,) indices into `classes_`."""

    def _queries(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        points = validate_data(self, X, dtype=np.float64, reset=False, ensure_all_finite=False)
        return _bounded(points)

    def _checked_memberships(self, memberships: ArrayLike, count: int) -> Floats:
        shares = check_array(memberships, dtype=np.float64, input_name="memberships")
        if shares.shape != (count, len(self.classes_)):
            raise ValueError(
                f"memberships must have a row for each point and a column for each class, "
                f"{(count, len(self.classes_))}, but has the shape {shares.shape}."
            )
        if (shares < 0).any() or np.abs(shares.sum(axis=1) - 1).max() > SUM_TOLERANCE:
            raise ValueError("Each row of memberships must hold shares from 0 to 1 that sum to 1.")
        if not shares.any(axis=0).all():
            raise ValueError(f"No point has a share in {self.classes_[~shares.any(axis=0)]}.")
        return shares


def class_priors(priors: str | ArrayLike, sizes: Floats) -> Floats:
    """(k,) from "equal", "estimated" (the classes' shares of the training set) or k numbers."""
    if isinstance(priors, str):
        check_choice("priors", priors, ("equal", "estimated"))
        weights = np.ones(len(sizes)) if priors == "equal" else sizes
        return weights / weights.sum()
    given = np.asarray(priors, float)
    if given.shape != sizes.shape or not (given > 0).all() or abs(given.sum() - 1) > SUM_TOLERANCE:
        raise ValueError(f"priors must be {len(sizes)} positive numbers that sum to 1: {priors}")
    return given


def feature_scales(scale: str | ArrayLike, points: Floats) -> Floats:
    """(d,) what each feature is divided by; infinite for one that tells nothing.

    "each" learns the standard deviation of each feature, and "common" one for all of them.
    """
    if isinstance(scale, str):
        check_choice("scale", scale, ("each", "common"))
        deviations = points.std(axis=0)
        varies = np.ptp(points, axis=0) > CONSTANT * np.abs(points).max(axis=0)
        learnt = deviations if scale == "each" else np.sqrt(np.mean(deviations**2))
        return np.where(varies, learnt, np.inf)
    given = np.asarray(scale, float)
    if given.shape not in ((), points.shape[1:]) or not (given > 0).all():
        raise ValueError(f"scale must be one positive number, or one for each feature: {scale}")
    return np.broadcast_to(given, points.shape[1]).copy()


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def check_positive(name: str, value: Any, kind: type = Real) -> None:
    if not (isinstance(value, kind) and 0 < value < np.inf):  # type: ignore[operator]
        number = "number" if kind is Real else "whole number"
        raise ValueError(f"{name} must be a positive {number}, not {value!r}.")


def _bounded(points: Floats) -> Floats:
    flat = points.ravel(order="K")
    with np.errstate(over="ignore", invalid="ignore"):
        if not flat @ flat < MAX_MAGNITUDE**2:  # one quick pass finds NaN as well
            raise ValueError(
                f"X contains NaN, infinity or values near {MAX_MAGNITUDE:g}. Leave those rows out."
            )
    return points
