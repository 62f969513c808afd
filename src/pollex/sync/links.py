"""Events that two recorders both saw, and the stretches in which their clocks keep step."""

from dataclasses import dataclass, fields, replace

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.pulses.edges import Edges

EDGE_NOISE_S = 0.0005  # of the bounds of a flash: the lamp's noise and the estimated exposure
RATES = np.linspace(-2000e-6, 2000e-6, 81)  # 1000 ppm is 30 against 29.97 frames/s
RATE_PER_STEP = 500e-6  # a rate this far off is as unlikely as one drop
RATE_DOUBT = 50e-6
SLACKS_S = (0.002, 0.005, 0.012)  # tried in turn, for triggers that jitter
LEAST_STEP_S = 0.014


@dataclass(frozen=True)
class Links:
    """Readings of one clock against another, in time order. Each field is (n,)."""

    start_s: Floats  # on the first clock: the time that the reading vouches for
    end_s: Floats
    offset_s: Floats  # the second clock minus the first
    half_s: Floats  # the error is even within this bound,
    sigma_s: Floats  # and normal beyond it
    reach_s: Floats  # a larger error means that a clock has stepped
    is_move: Bools
    first: Ints  # which flash or move of each recorder
    second: Ints

    @property
    def time_s(self) -> Floats:
        """The middle of each event on the first clock."""
        return (self.start_s + self.end_s) / 2

    def __len__(self) -> int:
        return len(self.start_s)

    def __getitem__(self, which: Bools | Ints) -> "Links":
        return Links(*(getattr(self, field.name)[which] for field in fields(self)))

    def shifted(self, first_s: Floats, second_s: Floats | float) -> "Links":
        """After each link's time on the first clock and on the second was made later."""
        start_s, end_s = self.start_s + first_s, self.end_s + first_s
        return replace(
            self, start_s=start_s, end_s=end_s, offset_s=self.offset_s + second_s - first_s
        )

    def merged(self, other: "Links") -> "Links":
        """Both sets, in time order."""
        both = Links(*(np.r_[getattr(self, f.name), getattr(other, f.name)] for f in fields(self)))
        return both[np.argsort(both.time_s, kind="stable")]


def pulse_links(first: Edges, second: Edges, i: Ints, j: Ints) -> Links:
    """Readings from paired edges."""
    a, b = first[i], second[j]
    wide_s, narrow_s = np.maximum(a.half_s, b.half_s), np.minimum(a.half_s, b.half_s)
    sigma_s = np.hypot(narrow_s / np.sqrt(3), EDGE_NOISE_S)
    reach_s = wide_s + narrow_s + 2 * EDGE_NOISE_S
    is_move = np.zeros(len(i), bool)
    return Links(a.early_s, a.late_s, b.time_s - a.time_s, wide_s, sigma_s, reach_s, is_move, i, j)


def find_stretches(links: Links, forced: Bools) -> Ints:
    """Number the stretches over which one offset fits every link, with as few steps as will do.

    A stretch also begins at each `forced` link. Beside a step, the links that would fit on either
    side get -1: they do not say where the step is.
    """
    for slack_s in SLACKS_S:
        steps = _steps(links, forced, RATES, slack_s)
        best = np.argmin(steps.sum(axis=0) + np.abs(RATES) / RATE_PER_STEP)
        latest = np.cumsum(steps[:, best], dtype=np.int64)
        if not _jitters(links, latest, RATES[best], forced):
            break
    backwards = links[np.arange(len(links))[::-1]]
    reverse = _steps(backwards, np.roll(forced[::-1], 1), RATES[[best]], slack_s)[:, 0]
    earliest = reverse.sum() - np.cumsum(reverse)[::-1]
    return np.where(latest == earliest, latest, -1)


def _jitters(links: Links, stretch: Ints, rate: float, forced: Bools) -> bool:
    """Whether some step between two stretches is too small to be a drop."""
    weight, first = links.reach_s**-2, first_and_last(stretch)[0]
    level_s = np.add.reduceat(weight * (links.offset_s - rate * links.time_s), first)
    small = np.abs(np.diff(level_s / np.add.reduceat(weight, first))) < LEAST_STEP_S
    several = np.bincount(stretch) > 1
    return bool((small & several[1:] & several[:-1] & ~forced[first[1:]]).any())


def _steps(links: Links, forced: Bools, rate: Floats, slack_s: float) -> Bools:
    """(n, rates) whether each link contradicts those since the last step, at each rate."""
    time_s = links.time_s
    widening_s = RATE_DOUBT * np.abs(np.diff(time_s, prepend=time_s[0]))
    low, high = np.full(len(rate), -np.inf), np.full(len(rate), np.inf)
    steps = np.zeros((len(links), len(rate)), bool)
    for n in range(len(links)):
        offset_s, reach_s = links.offset_s[n] - rate * time_s[n], links.reach_s[n] + slack_s
        low = np.maximum(low - widening_s[n], offset_s - reach_s)
        high = np.minimum(high + widening_s[n], offset_s + reach_s)
        steps[n] = step = (low > high) | (forced[n] and n > 0)
        low, high = (
            np.where(step, offset_s - reach_s, low),
            np.where(step, offset_s + reach_s, high),
        )
    return steps


def renumbered(stretch: Ints) -> Ints:
    """The same stretches, counted from 0 with none left out."""
    return np.unique(stretch, return_inverse=True)[1]


def first_and_last(stretch: Ints) -> tuple[Ints, Ints]:
    """The first and the last link of each stretch."""
    first = np.flatnonzero(np.diff(stretch, prepend=-1))
    return first, np.r_[first[1:], len(stretch)] - 1
