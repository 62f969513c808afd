"""Clean continuous EEG with MNE, with no knowledge of its trials, and say what was done.

Each recording is filtered, and its bad channels are interpolated. The reference and the removal
of the eyes are fitted once for a session, whose recordings share one placing of the cap.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from mne.io import BaseRaw

from pollex.arrays import Floats
from pollex.config.eeg import CleaningSettings
from pollex.eeg import preprocess, read, record
from pollex.eeg.channels import BODY_KINDS, Channels, identify_channels
from pollex.eeg.epochs import SAME_RATE, EegFile, open_recording, scalp_size_uv
from pollex.eeg.eyes import fit_eye_removal
from pollex.eeg.preprocess import Survey
from pollex.eeg.record import Cleaning, Step
from pollex.eeg.reference import (
    Ears,
    Signals,
    choose_reference,
    ear_lead,
    link_ears,
    stored_reference,
)
from pollex.eeg.scalp import MIN_SPLINE_CHANNELS
from pollex.errors import PollexError
from pollex.findings import Finding

MIN_RATE_HZ = 50.0
SAMPLE_WINDOWS = 150  # of a session: ten minutes
FEWEST_WINDOWS = 30  # of each recording
DISTORTING_HIGH_PASS_HZ = 0.3
SPECTRUM_TOP_HZ = 125.0
MOST_SIZE_RATIO = 4.0  # between runs; drowsiness or a drying cap stays under it
WRONG_SIZE = "BAD_size"
OF_EACH_RUN = {"rename_channels", "channel_types", "scale", "bad_channels", "find_bad_channels"}

Named = Mapping[str, tuple[BaseRaw, CleaningSettings]]


def clean_raw(raw: BaseRaw, settings: CleaningSettings | None = None) -> tuple[BaseRaw, Cleaning]:
    """A cleaned copy of one recording, and what was done to it."""
    cleaned, done = clean_recordings({"the recording": raw}, settings or CleaningSettings())
    return cleaned["the recording"], done


def clean_recordings(
    raws: Mapping[str, BaseRaw], settings: CleaningSettings
) -> tuple[dict[str, BaseRaw], Cleaning]:
    """Cleaned copies of one session's recordings, by their names, and what was done to them.

    They have the same channels and rate, and each starts at its first sample. Triggers and other
    channels that are not from the body are left behind.
    """
    cleaned: dict[str, BaseRaw] = {}
    named = {name: (read.scaled(raw, settings.scale), settings) for name, raw in raws.items()}
    return cleaned, clean_session(named, _odd_sizes(named), cleaned.__setitem__)[0]


def clean_files(files: list[EegFile], folder: Path) -> None:
    """Clean a subject's EEG, each session by itself, into a folder that `read_cleaned` reads."""
    folder.mkdir(exist_ok=True)
    names = [file.name for file in files]

    def save(name: str, raw: BaseRaw) -> None:
        record.write_raw(folder, names.index(name), raw)

    opened = {file.name: (open_recording(file), file.settings) for file in files}
    odd_sizes, sessions = _odd_sizes(opened), {}
    for session in dict.fromkeys(file.session for file in files):
        own = {file.name: opened[file.name] for file in files if file.session == session}
        sessions[session], ica = clean_session(own, odd_sizes, save)
        if ica:
            record.write_ica(folder, session, ica)
    record.write_cleaning(folder, record.pooled(sessions), [file.keys for file in files])


