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
# A condensed sum's logarithm is trusted to this share of its scale of error, plus a constant.
TRUSTED_SHARE = 0.25
TRUSTED_TO = 0.003

WIDENINGS = (2**0.5, 2.0, 2**1.5, 4.0)
REACHABLE = 0.99  # of a class's size: its sum reaches the whole only at an infinite σ
LEAST_SIGMA = 1e-9  # of the training set's extent; stands for zero, where points coincide
# Newton's method in ln σ. The last step is taken along the tangent, so it leaves its square.
LONGEST_STEP = 1.5
LAST_STEP = {True: 1e-5, False: 0.08}  # by whether the sums are exact
MAX_STEPS = 200


class _Windows(Nonparametric):
    exact: bool

    @abstractmethod
    def _evaluate(self, sums: KernelSums, queries: Floats, exact: bool) -> tuple[Floats, Bools]:
        """Log scores (n, k), and (n,) where condensing may have changed the winner."""

    def _log_scores(self, queries: Floats) -> Floats:
        sums = KernelSums(self._points, self._memberships)
        exact = self.exact or len(self._points) <= EXACT_POINTS
        scores, close = self._evaluate(sums, queries, exact)
        if not exact and close.any():
            scores[close] = self._evaluate(sums, queries[close], True)[0]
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

    def _evaluate(self, sums: KernelSums, queries: Floats, exact: bool) -> tuple[Floats, Bools]:
        log_sums, _, errors = sums(queries, np.full(len(queries), float(self.sigma_)), exact=exact)
        scores = log_sums + self._log_weights
        return scores, _close_calls(scores[None], errors[None])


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

    def _evaluate(self, sums: KernelSums, queries: Floats, exact: bool) -> tuple[Floats, Bools]:
        sigmas, narrowest = self._smallest_window(sums, queries, exact)
        widenings = WIDENINGS if self.sigma_rule == "margin" else ()
        windows = [narrowest, *(sums(queries, sigmas * by, exact=exact) for by in widenings)]
        log_sums, _, errors = np.stack(windows, axis=1)
        scores = log_sums + self._log_weights
        clearest = _margins(softmax(scores, axis=2)).max(axis=2).argmax(axis=0)
        return scores[clearest, np.arange(len(queries))], _close_calls(scores, errors)

    def _smallest_window(
        self, sums: KernelSums, queries: Floats, exact: bool
    ) -> tuple[Floats, Floats]:
        """σ(x) (n,) and the sums there, by Newton's method within a shrinking bracket."""
        log_quotas = np.log(self.quotas_) - ROUNDING
        least = np.log(LEAST_SIGMA * sums.extent)
        # In three dimensions a window holds as much as a ball 1.55 times as wide.
        guess = rough_radii(queries, self._points, self.quotas_.max()) / 1.4
        log_sigmas = np.log(np.maximum(guess, np.exp(least)))
        low, high = np.full((2, len(queries)), [[least - LONGEST_STEP], [np.inf]])
        found = np.empty((3, len(queries), len(log_quotas)))
        rows = np.arange(len(queries))
        for _ in range(MAX_STEPS):
            now = log_sigmas[rows]
            found[:, rows] = log_sums, slopes, _ = sums(queries[rows], np.exp(now), exact=exact)
            with np.errstate(divide="ignore", over="ignore"):
                step = ((log_quotas - log_sums) / np.maximum(slopes, 1e-300)).min(axis=1)
            low[rows], high[rows] = np.where(step > 0, (now, high[rows]), (low[rows], now))
            goal = np.maximum(now + step.clip(-LONGEST_STEP, LONGEST_STEP), least)
            inside = (goal >= low[rows]) & (goal <= high[rows])
            log_sigmas[rows] = np.where(inside, goal, (low[rows] + high[rows]) / 2)
            step = log_sigmas[rows] - now
            found[0, rows] += slopes * step[:, None]
            rows = rows[np.abs(step) > LAST_STEP[exact]]
            if not len(rows):
                break
        return np.exp(log_sigmas), found


def _margins(shares: Floats) -> Floats:
    """By how much each class (the last axis) leads the best other one; negative if it trails."""
    ranked = np.sort(shares, axis=-1)
    best, second = ranked[..., -1:], ranked[..., -2:-1]
    return shares - np.where(shares == best, second, best)


def _close_calls(log_scores: Floats, errors: Floats) -> Bools:
    """(n,) whether errors in scores (windows, n, k) could give another class the widest margin."""
    shares = softmax(log_scores, axis=2)
    doubts = shares * (1 - shares) * (TRUSTED_SHARE * errors + TRUSTED_TO)
    doubt = 2 * doubts.sum(axis=2, keepdims=True)
    margins = _margins(shares)
    assured = (margins - doubt).max(axis=(0, 2))
    return ((margins + doubt).max(axis=0) >= assured[:, None]).sum(axis=1) > 1
