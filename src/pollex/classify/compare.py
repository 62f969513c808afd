"""All methods on one set of examples: cross-validated by whole groups, timed, and drawn flat."""

from dataclasses import dataclass, replace
from itertools import combinations, product
from time import process_time
from typing import Any, get_args

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.classify.examples import Examples
from pollex.classify.model import TRAINING_POINTS, Model, train_model
from pollex.config.classifier import ClassifierSettings, Method

METHODS: tuple[Method, ...] = get_args(Method)
FOLDS = 5
COMPARED_POINTS = 1200  # the points of a group are near-copies, so more would show nothing new
TIMING_ROUNDS, ROUND_S = 3, 0.002  # in a round, a fast method is repeated for this long
ALWAYS_TRAINS = -1

GRID = 73  # cells along each side
COARSE = 3  # each so many cells are decided first; GRID - 1 is a multiple
BORDER_SD = 7.5  # shown around the centres: a little more than a class accepts


@dataclass(frozen=True)
class MethodResult:
    """What one method made of the points that it had not been trained on."""

    method: str
    confusion: Ints  # (k, k + 1) a row for each given class; the last column counts "no label"
    agreement: float  # the share of points labelled alike, as a mean over the other methods
    # CPU times differ from run to run, so `metrics` leaves them out.
    train_s: float  # the median of the folds
    label_s_per_point: Floats  # (3,) quartiles of repeated timings of the method's rule alone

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
    distance: float  # in the unit of the points
    distance_sd: float  # Mahalanobis, by the mean of the two classes' covariances


@dataclass(frozen=True)
class Plane:
    """Each method's decisions on a grid. Coordinates are lengths from the centres' mean."""

    across: Floats  # (w,)
    up: Floats  # (h,)
    methods: tuple[str, ...]
    regions: Ints  # (methods, h, w) the method's own choice, or UNDECIDED
    accepted: Bools  # (methods, h, w) not "unlike any class"
    groups: Floats  # (g, 2) the mean of each group, projected
    targets: Ints  # (g,)


@dataclass(frozen=True)
class Projection:
    """Each group's mean on Fisher's axes, in standard deviations within a class."""

    groups: Floats  # (g, 2); for two classes (g, 1), with the threshold at 0
    targets: Ints  # (g,)


