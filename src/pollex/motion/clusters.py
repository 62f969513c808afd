"""The positions behind a sequence of rests, and the drift of the hand that carries them.

The step from one rest to the next does not change when the hand drifts. So the rests are first
assigned by their steps alone (Viterbi), and the drift is what then remains of their places.
Below `find_clusters`, all lengths are in units of the least move.
"""

from dataclasses import dataclass, replace
from itertools import combinations, pairwise, permutations

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from pollex.arrays import Bools, Floats, Ints

STRAY = -1
# What makes a position.
MIN_VISITS = 2  # one visit cannot be told from a stray rest
EXTRA_SHARE = 0.15  # of the rests, at a position that was not expected
APART_SD = 4.5  # the two halves of one normal cloud lie 2.7 of their own SD apart
WIDEST_SHARE = 0.45  # of the way to the next position, for a cluster's RMS radius
ON_THE_WAY_SHARE = 1.1  # a place is on the way between two others if the detour is shorter
TIGHTER = 1.5  # a further position that shrinks the scatter this much is real
# The search.
MAX_GUESSES, GUESS_WITHIN_RESTS = 150, 50
BETWEEN_RUNS_WEIGHT = 0.3  # the hand may have been put down elsewhere
PLACE_WEIGHT = 0.1  # where the steps fit in two ways, the one with less drift wins
# What belongs to a position, in median distances from the centres (1.54 SD in three dimensions).
STRAY_RADII, FITTING_RADII = 3.6, 2.6
MIN_RADIUS = 0.3  # no thumb lands more exactly
NEAR_SHARE = 0.35  # of the way to the next position: no nearer rest is a stray
# The drift.
DRIFT_RESTS = 9  # in the running median
MIN_OUTER_RESTS = 3  # at a run's start or end, to tell their drift from one rest's scatter
MIN_INNER_RESTS = 5  # between two shifts of the hand: fewer may be rests at some other place
MIN_SHIFT, SHIFT_OVER_USUAL = 1.2, 3.0  # the latter times the median change from rest to rest


@dataclass(frozen=True)
class Clusters:
    centres: Floats  # (k, d)
    member: Ints  # (m,) each rest's cluster, or STRAY
    drift: Floats  # (m, d) to subtract from each rest; it averages 0 over the first run
    doubtful: Bools  # (m,) with another drift, which is as likely, it has another cluster
    scatter: float = 0.0  # SD on each axis of the members about their centres

    @property
    def stray_share(self) -> float:
        return float(np.mean(self.member == STRAY))


def find_clusters(rests: Floats, run: Ints, expected: int, least: float) -> Clusters:
    """As many positions as are clearly distinct.

    Parameters
    ----------
    rests, run
        (m, d) the places of the rests in time order, and (m,) the number of each one's run.
    expected
        How many positions the protocol has. One more needs stronger evidence; it is looked for
        because two positions would otherwise pass for one.
    least
        The least move, and so the least distance between positions.
    """
    rests, best = rests / least, None
    for count in range(2, expected + 1):
        more = _clusters(rests, run, count, 1.0, MIN_VISITS)
        if more and (not best or more.stray_share <= best.stray_share or _tighter(more, best)):
            best = more
    visits = max(MIN_VISITS + 1, round(EXTRA_SHARE * len(rests)))
    extra = _clusters(rests, run, expected + 1, _spacing(rests), visits)
    # A shift of the hand makes more places too, but the drift explains those as well.
    if extra and (not best or extra.stray_share < best.stray_share or _tighter(extra, best)):
        best = extra
    best = best or _one_cluster(rests)
    return replace(
        best, centres=best.centres * least, drift=best.drift * least, scatter=best.scatter * least
    )


def _one_cluster(rests: Floats) -> Clusters:
    centre = np.median(rests, axis=0, keepdims=True)
    near = scipy.spatial.distance.cdist(rests, centre)[:, 0] < 1
    return Clusters(centre, np.where(near, 0, STRAY), np.zeros_like(rests), np.zeros_like(near))


