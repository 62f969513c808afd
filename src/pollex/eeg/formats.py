"""Each amplifier's file, opened by MNE, with what its readers get wrong or leave out put right."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import mne
import numpy as np
from mne.io import BaseRaw

from pollex.arrays import Floats
from pollex.eeg.names import kind_by_name
from pollex.errors import PollexError

COPY_AGAIN = "Copy it again from the amplifier's computer."
# The widths in bytes of what an EDF or BDF header holds for each signal, in its order.
EDF_FIELDS = {"label": 16, "transducer": 80, "unit": 8, "low": 8, "high": 8}
EDF_FIELDS |= {"digital_low": 8, "digital_high": 8, "filters": 80, "samples": 8}
HEADER_BYTES = 256  # of the first part of an EDF, BDF or GDF header, and of each signal's part
UNITS_MNE_KNOWS = (b"uV", b"\xb5V", b"\x83\xcaV", b"mV")  # in EDF; it takes any other for volts
GDF_VOLTS = {4256: 1.0, 4274: 1e-3, 4275: 1e-6, 4276: 1e-9}  # by the unit's ISO 11073 code
XDF_BREAK_S = 0.2  # time stamps jitter by less; a longer wait means that samples were lost


@dataclass(frozen=True)
class Opened:
    """A recording as MNE reads it, and what must still be done to it."""

    raw: BaseRaw
    # By channel, the factor that brings it to volts; NaN if the file does not say. Otherwise 1.
    factors: dict[str, float] = field(default_factory=dict)
    pauses_s: Floats = field(default_factory=lambda: np.empty(0))  # that no annotation shows
    high_pass_hz: float | None = None  # of the amplifier, in place of MNE's value


def open_eeg(path: Path, whole_stim: bool) -> Opened:
    """By the reader that its suffix names. MNE's errors pass through."""
    match Path(path.name.lower().removesuffix(".gz")).suffix:
        case ".edf" | ".bdf":
            return _open_edf(path, whole_stim)
        case ".gdf":
            return _open_gdf(path)
        case ".xdf" | ".xdfz":
            return _open_xdf(path)
        case ".vhdr":
            return Opened(_open_brainvision(path))
        case ".cnt":
            with path.open("rb") as file:  # the suffix is both makers'
                is_ant = file.read(4) in (b"RIFF", b"RF64")
            return _open_ant(path) if is_ant else Opened(_open_neuroscan(path))
        case ".raw" | ".egi":
            return Opened(mne.io.read_raw_egi(path))
        case ".data":
            return Opened(mne.io.read_raw_nicolet(path, "eeg"))
        case ".nedf":  # MNE reads a part of one rightly only from every fifth sample
            return Opened(mne.io.read_raw_nedf(path, preload=True))
    return Opened(mne.io.read_raw(path))


def volts_in(unit: str | bytes) -> float:
    """The size of `uv`, `µV`, `microvolts` and the like in any encoding; NaN for anything else."""
    text = unit.decode("latin1") if isinstance(unit, bytes) else unit
    spellings = {1e-9: "n|nano", 1e-6: r"u|micro|[^\0-\x7f]+", 1e-3: "m|milli", 1.0: ""}
    for volts, prefix in spellings.items():
        if re.fullmatch(rf"({prefix}) ?v(olts?)?", text.strip("\0 []()").lower()):
            return volts
    return np.nan


