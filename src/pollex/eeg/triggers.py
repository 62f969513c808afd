"""Everything in an EEG recording that could be the lamp's trigger.

Which train it is shows only against the flashes, so all are kept: annotations by their text, the
codes and lines of a trigger port, and the steps of every analogue channel. Steps are measured over
a short lag and against the channel's own noise, so that drift, AC coupling and a slow sensor do no
harm.
"""

import re
import zlib
from collections.abc import Iterator
from math import ceil
from os import PathLike
from pathlib import Path

import numpy as np
from mne.io import BaseRaw

from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.eeg.read import last_sample_s, pauses_s, read_eeg
from pollex.eeg.splices import find_splices, learn_filters, peaks, splice_scores
from pollex.sync.match import Edges
from pollex.sync.triggers import RETURN, Train, Triggers

VALUES_IN_MEMORY = 4_000_000
LONGEST_CHUNK_S = 60
PORT_NAMES = ("status", "trig", "sti", "marker", "event")
PORT_LINES = 16  # a BioSemi reports its own state in the bits above
MOST_CODES = 256  # of one port, or texts of annotations; more are counters, not kinds of event
NOT_EVENTS = ("bad", "edge", "boundary", "new segment")
CODE = re.compile(r"(\w+/)?[A-Za-z]? *\d+")  # such as "17" or "Stimulus/S 17"
LEAST_REPEATS = 3  # a rarer text that is no code is a remark, which may name a person

LAG_S = 0.02  # one period of 50 Hz mains, and long enough for a slow photodiode
QUIET_S = 0.1  # before the leading edge of a pulse
NOISE_MULTIPLE = 8
ONSET_SHARE = 0.2  # of the step's height, at which it is dated
LEAST_SHARE = 0.03  # of the channel's large steps; less is ringing or a flickering last bit
NOISE_SAMPLES = 2000
MOST_STEPS_PER_S = 60


def read_triggers(path: str | PathLike[str]) -> Triggers:
    """Every distinct train of events in an EEG file. The samples are read once, in pieces.

    Parameters
    ----------
    path
        The recording, in any format that pollex reads.
    """
    raw = read_eeg(Path(path), whole_stim=False)
    by_channels, splices_s, checksum = _channel_trains(raw)
    distinct: dict[bytes, Train] = {}
    for train in (*_annotation_trains(raw), *by_channels):
        if len(train.edges):
            distinct.setdefault(train.source.encode() + train.edges.late_s.tobytes(), train)
    name, trains = Path(path).name, tuple(distinct.values())
    return Triggers(name, last_sample_s(raw), pauses_s(raw), trains, checksum, splices_s)


def before_samples(samples: Ints, rate_hz: float) -> Edges:
    """Edges that an amplifier logged at the first sample after them."""
    return Edges((samples - 1) / rate_hz, samples / rate_hz)


def _annotation_trains(raw: BaseRaw) -> Iterator[Train]:
    rate_hz, marks = raw.info["sfreq"], raw.annotations
    texts = np.array(marks.description.tolist(), str)
    events = np.array([not text.lower().startswith(NOT_EVENTS) for text in texts], bool)
    texts, onset_s = texts[events], marks.onset[events] - raw.first_time
    known, which, counts = np.unique(texts, return_inverse=True, return_counts=True)
    is_code = np.array([bool(CODE.fullmatch(text)) for text in known], bool)
    texts = np.where(is_code | (counts >= LEAST_REPEATS), known, "annotation")[which]
    kinds = np.array([text.partition("/")[0] for text in texts], str)
    groups = {text: texts == text for text in _commonest(texts)}
    # The trigger's code may differ from flash to flash.
    for kind in _commonest(kinds):
        if len(set(texts[kinds == kind])) > 1:
            groups[f"any {kind}"] = kinds == kind
    if len(set(kinds)) > 1 or "annotation" in groups:
        groups.pop("annotation", None)
        groups["any annotation"] = np.ones(len(texts), bool)
    for text, chosen in groups.items():
        time_s, first = np.unique(onset_s[chosen], return_index=True)
        samples, edges = time_s * rate_hz, Edges(time_s, time_s)
        if np.abs(samples - samples.round()).max() < 0.15:  # otherwise its clock is finer
            edges = before_samples(samples.round().astype(int), rate_hz)
        yield Train(str(text), "", edges, texts[chosen][first])


def _commonest(values: np.ndarray) -> np.ndarray:
    kinds, counts = np.unique(values, return_counts=True)
    return kinds[np.argsort(-counts, kind="stable")[:MOST_CODES]]


def _channel_trains(raw: BaseRaw) -> tuple[list[Train], Floats, int]:
    """The trains of every channel, the times of any splices, and a checksum of the samples."""
    rate_hz, names = raw.info["sfreq"], raw.ch_names
    steps: list[list[tuple[Ints, Floats]]] = [[] for _ in names]
    ports: dict[int, list[tuple[Ints, Floats]]] = {
        channel: []
        for channel, kind in enumerate(raw.get_channel_types())
        if kind == "stim" or names[channel].lower().startswith(PORT_NAMES)
    }
    longest = min(VALUES_IN_MEMORY / len(names), LONGEST_CHUNK_S * rate_hz)
    length = ceil(raw.n_times / ceil(raw.n_times / longest))  # the last chunk is no stub
    margin, checksum, trains, seconds = 4 * _lag_samples(rate_hz), 0, list[Train](), []
    middle = (raw.n_times - length) // 2  # at the start, the cap may not be on yet
    filters = learn_filters(
        np.nan_to_num(raw.get_data(start=middle, stop=middle + length)), rate_hz
    )
    for start in range(0, raw.n_times, length):
        first = max(start - margin, 0)
        chunk = np.nan_to_num(raw.get_data(start=first, stop=start + length + margin), copy=False)
        checksum = zlib.crc32(chunk[:, ::margin].tobytes(), checksum)
        scores = splice_scores(chunk, filters)[start - first :][:length]
        seconds.append(peaks(scores, rate_hz) + np.array([start / rate_hz, 0, 0]))
        for found, signal in zip(steps, chunk, strict=True):
            samples, heights = _find_steps(signal, rate_hz)
            own = (samples + first >= start) & (samples + first < start + length)
            found.append((samples[own] + first, heights[own]))
        for channel in list(ports):
            signal = chunk[channel, start - first :][:length]
            changed = np.flatnonzero(np.diff(signal, prepend=np.nan))
            ports[channel].append((changed + start, signal[changed]))
            if len(changed) > length / 4:  # a noisy voltage, not codes
                del ports[channel]
    for channel, name in enumerate(names):
        if channel in ports and (codes := _codes(*_joined(ports[channel]))):
            trains += _port_trains(name, *codes, raw.n_times, rate_hz)
        else:
            trains += _analogue_trains(name, *_joined(steps[channel]), rate_hz)
    return trains, find_splices(np.vstack(seconds)), checksum


