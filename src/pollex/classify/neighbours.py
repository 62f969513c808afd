"""Distances and sums of Gaussian windows from many queries to just the points near them.

A k-d tree that answers one query at a time spends its time on a heap of hundreds of neighbours.
Here the queries are split as in a k-d tree, and each leaf meets its few thousand candidates in one
dense array. The sums are exact, or run over cells that condense the training set.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from pollex.arrays import Floats, Ints

PAIRS = 120_000  # in one block: enough to hide Python's overhead, and within the cache
FEW_QUERIES = 8  # splitting so few saves less than it costs, so their block may be larger
WORTH_A_COPY = 0.7  # with a larger share of the candidates left, copies would pile up
SKETCH_NEIGHBOURS = 12  # place a radius to about a tenth

# The points that are left out as too far add at most this share to the sum of all classes.
EXACT_TAIL = 1e-10
CONDENSED_TAIL = 1e-1  # if all stood just out of reach, and only one within it
CELL_SIGMAS = 2.4  # the longest diagonal of a cell; widths go in steps of √2
NEAR_SIGMAS = 1.5  # further from all points the window's flank is steep, and cells are finer
FINEST_LEVEL = -24  # cells 1/4096 as wide as the training set; beyond it, the points themselves
UNCONDENSED = FINEST_LEVEL - 1
WORTHWHILE = 0.6  # cells for each point; with more, they cost memory and save little time


def neighbourhoods(
    queries: Floats, reach: Floats, points: Floats
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Blocks of rows of `queries` (b,), rows of `points` (m,), and squared distances (b, m).

    A block holds at least every point within `reach` (n,) of its queries. A query with no such
    point may be in no block.
    """
    columns = np.ascontiguousarray(queries.T)  # features in rows: each step runs along memory
    pending = [(np.arange(len(queries)), np.arange(len(points)), np.ascontiguousarray(points.T))]
    while pending:
        rows, near, coordinates = pending.pop()
        block = columns.take(rows, axis=1)
        low, high = block.min(axis=1, keepdims=True), block.max(axis=1, keepdims=True)
        gaps = coordinates.clip(low, high)
        gaps -= coordinates
        within = np.flatnonzero(np.einsum("dm,dm->m", gaps, gaps) <= reach[rows].max() ** 2)
        allowed = PAIRS * (FEW_QUERIES if len(rows) <= FEW_QUERIES else 1)
        if len(rows) > 1 and len(rows) * len(within) > allowed:
            if len(within) < WORTH_A_COPY * len(near):
                near, coordinates = near.take(within), coordinates.take(within, axis=1)
            middle = len(rows) // 2
            order = rows[np.argpartition(block[np.argmax(high - low)], middle)]
            pending += [(order[:middle], near, coordinates), (order[middle:], near, coordinates)]
        elif len(within):
            near = near.take(within)
            yield rows, near, cdist(queries[rows], points.take(near, axis=0), "sqeuclidean")


def rough_radii(queries: Floats, points: Floats, count: float) -> Floats:
    """(n,) about how far from each query `count` points lie, judged from a sample of them."""
    step = max(int(count / SKETCH_NEIGHBOURS), 1)
    sample = points[np.random.default_rng(0).permutation(len(points))[::step]]
    rank = min(int(np.ceil(count / step)), len(sample))
    return KDTree(sample).query(queries, [rank])[0][:, 0]


@dataclass(frozen=True)
class _Cells:
    centres: Floats  # (m, d)
    weights: Floats  # (m, 2k) each class's mass, then its mass times its variance along an axis


