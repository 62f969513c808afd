"""Channels that carry no usable EEG. The criteria follow PREP (Bigdely-Shamlo et al., 2015)."""

import numpy as np

from pollex.arrays import Floats, true_spans

BAD_SHARE = 0.3  # of the windows; a briefer fault costs only the epochs that it falls in
FLAT_RATIO = 0.02  # of the typical channel's amplitude
FLAT_V = 1e-9
NOISY_RATIO = 5.0
MIN_CORRELATION = 0.4
MIN_CHANNELS_TO_CORRELATE = 12  # farther apart, good channels need not resemble each other
DENSE_CAP_CHANNELS = 60
MIN_SLOW_CORRELATION = 0.5
SLOW_BINS = 40  # in a window: a tenth of a second each, which cancels mu and alpha
MIN_PULSES = 5


def find_bad_channels(windows: Floats) -> dict[int, str]:
    """Reasons by channel, from (windows, channels, samples) that are free of drift."""
    # The median leaves blinks out of the amplitude.
    amplitude = np.median(abs(windows), axis=2)
    alive = amplitude.max(axis=1) > FLAT_V  # a dropout of the whole amplifier blames no channel
    if not alive.any():
        return dict.fromkeys(range(windows.shape[1]), "flat")
    windows, amplitude = windows[alive], amplitude[alive]
    live = np.where(amplitude > FLAT_V, amplitude, np.nan)
    typical = np.nanquantile(live, 0.5, axis=1, keepdims=True, method="lower")
    faults = {
        "flat": amplitude < np.maximum(FLAT_RATIO * typical, FLAT_V),
        f"over {NOISY_RATIO:g} times the usual amplitude": amplitude > NOISY_RATIO * typical,
    }
    if windows.shape[1] >= MIN_CHANNELS_TO_CORRELATE:
        likeness = _best_correlation(windows)
        limit = min(MIN_CORRELATION, 0.6 * float(np.median(likeness)))
        alone = likeness < limit
        if windows.shape[1] < DENSE_CAP_CHANNELS:
            # A strong rhythm under one electrode of a sparse cap looks like this too, but that
            # electrode still shares its neighbours' slow waves.
            alone &= _best_correlation(_slow_part(windows)) < MIN_SLOW_CORRELATION
        faults["unlike every other channel"] = alone
    reasons: dict[int, str] = {}
    for reason, faulty in faults.items():
        for channel in np.flatnonzero(faulty.mean(axis=0) > BAD_SHARE):
            reasons.setdefault(int(channel), reason)
    return reasons


def carries_pulses(samples: Floats) -> bool:
    """A trigger or photodiode jumps between two levels. A blink passes through all between."""
    low, high = np.quantile(samples[:: max(len(samples) // 50_000, 1)], (0.001, 0.999))
    above, below = samples > high - (high - low) / 3, samples < low + (high - low) / 3
    rarer = min(above.sum(), below.sum())
    between = len(samples) - above.sum() - below.sum()
    return bool(between < 0.15 * rarer) and len(true_spans(above)) >= MIN_PULSES


def _slow_part(windows: Floats) -> Floats:
    length = windows.shape[2] // SLOW_BINS
    return (
        windows[..., : length * SLOW_BINS].reshape(*windows.shape[:2], SLOW_BINS, -1).mean(axis=3)
    )


def _best_correlation(windows: Floats) -> Floats:
    products = windows @ windows.transpose(0, 2, 1)
    norms = np.sqrt(np.einsum("wcc->wc", products)).clip(min=np.finfo(float).tiny ** 0.25)
    correlation = abs(products) / (norms[:, :, None] * norms[:, None, :])
    return (correlation * (1 - np.eye(windows.shape[1]))).max(axis=2)
