"""Potentials locked to the move and to the flash, and the two told apart."""

from dataclasses import dataclass, replace

import mne
import numpy as np

from pollex.arrays import Floats
from pollex.eeg.design import Untestable, require, trial_table, variable
from pollex.eeg.results import Window, covered
from pollex.eeg.scalp import Scalp, find_sites
from pollex.eeg.series import ALL_TIMES_S, Series, channels_of, grid_s, microvolts, require_window
from pollex.eeg.stats import autocorrelation, orthonormal, residuals

STEP_S = 0.02
FINE_S = 0.008  # smoothing that spares the flash's brief response: half power at 17 Hz
FLASH_SHOWN_S = (-0.5, 1.5)
FLASH_RESPONSE_S = (0.0, 0.7)  # to the end of the P3
BUMP_S = 0.015  # SD of the Gaussians, one every STEP_S, that make up the flash's response
MIN_REACTION_SPREAD_S = 0.03
MIN_SEPARATION_TRIALS = 10
RIDGE = 1e-9  # for a part of the response that lies outside every epoch
DISTORTING_HIGH_PASS_HZ = 0.3  # from here up, the readiness potential is not what it was


@dataclass(frozen=True)
class FlashResponse:
    """The response that all trials share, as the heights of Gaussians after the flash."""

    heights_uv: Floats  # (channels + eyes, bumps)
    influence_uv: Floats  # (trials, channels + eyes, bumps) their errors sum to that of the heights
    reaction_s: Floats  # (trials,)

    def after_flash(self, times_s: Floats) -> Floats:
        """(channels + eyes, times) as smoothed by FINE_S."""
        return self.heights_uv @ _bumps(times_s, FINE_S).T

    def subtract_from(self, movement: mne.BaseEpochs) -> None:
        """Take it out of each trial of the epochs that it was fitted to, in place."""
        picks = [movement.ch_names.index(name) for name in channels_of(movement, "eeg", "eog")]
        for trial, reaction_s in zip(movement.get_data(copy=False), self.reaction_s, strict=True):
            since_s = movement.times + reaction_s
            near = np.flatnonzero(covered(since_s, FLASH_RESPONSE_S))
            trial[np.ix_(picks, near)] -= 1e-6 * self.heights_uv @ _bumps(since_s[near], 0).T

    def taken_from(self, series: Series, smoothing_s: float) -> Series:
        """The same for the trials that `potentials` made of those epochs."""
        bumps = _bumps(series.times_s + self.reaction_s[:, None], smoothing_s)
        return replace(series, values=series.values - self.heights_uv @ bumps.mT)

    def pseudo_values(self, series: Series, smoothing_s: float) -> Floats:
        """The flash-free trials, each with its share of the fit's error.

        That error is common to all trials, so their own scatter would hide it. These have the
        same mean, and the scatter that tests and intervals of that mean need.
        """
        smeared = _bumps(series.times_s + self.reaction_s[:, None], smoothing_s).mean(axis=0)
        return series.values - len(self.reaction_s) * self.influence_uv @ smeared.T


def baseline_uv(rest: mne.BaseEpochs, baseline_s: Window) -> Floats:
    """(trials, channels + eyes, 1) the mean over the baseline, from epochs around the flash."""
    require_window(rest, baseline_s)
    return microvolts(rest, window_s=baseline_s).mean(axis=2, keepdims=True)


def potentials(
    epochs: mne.BaseEpochs,
    baseline: Floats,
    smoothing_s: float = FINE_S,
    window_s: Window = ALL_TIMES_S,
) -> Series:
    """Each trial in µV, less its own baseline, smoothed and sampled every 20 ms."""
    half_sample_s = 0.5 / epochs.info["sfreq"]
    recorded_s = epochs.times[covered(epochs.times, window_s)]
    times_s = grid_s((recorded_s[0] - half_sample_s, recorded_s[-1] + half_sample_s), STEP_S)
    weights = _gaussian(recorded_s[:, None] - times_s, smoothing_s)  # a Gaussian does not ring
    data = microvolts(epochs, window_s=window_s)
    values = data.reshape(-1, len(recorded_s)) @ (weights / weights.sum(axis=0))
    values = values.reshape(*data.shape[:2], -1) - baseline
    scalp, eyes = channels_of(epochs, "eeg"), channels_of(epochs, "eog")
    return Series(values, scalp, times_s, trial_table(epochs), eyes)


