"""Cluster-mass permutation tests over channels and times (Maris and Oostenveld, 2007).

Each test asks how much of the data a few orthonormal contrasts explain. A permutation only
reorders or flips the contrasts, so a batch of them is one matrix product and one labelling.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import fdtri

from pollex.arrays import Floats, Ints
from pollex.eeg.design import TooFewTrials, shuffles
from pollex.eeg.results import ClusterTest

BATCH_POINTS = 400_000
MIN_FLIPPED = 6  # fewer signs have too few patterns to reach p < 0.05


@dataclass(frozen=True)
class Model:
    """Data, and the contrasts on them: first the real ones, then one set for each permutation."""

    residuals: Floats  # (n, channels, times) less whatever the null hypothesis explains
    contrasts: Floats  # (1 + permutations, df, n)
    error_df: int
    signed: bool  # t, with clusters of one sign; or else F
    count: int  # of independent units


def against_zero(values: Floats, permutations: int, rng: np.random.Generator) -> Model:
    """A two-sided one-sample t test, by flipping signs.

    Raises
    ------
    TooFewTrials
    """
    count = len(values)
    contrasts = random_signs(count, permutations, rng)[:, None] / np.sqrt(count)
    return Model(values, contrasts, count - 1, True, count)


def between_classes(
    values: Floats,
    labels: Ints,
    strata: Ints,
    permutations: int,
    rng: np.random.Generator,
    subjects: Ints | None = None,
) -> Model:
    """An F test of the labels beyond the strata, by shuffling within them.

    With `subjects`, all of a subject's differences are flipped at once instead, so that the
    test speaks of the population and not of these subjects alone.

    Raises
    ------
    TooFewTrials
    """
    member = (strata == np.unique(strata)[:, None]).astype(float)
    centring = np.eye(len(strata)) - member.T @ (member / member.sum(axis=1, keepdims=True))
    bases, sizes, _ = np.linalg.svd(
        centring @ np.eye(labels.max() + 1)[labels], full_matrices=False
    )
    basis = bases[:, sizes > 1e-8]
    error_df = len(labels) - len(member) - basis.shape[1]
    if error_df < 2 or not basis.size:
        raise TooFewTrials("Too few moves share a start to compare the classes.")
    residuals = np.tensordot(centring.astype(values.dtype), values, axes=1)
    if subjects is None:
        contrasts = basis[shuffles(strata, permutations, rng)]
        return Model(residuals, contrasts.transpose(0, 2, 1), error_df, False, len(labels))
    names, unit = np.unique(subjects, return_inverse=True)
    signs = random_signs(len(names), permutations, rng)[:, None, unit]
    return Model(residuals, signs * basis.T, error_df, False, len(names))


def cluster_test(
    model: Model, pairs: Ints, times_s: Floats, threshold_p: float, measure: str, contrast: str
) -> ClusterTest:
    """Points are neighbours if they follow each other, or lie in one of the `pairs` of channels."""
    f_limit = fdtri(model.contrasts.shape[1], model.error_df, 1 - threshold_p)
    limit = np.sqrt(f_limit) if model.signed else f_limit
    data: Any = np.nan_to_num(model.residuals).reshape(len(model.residuals), -1).astype(np.float32)
    total = np.square(data).sum(axis=0)
    shape, batch = model.residuals.shape[1:], max(BATCH_POINTS // data.shape[1], 1)

    largest = np.zeros(len(model.contrasts))
    for start in range(0, len(largest), batch):
        maps = _statistic(model, model.contrasts[start : start + batch], data, total)
        maps = maps.reshape(-1, *shape)
        points, cluster = _label(maps, limit, pairs)
        mass = np.bincount(cluster, abs(maps.ravel()[points]))
        np.maximum.at(largest[start:], points // data.shape[1], mass[cluster])
        if start == 0:
            real = points < data.shape[1]
            statistic, own_points, own_mass = maps[0], points[real], mass[cluster[real]]

    # Equal masses mean the same cluster, but for a tie that shares its p-value too.
    falling, rank = np.unique(-own_mass, return_inverse=True)
    clusters = np.full(data.shape[1], -1)
    clusters[own_points] = rank
    p_values = (largest >= -falling[:, None] * (1 - 1e-5)).mean(axis=1)
    return ClusterTest(
        measure, contrast, model.count, times_s, statistic, clusters.reshape(shape), p_values
    )


def random_signs(count: int, permutations: int, rng: np.random.Generator) -> Floats:
    """(1 + permutations, count), of which the first row flips nothing."""
    if count < MIN_FLIPPED:
        raise TooFewTrials(f"Too few trials: {count}, and {MIN_FLIPPED} are needed.")
    return np.vstack([np.ones(count), rng.choice([-1.0, 1.0], (permutations, count))])


def _statistic(model: Model, contrasts: Floats, data: Floats, total: Floats) -> Floats:
    count, df, rows = contrasts.shape
    scores = (contrasts.reshape(-1, rows).astype(np.float32) @ data).reshape(count, df, -1)
    explained = np.square(scores).sum(axis=1)
    error = np.maximum(total - explained, 1e-6 * total + 1e-20) / model.error_df
    return scores[:, 0] / np.sqrt(error) if model.signed else explained / (df * error)


def _label(maps: Floats, limit: float, pairs: Ints) -> tuple[Ints, Ints]:
    """The flat index of each point beyond the limit, and its cluster, over a batch of maps."""
    side = (maps > limit).view(np.int8) - (maps < -limit).view(np.int8)
    points = np.flatnonzero(side)
    _, channels, times = maps.shape
    later = points[points % times < times - 1]
    later = later[side.flat[later] == side.flat[later + 1]]
    first, second = side[:, pairs[:, 0]], side[:, pairs[:, 1]]
    which, pair, time = np.unravel_index(np.flatnonzero(first * second > 0), first.shape)
    ends = [(which * channels + pairs[pair, end]) * times + time for end in (0, 1)]
    number = np.empty(side.size, dtype=np.int32)
    number[points] = np.arange(len(points))
    edges = number[np.r_[later, ends[0]]], number[np.r_[later + 1, ends[1]]]
    graph = sparse.coo_array((np.ones(len(edges[0]), np.int8), edges), shape=(len(points),) * 2)
    return points, connected_components(graph, directed=False)[1]