def _open_edf(path: Path, whole_stim: bool) -> Opened:
    header, records, is_continuous = _read_edf(path)
    bounds = np.r_[0, header["samples"].astype(int).cumsum()] * _sample_bytes(path)
    is_signal = np.char.find(header["label"], b"Annotations") < 0
    one_rate = len(set(np.diff(bounds)[is_signal])) == 1
    # MNE resamples slower channels rightly only if it reads them whole, and codes only as stim.
    stim = "auto" if whole_stim or not one_rate else None
    # Not `read_raw`, which imports the readers of all formats.
    reader = mne.io.read_raw_bdf if _sample_bytes(path) == 3 else mne.io.read_raw_edf
    # Latin-1 takes any byte; many recorders ignore that the standard asks for UTF-8.
    raw = reader(path, preload=not one_rate, stim_channel=stim, encoding="latin1")

    pauses_s = np.empty(0)
    if not is_continuous:
        notes = records[:, bounds[is_signal.argmin()] :][:, :32]
        starts_s = np.array([float(note.tobytes().partition(b"\x14")[0]) for note in notes])
        pauses_s = _close_edf_gaps(raw, path, starts_s - starts_s[0])
    for n in np.flatnonzero(header["label"] == b"Status"):
        if _sample_bytes(path) == 3 and float(header["high"][n]) == int(header["digital_high"][n]):
            # A BioSemi raises bit 16 whenever it starts to save.
            started = records[:, bounds[n] + 2 : bounds[n + 1] : 3].ravel() & 1
            resumed = np.flatnonzero(started[1:] > started[:-1]) + 1
            pauses_s = np.r_[pauses_s, resumed * raw.duration / len(started)]
    texts = set(raw.annotations.description)
    raw.annotations.rename({t: t.encode("latin1").decode(errors="replace") for t in texts})

    factors = {
        name: volts_in(unit)
        for name, unit in zip(raw.ch_names, header["unit"][is_signal], strict=True)
        if unit not in UNITS_MNE_KNOWS
    }
    # MNE reports the highest of all channels, which is usually an EMG's.
    high_passes_hz = [
        _high_pass_hz(filters.decode("latin1"))
        for name, filters in zip(raw.ch_names, header["filters"][is_signal], strict=True)
        if not kind_by_name(name)
    ]
    return Opened(raw, factors, pauses_s, float(np.median(high_passes_hz or 0)))


def _sample_bytes(path: Path) -> int:
    return 3 if path.suffix.lower() == ".bdf" else 2


def _read_edf(path: Path) -> tuple[dict[str, np.ndarray], np.ndarray, bool]:
    """The signals' header fields, the (records, bytes) on disk, and whether they are continuous."""
    with path.open("rb") as file:
        fixed = file.read(HEADER_BYTES)
        if not fixed.startswith(b"\xffBIOSEMI" if _sample_bytes(path) == 3 else b"0"):
            raise ValueError(f"it does not begin as {path.suffix[1:].upper()} does")
        signals, promised = int(fixed[252:256]), int(fixed[236:244].strip(b"\0"))
        header = {
            key: np.char.strip(np.frombuffer(file.read(width * signals), f"S{width}", signals))
            for key, width in EDF_FIELDS.items()
        }
    first = HEADER_BYTES * (signals + 1)
    record_bytes = int(header["samples"].astype(int).sum()) * _sample_bytes(path)
    count = (path.stat().st_size - first) // record_bytes
    if count < max(promised, 1):
        raise PollexError(
            f"{path.name} is cut short: it holds {count} of {promised} records. {COPY_AGAIN}"
        )
    records = np.memmap(path, np.uint8, "r", first, (count, record_bytes))
    return header, records, fixed[195:197] != b"+D"


def _high_pass_hz(filters: str) -> float:
    """From `HP:1.6Hz`, or from a time constant as in `HP:0.1s` and `TC 0.1`; 0 if none is given."""
    found = re.search(r"(hpf?|high.?pass|lff?|tc)\s*[:=]?\s*(\d*[.,]?\d+)\s*(s?)", filters.lower())
    value = float(found[2].replace(",", ".")) if found else 0.0
    is_time = found and value and (found[1] == "tc" or found[3])
    return round(1 / (2 * np.pi * value), 3) if is_time else value


