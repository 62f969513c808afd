"""Everything in an EEG recording that could be the lamp's trigger.

Which train it is shows only against the flashes, so all are kept: annotations by their text, the
codes and lines of a trigger port, and the steps of every analogue channel.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pollex.arrays import Bools, Floats, Ints
from pollex.pulses.analogue import find_steps, lag_samples, leading_steps
from pollex.pulses.edges import Edges, before_samples

if TYPE_CHECKING:
    from mne.io import BaseRaw

VALUES_IN_MEMORY = 4_000_000
LONGEST_CHUNK_S = 60
PORT_NAMES = ("status", "trig", "sti", "marker", "event")
PORT_LINES = 16  # a BioSemi reports its own state in the bits above
MOST_CODES = 256  # of one port, or texts of annotations; more are counters, not kinds of event
RETURN = "return to idle"  # the lamp lighting, if it is lit for most of the time
NOT_EVENTS = ("bad", "edge", "boundary", "new segment")


@dataclass(frozen=True)
class Train:
    """Events of one kind, in seconds from the first sample."""

    source: str  # the channel, or the annotation's text
    detail: str  # such as "code 1" or "rising edge"; empty for an annotation
    edges: Edges
    analogue: bool = False

    @property
    def name(self) -> str:
        """As the report and `eeg.trigger` spell it."""
        return f"{self.source}, {self.detail}" if self.detail else self.source


@dataclass(frozen=True)
class Triggers:
    """What synchronising needs of an EEG file."""

    name: str  # of the file
    duration_s: float
    pauses_s: Floats
    trains: tuple[Train, ...]


def find_trains(raw: "BaseRaw") -> tuple[Train, ...]:
    """Every distinct train of events, the more specific first. Reads the samples once."""
    distinct: dict[bytes, Train] = {}
    for train in (*_annotation_trains(raw), *_channel_trains(raw)):
        if len(train.edges):
            distinct.setdefault(train.source.encode() + train.edges.late_s.tobytes(), train)
    return tuple(distinct.values())


def _annotation_trains(raw: "BaseRaw") -> Iterator[Train]:
    rate_hz, marks = raw.info["sfreq"], raw.annotations
    texts = np.array(marks.description.tolist(), str)
    events = np.array([not text.lower().startswith(NOT_EVENTS) for text in texts], bool)
    texts, onset_s = texts[events], marks.onset[events] - raw.first_time
    kinds = np.array([text.partition("/")[0] for text in texts], str)
    groups = {text: texts == text for text in _commonest(texts)}
    # The trigger's code may differ from flash to flash.
    for kind in _commonest(kinds):
        if len(set(texts[kinds == kind])) > 1:
            groups[f"any {kind}"] = kinds == kind
    if len(set(kinds)) > 1:
        groups["any annotation"] = np.ones(len(texts), bool)
    for text, chosen in groups.items():
        samples = np.unique(onset_s[chosen]) * rate_hz
        if np.abs(samples - samples.round()).max() < 0.15:
            yield Train(str(text), "", before_samples(samples.round().astype(int), rate_hz))
        else:  # the recorder's clock is finer than its samples
            yield Train(str(text), "", Edges(samples / rate_hz, samples / rate_hz))


def _commonest(values: np.ndarray) -> np.ndarray:
    kinds, counts = np.unique(values, return_counts=True)
    return kinds[np.argsort(-counts, kind="stable")[:MOST_CODES]]


def _channel_trains(raw: "BaseRaw") -> Iterator[Train]:
    rate_hz, names = raw.info["sfreq"], raw.ch_names
    steps: list[list[tuple[Ints, Floats]]] = [[] for _ in names]
    ports: dict[int, list[tuple[Ints, Floats]]] = {
        channel: []
        for channel, kind in enumerate(raw.get_channel_types())
        if kind == "stim" or names[channel].lower().startswith(PORT_NAMES)
    }
    length = int(min(VALUES_IN_MEMORY / len(names), LONGEST_CHUNK_S * rate_hz))
    margin = 4 * lag_samples(rate_hz)
    for start in range(0, raw.n_times, length):
        first = max(start - margin, 0)
        chunk = np.nan_to_num(raw.get_data(start=first, stop=start + length + margin), copy=False)
        for found, signal in zip(steps, chunk, strict=True):
            samples, heights = find_steps(signal, rate_hz)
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
            yield from _port_trains(name, *codes, raw.n_times, rate_hz)
        else:
            yield from _analogue_trains(name, *_joined(steps[channel]), rate_hz)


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
    after_start = samples > 0

    def train(detail: str, state: Bools) -> Train:
        entered = state & ~np.roll(state, 1) & after_start
        return Train(name, detail, before_samples(samples[entered], rate_hz))

    for code in _commonest(codes[codes != idle]):
        yield train(f"code {code ^ idle if code & idle == idle else code}", codes == code)
    yield train("any code", codes != idle)
    for line in range(PORT_LINES):
        yield train(f"bit {line}", (codes ^ idle) >> line & 1 == 1)
    yield Train(name, "any change", before_samples(samples[after_start], rate_hz))
    yield train(RETURN, codes == idle)


def _analogue_trains(name: str, samples: Ints, heights: Floats, rate_hz: float) -> Iterator[Train]:
    if not len(samples):
        return
    samples, heights = leading_steps(samples, heights, rate_hz)
    for detail, chosen in (("rising edge", heights > 0), ("falling edge", heights < 0)):
        yield Train(name, detail, before_samples(samples[chosen], rate_hz), analogue=True)
