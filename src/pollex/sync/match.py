"""Which event of one recorder is which event of another.

The irregular intervals are a fingerprint. A local alignment, as for two strands of DNA, finds the
chain of pairs with the most evidence: each interval that both trains share counts by how unlikely
that is by chance, and missing events, drops and pauses each have their price. Evidence is in nats.
Long trains are aligned block by block near seeds, as in BLAST, so that time grows linearly.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from pollex.arrays import Bools, Floats, Ints
from pollex.intervals import contains

LOOK_BACK = 4  # events; a longer run of missing ones costs as much as a pause
MISS_COST = 2.0
UNMATCHED_COST = 8.0  # the further evidence asked of a chain that leaves nearly all events out
DROP_COST = 2.5
BREAK_COST = 4.5  # more than one interval is worth, so that luck cannot carry a chain across
LONGEST_SLIP_S = 1.0  # a longer drop costs as much as a pause
JITTER_S = 0.012  # of an interval, beyond the edges' own bounds: drift and slow triggers
NEIGHBOURHOOD_S = 0.25  # over which the chance of an interval is averaged
PRIOR_NEARBY, PRIOR_INTERVALS = 0.5, 2  # for a short train: intervals that vary by 2 s
HINT_S = 1.0  # how well the user must know an offset
SURE = 5.0  # 150 to 1
STEADY_SHARE = 0.6
RIVAL_SHARE = 0.4
BLOCK = 100  # events
SEED = 4  # intervals in a row, which agree by luck about once in a million
NO_BREAKS = np.empty(0)


@dataclass(frozen=True)
class Edges:
    """Rising edges in time order. Each lies between two bounds, such as two samples."""

    early_s: Floats  # (n,)
    late_s: Floats  # (n,)

    @property
    def time_s(self) -> Floats:
        """The middle between the bounds."""
        return (self.early_s + self.late_s) / 2

    @property
    def half_width_s(self) -> Floats:
        """How far the true edge may lie from `time_s`."""
        return (self.late_s - self.early_s) / 2

    def __len__(self) -> int:
        return len(self.early_s)

    def __getitem__(self, which: Bools | Ints) -> "Edges":
        return Edges(self.early_s[..., which], self.late_s[..., which])

    def later(self, by_s: float | Floats) -> "Edges":
        """The same edges on a clock that is ahead by `by_s`."""
        return Edges(self.early_s + by_s, self.late_s + by_s)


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


NO_MATCH = Match(np.empty(0, int), np.empty(0, int), False)


def match_times(
    first_s: ArrayLike, second_s: ArrayLike, within_s: float = 0.01
) -> tuple[Ints, Ints] | None:
    """Pair two lists of the same events, each timed by a clock of its own.

    Parameters
    ----------
    first_s, second_s
        Increasing times. Either list may lack events, hold others, drop time or pause.
    within_s
        How exact each time is.

    Returns
    -------
    The indices of the pairs in each list, or None unless exactly one alignment fits.
    """
    times_s = np.asarray(first_s, float), np.asarray(second_s, float)
    first, second = (Edges(time_s - within_s, time_s + within_s) for time_s in times_s)
    match = match_trains(first, second)
    return (match.first, match.second) if match.sure else None


def match_trains(
    first: Edges,
    second: Edges,
    breaks_s: tuple[Floats, Floats] = (NO_BREAKS, NO_BREAKS),
    hint_s: float | None = None,
) -> Match:
    """Pair the events of two trains; either may lack some, hold strays, drop time or pause.

    `breaks_s` are the known pauses of each. `hint_s` is second minus first at the start, to
    within a second. It settles an ambiguous match, and overrules one that contradicts it.
    """
    if min(len(first), len(second)) < 2:
        return NO_MATCH
    tolerance_s = 1.5 * (np.median(first.half_width_s) + np.median(second.half_width_s)) + JITTER_S
    a, b = first.time_s, second.time_s
    part_a, part_b = map(np.searchsorted, breaks_s, (a, b))
    aligner = _Aligner(a, b, part_a, part_b, float(tolerance_s))
    match = aligner.whole() if min(len(a), len(b)) <= BLOCK else aligner.by_blocks()
    if hint_s is None or (match.sure and abs(match.offset_s - hint_s) < HINT_S):
        return match
    return aligner.near(hint_s)


def is_periodic(edges: Edges) -> bool:
    """Whether most intervals are alike, so that they cannot tell one event from the next."""
    intervals_s = np.diff(edges.time_s)
    if len(intervals_s) < 3:
        return False
    return bool(np.mean(np.abs(intervals_s - np.median(intervals_s)) < 4 * JITTER_S) > 0.7)


def nearest(sorted_s: Floats, wanted_s: Floats) -> Ints:
    """Index of the time nearest to each wanted one; `sorted_s` must not be empty."""
    return np.searchsorted((sorted_s[1:] + sorted_s[:-1]) / 2, wanted_s)


def coinciding(first: Edges, second: Edges, within_s: float) -> tuple[Ints, Ints]:
    """The indices of the edges whose bounds come within `within_s`, each with its closest.

    A flash beside a drop has wide bounds and lies at one of them, so bounds are compared.
    """
    if not len(first) or not len(second):
        return np.empty(0, int), np.empty(0, int)
    order = np.argsort(first.time_s)
    i = order[nearest(first.time_s[order], np.r_[second.early_s, second.time_s, second.late_s])]
    j = np.tile(np.arange(len(second)), 3)
    a, b = first[i], second[j]
    near = np.flatnonzero(np.abs(a.time_s - b.time_s) - a.half_width_s - b.half_width_s < within_s)
    apart_s = np.minimum(np.abs(a.early_s - b.early_s), np.abs(a.late_s - b.late_s))
    for index in (i, j):
        near = near[np.argsort(apart_s[near], kind="stable")]
        near = near[np.unique(index[near], return_index=True)[1]]
    return i[near], j[near]


@dataclass(frozen=True)
class _Aligner:
    a: Floats  # the times of the first train
    b: Floats
    part_a: Ints  # how many breaks lie before each
    part_b: Ints
    tolerance_s: float  # of an interval

    @property
    def luck(self) -> float:
        """The log of the number of ways to begin a chain."""
        return float(np.log(len(self.a) * len(self.b)))

    def whole(self) -> Match:
        """Every event against every other."""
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

    def by_blocks(self) -> Match:
        """Each block of the first train against the parts of the second that share its seeds."""

        def seeds(time_s: Floats, stride: int = 1) -> Floats:
            return np.diff(sliding_window_view(time_s, SEED * stride + 1)[:, ::stride])

        # The second train may have one or two other events in every trial.
        known = [seeds(self.b, stride) for stride in (1, 2, 3)]
        known_s = np.concatenate([self.b[: len(each)] for each in known])
        tree, found = scipy.spatial.KDTree(np.concatenate(known)), []
        for i in np.array_split(np.arange(len(self.a)), -(-len(self.a) // BLOCK)):
            error_s, hit = tree.query(seeds(self.a[i]), k=2, p=np.inf)
            offsets_s = (known_s[hit] - self.a[i[:-SEED], None])[error_s < self.tolerance_s]
            offsets_s, votes = np.unique(offsets_s.round(), return_counts=True)
            likeliest_s = offsets_s[np.argsort(-votes)[:SEED], None]
            spans_s = likeliest_s + self.a[i[[0, -1]]] + [-HINT_S, HINT_S]
            if len(j := np.flatnonzero(contains(spans_s, self.b))):
                parts = self.part_a[i], self.part_b[j]
                match = _Aligner(self.a[i], self.b[j], *parts, self.tolerance_s).whole()
                found.append(replace(match, first=i[match.first], second=j[match.second]))
        return _joined(found)

    def near(self, hint_s: float) -> Match:
        """The pairs that stay near an offset, up to the first pause of either train."""
        shared = np.flatnonzero(contains(self.b[[0, -1]] + [-HINT_S, HINT_S], self.a + hint_s))
        shared = shared[self.part_a[shared] == self.part_a[shared[:1]]]
        part_b = self.part_b[nearest(self.b, self.a[shared[:1]] + hint_s)]
        pairs, offset_s, tried = [], hint_s, 0
        for i in shared:
            j = min(np.searchsorted(self.b, self.a[i] + offset_s - HINT_S), len(self.b) - 2)
            errors_s = self.b[j : j + 2] - self.a[i] - offset_s
            j, error_s = j + np.abs(errors_s).argmin(), min(errors_s, key=abs)
            if self.part_b[j] != part_b:
                break
            tried += 1
            if abs(error_s) < HINT_S:
                pairs.append((i, j))
                offset_s += np.clip(error_s, -0.1, 0.1)  # follows drift and drops, but no stray
        first, second = np.array(pairs, int).reshape(-1, 2).T
        steady = np.sum(np.abs(np.diff(self.b[second] - self.a[first])) < self.tolerance_s)
        return Match(first, second, bool(steady >= max(1, STEADY_SHARE * (tried - 2))), hint_s)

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

    def _best_chain(self, barred: Bools) -> tuple[float, Ints, Ints]:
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
                j, gain = self._transitions(i, back)
                extended = earlier[j] + gain
                source = np.where(extended > score, (i - back) * m + j, source)
                score = np.maximum(score, extended)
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

    def _transitions(self, i: int, back: int) -> tuple[Ints, Floats]:
        """For event i paired with each of `b`: the partner of event i − back, and the gain."""
        wanted_s = self.b - (self.a[i] - self.a[i - back])
        j = nearest(self.b, wanted_s)
        error_s = np.where(j < np.arange(len(j)), np.abs(self.b[j] - wanted_s), np.inf)
        fits = error_s < self.tolerance_s
        gain = -np.log(self._chance(error_s, len(j) - back))
        unbroken = (self.part_b[j] == self.part_b) & (self.part_a[i] == self.part_a[i - back])
        dropped = np.where(unbroken & (error_s < LONGEST_SLIP_S), -DROP_COST, -np.inf)
        return j, np.where(fits, gain - BREAK_COST * ~unbroken, dropped) - MISS_COST * (back - 1)

    def _chance(self, error_s: Floats, intervals: int) -> float:
        """That an interval fits by luck: how many others do, or would if spread evenly."""
        nearby = max(float(np.sum(error_s < NEIGHBOURHOOD_S)) - 1, 0) + PRIOR_NEARBY
        spread = nearby * self.tolerance_s / NEIGHBOURHOOD_S
        others = max(float(np.sum(error_s < self.tolerance_s)) - 1, spread)
        return min(others / (max(intervals - 1, 0) + PRIOR_INTERVALS), 1)


def _joined(blocks: list[Match]) -> Match:
    """One match from those of successive blocks. Two that claim the same events are rivals."""
    found = [match for match in blocks if match.significant]
    if not found:
        return max(blocks, key=lambda match: len(match.first), default=NO_MATCH)
    for before, after in zip([NO_MATCH, *found], found, strict=False):
        if after.rival_offset_s is not None:
            return after
        if (before.second > after.second[1]).any():
            return replace(before, rival_offset_s=after.offset_s)
    first, second = np.concatenate([(match.first, match.second) for match in found], axis=1)
    rising = second > np.r_[-1, np.maximum.accumulate(second)[:-1]]
    return Match(first[rising], second[rising], True, found[0].offset_s)
