"""The pipeline's classifier: any method, the step that says "unlike any class", and model.json."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pollex.arrays import Bools, Floats, Ints, Names
from pollex.classify.examples import UNDECIDED, Examples, class_spreads, stray_points, widened
from pollex.classify.normal import Normals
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

HUGGING_METHODS = ("svm", "least_squares", "perceptron")  # their boundaries hug tight groups

FORMAT_VERSION = 1
GAUSSIAN_METHODS = ("discriminant", "bayes")  # these need no training points
MAX_FILE_MB = 20
MAX_CLASSES = 100
MAX_POINTS = 50_000
MAX_VALUE = 1e12
ADVICE = "Set classifier.model to the model.json in a subject's results."

Row = list[Annotated[float, Field(ge=-MAX_VALUE, le=MAX_VALUE)]]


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
        return _fit_method(self.settings, self.points, self.memberships, self.covariances)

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
    """Train `settings.method` with equal priors and one scale for all features.

    Parameters
    ----------
    examples
        The resting fields, grouped by rest. Points with NaN are passed over.
    settings
        The method and its parameters; lengths are in the unit of the points.
    """
    examples = examples.finite()
    for name, mass in zip(examples.classes, examples.memberships.sum(axis=0), strict=True):
        if not mass > 0:
            raise PollexError(
                f"Position {name!r} has no field to learn from. "
                "Label a rest there in which the marker is seen."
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
    content = _ModelFile(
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
    content = _parse(path)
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


def _fit_method(
    settings: ClassifierSettings, points: Floats, memberships: Floats, covariances: Floats
) -> Callable[[Floats], Ints]:
    """A rule from points (n, d) to the columns of `memberships`, or UNDECIDED."""
    if settings.method in HUGGING_METHODS:
        points = widened(points, memberships.argmax(axis=1), covariances)
    estimator = _estimator(settings, covariances.mean(axis=0)).fit(points, memberships=memberships)

    def decide(queries: Floats) -> Ints:
        chosen = estimator.predict(queries)
        if getattr(estimator, "scheme", "largest") != "largest":
            chosen[estimator.undecided(queries)] = UNDECIDED
        return chosen

    return decide


def _estimator(settings: ClassifierSettings, covariance: Floats) -> Any:
    """With equal priors and one scale for all features. `covariance` is that of a usual class."""
    from pollex.classify import linear, nonparametric  # scikit-learn takes a second to import

    k, q, degree, scheme = settings.k, settings.q, settings.degree, settings.scheme
    boundary: dict[str, Any] = {"scheme": scheme, "scale": "common"}
    density: dict[str, Any] = {"priors": "equal", "scale": 1.0}
    match settings.method:
        case "fisher":
            return linear.FisherDiscriminant(scheme, covariance_floor=covariance)
        case "min_distance":
            return linear.MinimumDistance(settings.prototypes, scheme)
        case "svm":
            return linear.SupportVectorMachine(settings.kernel, degree or 2, **boundary)
        case "least_squares":
            return linear.LeastSquares(degree or 1, **boundary)
        case "perceptron":
            return linear.Perceptron(degree or 1, **boundary)
        case "parzen":
            # Scott's rule would count near-copies as independent, and make the window too narrow.
            scatter = np.sqrt(np.diag(covariance).mean())
            return nonparametric.ParzenWindow(settings.sigma_mm or scatter, **density)
        case "knn":
            return nonparametric.KNearestVolume(k, **density)
        case "qnn":
            return nonparametric.QNearestVolume(k, q, **density)
        case "hybrid":
            return nonparametric.ParzenQNN(k, q, settings.sigma_rule, **density)
    raise ValueError(f"{settings.method} needs no estimator")


class _ModelFile(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format_version: int
    settings: ClassifierSettings
    classes: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_CLASSES)]
    centres: list[Row]
    covariances: list[list[Row]]
    points: Annotated[list[Row], Field(max_length=MAX_POINTS)]
    memberships: list[Row]

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        count = len(self.classes)
        if len(set(self.classes) - {""}) != count:
            raise ValueError("the classes need a name each")
        if len(self.centres) != count or len(self.covariances) != count or not self.centres[0]:
            raise ValueError("each class needs one centre and one covariance")
        features = len(self.centres[0])
        _check_shape("centres", self.centres, count, features)
        for covariance in self.covariances:
            _check_shape("covariances", covariance, features, features)
            matrix = np.array(covariance)
            variances = np.linalg.eigvalsh(matrix)
            if not (np.allclose(matrix, matrix.T) and variances[0] > variances[-1] / MAX_VALUE):
                raise ValueError("a covariance is not symmetric and positive definite")
        return self

    @model_validator(mode="after")
    def _check_training_set(self) -> Self:
        _check_shape("points", self.points, len(self.points), len(self.centres[0]))
        _check_shape("memberships", self.memberships, len(self.points), len(self.classes))
        memberships = np.reshape(self.memberships, (-1, len(self.classes)))
        if (memberships < 0).any() or not np.allclose(memberships.sum(axis=1), 1, rtol=1e-7):
            raise ValueError("each point's memberships must be shares that sum to 1")
        if self.settings.method not in GAUSSIAN_METHODS and not memberships.any(axis=0).all():
            raise ValueError(f"{self.settings.method} needs training points of every class")
        return self


class _Version(BaseModel):
    format_version: int


def _parse(path: Path) -> _ModelFile:
    if not path.is_file() or path.stat().st_size > MAX_FILE_MB * 1e6:
        raise PollexError(f"{path} is missing, or is larger than {MAX_FILE_MB} MB. {ADVICE}")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        version = _Version.model_validate_json(text).format_version
        if version != FORMAT_VERSION:
            raise PollexError(
                f"{path} is a model of format {version}, and this pollex reads format "
                f"{FORMAT_VERSION}. Update pollex, or train the model again."
            )
        return _ModelFile.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        if fault["loc"]:
            cause = f"{'.'.join(map(str, fault['loc']))}: {cause}"
        raise PollexError(f"{path} is damaged, or is not a model ({cause}). {ADVICE}") from None


def _check_shape(name: str, rows: list[Row], length: int, width: int) -> None:
    if len(rows) != length or any(len(row) != width for row in rows):
        raise ValueError(f"{name} must have {length} rows of {width} numbers")
