"""A recorder's clock against the run's, fitted to anchors: events that both have.

Anchors that agree on one offset form a segment, and between two segments some recorder lost time.
Most anchors say "between here and there", not "about here". A likelihood with a flat top uses
that: its error falls with the number of anchors, not with its square root as in least squares.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

from pollex import intervals
from pollex.arrays import Bools, Floats, Ints
from pollex.sync.match import Edges

EDGE_NOISE_S = 0.0005  # of the bounds of a flash: the lamp's noise and the estimated exposure
LAMP_BIAS_S = 0.001  # between flashes and moves: a rolling shutter exposes each row in its turn
RATES = np.linspace(-2000e-6, 2000e-6, 81)  # 1000 ppm is 30 against 29.97 frames/s
RATE_PRIOR = 300e-6
RATE_PER_STEP = 500e-6  # a rate this far off is as unlikely as one step
SLACKS_S = (0.002, 0.005, 0.012)  # tried in turn, for anchors that jitter
# A crystal's rate wanders as it warms, which adds up to milliseconds in an hour.
KNOT_SPACING_S = 600.0
WANDER_PRIOR = 3e-6  # from one knot to the next
SCATTERS_S = np.r_[0, np.geomspace(1e-5, 0.05, 60)]
LOGISTIC_PER_SIGMA = np.sqrt(3) / np.pi


@dataclass(frozen=True)
class Clock:
    """A recorder's own seconds as a piecewise-linear function of the run's."""

    # (m, 4) start_s, end_s, offset_s, rate, in time order. From start to end on the run's clock,
    # the recorder's time is offset_s + rate × the run's. Between pieces it did not record.
    pieces: Floats

    def to_own(self, time_s: ArrayLike) -> Floats:
        """The recorder's time at each of the run's; NaN outside the pieces."""
        start_s, end_s, offset_s, rate = self.pieces.T
        return _along(np.asarray(time_s, float), start_s, end_s, offset_s, rate)

    def to_run(self, own_s: ArrayLike) -> Floats:
        """The run's time at each of the recorder's; NaN outside the pieces."""
        start_s, end_s, offset_s, rate = self.pieces.T
        bounds_s = offset_s + rate * start_s, offset_s + rate * end_s
        return _along(np.asarray(own_s, float), *bounds_s, -offset_s / rate, 1 / rate)

    def intervals_to_run(self, own_s: Floats) -> Floats:
        """The parts of the recorder's (m, 2) intervals that have a place on the run's clock."""
        return intervals.union(
            *(
                intervals.intersection((own_s - offset_s) / rate, [start_s, end_s])
                for start_s, end_s, offset_s, rate in self.pieces
            )
        )

    def without(self, spans_s: Floats) -> "Clock":
        """Undefined in the (m, 2) intervals of the run."""
        kept = [
            (*span_s, *piece[2:])
            for piece in self.pieces
            for span_s in intervals.difference(piece[:2], spans_s)
        ]
        return Clock(np.reshape(kept, (-1, 4)))


def _along(x: Floats, start: Floats, end: Floats, offset: Floats, rate: Floats) -> Floats:
    piece = (np.searchsorted(start, x, "right") - 1).clip(0)
    return np.where(
        (x >= start[piece]) & (x <= end[piece]), offset[piece] + rate[piece] * x, np.nan
    )


@dataclass(frozen=True)
class Anchors:
    """Readings of a recorder's clock against the run's, in time order. Each field is (n,)."""

    start_s: Floats  # on the run's clock: the time that the reading vouches for
    end_s: Floats
    offset_s: Floats  # the recorder's clock minus the run's
    half_width_s: Floats  # the error is even within this bound,
    sigma_s: Floats  # and normal beyond it
    tolerance_s: Floats  # a larger error means that a clock has stepped
    view: Ints  # of a move, the run's camera that timed it; -1 for a flash

    @classmethod
    def of(cls, run: Edges, own: Edges) -> "Anchors":
        """From the edges of the same flashes in the run and in the recorder."""
        narrow_s, wide_s = np.sort([run.half_width_s, own.half_width_s], axis=0)
        sigma_s = np.hypot(narrow_s / np.sqrt(3), EDGE_NOISE_S)
        tolerance_s = wide_s + narrow_s + 2 * EDGE_NOISE_S
        offset_s, view = own.time_s - run.time_s, np.full(len(run), -1)
        return cls(run.early_s, run.late_s, offset_s, wide_s, sigma_s, tolerance_s, view)

    @property
    def is_move(self) -> Bools:
        """Otherwise it is a flash."""
        return self.view >= 0

    @property
    def time_s(self) -> Floats:
        """The middle of each event on the run's clock."""
        return (self.start_s + self.end_s) / 2

    @property
    def spans_s(self) -> Floats:
        """(n, 2) the time that each vouches for."""
        return np.c_[self.start_s, self.end_s]

    def __len__(self) -> int:
        return len(self.start_s)

    def __getitem__(self, which: Bools | Ints | slice) -> "Anchors":
        return Anchors(*(getattr(self, field.name)[which] for field in fields(self)))

    def later(self, by_s: float | Floats) -> "Anchors":
        """After time was put back into the run before them."""
        start_s, end_s = self.start_s + by_s, self.end_s + by_s
        return replace(self, start_s=start_s, end_s=end_s, offset_s=self.offset_s - by_s)

    def __add__(self, other: "Anchors") -> "Anchors":
        both = (np.r_[getattr(self, f.name), getattr(other, f.name)] for f in fields(self))
        return Anchors(*both)[np.argsort(np.r_[self.time_s, other.time_s], kind="stable")]