def _clusters(rests: Floats, run: Ints, count: int, apart: float, visits: int) -> Clusters | None:
    """That many clusters, if there are."""
    guesses = _guesses(rests, count)
    if not len(guesses):
        return None
    # A guess is as noisy as single rests are; the second pass starts from fitted centres.
    clusters = _fit(rests, run, _fit(rests, run, guesses).centres[None])
    real = _distinct(clusters, rests, apart, visits) and not _has_halfway_stops(clusters)
    return clusters if real else None


def _tighter(more: Clusters, fewer: Clusters) -> bool:
    return fewer.scatter > TIGHTER * max(more.scatter, MIN_RADIUS / np.sqrt(3))


def _guesses(rests: Floats, count: int) -> Floats:
    """(g, count, d): from each rest on, the first ones that lie apart from each other."""
    spacing, guesses = _spacing(rests), []
    for start in range(len(rests)):
        following = rests[start : start + GUESS_WITHIN_RESTS]
        chosen: list[int] = []
        free = np.ones(len(following), bool)
        while free.any() and len(chosen) < count:
            chosen.append(start + int(free.argmax()))
            free &= np.linalg.norm(following - rests[chosen[-1]], axis=1) > spacing
        if len(chosen) == count:
            guesses.append(chosen)
    rows = np.array(guesses, dtype=int).reshape(-1, count)
    # Rests close in time share their drift, so those guesses are the best.
    return rests[rows[np.argsort(np.ptp(rows, axis=1), kind="stable")[:MAX_GUESSES]]]


def _fit(rests: Floats, run: Ints, guesses: Floats) -> Clusters:
    members, costs = _assign_by_steps(rests, run, guesses)
    centres, member = guesses[costs.argmin()].copy(), members[costs.argmin()]
    segments = _steady_segments(rests - centres[member], run)
    for _ in range(4):
        drift = _running_drift(rests - centres[member], member != STRAY, segments)
        for cluster in np.unique(member[member != STRAY]):
            centres[cluster] = np.median((rests - drift)[member == cluster], axis=0)
        distances = scipy.spatial.distance.cdist(rests - drift, centres)
        off = distances.min(axis=1)
        radius = max(float(np.median(off)), MIN_RADIUS)
        near = off <= max(
            STRAY_RADII * radius, NEAR_SHARE * scipy.spatial.distance.pdist(centres).min()
        )
        member = np.where(near, distances.argmin(axis=1), STRAY)
    origin = drift[run == run[0]].mean(axis=0)
    # However many cameras look at it, a thumb has three ways to move.
    scatter = float(np.sqrt(np.mean(off[near] ** 2) / min(rests.shape[1], 3)))
    doubtful = _on_either_side(rests, drift, run, centres, FITTING_RADII * radius)
    return Clusters(centres + origin, member, drift - origin, doubtful, scatter)


def _assign_by_steps(rests: Floats, run: Ints, guesses: Floats) -> tuple[Ints, Floats]:
    """For each guess, the (g, m) clusters that explain the steps best, and their (g,) cost."""
    expected = guesses[:, None] - guesses[:, :, None]  # guess, from, to, axis
    scale = _short_step(rests) / 3

    def cost(off: Floats) -> Floats:
        """Cauchy's, so that a stray rest or a shift of the hand pulls little."""
        return np.log1p((off**2).sum(axis=-1) / scale**2)

    weights = np.where(np.diff(run), BETWEEN_RUNS_WEIGHT, 1.0)
    total, came_from = PLACE_WEIGHT * cost(rests[0] - guesses), []
    for (before, rest), weight in zip(pairwise(rests), weights, strict=True):
        ways = total[:, :, None] + weight * cost(rest - before - expected)
        total = ways.min(axis=1) + PLACE_WEIGHT * cost(rest - guesses)
        came_from.append(ways.argmin(axis=1))
    members = [total.argmin(axis=1)]
    for origin in reversed(came_from):
        members.append(origin[np.arange(len(origin)), members[-1]])
    return np.column_stack(members[::-1]), total.min(axis=1)


