"""What is done to each recording by itself: a sample is surveyed, and then the whole is filtered.

The sample decides everything, so only one recording at a time need be in memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import mne
import numpy as np
from mne.io import BaseRaw
from scipy import signal

from pollex.arrays import Bools, Floats, true_spans
from pollex.config.eeg import CleaningSettings
from pollex.eeg import read
from pollex.eeg.channels import Channels

MISSING = "BAD_missing"
MIN_FROZEN_S = 0.1  # no channel changes for this long only if the amplifier has dropped out
BLOCK_SAMPLES = 20_000_000  # read at once; a fast 128-channel recording would not fit
SAMPLE_RATE_HZ = 100.0
SURVEY_BAND_HZ = (1.0, 40.0)
MAINS_HZ = (50.0, 60.0)
MAINS_PROMINENCE = 2.0  # power over that of the frequencies beside it
NOTCH_WIDTH_HZ = 1.5
HIGH_PASS_ORDER, LOW_PASS_ORDER = 2, 4

# Bad channels, after PREP (Bigdely-Shamlo et al., 2015).
BAD_SHARE = 0.3  # of the windows; a briefer fault costs only the epochs that it falls in
FLAT_RATIO = 0.02  # of the typical channel's amplitude
FLAT_V = 1e-9
NOISY_RATIO = 5.0
MIN_CORRELATION = 0.4
MIN_CHANNELS_TO_CORRELATE = 12  # farther apart, good channels need not resemble each other
DENSE_CAP_CHANNELS = 60
MIN_SLOW_CORRELATION = 0.5
SLOW_BINS = 40  # in a window: a tenth of a second each, which cancels mu and alpha
MIN_PULSES = 5


@dataclass(frozen=True)
class Survey:
    """One recording, and what a sample of it shows."""

    raw: BaseRaw
    settings: CleaningSettings
    channels: Channels
    sample: mne.BaseEpochs  # windows of the wanted channels, detrended, at SAMPLE_RATE_HZ
    bad: dict[str, str]  # reasons, by channel
    spectrum: tuple[Floats, Floats]  # of the scalp, as recorded
    mains_hz: float | None

    def notches_hz(self, rate_hz: float) -> Floats:
        """The mains frequency and its harmonics, as far as a recording at this rate holds them."""
        mains_hz = self.mains_hz
        return np.arange(mains_hz, rate_hz / 2 - 2, mains_hz) if mains_hz else np.empty(0)

    def low_pass_hz(self, rate_hz: float) -> float | None:
        wanted_hz = self.settings.low_pass_hz
        return wanted_hz if wanted_hz and wanted_hz < rate_hz / 2 else None


def survey(
    raw: BaseRaw, channels: Channels, names: list[str], settings: CleaningSettings, windows: int
) -> Survey:
    """Sample the channels of these standard `names`, and find the bad ones and the mains."""
    parts, pulsed = [], []
    for picks in _blocks(channels.rows(names), windows * read.WINDOW_S * raw.info["sfreq"]):
        part = read.windows(raw, picks, windows)
        joined = np.hstack(list(part))
        _bridge_gaps(joined)
        pulsed += [carries_pulses(row) for row in joined]
        part = joined.reshape(len(picks), len(part), -1).swapaxes(0, 1)
        part -= np.linspace(part[..., 0], part[..., -1], part.shape[2], axis=2)  # drift and offset
        length = round(read.WINDOW_S * SAMPLE_RATE_HZ)
        parts.append(signal.detrend(signal.resample_poly(part, length, part.shape[2], axis=2)))
    sample = mne.EpochsArray(np.hstack(parts), channels.info(names, SAMPLE_RATE_HZ))

    scalp = [sample.ch_names[n] for n in mne.pick_types(sample.info, eeg=True)]
    bad: dict[str, str] = {}
    if settings.find_bad_channels:
        # Any other channel is judged alone, and so can only be flat.
        for group in [scalp, *([name] for name in names if name not in scalp)]:
            faults = find_bad_channels(band_passed(sample.get_data(group)))
            bad |= {group[n]: why for n, why in faults.items()}
    if np.mean(pulsed) <= 0.5:  # in most channels they are a test signal, not a trigger
        jumping = {name for name, jumps in zip(names, pulsed, strict=True) if jumps}
        bad |= dict.fromkeys(jumping.intersection(scalp), "carries pulses, not EEG")
    bad |= dict.fromkeys(channels.find(raw.info["bads"], "bad_channels"), "marked bad in the file")
    listed = channels.find(settings.bad_channels, "bad_channels")
    bad |= dict.fromkeys(listed, "listed in the config")

    spectrum = read.spectrum(raw, channels.rows(scalp))
    mains_hz = find_mains_hz(*spectrum) if settings.line_hz == "auto" else settings.line_hz
    bad = {name: bad[name] for name in names if name in bad}
    return Survey(raw, settings, channels, sample, bad, spectrum, mains_hz)


def band_passed(windows: Floats, band_hz: tuple[float, float] = SURVEY_BAND_HZ) -> Floats:
    """Data of a survey's sample, filtered. MNE's own call takes each window and channel singly."""
    edges_hz, kind = (band_hz, "bandpass") if band_hz[0] else (band_hz[1], "lowpass")
    sections = signal.butter(2, edges_hz, kind, fs=SAMPLE_RATE_HZ, output="sos")
    return signal.sosfiltfilt(sections, windows, padtype="even", padlen=round(SAMPLE_RATE_HZ))


def filtered(found: Survey, names: list[str], rate_hz: float) -> BaseRaw:
    """These channels of the whole recording, filtered and at the rate, from its first sample.

    Stretches with no samples get a `BAD_missing` annotation.
    """
    raw, channels = found.raw, found.channels
    recorded_hz, marks = raw.info["sfreq"], read.mark_pauses(raw)
    ratio = Fraction(rate_hz / recorded_hz).limit_denominator(10_000)
    band_hz = found.settings.high_pass_hz, found.low_pass_hz(rate_hz)
    cascade = _cascade(recorded_hz, *band_hz, found.notches_hz(rate_hz))

    data = np.empty((len(names), int(np.ceil(raw.n_times * ratio))))
    missing, frozen = np.zeros(raw.n_times, dtype=bool), np.ones(raw.n_times - 1, dtype=bool)
    for rows in _blocks(range(len(names)), raw.n_times):
        block = raw.get_data(channels.rows([names[row] for row in rows]))
        gaps = _bridge_gaps(block)
        missing |= gaps[[names[row] not in found.bad for row in rows]].any(axis=0)
        frozen &= (block[:, 1:] == block[:, :-1]).all(axis=0)
        part = mne.io.RawArray(block, mne.create_info(len(rows), recorded_hz, "eeg"))
        if len(cascade["sos"]):  # a pause is a step, so no filter crosses one
            part.set_annotations(marks[marks.description == read.PAUSE])
            # Given the sections, MNE needs the band only to check it.
            part.filter(
                None, rate_hz / 4, method="iir", iir_params=cascade, skip_by_annotation=read.PAUSE
            )
        if ratio != 1:
            block = signal.resample_poly(block, *ratio.as_integer_ratio(), axis=1, padtype="line")
        if len(rows) < len(names):
            data[rows] = block
        else:
            data = block

    for start, stop in true_spans(frozen):
        missing[start : stop + 1] |= stop - start >= MIN_FROZEN_S * recorded_hz
    start_s, stop_s = true_spans(missing).T / recorded_hz
    marks += mne.Annotations(start_s, stop_s - start_s, [MISSING] * len(start_s))
    result = mne.io.RawArray(data, channels.info(names, float(recorded_hz * ratio)))
    result.set_annotations(marks)
    high_pass_hz = max(raw.info["highpass"], band_hz[0] or 0.0)
    read.note_passband(result.info, high_pass_hz, min(raw.info["lowpass"], band_hz[1] or np.inf))
    return result


def _cascade(
    rate_hz: float, high_pass_hz: float | None, low_pass_hz: float | None, notches_hz: Floats
) -> dict[str, Any]:
    """MNE's `iir_params` for all the filters at once, so that the data are passed over once."""
    sections = [np.hstack(signal.iirnotch(hz, hz / NOTCH_WIDTH_HZ, rate_hz)) for hz in notches_hz]
    for hz, order, kind in (
        (high_pass_hz, HIGH_PASS_ORDER, "high"),
        (low_pass_hz, LOW_PASS_ORDER, "low"),
    ):
        if hz:
            sections += list(signal.butter(order, hz, kind, fs=rate_hz, output="sos"))
    return {
        "sos": np.reshape(sections, (-1, 6)),
        "padlen": round(2 * rate_hz / (high_pass_hz or 1)),
    }


