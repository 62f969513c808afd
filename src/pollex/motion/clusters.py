"""The positions behind a sequence of rests, and the drift of the hand that carries them.

The step from one rest to the next does not change when the hand drifts. So the rests are first
assigned by their steps alone (Viterbi), and the drift is what then remains of their places.
"""

from dataclasses import dataclass
from itertools import combinations, pairwise, permutations

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.motion.drift import either_side, running_drift, steady_stretches

STRAY = -1
MIN_VISITS = 2  # one visit cannot be told from a stray rest
EXTRA_SHARE = 0.15  # of the rests, at a position that was not expected
MAX_GUESSES = 150
BETWEEN_RUNS_WEIGHT = 0.3
PLACE_WEIGHT = 0.1  # where the steps fit in two ways, the one with less drift wins
MIN_SCATTER_MM = 1.0
STRAY_SD = 5.5
FITTING_SD = 4.0
NEAR_SHARE = 0.35  # of the way to the next position: no nearer rest is a stray
WIDEST_SHARE = 0.45  # of that way, for a cluster's RMS radius
ON_THE_WAY_SHARE = 1.1  # a place is on the way between two others if the detour is shorter
TIGHTER = 1.5  # a further position that shrinks the scatter this much is real
APART_SD = 4.5  # the two halves of one normal cloud lie 2.7 of their own SD apart


@dataclass(frozen=True)
class Clusters:
    centres_mm: Floats  # (k, 3)
    member: Ints  # (m,) each rest's cluster, or STRAY
    drift_mm: Floats  # (m, 3) to subtract from each rest; it averages 0 over the first run
    doubtful: Bools  # (m,) with another drift, which is as likely, it has another cluster
    scatter_mm: float = 0.0  # SD on each axis of the members about their centres

    @property
    def stray_share(self) -> float:
        return float(np.mean(self.member == STRAY))


def find_clusters(rests_mm: Floats, run: Ints, expected: int, apart_mm: float) -> Clusters:
    """As many positions as are clearly distinct in (m, 3) rests, which are in time order.

    One more than the `expected` ones needs stronger evidence. It is looked for because two
    positions would otherwise pass for one.
    """
    best = None
    for count in range(2, expected + 1):
        more = _clusters(rests_mm, run, count, apart_mm, MIN_VISITS)
        if more and (not best or more.stray_share <= best.stray_share or _tighter(more, best)):
            best = more
    visits = max(MIN_VISITS + 1, round(EXTRA_SHARE * len(rests_mm)))
    extra = _clusters(rests_mm, run, expected + 1, _spacing_mm(rests_mm, apart_mm), visits)
    # A shift of the hand makes more places too, but the drift explains those as well.
    if extra and (not best or extra.stray_share < best.stray_share or _tighter(extra, best)):
        best = extra
    return best or _one_cluster(rests_mm, apart_mm)


def _one_cluster(rests_mm: Floats, apart_mm: float) -> Clusters:
    centre_mm = np.median(rests_mm, axis=0, keepdims=True)
    near = np.linalg.norm(rests_mm - centre_mm, axis=1) < apart_mm
    return Clusters(
        centre_mm, np.where(near, 0, STRAY), np.zeros_like(rests_mm), np.zeros_like(near)
    )


def _clusters(
    rests_mm: Floats, run: Ints, count: int, apart_mm: float, visits: int
) -> Clusters | None:
    """That many clusters, if there are."""
    guesses_mm = _guesses(rests_mm, count, apart_mm)
    if not len(guesses_mm):
        return None
    # A guess is as noisy as single rests are; the second pass starts from fitted centres.
    clusters = _fit(rests_mm, run, _fit(rests_mm, run, guesses_mm).centres_mm[None])
    real = _distinct(clusters, rests_mm, apart_mm, visits) and not _has_halfway_stops(clusters)
    return clusters if real else None


def _tighter(more: Clusters, fewer: Clusters) -> bool:
    return fewer.scatter_mm > TIGHTER * max(more.scatter_mm, MIN_SCATTER_MM)


def _guesses(rests_mm: Floats, count: int, apart_mm: float) -> Floats:
    """(g, count, 3): from each rest on, the first ones that lie apart from each other."""
    spacing_mm = _spacing_mm(rests_mm, apart_mm)
    guesses: dict[tuple[int, ...], None] = {}
    for start in range(len(rests_mm)):
        chosen, free = [start], np.arange(len(rests_mm)) > start
        while len(chosen) < count:
            free &= np.linalg.norm(rests_mm - rests_mm[chosen[-1]], axis=1) > spacing_mm
            if not free.any():
                break
            chosen.append(int(free.argmax()))
        else:
            guesses[tuple(chosen)] = None
    rows = np.array(list(guesses), dtype=int).reshape(-1, count)
    # Rests close in time share their drift, so those guesses are the best.
    return rests_mm[rows[np.argsort(np.ptp(rows, axis=1), kind="stable")[:MAX_GUESSES]]]


