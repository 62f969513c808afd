"""Fit one clock to another: an offset for each stretch, and a rate that they share.

Most readings say "between here and there", not "about here". A likelihood with a flat top uses
that: its error falls with the number of readings, not with its square root as in least squares.
"""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.sync.links import Links

RATE_PRIOR = 300e-6
# A crystal's rate wanders as it warms, which adds up to milliseconds in an hour.
KNOT_SPACING_S = 600.0
WANDER_PRIOR = 3e-6  # from one knot to the next
LOGISTIC_PER_SIGMA = np.sqrt(3) / np.pi
NEWTON_STEPS = 40


@dataclass(frozen=True)
class ClockFit:
    """The second clock minus the first, as a function of the first."""

    offsets_s: Floats  # (stretches,)
    doubt_s: Floats  # (stretches,) standard error within each
    knots_s: Floats  # (k,) the first is the middle of the links
    slopes: Floats  # (k,) the rate there, then its change at each further knot

    @property
    def rate(self) -> float:
        """By how much the second clock is faster at the start."""
        return float(self.slopes[0])

    def offset_s(self, time_s: Floats, stretch: Ints | int) -> Floats:
        """At the given times, each within the given stretch."""
        offset_s = self.offsets_s[stretch] + self.slopes[0] * (time_s - self.knots_s[0])
        for knot_s, slope in zip(self.knots_s[1:], self.slopes[1:], strict=True):
            offset_s = offset_s + slope * np.maximum(time_s - knot_s, 0)
        return offset_s

    def residuals_s(self, links: Links, stretch: Ints) -> Floats:
        """Each reading minus the fit."""
        return links.offset_s - self.offset_s(links.time_s, stretch)


def fit_clock(links: Links, stretch: Ints) -> ClockFit:
    """The likeliest clock. `stretch` numbers the links' stretches from 0, with none left out."""
    time_s, count = links.time_s, int(stretch.max()) + 1
    inner_s = np.linspace(time_s[0], time_s[-1], int(np.ptp(time_s) / KNOT_SPACING_S) + 2)[1:-1]
    knots_s = np.r_[time_s.mean(), inner_s]
    hinges = np.maximum(time_s[:, None] - inner_s, 0)
    design = np.c_[np.eye(count)[stretch], time_s - knots_s[0], hinges]
    prior = np.r_[np.zeros(count), RATE_PRIOR**-2, np.full(len(inner_s), WANDER_PRIOR**-2)]

    weight = 1 / (links.half_s**2 / 3 + links.sigma_s**2)
    covariance = np.linalg.inv(design.T * weight @ design + np.diag(prior))
    start = covariance @ (design.T * weight @ links.offset_s)
    values = _most_likely(design, links, prior, start)
    variance = np.einsum("ij,ij->i", design @ covariance, design)
    doubt_s = np.sqrt(np.bincount(stretch, variance) / np.bincount(stretch))
    return ClockFit(values[:count], doubt_s, knots_s, values[count:])


def _surprise(error_s: Floats, half_s: Floats, sigma_s: Floats) -> Floats:
    """Minus the log likelihood of an error that is even within bounds, whose edges are soft."""
    scale_s = LOGISTIC_PER_SIGMA * sigma_s
    above, below = (np.logaddexp(0, (side * error_s - half_s) / scale_s) for side in (1, -1))
    return above + below


def _most_likely(design: Floats, links: Links, prior: Floats, values: Floats) -> Floats:
    """Newton's method; the cost is convex."""
    scale_s = LOGISTIC_PER_SIGMA * links.sigma_s

    def cost(trial: Floats) -> float:
        error_s = links.offset_s - design @ trial
        return float(_surprise(error_s, links.half_s, links.sigma_s).sum() + prior @ trial**2 / 2)

    for _ in range(NEWTON_STEPS):
        error_s = links.offset_s - design @ values
        above, below = (
            0.5 + np.tanh((side * error_s - links.half_s) / scale_s / 2) / 2 for side in (1, -1)
        )
        gradient = prior * values - design.T @ ((above - below) / scale_s)
        curvature = (above * (1 - above) + below * (1 - below) + 1e-4) / scale_s**2
        step = np.linalg.solve(design.T * curvature @ design + np.diag(prior), gradient)
        before = cost(values)
        while cost(values - step) > before:
            step /= 2
        values = values - step
        if before - cost(values) < 1e-6:
            break
    return values
