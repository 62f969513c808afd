"""Distances from many queries to just the points near them.

A k-d tree that answers one query at a time spends its time on a heap of hundreds of
neighbours. Here the queries are split as in a k-d tree, and each leaf meets its few thousand
candidates in one dense array.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from pollex.arrays import Floats, Ints

PAIRS = 120_000  # in one block: enough to hide Python's overhead, and within the cache
FEW_QUERIES = 8  # splitting so few saves less than it costs, so their block may be larger
WORTH_A_COPY = 0.7  # with a larger share of the candidates left, copies would pile up
SKETCH_NEIGHBOURS = 12  # place a radius to about a tenth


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
