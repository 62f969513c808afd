"""Train a subject's classifier."""

import logging
from pathlib import Path

from pollex.classify.model import read_model, write_model
from pollex.config.classifier import ClassifierSettings
from pollex.errors import PollexError
from pollex.geometry.result import Calibration
from pollex.motion.labels import Label, read_labels
from pollex.motion.positions import apply_model, learn_positions
from pollex.motion.registration import Recorded
from pollex.motion.results import Motion
from pollex.stages.store import load, save
from pollex.work import read_json

log = logging.getLogger(__name__)


def train(
    *,
    runs: list[str],
    motion_files: list[Path],
    calibration_files: list[Path],
    labels_files: dict[str, Path],
    positions: tuple[str, ...],
    classifier: ClassifierSettings,
    model_file: Path,
    examples_file: Path,
    layout_file: Path,
) -> None:
    recorded = [
        Recorded(run, load(motion, Motion), read_json(calibration, Calibration).rig.cameras[0])
        for run, motion, calibration in zip(runs, motion_files, calibration_files, strict=True)
    ]
    if classifier.model:
        result = apply_model(recorded, read_model(classifier.model), str(classifier.model))
    else:
        labels = {run: _labels(path, run) for run, path in labels_files.items()}
        result = learn_positions(recorded, labels, positions, classifier)
    log.info("Positions %s, named by %s", ", ".join(result.layout.names), result.layout.naming)
    write_model(result.model, model_file)
    save(examples_file, result.examples)
    save(layout_file, result.layout)


def _labels(path: Path, run: str) -> list[Label]:
    try:
        return read_labels(path, run)
    except PollexError as error:
        raise PollexError(f"{run}/{str(error).removeprefix(f'{run}/')}") from None
