"""One linear model, tested by cluster permutations (Maris and Oostenveld, 2007).

The rows are trials or subjects. A test asks how much of the data a few orthonormal contrasts
explain beyond the nuisance. A permutation reorders or flips only the contrasts, and takes the
nuisance out of them again (Smith's method; Winkler et al., 2014). So a batch of permutations is
one matrix product and one labelling.

A cluster's mass is the sum of F above the threshold. The more usual sum of t is ruled by extent,
and misses the small, strong fields of the motor cortex among wide patches of slow noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import fdtrc, fdtri, stdtrit

from pollex.arrays import Floats, Ints
from pollex.config.eeg import AnalysisSettings

ALPHA = 0.05
MIN_FLIPPED = 6  # fewer signs have too few patterns to reach p < 0.05
BATCH_POINTS = 400_000
SPATIAL_SHRINKAGE = 0.1  # so that whitening does not blow up the sensors' own noise
NEGLIGIBLE = 1e-7  # of a column's length


@dataclass(frozen=True, eq=False)
class Design:
    """What is tested, what is held fixed, and which rows may change places."""

    contrast: str
    levels: tuple[str, ...]  # the classes; none for a number or the baseline
    rows: Ints  # (n,) into the data
    columns: Floats  # (n, classes) indicators, or (n, 1) the number, or ones for the baseline
    nuisance: Floats  # (n, any)
    units: Ints  # (n,) the trial or subject of each row, from 0
    strata: Ints | None = None  # (n,) rows are shuffled within each; with None, units are flipped
    serial: bool = False  # the rows follow each other in time
    rival: str = ""  # an explanation that cannot be held fixed
    step: float = 1.0  # a number's effect is given for this much of it

    @cached_property
    def fixed(self) -> Floats:
        """(n, rank) an orthonormal basis of the nuisance."""
        return orthonormal(self.nuisance)

    @cached_property
    def basis(self) -> Floats:
        """(n, df) an orthonormal basis of the columns, beyond the nuisance."""
        basis = orthonormal(self.columns, self.fixed)
        return basis * np.where(self.columns[:, -1] @ basis < 0, -1, 1)

    @cached_property
    def estimator(self) -> Floats:
        """(columns, n) gives the least-squares coefficients. Those of classes sum to zero."""
        return np.linalg.pinv(self.basis.T @ self.columns) @ self.basis.T

    @property
    def df(self) -> int:
        return self.basis.shape[1]

    @property
    def error_df(self) -> int:
        return len(self.rows) - self.fixed.shape[1] - self.df

    @property
    def count(self) -> int:
        return int(self.units.max()) + 1

    def pair(self, first: int, second: int) -> Self:
        """The follow-up that compares two classes, while the others keep their own means."""
        rest = np.delete(self.columns, [first, second], axis=1)
        a, b = self.columns[:, first], self.columns[:, second]
        return replace(
            self,
            levels=(self.levels[first], self.levels[second]),
            columns=np.column_stack([a, b]),
            nuisance=np.column_stack([self.nuisance, rest, a + b]),
        )


@dataclass(frozen=True)
class Clusters:
    statistic: Floats  # (channels, times) t where there is one degree of freedom, else F
    labels: Ints  # (channels, times) index into masses; -1 outside every cluster
    masses: Floats  # (clusters,) falling


def orthonormal(columns: Floats, beyond: Floats | None = None) -> Floats:
    """An orthonormal basis of what the columns hold beyond another such basis."""
    scaled = columns / np.linalg.norm(columns, axis=0).clip(min=1e-30)
    left = scaled if beyond is None else residuals(scaled, beyond)
    bases, sizes, _ = np.linalg.svd(left, full_matrices=False)
    return bases[:, sizes > NEGLIGIBLE]


def residuals(values: Floats, basis: Floats) -> Floats:
    """`values` (n, ...) less their projection on an orthonormal basis (n, rank)."""
    basis = basis.astype(values.dtype)
    return values - np.tensordot(basis, np.tensordot(basis.T, values, axes=1), axes=1)


def autocorrelation(errors: Floats) -> Floats:
    """At each point of (n, ...), the correlation of a row with the one before; at least 0."""
    lagged = np.einsum("i...,i...->...", errors[1:], errors[:-1])
    return (lagged / np.einsum("i...,i...->...", errors, errors).clip(min=1e-30)).clip(min=0)


def estimate(design: Design, weights: Floats, values: Floats) -> tuple[Floats, Floats]:
    """A weighted sum of the coefficients, and half of its 95% confidence interval.

    `values` is (all rows, ...). The interval allows for unequal variances, and for several rows
    of one unit.
    """
    own, by_row = values[design.rows], weights @ design.estimator
    errors = residuals(own, np.hstack([design.fixed, design.basis]))
    by_unit = np.tensordot(np.eye(design.count)[design.units].T * by_row, errors, axes=1)
    free_share = design.error_df / len(own)
    standard_error = np.sqrt(np.square(by_unit).sum(axis=0) / free_share)
    margin = stdtrit(design.count * free_share, 1 - ALPHA / 2) * standard_error
    return np.tensordot(by_row, own, axes=1), margin


def f_test(design: Design, values: Floats) -> float:
    """The p-value of the usual analysis of variance, for one number in each row."""
    data = residuals(values[design.rows], design.fixed)
    explained = np.square(design.basis.T @ data).sum()
    error = max(data @ data - explained, 1e-20) / design.error_df
    return float(fdtrc(design.df, design.error_df, explained / design.df / error))


def find_clusters(design: Design, values: Floats, pairs: Ints, threshold_p: float) -> Clusters:
    """The clusters of `values` (all rows, channels, times).

    Points are neighbours if they follow each other, or lie in one of the `pairs` of channels.
    """
    maps = _statistics(design, design.basis.T[None], _whitened(design, values))
    points, cluster, mass = _label(design, maps, threshold_p, pairs)
    order = np.argsort(-mass)
    labels = np.full(maps.size, -1)
    labels[points] = np.argsort(order)[cluster]
    return Clusters(maps[0], labels.reshape(maps.shape[1:]), mass[order])


def largest_masses(
    design: Design, values: Floats, pairs: Ints, settings: AnalysisSettings
) -> Floats:
    """(1 + permutations,) the mass of the largest cluster, first as observed.

    Designs with the same rows and strata get the same permutations, as `corrected` needs.
    """
    data = _whitened(design, values)
    contrasts = _permuted(design, settings.permutations, settings.seed)
    size = data[0].size
    largest, batch = np.zeros(len(contrasts)), max(BATCH_POINTS // size, 1)
    for start in range(0, len(largest), batch):
        maps = _statistics(design, contrasts[start : start + batch], data)
        points, cluster, mass = _label(design, maps, settings.cluster_threshold_p, pairs)
        np.maximum.at(largest[start:], points // size, mass[cluster])
    return largest


def corrected(nulls: Sequence[Floats], observed: Sequence[Floats]) -> list[Floats]:
    """p-values that hold for a whole family of tests, by the step-down maximum statistic.

    Westfall and Young (1993). `nulls` has each test's largest statistic under each permutation,
    and `observed` its statistics, falling. Each is standardised by its own permutations.
    """
    if not nulls:
        return []
    scales = [(null.mean(), max(null.std(), 1e-12)) for null in nulls]
    length = max(map(len, nulls))
    null_z = np.array(
        [np.resize((null - m) / s, length) for null, (m, s) in zip(nulls, scales, strict=True)]
    )
    found_z = [(own - m) / s for own, (m, s) in zip(observed, scales, strict=True)]
    tops = np.array([z.max(initial=-np.inf) for z in found_z])

    def p_value(test: int, z: float) -> float:
        remaining = (tops <= z) | (np.arange(len(tops)) == test)
        return max(np.mean(null_z[remaining].max(axis=0) >= z - 1e-4), 1 / length)

    top_p = np.array([p_value(test, z) for test, z in enumerate(tops)])
    return [
        np.array([top_p[tops >= z].max(initial=p_value(test, z)) for z in own])
        for test, own in enumerate(found_z)
    ]


def without_eyes(design: Design, values: Floats, eyes: Floats, reach: Floats) -> Floats:
    """`values` less the share of `eyes` that cancels all the effect that they can have caused.

    The eyes' effect reaches each scalp channel with one gain at all times and in all classes.
    Those gains are fitted to the effect itself, since the trials' noise would give the gains of
    the brain activity that the eye channels hold too. They are at most `reach` (channels,), so
    an effect that is much larger on the scalp than at the eyes is left standing.
    """
    effect, control = (
        np.tensordot(design.basis.T, np.nan_to_num(x[design.rows]), axes=1) for x in (values, eyes)
    )
    gains = np.linalg.lstsq(np.hstack(list(control)).T, np.hstack(list(effect)).T)[0]
    return values - (gains.clip(-reach, reach).T @ eyes).astype(values.dtype)


def shuffles(strata: Ints, count: int, rng: np.random.Generator) -> Ints:
    """(1 + count, n) orders that keep each row in its stratum. The first changes nothing."""
    grouped = np.argsort(strata, kind="stable")
    orders = np.empty((1 + count, len(strata)), dtype=np.int64)
    orders[:, grouped] = np.argsort(strata + rng.random(orders.shape), axis=1)
    orders[0] = np.arange(len(strata))
    return orders


def random_signs(count: int, permutations: int, rng: np.random.Generator) -> Floats:
    """(1 + permutations, count), or every pattern if those are fewer. The first flips nothing."""
    if 2**count <= permutations:
        return np.array(list(product([1.0, -1.0], repeat=count)))
    return np.vstack([np.ones(count), rng.choice([-1.0, 1.0], (permutations, count))])


def _whitened(design: Design, values: Floats) -> Floats:
    """The rows beyond the nuisance. Trials are also whitened, from each to the next and in space.

    The first takes out what drifts or carries over, as AR(1). The second, by the symmetric root,
    damps what many channels share and leaves each channel in its place.
    """
    data = residuals(np.nan_to_num(values[design.rows]).astype(np.float32), design.fixed)
    if not design.serial:
        return data
    carried = autocorrelation(residuals(data, design.basis)) * np.roll(data, 1, axis=0)
    data = residuals(data - carried, design.fixed)
    variances, axes = np.linalg.eigh((data @ data.mT).sum(axis=0, dtype=float))
    variances = (1 - SPATIAL_SHRINKAGE) * variances / max(variances.mean(), 1e-30)
    return (axes / np.sqrt(variances + SPATIAL_SHRINKAGE) @ axes.T).astype(np.float32) @ data


@lru_cache(maxsize=1)  # a design serves each measure and each eye channel in turn
def _permuted(design: Design, permutations: int, seed: int) -> Floats:
    """(1 + permutations, df, n) the contrasts, first as they are."""
    rng = np.random.default_rng(seed)
    if design.strata is None:
        signs = random_signs(design.count, permutations, rng)
        bases = signs[:, design.units, None] * design.basis
    else:
        bases = design.basis[shuffles(design.strata, permutations, rng)]
    return np.linalg.qr(residuals(bases.swapaxes(0, 1), design.fixed).swapaxes(0, 1))[0].mT


def _statistics(design: Design, contrasts: Floats, data: Floats) -> Floats:
    """(contrasts, channels, times) t or F."""
    flat: Any = data.reshape(len(data), -1)
    total = np.einsum("ij,ij->j", flat, flat)
    scores = contrasts.reshape(-1, len(data)).astype(np.float32) @ flat
    scores = scores.reshape(len(contrasts), design.df, -1)
    explained = np.square(scores).sum(axis=1)
    error = np.maximum(total - explained, 1e-6 * total + 1e-20) / design.error_df
    maps = scores[:, 0] / np.sqrt(error) if design.df == 1 else explained / (design.df * error)
    return maps.reshape(-1, *data.shape[1:])


def _label(
    design: Design, maps: Floats, threshold_p: float, pairs: Ints
) -> tuple[Ints, Ints, Floats]:
    """In a batch of maps: the flat index and cluster of each point that counts, and the masses."""
    f_limit, power = float(fdtri(design.df, design.error_df, 1 - threshold_p)), 1 + (design.df == 1)
    limit = f_limit ** (1 / power)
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
    cluster = connected_components(graph, directed=False)[1]
    masses = np.bincount(cluster, maps.ravel()[points] ** power - f_limit)
    return points, cluster, masses.astype(float)
