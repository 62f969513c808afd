"""Where samples may be missing from a recording that does not say so.

The last few samples of all channels predict the next one (a vector autoregression). Across a splice
that fails in many channels at once, and for an instant. A trigger is in one channel alone, and a
muscle goes on for longer. A large pop of an electrode can pass for a splice.
"""

import numpy as np

from pollex.arrays import Floats

ORDER = 2
MOST_CHANNELS = 32  # the work grows as their square
LARGEST_SD = 5.0  # that one channel counts for
OVER_USUAL = 1.3  # times a usual second's largest error; at 1.2, plain noise sometimes passes


def prediction_errors(samples: Floats) -> Floats:
    """(n,) how far each of the (channels, n) samples lies from its prediction, in SD."""
    change = np.diff(samples[:: -(-len(samples) // MOST_CHANNELS)])
    count = change.shape[1] - ORDER
    if count < 10 * ORDER * len(change):  # too few to learn from
        return np.zeros(samples.shape[1])
    change /= change.std(axis=1, keepdims=True) + 1e-30
    past, present = np.vstack([change[:, n : n + count] for n in range(ORDER)]), change[:, ORDER:]
    weights = np.linalg.solve(past @ past.T + np.eye(len(past)), past @ present.T)
    errors = present - weights.T @ past
    # Whitened symmetrically, so that what happens in one channel stays in one row.
    variances, axes = np.linalg.eigh(errors @ errors.T / count)
    errors = axes / np.sqrt(variances + 1e-4) @ axes.T @ errors
    return np.r_[np.zeros(ORDER + 1), np.linalg.norm(errors.clip(-LARGEST_SD, LARGEST_SD), axis=0)]


def peaks(errors: Floats, rate_hz: float) -> Floats:
    """(seconds, 3) the time and size of each second's largest error, and the level around it."""
    width = max(round(rate_hz), 2 * ORDER)
    seconds = np.pad(errors, (0, -len(errors) % width)).reshape(-1, width)
    time_s = (width * np.arange(len(seconds)) + seconds.argmax(axis=1)) / rate_hz
    # A splice spoils its own sample, and the next ones that are predicted from it.
    around = np.partition(seconds, -ORDER - 2, axis=1)[:, -ORDER - 2]
    return np.column_stack([time_s, seconds.max(axis=1), around])


def find_splices(peaks: Floats) -> Floats:
    """The times of those of a whole recording's `peaks` that stand out."""
    time_s, size, around = peaks.T
    return time_s[size > OVER_USUAL * np.maximum(np.quantile(size, 0.75), around)]
