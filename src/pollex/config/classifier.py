"""Settings for the classifier of positions."""

from pathlib import Path
from typing import Literal

from pollex.config.section import Section


class ClassifierSettings(Section):
    """The classifier that gives each field its position."""

    method: Literal["bayes", "discriminant"] = "discriminant"
    """The decision rule."""
    model: Path | None = None
    """A model.json from earlier results, to apply in place of training."""