class KernelSums:
    """Parzen's sums over points (N, d) with memberships (N, k), for the length of one call."""

    def __init__(self, points: Floats, memberships: Floats) -> None:
        self._points, self._memberships = points, memberships
        self._tree = KDTree(points, balanced_tree=False)
        self._levels = {UNCONDENSED: _Cells(points, np.c_[memberships, 0 * memberships])}
        self._too_fine = UNCONDENSED
        self.extent = float(np.ptp(points, axis=0).max()) or 1.0

    def __call__(self, queries: Floats, sigmas: Floats, coarseness: float) -> Floats:
        """(3, n, k) for each query, with its own σ, and each class:

        ln Σ q exp(−d² / 2σ²); its derivative by ln σ; and the scale of its error.
        `coarseness` scales the cells: 1 for the widest, 0 for the exact sum.
        """
        nearest = self._tree.query(queries)[0]
        diagonals = CELL_SIGMAS * sigmas / np.maximum(nearest / sigmas / NEAR_SIGMAS, 1)
        widths = coarseness * diagonals / np.sqrt(queries.shape[1]) / self.extent
        with np.errstate(divide="ignore"):
            levels = np.floor(2 * np.log2(widths)).clip(UNCONDENSED, 0).astype(int)
        tail = (EXACT_TAIL + CONDENSED_TAIL * coarseness**2) / len(self._points)
        reach = np.sqrt(nearest**2 - 2 * np.log(tail) * sigmas**2) * (1 + EXACT_TAIL)
        sums = np.empty((3, len(queries), self._memberships.shape[1]))
        for level in np.unique(levels)[::-1]:
            rows = levels == level
            sums[:, rows] = _sum_cells(queries[rows], sigmas[rows], reach[rows], self._cells(level))
        return sums

    def _cells(self, level: int) -> _Cells:
        if level > self._too_fine and level not in self._levels:
            cells = _condense(self._points, self._memberships, self.extent * 2 ** (level / 2))
            if len(cells.centres) > WORTHWHILE * len(self._points):
                self._too_fine = level
            else:
                self._levels[level] = cells
        return self._levels.get(level, self._levels[UNCONDENSED])


def _condense(points: Floats, memberships: Floats, width: float) -> _Cells:
    """The mass, centroid and variance of each class in each cell of a grid."""
    cells = np.zeros(len(points), np.int64)
    for axis in points.T:
        steps = ((axis - axis.min()) / width).astype(np.int64)
        if cells.max() > 2**48:  # renumber before the key of many features overflows
            cells = np.unique(cells, return_inverse=True)[1]
        cells = cells * (steps.max() + 1) + steps
    count, parts = memberships.shape[1], []
    for target, shares in enumerate(memberships.T):
        own = shares > 0
        centres, moments = _cell_moments(points[own], shares[own], cells[own])
        weights = np.zeros((len(centres), 2 * count))
        weights[:, target::count] = moments
        parts.append((centres, weights))
    return _Cells(*map(np.concatenate, zip(*parts, strict=True)))


def _cell_moments(points: Floats, shares: Floats, cells: Ints) -> tuple[Floats, Floats]:
    """Centroids (m, d), and (m, 2) the mass and the mass times the variance along an axis."""
    members = np.unique(cells, return_inverse=True)[1]
    masses = np.bincount(members, shares)
    centres = np.column_stack([np.bincount(members, shares * axis) / masses for axis in points.T])
    spreads = np.bincount(members, shares * ((points - centres[members]) ** 2).mean(axis=1))
    return centres, np.c_[masses, spreads]


def _sum_cells(queries: Floats, sigmas: Floats, reach: Floats, cells: _Cells) -> Floats:
    """Each cell's window, to the second order in the offsets of its points from its centroid."""
    rates = 0.5 / sigmas[:, None] ** 2
    least = np.empty_like(rates)
    plain, tilted = np.empty((2, len(queries), cells.weights.shape[1]))
    for rows, near, exponents in neighbourhoods(queries, reach, cells.centres):
        # Relative to the nearest cell's window, so that a far query's sums do not underflow.
        least[rows] = exponents.min(axis=1, keepdims=True)
        exponents -= least[rows]
        exponents *= -rates[rows]
        windows = np.exp(exponents)
        weights = cells.weights.take(near, axis=0)
        plain[rows] = windows @ weights
        windows *= exponents
        tilted[rows] = windows @ weights
    tilted = 2 * (least * rates * plain - tilted)  # Σ weight × window × d² / σ²
    (mass, spread), (moment, bend) = np.hsplit(plain, 2), np.hsplit(tilted, 2)
    divisor = np.where(mass > 0, mass, np.inf)
    correction = rates * (bend - queries.shape[1] * spread) / divisor
    with np.errstate(divide="ignore"):
        log_sums = np.log(mass) - least * rates + correction
    return np.array([log_sums, moment / divisor, rates * bend / divisor])
