"""Single trials on a coarse time grid, and their averages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import mne
import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pollex.arrays import Floats
from pollex.eeg.design import conditions
from pollex.eeg.results import MIN_FOR_MARGIN, Averages, Window, covered
from pollex.eeg.stats import ALPHA
from pollex.errors import PollexError

ALL_TIMES_S = (-np.inf, np.inf)


@dataclass(frozen=True)
class Series:
    """The scalp's channels, and after them the eyes', which are treated alike as controls."""

    values: Floats  # (trials, channels + eyes, times)
    channels: tuple[str, ...]
    times_s: Floats
    trials: pd.DataFrame  # as from `design.trial_table`
    eyes: tuple[str, ...] = ()

    @property
    def scalp(self) -> Floats:
        return self.values[:, : len(self.channels)]

    def crop(self, window_s: Window, every: int = 1) -> Self:
        """Counted from time 0, so that all subjects keep the same times whatever their windows."""
        steps = np.round(self.times_s / np.diff(self.times_s).min(initial=1))
        kept = covered(self.times_s, window_s) & (steps % every == 0)
        return replace(self, values=self.values.compress(kept, axis=-1), times_s=self.times_s[kept])

    def within(self, window_s: Window, channel: str | None) -> Floats:
        """(trials,) one channel's mean over a window; NaN if there is no such channel or time."""
        inside = covered(self.times_s, window_s)
        if channel not in self.channels or not inside.any():
            return np.full(len(self.values), np.nan)
        return self.values[:, self.channels.index(channel), inside].mean(axis=1, dtype=float)


def grid_s(window_s: Window, step_s: float) -> Floats:
    """The multiples of a step inside a window: the same times for every subject and rate."""
    first, last = np.divide(window_s, step_s)
    return np.round(np.arange(np.ceil(first - 1e-6), np.floor(last + 1e-6) + 1) * step_s, 6) + 0.0


def require_window(epochs: mne.BaseEpochs, window_s: Window, margin_s: float = 0.0) -> None:
    start_s, end_s = window_s[0] - margin_s, window_s[1] + margin_s
    sample_s = 1 / epochs.info["sfreq"]
    if start_s < epochs.tmin - sample_s or end_s > epochs.tmax + sample_s:
        raise PollexError(
            f"The epochs run from {epochs.tmin:.2f} to {epochs.tmax:.2f} s, but this analysis "
            f"needs {start_s:.2f} to {end_s:.2f} s. Cut them longer, or narrow its window."
        )


def channels_of(epochs: mne.BaseEpochs, *kinds: str) -> tuple[str, ...]:
    """The good channels of each type in turn."""
    picks = [pick for kind in kinds for pick in mne.pick_types(epochs.info, **{kind: True})]
    return tuple(epochs.ch_names[pick] for pick in picks)


def microvolts(
    epochs: mne.BaseEpochs, kinds: Sequence[str] = ("eeg", "eog"), window_s: Window = ALL_TIMES_S
) -> Floats:
    """The samples of `channels_of`, in single precision, which halves every later cost."""
    picks = [epochs.ch_names.index(name) for name in channels_of(epochs, *kinds)]
    first, last = np.flatnonzero(covered(epochs.times, window_s))[[0, -1]]
    data = epochs.get_data(copy=False, verbose="error")[..., first : last + 1]
    result = np.empty((len(data), len(picks), data.shape[2]), dtype=np.float32)
    for row, pick in enumerate(picks):
        np.multiply(data[:, pick], 1e6, out=result[:, row], casting="same_kind")
    return result


def margin(values: Floats) -> Floats:
    """Half of the 95% confidence interval of the mean along the first axis."""
    count = len(values)
    if count < MIN_FOR_MARGIN:
        return np.full(values.shape[1:], np.nan, dtype=values.dtype)
    scale = float(stdtrit(count - 1, 1 - ALPHA / 2) / np.sqrt(count))
    return values.std(axis=0, ddof=1) * scale


def average(series: Series, contrasts: Sequence[str] = ("target", "move")) -> Averages:
    """The scalp channels' means over all trials, and over each class of each contrast."""
    groups = conditions(series.trials, contrasts)
    return Averages(
        tuple(groups),
        np.array([rows.sum() for rows in groups.values()]),
        series.channels,
        series.times_s,
        np.array([series.scalp[rows].mean(axis=0) for rows in groups.values()]),
        np.array([margin(series.scalp[rows]) for rows in groups.values()]),
    )
