"""Settings for the classifier of positions."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from pollex.config.section import Section

Method = Literal[
    "discriminant",
    "bayes",
    "fisher",
    "min_distance",
    "svm",
    "least_squares",
    "perceptron",
    "parzen",
    "knn",
    "qnn",
    "hybrid",
]


class ClassifierSettings(Section):
    """The classifier that gives each field its position."""

    method: Method = "discriminant"
    """The decision rule."""
    model: Path | None = None
    """A model.json from earlier results, to apply in place of training."""
    min_scatter_mm: Annotated[float, Field(ge=0.001, le=1000)] = 1.5
    """Least standard deviation of a position along any axis, however tight its rests are."""
    scheme: Literal["largest", "one_vs_rest", "one_vs_one"] = "largest"
    """How fisher, min_distance, svm, least_squares and perceptron decide among three or more."""
    prototypes: Annotated[int, Field(ge=1, le=50)] = 1
    """Prototypes for each position, for min_distance."""
    kernel: Literal["linear", "poly", "rbf"] = "linear"
    """Kernel of svm."""
    degree: Annotated[int, Field(ge=1, le=5)] | None = None
    """Of the polynomial. Empty: 1 for least_squares and perceptron, 2 for the poly kernel."""
    sigma_mm: Annotated[float, Field(ge=0.001, le=1000)] | None = None
    """Width of the window of parzen. Empty: the scatter of the positions."""
    k: Annotated[float, Field(ge=1)] | None = None
    """Neighbours for knn, qnn and hybrid. Empty: the square root of the number of examples."""
    q: PositiveFloat | None = None
    """One sum of memberships for all positions, in place of k, for qnn and hybrid."""
    sigma_rule: Literal["smallest", "margin"] = "smallest"
    """The window of hybrid: the smallest that holds enough, or a wider one if it is clearer."""
