"""Results for further work: epochs and averages as MNE's files, and tables for a mixed model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd

from pollex import work
from pollex.config.eeg import EpochSettings, RejectionSettings
from pollex.eeg import emg, epochs
from pollex.eeg.names import fif_channel, fif_text
from pollex.eeg.rejection import select_trials
from pollex.eeg.results import MEASURES, Averages, Responses, SubjectAnalysis
from pollex.eeg.scalp import HEAD_RADIUS_M, mirrored, nearest
from pollex.motion.results import COLUMNS

EVOKED_FILES = {"movement": "movement-ave.fif", "flash": "pulse-ave.fif"}
POWER_FILE = "movement-tfr.h5"


def write_all_epochs(
    folder: Path,
    recorded: epochs.Recordings,
    cleaned: epochs.Recordings,
    trials: pd.DataFrame,
    speed: epochs.Speed,
    settings: EpochSettings,
    rejection: RejectionSettings,
) -> tuple[pd.DataFrame, emg.Muscle | None]:
    """Write the EEG around each onset, pulse and burst of the EMG, as recorded and cleaned.

    `trials` is from `epochs.trial_table`. Returns the rows of epochs.csv, and the EMG's analysis.
    """
    others, muscle = settings.other_statuses, None
    fates = select_trials(cleaned, trials, settings, rejection, others).fates
    wanted, kept = trials[trials["status"].isin(["ok", *others])], trials[fates["epoch"].notna()]
    for lock in (lock for lock, anchor in epochs.ANCHORS.items() if anchor in trials):
        epochs.write_epochs(folder / f"{lock}-epo.fif", recorded, wanted, lock, settings)
        clean_file = folder / f"{lock}-clean-epo.fif"
        clean = epochs.write_epochs(clean_file, cleaned, kept, lock, settings, speed)
        if lock == "emg" and (found := emg.analyse_muscle(clean)):
            muscle, averages = found
            mne.write_evokeds(folder / "emg-ave.fif", averages, verbose="error")
        del clean  # before the next set is cut: each can take a gigabyte
    return fates, muscle


def write_analysis(analysis: SubjectAnalysis, file: Path, folder: Path) -> None:
    """Write the averages as MNE's files into `folder`, and all that later steps need to `file`.

    Each average's comment is `all`, or `<contrast>/<class>`. Power is in percent of the baseline's.
    """
    if responses := analysis.responses:
        _write_averages(responses, folder)
        analysis = replace(analysis, responses=_with_fewer_spectrograms(responses))
    work.write_json(file, analysis)


def single_trials(
    trials: Mapping[tuple[str, str], pd.DataFrame],
    analyses: Mapping[str, SubjectAnalysis],
    participants: Mapping[str, Mapping[str, str]],
) -> pd.DataFrame:
    """A row for each trial, with its participant's columns and the measures of its EEG.

    Parameters
    ----------
    trials
        Each run's trials.csv, by subject and run. With sessions, a run is like `ses-1/run-1`.
    analyses, participants
        By subject: its analysis if it has EEG, and its row of participants.tsv.
    """
    keys = ["subject", "run", "trial"]
    runs = [own.assign(subject=name, run=run) for (name, run), own in trials.items()]
    table = pd.concat(
        runs or [pd.DataFrame(columns=["subject", "run", *COLUMNS])], ignore_index=True
    )
    added = [*MEASURES, "hand"]
    table = table.rename(columns={name: f"log_{name}" for name in added})
    fates = [each.fates.assign(subject=name)[keys + added] for name, each in analyses.items()]
    columns = [*table, *added]
    table = table.merge(pd.concat(fates), "left", keys) if fates else table.reindex(columns=columns)
    places = [run.rpartition("/")[::2] for run in table["run"]]
    lead = pd.DataFrame(places, columns=["session", "run"])
    lead.insert(0, "subject", table["subject"])
    rest = table.drop(columns=[*lead, "hand"], errors="ignore")
    people = _people(table["subject"], participants, [*lead, *rest])
    if table["hand"].notna().any():  # a run may have its own
        people["hand"] = (
            table["hand"].astype(object).combine_first(people.get("hand", table["hand"]))
        )
    return pd.concat([lead, people, rest], axis=1)


def subject_table(
    metrics: Sequence[Mapping[str, Any]],
    measured: pd.DataFrame,
    participants: Mapping[str, Mapping[str, str]],
) -> pd.DataFrame:
    """A row for each subject's metrics.json, with its means over `measured`: `single_trials`."""
    rows = [
        {
            "subject": own["subject"],
            "verdict": own["verdict"],
            "trials": own["trials"]["total"],
            "ok": own["trials"]["by_status"]["ok"],
            **{name: (own["eeg"] or {}).get(name) for name in ("clean_epochs", "analysed_trials")},
        }
        for own in metrics
    ]
    counts = pd.DataFrame(rows, columns=None if rows else ["subject"]).convert_dtypes()
    ok = measured[measured["status"] == "ok"]
    names = ["reaction_s", "duration_s", "amplitude_mm", "peak_speed_mm_s", "premotor_s", *MEASURES]
    means = ok.filter(names).astype(float).groupby(ok["subject"]).mean()
    people = _people(counts["subject"], participants, [*counts, *means])
    return pd.concat([counts, people], axis=1).join(means, on="subject")


