"""A run's pulses and moves as annotations, for a lab's own EEG pipeline."""

from typing import Any

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from pollex.eeg.reading import pauses_s
from pollex.motion.results import Trials


def trial_annotations(raw: BaseRaw, trials: Trials) -> mne.Annotations:
    """Every pulse, move and pause inside the recording, on the time base of `raw.annotations`.

    Pulses are `pulse/<status>`. The move of an ok trial is `move/<from>-<to>`; any other is
    `other_move/<status>`, or `other_move/no_pulse`. A corrected trial's entries end in
    `/corrected`. Each entry's extras hold its trial's number.
    """
    table, moves = trials.table, trials.moves
    entries = [(at_s, 0.0, "BAD_pause", None) for at_s in pauses_s(raw)]
    for trial in table.itertuples():
        entries.append(_entry(trial.eeg_pulse_s, 0.0, f"pulse/{trial.status}", trial))
        if trial.status == "ok":  # from the table, where an onset may have been corrected
            duration_s = trial.offset_s - trial.onset_s
            entries.append(_entry(trial.eeg_onset_s, duration_s, f"move/{trial.move}", trial))
    by_number = {trial.trial: trial for trial in table.itertuples()}
    for move in moves.itertuples():
        duration_s = move.offset_s - move.onset_s
        if pd.isna(move.trial):
            entries.append((move.eeg_onset_s, duration_s, "other_move/no_pulse", None))
        elif (trial := by_number[move.trial]).status != "ok":
            text = f"other_move/{trial.status}"
            entries.append(_entry(move.eeg_onset_s, duration_s, text, trial))

    inside = [entry for entry in entries if 0 <= entry[0] <= raw.times[-1]]
    onsets_s, durations_s, texts, extras = ([entry[n] for entry in inside] for n in range(4))
    date = raw.info["meas_date"]
    # Dated annotations count from the date, and undated ones from the first sample.
    onsets = np.add(onsets_s, raw.first_time if date else 0.0)
    return mne.Annotations(onsets, np.nan_to_num(durations_s), texts, date, extras=extras)


def _entry(onset_s: float, duration_s: float, text: str, trial: Any) -> tuple[Any, ...]:
    extras: dict[str, int | str] = {"trial": int(trial.trial)}
    if pd.notna(trial.corrected):
        text += "/corrected"
        extras["corrected"] = str(trial.corrected)
    return onset_s, duration_s, text, extras
