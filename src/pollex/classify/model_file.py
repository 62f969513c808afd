"""The layout of model.json, and the checks that a file must pass to be applied."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pollex.config.classifier import ClassifierSettings
from pollex.errors import PollexError

FORMAT_VERSION = 1
GAUSSIAN_METHODS = ("discriminant", "bayes")  # these need no training points
MAX_FILE_MB = 20
MAX_CLASSES = 100
MAX_POINTS = 50_000
MAX_VALUE = 1e12
ADVICE = "Set classifier.model to the model.json in a subject's results."

Row = list[Annotated[float, Field(ge=-MAX_VALUE, le=MAX_VALUE)]]


class ModelFile(BaseModel):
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


def parse_model_file(path: Path) -> ModelFile:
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
        return ModelFile.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        if fault["loc"]:
            cause = f"{'.'.join(map(str, fault['loc']))}: {cause}"
        raise PollexError(f"{path} is damaged, or is not a model ({cause}). {ADVICE}") from None


def _check_shape(name: str, rows: list[Row], length: int, width: int) -> None:
    if len(rows) != length or any(len(row) != width for row in rows):
        raise ValueError(f"{name} must have {length} rows of {width} numbers")