@read.quiet()
def clean_session(
    recordings: Named, odd_sizes: Mapping[str, float], keep: Callable[[str, BaseRaw], None]
) -> "tuple[Cleaning, mne.preprocessing.ICA | None]":
    """Clean one recording after another.

    Parameters
    ----------
    recordings
        Each with its settings, by a name for messages. None is changed.
    odd_sizes
        Those to mark as bad throughout, with their size over the typical one.
    keep
        Is given each name and its cleaned recording, before the next is read.
    """
    surveys = _survey(recordings)
    first = next(iter(surveys.values()))
    settings = first.settings
    leads = _reference_leads(first.channels, settings)
    repairs = _plan_repairs(surveys, leads)
    usual = [name for name in surveys if name not in odd_sizes] or list(surveys)

    samples = [
        repairs[name].apply(surveys[name].sample.copy().pick(repairs[name].names)) for name in usual
    ]
    sample = mne.EpochsArray(np.vstack([each.get_data() for each in samples]), samples[0].info)
    reference = choose_reference(sample, leads or settings.reference)
    reference.apply(sample)
    helpers = sorted(set(sample.ch_names) & set(first.channels.named("misc")))
    eyes = fit_eye_removal(sample.drop_channels(helpers), settings)

    rate_hz = min(found.raw.info["sfreq"] for found in surveys.values())
    rate_hz /= np.ceil(rate_hz / settings.max_rate_hz - 1e-3)
    findings, spectra = list(_findings(surveys, repairs, odd_sizes)), None
    for name, found in surveys.items():
        raw = repairs[name].apply(preprocess.filtered(found, repairs[name].names, rate_hz))
        reference.apply(raw)
        eyes.apply(raw.drop_channels(helpers) if helpers else raw)
        spectra = _spectra(found.spectrum, raw) if spectra is None else spectra
        if gaps := (raw.annotations.description == preprocess.MISSING).sum():
            places = "one place" if gaps == 1 else f"{gaps} places"
            text = f"{name}: samples are missing or frozen in {places}; no clean epoch lies there."
            findings.append(Finding("eeg_samples_missing", text))
        if name in odd_sizes:
            raw.annotations.append(0, raw.duration, WRONG_SIZE)
        keep(name, raw)
        del raw  # before the next is read

    linking = {repair.ears.step: None for repair in repairs.values() if repair.ears}
    steps = (
        first.channels.step,
        *_filter_steps(surveys, rate_hz),
        _bad_channel_step(repairs, settings),
        *linking,
        reference.step,
        eyes.step,
    )
    rows = [(name, *fault) for name, repair in repairs.items() for fault in repair.bad.items()]
    done = Cleaning(
        steps,
        reference.name,
        first.channels.table.drop(columns="given_as"),
        pd.DataFrame(rows, columns=["recording", "channel", "why"]),
        spectra,
        tuple(findings),
        max(_amplifier_high_pass_hz(surveys), settings.high_pass_hz or 0.0),
        record.citations(steps),
        eyes.components,
    )
    return done, eyes.ica


@dataclass(frozen=True)
class _Repair:
    """How one recording's channels become sound ones with one reference."""

    names: list[str]  # the channels to read: the same for a whole session
    bad: dict[str, str]  # reasons; those among `names` are interpolated
    ears: Ears | None

    def apply(self, signals: Signals) -> Signals:
        if self.ears:
            self.ears.apply(signals)
        signals.info["bads"] = [name for name in self.bad if name in self.names]
        return signals.interpolate_bads() if signals.info["bads"] else signals


