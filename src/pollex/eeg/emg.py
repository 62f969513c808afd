"""Muscle against brain: when each burst of the EMG begins, and what the EEG does around it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from pollex.arrays import Floats, Table
from pollex.config.eeg import CleaningSettings
from pollex.eeg import read
from pollex.eeg.channels import identify_channels
from pollex.eeg.names import fif_text
from pollex.eeg.scalp import find_sites, scalp_of
from pollex.motion.results import DECIMALS, Trials
from pollex.privacy import eeg_names
from pollex.sync.timeline import Timeline

EMG_COLUMNS = ("emg_onset_s", "eeg_emg_onset_s", "premotor_s")
HIGH_PASS_HZ = 20.0  # below it lie drift and the cable's movement
NOTCH_WIDTH_HZ = 3.0
# From the move's onset. A muscle leads the movement by 20 to 150 ms.
REST_S, SEARCH_S = (-1.0, -0.4), (-0.4, 0.25)
RMS_S = 0.05
BURST_RATIO = 3.0  # of the peak RMS to the rest's; noise alone stays under 2
RISES_S = (0.005, 0.015, 0.04, 0.1, 0.2)  # how long a burst may take to reach its peak

SITES = ("C3", "Cz", "C4")
BASELINE_END_S = -1.0  # of the EMG-locked averages, which is before most flashes
SHOWN_S = (-1.0, 1.0)
SEGMENT_S, SEGMENTS = 0.5, 2  # for coherence, one after the other from the EMG's onset
COHERENCE_HZ = (6.0, 44.0)
MIN_TRIALS = 6
ALPHA = 0.05


@dataclass(frozen=True)
class Muscle:
    """A subject's EEG against the EMG, over the clean trials with a burst."""

    trials: int
    averages: Table  # channel, type, time_s, mean_uv: the EEG, and the rectified EMG
    coherence: Table  # channel, muscle, rectified, frequency_hz, coherence; empty if too few trials
    level: float | None  # that any row of `coherence` exceeds by chance in ALPHA of subjects


def with_emg(
    trials: Trials, timeline: Timeline, files: Sequence[Path], settings: CleaningSettings
) -> Trials:
    """The run's trials with the EMG's onsets and its trace; unchanged if no file has an EMG.

    The new columns are `emg_onset_s`, `eeg_emg_onset_s` and `premotor_s`, from the flash to the
    burst. Of several muscles, the first to start counts.
    """
    table, time_s = trials.table, timeline.time_s
    move_s = table["eeg_onset_s"].to_numpy(float)
    onset_s, trace_uv, found = np.full(len(table), np.nan), np.full(len(time_s), np.nan), False
    for path in files:
        raw = read.read_eeg(path, scale=settings.scale)
        rate_hz, name = raw.info["sfreq"], eeg_names(files)[path.name]
        rows = np.flatnonzero(timeline.eeg_file(table["onset_s"].to_numpy(float)) == name)
        fields = np.flatnonzero(timeline.eeg_file(time_s) == name)
        for emg in _muscles(raw, settings):
            found = True
            own_s = [burst_onset_s(emg, rate_hz, at_s) for at_s in move_s[rows]]
            onset_s[rows] = np.fmin(onset_s[rows], own_s)
            power = _running_mean(emg**2, rate_hz * (time_s[1] - time_s[0]))
            samples = np.rint(timeline.to_eeg(time_s[fields]) * rate_hz).astype(int)
            trace_uv[fields] = np.fmax(
                trace_uv[fields], 1e6 * power.take(samples, mode="clip") ** 0.5
            )
    if not found:
        return trials
    filmed_s = table["onset_s"] + (onset_s - move_s)
    times_s = filmed_s, onset_s, filmed_s - table["pulse_s"]
    table = table.assign(**dict(zip(EMG_COLUMNS, np.round(times_s, DECIMALS), strict=True)))
    return replace(trials, table=table, emg_uv=trace_uv.round(2))