def find_mains_hz(hz: Floats, density: Floats) -> float | None:
    """50 or 60 Hz, whichever stands out more from the spectrum, if either does."""
    prominence = {}
    for mains_hz in MAINS_HZ:
        apart_hz = abs(hz - mains_hz)
        if hz[-1] > mains_hz + 1 and (floor := np.median(density[apart_hz < 5])):
            prominence[mains_hz] = density[apart_hz < 0.4].mean() / floor
    best = max(prominence, key=prominence.__getitem__, default=None)
    return best if best and prominence[best] > MAINS_PROMINENCE else None


def find_bad_channels(windows: Floats) -> dict[int, str]:
    """Reasons by channel, from (windows, channels, samples) that are free of drift."""
    # The median leaves blinks out of the amplitude.
    amplitude = np.median(abs(windows), axis=2)
    alive = amplitude.max(axis=1) > FLAT_V  # a dropout of the whole amplifier blames no channel
    if not alive.any():
        return dict.fromkeys(range(windows.shape[1]), "flat")
    windows, amplitude = windows[alive], amplitude[alive]
    live = np.where(amplitude > FLAT_V, amplitude, np.nan)
    typical = np.nanquantile(live, 0.5, axis=1, keepdims=True, method="lower")
    faults = {
        "flat": amplitude < np.maximum(FLAT_RATIO * typical, FLAT_V),
        f"over {NOISY_RATIO:g} times the usual amplitude": amplitude > NOISY_RATIO * typical,
    }
    if windows.shape[1] >= MIN_CHANNELS_TO_CORRELATE:
        likeness = _best_correlation(windows)
        limit = min(MIN_CORRELATION, 0.6 * float(np.median(likeness)))
        alone = likeness < limit
        if windows.shape[1] < DENSE_CAP_CHANNELS:
            # A strong rhythm under one electrode of a sparse cap looks like this too, but that
            # electrode still shares its neighbours' slow waves.
            alone &= _best_correlation(_slow_part(windows)) < MIN_SLOW_CORRELATION
        faults["unlike every other channel"] = alone
    reasons: dict[int, str] = {}
    for reason, faulty in faults.items():
        for channel in np.flatnonzero(faulty.mean(axis=0) > BAD_SHARE):
            reasons.setdefault(int(channel), reason)
    return reasons


