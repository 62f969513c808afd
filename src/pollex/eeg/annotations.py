"""A run's pulses and moves as annotations, for a lab's own EEG pipeline."""

from collections.abc import Sequence
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from pollex.eeg.names import fif_text
from pollex.eeg.read import PAUSE, last_sample_s, pauses_s, read_eeg
from pollex.motion.results import Trials
from pollex.privacy import eeg_names


def write_annotations(path: Path, eeg_files: Sequence[Path], trials: Trials) -> None:
    """Write eeg-annot.fif for a run's first EEG file, eeg-2-annot.fif for its second, and so on."""
    names = eeg_names(eeg_files)
    for number, file in enumerate(eeg_files, start=1):
        marks = trial_annotations(
            read_eeg(file), trials, names[file.name] if eeg_files[1:] else None
        )
        marks.rename({text: fif_text(text) for text in set(marks.description)}, verbose="error")
        own = path.with_name(f"eeg-{number}-annot.fif") if number > 1 else path
        marks.save(own, verbose="error")


def trial_annotations(raw: BaseRaw, trials: Trials, eeg_file: str | None = None) -> mne.Annotations:
    """Every pulse, move and pause inside the recording, undated and so from its first sample.

    Pulses are `pulse/<status>`. The move of an ok trial is `move/<from>-<to>`; any other is
    `other_move/<status>`, or `other_move/no_pulse`. A corrected trial's entries end in
    `/corrected`. Each entry's extras hold its trial's number. Where the run has several EEG
    files, `eeg_file` is the name of this one.
    """
    events = trial_events(trials.table, trials.moves)
    events = events[events["eeg_s"].between(0, last_sample_s(raw))]
    events = events[events["eeg_file"] == eeg_file] if eeg_file else events
    pauses = pauses_s(raw)
    onsets_s = np.r_[events["eeg_s"], pauses]
    durations_s = np.r_[events["duration_s"].fillna(0), np.zeros(len(pauses))]
    names = [*events["name"], *[PAUSE] * len(pauses)]
    numbers = [*events["trial"], *[pd.NA] * len(pauses)]
    extras = [None if pd.isna(number) else {"trial": int(number)} for number in numbers]
    return mne.Annotations(onsets_s, durations_s, names, extras=extras)


def trial_events(table: pd.DataFrame, moves: pd.DataFrame) -> pd.DataFrame:
    """time_s, eeg_file, eeg_s, duration_s, name and trial of every pulse and move."""
    table, moves = table.astype({"trial": "Int64"}), moves.astype({"trial": "Int64"})
    good = table[table["status"] == "ok"]  # from the table, where an onset may have been corrected
    others = moves[~moves["trial"].isin(good["trial"])].reindex(
        columns=["trial", "onset_s", "offset_s", "eeg_onset_s", "eeg_file"]
    )
    others = others.merge(table[["trial", "status", "corrected"]], on="trial", how="left")
    pulses = table.assign(
        onset_s=table["pulse_s"], offset_s=table["pulse_s"], eeg_onset_s=table["eeg_pulse_s"]
    )
    rows = pd.concat([pulses, good, others], ignore_index=True)
    names = [f"pulse/{status}" for status in table["status"]]
    names += [f"move/{move}" for move in good["move"]]
    names += [f"other_move/{status}" for status in others["status"].fillna("no_pulse")]
    return pd.DataFrame(
        {
            "time_s": rows["onset_s"],
            "eeg_file": rows["eeg_file"],
            "eeg_s": rows["eeg_onset_s"],
            "duration_s": rows["offset_s"] - rows["onset_s"],
            "name": [
                name if pd.isna(corrected) else f"{name}/corrected"
                for name, corrected in zip(names, rows["corrected"], strict=True)
            ],
            "trial": rows["trial"],
        }
    )