def find_segments(anchors: Anchors, least_steps_s: tuple[float, float]) -> Ints:
    """Number the segments over which one offset fits every anchor, with as few steps as will do.

    `least_steps_s` are the smallest steps down and up that can be lost time. Anchors that would
    fit on either side of a step get -1: they do not say where it is.
    """
    for slack_s in SLACKS_S:
        steps = _steps(anchors, RATES, slack_s)
        best = np.argmin(steps.sum(axis=0) + np.abs(RATES) / RATE_PER_STEP)
        latest = np.cumsum(steps[:, best], dtype=np.int64)
        weight = anchors.tolerance_s**-2
        level_s = np.bincount(latest, weight * (anchors.offset_s - RATES[best] * anchors.time_s))
        steps_s = np.diff(level_s / np.bincount(latest, weight))
        if not intervals.contains(least_steps_s, steps_s).any():
            break
    backwards = _steps(anchors[::-1], RATES[[best]], slack_s)[:, 0]
    earliest = backwards.sum() - np.cumsum(backwards)[::-1]
    return np.where(latest == earliest, latest, -1)


def _steps(anchors: Anchors, rates: Floats, slack_s: float) -> Bools:
    """(n, rates) whether each anchor contradicts those since the last step, at each rate."""
    time_s = anchors.time_s
    widening_s = (RATES[1] - RATES[0]) * np.abs(np.diff(time_s, prepend=time_s[0]))
    offsets_s = anchors.offset_s[:, None] - rates * time_s[:, None]
    lows_s, highs_s = (offsets_s + s * (anchors.tolerance_s[:, None] + slack_s) for s in (-1, 1))
    low_s, high_s, steps = lows_s[0], highs_s[0], np.zeros(offsets_s.shape, bool)
    for n in range(len(anchors)):
        low_s = np.maximum(low_s - widening_s[n], lows_s[n])
        high_s = np.minimum(high_s + widening_s[n], highs_s[n])
        steps[n] = step = low_s > high_s
        low_s[step], high_s[step] = lows_s[n, step], highs_s[n, step]
    return steps


@dataclass(frozen=True)
class Fit:
    """The recorder's clock minus the run's: an offset for each segment, and a shared rate."""

    offsets_s: Floats  # (segments,)
    errors_s: Floats  # (segments,) standard error within each
    knots_s: Floats  # (k,) the first is the middle of the anchors
    slopes: Floats  # (k,) the rate at the start, then its change at each further knot
    residuals_s: Floats  # (n,) each anchor minus the fit

    def clock(self, segment: int) -> Clock:
        """As one segment gives it, extrapolated without end."""
        ends_s = np.r_[-np.inf, self.knots_s[1:], np.inf]
        offsets_s = self.offsets_s[segment] - np.cumsum(self.slopes * self.knots_s)
        return Clock(np.c_[ends_s[:-1], ends_s[1:], offsets_s, 1 + np.cumsum(self.slopes)])