def carries_pulses(samples: Floats) -> bool:
    """A trigger or photodiode jumps between two levels. A blink passes through all between."""
    low, high = np.quantile(samples[:: max(len(samples) // 50_000, 1)], (0.001, 0.999))
    above, below = samples > high - (high - low) / 3, samples < low + (high - low) / 3
    rarer = min(above.sum(), below.sum())
    between = len(samples) - above.sum() - below.sum()
    return bool(between < 0.15 * rarer) and len(true_spans(above)) >= MIN_PULSES


def _slow_part(windows: Floats) -> Floats:
    length = windows.shape[2] // SLOW_BINS
    return (
        windows[..., : length * SLOW_BINS].reshape(*windows.shape[:2], SLOW_BINS, -1).mean(axis=3)
    )


def _best_correlation(windows: Floats) -> Floats:
    products = windows @ windows.transpose(0, 2, 1)
    norms = np.sqrt(np.einsum("wcc->wc", products)).clip(min=np.finfo(float).tiny ** 0.25)
    correlation = abs(products) / (norms[:, :, None] * norms[:, None, :])
    return (correlation * (1 - np.eye(windows.shape[1]))).max(axis=2)


def _blocks(channels: Sequence[int], samples_each: float) -> Iterator[list[int]]:
    count = max(int(BLOCK_SAMPLES // samples_each), 1)
    return (list(channels[first : first + count]) for first in range(0, len(channels), count))


def _bridge_gaps(block: Floats) -> Bools:
    """Replace the (channels, samples) that are not numbers, and say which they were.

    A channel that lacks many of them is left flat, so that it is found bad and costs no trial.
    """
    unknown = ~np.isfinite(block)
    dropout = unknown.all(axis=0)
    for n in np.flatnonzero(unknown.any(axis=1)):
        row, gaps = block[n], unknown[n]
        if gaps.mean() > 0.5 or (gaps & ~dropout).mean() > BAD_SHARE:
            row[:] = 0
        else:
            row[gaps] = np.interp(np.flatnonzero(gaps), np.flatnonzero(~gaps), row[~gaps])
    return unknown
