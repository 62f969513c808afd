"""Clean a subject's continuous EEG, with no knowledge of its trials."""

from collections.abc import Mapping

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from pollex.arrays import Floats
from pollex.config.eeg import CleaningSettings
from pollex.eeg import cleaning_notes as notes
from pollex.eeg import filters
from pollex.eeg.bad_channels import find_bad_channels
from pollex.eeg.channels import BODY_KINDS, Channels, identify_channels
from pollex.eeg.conditioning import Conditioned, condition
from pollex.eeg.epochs import shared_channels
from pollex.eeg.eyes import fit_eye_removal
from pollex.eeg.mixing import Mixing, mixed_windows, repair
from pollex.eeg.read import last_sample_s
from pollex.eeg.reference import rereference, stored_reference
from pollex.eeg.results import Cleaning, Step
from pollex.eeg.scalp import scalp_of
from pollex.errors import PollexError

MIN_RATE_HZ = 50.0
CHUNK_SAMPLES = 20_000


def clean_raw(raw: BaseRaw, settings: CleaningSettings | None = None) -> tuple[BaseRaw, Cleaning]:
    """A cleaned copy of one recording, and what was done to it."""
    cleaned, record = clean_recordings({"the recording": raw}, settings or CleaningSettings())
    return cleaned["the recording"], record


