"""The Gaussian classifiers of J. Havlík: Bayes's rule, and its discriminant function."""

import numpy as np
from numpy.typing import ArrayLike

from pollex.arrays import Floats, Ints
from pollex.classify.base import CONSTANT, Classifier, class_priors
from pollex.classify.normal import Normals, class_moments, raise_to_floor

FLAT = 1e-12  # an eigenvalue of a correlation matrix that is zero but for rounding


class _Gaussian(Classifier):
    def __init__(
        self, priors: str | ArrayLike = "equal", covariance_floor: ArrayLike | None = None
    ) -> None:
        self.priors = priors
        self.covariance_floor = covariance_floor

    def predict_proba(self, X: ArrayLike) -> Floats:
        """(n, k) posteriors. They sum to 1 however far a point lies from every class."""
        points = self._queries(X)
        return self._normals.posteriors(points)

    def _fit(self, points: Floats, memberships: Floats) -> None:
        sizes = memberships.sum(axis=0)
        self.priors_ = class_priors(self.priors, sizes)
        self.means_, covariances = class_moments(points, memberships)
        self.covariances_ = floored(covariances, self.covariance_floor)
        for index, name in enumerate(self.classes_.tolist()):
            if _is_flat(self.means_[index], self.covariances_[index]):
                raise ValueError(
                    f"Class {name!r} has a singular covariance: its {sizes[index]:g} points are "
                    f"too few for {points.shape[1]} features, lie in a plane, or have a constant "
                    "feature. Add points, drop the feature, or set covariance_floor."
                )
        self._normals = Normals(self.means_, self.covariances_, self.priors_)


class GaussianBayes(_Gaussian):
    """The class with the largest posterior p(x | r) P(r) / p(x), each p(x | r) being normal.

    Parameters
    ----------
    priors : "equal", "estimated" or (k,) numbers
    covariance_floor : a variance, or a (d, d) or (k, d, d) covariance, optional
        No class is narrower than this in any direction. Without it the fit is that of
        maximum likelihood, with the divisor M.

    Attributes
    ----------
    means_ : (k, d)
    covariances_ : (k, d, d)
    priors_ : (k,)
    """

    def _choose(self, points: Floats) -> Ints:
        return self._normals.largest_posterior(points)


class GaussianDiscriminant(_Gaussian):
    """The labels of `GaussianBayes`, with its parameters and attributes, but no exponential.

    The largest g_r(x) = −ln det Σ_r − (x − μ_r)ᵀ Σ_r⁻¹ (x − μ_r) + 2 ln P(r) wins.
    """

    def discriminants(self, X: ArrayLike) -> Floats:
        """(n, k) g_r(x); the term of the priors is left out where they are equal."""
        points = self._queries(X)
        scores = -self._normals.log_determinants - self._normals.squared_distances(points)
        return scores + 2 * np.log(self.priors_) if np.ptp(self.priors_) else scores

    def _choose(self, points: Floats) -> Ints:
        return self._normals.largest_discriminant(points)


def floored(covariances: Floats, floor: ArrayLike | None) -> Floats:
    """Covariances (..., d, d) raised to a user's `covariance_floor`."""
    if floor is None:
        return covariances
    floors = np.asarray(floor, float)
    if floors.ndim == 0:
        floors = floors * np.eye(covariances.shape[-1])
    fits = floors.shape in (covariances.shape, covariances.shape[-2:])
    if not (fits and np.isfinite(floors).all() and (np.linalg.eigvalsh(floors) > 0).all()):
        raise ValueError(
            "covariance_floor must be a positive variance, or a positive definite matrix "
            f"of the shape {covariances.shape[-2:]}."
        )
    return raise_to_floor(covariances, floors)


def _is_flat(mean: Floats, covariance: Floats) -> bool:
    """Judged on the correlations, which have no unit."""
    deviations = np.sqrt(np.diag(covariance))
    if (deviations <= CONSTANT * np.abs(mean)).any():
        return True
    return np.linalg.eigvalsh(covariance / np.outer(deviations, deviations))[0] < FLAT
