"""The EEG as recorded, annotated and cut at the trials."""

from pathlib import Path

import pandas as pd

from pollex.config.eeg import EpochSettings
from pollex.eeg.annotations import trial_annotations
from pollex.eeg.epochs import Recordings, cut_epochs
from pollex.eeg.names import fif_channel, fif_text
from pollex.eeg.read import read_eeg
from pollex.motion.results import Trials
from pollex.stages.store import load


def annotate(*, eeg_file: Path, trials_file: Path, annotations_file: Path) -> None:
    annotations = trial_annotations(read_eeg(eeg_file), load(trials_file, Trials))
    annotations.rename({text: fif_text(text) for text in set(annotations.description)})
    annotations.save(annotations_file, verbose="error")


def cut(
    *,
    runs: list[str],
    eeg_files: dict[str, Path],
    trials_files: list[Path],
    epochs: EpochSettings,
    movement_file: Path,
    pulse_file: Path,
) -> None:
    raws = {path: read_eeg(path) for path in dict.fromkeys(eeg_files.values())}
    trials = load_trials(runs, trials_files)
    by_run = {run: raws[eeg_files[run]] for run in runs if run in eeg_files}
    save_epochs(by_run, trials[trials["status"] == "ok"], epochs, movement_file, pulse_file)


def load_trials(runs: list[str], trials_files: list[Path]) -> pd.DataFrame:
    """A subject's trials in one table, with `run` as the first column."""
    tables = [load(path, Trials).table for path in trials_files]
    table = pd.concat(tables, keys=runs, names=["run", None])
    return table.reset_index("run").reset_index(drop=True)


def save_epochs(
    raws: Recordings,
    trials: pd.DataFrame,
    settings: EpochSettings,
    movement_file: Path,
    pulse_file: Path,
) -> None:
    span_s = settings.tmin_s, settings.tmax_s
    for anchor, path in (("eeg_onset_s", movement_file), ("eeg_pulse_s", pulse_file)):
        epochs = cut_epochs(raws, trials, anchor, span_s)
        epochs.event_id = {fif_text(name): code for name, code in epochs.event_id.items()}
        epochs.rename_channels(fif_channel, verbose="error").save(path, verbose="error")
        del epochs  # before the next set is cut: each can take a gigabyte