@dataclass(frozen=True)
class Comparison:
    """What `compare_methods` found."""

    unit: str  # of the points: "mm" or "px"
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

    @property
    def best(self) -> tuple[str, ...]:
        """The methods within one rest of the highest score, which the test cannot tell apart."""
        highest = max(result.matching for result in self.results)
        return tuple(r.method for r in self.results if (highest - r.matching) * self.rests <= 1)

    @property
    def fastest(self) -> tuple[str, ...]:
        """The methods whose quartiles of time overlap those of the fastest."""
        limit_s = min(result.label_s_per_point[2] for result in self.results)
        return tuple(r.method for r in self.results if r.label_s_per_point[0] <= limit_s)

    def metrics(self) -> dict[str, Any]:
        matching = "accuracy" if self.labelled else "agreement_with_clusters"
        return {
            "method": self.chosen,
            "classes": list(self.classes),
            "labelled": self.labelled,
            "folds": self.folds,
            "rests_tested": self.rests,
            "classes_untested": [*self.untested, *self.unvisited],
            "separation": [
                {
                    "first": each.first,
                    "second": each.second,
                    "distance_mm": each.distance if self.unit == "mm" else None,
                    "distance_sd": each.distance_sd,
                }
                for each in self.separations
            ],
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


def compare_methods(
    examples: Examples, settings: ClassifierSettings, unit: str = "mm", view: Floats | None = None
) -> Comparison:
    """Train every method as the pipeline would, on a sample of the fields, and test it.

    Parameters
    ----------
    examples
        The resting fields, grouped by rest.
    settings
        The parameters of all methods; lengths are in the unit of the points.
    unit
        Of the points: "mm" or "px".
    view
        (2, d) the directions right and up of the camera from which the plane of the positions is
        shown. By default the first two coordinates are x and y of its picture.
    """
    in_pipeline = min(len(examples.finite().points), TRAINING_POINTS)
    examples = examples.finite().thinned(COMPARED_POINTS)
    # k and q count fields, so they shrink with the sample.
    share = min(len(examples.points) / in_pipeline, 1)
    counts = {"k": settings.k and settings.k * share, "q": settings.q and settings.q * share}
    if view is None:
        view = np.eye(2, examples.points.shape[1]) * [[1], [-1]]
    names, seen = np.array(examples.classes), examples.memberships.any(axis=0)
    examples = replace(
        examples, classes=tuple(names[seen].tolist()), memberships=examples.memberships[:, seen]
    )
    variants = [settings.model_copy(update={"method": method, **counts}) for method in METHODS]
    models = [train_model(examples, variant) for variant in variants]
    # First the views, so that no method's time includes an import.
    several = len(examples.classes) > 1
    plane = _plane_of_centres(models, examples, view) if several else None
    projection = _fisher_projection(models[0], examples) if several else None
    folds = assign_folds(examples)
    tested = examples.select(folds != ALWAYS_TRAINS)
    return Comparison(
        unit=unit,
        classes=examples.classes,
        unvisited=tuple(names[~seen].tolist()),
        labelled=examples.labelled,
        chosen=settings.method,
        applied=settings.model is not None,
        folds=len(np.setdiff1d(folds, ALWAYS_TRAINS)),
        rests=len(np.unique(tested.groups)),
        untested=tuple(np.delete(examples.classes, tested.targets).tolist()),
        results=_results(examples, folds, models) if len(tested.points) else (),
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


def _results(examples: Examples, folds: Ints, models: list[Model]) -> tuple[MethodResult, ...]:
    tested, count = folds != ALWAYS_TRAINS, len(examples.classes)
    runs = [_cross_validate(examples, folds, model.settings) for model in models]
    labels = np.array([chosen[tested] for chosen, _ in runs])
    results = []
    for model, own, (_, train_s), label_s in zip(
        models, labels, runs, _labelling_times_s(models, examples.points), strict=True
    ):
        confusion = np.zeros((count, count + 1), np.int64)
        np.add.at(confusion, (examples.targets[tested], own), 1)  # UNDECIDED is the last column
        agreement = float((labels == own).mean(axis=1).sum() - 1) / (len(labels) - 1)
        results.append(MethodResult(model.settings.method, confusion, agreement, train_s, label_s))
    return tuple(results)


def _cross_validate(
    examples: Examples, folds: Ints, settings: ClassifierSettings
) -> tuple[Ints, float]:
    """(n,) each point's class by a model that never saw its group, and the time to train one."""
    chosen, train_s = np.empty(len(folds), np.int64), []
    for fold in np.unique(folds[folds != ALWAYS_TRAINS]):
        held_out, start_s = folds == fold, process_time()
        model = train_model(examples.select(~held_out), settings)
        _ = model.decide  # fits the estimator
        train_s.append(process_time() - start_s)
        chosen[held_out] = model.assign(examples.points[held_out])
    return chosen, float(np.median(train_s))


def _labelling_times_s(models: list[Model], points: Floats) -> list[Floats]:
    """Quartiles of CPU time for a point. The methods take turns, so that a busy spell hits all."""
    times_s: list[list[float]] = [[] for _ in models]
    for _ in range(TIMING_ROUNDS):
        for model, own_s in zip(models, times_s, strict=True):
            ticks_s = [process_time()]
            while ticks_s[-1] - ticks_s[0] < ROUND_S:
                model.decide(points)
                ticks_s.append(process_time())
            own_s.extend(np.diff(ticks_s))
    return [np.quantile(own_s, [0.25, 0.5, 0.75]) / len(points) for own_s in times_s]


def _separations(model: Model) -> tuple[Separation, ...]:
    def between(first: int, second: int) -> Separation:
        gap = model.centres[first] - model.centres[second]
        covariance = model.covariances[[first, second]].mean(axis=0)
        distances = np.sqrt([gap @ gap, gap @ np.linalg.solve(covariance, gap)])
        return Separation(model.classes[first], model.classes[second], *distances.tolist())

    return tuple(between(*pair) for pair in combinations(range(len(model.classes)), 2))


def _plane_of_centres(models: list[Model], examples: Examples, view: Floats) -> Plane:
    """The plane through three centres; for more the closest, and for two the widest."""
    centres, covariances = models[0].centres, models[0].covariances
    origin = centres.mean(axis=0)
    axes = _axes(centres - origin, covariances.mean(axis=0), view)
    flat = (centres - origin) @ axes.T
    borders = BORDER_SD * np.sqrt(np.einsum("ai,kij,aj->ka", axes, covariances, axes))
    across, up = np.linspace((flat - borders).min(axis=0), (flat + borders).max(axis=0), GRID).T
    grid = origin + np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2) @ axes
    regions = np.array([_regions(model, grid) for model in models])
    accepted = np.array([models[0].accepts(grid, chosen) for chosen in regions])
    means, _ = examples.by_group()
    return Plane(
        across=across,
        up=up,
        methods=tuple(model.settings.method for model in models),
        regions=regions.reshape(-1, GRID, GRID),
        accepted=accepted.reshape(-1, GRID, GRID),
        groups=(means.points - origin) @ axes.T,
        targets=means.targets,
    )


def _regions(model: Model, grid: Floats) -> Ints:
    """The method's choice in each cell. Between coarse cells that agree, it is not asked."""
    cells = grid.reshape(GRID, GRID, -1)
    coarse = cells[::COARSE, ::COARSE]
    chosen = model.decide(coarse.reshape(-1, grid.shape[1])).reshape(coarse.shape[:2])
    sides = np.arange(GRID) // COARSE, -(-np.arange(GRID) // COARSE)
    corners = np.array([chosen[np.ix_(*pair)] for pair in product(sides, repeat=2)])
    regions, unsure = corners[0], np.ptp(corners, axis=0) > 0
    if unsure.any():
        regions[unsure] = model.decide(cells[unsure])
    return regions.ravel()


def _fisher_projection(model: Model, examples: Examples) -> Projection:
    # Late, so that a report can read these results without importing scikit-learn.
    from pollex.classify.linear import FisherDiscriminant

    within = model.covariances.mean(axis=0)
    fisher = FisherDiscriminant(covariance_floor=within)
    axes = fisher.fit(examples.points, memberships=examples.memberships).axes_[:, :2]
    axes = axes / np.sqrt(np.einsum("ia,ij,ja->a", axes, within, axes).clip(np.finfo(float).tiny))
    means, _ = examples.by_group()
    origin = model.centres.mean(axis=0)
    return Projection((means.points - origin) @ axes, means.targets)


def _axes(centres: Floats, covariance: Floats, view: Floats) -> Floats:
    """(2, d) orthonormal axes of the plane, as near as can be to right and up in the view."""
    # The scatter only settles the directions that the centres leave open.
    span = np.linalg.eigh(centres.T @ centres + 1e-6 * covariance)[1][:, -2:].T
    left, _, right = np.linalg.svd(view @ span.T)
    return left @ right @ span