def clean_recordings(
    raws: Mapping[str, BaseRaw], settings: CleaningSettings
) -> tuple[dict[str, BaseRaw], Cleaning]:
    """Cleaned copies with the same channels and rate, each starting at its first sample.

    Bad channels are found in each recording; eye artefacts are fitted over all of them.
    Triggers and other channels that are not from the body are left behind.
    """
    _check_recordings(raws)
    picks = dict(zip(raws, shared_channels(list(raws.values())), strict=True))
    first = next(iter(raws))
    channels = identify_channels(mne.pick_info(raws[first].info, picks[first]), settings)
    wanted, info = _wanted(channels, raws, settings)
    conditioned = {
        name: condition(raw, [picks[name][row] for row in wanted], info, settings)
        for name, raw in raws.items()
    }
    most = max(filters.SURVEY_WINDOWS // len(raws), 30)
    windows, bad = {}, {}
    for name, part in conditioned.items():
        windows[name], survey_hz = filters.survey(part.raw, most)
        marked = [raws[name].ch_names[pick] in raws[name].info["bads"] for pick in picks[name]]
        bad[name] = _bad_channels(windows[name], part, channels, marked, settings)
    mixing = repair(bad, info)
    reference, referring = rereference(mixing, windows, channels, bad, settings)
    eyes = _remove_eyes(mixing, windows, survey_hz, settings)

    filter_steps = list(notes.filter_steps(raws, conditioned, settings))
    findings = tuple(notes.findings(raws, conditioned, channels, bad, windows))
    recorded_spectrum = conditioned[first].recorded_spectrum
    cleaned = {
        name: _mixed(conditioned.pop(name).raw, mixing.matrices[name], mixing.info, settings)
        for name in raws
    }
    repairing = notes.bad_channel_step(bad, mixing, settings)
    rows = [(name, *fault) for name, faults in bad.items() for fault in faults.items()]
    return cleaned, Cleaning(
        (channels.step, *filter_steps, repairing, referring, eyes),
        reference,
        channels.table,
        pd.DataFrame(rows, columns=["recording", "channel", "why"]),
        notes.spectra(recorded_spectrum, cleaned[first]),
        findings,
    )


def _check_recordings(raws: Mapping[str, BaseRaw]) -> None:
    for name, raw in raws.items():
        length_s, rate_hz = last_sample_s(raw), raw.info["sfreq"]
        if rate_hz < MIN_RATE_HZ or length_s < filters.WINDOW_S:
            raise PollexError(
                f"{name} holds {length_s:.1f} s at {rate_hz:g} Hz, but cleaning "
                f"needs {filters.WINDOW_S:g} s at {MIN_RATE_HZ:g} Hz. Check that it is the EEG."
            )


def _wanted(
    channels: Channels, raws: Mapping[str, BaseRaw], settings: CleaningSettings
) -> tuple[list[int], mne.Info]:
    """The rows of the channel table that are worth reading, and their description."""
    if not channels.named("eeg"):
        raise PollexError(
            f"{next(iter(raws))} has no scalp channel among {', '.join(channels.table['name'])}. "
            "Name them under cleaning.channel_types."
        )
    names = [name for kind in ("eeg", *BODY_KINDS) for name in channels.named(kind)]
    if not isinstance(settings.reference, str):
        names = list(dict.fromkeys(names + channels.find(settings.reference, "reference")))
    rows = [channels.table["name"].tolist().index(name) for name in names]
    rate_hz = min(raw.info["sfreq"] for raw in raws.values())
    rate_hz /= np.ceil(rate_hz / settings.max_rate_hz - 1e-3)
    info = mne.create_info(names, rate_hz, channels.table["type"].iloc[rows].tolist())
    if channels.positions_m:
        info.set_montage(mne.channels.make_dig_montage(channels.positions_m, coord_frame="head"))
    return rows, info


def _bad_channels(
    windows: Floats,
    part: Conditioned,
    channels: Channels,
    marked_in_file: list[bool],
    settings: CleaningSettings,
) -> dict[str, str]:
    names, scalp = part.raw.ch_names, channels.named("eeg")
    reasons = {}
    if settings.find_bad_channels:
        found = find_bad_channels(windows[:, : len(scalp)])
        reasons = {scalp[index]: why for index, why in found.items()}
        placed = scalp_of(part.raw.info)
        if settings.reference != "recorded" and (
            name := stored_reference(windows[:, : len(scalp)], placed, reasons)
        ):
            del reasons[name]  # the new reference gives it back its signal
        for index in range(len(scalp), len(names)):
            if find_bad_channels(windows[:, [index]]):
                reasons[names[index]] = "flat"
    reasons |= {name: "carries pulses, not EEG" for name in part.pulsed if name in scalp}
    reasons |= dict.fromkeys(channels.table["name"][marked_in_file], "marked bad in the file")
    listed = channels.find(settings.bad_channels, "bad_channels")
    reasons |= dict.fromkeys(listed, "listed in the config")
    return {name: reasons[name] for name in names if name in reasons}


def _remove_eyes(
    mixing: Mixing, windows: Mapping[str, Floats], rate_hz: float, settings: CleaningSettings
) -> Step:
    scalp, eyes = mixing.rows("eeg"), mixing.rows("eog")
    sample = mixed_windows(mixing.matrices, windows)
    cleaner, step = fit_eye_removal(
        sample[:, scalp], sample[:, eyes], rate_hz, scalp_of(mixing.info), settings
    )
    for matrix in mixing.matrices.values():
        matrix[scalp] = cleaner @ np.vstack([matrix[scalp], matrix[eyes]])
    return step


def _mixed(raw: BaseRaw, matrix: Floats, info: mne.Info, settings: CleaningSettings) -> BaseRaw:
    data = np.empty((len(matrix), raw.n_times))
    for start in range(0, raw.n_times, CHUNK_SAMPLES):
        stop = min(start + CHUNK_SAMPLES, raw.n_times)
        data[:, start:stop] = matrix @ raw.get_data(start=start, stop=stop)
    info = info.copy()
    with info._unlock():  # MNE offers no other way to record a filter that it did not apply
        info["sfreq"] = raw.info["sfreq"]
        info["highpass"] = settings.high_pass_hz or 0.0
        info["lowpass"] = min(settings.low_pass_hz or np.inf, raw.info["sfreq"] / 2)
    return mne.io.RawArray(data, info, verbose="error").set_annotations(raw.annotations)
