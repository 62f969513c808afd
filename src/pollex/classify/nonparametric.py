"""The non-parametric classifiers with fuzzy labels of Chernenkiy and Ptitsyn (2005).

k-NN and Q-NN take a class's density from the smallest ball that holds enough of it. Parzen's window
has one σ, and its hybrid with Q-NN a σ for each query.
"""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from pollex.arrays import Bools, Floats, Ints
from pollex.classify.base import (
    Classifier,
    check_choice,
    check_positive,
    class_priors,
    feature_scales,
)
from pollex.classify.neighbours import KernelSums, neighbourhoods, rough_radii
from pollex.classify.normal import class_moments

ROUNDING = 1e-9  # sums and scores that differ by less, relatively, are equal

GROWTH = 1.3  # of the search radius, from one round to the next
LEAST_REACH = 1e-4  # of the training set's extent: a search that starts from zero must grow
ZERO_RADIUS = 1e-150  # beats any true radius, and leaves two such balls to their numerators

EXACT_POINTS = 5000  # a training set up to this size is never condensed
QUERIES_AT_ONCE = 100_000  # bounds the memory
COARSENESS = (1.0, 0.35, 0.12, 0.0)  # close calls pass to finer cells, at last to the exact sum
# A condensed sum's logarithm is trusted to this share of its scale of error, plus a constant.
TRUSTED_SHARE = 0.25
TRUSTED_TO = 0.003

WIDENINGS = (2**0.5, 2.0, 2**1.5, 4.0)
REACHABLE = 0.99  # of a class's size: its sum reaches the whole only at an infinite σ
LEAST_SIGMA = 1e-9  # of the training set's extent; stands for zero, where points coincide
# Newton's method in ln σ. The last step is taken along the tangent, so it leaves its square.
BALL_SIGMAS = 1.4  # the first guess: a window holds about as much as a ball of this radius
LONGEST_STEP = 1.5
LAST_STEP = 0.08  # times the coarseness
LAST_EXACT_STEP = 1e-5
LEAST_SLOPE = 1e-300
MAX_STEPS = 200


class _Nonparametric(Classifier):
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
        return _first_best(self._log_scores(self._scaled(points)))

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


def _first_best(log_scores: Floats) -> Ints:
    """(n,) a tie goes to the first class, and not to rounding, which changes with the unit."""
    return (log_scores >= log_scores.max(axis=1, keepdims=True) - ROUNDING).argmax(axis=1)


class _NearestVolume(_Nonparametric):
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
        return _first_best(self._search(self._scaled(points), winner_only=True))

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


