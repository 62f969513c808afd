"""The cleaning's decisions and findings, put into words."""

from collections.abc import Iterator, Mapping

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from pollex.arrays import Floats
from pollex.config.eeg import CleaningSettings
from pollex.eeg import filters
from pollex.eeg.channels import Channels
from pollex.eeg.conditioning import MISSING, Conditioned, usable_low_pass_hz
from pollex.eeg.epochs import SAME_RATE
from pollex.eeg.mixing import BadChannels, Mixing
from pollex.eeg.results import Step
from pollex.eeg.scalp import MIN_SPLINE_CHANNELS
from pollex.findings import Finding

DISTORTING_HIGH_PASS_HZ = 0.3
PLAUSIBLE_UV = (0.3, 300.0)  # median amplitude at 1-40 Hz
SPECTRUM_TOP_HZ = 125.0


def filter_steps(
    raws: Mapping[str, BaseRaw], conditioned: Mapping[str, Conditioned], settings: CleaningSettings
) -> Iterator[Step]:
    rate_hz = next(iter(conditioned.values())).raw.info["sfreq"]
    if any(abs(raw.info["sfreq"] / rate_hz - 1) > SAME_RATE for raw in raws.values()):
        yield Step("Rate", True, f"The EEG was resampled to {rate_hz:g} Hz.")
    if hz := settings.high_pass_hz:
        text = f"The EEG was high-passed at {hz:g} Hz (Butterworth, order 2, forward and backward)."
        if hz >= DISTORTING_HIGH_PASS_HZ:
            text += " That distorts the readiness potential."
        yield Step("High-pass", True, text)
    else:
        yield Step("High-pass", False, "Switched off by cleaning.high_pass_hz.")
    if hz := usable_low_pass_hz(settings, rate_hz):
        yield Step("Low-pass", True, f"The EEG was low-passed at {hz:g} Hz (likewise, order 4).")
    elif settings.low_pass_hz:
        yield Step("Low-pass", False, f"At {rate_hz:g} Hz the EEG holds nothing that high.")
    mains = sorted({part.mains_hz for part in conditioned.values() if part.mains_hz})
    if mains:
        found = " or ".join(f"{hz:g}" for hz in mains)
        yield Step("Line noise", True, f"Line noise was notched at {found} Hz and its harmonics.")
    elif settings.line_hz:
        yield Step("Line noise", False, "The spectrum shows no line at the mains frequency.")
    else:
        yield Step("Line noise", False, "Switched off by cleaning.line_hz.")


def bad_channel_step(bad: BadChannels, mixing: Mixing, settings: CleaningSettings) -> Step:
    kept = mixing.info["ch_names"]
    names = list(dict.fromkeys(name for faults in bad.values() for name in faults))
    if not names and not settings.find_bad_channels:
        return Step("Bad channels", False, "Switched off by cleaning.find_bad_channels.")
    sentences = [] if names else ["No channel was flat, noisy or unlike the others."]
    if repaired := ", ".join(name for name in names if name in kept):
        sentences.append(f"Bad channels were interpolated by spherical splines: {repaired}.")
    if dropped := ", ".join(name for name in names if name not in kept):
        why = f", as interpolation needs {MIN_SPLINE_CHANNELS} good ones of a known montage"
        sentences.append(
            f"Bad channels were dropped{'' if mixing.interpolated else why}: {dropped}."
        )
    return Step("Bad channels", True, " ".join(sentences))


def findings(
    raws: Mapping[str, BaseRaw],
    conditioned: Mapping[str, Conditioned],
    channels: Channels,
    bad: BadChannels,
    windows: Mapping[str, Floats],
) -> Iterator[Finding]:
    rates_hz = sorted({f"{raw.info['sfreq']:g}" for raw in raws.values()}, key=float)
    if len(rates_hz) > 1:
        yield Finding(
            "eeg_rates_differ",
            f"The runs were sampled at {' and '.join(rates_hz)} Hz. The epochs as recorded were "
            "brought to the highest rate, and the clean ones to the lowest.",
        )
    for name, raw in raws.items():
        if extra := raw.info["nchan"] - len(channels.table):
            text = f"{name}: {extra} channels that other runs lack were left out of the epochs."
            yield Finding("eeg_channels_differ", text)
        for channel, why in bad[name].items():
            yield Finding("bad_channel", f"{name}: channel {channel} is bad ({why}).")
        if gaps := (conditioned[name].raw.annotations.description == MISSING).sum():
            places = "one place" if gaps == 1 else f"{gaps} places"
            text = f"{name}: samples are missing or frozen in {places}; no clean epoch lies there."
            yield Finding("eeg_samples_missing", text)
        size_uv = 1e6 * np.median(abs(windows[name][:, : len(channels.named("eeg"))]))
        if size_uv and not PLAUSIBLE_UV[0] < size_uv < PLAUSIBLE_UV[1]:
            text = f"{name}: the EEG measures {size_uv:.2g} µV. Check the unit in its header."
            yield Finding("eeg_implausible_size", text)


def spectra(recorded: tuple[Floats, Floats], cleaned: BaseRaw) -> pd.DataFrame:
    """Power density before and after cleaning, in dB of µV²/Hz."""
    hz, after = filters.spectrum(cleaned, list(mne.pick_types(cleaned.info, eeg=True)))
    decibels = 10 * np.log10(1e12 * np.array([np.interp(hz, *recorded), after]) + 1e-12)
    table = pd.DataFrame(
        {"frequency_hz": hz, "recorded_db": decibels[0], "cleaned_db": decibels[1]}
    )
    return table[(hz > 0) & (hz <= SPECTRUM_TOP_HZ)].reset_index(drop=True)
