"""Epochs around the times in a table of trials, over any number of runs."""

from collections.abc import Mapping, Sequence

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from pollex.arrays import Floats, Ints, Names
from pollex.eeg.names import electrode_key
from pollex.eeg.read import last_sample_s, pauses_s
from pollex.errors import PollexError

Recordings = Mapping[str, BaseRaw]  # by run; several runs may share one recording
SAME_RATE = 1e-4  # rates this close differ by under a sample in any epoch


def obstacles(raws: Recordings, runs: pd.Series, start_s: Floats, end_s: Floats) -> Names:
    """Why each stretch cannot be cut from its run's recording; empty where it can."""
    reasons = np.full(len(runs), "the run has no EEG", dtype=object)
    for run, raw in raws.items():
        rows = (runs == run).to_numpy(dtype=bool)
        # An epoch's ends are rounded to samples, and so may reach one further.
        sample_s = 1 / raw.info["sfreq"]
        start, end = start_s[rows] - sample_s, end_s[rows] + sample_s
        pauses = pauses_s(raw)
        reasons[rows] = np.select(
            [
                np.isnan(start + end),
                (start < 0) | (end > last_sample_s(raw)),
                np.searchsorted(pauses, start) != np.searchsorted(pauses, end, side="right"),
            ],
            ["outside the EEG recording", "too near an end of the EEG", "spans a pause in the EEG"],
            "",
        )
    return reasons.astype(str)


def cut_epochs(
    raws: Recordings, trials: pd.DataFrame, anchor: str, span_s: tuple[float, float]
) -> mne.BaseEpochs:
    """One epoch around the `anchor` column of each trial that fits inside its recording.

    `trials` needs `run` and `move` too, and becomes the metadata. The samples are untouched,
    except that runs recorded at a lower rate are resampled to the highest. Only channels that
    every run has are kept.
    """
    at_s = trials[anchor].to_numpy(dtype=float)
    trials = trials[obstacles(raws, trials["run"], at_s + span_s[0], at_s + span_s[1]) == ""]
    trials = trials.reset_index(drop=True)
    picks = dict(zip(raws, shared_channels(list(raws.values())), strict=True))
    fastest = max(raws, key=lambda run: raws[run].info["sfreq"])
    info = mne.pick_info(raws[fastest].info, picks[fastest])
    first, last = (round(end_s * info["sfreq"]) for end_s in span_s)

    data = np.empty((len(trials), info["nchan"], last - first + 1))
    samples = np.empty(len(trials), dtype=np.int64)
    earlier_samples = 0  # events count on through the runs, as MNE wants each to be unique
    for run, recorded in raws.items():
        raw = _at_rate(recorded, info["sfreq"])
        for row, time_s in trials.loc[trials["run"] == run, anchor].items():
            centre = round(time_s * raw.info["sfreq"])
            data[row] = raw.get_data(picks[run], centre + first, centre + last + 1)
            samples[row] = earlier_samples + raw.first_samp + centre
        earlier_samples += raw.last_samp + 1
    return _labelled(data, info, samples, first / info["sfreq"], trials)


def shared_channels(raws: Sequence[BaseRaw]) -> list[list[int]]:
    """For each recording, the indices of the channels that all have, in one order."""
    names = [raw.ch_names for raw in raws]
    if any(set(own) != set(names[0]) for own in names):
        names = [[electrode_key(name) for name in own] for own in names]
    shared = [name for name in names[0] if all(own.count(name) == 1 for own in names)]
    if not shared:
        raise PollexError(
            "The EEG files of this subject's runs have no channel in common. "
            "Check that they all belong to this subject."
        )
    return [[own.index(name) for name in shared] for own in names]


def _at_rate(raw: BaseRaw, rate_hz: float) -> BaseRaw:
    if abs(raw.info["sfreq"] / rate_hz - 1) < SAME_RATE:
        return raw
    return raw.copy().load_data(verbose="error").resample(rate_hz, npad=0, verbose="error")


def _labelled(
    data: Floats, info: mne.Info, samples: Ints, tmin_s: float, trials: pd.DataFrame
) -> mne.BaseEpochs:
    # FIF separates event names by semicolons.
    names, codes = np.unique(
        [move.replace(";", ",") for move in trials["move"]], return_inverse=True
    )
    if trials.empty:
        # MNE makes no empty Epochs, but it lets the last one be dropped.
        placeholder = np.zeros((1, *data.shape[1:]))
        epochs = mne.EpochsArray(placeholder, info, tmin=tmin_s, proj=False, verbose="error")
        epochs.drop([0], verbose="error")
        return epochs
    return mne.EpochsArray(
        data,
        info,
        np.column_stack([samples, np.zeros_like(samples), codes + 1]),
        tmin_s,
        event_id={str(name): code for code, name in enumerate(names, start=1)},
        metadata=trials,
        proj=False,
        verbose="error",
    )
