"""The EEG as recorded, annotated and cut at the trials."""

from pathlib import Path

import pandas as pd

from pollex.eeg.annotations import trial_annotations
from pollex.eeg.names import fif_text
from pollex.eeg.read import read_eeg
from pollex.motion.results import Trials
from pollex.work import read_json


def annotate(*, eeg_file: Path, trials_file: Path, annotations_file: Path) -> None:
    annotations = trial_annotations(read_eeg(eeg_file), read_json(trials_file, Trials))
    annotations.rename({text: fif_text(text) for text in set(annotations.description)})
    annotations.save(annotations_file, verbose="error")


def load_trials(runs: list[str], trials_files: list[Path]) -> pd.DataFrame:
    """A subject's trials in one table, with `run` as the first column."""
    tables = [read_json(path, Trials).table for path in trials_files]
    table = pd.concat(tables, keys=runs, names=["run", None])
    return table.reset_index("run").reset_index(drop=True)
