"""The positions behind a sequence of rests, and the drift of the hand that carries them.

The step from one rest to the next does not change when the hand drifts. So the rests are first
assigned by their steps alone (Viterbi), and the drift is what then remains of their places.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pollex.arrays import Bools, Floats, Ints

STRAY = -1
MIN_VISITS = 2  # one visit cannot be told from a stray rest
EXTRA_SHARE = 0.15  # of the rests, at a position that was not expected
MAX_GUESSES = 150
DRIFT_RESTS = 9  # in the running median
MIN_DRIFT_RESTS = 3  # in a run, to tell its drift from one rest's scatter
BETWEEN_RUNS_WEIGHT = 0.3
MIN_SCATTER_MM = 1.0
STRAY_SD = 5.5
APART_SD = 4.5  # the two halves of one normal cloud lie 2.7 of their own SD apart


@dataclass(frozen=True)
class Clusters:
    centres_mm: Floats  # (k, 3)
    member: Ints  # (m,) each rest's cluster, or STRAY
    drift_mm: Floats  # (m, 3) to subtract from each rest; it averages 0 over the first run

    @property
    def stray_share(self) -> float:
        return float(np.mean(self.member == STRAY))


def find_clusters(rests_mm: Floats, run: Ints, expected: int, apart_mm: float) -> Clusters:
    """As many positions as are clearly distinct in (m, 3) rests, which are in time order.

    One more than the `expected` ones needs stronger evidence. It is looked for because two
    positions would otherwise pass for one.
    """
    for count in range(expected + 1, 1, -1):
        least_mm, visits = apart_mm, MIN_VISITS
        if count > expected:
            least_mm = max(apart_mm, _short_step_mm(rests_mm) / 2)
            visits = max(MIN_VISITS + 1, round(EXTRA_SHARE * len(rests_mm)))
        guesses_mm = _guesses(rests_mm, count, apart_mm)
        if len(guesses_mm):
            clusters = _fit(rests_mm, run, guesses_mm)
            if _distinct(clusters, rests_mm, least_mm, visits):
                return clusters
    centre_mm = np.median(rests_mm, axis=0, keepdims=True)
    near = np.linalg.norm(rests_mm - centre_mm, axis=1) < apart_mm
    return Clusters(centre_mm, np.where(near, 0, STRAY), np.zeros_like(rests_mm))


def _guesses(rests_mm: Floats, count: int, apart_mm: float) -> Floats:
    """(g, count, 3): from each rest on, the first ones that lie apart from each other."""
    spacing_mm = max(apart_mm, _short_step_mm(rests_mm) / 2)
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
    for _ in range(4):
        drift_mm = _drift(rests_mm - centres_mm[member], member != STRAY, run)
        steady_mm = rests_mm - drift_mm
        for cluster in np.unique(member[member != STRAY]):
            centres_mm[cluster] = np.median(steady_mm[member == cluster], axis=0)
        distances_mm = np.linalg.norm(steady_mm[:, None] - centres_mm, axis=2)
        off_mm = distances_mm.min(axis=1)
        near = off_mm <= STRAY_SD * _scatter_mm(off_mm)
        member = np.where(near, distances_mm.argmin(axis=1), STRAY)
    anchor_mm = drift_mm[run == run[0]].mean(axis=0)
    return Clusters(centres_mm + anchor_mm, member, drift_mm - anchor_mm)


def _assign_by_steps(rests_mm: Floats, run: Ints, guesses_mm: Floats) -> tuple[Ints, Floats]:
    """For each guess, the (g, m) clusters that explain the steps best, and their (g,) cost."""
    expected_mm = guesses_mm[:, None] - guesses_mm[:, :, None]  # guess, from, to, xyz
    scale_mm2 = (_short_step_mm(rests_mm) / 3) ** 2
    weights = np.where(np.diff(run), BETWEEN_RUNS_WEIGHT, 1.0)
    total, came_from = np.zeros(guesses_mm.shape[:2]), []
    for step_mm, weight in zip(np.diff(rests_mm, axis=0), weights, strict=True):
        # Cauchy's cost, so that a stray rest or a shift of the hand pulls little.
        cost = np.log1p(((step_mm - expected_mm) ** 2).sum(axis=-1) / scale_mm2)
        ways = total[:, :, None] + weight * cost
        total = ways.min(axis=1)
        came_from.append(ways.argmin(axis=1))
    members = [total.argmin(axis=1)]
    for origin in reversed(came_from):
        members.append(origin[np.arange(len(origin)), members[-1]])
    return np.column_stack(members[::-1]), total.min(axis=1)


def _drift(offsets_mm: Floats, usable: Bools, run: Ints) -> Floats:
    """A running median within each run, which follows a sudden shift as well as a slow one."""
    drift_mm = np.zeros_like(offsets_mm)
    for row in range(len(run)):
        peers = np.flatnonzero(usable & (run == run[row]))
        if len(peers) < MIN_DRIFT_RESTS:
            peers = np.flatnonzero(usable)
        nearest = peers[np.argsort(abs(peers - row), kind="stable")[:DRIFT_RESTS]]
        drift_mm[row] = np.median(offsets_mm[nearest], axis=0)
    return drift_mm


def _distinct(clusters: Clusters, rests_mm: Floats, apart_mm: float, visits: int) -> bool:
    steady_mm = rests_mm - clusters.drift_mm
    groups = [steady_mm[clusters.member == k] for k in range(len(clusters.centres_mm))]
    if min(map(len, groups)) < visits:
        return False
    for first, second in combinations(groups, 2):
        between_mm = first.mean(axis=0) - second.mean(axis=0)
        distance_mm = np.linalg.norm(between_mm)
        if distance_mm <= apart_mm:
            return False
        along_mm = np.concatenate([(g - g.mean(axis=0)) @ between_mm for g in (first, second)])
        if distance_mm < APART_SD * along_mm.std(ddof=2) / distance_mm:
            return False
    return True


def _short_step_mm(rests_mm: Floats) -> float:
    steps_mm = np.linalg.norm(np.diff(rests_mm, axis=0), axis=1)
    return max(float(np.quantile(steps_mm, 0.25)), MIN_SCATTER_MM) if len(steps_mm) else 0.0


def _scatter_mm(off_mm: Floats) -> float:
    """SD on each axis, from distances to the centres: in 3-D their median is 1.54 SD."""
    return max(float(np.median(off_mm)) / 1.54, MIN_SCATTER_MM)