def _people(
    subjects: pd.Series, participants: Mapping[str, Mapping[str, str]], taken: Sequence[str]
) -> pd.DataFrame:
    table = pd.DataFrame([participants.get(name, {}) for name in subjects], subjects.index)
    return table.rename(columns=lambda name: f"participant_{name}" if name in taken else name)


def _write_averages(responses: Responses, folder: Path) -> None:
    scalp = responses.scalp
    names = [fif_channel(name) for name in scalp.channels]

    def info(times_s: Any) -> mne.Info:
        made = mne.create_info(names, round(1 / (times_s[1] - times_s[0]), 6), "eeg")
        if scalp.placed:
            places_m = dict(zip(names, HEAD_RADIUS_M * scalp.directions, strict=True))
            made.set_montage(mne.channels.make_dig_montage(places_m, coord_frame="head"))
        return made

    for kind in EVOKED_FILES.keys() & responses.averages.keys():
        own = responses.averages[kind]
        channels = info(own.times_s)
        evokeds = [
            mne.EvokedArray(1e-6 * mean, channels, own.times_s[0], fif_text(key.label), int(count))
            for key, count, mean in zip(own.conditions, own.counts, own.mean, strict=True)
        ]
        mne.write_evokeds(folder / EVOKED_FILES[kind], evokeds, verbose="error")
    own = responses.averages["spectrogram"]
    _write_powers(folder / POWER_FILE, own, info(own.times_s))


def _write_powers(path: Path, maps: Averages, info: "mne.Info") -> None:
    """As MNE's `write_tfrs`, but all classes link to one `info`, which is slow to write."""
    import h5io
    import h5py

    states = [
        mne.time_frequency.AverageTFRArray(
            info,
            mean,
            maps.times_s,
            maps.frequencies_hz,
            nave=int(count),
            comment=key.label,
            method="morlet",
        ).__getstate__()
        for key, count, mean in zip(maps.conditions, maps.counts, maps.mean, strict=True)
    ]
    for state in states[1:]:
        del state["info"]
    with h5py.File(path, "w") as file:
        pairs = [(state["comment"], state) for state in states]
        h5io.write_hdf5(file, pairs, title="mnepython", slash="replace")
        first, *others = (file[f"mnepython/idx_{n}/idx_1"] for n in range(len(states)))
        for other in others:
            other["key_info"] = first["key_info"]


def _with_fewer_spectrograms(responses: Responses) -> Responses:
    """Those at the sites, and at their mirror images, which the group needs of a left hand."""
    scalp, maps = responses.scalp, responses.averages["spectrogram"]
    places = mirrored(scalp.directions[[scalp.channels.index(name) for name in responses.sites]])
    names = (*responses.sites, *(nearest(scalp, place) for place in places))
    kept = maps.pick(np.arange(len(maps.counts)).tolist(), list(dict.fromkeys(filter(None, names))))
    return replace(responses, averages=responses.averages | {"spectrogram": kept})
