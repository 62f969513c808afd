"""One normal distribution for each class, in NumPy alone.

The Gaussian estimators and the pipeline's model both stand on this, so the default method
runs without the second that importing scikit-learn takes.
"""

from collections.abc import Callable, Iterator

import numpy as np

from pollex.arrays import Floats, Ints

BLOCK = 8192  # points at a time, so that the temporary arrays stay in the processor's cache
# Costs start here, where floats lie 1e-14 apart. Two that differ then still differ after the
# exponential, so the posterior and the discriminant agree even on a boundary.
LEAST_COST = 64.0


def class_moments(points: Floats, memberships: Floats) -> tuple[Floats, Floats]:
    """Maximum-likelihood means (k, d) and covariances (k, d, d); memberships (n, k) weigh."""
    shares = memberships / memberships.sum(axis=0)
    # Sums by einsum, unlike those of BLAS, do not depend on the number of threads.
    means = np.einsum("nk,nd->kd", shares, points)
    covariances = [
        scatter(points - mean, share) for mean, share in zip(means, shares.T, strict=True)
    ]
    return means, np.array(covariances)


def scatter(offsets: Floats, weights: Floats) -> Floats:
    """(d, d) weighted sum of the outer products of offsets (n, d)."""
    weighted = np.ascontiguousarray(offsets.T) * np.sqrt(weights)
    return np.einsum("in,jn->ij", weighted, weighted)


def raise_to_floor(covariances: Floats, floors: Floats) -> Floats:
    """Widen covariances (..., d, d) in just the directions where the floor is wider."""
    root = np.linalg.cholesky(floors)
    whiten = np.linalg.inv(root)
    variances, axes = np.linalg.eigh(whiten @ covariances @ whiten.swapaxes(-1, -2))
    axes = root @ axes * np.sqrt(np.maximum(variances, 1.0))[..., None, :]
    return axes @ axes.swapaxes(-1, -2)


class Normals:
    """Classes with means (k, d), positive definite covariances (k, d, d) and priors (k,)."""

    def __init__(self, means: Floats, covariances: Floats, priors: Floats | None = None) -> None:
        roots = np.linalg.cholesky(covariances)
        whiten = np.linalg.inv(roots)
        count, features = means.shape
        self._whiten = whiten.reshape(count * features, features)
        self._white_means = (whiten @ means[:, :, None]).reshape(-1, 1)
        self._sum_by_class = np.repeat(np.eye(count), features, axis=1)
        offsets = 2 * np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        self.log_determinants = offsets
        if priors is not None:
            offsets = offsets - 2 * np.log(priors)
        self._offsets = (offsets - offsets.min() + LEAST_COST)[:, None]

    def squared_distances(self, points: Floats) -> Floats:
        """(n, k) Mahalanobis distances, squared."""
        squares = np.empty((len(points), len(self._offsets)))
        for rows, block in self._blocks(points):
            squares[rows] = block.T
        return squares

    def posteriors(self, points: Floats) -> Floats:
        """(n, k) p(x | r) P(r) / p(x)."""
        densities = _densities(self.squared_distances(points).T + self._offsets)
        return (densities / densities.sum(axis=0)).T

    def largest_posterior(self, points: Floats) -> Ints:
        """(n,) the class by Bayes's rule. All classes share p(x), so it is not needed."""
        return self._choose(points, lambda costs: best_rows(_densities(costs), np.maximum))

    def largest_discriminant(self, points: Floats) -> Ints:
        """(n,) the same class, found with no exponential."""
        return self._choose(points, lambda costs: best_rows(costs, np.minimum))

    def _choose(self, points: Floats, rule: Callable[[Floats], Ints]) -> Ints:
        chosen = np.empty(len(points), np.int64)
        for rows, costs in self._blocks(points):
            costs += self._offsets  # now -g_r(x), but for a constant
            chosen[rows] = rule(costs)
        return chosen

    def _blocks(self, points: Floats) -> Iterator[tuple[slice, Floats]]:
        """Squared distances (k, b): classes in rows, so that every step runs along memory."""
        for start in range(0, len(points), BLOCK):
            rows = slice(start, start + BLOCK)
            white = self._whiten @ points[rows].T
            white -= self._white_means
            white *= white
            yield rows, self._sum_by_class @ white


def _densities(costs: Floats) -> Floats:
    """p(x | r) P(r), relative to the largest, which therefore never underflows."""
    densities = costs.min(axis=0) - costs
    densities *= 0.5
    return np.exp(densities, out=densities)


def best_rows(scores: Floats, better: np.ufunc) -> Ints:
    """(n,) the first best of k scores (k, n). argmax is several times slower on this shape."""
    best = better.reduce(scores, axis=0)
    beaten = scores[0] != best
    index = beaten.astype(np.min_scalar_type(len(scores)))
    for row in scores[1:-1]:
        beaten &= row != best
        index += beaten
    return index
