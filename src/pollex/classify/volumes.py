"""k-NN and Q-NN: a class's density from the smallest ball that holds enough of it. Exact."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from pollex.arrays import Floats, Ints
from pollex.classify.neighbourhoods import neighbourhoods, rough_radii
from pollex.classify.nonparametric import ROUNDING, Nonparametric, first_best

GROWTH = 1.3  # of the search radius, from one round to the next
LEAST_REACH = 1e-4  # of the training set's extent: a search that starts from zero must grow
ZERO_RADIUS = 1e-150  # beats any true radius, and leaves two such balls to their numerators


class _NearestVolume(Nonparametric):
    @abstractmethod
    def _wanted(self) -> Floats:
        """(k,) how much of each class its ball has to hold."""

    def _fit(self, points: Floats, memberships: Floats) -> None:
        super()._fit(points, memberships)
        self.quotas_ = np.minimum(self._wanted(), self._sizes)
        self._log_numerators = self._log_weights + np.log(self.quotas_)
        self._least_reach = LEAST_REACH * np.ptp(self._points, axis=0).max() or 1.0

    def _log_scores(self, queries: Floats) -> Floats:
        return self._search(queries, winner_only=False)

    def _choose(self, points: Floats) -> Ints:
        return first_best(self._search(self._scaled(points), winner_only=True))

    def _search(self, queries: Floats, *, winner_only: bool) -> Floats:
        """Widen all classes' balls in step, so that the first to fill has the best score."""
        lead = self._log_numerators - self._log_numerators.max()
        paces = np.exp(lead / self._dimensions)
        reach = GROWTH * rough_radii(queries, self._points, self.quotas_.max())
        radii = np.full((len(queries), len(paces)), np.inf)
        wanted = np.isinf(radii)
        while wanted.any():
            for target in np.flatnonzero(wanted.any(axis=0)).tolist():
                rows = wanted[:, target]
                radii[rows, target] = self._radii(
                    queries[rows], reach[rows] * paces[target], target
                )
            reach = np.maximum(reach * GROWTH, self._least_reach)
            wanted = np.isinf(radii)
            if winner_only:
                wanted &= wanted.all(axis=1, keepdims=True)
        return self._log_numerators - self._dimensions * np.log(np.maximum(radii, ZERO_RADIUS))

    def _radii(self, queries: Floats, reach: Floats, target: int) -> Floats:
        """(n,) of the smallest ball that holds the class's quota; infinite beyond `reach`."""
        own = self._memberships[:, target] > 0
        shares = self._memberships[own, target]
        quota = self.quotas_[target] * (1 - ROUNDING)
        squares = np.full(len(queries), np.inf)
        for rows, near, block in neighbourhoods(queries, reach, self._points[own]):
            squares[rows] = _weighted_rank(block, shares[near], quota)
        radii = np.sqrt(squares)
        return np.where(radii <= reach * (1 - ROUNDING), radii, np.inf)


class KNearestVolume(_NearestVolume):
    """Scores k / (N V_j), where V_j is the smallest ball with k points of class j. Not a vote.

    Parameters
    ----------
    k : by default √N; a fuzzy point counts as its membership
    priors : "estimated" (the scores as written), "equal" or (k,) numbers
    scale : "each" or "common" to learn it, or what to divide the features by

    Attributes
    ----------
    quotas_ : what each class's ball holds: k, or the whole class if that is less
    scale_ : (d,)
    """

    def __init__(
        self,
        k: float | None = None,
        priors: str | ArrayLike = "estimated",
        scale: str | ArrayLike = "each",
    ) -> None:
        self.k = k
        self.priors = priors
        self.scale = scale

    def _wanted(self) -> Floats:
        return np.full(len(self._sizes), float(self._neighbours(self.k)))


class QNearestVolume(_NearestVolume):
    """Scores Q_j / (N V_j), where V_j is the smallest ball whose memberships in j sum to Q_j.

    Q_j is `k` times the class's mean membership, or `q` for all classes if that is given.
    The rest is as in `KNearestVolume`.
    """

    def __init__(
        self,
        k: float | None = None,
        q: float | None = None,
        priors: str | ArrayLike = "estimated",
        scale: str | ArrayLike = "each",
    ) -> None:
        self.k = k
        self.q = q
        self.priors = priors
        self.scale = scale

    def _wanted(self) -> Floats:
        return self._quotas(self.k, self.q)


def _weighted_rank(values: Floats, weights: Floats, quota: float) -> Floats | float:
    """In each row of `values` (b, m), the least up to which the weights (m,) reach the quota."""
    enough = np.searchsorted(np.cumsum(np.sort(weights)), quota)  # even of the lightest
    if enough == len(weights):
        return np.inf
    if weights.min() == weights.max():
        values.partition(enough, axis=1)
        return values[:, enough]
    order = np.argsort(values, axis=1)[:, : enough + 1]
    rank = np.minimum((np.cumsum(weights[order], axis=1) < quota).sum(axis=1), enough)
    rows = np.arange(len(values))
    return values[rows, order[rows, rank]]
