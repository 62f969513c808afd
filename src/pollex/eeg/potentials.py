"""Potentials locked to the move and to the flash, and the two told apart."""

from dataclasses import replace

import mne
import numpy as np
from scipy import linalg, sparse

from pollex.arrays import Floats, Ints
from pollex.eeg.design import TooFewTrials, conditions, trial_table
from pollex.eeg.results import Averages, covered
from pollex.eeg.scalp import scalp_of
from pollex.eeg.series import Series, Window, grid_s, microvolts, require_window

STEP_S = 0.02
FINE_S = 0.008  # smoothing that spares the flash's brief response: half power at 17 Hz
FLASH_SHOWN_S = (-0.5, 1.5)
FLASH_RESPONSE_S = (0.0, 0.6)
MIN_REACTION_SPREAD_S = 0.03
MIN_SEPARATION_TRIALS = 10


def baseline_uv(rest: mne.BaseEpochs, baseline_s: Window, kind: str = "eeg") -> Floats:
    """(trials, channels, 1) the mean over the baseline, from epochs around the flash."""
    require_window(rest, baseline_s)
    return microvolts(rest, kind)[..., covered(rest.times, baseline_s)].mean(axis=2, keepdims=True)


def potentials(epochs: mne.BaseEpochs, baseline: Floats, smoothing_s: float = FINE_S) -> Series:
    """Each trial in µV, less its own baseline, smoothed and sampled every 20 ms."""
    half_sample_s = 0.5 / epochs.info["sfreq"]
    times_s = grid_s((epochs.tmin - half_sample_s, epochs.tmax + half_sample_s), STEP_S)
    values = microvolts(epochs) @ _gaussians(epochs.times, times_s, smoothing_s) - baseline
    return Series(values, scalp_of(epochs.info).channels, times_s, trial_table(epochs))


def separate_responses(
    series: Series, reaction_s: Floats, smoothing_s: float = FINE_S
) -> tuple[Averages, Averages]:
    """The move's response and the flash's, by regression on trials locked to the onset.

    Only the spread of the reaction times tells them apart. All classes share one flash response.
    `series` is finely smoothed, and the move's response is then brought to `smoothing_s`.

    Raises
    ------
    TooFewTrials
    """
    if len(reaction_s) < MIN_SEPARATION_TRIALS:
        raise TooFewTrials(
            f"Too few trials: {len(reaction_s)}, and it needs {MIN_SEPARATION_TRIALS}."
        )
    if np.std(reaction_s) < MIN_REACTION_SPREAD_S:
        raise TooFewTrials("The reaction times vary too little to tell the two responses apart.")
    groups = conditions(series.trials)
    moves, flashes = [], []
    for grouping in dict.fromkeys(condition.grouping for condition in groups):
        members = np.array([rows for key, rows in groups.items() if key.grouping == grouping])
        *by_class, flash = _regress(series, members.argmax(axis=0), reaction_s)
        moves += by_class
        flashes.append(flash)
    further_s = max(np.sqrt(smoothing_s**2 - FINE_S**2), STEP_S / 20)
    mean = np.array(moves, np.float32) @ _gaussians(series.times_s, series.times_s, further_s)
    counts = np.array([rows.sum() for rows in groups.values()])
    movement = Averages(tuple(groups), counts, series.channels, series.times_s, mean)
    return movement, replace(
        movement,
        conditions=movement.conditions[:1],
        counts=counts[:1],
        times_s=grid_s(FLASH_RESPONSE_S, STEP_S),
        mean=np.array(flashes[:1], dtype=np.float32),
    )


def _gaussians(from_s: Floats, to_s: Floats, sd_s: float) -> Floats:
    """(from, to) weights that smooth and resample at once. A Gaussian does not ring."""
    weights = np.exp(-0.5 * ((from_s[:, None] - to_s) / sd_s) ** 2)
    weights[weights < 1e-12] = 0  # subnormal numbers are slow to multiply
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _regress(series: Series, labels: Ints, reaction_s: Floats) -> list[Floats]:
    """(channels, times) for each class and then the flash, from the trials laid end to end."""
    trials, channels, length = series.values.shape
    before = round(-series.times_s[0] / STEP_S)
    onsets = np.arange(trials) * length + before
    lags = np.round(reaction_s / STEP_S).astype(int)
    lags[lags == 0] = 1  # MNE refuses two events on one sample
    flashes = (onsets - lags)[lags <= before]
    names = [*map(str, range(int(labels.max()) + 1)), "flash"]
    codes = np.r_[labels, np.full(len(flashes), len(names) - 1)] + 1
    events = np.column_stack([np.r_[onsets, flashes], 0 * codes, codes]).astype(int)
    info = mne.create_info(channels, 1 / STEP_S, "eeg")
    fitted = mne.stats.linear_regression_raw(
        mne.io.RawArray(np.hstack(list(series.values)), info, verbose="error"),
        events[np.argsort(events[:, 0])],
        {name: code for code, name in enumerate(names, start=1)},
        tmin=dict.fromkeys(names, series.times_s[0]) | {"flash": FLASH_RESPONSE_S[0]},
        tmax=dict.fromkeys(names, series.times_s[-1]) | {"flash": FLASH_RESPONSE_S[1]},
        solver=_least_squares,
    )
    return [fitted[name].data for name in names]


def _least_squares(design: sparse.sparray, data: Floats) -> Floats:
    """MNE's own solver, but one that survives a flash that always lies outside the epoch."""
    normal = (design.T @ design).toarray() + 1e-6 * np.eye(design.shape[1])
    return linalg.solve(normal, design.T @ data, assume_a="pos", check_finite=False).T
