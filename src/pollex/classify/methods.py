"""From the config's `classifier` section to a fitted estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.classify.base import Classifier
from pollex.classify.borrowed import LeastSquares, Perceptron, SupportVectorMachine
from pollex.classify.examples import UNDECIDED
from pollex.classify.fisher import FisherDiscriminant
from pollex.classify.parzen import ParzenQNN, ParzenWindow
from pollex.classify.prototypes import MinimumDistance
from pollex.classify.schemes import BoundaryClassifier
from pollex.classify.spread import widened
from pollex.classify.volumes import KNearestVolume, QNearestVolume
from pollex.config.classifier import ClassifierSettings

BORROWED_METHODS = ("svm", "least_squares", "perceptron")


def fit_method(
    settings: ClassifierSettings, points: Floats, memberships: Floats, covariances: Floats
) -> Callable[[Floats], Ints]:
    """A rule from points (n, d) to the columns of `memberships`, or UNDECIDED."""
    if settings.method in BORROWED_METHODS:  # their boundaries would hug a few tight groups
        points = widened(points, memberships.argmax(axis=1), covariances)
    estimator = _estimator(settings, covariances.mean(axis=0)).fit(points, memberships=memberships)

    def decide(queries: Floats) -> Ints:
        chosen = estimator.predict(queries)
        if isinstance(estimator, BoundaryClassifier) and settings.scheme != "largest":
            chosen[estimator.undecided(queries)] = UNDECIDED
        return chosen

    return decide


def _estimator(settings: ClassifierSettings, covariance: Floats) -> Classifier:
    """With equal priors and one scale for all features. `covariance` is that of a usual class."""
    k, q, degree, scheme = settings.k, settings.q, settings.degree, settings.scheme
    boundary: dict[str, Any] = {"scheme": scheme, "scale": "common"}
    density: dict[str, Any] = {"priors": "equal", "scale": 1.0}
    match settings.method:
        case "fisher":
            return FisherDiscriminant(scheme, covariance_floor=covariance)
        case "min_distance":
            return MinimumDistance(settings.prototypes, scheme)
        case "svm":
            return SupportVectorMachine(settings.kernel, degree or 2, **boundary)
        case "least_squares":
            return LeastSquares(degree or 1, **boundary)
        case "perceptron":
            return Perceptron(degree or 1, **boundary)
        case "parzen":
            # Scott's rule would count near-copies as independent, and make the window too narrow.
            scatter = np.sqrt(np.diag(covariance).mean())
            return ParzenWindow(settings.sigma_mm or scatter, **density)
        case "knn":
            return KNearestVolume(k, **density)
        case "qnn":
            return QNearestVolume(k, q, **density)
        case "hybrid":
            return ParzenQNN(k, q, settings.sigma_rule, **density)
    raise ValueError(f"{settings.method} needs no estimator")