def _joined(chunks: list[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    samples, values = zip(*chunks, strict=True)
    return np.concatenate(samples), np.concatenate(values)


def _codes(samples: Ints, values: Floats) -> tuple[Ints, Ints] | None:
    """Where a port took each new code, or None if the values are no codes."""
    for scaled in (values, values * 1e6):  # files often label the port as microvolts
        if np.abs(scaled - scaled.round()).max() < 0.02 and np.abs(scaled).max() > 0.5:
            codes = scaled.round().astype(np.int64) % 2**PORT_LINES
            new = np.diff(codes, prepend=-1) != 0
            return samples[new], codes[new]
    return None


def _port_trains(
    name: str, samples: Ints, codes: Ints, length: int, rate_hz: float
) -> Iterator[Train]:
    idle = int(np.bincount(codes, np.diff(samples, append=length)).argmax())
    # Lines that are always high are no part of a code.
    shown = np.where(codes & idle == idle, codes ^ idle, codes).astype(str)

    def train(detail: str, entered: Bools) -> Train:
        entered = entered & (samples > 0)
        return Train(name, detail, before_samples(samples[entered], rate_hz), shown[entered])

    def entries(state: Bools) -> Bools:
        return state & ~np.roll(state, 1)

    for code in _commonest(codes[codes != idle]):
        yield train(f"code {shown[codes == code][0]}", codes == code)
    yield train("any code", entries(codes != idle))
    for line in range(PORT_LINES):
        yield train(f"bit {line}", entries((codes ^ idle) >> line & 1 == 1))
    yield train("any change", np.ones(len(codes), bool))
    yield train(RETURN, codes == idle)


def _analogue_trains(name: str, samples: Ints, heights: Floats, rate_hz: float) -> Iterator[Train]:
    if not len(samples):
        return
    samples, heights = _leading_steps(samples, heights, rate_hz)
    for detail, chosen in (("rising edge", heights > 0), ("falling edge", heights < 0)):
        edges = before_samples(samples[chosen], rate_hz)
        yield Train(name, detail, edges, np.full(len(edges), name), analogue=True)


def _lag_samples(rate_hz: float) -> int:
    """The number of samples over which a step is measured."""
    return max(round(LAG_S * rate_hz), 2)


def _find_steps(signal: Floats, rate_hz: float) -> tuple[Ints, Floats]:
    """The first sample of each step in a stretch of one channel, and its signed height."""
    lag = _lag_samples(rate_hz)
    change = signal[lag:] - signal[:-lag]
    if not len(change):
        return np.empty(0, int), np.empty(0)
    size = np.abs(change)
    noise = 1.4826 * np.median(size[:: max(len(size) // NOISE_SAMPLES, 1) | 1])
    threshold = max(NOISE_MULTIPLE * noise, LEAST_SHARE * size.max() / 2)
    spans = np.empty((0, 2), int)
    if size.max() > threshold:
        spans = np.r_[true_spans(change > threshold), true_spans(change < -threshold)]
    if len(spans) > MOST_STEPS_PER_S * len(signal) / rate_hz:
        spans = spans[:0]
    start = np.sort(spans[:, 0])
    # From a little before the threshold is passed, as a weak step passes it late.
    window = (start[:, None] + np.arange(-(lag // 2), lag)).clip(0, len(change) - 1)
    sign = np.sign(change[start])
    rising = change[window] * sign[:, None]
    height = rising.max(axis=1)
    below = rising < np.maximum(ONSET_SHARE * height, 3 * noise)[:, None]
    below &= np.arange(window.shape[1]) < rising.argmax(axis=1)[:, None]
    onset = np.where(below, window + 1, window[:, :1]).max(axis=1)
    return onset + lag, sign * height


def _leading_steps(samples: Ints, heights: Floats, rate_hz: float) -> tuple[Ints, Floats]:
    """The steps that end a quiet stretch, and their heights."""
    sizes = np.abs(heights)
    large = sizes >= LEAST_SHARE * np.sort(sizes)[-5:][0]
    order = np.flatnonzero(large)[np.argsort(samples[large], kind="stable")]
    samples, heights, sizes = samples[order], heights[order], sizes[order]
    # A small swing just before a step is the ringing of the amplifier's filter.
    ringing = (np.diff(samples) < QUIET_S * rate_hz) & (sizes[:-1] < ONSET_SHARE * sizes[1:])
    samples, heights = samples[~np.r_[ringing, False]], heights[~np.r_[ringing, False]]
    leading = np.diff(samples, prepend=-np.inf) > QUIET_S * rate_hz
    return samples[leading], heights[leading]
