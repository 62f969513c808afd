"""The comparison of all classifiers on one subject."""

from pathlib import Path

from pollex.classify.compare import compare_methods
from pollex.classify.examples import Examples
from pollex.config.classifier import ClassifierSettings
from pollex.stages.store import load, save


def compare(*, examples_file: Path, classifier: ClassifierSettings, comparison_file: Path) -> None:
    save(comparison_file, compare_methods(load(examples_file, Examples), classifier))
