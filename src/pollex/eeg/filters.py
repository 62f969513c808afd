"""Filters for the continuous EEG, and the sample of it on which cleaning is decided."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
from mne.io import BaseRaw
from scipy import signal

from pollex.arrays import Floats, Ints

MAINS_HZ = (50.0, 60.0)
MAINS_PROMINENCE = 2.0  # power over that of the frequencies beside it
NOTCH_WIDTH_HZ = 1.5
HIGH_PASS_ORDER = 2
LOW_PASS_ORDER = 4
WINDOW_S = 4.0
SURVEY_BAND_HZ = (1.0, 40.0)
SURVEY_RATE_HZ = 100.0
SURVEY_WINDOWS = 150


def windows(raw: BaseRaw, picks: list[int], most: int) -> Floats:
    """(windows, channels, samples) spread evenly over the recording."""
    length = round(WINDOW_S * raw.info["sfreq"])
    starts = np.linspace(0, raw.n_times - length, min(most, raw.n_times // length)).astype(int)
    return np.stack([raw.get_data(picks, start, start + length) for start in starts])


def survey(raw: BaseRaw, most: int = SURVEY_WINDOWS) -> tuple[Floats, float]:
    """Windows of all channels, free of drift and hum and decimated, and their rate."""
    rate_hz = raw.info["sfreq"]
    band_hz = np.minimum(SURVEY_BAND_HZ, 0.4 * rate_hz)
    band = signal.butter(2, band_hz, "bandpass", fs=rate_hz, output="sos")
    step = max(int(rate_hz // SURVEY_RATE_HZ), 1)
    sample = windows(raw, list(range(raw.info["nchan"])), most)
    padding = round(rate_hz)
    parts = [signal.sosfiltfilt(band, part, padtype="even", padlen=padding) for part in sample]
    return np.stack([part[:, ::step] for part in parts]), rate_hz / step


def spectrum(raw: BaseRaw, picks: list[int]) -> tuple[Floats, Floats]:
    """Frequencies, and the median over the channels of their power density in V²/Hz."""
    sample = np.nan_to_num(windows(raw, picks, most=20), posinf=0, neginf=0)
    hz, density = signal.periodogram(sample, raw.info["sfreq"], "hann", detrend="linear")
    return hz, np.median(density.mean(axis=0), axis=0)


def find_mains_hz(hz: Floats, density: Floats) -> float | None:
    """50 or 60 Hz, whichever stands out more from the spectrum, if either does."""
    prominence = {}
    for mains_hz in MAINS_HZ:
        apart_hz = abs(hz - mains_hz)
        if hz[-1] > mains_hz + 1 and (floor := np.median(density[apart_hz < 5])):
            prominence[mains_hz] = density[apart_hz < 0.4].mean() / floor
    best = max(prominence, key=prominence.__getitem__, default=None)
    return best if best and prominence[best] > MAINS_PROMINENCE else None


def design(
    rate_hz: float, high_pass_hz: float | None, low_pass_hz: float | None, notches_hz: Floats
) -> Floats:
    """One cascade of second-order sections, so that the data are passed over only once."""
    sections = [np.empty((0, 6))]
    if high_pass_hz:
        sections += [signal.butter(HIGH_PASS_ORDER, high_pass_hz, "high", fs=rate_hz, output="sos")]
    if low_pass_hz:
        sections += [signal.butter(LOW_PASS_ORDER, low_pass_hz, fs=rate_hz, output="sos")]
    sections += [np.hstack(signal.iirnotch(hz, hz / NOTCH_WIDTH_HZ, rate_hz)) for hz in notches_hz]
    return np.vstack(sections)


def filter_in_place(data: Floats, sections: Floats, pauses: Ints, padding: int) -> None:
    """Forward and backward along each row. A pause is a step, so no filter crosses one."""
    if not len(sections):
        return
    for start, stop in pairwise(np.unique([0, *pauses, data.shape[1]])):
        reach = min(padding, stop - start - 1)
        for row in data[:, start:stop]:
            row[:] = signal.sosfiltfilt(sections, row, padtype="even", padlen=reach)


def rate_ratio(from_hz: float, to_hz: float) -> Fraction:
    return Fraction(to_hz / from_hz).limit_denominator(10_000)


def resampled(data: Floats, ratio: Fraction) -> Floats:
    if ratio == 1:
        return data
    return signal.resample_poly(data, ratio.numerator, ratio.denominator, axis=-1, padtype="line")
