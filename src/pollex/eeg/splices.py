"""Where samples may be missing from a recording that does not say so.

The recording itself teaches what a splice looks like. Its windows of a few samples are compared
with windows whose halves were taken from different times, and the filters that tell the two apart
best give the likelihood ratio (a quadratic discriminant). They use whatever carries on across an
instant: slow waves, rhythms, and the phase of the mains. A large pop of an electrode can pass for
a splice; a muscle goes on for longer.
"""

import numpy as np
from scipy.linalg import eigh

from pollex.arrays import Floats

SIDE = 5  # samples of a window, on each side of the splice
MOST_CHANNELS, MOST_WINDOWS, FILTERS = 32, 8000, 16
LOSSES_S = np.geomspace(0.02, 1, 7)  # of the splices that are made to learn from
LARGEST_SD = 7.0  # that one filter counts for
OVER_USUAL = 2.0  # times a usual second's largest score, which plain noise hardly ever reaches


def learn_filters(samples: Floats, rate_hz: float) -> Floats:
    """(taps, channels, filters) for the changes of (channels, n) samples; zero if n is too few."""
    change = np.diff(samples)
    power, taps = np.mean(change**2, axis=1), 2 * SIDE - 1
    kurtosis = np.mean(np.square(change**2), axis=1) / (power**2 + 1e-300)
    # Neither a flat channel, nor one that steps by itself, as a trigger does.
    used = np.flatnonzero((power > 0) & (kurtosis < 3 * np.median(kurtosis)))
    used = used[:: max(-(-len(used) // MOST_CHANNELS), 1)]
    filters = np.zeros((taps, len(samples), FILTERS))
    count = len(change.T) - int(rate_hz * LOSSES_S[-1]) - taps
    if not len(used) or count < 10 * taps * len(used):
        return filters
    scaled = samples[used].T / np.sqrt(power[used])
    rows = np.linspace(0, count - 1, min(count, MOST_WINDOWS)).astype(int)[:, None] + range(
        2 * SIDE
    )
    lost = np.resize(np.ceil(rate_hz * LOSSES_S).astype(int), len(rows))[:, None]
    spliced, whole = (
        np.diff(scaled[taken], axis=1).reshape(len(rows), -1)
        for taken in (rows + lost * (np.arange(2 * SIDE) >= SIDE), rows)
    )
    covariances = []
    for windows in (spliced, whole):
        size = np.linalg.norm(windows, axis=1, keepdims=True)
        usual = np.median(size) + 1e-9
        windows *= usual / np.maximum(size, usual)  # so that no artefact prevails
        covariances.append(windows.T @ windows / len(rows) + 1e-4 * np.eye(len(windows.T)))
    ratios, axes = eigh(*covariances)
    best = (axes * np.sqrt((1 - 1 / ratios).clip(0)))[:, -FILTERS:].reshape(taps, len(used), -1)
    filters[:, used, : best.shape[-1]] = best / np.sqrt(power[used, None])
    return filters


def splice_scores(samples: Floats, filters: Floats) -> Floats:
    """(n,) the evidence that samples are missing before each of the (channels, n)."""
    used = filters.any(axis=(0, 2))
    change = np.pad(np.diff(samples[used]), [(0, 0), (SIDE, SIDE - 1)])
    count = samples.shape[1]
    output = sum(tap.T @ change[:, n : n + count] for n, tap in enumerate(filters[:, used]))
    return np.square(output).clip(max=LARGEST_SD**2).sum(axis=0)


def peaks(scores: Floats, rate_hz: float) -> Floats:
    """(seconds, 3) the time and size of each second's largest score, and the level around it."""
    width = max(round(rate_hz), 2 * SIDE)
    seconds = np.pad(scores, (0, -len(scores) % width)).reshape(-1, width)
    time_s = (width * np.arange(len(seconds)) + seconds.argmax(axis=1)) / rate_hz
    around = np.partition(seconds, -2 * SIDE, axis=1)[:, -2 * SIDE]  # beyond the splice's windows
    return np.column_stack([time_s, seconds.max(axis=1), around])


def find_splices(peaks: Floats) -> Floats:
    """The times of those of a whole recording's `peaks` that stand out."""
    time_s, size, around = peaks.T
    return time_s[size > OVER_USUAL * np.maximum(np.median(size), around)]