def burst_onset_s(emg: Floats, rate_hz: float, move_s: float) -> float:
    """When the burst that goes with a move began; NaN if there is none.

    The EMG is taken for Gaussian noise whose SD rises along a ramp from the rest's to the peak's.
    The onset is the start of the likeliest such ramp. A threshold would be late, the more so the
    slower the rise.

    Parameters
    ----------
    emg
        (n,) one channel, free of drift and hum.
    move_s
        The onset of the movement, from the first sample.
    """
    if not -REST_S[0] <= move_s < len(emg) / rate_hz - SEARCH_S[1]:
        return np.nan
    rest, start, stop = (round((move_s + s) * rate_hz) for s in (REST_S[0], *SEARCH_S))
    resting = np.median(_running_mean(emg[rest:start] ** 2, RMS_S * rate_hz))
    if not resting:
        return np.nan
    power = emg[start:stop] ** 2 / resting
    smooth = _running_mean(power, RMS_S * rate_hz)
    peak = int(smooth.argmax())
    if smooth[peak] < BURST_RATIO**2 or peak < RMS_S * rate_hz:  # none, or one already under way
        return np.nan

    power = power[: peak + round(RMS_S * rate_hz / 2)]
    since_s, evidence = np.arange(len(power)) / rate_hz, []
    for rise_s in RISES_S:
        sd = 1 + (np.sqrt(smooth[peak]) - 1) * np.minimum(since_s / rise_s, 1)
        # For each start, the log likelihood of this ramp over that of further rest.
        gain = np.correlate(power, (1 - sd**-2) / 2, "full")[len(power) - 1 :]
        evidence.append(gain - np.log(sd).cumsum()[::-1])
    first = int(np.max(evidence, axis=0).argmax())
    return (start + first) / rate_hz if first else np.nan


def _muscles(raw: BaseRaw, settings: CleaningSettings) -> list[Floats]:
    """Each good EMG channel at the recorded rate, filtered forward only: nothing may precede it."""
    channels = identify_channels(raw.info, settings)
    bad = channels.find([*settings.bad_channels, *raw.info["bads"]], "bad_channels")
    picks = channels.rows(name for name in channels.named("emg") if name not in bad)
    if not picks:
        return []
    from scipy import signal  # a run with no EMG need not wait for these

    from pollex.eeg.preprocess import find_mains_hz

    rate_hz, muscles = raw.info["sfreq"], []
    for pick in picks:
        mains_hz = find_mains_hz(*read.spectrum(raw, [pick]))
        hum_hz = (
            np.arange(mains_hz, rate_hz / 2 - NOTCH_WIDTH_HZ, mains_hz) if mains_hz else np.empty(0)
        )
        notches = [np.hstack(signal.iirnotch(hz, hz / NOTCH_WIDTH_HZ, rate_hz)) for hz in hum_hz]
        high_pass = signal.butter(2, HIGH_PASS_HZ, "high", fs=rate_hz, output="sos")
        samples = np.nan_to_num(raw.get_data([pick])[0])
        muscles.append(signal.sosfilt(np.vstack([high_pass, *notches]), samples - samples[0]))
    return muscles


def _running_mean(values: Floats, samples: float) -> Floats:
    from scipy.ndimage import uniform_filter1d

    return uniform_filter1d(values, max(round(samples), 1)).clip(min=0)


