"""Steps in an analogue channel: a photodiode, or a trigger voltage of any size and sign.

Steps are measured over a short lag and against the channel's own noise, so that drift, AC coupling
and a slow sensor do no harm.
"""

import numpy as np

from pollex.arrays import Floats, Ints, true_spans

LAG_S = 0.02  # one period of 50 Hz mains, and long enough for a slow photodiode
QUIET_S = 0.1  # before the leading edge of a pulse
NOISE_MULTIPLE = 8
ONSET_SHARE = 0.2  # of the step's height, at which it is dated
LEAST_SHARE = 0.03  # of the channel's large steps; less is ringing or a flickering last bit
NOISE_SAMPLES = 2000
MOST_STEPS_PER_S = 60


def lag_samples(rate_hz: float) -> int:
    """The number of samples over which a step is measured."""
    return max(round(LAG_S * rate_hz), 2)


def find_steps(signal: Floats, rate_hz: float) -> tuple[Ints, Floats]:
    """The first sample of each step in a stretch of one channel, and its signed height."""
    lag = lag_samples(rate_hz)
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


def leading_steps(samples: Ints, heights: Floats, rate_hz: float) -> tuple[Ints, Floats]:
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
