"""The pipeline's classifier: any method, and the step that says "unlike any class"."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pollex.arrays import Bools, Floats, Ints, Names
from pollex.classify.examples import UNDECIDED, Examples
from pollex.classify.model_file import FORMAT_VERSION, GAUSSIAN_METHODS, ModelFile, parse_model_file
from pollex.classify.normal import Normals
from pollex.classify.spread import class_spreads, stray_points
from pollex.config.classifier import ClassifierSettings
from pollex.errors import PollexError
from pollex.findings import Finding

TRAINING_POINTS = 4000  # for the methods that keep them; more would be near-copies of these
FUZZY_SVM_POINTS = 1200  # each fuzzy point is a support vector, and the time goes as their square

# An ordinary point lies about √d standard deviations from its centre. These are added to that.
DOUBTFUL_SD = 3.3  # confidence is one half: 5 SD in three dimensions
UNLIKE_SD = 4.3  # no label: 6 SD
# The margin runs from 1 at a centre to 0 half-way to another. Below this, confidence falls.
CLEAR_MARGIN = 0.25


@dataclass(frozen=True)
class Model:
    """A trained classifier. Points are (n, d), and may hold NaN."""

    settings: ClassifierSettings
    classes: tuple[str, ...]
    centres: Floats  # (k, d)
    covariances: Floats  # (k, d, d) of the points of a new group
    # All but the Gaussian methods are fitted to these when first used.
    points: Floats  # (m, d)
    memberships: Floats  # (m, k)
    findings: tuple[Finding, ...] = ()  # of the training; not saved

    def label(self, points: Floats) -> Names:
        """(n,) class names; empty for NaN, and for a point that is unlike the method's choice."""
        return np.array([*self.classes, ""])[self.assign(points)]

    def assign(self, points: Floats) -> Ints:
        """(n,) as `label`, but indices into `classes`, or UNDECIDED."""
        chosen = self._choices(points)
        return np.where(self.accepts(points, chosen), chosen, UNDECIDED)

    def accepts(self, points: Floats, chosen: Ints) -> Bools:
        """(n,) whether each point is like the class that a method chose for it."""
        own_sd, _ = self._distances(points, chosen)
        return own_sd <= self._usual_sd + UNLIKE_SD

    def confidence(self, points: Floats) -> Floats:
        """(n,) near 1 for an ordinary point; under 0.5 far from its class, or between two."""
        own_sd, rival_sd = self._distances(points, self._choices(points))
        typical = 0.5 ** ((own_sd / (self._usual_sd + DOUBTFUL_SD)) ** 4)
        with np.errstate(invalid="ignore", divide="ignore"):
            margin = 2 / (1 + own_sd / rival_sd) - 1
        return np.nan_to_num(typical * np.clip(margin / CLEAR_MARGIN, 0, 1))

    @cached_property
    def decide(self) -> Callable[[Floats], Ints]:
        """The method alone, on finite points: (n,) indices into `classes`, or UNDECIDED."""
        if self.settings.method == "bayes":
            return self._normals.largest_posterior
        if self.settings.method == "discriminant" or len(self.classes) == 1:
            return self._normals.largest_discriminant
        from pollex.classify.methods import fit_method  # scikit-learn takes a second to import

        return fit_method(self.settings, self.points, self.memberships, self.covariances)

    @cached_property
    def _normals(self) -> Normals:
        return Normals(self.centres, self.covariances)

    @property
    def _usual_sd(self) -> float:
        return float(np.sqrt(self.centres.shape[1]))

    def _choices(self, points: Floats) -> Ints:
        if points.shape[1] != self.centres.shape[1]:
            raise PollexError(
                f"The model takes {self.centres.shape[1]} coordinates, not {points.shape[1]}. "
                "Use a model.json that pollex wrote."
            )
        known = np.isfinite(points).all(axis=1)
        chosen = np.full(len(points), UNDECIDED)
        if known.any():
            chosen[known] = self.decide(points[known])
        return chosen

    def _distances(self, points: Floats, chosen: Ints) -> tuple[Floats, Floats]:
        """To the chosen class and to the nearest other, in SD; infinite where none is chosen."""
        known = chosen != UNDECIDED
        distances = np.full((len(points), len(self.classes)), np.inf)
        distances[known] = np.sqrt(self._normals.squared_distances(points[known]))
        cells = np.arange(len(points)), chosen
        own_sd = distances[cells]
        distances[cells] = np.inf
        return own_sd, distances.min(axis=1)


def train_model(examples: Examples, settings: ClassifierSettings) -> Model:
    """Train `settings.method` with equal priors and one scale for all features."""
    examples = examples.finite()
    for name, mass in zip(examples.classes, examples.memberships.sum(axis=0), strict=True):
        if not mass > 0:
            raise PollexError(
                f"Position {name!r} has no field to learn from. "
                "Label a rest there in which both cameras see the marker."
            )
    # A small share in a distant class is doubt about the name, and must not stretch that class.
    leading = examples.leading()
    stray = stray_points(leading, settings.min_scatter_mm)
    centres, covariances = class_spreads(leading.select(~stray), settings.min_scatter_mm)
    if settings.method in GAUSSIAN_METHODS:
        kept = examples.select(np.arange(0))
    else:
        crisp = examples.memberships.max(axis=1) == 1
        stray &= crisp  # a fuzzy point may well lie between
        costly = settings.method == "svm" and not crisp.all()
        kept = examples.select(~stray).thinned(FUZZY_SVM_POINTS if costly else TRAINING_POINTS)
    findings = _stray_findings(len(np.unique(examples.groups[stray])))
    return Model(
        settings, examples.classes, centres, covariances, kept.points, kept.memberships, findings
    )


def write_model(model: Model, path: Path) -> None:
    """Save as JSON. The file holds numbers and names only, so it is safe to share."""
    content = ModelFile(
        format_version=FORMAT_VERSION,
        settings=model.settings.model_copy(update={"model": None}),
        classes=model.classes,
        centres=model.centres.tolist(),
        covariances=model.covariances.tolist(),
        points=model.points.tolist(),
        memberships=model.memberships.tolist(),
    )
    path.write_text(content.model_dump_json() + "\n", encoding="utf-8")


def read_model(path: Path) -> Model:
    """What `write_model` saved. Raises PollexError if the file is missing or damaged."""
    content = parse_model_file(path)
    centres = np.array(content.centres)
    return Model(
        content.settings,
        content.classes,
        centres,
        np.array(content.covariances),
        np.reshape(content.points, (-1, centres.shape[1])),
        np.reshape(content.memberships, (-1, len(centres))),
    )


def _stray_findings(count: int) -> tuple[Finding, ...]:
    message = f"Rests left out of training, as they lie far from others of their position: {count}."
    return (Finding("stray_rests", message),) if count else ()
