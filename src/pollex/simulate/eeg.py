"""EEG with known effects: each source is a time course times a patch on the scalp."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

import mne
import numpy as np

from pollex.arrays import Floats
from pollex.simulate.scenario import Amplifier
from pollex.simulate.truth import RunTruth

# A montage of n channels is the first n of these, and then other sites of the 10-05 system.
SITES = (
    "C3 Cz C4 Fp1 Fp2 Fz Pz O1 O2 F3 F4 P3 P4 F7 F8 T7 T8 P7 P8 "
    "FC1 FC2 CP1 CP2 FC5 FC6 CP5 CP6 Oz FCz CPz AF3 AF4 PO3 PO4 C1 C2 C5 C6 FC3 FC4 CP3 CP4 "
    "F1 F2 P1 P2 F5 F6 P5 P6 FT7 FT8 TP7 TP8 AF7 AF8 PO7 PO8 Fpz AFz POz Iz TP9 TP10"
)
TARGET_SITES = ("F3", "P3", "FC2", "CP2", "T7", "Pz")  # for the positions, by alphabet
TRIGGER = "Stimulus/S  1"
RECORDED = datetime(2000, 1, 1, 12, tzinfo=UTC)
LINE_HZ = 50.0
SENSOR_NOISE_UV = 1.5
BACKGROUND_SOURCES = 24
BLINK_UV = 140.0
EMG_REST_UV, EMG_BURST_UV = 4.0, 120.0
AFTER_VIDEO_S = 2.0

Source = tuple[Floats, Floats]  # weights (channels,) and time course (samples,) in µV


@dataclass(frozen=True)
class Head:
    """Where the electrodes lie, and when they are sampled (on camera 1's clock)."""

    names: list[str]
    time_s: Floats
    sampling_hz: float

    def patch(self, site: str, width_mm: float = 45.0) -> Floats:
        """1 at the site, and falling with the distance from it."""
        sites_mm = _sites_mm()
        distance_mm = np.linalg.norm(
            [sites_mm[name] - sites_mm[site] for name in self.names], axis=1
        )
        return np.exp(-0.5 * (distance_mm / width_mm) ** 2)

    def responses(self, events_s: Floats, shape: Callable[[Floats], Floats]) -> Floats:
        """The sum of one response to each event; `shape` is nil from 3 s either side."""
        course = np.zeros(len(self.time_s))
        for event_s in events_s:
            near = slice(*np.searchsorted(self.time_s, [event_s - 3, event_s + 3]))
            course[near] += shape(self.time_s[near] - event_s)
        return course

    def noise(self, gain: Callable[[Floats], Floats], rng: np.random.Generator) -> Floats:
        """Of unit variance, with this amplitude spectrum over Hz."""
        length = 1 << (len(self.time_s) - 1).bit_length()
        spectrum = gain(np.linspace(0, self.sampling_hz / 2, length // 2 + 1))
        phases = rng.standard_normal(2 * len(spectrum)).view(complex)
        course = np.fft.irfft(spectrum * phases)[: len(self.time_s)]
        return course / course.std()


def record_eeg(amplifier: Amplifier, run: RunTruth, rng: np.random.Generator) -> mne.io.RawArray:
    """The recording of one run, with a trigger at the first sample after each flash."""
    clock, sampling_hz = amplifier.clock, amplifier.sampling_hz
    seconds = np.ceil(run.performance.duration_s + AFTER_VIDEO_S - clock.start_s)
    own_s = np.arange(seconds * sampling_hz) / sampling_hz
    head = Head(_montage(amplifier.channels), clock.start_s + own_s / clock.rate, sampling_hz)
    blinks, gaze = _eyes(amplifier, head, rng)
    sources = [
        *_background(amplifier, head, rng),
        *_rhythms(amplifier, head, run, rng),
        *_potentials(amplifier, head, run),
        (0.5 * (head.patch("Fp1") + head.patch("Fp2")), blinks),
        (0.2 * (head.patch("AF8") - head.patch("AF7")), gaze),
    ]
    weights, courses = map(np.array, zip(*sources, strict=True))
    eog = {"VEOG": blinks, "HEOG": gaze} if amplifier.eog else {}
    signals = np.vstack([weights.T @ courses, *eog.values()])
    for signal in signals:
        signal += rng.normal(0, SENSOR_NOISE_UV, len(signal))
    emg = {"EMG": _muscle(head, run, rng)} if amplifier.emg else {}
    signals = 1e-6 * np.vstack([signals, *emg.values()])

    kinds = ["eeg"] * len(head.names) + ["eog"] * len(eog) + ["emg"] * len(emg)
    info = mne.create_info([*head.names, *eog, *emg], sampling_hz, kinds)
    raw = mne.io.RawArray(signals, info, verbose="error").set_meas_date(RECORDED)
    pulse_s = run.performance.pulse_s[run.performance.pulse_s >= clock.start_s]
    trigger_s = own_s[np.searchsorted(head.time_s, pulse_s)]
    # MNE's export rounds down, which would put a trigger right on a sample into the one before.
    return raw.set_annotations(mne.Annotations(trigger_s + 2e-6, 0, TRIGGER))


def _background(amplifier: Amplifier, head: Head, rng: np.random.Generator) -> Iterator[Source]:
    patches = np.array([head.patch(site, 55) for site in SITES.split()[:BACKGROUND_SOURCES]])
    patches *= amplifier.background_uv / np.linalg.norm(patches, axis=0)
    for patch in patches:
        yield patch, head.noise(lambda hz: (hz + 0.5) ** -0.7, rng)
    hum = amplifier.line_uv * np.sin(2 * np.pi * LINE_HZ * head.time_s)
    yield rng.uniform(0.3, 1.5, len(head.names)), hum


def _rhythms(
    amplifier: Amplifier, head: Head, run: RunTruth, rng: np.random.Generator
) -> Iterator[Source]:
    """Mu and beta over both hand areas. Only those at C3 answer a move of the right thumb."""
    onset_s = run.moves["onset_s"].to_numpy()
    moving = head.responses(onset_s, lambda s: np.exp(-(((s - 0.25) / 0.75) ** 4))).clip(max=1)
    rebound = head.responses(onset_s, lambda s: _bump(s, 1.4, 0.25))
    for site, drop in (("C3", amplifier.rhythm_drop), ("C4", 0.0)):
        mu = 8 * head.noise(lambda hz: _bump(hz, 10.5, 1.2), rng) * (1 - drop * moving)
        beta = 4 * head.noise(lambda hz: _bump(hz, 20, 3), rng) * (1 - drop * (moving - rebound))
        yield head.patch(site, 42), mu + beta
    yield head.patch("Oz"), 8 * head.noise(lambda hz: _bump(hz, 9.8, 1.0), rng)


def _potentials(amplifier: Amplifier, head: Head, run: RunTruth) -> Iterator[Source]:
    def flash(since_s: Floats) -> Floats:
        return _bump(since_s, 0.1, 0.018) - 0.8 * _bump(since_s, 0.16, 0.025)

    def readiness(since_s: Floats) -> Floats:
        return -np.interp(since_s, [-0.9, -0.35, 0.03, 0.45], [0, 0.25, 1, 0])

    onset_s = run.moves["onset_s"].to_numpy()
    flashes = head.responses(run.performance.pulse_s, flash)
    yield amplifier.flash_response_uv * head.patch("Oz"), flashes
    yield amplifier.readiness_uv * head.patch("Cz"), head.responses(onset_s, readiness)
    free_s = onset_s[run.conditions[run.performance.trial] == "free"]
    yield amplifier.free_readiness_uv * head.patch("Cz"), head.responses(free_s, readiness)
    for (_, moves), site in zip(run.moves.groupby("to_position"), TARGET_SITES, strict=False):
        wave = head.responses(moves["onset_s"].to_numpy(), lambda s: _bump(s, 0.25, 0.22))
        yield amplifier.target_effect_uv * head.patch(site), wave


def _muscle(head: Head, run: RunTruth, rng: np.random.Generator) -> Floats:
    """Broad-band noise, which swells within 10 ms at each burst and fades during the move."""
    burst_s = run.moves["onset_s"].to_numpy() - run.emg_lead_s
    bursts = head.responses(burst_s, lambda s: np.interp(s, [0, 0.01, 0.15, 0.45], [0, 1, 1, 0]))
    return (EMG_REST_UV + EMG_BURST_UV * bursts) * head.noise(lambda hz: _bump(hz, 110, 55), rng)


def _eyes(amplifier: Amplifier, head: Head, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Blinks and a wandering gaze, neither of which knows of the moves."""
    first_s, last_s = head.time_s[[0, -1]]
    count = round(amplifier.blinks_per_minute * (last_s - first_s) / 60)
    blinks = head.responses(rng.uniform(first_s, last_s, count), lambda s: _bump(s, 0, 0.07))
    return BLINK_UV * blinks, 15 * head.noise(lambda hz: _bump(hz, 0, 1.0), rng)


def _bump(x: Floats, centre: float, width: float) -> Floats:
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def _montage(channels: int) -> list[str]:
    between = [name for name in _sites_mm() if name.endswith("h") and len(name) == 5]
    names = [*SITES.split(), *between]
    if not 3 <= channels <= len(names):
        raise ValueError(f"a simulated cap has 3 to {len(names)} channels, not {channels}")
    return names[:channels]


@cache
def _sites_mm() -> dict[str, Floats]:
    positions = mne.channels.make_standard_montage("colin27_1005").get_positions()["ch_pos"]
    return {name: 1000 * xyz_m for name, xyz_m in positions.items()}
