"""Desynchronisation and rebound of mu and beta, from Morlet wavelets."""

from dataclasses import dataclass, replace

import mne
import numpy as np

from pollex.arrays import Floats
from pollex.config.eeg import AnalysisSettings
from pollex.eeg.design import conditions, trial_table
from pollex.eeg.results import Averages, Scalp
from pollex.eeg.scalp import find_sites, laplacian_matrix, mirrored, nearest, scalp_of
from pollex.eeg.series import Series, grid_s, margin, microvolts, require_window

STEP_S = 0.05
CYCLES_PER_HZ = 0.5  # every wavelet then has an SD of 80 ms, and of 2 Hz
REACH_S = 0.4  # of a wavelet, to either side
MAP_FREQUENCIES_HZ = np.arange(4.0, 41.0)
HIGHEST_SHARE_OF_RATE = 0.42
MIN_LAPLACIAN_CHANNELS = 16


@dataclass(frozen=True)
class Rhythms:
    percent: dict[str, Averages]  # mu, beta, and the spectrogram at the sites and their mirrors
    changes: dict[str, Series]  # by band: each trial's change from its baseline, for the tests
    laplacian: bool


def power_changes(
    movement: mne.BaseEpochs, rest: mne.BaseEpochs, settings: AnalysisSettings
) -> Rhythms:
    """Power around the onset, against `settings.baseline_s` of the same trials' `rest` epochs.

    Only times whose wavelets lie wholly inside the epochs are given.
    """
    require_window(movement, settings.move_window_s, REACH_S)
    require_window(rest, settings.baseline_s, REACH_S)
    scalp, trials = scalp_of(movement.info), trial_table(movement)
    data = [microvolts(epochs) for epochs in (movement, rest)]
    laplacian = (
        settings.laplacian and scalp.placed and len(scalp.channels) >= MIN_LAPLACIAN_CHANNELS
    )
    if laplacian:
        matrix = laplacian_matrix(scalp.directions).astype(np.float32)
        data = [matrix @ part for part in data]
    reach_s = REACH_S - 0.5 / movement.info["sfreq"]
    times_s = grid_s((movement.tmin + reach_s, movement.tmax - reach_s), STEP_S)

    def powers(hz: Floats, channels: slice | list[int]) -> tuple[Floats, Floats]:
        before = wavelet_power(data[1][:, channels], rest, hz, grid_s(settings.baseline_s, STEP_S))
        return wavelet_power(data[0][:, channels], movement, hz, times_s), before

    percent, changes = {}, {}
    usable_hz = MAP_FREQUENCIES_HZ[HIGHEST_SHARE_OF_RATE * rest.info["sfreq"] >= MAP_FREQUENCIES_HZ]
    for band, (low, high) in (("mu", settings.mu_hz), ("beta", settings.beta_hz)):
        if high <= usable_hz[-1]:
            during, before = (
                x.mean(axis=2) for x in powers(np.arange(low, high + 1.0), slice(None))
            )
            series = Series(during, scalp.channels, times_s, trials)
            percent[band] = percent_change(series, before)
            changes[band] = replace(series, values=_root_change(during, before))
    mapped = _sites_and_mirrors(scalp, settings)
    during, before = powers(usable_hz, [scalp.channels.index(name) for name in mapped])
    maps = percent_change(Series(during, mapped, times_s, trials), before)
    percent["spectrogram"] = replace(maps, margin=None, frequencies_hz=usable_hz)
    return Rhythms(percent, changes, laplacian)


def shown_sites(scalp: Scalp, settings: AnalysisSettings) -> tuple[str, ...]:
    """The channels whose traces are drawn: those asked for, or failing all, the first three."""
    return find_sites(scalp, settings.channels) or scalp.channels[:3]


def wavelet_power(data: Floats, epochs: mne.BaseEpochs, hz: Floats, times_s: Floats) -> Floats:
    """(trials, channels, frequencies, times) of `data`, which is sampled as `epochs` are.

    MNE's wavelets, applied only at the times asked for: one matrix product for each.
    """
    rate_hz = epochs.info["sfreq"]
    wavelets = np.array(mne.time_frequency.morlet(rate_hz, hz, hz * CYCLES_PER_HZ, zero_mean=True))
    bank = np.vstack([wavelets.real, wavelets.imag]).T[::-1].astype(np.float32)
    half = len(bank) // 2
    rows = data.reshape(-1, data.shape[2])
    power = np.empty((len(times_s), len(rows), len(hz)), dtype=data.dtype)
    centres = np.round((times_s - epochs.tmin) * rate_hz).astype(int)
    for slot, centre in zip(power, centres.clip(half, rows.shape[1] - half - 1), strict=True):
        squares = np.square(rows[:, centre - half : centre + half + 1] @ bank)
        np.add(squares[:, : len(hz)], squares[:, len(hz) :], out=slot)
    return np.moveaxis(power, 0, -1).reshape(*data.shape[:2], len(hz), len(times_s))


def percent_change(power: Series, baseline: Floats) -> Averages:
    """Power is averaged before it is divided: single trials' ratios rise even in pure noise."""
    groups = conditions(power.trials)
    means, margins = [], []
    for rows in groups.values():
        during, before = power.values[rows], baseline[rows].mean(axis=-1, keepdims=True)
        level = np.where(before.any(axis=0), before.mean(axis=0), np.nan)
        ratio = during.mean(axis=0) / level
        means.append(100 * (ratio - 1))
        margins.append(100 * margin(during - ratio * before) / level)  # by the delta method
    counts = np.array([rows.sum() for rows in groups.values()])
    return Averages(
        tuple(groups), counts, power.channels, power.times_s, np.array(means), np.array(margins)
    )


def _root_change(during: Floats, before: Floats) -> Floats:
    """Power is skewed, but its cube root is nearly symmetric, as a test by sign flips needs.

    Dividing by the baseline would bias it, so each channel is scaled by its level throughout.
    """
    during, before = np.cbrt(during), np.cbrt(before)
    level = np.concatenate([during, before], axis=2).mean(axis=(0, 2), keepdims=True)
    return (during - before.mean(axis=2, keepdims=True)) / level.clip(min=1e-20)


def _sites_and_mirrors(scalp: Scalp, settings: AnalysisSettings) -> tuple[str, ...]:
    """The group step needs the mirror images from a left-handed subject."""
    sites = shown_sites(scalp, settings)
    places = mirrored(scalp.directions[[scalp.channels.index(name) for name in sites]])
    mirrors = (nearest(scalp, place) for place in places)
    return tuple(dict.fromkeys(name for name in (*sites, *mirrors) if name))
