"""Desynchronisation and rebound of mu and beta, from Morlet wavelets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import mne
import numpy as np

from pollex.arrays import Bools, Floats
from pollex.config.eeg import AnalysisSettings
from pollex.eeg.design import conditions, trial_table
from pollex.eeg.results import Averages
from pollex.eeg.scalp import laplacian_matrix, scalp_of
from pollex.eeg.series import Series, channels_of, grid_s, margin, microvolts, require_window
from pollex.eeg.stats import MIN_FLIPPED

STEP_S = 0.1
BANDWIDTH_HZ = 1.0  # every wavelet's SD, and so 0.16 s in time: 2% of the power at 2 Hz off
REACH_S = 0.5  # of a wavelet, to either side
FREQUENCIES_HZ = np.arange(4.0, 41.0)
HIGHEST_SHARE_OF_RATE = 0.42
MIN_LAPLACIAN_CHANNELS = 16
TINY = 1e-20  # in place of a flat channel's power
REBOUND_LASTS_S = 3.0  # after the end of a move


@dataclass(frozen=True)
class Band:
    """Each trial's change of power from its own baseline, on three scales."""

    settled: Bools  # (trials,) whose baseline the last move cannot have raised
    percent: Series  # of the mean baseline: the scale to average
    root: Series  # of the cube root, which is nearly symmetric: the scale to test
    decibels: Series  # the scale for a single trial


@dataclass(frozen=True)
class Rhythms:
    percent: dict[str, Averages]  # mu, beta and spectrogram
    bands: dict[str, Band]
    laplacian: bool

    @property
    def beta_settled(self) -> bool:
        return "beta" not in self.bands or bool(self.bands["beta"].settled.sum() >= MIN_FLIPPED)