def _survey(recordings: Named) -> dict[str, Survey]:
    """Of the channels from the body that all recordings have, and of any reference leads."""
    channels, (_, common) = {}, next(iter(recordings.values()))
    for name, (raw, settings) in recordings.items():
        length_s, rate_hz = read.last_sample_s(raw), raw.info["sfreq"]
        if rate_hz < MIN_RATE_HZ or length_s < read.WINDOW_S:
            raise PollexError(
                f"{name}: the EEG holds {length_s:.1f} s at {rate_hz:g} Hz, but cleaning "
                f"needs {read.WINDOW_S:g} s at {MIN_RATE_HZ:g} Hz. Check that it is the EEG."
            )
        for key, value in settings:
            if key not in OF_EACH_RUN and value != getattr(common, key):
                raise PollexError(
                    f"cleaning.{key} differs for {name}, but a session's runs are cleaned "
                    "together. Set it for the session or the subject."
                )
        channels[name] = identify_channels(raw.info, settings)

    first = next(iter(channels.values()))
    names = []
    for kind in ("eeg", *BODY_KINDS):
        shared = set.intersection(*(set(own.named(kind)) for own in channels.values()))
        names += [name for name in first.named(kind) if name in shared]
    if not set(names) & set(first.named("eeg")):
        raise PollexError(
            f"The channels are {', '.join(first.table['name'])}, and no scalp channel is in every "
            "EEG file. Name them under cleaning.channel_types."
        )
    for own in channels.values():  # raises where one lacks a lead
        names += _reference_leads(own, common)
    names += [
        name for name in ear_lead(first) if all(name in ear_lead(c) for c in channels.values())
    ]
    names = list(dict.fromkeys(names))
    windows = max(SAMPLE_WINDOWS // len(recordings), FEWEST_WINDOWS)
    return {
        name: preprocess.survey(raw, channels[name], names, settings, windows)
        for name, (raw, settings) in recordings.items()
    }


def _reference_leads(channels: Channels, settings: CleaningSettings) -> list[str]:
    wanted = settings.reference
    return [] if isinstance(wanted, str) else sorted(set(channels.find(wanted, "reference")))


def _plan_repairs(surveys: Mapping[str, Survey], leads: list[str]) -> dict[str, _Repair]:
    """Interpolate bad scalp channels if the montage allows. Drop the others from every run."""
    bad = {name: dict(found.bad) for name, found in surveys.items()}
    for name, found in surveys.items():
        # The electrode that the amplifier referred to is flat, and rightly so.
        if found.settings.reference != "recorded":
            for lead in (*leads, stored_reference(found.sample, found.bad)):
                if bad[name].get(lead or "") == "flat":
                    del bad[name][lead or ""]
        for lead in bad[name].keys() & leads:
            why = bad[name][lead]
            raise PollexError(f"cleaning.reference: {lead} is bad in {name} ({why}). Change it.")

    first = next(iter(surveys.values()))
    names = first.sample.ch_names
    scalp = set(names) & set(first.channels.named("eeg"))
    fewest_good = min(len(scalp - set(faults)) for faults in bad.values())
    placed = all(found.channels.positions_m for found in surveys.values())
    mendable = scalp if placed and fewest_good >= MIN_SPLINE_CHANNELS else set()
    dropped = {name for faults in bad.values() for name in faults} - mendable
    if scalp <= dropped:
        worst = max(bad, key=lambda name: len(bad[name]))
        causes = ", ".join(sorted(set(bad[worst].values())))
        raise PollexError(
            f"{worst}: {len(bad[worst])} channels are bad ({causes}), "
            "which leaves no scalp channel that is good in every EEG file. Take out the faulty "
            "file; its run's video is then still analysed."
        )
    kept = [name for name in names if name not in dropped]
    return {
        name: _Repair(
            kept, bad[name], link_ears(found.channels, found.channels.info(kept, 1.0), bad[name])
        )
        for name, found in surveys.items()
    }


def _odd_sizes(recordings: Named) -> dict[str, float]:
    """The recordings whose gain cannot be the others', with their size over the typical one."""
    if len(recordings) == 1:
        return {}
    sizes = {name: scalp_size_uv(*recording) for name, recording in recordings.items()}
    logs = np.log(np.clip([*sizes.values(), read.USUAL_UV], 1e-9, None))  # the last settles a tie
    typical = logs[abs(logs[:-1] - np.median(logs)).argmin()]
    return {
        name: float(np.exp(log - typical))
        for name, log in zip(sizes, logs, strict=False)
        if abs(log - typical) > np.log(MOST_SIZE_RATIO)
    }


def _amplifier_high_pass_hz(surveys: Mapping[str, Survey]) -> float:
    return float(max(found.raw.info["highpass"] for found in surveys.values()))


def _filter_steps(surveys: Mapping[str, Survey], rate_hz: float) -> Iterator[Step]:
    first = next(iter(surveys.values()))
    how = "(Butterworth, order {}, forward and backward)".format
    text = f"It was processed with MNE-Python {mne.__version__} (Gramfort et al., 2013)"
    if any(abs(found.raw.info["sfreq"] / rate_hz - 1) > SAME_RATE for found in surveys.values()):
        yield Step("Rate", True, f"{text}, and resampled to {rate_hz:g} Hz after filtering.")
    else:
        yield Step("Rate", True, f"{text} at the recorded rate of {rate_hz:g} Hz.")
    if earlier_hz := _amplifier_high_pass_hz(surveys):
        yield Step("Amplifier", True, f"The amplifier had high-passed it at {earlier_hz:.3g} Hz.")
    if hz := first.settings.high_pass_hz:
        text = f"The EEG was high-passed at {hz:g} Hz {how(preprocess.HIGH_PASS_ORDER)}."
        yield Step("High-pass", True, text)
    else:
        yield Step("High-pass", False, "Switched off by cleaning.high_pass_hz.")
    if hz := first.low_pass_hz(rate_hz):
        text = f"The EEG was low-passed at {hz:g} Hz {how(preprocess.LOW_PASS_ORDER)}."
        yield Step("Low-pass", True, text)
    elif first.settings.low_pass_hz:
        yield Step("Low-pass", False, f"At {rate_hz:g} Hz the EEG holds nothing that high.")
    if mains := sorted({hz for found in surveys.values() for hz in found.notches_hz(rate_hz)[:1]}):
        listed = " or ".join(f"{hz:g}" for hz in mains)
        yield Step("Line noise", True, f"Line noise was notched at {listed} Hz and its harmonics.")
    elif first.settings.line_hz:
        yield Step("Line noise", False, "The spectrum shows no line at the mains frequency.")
    else:
        yield Step("Line noise", False, "Switched off by cleaning.line_hz.")


def _bad_channel_step(repairs: Mapping[str, _Repair], settings: CleaningSettings) -> Step:
    kept = next(iter(repairs.values())).names
    names = list(dict.fromkeys(name for repair in repairs.values() for name in repair.bad))
    if not names and not settings.find_bad_channels:
        return Step("Bad channels", False, "Switched off by cleaning.find_bad_channels.")
    sentences = [
        "Each recording was searched for flat, noisy and uncorrelated channels, by criteria "
        f"adapted from Bigdely-Shamlo et al. (2015){'' if names else '; there were none'}."
    ] * settings.find_bad_channels
    if mended := ", ".join(name for name in names if name in kept):
        sentences.append(
            f"Bad channels ({mended}) were interpolated by spherical splines (Perrin et al., 1989)."
        )
    if dropped := ", ".join(name for name in names if name not in kept):
        sentences.append(f"Bad channels that could not be interpolated ({dropped}) were dropped.")
    return Step("Bad channels", True, " ".join(sentences))


def _findings(
    surveys: Mapping[str, Survey], repairs: Mapping[str, _Repair], odd_sizes: Mapping[str, float]
) -> Iterator[Finding]:
    rates_hz = sorted({f"{found.raw.info['sfreq']:g}" for found in surveys.values()}, key=float)
    if len(rates_hz) > 1:
        yield Finding(
            "eeg_rates_differ",
            f"The runs were sampled at {' and '.join(rates_hz)} Hz. The epochs as recorded were "
            "brought to the highest rate, and the clean ones to the lowest.",
        )
    if (hz := _amplifier_high_pass_hz(surveys)) >= DISTORTING_HIGH_PASS_HZ:
        yield Finding(
            "eeg_amplifier_high_pass",
            f"The amplifier high-passed the EEG at {hz:.3g} Hz, which removes much or all of the "
            "readiness potential.",
        )
    for name, found in surveys.items():
        own = {channel for kind in ("eeg", *BODY_KINDS) for channel in found.channels.named(kind)}
        if extra := ", ".join(sorted(own - set(found.sample.ch_names))):
            text = f"{name}: channels that other runs lack were left out of the epochs ({extra})."
            yield Finding("eeg_channels_differ", text)
        for channel, why in repairs[name].bad.items():
            yield Finding("bad_channel", f"{name}: channel {channel} is bad ({why}).")
        if (note := found.raw.info["description"] or "").startswith(read.NO_UNIT):
            yield Finding("eeg_unit_inferred", f"{name}: {note}")
        if ears := repairs[name].ears:
            yield Finding("eeg_references_differ", f"{name}: {ears.step.text}")
        if ratio := odd_sizes.get(name):
            yield Finding(
                "eeg_implausible_size",
                f"{name} is {ratio:.2g} times the size of the other runs' EEG, so it gives no "
                "clean epoch. If its gain differed, set cleaning.scale for that run.",
            )


def _spectra(recorded: tuple[Floats, Floats], cleaned: BaseRaw) -> pd.DataFrame:
    """Power density before and after cleaning, in dB of µV²/Hz."""
    hz, after = read.spectrum(cleaned, mne.pick_types(cleaned.info, eeg=True).tolist())
    decibels = 10 * np.log10(1e12 * np.array([np.interp(hz, *recorded), after]) + 1e-12)
    table = pd.DataFrame(
        {"frequency_hz": hz, "recorded_db": decibels[0], "cleaned_db": decibels[1]}
    )
    return table[(hz > 0) & (hz <= SPECTRUM_TOP_HZ)].reset_index(drop=True)