def fit_clock(anchors: Anchors, segment: Ints) -> Fit:
    """The likeliest clock. `segment` numbers the anchors' segments from 0, with none left out.

    Flashes, and moves, that scatter more than they claim count for that much less.
    """
    residuals_s, sigma_s = _fit(anchors, segment).residuals_s, anchors.sigma_s.copy()
    for kind in (anchors.is_move, ~anchors.is_move):
        sigma_s[kind] = np.hypot(sigma_s[kind], excess_scatter_s(anchors[kind], residuals_s[kind]))
    return _fit(replace(anchors, sigma_s=sigma_s), segment)


def excess_scatter_s(anchors: Anchors, residuals_s: Floats) -> float:
    """The likeliest standard deviation beyond the anchors' own errors, without the worst anchor."""
    kept = np.argsort((np.abs(residuals_s) - anchors.half_width_s) / anchors.sigma_s)[:-1]
    sigma_s = np.hypot(anchors.sigma_s[kept], SCATTERS_S[:, None])
    cost = negative_log_likelihood(residuals_s[kept], anchors.half_width_s[kept], sigma_s)
    return float(SCATTERS_S[cost.sum(axis=1).argmin()])


def negative_log_likelihood(error_s: Floats, half_width_s: Floats, sigma_s: Floats) -> Floats:
    """Of an error that is even within bounds, plus a logistic one of deviation `sigma_s`."""
    scale_s, width_s = LOGISTIC_PER_SIGMA * sigma_s, np.maximum(2 * half_width_s, 1e-9)
    above, below = (np.logaddexp(0, (side * error_s - half_width_s) / scale_s) for side in (1, -1))
    return above + below + np.log(width_s / -np.expm1(-width_s / scale_s))


def _fit(anchors: Anchors, segment: Ints) -> Fit:
    time_s, count = anchors.time_s, int(segment.max()) + 1
    inner_s = np.linspace(time_s[0], time_s[-1], int(np.ptp(time_s) / KNOT_SPACING_S) + 2)[1:-1]
    knots_s = np.r_[time_s.mean(), inner_s]
    hinges = np.maximum(time_s[:, None] - inner_s, 0)
    lamp_bias = ~anchors.is_move & anchors.is_move.any()
    design = np.c_[np.eye(count)[segment], time_s - knots_s[0], hinges, lamp_bias]
    priors = [np.inf] * count + [RATE_PRIOR] + [WANDER_PRIOR] * len(inner_s) + [LAMP_BIAS_S]
    precision = np.array(priors) ** -2

    weighted = design.T / (anchors.half_width_s**2 / 3 + anchors.sigma_s**2)
    covariance = np.linalg.inv(weighted @ design + np.diag(precision))
    start, unit = covariance @ weighted @ anchors.offset_s, np.linalg.cholesky(covariance)
    scale_s = LOGISTIC_PER_SIGMA * anchors.sigma_s

    def cost(steps: Floats) -> tuple[float, Floats]:
        """With its gradient, at so many standard errors from the least-squares fit."""
        values = start + unit @ steps
        error_s = anchors.offset_s - design @ values
        misfit = negative_log_likelihood(error_s, anchors.half_width_s, anchors.sigma_s).sum()
        above, below = (
            scipy.special.expit((side * error_s - anchors.half_width_s) / scale_s)
            for side in (1, -1)
        )
        gradient = precision * values - design.T @ ((above - below) / scale_s)
        return misfit + precision @ values**2 / 2, gradient @ unit

    values = (
        start
        + unit @ scipy.optimize.minimize(cost, np.zeros_like(start), jac=True, method="L-BFGS-B").x
    )
    variance = np.einsum("ij,ij->i", design[:, :-1] @ covariance[:-1, :-1], design[:, :-1])
    errors_s = np.sqrt(np.bincount(segment, variance) / np.bincount(segment))
    residuals_s = anchors.offset_s - design @ values
    return Fit(values[:count], errors_s, knots_s, values[count:-1], residuals_s)
