"""A subject's EEG files, and epochs around the times in a table of trials over all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from pollex.arrays import Floats, Ints, Names
from pollex.config.eeg import CleaningSettings, EpochSettings
from pollex.eeg import read
from pollex.eeg.channels import identify_channels
from pollex.eeg.names import electrode_key, fif_channel, fif_text
from pollex.eeg.read import last_sample_s, pauses_s
from pollex.errors import PollexError
from pollex.privacy import eeg_names

# By run, or by <run>/<eeg_file> where a run has several files. Runs may share a recording.
Recordings = Mapping[str, BaseRaw]
SPEED = "speed"
ANCHORS = {"movement": "eeg_onset_s", "pulse": "eeg_pulse_s", "emg": "eeg_emg_onset_s"}
OUTSIDE = "outside the EEG recording"
SAME_RATE = 1e-4  # rates this close differ by under a sample in any epoch


@dataclass(frozen=True)
class EegFile:
    """One of a subject's EEG files."""

    path: Path
    settings: CleaningSettings
    session: str
    keys: tuple[str, ...]  # in `Recordings`
    name: str  # for messages: the runs that use it
    eeg_file: str  # as in that column of the trials


@dataclass(frozen=True)
class Speed:
    """The thumb's speed, for a channel of the epochs."""

    unit: str  # mm or px, in a second
    runs: Mapping[str, tuple[Floats, Floats]]  # the cameras' times and the speed; NaN if unknown


def trial_table(
    subject: str,
    runs: Mapping[str, pd.DataFrame],
    hands: Mapping[str, str | None],
    participant: Mapping[str, str],
) -> pd.DataFrame:
    """A subject's trials as the epochs' metadata, from each run's table and hand.

    The columns are run, those of trials.csv, subject, session, hand and the participant's own.
    """
    table = pd.concat(runs, names=["run", None]).reset_index("run").reset_index(drop=True)
    known = {
        "subject": subject,
        "session": [run.rpartition("/")[0] or None for run in table["run"]],
        "hand": table["run"].map(hands),
    }
    for name, text in participant.items():
        number = pd.to_numeric(text, errors="coerce")
        known.setdefault(name, number if np.isfinite(number) else text or None)
    return table.assign(**{name: value for name, value in known.items() if name not in table})


def list_files(runs: Mapping[str, tuple[Sequence[Path], CleaningSettings]]) -> list[EegFile]:
    """Each file once, from the files and settings by run, such as `run-1` or `ses-1/run-1`."""
    files: dict[tuple[Path, str, str, str], EegFile] = {}
    for run, (paths, settings) in runs.items():
        for number, path in enumerate(map(Path, paths), start=1):
            shown = eeg_names(paths)[path.name]
            key, name = (f"{run}/{shown}", f"{run} (file {number})") if paths[1:] else (run, run)
            file = EegFile(path, settings, run.rpartition("/")[0], (key,), name, shown)
            identity = path, shown, file.session, settings.model_dump_json()
            if known := files.get(identity):
                file = replace(known, keys=(*known.keys, key), name=f"{known.name}, {name}")
            files[identity] = file
    return list(files.values())


def open_recording(file: EegFile) -> BaseRaw:
    """The file in volts. Raises if its scalp channels are of a size that no EEG has."""
    raw = read.read_eeg(file.path, scale=file.settings.scale)
    size_uv = scalp_size_uv(raw, file.settings)
    if size_uv and not read.PLAUSIBLE_UV[0] <= size_uv < read.PLAUSIBLE_UV[1]:
        factor = file.settings.scale * 1000 ** np.round(np.log10(read.USUAL_UV / size_uv) / 3)
        raise PollexError(
            f"{file.name}: the EEG in {file.path.name} measures {size_uv:.2g} µV at 4 to 30 Hz, "
            f"where about {read.USUAL_UV:g} is usual. If its header gives the wrong unit, set "
            f"cleaning.scale to {factor:.1e}."
        )
    return raw


def scalp_size_uv(raw: BaseRaw, settings: CleaningSettings) -> float:
    """The typical scalp channel's RMS at 4 to 30 Hz; 0 if there is none."""
    channels = identify_channels(raw.info, settings)
    scalp = channels.rows(channels.named("eeg"))
    return read.size_uv(*read.spectrum(raw, scalp)) if scalp else 0.0


def open_recordings(files: Sequence[EegFile]) -> Recordings:
    """As recorded, and not yet loaded."""
    return {key: raw for file in files for raw in [open_recording(file)] for key in file.keys}


def recording_keys(raws: Recordings, trials: pd.DataFrame) -> pd.Series:
    """The key in `raws` of each trial's recording, if it has one."""
    runs = trials["run"].astype(object)
    if "eeg_file" not in trials:
        return runs
    return runs.where(
        runs.isin(list(raws)), runs + "/" + trials["eeg_file"].astype(object).fillna("")
    )


