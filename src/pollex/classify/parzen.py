"""Parzen's window, with one σ or with a σ for each query (the hybrid with Q-NN)."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from pollex.arrays import Bools, Floats
from pollex.classify.base import check_choice, check_positive
from pollex.classify.kernel_sums import KernelSums
from pollex.classify.neighbourhoods import rough_radii
from pollex.classify.nonparametric import ROUNDING, Nonparametric
from pollex.classify.normal import class_moments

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


class _Windows(Nonparametric):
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
    doubt = 2 * (shares * (1 - shares) * errors).sum(axis=2, keepdims=True)
    margins = _margins(shares)
    assured = (margins - doubt).max(axis=(0, 2))
    return ((margins + doubt).max(axis=0) >= assured[:, None]).sum(axis=1) > 1
