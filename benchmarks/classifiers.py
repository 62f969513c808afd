"""The classifiers beside scikit-learn's, in CPU time on one core, on simulated 3-D vectors.

python benchmarks/classifiers.py [--vectors 945500] [--layout overlapping]
"""

import argparse
import resource
from collections.abc import Callable
from functools import partial
from time import process_time
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.neighbors import KernelDensity, KNeighborsClassifier, NearestCentroid
from threadpoolctl import threadpool_limits

from pollex import classify
from pollex.arrays import Floats, Ints

PAPER_VECTORS = 94_550
TRIANGLE = np.array([[0, 0, 0], [1, 0, 0], [0.5, 0.87, 0]])
FIELDS_IN_A_REST = 250
# The peers answer one query at a time, so a sample gives their time for all.
DENSITY_SAMPLE, NEIGHBOUR_SAMPLE = 100, 3000
EXACT_PAIRS = 5e8  # queries times training vectors that are summed exactly to check the labels


def simulate(count: int, layout: str, seed: int) -> tuple[Floats, Ints]:
    """Classes that overlap by a fifth, the hardest case; or tight rests, as a thumb gives."""
    rng = np.random.default_rng(seed)
    if layout == "overlapping":
        labels = rng.integers(3, size=count)
        return 2.5 * TRIANGLE[labels] + rng.normal(size=(count, 3)), labels
    rests = rng.integers(count // FIELDS_IN_A_REST, size=count)
    landings = rng.normal(0, 1.2, (count, 3))[rests]
    return 30 * TRIANGLE[rests % 3] + landings + rng.normal(0, 0.2, (count, 3)), rests % 3


def cpu_s(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = process_time()
        work()
        times.append(process_time() - start)
    return min(times)


def row(name: str, own_s: float, peer: str, peer_s: float, note: str = "") -> None:
    print(f"{name:24}{own_s:10.4f} s  {peer:30}{peer_s:10.4f} s {peer_s / own_s:7.1f}x  {note}")


def parametric(points: Floats, labels: Ints, queries: Floats) -> None:
    def predict_s(estimator: Any) -> float:
        return cpu_s(partial(estimator.fit(points, labels).predict, queries), repeats=15)

    pairs = [
        (classify.GaussianDiscriminant(), QuadraticDiscriminantAnalysis()),
        (classify.GaussianBayes(), QuadraticDiscriminantAnalysis()),
        (classify.FisherDiscriminant(), LinearDiscriminantAnalysis()),
        (classify.MinimumDistance(), NearestCentroid()),
    ]
    times = [predict_s(own) for own, _ in pairs]
    for (own, peer), own_s in zip(pairs, times, strict=True):
        row(type(own).__name__, own_s, type(peer).__name__, predict_s(peer))
    print(
        f"Bayes takes {times[1] / times[0]:.2f} times as long as the discriminant, "
        f"which saves {1 - times[0] / times[1]:.0%} (the paper: about 20%)."
    )


def volumes(points: Floats, labels: Ints, queries: Floats) -> None:
    k = round(len(points) ** 0.5)
    peer = KNeighborsClassifier(k).fit(points, labels)
    sample = queries[:NEIGHBOUR_SAMPLE]
    peer_s = cpu_s(partial(peer.predict, sample)) * len(queries) / len(sample)
    for own in (classify.KNearestVolume(k, scale=1), classify.QNearestVolume(k, scale=1)):
        own_s = cpu_s(partial(own.fit(points, labels).predict, queries))
        row(type(own).__name__, own_s, f"KNeighborsClassifier({k})", peer_s)


def windows(points: Floats, labels: Ints, queries: Floats) -> None:
    parzen = classify.ParzenWindow(scale=1).fit(points, labels)
    peers = (KernelDensity(bandwidth=parzen.sigma_).fit(points[labels == j]) for j in range(3))
    sample = queries[:DENSITY_SAMPLE]
    peer_s = sum(cpu_s(partial(peer.score_samples, sample)) for peer in peers)
    peer_s *= len(queries) / len(sample)
    checked = queries[: int(EXACT_PAIRS / len(points))]
    for name, unfitted in (
        ("ParzenWindow", parzen),
        ("ParzenQNN, smallest", classify.ParzenQNN(scale=1)),
        ("ParzenQNN, margin", classify.ParzenQNN(sigma_rule="margin", scale=1)),
    ):
        own = clone(unfitted).fit(points, labels)
        start = process_time()
        found = own.predict(queries)[: len(checked)]
        own_s = process_time() - start
        exact = own.set_params(exact=True).predict(checked)
        note = f"{(found != exact).sum()} of {len(checked)} labels differ from the exact ones"
        row(name, own_s, "KernelDensity for each class", peer_s, note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=int, default=PAPER_VECTORS, help="to train, and to label")
    parser.add_argument("--layout", choices=("overlapping", "rests"), default="overlapping")
    options = parser.parse_args()
    points, labels = simulate(options.vectors, options.layout, seed=0)
    queries, _ = simulate(options.vectors, options.layout, seed=1)
    print(f"predict on {len(queries):,} simulated vectors ({options.layout}), trained on as many")
    with threadpool_limits(1):
        for family in (parametric, volumes, windows):
            family(points, labels, queries)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
