"""Which event of one recorder is which event of another.

The irregular intervals are a fingerprint. A local alignment, as for two strands of DNA, finds the
chain of pairs with the most evidence: each interval that both trains share counts by how unlikely
that is by chance, and missing events, drops and pauses each have their price. Evidence is in nats.
"""

from dataclasses import dataclass

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.pulses.edges import Edges, nearest

LOOK_BACK = 4  # events; a longer run of missing ones costs as much as a pause
MISS_COST = 2.0
UNMATCHED_COST = 8.0  # the further evidence asked of a chain that leaves nearly all events out
DROP_COST = 2.5
BREAK_COST = 4.5  # more than one interval is worth, so that luck cannot carry a chain across
LONGEST_SLIP_S = 1.0  # a longer drop costs as much as a pause
JITTER_S = 0.012  # of an interval, beyond the edges' own bounds: drift and slow triggers
NEIGHBOURHOOD_S = 0.25  # over which the chance of an interval is averaged
PRIOR_NEARBY, PRIOR_INTERVALS = 0.5, 2  # for a short train: intervals that vary by 2 s
ANCHOR_S = 1.0
SURE = 5.0  # 150 to 1
STEADY_SHARE = 0.6
RIVAL_SHARE = 0.4
NO_BREAKS = np.empty(0)


@dataclass(frozen=True)
class Match:
    """The best alignment of two trains."""

    first: Ints  # (p,) indices into the first train
    second: Ints  # (p,) and into the second
    significant: bool  # too good to be luck
    offset_s: float = np.nan  # second minus first, at the first pair
    rival_offset_s: float | None = None  # the same of another alignment that fits as well

    @property
    def sure(self) -> bool:
        """Neither luck nor ambiguous."""
        return self.significant and self.rival_offset_s is None


def match_trains(
    first: Edges,
    second: Edges,
    breaks_s: tuple[Floats, Floats] = (NO_BREAKS, NO_BREAKS),
    anchor_s: float | None = None,
) -> Match:
    """Pair the events of two trains; either may lack some, hold strays, drop time or pause.

    `breaks_s` are the known pauses of each. `anchor_s` is second minus first at the start, to
    within a second. It settles an ambiguous match, and overrules one that contradicts it.
    """
    if min(len(first), len(second)) < 2:
        return Match(np.empty(0, int), np.empty(0, int), False)
    aligner = _Aligner(first, second, breaks_s)
    match = aligner.unaided()
    if anchor_s is None:
        return match
    agrees = match.sure and abs(match.offset_s - anchor_s) < ANCHOR_S
    return match if agrees else aligner.near(anchor_s)


def is_periodic(edges: Edges) -> bool:
    """Whether most intervals are alike, so that they cannot tell one event from the next."""
    intervals_s = np.diff(edges.time_s)
    if len(intervals_s) < 3:
        return False
    return bool(np.mean(np.abs(intervals_s - np.median(intervals_s)) < 4 * JITTER_S) > 0.7)


