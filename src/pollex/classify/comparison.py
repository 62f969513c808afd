"""All methods on one set of examples, cross-validated by whole groups."""

from dataclasses import dataclass, replace
from itertools import combinations
from time import perf_counter
from typing import Any, get_args

import numpy as np

from pollex.arrays import Ints
from pollex.classify.examples import Examples
from pollex.classify.model import Model, train_model
from pollex.classify.views import Plane, Projection, fisher_projection, plane_of_centres
from pollex.config.classifier import ClassifierSettings, Method

METHODS: tuple[Method, ...] = get_args(Method)
FOLDS = 5
COMPARED_POINTS = 6000  # the points of a group are near-copies, so more would show nothing new
ALWAYS_TRAINS = -1


@dataclass(frozen=True)
class MethodResult:
    """What one method made of the points that it had not been trained on."""

    method: str
    confusion: Ints  # (k, k + 1) a row for each given class; the last column counts "no label"
    agreement: float  # the share of points labelled alike, as a mean over the other methods
    # Times differ from run to run, so `metrics` leaves them out.
    train_s: float  # for one fold
    label_s_per_point: float

    @property
    def matching(self) -> float:
        """The share that got the given class: accuracy, if that class is a label."""
        return float(np.trace(self.confusion) / self.confusion.sum())

    @property
    def unlabelled(self) -> float:
        return float(self.confusion[:, -1].sum() / self.confusion.sum())


@dataclass(frozen=True)
class Separation:
    first: str
    second: str
    distance_mm: float
    distance_sd: float  # Mahalanobis, by the mean of the two classes' covariances


@dataclass(frozen=True)
class Comparison:
    classes: tuple[str, ...]
    unvisited: tuple[str, ...]  # further classes of an applied model, which have no example
    labelled: bool  # otherwise the classes are clusters, and there is no accuracy to speak of
    chosen: str  # the method of the settings
    applied: bool  # the results come from an earlier model, and from none of those trained here
    folds: int
    rests: int  # tested
    untested: tuple[str, ...]  # classes with one rest, which cannot both train and test
    results: tuple[MethodResult, ...]  # empty if no class has two rests
    separations: tuple[Separation, ...]
    plane: Plane | None  # these two need two classes
    projection: Projection | None

    def metrics(self) -> dict[str, Any]:
        matching = "accuracy" if self.labelled else "agreement_with_clusters"
        return {
            "method": self.chosen,
            "classes": list(self.classes),
            "labelled": self.labelled,
            "folds": self.folds,
            "rests_tested": self.rests,
            "classes_untested": [*self.untested, *self.unvisited],
            "separation": [vars(each) for each in self.separations],
            "methods": {
                result.method: {
                    matching: result.matching,
                    "unlabelled": result.unlabelled,
                    "agreement_with_methods": result.agreement,
                    "confusion": result.confusion.tolist(),
                }
                for result in self.results
            },
        }


def compare_methods(examples: Examples, settings: ClassifierSettings) -> Comparison:
    """Train every method as the pipeline would, with the parameters in `settings`."""
    examples = examples.finite().thinned(COMPARED_POINTS)
    names, seen = np.array(examples.classes), examples.memberships.any(axis=0)
    examples = replace(
        examples, classes=tuple(names[seen].tolist()), memberships=examples.memberships[:, seen]
    )
    variants = [settings.model_copy(update={"method": method}) for method in METHODS]
    models = [train_model(examples, variant) for variant in variants]
    # First the views, so that no method's time includes an import.
    several = len(examples.classes) > 1
    plane = plane_of_centres(models, examples) if several else None
    projection = fisher_projection(models[0], examples) if several else None
    folds = assign_folds(examples)
    tested = examples.select(folds != ALWAYS_TRAINS)
    return Comparison(
        classes=examples.classes,
        unvisited=tuple(names[~seen].tolist()),
        labelled=examples.labelled,
        chosen=settings.method,
        applied=settings.model is not None,
        folds=len(np.setdiff1d(folds, ALWAYS_TRAINS)),
        rests=len(np.unique(tested.groups)),
        untested=tuple(np.delete(examples.classes, tested.targets).tolist()),
        results=_results(examples, folds, variants) if len(tested.points) else (),
        separations=_separations(models[0]),
        plane=plane,
        projection=projection,
    )


def assign_folds(examples: Examples) -> Ints:
    """(n,) each point's fold. Groups stay whole, and every fold leaves each class one to train."""
    means, rows = examples.by_group()
    folds = np.full(len(means.points), ALWAYS_TRAINS)
    dealt = 0
    for target in range(len(examples.classes)):
        own = np.flatnonzero(means.targets == target)
        if len(own) > 1:
            folds[own] = (dealt + np.arange(len(own))) % FOLDS
            dealt += len(own)
    # A class that leads in no group, or in one only, keeps the group in which it is strongest.
    for shares in means.memberships.T:
        if len(np.unique(folds[shares > 0])) == 1:
            folds[shares.argmax()] = ALWAYS_TRAINS
    return folds[rows]


def _results(
    examples: Examples, folds: Ints, variants: list[ClassifierSettings]
) -> tuple[MethodResult, ...]:
    tested = folds != ALWAYS_TRAINS
    runs = [_cross_validate(examples, folds, variant) for variant in variants]
    labels = np.array([chosen[tested] for chosen, _ in runs])
    results = []
    for variant, own, (_, (train_s, label_s)) in zip(variants, labels, runs, strict=True):
        confusion = np.zeros((len(examples.classes), len(examples.classes) + 1), np.int64)
        np.add.at(confusion, (examples.targets[tested], own), 1)  # UNDECIDED is the last column
        agreement = ((labels == own).mean(axis=1).sum() - 1) / (len(labels) - 1)
        results.append(MethodResult(variant.method, confusion, float(agreement), train_s, label_s))
    return tuple(results)


def _cross_validate(
    examples: Examples, folds: Ints, settings: ClassifierSettings
) -> tuple[Ints, tuple[float, float]]:
    """(n,) each point's class by a model that never saw its group, and the times."""
    chosen = np.empty(len(folds), np.int64)
    numbers = np.unique(folds[folds != ALWAYS_TRAINS])
    train_s = label_s = 0.0
    for fold in numbers:
        held_out = folds == fold
        start_s = perf_counter()
        model = train_model(examples.select(~held_out), settings)
        _ = model.decide  # fits the estimator
        trained_s = perf_counter()
        chosen[held_out] = model.assign(examples.points[held_out])
        train_s += trained_s - start_s
        label_s += perf_counter() - trained_s
    return chosen, (train_s / len(numbers), label_s / np.isin(folds, numbers).sum())


def _separations(model: Model) -> tuple[Separation, ...]:
    def between(first: int, second: int) -> Separation:
        gap = model.centres[first] - model.centres[second]
        covariance = model.covariances[[first, second]].mean(axis=0)
        distances = np.sqrt([gap @ gap, gap @ np.linalg.solve(covariance, gap)])
        return Separation(model.classes[first], model.classes[second], *distances.tolist())

    return tuple(between(*pair) for pair in combinations(range(len(model.classes)), 2))
