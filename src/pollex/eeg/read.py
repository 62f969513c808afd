"""Open an EEG file as it was recorded, with its pauses marked.

MNE joins a paused recording without a word. Here each join gets an annotation that keeps epochs
from spanning it, and the annotations after it stay on the samples that they belong to.
"""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np

from pollex.arrays import Floats
from pollex.errors import PollexError

PAUSE = "BAD_pause"
# How BrainVision, EEGLAB and MNE name a join.
JOIN_PREFIXES = ("new segment", "boundary", "bad boundary", "bad_acq_skip")
COPY_AGAIN = "Copy it again from the amplifier's computer."
EDF_FIXED_BYTES = 256  # of the header's first part, and of each signal's part
EDF_BYTES_BEFORE_SAMPLE_COUNT = 216  # of each signal's part


def read_eeg(path: Path, preload: bool = False, *, whole_stim: bool = True) -> mne.io.BaseRaw:
    """Any format that MNE reads, with a `BAD_pause` annotation of no duration at each pause.

    MNE rounds an EDF or BDF channel named Status or Trigger to whole numbers, which erases a
    pulse of under one volt. With `whole_stim=False` it is read like any other channel.
    """
    if not path.exists():
        raise PollexError(f"{path.name} is missing. {COPY_AGAIN}")
    if path.is_file() and not path.stat().st_size:
        raise PollexError(f"{path.name} is empty. {COPY_AGAIN}")
    try:
        with mne.use_log_level("error"):
            raw = _open(path, whole_stim)
            raw.get_data(start=raw.n_times - 1)  # a file that was cut short fails at its end
            _mark_joins(raw)
            return raw.load_data() if preload else raw
    except (PollexError, MemoryError):
        raise
    except Exception as error:  # MNE's readers raise errors of every kind on a damaged file
        cause = str(error).strip().partition("\n")[0][:160] or type(error).__name__
        raise PollexError(
            f"{path.name} cannot be read as EEG ({cause}). "
            "Check that it is a whole EEG recording and that its suffix names its format."
        ) from error


def pauses_s(raw: mne.io.BaseRaw) -> Floats:
    """Where the recording was paused, in seconds from the first sample."""
    marks = raw.annotations
    return np.asarray(marks.onset[marks.description == PAUSE] - raw.first_time, float)


def last_sample_s(raw: mne.io.BaseRaw) -> float:
    """The time of the last sample. `raw.times` would load numba, which takes a second."""
    return float(max(raw.n_times - 1, 0) / raw.info["sfreq"])


def _open(path: Path, whole_stim: bool) -> mne.io.BaseRaw:
    suffix = path.suffix.lower()
    if suffix in (".edf", ".bdf"):
        return _open_edf(path, whole_stim)
    if suffix == ".vhdr":
        return _open_brainvision(path)
    return mne.io.read_raw(path)


def _mark_joins(raw: mne.io.BaseRaw) -> None:
    marks = raw.annotations
    joins = np.array([text.lower().startswith(JOIN_PREFIXES) for text in marks.description], bool)
    from_start_s = marks.onset - raw.first_time
    inside = joins & (from_start_s > 0) & (from_start_s < last_sample_s(raw))
    for onset_s in np.unique(marks.onset[inside]):
        marks.append(onset_s, 0, PAUSE)


def _open_brainvision(path: Path) -> mne.io.BaseRaw:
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
    if max(marked_s, default=0) > last_sample_s(raw) + 1:
        raise PollexError(
            f"{samples.name} is cut short: it holds {last_sample_s(raw):.0f} s, but its markers "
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
    raise PollexError(f"{header.name} needs {entry[1]}, which is not in its folder. Put it there.")


def _open_edf(path: Path, whole_stim: bool) -> mne.io.BaseRaw:
    starts_s, one_rate = _edf_layout(path)
    # MNE resamples slower channels rightly only if it reads them whole, and codes only as stim.
    stim = "auto" if whole_stim or not one_rate else None
    # Latin-1 takes any byte; many recorders ignore that the standard asks for UTF-8.
    raw = mne.io.read_raw(path, preload=not one_rate, stim_channel=stim, encoding="latin1")
    if len(starts_s) > 1:
        _close_edf_gaps(raw, path, starts_s)
    texts = set(raw.annotations.description)
    raw.annotations.rename({t: t.encode("latin1").decode(errors="replace") for t in texts})
    return raw


def _edf_layout(path: Path) -> tuple[Floats, bool]:
    """When each record starts (only if discontinuous), and whether all channels share one rate."""
    is_bdf = path.suffix.lower() == ".bdf"
    with path.open("rb") as file:
        fixed = file.read(EDF_FIXED_BYTES)
        if not fixed.startswith(b"\xffBIOSEMI" if is_bdf else b"0"):
            raise ValueError(f"it does not begin as {path.suffix[1:].upper()} does")
        signals, promised = int(fixed[252:256]), int(fixed[236:244].strip(b"\0"))
        header = file.read(EDF_FIXED_BYTES * signals)
        counts = np.frombuffer(header, "S8", signals, EDF_BYTES_BEFORE_SAMPLE_COUNT * signals)
        bounds = np.r_[0, counts.astype(int).cumsum()] * (3 if is_bdf else 2)
        first = file.tell()
        records = (path.stat().st_size - first) // bounds[-1]
        if records < max(promised, 1):
            raise PollexError(
                f"{path.name} is cut short: it holds {records} of {promised} records. {COPY_AGAIN}"
            )
        notes = [b"Annotations" in name for name in np.frombuffer(header, "S16", signals)]
        one_rate = len(set(np.diff(bounds)[np.logical_not(notes)])) == 1
        if fixed[195:197] != b"+D":
            return np.empty(0), one_rate
        starts_s = []
        for record in range(records):
            file.seek(first + record * bounds[-1] + bounds[notes.index(True)])
            starts_s.append(float(file.read(32).partition(b"\x14")[0]))
    return np.array(starts_s) - starts_s[0], one_rate


def _close_edf_gaps(raw: mne.io.BaseRaw, path: Path, starts_s: Floats) -> None:
    """Move the annotations from the wall clock, which runs on in a pause, to the samples."""
    rate_hz = raw.info["sfreq"]
    record_s = raw.n_times / rate_hz / len(starts_s)
    with TemporaryDirectory() as folder:  # `raw` has already lost those past its last sample
        link = Path(folder, "eeg" + path.suffix.lower())
        link.symlink_to(path.absolute())
        marks = mne.read_annotations(link, encoding="latin1")
    record = (np.searchsorted(starts_s, marks.onset, "right") - 1).clip(0)
    within_s = marks.onset - starts_s[record]
    kept = within_s < record_s  # the others fell into a pause
    onset_s = record * record_s + within_s
    moved = mne.Annotations(onset_s[kept], marks.duration[kept], marks.description[kept])
    resumed = np.flatnonzero(np.diff(starts_s) > record_s + 0.5 / rate_hz) + 1
    moved.append(resumed * record_s, np.zeros(len(resumed)), [PAUSE] * len(resumed))
    raw.set_annotations(moved)
