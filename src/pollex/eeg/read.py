"""An EEG file as it was recorded: in volts, with its pauses marked, and with nobody's name.

MNE joins a paused recording without a word. Here each join gets an annotation that keeps filters
and epochs from spanning it.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.io import BaseRaw

from pollex.arrays import Floats
from pollex.eeg.formats import COPY_AGAIN, Opened, open_eeg
from pollex.eeg.names import kind_by_name
from pollex.errors import PollexError

PAUSE = "BAD_pause"
JOINS = ("new segment", "boundary", "bad boundary")  # in BrainVision, EEGLAB and MNE
FILLED_GAP = "bad_acq_skip"  # holds zeros, and so has two joins
NO_UNIT = "The file gives no unit"
WINDOW_S = 4.0
# EEG has 3 to 30 µV RMS in this band, which drift and hum do not reach. Units lie a thousandfold
# apart, so a range as wide as that tells which of them a recording is in.
SIZE_BAND_HZ = (4.0, 30.0)
PLAUSIBLE_UV = (0.3, 300.0)
CHUNK_SAMPLES = 10_000
USUAL_UV = 10.0
UNITS = {"V": 1.0, "mV": 1e-3, "µV": 1e-6, "nV": 1e-9}


@contextmanager
def quiet() -> Iterator[None]:
    """MNE narrates every call. Also a decorator."""
    with mne.use_log_level("error"):
        yield


def read_eeg(path: Path, *, scale: float = 1.0, whole_stim: bool = True) -> BaseRaw:
    """Open a recording. Its samples are read when they are asked for.

    Parameters
    ----------
    path
        A file in one of the formats that the manual lists.
    scale
        Multiplies every channel but the trigger ports, where the header's unit is wrong.
    whole_stim
        MNE rounds an EDF or BDF channel named Status or Trigger to whole numbers, which erases a
        pulse of under one volt. If False, it is read like any other channel.

    Returns
    -------
    BaseRaw
        With a `BAD_pause` of no duration at each pause, and no date or person in its `info`.
        Annotations keep their text. If the unit was inferred, `info["description"]` says so.
    """
    if not path.exists():
        raise PollexError(f"{path.name} is missing. {COPY_AGAIN}")
    if path.is_file() and not path.stat().st_size:
        raise PollexError(f"{path.name} is empty. {COPY_AGAIN}")
    try:
        with quiet():
            opened = open_eeg(path, whole_stim)
            if not isinstance(opened.raw, BaseRaw):
                raise ValueError("it holds epochs, not a continuous recording")
            opened.raw.get_data(start=opened.raw.n_times - 1)  # one cut short fails at its end
            return _corrected(opened, scale)
    except (PollexError, MemoryError):
        raise
    except Exception as error:  # MNE's readers raise errors of every kind on a damaged file
        cause = str(error).replace(f"{path.absolute().parent}{os.sep}", "")
        cause = cause.strip().partition("\n")[0][:160] or type(error).__name__
        raise PollexError(
            f"{path.name} cannot be read as EEG ({cause}). "
            "Check that it is a whole EEG recording and that its suffix names its format."
        ) from error


@quiet()
def scaled(raw: BaseRaw, scale: float = 1.0) -> BaseRaw:
    """A recording that was opened in some other way, as `read_eeg` would have given it."""
    return _corrected(Opened(raw), scale)


def pauses_s(raw: BaseRaw) -> Floats:
    """Where the recording was paused, in seconds from the first sample."""
    marks = raw.annotations
    return np.asarray(marks.onset[marks.description == PAUSE] - raw.first_time, float)


def last_sample_s(raw: BaseRaw) -> float:
    """The time of the last sample. `raw.times` would load numba, which takes a second."""
    return float(max(raw.n_times - 1, 0) / raw.info["sfreq"])


def mark_pauses(raw: BaseRaw, known_s: Sequence[float] | Floats = ()) -> mne.Annotations:
    """The annotations, from the first sample, with a `BAD_pause` at each join and known time."""
    marks = raw.annotations
    onset_s = marks.onset - raw.first_time
    joins_s = list(known_s)
    for start_s, duration_s, text in zip(onset_s, marks.duration, marks.description, strict=True):
        if text.lower().startswith(FILLED_GAP):
            joins_s += [start_s, start_s + duration_s]
        elif text.lower().startswith(JOINS) or text == PAUSE:
            joins_s.append(start_s)
    samples = np.unique(np.round(np.multiply(joins_s, raw.info["sfreq"])))
    inside_s = samples[(samples > 0) & (samples < raw.n_times - 1)] / raw.info["sfreq"]
    other = marks.description != PAUSE
    kept = mne.Annotations(onset_s[other], marks.duration[other], marks.description[other])
    return kept + mne.Annotations(inside_s, np.zeros(len(inside_s)), [PAUSE] * len(inside_s))


def windows(raw: BaseRaw, picks: Sequence[int], most: int) -> Floats:
    """(windows, channels, samples) spread evenly over the recording, if possible clear of BAD."""
    length = min(round(WINDOW_S * raw.info["sfreq"]), raw.n_times)
    starts = np.arange(0, raw.n_times - length + 1, length)
    marks, clear = raw.annotations, np.ones(len(starts), dtype=bool)
    for onset_s, duration_s, text in zip(
        marks.onset - raw.first_time, marks.duration, marks.description, strict=True
    ):
        if text.lower().startswith("bad"):
            first, last = np.array([onset_s, onset_s + duration_s]) * raw.info["sfreq"]
            clear &= (starts + length <= first) | (starts >= last)
    starts = starts[clear] if clear.any() else starts
    starts = starts[np.linspace(0, len(starts) - 1, min(most, len(starts))).astype(int)]
    return np.stack([raw.get_data(list(picks), start, start + length) for start in starts])


def spectrum(raw: BaseRaw, picks: Sequence[int]) -> tuple[Floats, Floats]:
    """Frequencies, and the power density in V²/Hz of the typical channel that is not flat."""
    sample = np.nan_to_num(windows(raw, picks, most=10), posinf=0, neginf=0)
    rate_hz, taper = raw.info["sfreq"], np.hanning(sample.shape[2])
    sample -= np.linspace(sample[..., 0], sample[..., -1], sample.shape[2], axis=2)
    waves = np.fft.rfft((sample - sample.mean(axis=2, keepdims=True)) * taper)
    density = 2 * np.mean(abs(waves) ** 2, axis=0) / (rate_hz * np.sum(taper**2))
    live = density[density.any(axis=1)] if density.any() else density
    return np.fft.rfftfreq(len(taper), 1 / rate_hz), np.median(live, axis=0)


def size_uv(hz: Floats, density: Floats) -> float:
    """The RMS at 4 to 30 Hz, from a `spectrum`."""
    inside = (hz >= SIZE_BAND_HZ[0]) & (hz <= SIZE_BAND_HZ[1])
    return float(1e6 * np.sqrt(np.trapezoid(density[inside], hz[inside])))


def fitting_unit(measured_uv: float) -> str | None:
    """The unit in which EEG that was taken for volts has a plausible size."""
    low, high = PLAUSIBLE_UV
    return next((unit for unit, volts in UNITS.items() if low <= measured_uv * volts < high), None)


def note_passband(info: mne.Info, high_pass_hz: float, low_pass_hz: float) -> None:
    """Record filters that MNE did not apply to this object, for which it has no public call."""
    with info._unlock():
        info["highpass"], info["lowpass"] = high_pass_hz, min(low_pass_hz, info["sfreq"] / 2)


def _corrected(opened: Opened, scale: float) -> BaseRaw:
    source = opened.raw
    info = _anonymous(source.info)
    if (source.info["description"] or "").startswith(NO_UNIT):
        info["description"] = source.info["description"]
    if opened.high_pass_hz is not None:
        note_passband(info, opened.high_pass_hz, info["lowpass"])

    factors = np.array([opened.factors.get(name, 1.0) for name in source.ch_names])
    is_port = np.array(source.get_channel_types()) == "stim"
    from_body = np.array([kind_by_name(name) != "misc" for name in source.ch_names]) & ~is_port
    unstated = np.isnan(factors)
    factors[unstated] = 1.0
    picks = np.flatnonzero(unstated & from_body).tolist()
    if picks and (unit := fitting_unit(size_uv(*spectrum(source, picks)))):
        factors[unstated] = UNITS[unit]
        info["description"] = (
            f"{NO_UNIT} for {len(picks)} of its channels. "
            f"By their size they are in {unit}, and were read so."
        )
    raw = _Scaled(source, info, np.where(is_port, 1.0, scale * factors))
    return raw.set_annotations(mark_pauses(source, opened.pauses_s))


def _anonymous(recorded: mne.Info) -> mne.Info:
    """`anonymize_info` alone keeps the age, and the amplifier's free text."""
    info = mne.io.anonymize_info(recorded.copy().set_meas_date(None))
    info.update(subject_info=None, device_info=None, description=None, experimenter=None)
    return info


class _Scaled(BaseRaw):
    """Another recording times a factor for each channel. MNE can scale only what it has loaded."""

    def __init__(self, source: BaseRaw, info: mne.Info, factors: Floats) -> None:
        def read(channels: Any, start: int, stop: int) -> Floats:
            picks = np.arange(len(factors))[channels]
            samples = source.get_data(picks, start - source.first_samp, stop - source.first_samp)
            samples *= factors[picks, None]
            return samples

        for channel in info["chs"]:
            channel.update(cal=1.0, range=1.0)
        super().__init__(
            info,
            first_samps=[source.first_samp],
            last_samps=[source.last_samp],
            raw_extras=[{"read": read}],
        )

    def _read_segment_file(
        self, data: Floats, idx: Any, fi: int, start: int, stop: int, cals: Floats, mult: Any
    ) -> None:
        """What each of MNE's readers provides. `mult` holds any active projectors."""
        for first in range(start, stop, CHUNK_SAMPLES):
            samples = self._raw_extras[fi]["read"](idx, first, min(first + CHUNK_SAMPLES, stop))
            data[:, first - start :][:, :CHUNK_SAMPLES] = (
                samples if mult is None else mult @ samples
            )