@read.quiet()
def analyse_muscle(epochs: mne.BaseEpochs) -> tuple[Muscle, list[mne.Evoked]] | None:
    """From clean epochs around the EMG's onset, of which the ok trials count. None with no EMG.

    The averages are of all moves and by target, with the EMG rectified.
    """
    from scipy import signal

    if "emg" not in epochs or not (len(epochs) and (ok := epochs.metadata["status"] == "ok").any()):
        return None
    rate_hz, scalp = epochs.info["sfreq"], scalp_of(epochs.info)
    sites = list(find_sites(scalp, SITES) or scalp.channels[: len(SITES)])
    picks = mne.pick_types(epochs.info, emg=True)
    muscles, ok = [epochs.ch_names[pick] for pick in picks], ok.to_numpy()
    high_pass = signal.butter(2, HIGH_PASS_HZ, "high", fs=rate_hz, output="sos")
    emg = epochs.get_data(picks)[ok]
    rectified = abs(signal.sosfiltfilt(high_pass, emg))

    targets = epochs.metadata["to_position"].to_numpy()
    groups = {"all": ok} | {f"target/{t}": ok & (targets == t) for t in sorted(set(targets[ok]))}
    evokeds = []
    for name, rows in groups.items():
        mean = np.mean(epochs.get_data(copy=False), axis=0, where=rows[:, None, None])
        mean[picks] = rectified[rows[ok]].mean(axis=0)
        evoked = mne.EvokedArray(mean, epochs.info, epochs.tmin, fif_text(name), int(rows.sum()))
        early = epochs.times <= max(BASELINE_END_S, epochs.tmin / 2)
        evokeds.append(
            evoked.apply_function(lambda row, early=early: row - row[early].mean(), "eeg")
        )
    shown = (epochs.times >= SHOWN_S[0]) & (epochs.times <= SHOWN_S[1])
    averages = pd.concat(
        pd.DataFrame({"channel": name, "type": kind, "time_s": epochs.times, "mean_uv": 1e6 * row})[
            shown
        ]
        for kind, names in (("eeg", sites), ("emg", muscles))
        for name, row in zip(names, evokeds[0].get_data(names), strict=True)
    )

    table, level = pd.DataFrame(), None
    first, length = round(-epochs.tmin * rate_hz), round(SEGMENT_S * rate_hz)
    if ok.sum() >= MIN_TRIALS and 0 <= first <= len(epochs.times) - SEGMENTS * length:
        window = slice(first, first + SEGMENTS * length)
        signals = np.hstack([emg, rectified])[..., window]
        hz, values, level = coherence(epochs.get_data(sites)[ok][..., window], signals, rate_hz)
        names = ["channel", "rectified", "muscle", "frequency_hz"]
        index = pd.MultiIndex.from_product([sites, [False, True], muscles, hz], names=names)
        table = pd.DataFrame({"coherence": values.ravel()}, index).reset_index()
    return Muscle(int(ok.sum()), averages.reset_index(drop=True), table, level), evokeds


def coherence(eeg: Floats, emg: Floats, rate_hz: float) -> tuple[Floats, Floats, float]:
    """Magnitude-squared coherence of two sets of (trials, channels, samples), in SEGMENTS parts.

    What all trials share is taken out first: the potential and the burst are both locked to the
    onset, and would cohere with no coupling at all.

    Returns
    -------
    frequencies_hz : (f,)
    coherence : (EEG channels, EMG channels, f)
    level
        Unrelated signals exceed it anywhere with a probability of at most ALPHA. From L
        independent segments, each value exceeds c with the probability (1 − c)^(L − 1).
    """
    length = eeg.shape[2] // SEGMENTS
    hz = np.fft.rfftfreq(length, 1 / rate_hz)
    band = (hz > COHERENCE_HZ[0] - 0.5) & (hz < COHERENCE_HZ[1] + 0.5)
    spectra = []
    for data in (eeg, emg):
        parts = (data - data.mean(axis=0)).reshape(*data.shape[:2], SEGMENTS, length)
        parts = parts - parts.mean(axis=3, keepdims=True)
        waves = np.fft.rfft(parts * np.hanning(length))[..., band]
        # Each segment of the trial weighs the same, though the burst is mostly in the first.
        power = np.sum(abs(waves) ** 2, axis=0).clip(min=np.finfo(float).tiny)
        spectra.append(waves / np.sqrt(SEGMENTS * power))
    values = abs(np.einsum("tasf,tbsf->abf", spectra[0], spectra[1].conj())) ** 2
    independent = SEGMENTS * (len(eeg) - 1)
    return hz[band].astype(float), values, 1 - (ALPHA / values.size) ** (1 / (independent - 1))