def lateralised(series: Series, scalp: Scalp) -> Series | None:
    """The hand area across from each trial's `hand`, less the other; None without C3 and C4."""
    sites = [scalp.channels.index(site) for site in find_sites(scalp, ["C3", "C4"])]
    if len(sites) < 2:
        return None
    sign = np.where(variable(series.trials, "hand") == "left", -1, 1)[:, None, None]
    values = sign * (series.values[:, sites[:1]] - series.values[:, sites[1:]])
    return Series(values, ("LRP",), series.times_s, series.trials)


def flash_window_s(reaction_s: Floats) -> Window:
    """Around the onset: where any trial has a response to its flash."""
    return min(-reaction_s.max(), 0) - STEP_S, max(FLASH_RESPONSE_S[1] - reaction_s.min(), 0)


def fit_flash(series: Series, reaction_s: Floats, regressors: Floats) -> FlashResponse:
    """Fit the flash's response together with the move's (Smith and Kutas, 2015).

    Only the spread of the reaction times tells them apart.

    Parameters
    ----------
    series
        Trials locked to the onset and smoothed by FINE_S, over at least `flash_window_s`.
    reaction_s
        (trials,) the time from the flash to the onset.
    regressors
        (trials, any) what the move's own response may depend on, with a constant.

    Raises
    ------
    Untestable
    """
    require(len(reaction_s), MIN_SEPARATION_TRIALS, "trials")
    basis = orthonormal(regressors)
    if np.std(residuals(reaction_s, basis)) < MIN_REACTION_SPREAD_S:
        raise Untestable("The reaction times vary too little to tell the two responses apart.")
    bumps = _bumps(series.times_s + reaction_s[:, None], FINE_S)  # (trials, times, bumps)
    bumps, data = residuals(bumps, basis), residuals(series.values, basis)
    # The noise is slow. Whitened in time, it weighs much less on the fit.
    rho = np.median(autocorrelation(data.T))
    bumps, data = bumps[:, 1:] - rho * bumps[:, :-1], data[..., 1:] - rho * data[..., :-1]

    grams = bumps.mT.astype(float) @ bumps
    gram = grams.sum(axis=0) + RIDGE * np.eye(bumps.shape[2])
    heights = np.linalg.solve(gram, (data @ bumps).sum(axis=0).T).T
    # By the jackknife, since a few extreme reaction times carry much of the fit.
    influence = np.linalg.solve(gram - grams, ((data - heights @ bumps.mT) @ bumps).mT).mT
    influence = (influence - influence.mean(axis=0)) / np.sqrt(1 - basis.shape[1] / len(basis))
    return FlashResponse(heights.astype(np.float32), influence.astype(np.float32), reaction_s)


def _bumps(since_flash_s: Floats, smoothing_s: float) -> Floats:
    """(..., bumps) the Gaussians, as they are after smoothing by another."""
    first_s, last_s = FLASH_RESPONSE_S
    centres_s = grid_s((first_s + 2 * STEP_S, last_s - 2 * STEP_S), STEP_S)
    sd_s = float(np.hypot(BUMP_S, smoothing_s))
    return BUMP_S / sd_s * _gaussian(since_flash_s[..., None] - centres_s, sd_s)


def _gaussian(from_centre_s: Floats, sd_s: float) -> Floats:
    squares = np.square(from_centre_s / sd_s, dtype=np.float32)
    return np.exp(-0.5 * squares.clip(max=50)) * (squares < 50)  # subnormal numbers are slow
