"""One recording, read a few channels at a time, filtered and brought to the common rate."""

from dataclasses import dataclass

import mne
import numpy as np
from mne.io import BaseRaw

from pollex.arrays import Bools, Floats, true_spans
from pollex.config.eeg import CleaningSettings
from pollex.eeg import filters
from pollex.eeg.bad_channels import BAD_SHARE, carries_pulses
from pollex.eeg.read import pauses_s

BLOCK_SAMPLES = 40_000_000  # read at once; a fast 128-channel recording would not fit
MISSING = "BAD_missing"
MIN_FROZEN_S = 0.1  # no channel changes for this long only if the amplifier has dropped out


@dataclass(frozen=True)
class Conditioned:
    raw: BaseRaw  # its first sample is the recording's
    mains_hz: float | None
    pulsed: tuple[str, ...]  # channels that jump between two levels
    recorded_spectrum: tuple[Floats, Floats]


def condition(
    raw: BaseRaw, picks: list[int], info: mne.Info, settings: CleaningSettings
) -> Conditioned:
    """`info` names and types the picked channels, and gives the rate to bring them to."""
    rate_hz = raw.info["sfreq"]
    spectrum = filters.spectrum(raw, [picks[n] for n in mne.pick_types(info, eeg=True)])
    mains_hz = filters.find_mains_hz(*spectrum) if settings.line_hz == "auto" else settings.line_hz
    highest_hz = info["sfreq"] / 2 - filters.NOTCH_WIDTH_HZ
    notches_hz = np.arange(mains_hz, highest_hz, mains_hz) if mains_hz else np.empty(0)
    low_pass_hz = usable_low_pass_hz(settings, info["sfreq"])
    sections = filters.design(rate_hz, settings.high_pass_hz, low_pass_hz, notches_hz)
    pauses = np.round(pauses_s(raw) * rate_hz).astype(np.int64)
    padding = round(2 * rate_hz / (settings.high_pass_hz or 1))
    ratio = filters.rate_ratio(rate_hz, info["sfreq"])

    data = np.empty((len(picks), int(np.ceil(raw.n_times * ratio))))
    missing, pulsed = np.zeros(raw.n_times, dtype=bool), []
    frozen = np.ones(raw.n_times - 1, dtype=bool)
    rows = max(BLOCK_SAMPLES // raw.n_times, 1)
    for first in range(0, len(picks), rows):
        block = raw.get_data(picks[first : first + rows])
        missing |= _bridge_gaps(block)
        frozen &= (block[:, 1:] == block[:, :-1]).all(axis=0)
        pulsed += [carries_pulses(row) for row in block]
        filters.filter_in_place(block, sections, pauses, padding)
        data[first : first + rows] = filters.resampled(block, ratio)

    for start, stop in true_spans(frozen):
        missing[start : stop + 1] |= stop - start >= MIN_FROZEN_S * rate_hz
    own = mne.create_info(info["ch_names"], rate_hz * ratio, info.get_channel_types())
    result = mne.io.RawArray(data, own, verbose="error")
    result.set_annotations(_annotations(raw, missing), verbose="error")
    if np.mean(pulsed) > 0.5:  # in most channels they are a test signal, not a trigger
        pulsed = [False] * len(pulsed)
    names = tuple(name for name, jumps in zip(info["ch_names"], pulsed, strict=True) if jumps)
    return Conditioned(result, mains_hz if len(notches_hz) else None, names, spectrum)


def usable_low_pass_hz(settings: CleaningSettings, rate_hz: float) -> float | None:
    wanted_hz = settings.low_pass_hz
    return wanted_hz if wanted_hz and wanted_hz < rate_hz / 2 else None


def _bridge_gaps(block: Floats) -> Bools:
    """Replace samples that are not numbers, and say where.

    A channel that lacks many of them is left flat, so that it is found bad and costs no trial.
    """
    unknown = ~np.isfinite(block)
    dropout = unknown.all(axis=0)
    missing = np.zeros(block.shape[1], dtype=bool)
    for row, gaps in zip(block, unknown, strict=True):
        if gaps.mean() > 0.5 or (gaps & ~dropout).mean() > BAD_SHARE:
            row[:] = 0
        elif gaps.any():
            row[gaps] = np.interp(np.flatnonzero(gaps), np.flatnonzero(~gaps), row[~gaps])
            missing |= gaps
    return missing


def _annotations(raw: BaseRaw, missing: Bools) -> mne.Annotations:
    marks = raw.annotations
    kept = mne.Annotations(marks.onset - raw.first_time, marks.duration, marks.description)
    start_s, stop_s = true_spans(missing).T / raw.info["sfreq"]
    return kept + mne.Annotations(start_s, stop_s - start_s, [MISSING] * len(start_s))