class _Windows(_Nonparametric):
    exact: bool

    @abstractmethod
    def _windows(self, sums: KernelSums, queries: Floats, coarseness: float) -> Floats:
        """(2, w, n, k) log sums and their scales of error, for each of w windows to choose from."""

    def _log_scores(self, queries: Floats) -> Floats:
        sums = KernelSums(self._points, self._memberships)
        scores = np.empty((len(queries), len(self.classes_)))
        order = np.argsort(queries[:, 0])  # neighbours share their work, so they stay together
        for rows in np.array_split(order, len(order) // QUERIES_AT_ONCE + 1):
            scores[rows] = self._refined_scores(sums, queries[rows])
        return scores

    def _refined_scores(self, sums: KernelSums, queries: Floats) -> Floats:
        exact = self.exact or len(self._points) <= EXACT_POINTS
        scores = np.empty((len(queries), len(self.classes_)))
        rows = np.arange(len(queries))
        for coarseness in COARSENESS[-1:] if exact else COARSENESS:
            log_sums, errors = self._windows(sums, queries[rows], coarseness)
            shares = softmax(log_sums + self._log_weights, axis=2)
            clearest = _margins(shares).max(axis=2).argmax(axis=0)
            scores[rows] = log_sums[clearest, np.arange(len(rows))] + self._log_weights
            rows = rows[_close_calls(shares, TRUSTED_SHARE * errors + TRUSTED_TO * coarseness**2)]
            if not len(rows):
                break
        return scores


class ParzenWindow(_Windows):
    """Scores Σ q_jn exp(−d²(x, y_n) / 2σ²).

    Parameters
    ----------
    sigma : in the units of the scaled features; by default from Scott's rule within the classes
    priors : "estimated" (the scores as written), "equal" or (k,) numbers
    scale : "each" or "common" to learn it, or what to divide the features by
    exact : sum over every point, however many
        Otherwise more than 5,000 are condensed, and only close calls are summed exactly.

    Attributes
    ----------
    sigma_, scale_ : as used
    """

    def __init__(
        self,
        sigma: float | None = None,
        priors: str | ArrayLike = "estimated",
        scale: str | ArrayLike = "each",
        exact: bool = False,
    ) -> None:
        self.sigma = sigma
        self.priors = priors
        self.scale = scale
        self.exact = exact

    def _fit(self, points: Floats, memberships: Floats) -> None:
        super()._fit(points, memberships)
        self.sigma_ = self._scott_sigma() if self.sigma is None else self.sigma
        check_positive("sigma", self.sigma_)

    def _scott_sigma(self) -> float:
        covariances = class_moments(self._points, self._memberships)[1]
        within = np.average(np.trace(covariances, axis1=1, axis2=2), weights=self._sizes)
        total = self._points.var(axis=0).sum() or 1.0
        variance = (within if within > ROUNDING * total else total) / self._dimensions
        return np.sqrt(variance) * self._sizes.mean() ** (-1 / (self._dimensions + 4))

    def _windows(self, sums: KernelSums, queries: Floats, coarseness: float) -> Floats:
        log_sums, _, errors = sums(queries, np.full(len(queries), float(self.sigma_)), coarseness)
        return np.array([[log_sums], [errors]])


class ParzenQNN(_Windows):
    """Parzen's scores at σ(x), the smallest σ at which some class's sum reaches its Q_j.

    Parameters
    ----------
    k, q : give Q_j, as in `QNearestVolume`
    sigma_rule : "smallest" or "margin"
        "margin" takes, of σ(x) × {1, √2, 2, 2√2, 4}, the one with the largest margin between
        the two best normalised scores.
    priors, scale, exact : as in `ParzenWindow`

    Attributes
    ----------
    quotas_ : (k,) Q_j, at most 99% of the class
    scale_ : (d,)
    """

    def __init__(
        self,
        k: float | None = None,
        q: float | None = None,
        sigma_rule: str = "smallest",
        priors: str | ArrayLike = "estimated",
        scale: str | ArrayLike = "each",
        exact: bool = False,
    ) -> None:
        self.k = k
        self.q = q
        self.sigma_rule = sigma_rule
        self.priors = priors
        self.scale = scale
        self.exact = exact

    def _fit(self, points: Floats, memberships: Floats) -> None:
        check_choice("sigma_rule", self.sigma_rule, ("smallest", "margin"))
        super()._fit(points, memberships)
        self.quotas_ = np.minimum(self._quotas(self.k, self.q), REACHABLE * self._sizes)

    def _windows(self, sums: KernelSums, queries: Floats, coarseness: float) -> Floats:
        sigmas, narrowest = self._smallest_window(sums, queries, coarseness)
        widenings = WIDENINGS if self.sigma_rule == "margin" else ()
        windows = [narrowest, *(sums(queries, sigmas * by, coarseness) for by in widenings)]
        log_sums, _, errors = np.stack(windows, axis=1)
        return np.array([log_sums, errors])

    def _smallest_window(
        self, sums: KernelSums, queries: Floats, coarseness: float
    ) -> tuple[Floats, Floats]:
        """σ(x) (n,) and the sums there, by Newton's method within a shrinking bracket."""
        log_quotas = np.log(self.quotas_) - ROUNDING
        least = np.log(LEAST_SIGMA * sums.extent)
        guess = rough_radii(queries, self._points, self.quotas_.max()) / BALL_SIGMAS
        log_sigmas = np.log(np.maximum(guess, np.exp(least)))
        low, high = np.full((2, len(queries)), [[least - LONGEST_STEP], [np.inf]])
        found = np.empty((3, len(queries), len(log_quotas)))
        rows = np.arange(len(queries))
        for _ in range(MAX_STEPS):
            now = log_sigmas[rows]
            found[:, rows] = log_sums, slopes, _ = sums(queries[rows], np.exp(now), coarseness)
            with np.errstate(divide="ignore", over="ignore"):
                step = ((log_quotas - log_sums) / np.maximum(slopes, LEAST_SLOPE)).min(axis=1)
            low[rows], high[rows] = np.where(step > 0, (now, high[rows]), (low[rows], now))
            goal = np.maximum(now + step.clip(-LONGEST_STEP, LONGEST_STEP), least)
            inside = (goal >= low[rows]) & (goal <= high[rows])
            log_sigmas[rows] = np.where(inside, goal, (low[rows] + high[rows]) / 2)
            step = log_sigmas[rows] - now
            found[0, rows] += slopes * step[:, None]
            rows = rows[np.abs(step) > LAST_STEP * coarseness + LAST_EXACT_STEP]
            if not len(rows):
                break
        return np.exp(log_sigmas), found


def _margins(shares: Floats) -> Floats:
    """By how much each class (the last axis) leads the best other one; negative if it trails."""
    ranked = np.sort(shares, axis=-1)
    best, second = ranked[..., -1:], ranked[..., -2:-1]
    return shares - np.where(shares == best, second, best)


def _close_calls(shares: Floats, errors: Floats) -> Bools:
    """(n,) whether relative errors in shares (w, n, k) could give another the widest margin."""
    error = 2 * (shares * (1 - shares) * errors).sum(axis=2, keepdims=True)
    margins = _margins(shares)
    assured = (margins - error).max(axis=(0, 2))
    return ((margins + error).max(axis=0) >= assured[:, None]).sum(axis=1) > 1