def _close_edf_gaps(raw: BaseRaw, path: Path, starts_s: Floats) -> Floats:
    """Move the annotations from the wall clock, which runs on in a pause, to the samples.

    Returns where the pauses lie among the samples.
    """
    record_s = raw.duration / len(starts_s)
    with TemporaryDirectory() as folder:  # `raw` has already lost those past its last sample
        link = Path(folder, "eeg" + path.suffix.lower())
        link.symlink_to(path.absolute())
        marks = mne.read_annotations(link, encoding="latin1")
    record = (np.searchsorted(starts_s, marks.onset, "right") - 1).clip(0)
    within_s = marks.onset - starts_s[record]
    kept = within_s < record_s  # the others fell into a pause
    onset_s = record * record_s + within_s
    raw.set_annotations(
        mne.Annotations(onset_s[kept], marks.duration[kept], marks.description[kept])
    )
    return (np.flatnonzero(np.diff(starts_s) > record_s + 0.5 / raw.info["sfreq"]) + 1) * record_s


def _open_gdf(path: Path) -> Opened:
    """MNE reads only the text `uV` in version 1, and only the codes of µV and mV in version 2."""
    raw = mne.io.read_raw_gdf(path)
    with path.open("rb") as file:
        fixed = file.read(HEADER_BYTES)
        count = int.from_bytes(fixed[252:254], "little")
        file.seek(HEADER_BYTES + 96 * count)
        units = file.read(8 * count)
    if float(fixed[4:8]) < 1.9:
        texts = [text.strip() for text in np.frombuffer(units, "S8")]
        factors = [1.0 if text.startswith(b"uV") else volts_in(text) for text in texts]
    else:
        codes = np.frombuffer(units, "<u2", offset=6 * count).tolist()
        factors = [
            1.0 if code in (4274, 4275) else GDF_VOLTS.get(code, volts_in(text))
            for code, text in zip(codes, np.frombuffer(units, "S6", count), strict=True)
        ]
    return Opened(raw, dict(zip(raw.ch_names, factors, strict=True)))


def _open_brainvision(path: Path) -> BaseRaw:
    samples = _sidecar(path, "DataFile", ".eeg")
    markers = _sidecar(path, "MarkerFile", ".vmrk")
    if samples is None:
        raise PollexError(f"{path.name} is not a BrainVision header: it names no DataFile.")
    with TemporaryDirectory() as folder:  # MNE insists on lower-case suffixes
        header, marker_copy = Path(folder, "eeg.vhdr"), Path(folder, "eeg.vmrk")
        header.write_bytes(path.read_bytes())
        if markers:
            marker_copy.write_bytes(markers.read_bytes())
        names = {"data_fname": samples.absolute(), "marker_fname": bool(markers) and marker_copy}
        raw = mne.io.read_raw_brainvision(header, overrides=names)
        marked_s = mne.read_annotations(marker_copy, raw.info["sfreq"]).onset if markers else []
    if max(marked_s, default=0) > raw.duration + 1:
        raise PollexError(
            f"{samples.name} is cut short: it holds {raw.duration:.0f} s, but its markers "
            f"run to {max(marked_s):.0f} s. {COPY_AGAIN}"
        )
    return raw


def _sidecar(header: Path, key: str, suffix: str) -> Path | None:
    """The file that the header names, or its namesake if the three were renamed together."""
    entry = re.search(rf"(?im)^{key}=(.*\S)", header.read_bytes().decode(errors="replace"))
    if entry is None:
        return None
    beside = {file.name.lower(): file for file in sorted(header.parent.iterdir())}
    for name in (entry[1], header.stem + suffix):
        if file := beside.get(name.lower()):
            if not file.stat().st_size:
                raise PollexError(f"{file.name} is empty. {COPY_AGAIN}")
            return file
    # The name in the header is the one given at recording, and often the participant's.
    raise PollexError(
        f"{header.name} needs {header.stem}{suffix}, which is not in its folder. Put it there."
    )