def power_changes(
    movement: mne.BaseEpochs, rest: mne.BaseEpochs, settings: AnalysisSettings
) -> Rhythms:
    """Power around the onset, against `settings.baseline_s` of the same trials' `rest` epochs.

    Only times whose wavelets lie wholly inside the epochs are given. The baseline leaves out the
    last move's rebound, as far as the metadata's `rest_before_s` and `reaction_s` tell of it.
    """
    require_window(movement, settings.move_window_s)
    require_window(rest, settings.baseline_s)
    scalp, trials = scalp_of(movement.info), trial_table(movement)
    size = len(scalp.channels)
    laplacian = settings.laplacian and scalp.placed and size >= MIN_LAPLACIAN_CHANNELS
    matrix = laplacian_matrix(scalp.directions).astype(np.float32) if laplacian else None
    hz = FREQUENCIES_HZ[HIGHEST_SHARE_OF_RATE * movement.info["sfreq"] >= FREQUENCIES_HZ]

    def power(epochs: mne.BaseEpochs, window_s: Sequence[float]) -> tuple[Floats, Floats]:
        data, reach_s = microvolts(epochs), REACH_S - 0.5 / epochs.info["sfreq"]
        if matrix is not None:
            for trial in data:
                trial[:size] = matrix @ trial[:size]
        inside_s = max(window_s[0], epochs.tmin + reach_s), min(window_s[1], epochs.tmax - reach_s)
        if not len(times_s := grid_s(inside_s, STEP_S)):
            require_window(epochs, (window_s[0], window_s[1]), REACH_S)
        return wavelet_power(data, epochs, hz, times_s), times_s

    during, times_s = power(movement, (movement.tmin, movement.tmax))
    before, before_s = power(rest, settings.baseline_s)
    rested_s = trials.get("rest_before_s", np.inf) - trials.get("reaction_s", 0)
    clear = np.broadcast_to(rested_s, len(trials))[:, None] + before_s >= REBOUND_LASTS_S
    settled = clear.any(axis=1)
    clear[~settled] = True
    shares = (clear / clear.sum(axis=1, keepdims=True)).astype(np.float32)

    def level(values: Floats) -> Floats:
        """(trials, ..., 1) the mean over each trial's clear times."""
        return np.einsum("i...t,it->i...", values, shares)[..., None]

    bands, percent = {}, {}
    for name, (low, high) in (("mu", settings.mu_hz), ("beta", settings.beta_hz)):
        if high > hz[-1]:
            continue
        inset_hz = min(BANDWIDTH_HZ, (high - low) // 2)  # so that no wavelet reaches outside
        inside = (hz >= low + inset_hz) & (hz <= high - inset_hz)
        own, base = (x[:, :, inside].mean(axis=2) for x in (during, before))
        fit = settled | (name != "beta")
        rows = fit if fit.sum() >= MIN_FLIPPED else np.ones_like(fit)
        scales = (
            _percent(own, level(base), rows),
            (np.cbrt(own) - (root := level(np.cbrt(base)))) / root.mean(axis=0).clip(min=TINY),
            10 * (np.log10(own.clip(min=TINY)) - level(np.log10(base.clip(min=TINY)))),
        )
        series = Series(own, scalp.channels, times_s, trials, channels_of(movement, "eog"))
        bands[name] = Band(fit, *(replace(series, values=values) for values in scales))
        chosen = Series(own[rows, :size], scalp.channels, times_s, trials[rows])
        percent[name] = percent_change(chosen, level(base)[rows, :size], settings.contrasts)
    maps = Series(during[:, :size], scalp.channels, times_s, trials)
    maps_percent = percent_change(maps, level(before[:, :size]), settings.contrasts)
    percent["spectrogram"] = replace(maps_percent, frequencies_hz=hz)
    return Rhythms(percent, bands, laplacian)


def wavelet_power(data: Floats, epochs: mne.BaseEpochs, hz: Floats, times_s: Floats) -> Floats:
    """(trials, channels, frequencies, times) of `data`, which is sampled as `epochs` are.

    MNE's wavelets, cut at REACH_S and applied only at the times asked for: one matrix product each.
    """
    rate_hz = epochs.info["sfreq"]
    wavelets = np.array(mne.time_frequency.morlet(rate_hz, hz, hz / BANDWIDTH_HZ))
    half, middle = int(REACH_S * rate_hz), wavelets.shape[1] // 2
    wavelets = wavelets[:, middle - half : middle + half + 1]
    wavelets -= wavelets.mean(axis=1, keepdims=True)  # or an offset would pass for power
    bank = np.vstack([wavelets.real, wavelets.imag]).T[::-1].astype(np.float32)
    rows = data.reshape(-1, data.shape[2])
    power = np.empty((len(times_s), len(rows), len(hz)), dtype=data.dtype)
    centres = np.round((times_s - epochs.tmin) * rate_hz).astype(int)
    for slot, centre in zip(power, centres.clip(half, rows.shape[1] - half - 1), strict=True):
        squares = np.square(rows[:, centre - half : centre + half + 1] @ bank)
        np.add(squares[:, : len(hz)], squares[:, len(hz) :], out=slot)
    return np.moveaxis(power, 0, -1).reshape(*data.shape[:2], len(hz), len(times_s))


def percent_change(power: Series, baseline: Floats, contrasts: Sequence[str]) -> Averages:
    """The change of each class's mean power. A spectrogram gets no confidence band.

    `baseline` is like `power.values`, with one time.
    """
    groups = conditions(power.trials, contrasts)
    counts = np.array([rows.sum() for rows in groups.values()])
    means = np.array([100 * (_ratio(power.values, baseline, x)[0] - 1) for x in groups.values()])
    averages = Averages(tuple(groups), counts, power.channels, power.times_s, means)
    if means.ndim > 3:
        return averages
    margins = [margin(_percent(power.values, baseline, rows)[rows]) for rows in groups.values()]
    return replace(averages, margin=np.array(margins))


def _ratio(during: Floats, before: Floats, rows: Bools) -> tuple[Floats, Floats]:
    """The mean power over the mean baseline, and the latter. Single ratios rise even in noise."""
    shares = (rows / rows.sum()).astype(during.dtype)  # `during[rows]` would be a large copy
    mean, baseline = (np.einsum("i,i...->...", shares, power) for power in (during, before))
    baseline[baseline == 0] = np.nan
    return mean / baseline, baseline


def _percent(during: Floats, before: Floats, rows: Bools) -> Floats:
    """Each trial's part in the `_ratio` of `rows`, by the delta method, as a change in percent."""
    ratio, baseline = _ratio(during, before, rows)
    return 100 * ((during - ratio * before) / baseline + ratio - 1)