def _fit(rests_mm: Floats, run: Ints, guesses_mm: Floats) -> Clusters:
    members, costs = _assign_by_steps(rests_mm, run, guesses_mm)
    centres_mm, member = guesses_mm[costs.argmin()].copy(), members[costs.argmin()]
    stretches = steady_stretches(rests_mm - centres_mm[member], run)
    for _ in range(4):
        drift_mm = running_drift(rests_mm - centres_mm[member], member != STRAY, stretches)
        steady_mm = rests_mm - drift_mm
        for cluster in np.unique(member[member != STRAY]):
            centres_mm[cluster] = np.median(steady_mm[member == cluster], axis=0)
        distances_mm = np.linalg.norm(steady_mm[:, None] - centres_mm, axis=2)
        off_mm = distances_mm.min(axis=1)
        near = off_mm <= max(STRAY_SD * _scatter_mm(off_mm), NEAR_SHARE * shortest_mm(centres_mm))
        member = np.where(near, distances_mm.argmin(axis=1), STRAY)
    anchor_mm = drift_mm[run == run[0]].mean(axis=0)
    scatter_mm = float(np.sqrt(np.mean(off_mm[near] ** 2) / 3))
    doubtful = either_side(rests_mm, drift_mm, run, centres_mm, FITTING_SD * _scatter_mm(off_mm))
    return Clusters(centres_mm + anchor_mm, member, drift_mm - anchor_mm, doubtful, scatter_mm)


def _assign_by_steps(rests_mm: Floats, run: Ints, guesses_mm: Floats) -> tuple[Ints, Floats]:
    """For each guess, the (g, m) clusters that explain the steps best, and their (g,) cost."""
    expected_mm = guesses_mm[:, None] - guesses_mm[:, :, None]  # guess, from, to, xyz
    scale_mm2 = (_short_step_mm(rests_mm) / 3) ** 2

    def cost(off_mm: Floats) -> Floats:
        """Cauchy's, so that a stray rest or a shift of the hand pulls little."""
        return np.log1p((off_mm**2).sum(axis=-1) / scale_mm2)

    weights = np.where(np.diff(run), BETWEEN_RUNS_WEIGHT, 1.0)
    total, came_from = PLACE_WEIGHT * cost(rests_mm[0] - guesses_mm), []
    for (before_mm, rest_mm), weight in zip(pairwise(rests_mm), weights, strict=True):
        ways = total[:, :, None] + weight * cost(rest_mm - before_mm - expected_mm)
        total = ways.min(axis=1) + PLACE_WEIGHT * cost(rest_mm - guesses_mm)
        came_from.append(ways.argmin(axis=1))
    members = [total.argmin(axis=1)]
    for origin in reversed(came_from):
        members.append(origin[np.arange(len(origin)), members[-1]])
    return np.column_stack(members[::-1]), total.min(axis=1)


def _distinct(clusters: Clusters, rests_mm: Floats, apart_mm: float, visits: int) -> bool:
    steady_mm = rests_mm - clusters.drift_mm
    groups = [steady_mm[clusters.member == k] for k in range(len(clusters.centres_mm))]
    if min(map(len, groups)) < visits:
        return False
    for first, second in combinations(groups, 2):
        between_mm = first.mean(axis=0) - second.mean(axis=0)
        distance_mm = np.linalg.norm(between_mm)
        radius_mm = max(np.sqrt(group.var(axis=0).sum()) for group in (first, second))
        if distance_mm <= apart_mm or radius_mm > WIDEST_SHARE * distance_mm:
            return False
        along_mm = np.concatenate([(g - g.mean(axis=0)) @ between_mm for g in (first, second)])
        if distance_mm < APART_SD * along_mm.std(ddof=2) / distance_mm:
            return False
    return True


def _has_halfway_stops(clusters: Clusters) -> bool:
    """Whether a seldom cluster lies between two others, where moves that broke off would end."""
    centres_mm = clusters.centres_mm
    ways_mm = np.linalg.norm(centres_mm[:, None] - centres_mm, axis=2)
    return any(
        np.mean(clusters.member == stop) < EXTRA_SHARE
        and ways_mm[start, stop] + ways_mm[stop, end] < ON_THE_WAY_SHARE * ways_mm[start, end]
        for start, stop, end in permutations(range(len(centres_mm)), 3)
    )


def shortest_mm(centres_mm: Floats) -> float:
    """Between any two of (k, 3) places."""
    return float(min(np.linalg.norm(a - b) for a, b in combinations(centres_mm, 2)))


def _spacing_mm(rests_mm: Floats, apart_mm: float) -> float:
    return max(apart_mm, _short_step_mm(rests_mm) / 2)


def _short_step_mm(rests_mm: Floats) -> float:
    steps_mm = np.linalg.norm(np.diff(rests_mm, axis=0), axis=1)
    return max(float(np.quantile(steps_mm, 0.25)), MIN_SCATTER_MM) if len(steps_mm) else 0.0


def _scatter_mm(off_mm: Floats) -> float:
    """SD on each axis, from distances to the centres: in 3-D their median is 1.54 SD."""
    return max(float(np.median(off_mm)) / 1.54, MIN_SCATTER_MM)