def _steady_segments(offsets: Floats, run: Ints) -> list[Ints]:
    """The rests between shifts of the hand, within one run, if they can show their own drift."""
    changes = np.linalg.norm(np.diff(offsets, axis=0), axis=1)
    shift = changes > max(SHIFT_OVER_USUAL * np.median(changes), MIN_SHIFT)
    new_run = np.r_[True, np.diff(run) != 0, True]
    segments = np.split(np.arange(len(run)), np.flatnonzero(shift | new_run[1:-1]) + 1)
    outer = [new_run[[rows[0], rows[-1] + 1]].any() for rows in segments]
    fewest = np.where(outer, MIN_OUTER_RESTS, MIN_INNER_RESTS)
    return [rows for rows, count in zip(segments, fewest, strict=True) if len(rows) >= count]


def _running_drift(offsets: Floats, usable: Bools, segments: list[Ints]) -> Floats:
    """(m, d) a running median within each segment. Other rests borrow from their neighbours."""

    def running_median(rows: Ints) -> Floats:
        peers = rows[usable[rows]]
        width = min(DRIFT_RESTS, len(peers))
        medians = np.median(sliding_window_view(offsets[peers], width, axis=0), axis=-1)
        return medians[(np.searchsorted(peers, rows) - width // 2).clip(0, len(medians) - 1)]

    drift = running_median(np.arange(len(usable)))
    for rows in segments:
        if usable[rows].sum() >= MIN_OUTER_RESTS:
            drift[rows] = running_median(rows)
    return drift


def _on_either_side(rests: Floats, drift: Floats, run: Ints, centres: Floats, near: float) -> Bools:
    """(m,) rests next to a shift that fit a position whether they came before it or after."""
    doubtful = np.zeros(len(run), bool)
    shift = np.linalg.norm(np.diff(drift, axis=0), axis=1) > MIN_SHIFT
    for before in np.flatnonzero(shift & (np.diff(run) == 0)):
        own = np.flatnonzero(run == run[before])
        for rows, across in ((own[own <= before][::-1], before + 1), (own[own > before], before)):
            here, there = (
                scipy.spatial.distance.cdist(rests[rows] - drift[at], centres)
                for at in (rows, across)
            )
            other = (there.min(axis=1) < near) & (there.argmin(axis=1) != here.argmin(axis=1))
            doubtful[rows[np.logical_and.accumulate(other)]] = True
    return doubtful


def _distinct(clusters: Clusters, rests: Floats, apart: float, visits: int) -> bool:
    steady = rests - clusters.drift
    groups = [steady[clusters.member == k] for k in range(len(clusters.centres))]
    if min(map(len, groups)) < visits:
        return False
    for first, second in combinations(groups, 2):
        between = first.mean(axis=0) - second.mean(axis=0)
        distance = np.linalg.norm(between)
        radius = max(np.sqrt(group.var(axis=0).sum()) for group in (first, second))
        if distance <= apart or radius > WIDEST_SHARE * distance:
            return False
        along = np.concatenate([(g - g.mean(axis=0)) @ between for g in (first, second)])
        if distance < APART_SD * along.std(ddof=2) / distance:
            return False
    return True


def _has_halfway_stops(clusters: Clusters) -> bool:
    """Whether a seldom cluster lies between two others, where moves that broke off would end."""
    ways = scipy.spatial.distance.cdist(clusters.centres, clusters.centres)
    return any(
        np.mean(clusters.member == stop) < EXTRA_SHARE
        and ways[start, stop] + ways[stop, end] < ON_THE_WAY_SHARE * ways[start, end]
        for start, stop, end in permutations(range(len(ways)), 3)
    )


def _spacing(rests: Floats) -> float:
    return max(1.0, _short_step(rests) / 2)


def _short_step(rests: Floats) -> float:
    steps = np.linalg.norm(np.diff(rests, axis=0), axis=1)
    return max(float(np.quantile(steps, 0.25)), MIN_RADIUS) if len(steps) else 0.0