def _open_ant(path: Path) -> Opened:
    """MNE's reader asks the library for the birthday, which crashes it if the file has none."""
    from antio import parser, read_cnt

    cnt = read_cnt(path)
    names, units, *_ = parser.read_info(cnt)
    info = mne.create_info(names, cnt.get_sample_frequency(), "eeg")
    raw = mne.io.RawArray(parser.read_data(cnt), info)
    onsets, _, texts, _, unplugged = parser.read_triggers(cnt)
    raw.annotations.append(np.divide(onsets, info["sfreq"]), np.zeros(len(onsets)), texts)
    pauses_s = np.r_[unplugged["start"], unplugged["stop"]] / info["sfreq"]
    return Opened(raw, dict(zip(raw.ch_names, map(volts_in, units), strict=True)), pauses_s)


def _open_neuroscan(path: Path) -> BaseRaw:
    with path.open("rb") as file:
        setup = file.read(900)
        file.seek(900 + 75 * int.from_bytes(setup[370:372], "little"))
        words = np.fromfile(file, "<i2", 200_000)
    # The header does not give the samples' width. In 32 bits, every second word is nearly empty.
    low, high = (np.median(abs(words[first::2].astype(int))) for first in (0, 1))
    width: Literal["int16", "int32"] = "int32" if low > 8 * high else "int16"
    return mne.io.read_raw_cnt(path, data_format=width, preload=True)


def _open_xdf(path: Path) -> Opened:
    """The EEG stream, with other sampled streams as more channels and the rest as annotations."""
    import pyxdf

    streams, _ = pyxdf.load_xdf(
        path, jitter_break_threshold_seconds=XDF_BREAK_S, jitter_break_threshold_samples=0
    )
    sampled: list[Any] = []
    marked: list[Any] = []
    for stream in streams:
        is_sampled = float(_xml(stream, "info", "nominal_srate")) > 0
        if len(stream["time_stamps"]):
            is_numeric = isinstance(stream["time_series"], np.ndarray)
            (sampled if is_sampled and is_numeric else marked).append(stream)
    if not sampled:
        raise ValueError("it holds no sampled stream")
    sampled.sort(key=lambda stream: (_xdf_type(stream) != "eeg", -stream["time_series"].size))
    stamps_s = sampled[0]["time_stamps"]
    rate_hz = float(_xml(sampled[0], "info", "nominal_srate"))

    rows, names, kinds, factors = [], [], [], []
    for stream in sampled:
        kind = "eeg" if stream is sampled[0] else kind_by_name(_xdf_type(stream)) or "misc"
        described = (_xml(stream, "info", "desc", "channels") or {}).get("channel", [])
        for n, samples in enumerate(stream["time_series"].T):
            channel = described[n] if n < len(described) else {}
            rows.append(np.interp(stamps_s, stream["time_stamps"], samples))
            names.append(_xml(channel, "label") or f"{_xdf_type(stream)} {n + 1}")
            kinds.append(kind)
            factors.append(volts_in(_xml(channel, "unit") or ""))
    raw = mne.io.RawArray(rows, mne.create_info(names, rate_hz, kinds))

    times_s = np.arange(len(stamps_s)) / rate_hz
    for stream in marked:
        onset_s = np.interp(stream["time_stamps"], stamps_s, times_s, np.nan, np.nan)
        texts = np.array([str(values[0]).removesuffix(".0") for values in stream["time_series"]])
        raw.annotations.append(onset_s[onset_s >= 0], 0, texts[onset_s >= 0])
    pauses_s = times_s[1:][np.diff(stamps_s) > XDF_BREAK_S]
    return Opened(raw, dict(zip(raw.ch_names, factors, strict=True)), pauses_s)


def _xdf_type(stream: dict[str, Any]) -> str:
    return (_xml(stream, "info", "type") or "").lower()


def _xml(node: Any, *keys: str) -> Any:
    """The first element down a path in pyxdf's nested lists; None if there is none."""
    for key in keys:
        node = (node or {}).get(key)
        node = node[0] if isinstance(node, list) else node
    return node