class _Aligner:
    def __init__(self, first: Edges, second: Edges, breaks_s: tuple[Floats, Floats]) -> None:
        self.a, self.b = first.time_s, second.time_s
        self.part_a, self.part_b = map(np.searchsorted, breaks_s, (self.a, self.b))
        self.tolerance_s = 1.5 * (np.median(first.half_s) + np.median(second.half_s)) + JITTER_S
        self.luck = np.log(len(first) * len(second))  # the number of ways to begin a chain

    def unaided(self) -> Match:
        barred = np.zeros((len(self.a), len(self.b)), bool)
        evidence, i, j = self._best_chain(barred)
        unmatched = 1 - len(i) / min(barred.shape)
        placings = np.prod(np.array(barred.shape) - len(i) + 1)  # of a chain of that length
        lucky = evidence < np.log(placings) + SURE + UNMATCHED_COST * unmatched
        if lucky or self._steady_share(i, j) < STEADY_SHARE:
            return Match(i, j, False)
        barred[i, j] = True
        rival, rival_i, rival_j = self._best_chain(barred)
        # Where a list of intervals repeats, the longest overlap need not be the true one.
        close = rival > min(evidence - SURE, max(RIVAL_SHARE * evidence, self.luck + SURE))
        rival_s = self.b[rival_j[0]] - self.a[rival_i[0]] if close else None
        return Match(i, j, True, self.b[j[0]] - self.a[i[0]], rival_s)

    def _steady_share(self, i: Ints, j: Ints) -> float:
        """Of the events that could be partners, those that come just when the last pair predicts.

        Responses follow the flashes, too, and some of their intervals agree by luck.
        """
        event = np.setdiff1d(np.arange(len(self.a)), i[:1])
        pair = (np.searchsorted(i, event) - 1).clip(0)
        wanted_s = self.a[event] + (self.b[j] - self.a[i])[pair]
        partner = nearest(self.b, wanted_s)
        error_s = np.abs(self.b[partner] - wanted_s)
        unbroken = self.part_a[event] == self.part_a[i[pair]]
        unbroken &= self.part_b[partner] == self.part_b[j[pair]]
        hits = np.sum(unbroken & (error_s < self.tolerance_s))
        return float(hits) / max(len(np.setdiff1d(partner[unbroken], j[:1])), 1)

    def near(self, anchor_s: float) -> Match:
        """The chain that stays near an offset, up to the first pause of either train."""
        part_b = self.part_b[nearest(self.b, self.a[:1] + anchor_s)]
        allowed = np.zeros((len(self.a), len(self.b)), bool)
        offset_s = anchor_s
        for i in np.flatnonzero(self.part_a == self.part_a[0]):
            error_s = self.b - self.a[i] - offset_s
            allowed[i] = (np.abs(error_s) < ANCHOR_S) & (self.part_b == part_b)
            if allowed[i].sum() == 1:  # follow drift and drops, but not a stray
                offset_s += np.clip(error_s[allowed[i]][0], -0.1, 0.1)
        _, first, second = self._best_chain(~allowed, least_gain=MISS_COST + 1)
        return Match(
            first, second, len(first) >= max(2, 0.6 * self._overlap(anchor_s, part_b)), anchor_s
        )

    def _overlap(self, offset_s: float, part_b: Ints) -> int:
        b = self.b[self.part_b == part_b]
        a = self.a[self.part_a == self.part_a[0]] + offset_s
        return int(((a > b[0] - ANCHOR_S) & (a < b[-1] + ANCHOR_S)).sum())

    def _best_chain(self, barred: np.ndarray, least_gain: float = 0) -> tuple[float, Ints, Ints]:
        n, m = barred.shape
        column = np.arange(m)
        came_from = np.full((n, m), -1, np.int32)  # flat index of the pair before
        recent: list[Floats] = []
        best, best_at = np.full(m, -np.inf), np.full(m, -1)  # of the rows so far, up to a column
        for i in range(n):
            after_pause = np.r_[-np.inf, best[:-1]] - self.luck - 1
            score = np.maximum(after_pause, 0)
            source = np.where(after_pause > 0, np.r_[-1, best_at[:-1]], -1)
            for back, earlier in enumerate(recent, 1):
                j, gain = self._links(i, back, least_gain)
                linked = earlier[j] + gain
                source = np.where(linked > score, (i - back) * m + j, source)
                score = np.maximum(score, linked)
            score[barred[i]] = -np.inf
            came_from[i], recent = source, [score, *recent[: LOOK_BACK - 1]]
            running = np.maximum.accumulate(score)
            running_at = np.maximum.accumulate(np.where(score == running, column, 0))
            best_at = np.where(running > best, i * m + running_at, best_at)
            best = np.maximum(best, running)
        chain = [best_at[-1]]
        while chain[-1] >= 0:
            chain.append(came_from.flat[chain[-1]])
        first, second = np.divmod(np.array(chain[-2::-1] if len(chain) > 1 else [], int), m)
        return float(best[-1]), first, second

    def _links(self, i: int, back: int, least_gain: float) -> tuple[Ints, Floats]:
        """For event i paired with each of `b`: the partner of event i − back, and the gain."""
        wanted_s = self.b - (self.a[i] - self.a[i - back])
        j = nearest(self.b, wanted_s)
        error_s = np.where(j < np.arange(len(j)), np.abs(self.b[j] - wanted_s), np.inf)
        fits = error_s < self.tolerance_s
        gain = max(-np.log(self._chance(error_s, len(j) - back)), least_gain)
        unbroken = (self.part_b[j] == self.part_b) & (self.part_a[i] == self.part_a[i - back])
        dropped = np.where(unbroken & (error_s < LONGEST_SLIP_S), -DROP_COST, -np.inf)
        return j, np.where(fits, gain - BREAK_COST * ~unbroken, dropped) - MISS_COST * (back - 1)

    def _chance(self, error_s: Floats, intervals: int) -> float:
        """That an interval fits by luck: how many others do, or would if spread evenly."""
        nearby = max(float(np.sum(error_s < NEIGHBOURHOOD_S)) - 1, 0) + PRIOR_NEARBY
        spread = nearby * self.tolerance_s / NEIGHBOURHOOD_S
        others = max(float(np.sum(error_s < self.tolerance_s)) - 1, spread)
        return min(others / (max(intervals - 1, 0) + PRIOR_INTERVALS), 1)