def obstacles(raws: Recordings, keys: pd.Series, start_s: Floats, end_s: Floats) -> Names:
    """Why each interval cannot be cut from the recording of its key; empty where it can."""
    between_files = keys.isin([key.rpartition("/")[0] + "/" for key in raws])
    reasons = np.where(between_files, OUTSIDE, "the run has no EEG").astype(object)
    for key, raw in raws.items():
        rows = (keys == key).to_numpy(dtype=bool)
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
            [OUTSIDE, "too near an end of the EEG", "spans a pause in the EEG"],
            "",
        )
    return reasons.astype(str)


def cut_epochs(
    raws: Recordings,
    trials: pd.DataFrame,
    anchor: str,
    span_s: tuple[float, float],
    speed: Speed | None = None,
) -> mne.BaseEpochs:
    """One epoch around the `anchor` column of each trial that fits inside its recording.

    `trials` needs `run` and `move` too, and becomes the metadata. The samples are untouched,
    except that runs recorded at a lower rate are resampled to the highest. Only channels that
    every run has are kept, and `speed` becomes one more.
    """
    at_s = trials[anchor].to_numpy(dtype=float)
    keys = recording_keys(raws, trials)
    fits = obstacles(raws, keys, at_s + span_s[0], at_s + span_s[1]) == ""
    trials, keys = trials[fits].reset_index(drop=True), keys[fits].to_numpy()
    picks = dict(zip(raws, shared_channels(list(raws.values())), strict=True))
    fastest = max(raws, key=lambda run: raws[run].info["sfreq"])
    info = mne.pick_info(raws[fastest].info, picks[fastest])
    first, last = (round(end_s * info["sfreq"]) for end_s in span_s)
    recorded = slice(info["nchan"])
    if speed:
        info = _with_channel(info, f"{SPEED}_{speed.unit}_s")

    data = np.empty((len(trials), info["nchan"], last - first + 1))
    samples = np.empty(len(trials), dtype=np.int64)
    earlier_samples = 0  # events count on through the runs, as MNE wants each to be unique
    for key, source in raws.items():
        raw = _at_rate(source, info["sfreq"])
        for row, time_s in trials.loc[keys == key, anchor].items():
            centre = round(time_s * raw.info["sfreq"])
            data[row, recorded] = raw.get_data(picks[key], centre + first, centre + last + 1)
            if speed:
                after_s = np.arange(centre + first, centre + last + 1) / raw.info["sfreq"] - time_s
                filmed_s = trials.at[row, anchor.removeprefix("eeg_")] + after_s
                data[row, -1] = np.interp(
                    filmed_s, *speed.runs[trials.at[row, "run"]], np.nan, np.nan
                )
            samples[row] = earlier_samples + raw.first_samp + centre
        earlier_samples += raw.last_samp + 1
    return _labelled(data, info, samples, first / info["sfreq"], trials)


@read.quiet()
def write_epochs(
    path: Path,
    raws: Recordings,
    trials: pd.DataFrame,
    lock: str,
    settings: EpochSettings,
    speed: Speed | None = None,
) -> mne.BaseEpochs:
    """Cut around one of the ANCHORS, and save with names that FIF can hold."""
    epochs = cut_epochs(raws, trials, ANCHORS[lock], (settings.tmin_s, settings.tmax_s), speed)
    epochs.event_id = {fif_text(name): code for name, code in epochs.event_id.items()}
    epochs.rename_channels(fif_channel).save(path, overwrite=True)
    return epochs


def event_names(trials: pd.DataFrame) -> list[str]:
    """An ok trial's move. Any other trial goes by its status, so that no move selects it."""
    statuses = trials.get("status", ["ok"] * len(trials))
    return [m if s == "ok" else s for m, s in zip(trials["move"], statuses, strict=True)]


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


@read.quiet()
def _with_channel(info: mne.Info, name: str) -> mne.Info:
    """MNE adds channels only to data, so this takes the way through one sample."""
    added = mne.io.RawArray(np.zeros((1, 1)), mne.create_info([name], info["sfreq"], "misc"))
    whole = mne.io.RawArray(np.zeros((info["nchan"], 1)), info)
    return whole.add_channels([added], force_update_info=True).info


def _at_rate(raw: BaseRaw, rate_hz: float) -> BaseRaw:
    if abs(raw.info["sfreq"] / rate_hz - 1) < SAME_RATE:
        return raw
    return raw.copy().load_data(verbose="error").resample(rate_hz, npad=0, verbose="error")


def _labelled(
    data: Floats, info: mne.Info, samples: Ints, tmin_s: float, trials: pd.DataFrame
) -> mne.BaseEpochs:
    # FIF separates event names by semicolons.
    names, codes = np.unique(
        [name.replace(";", ",") for name in event_names(trials)], return_inverse=True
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
