"""Frames that show the one before again, and so are no measurement.

A capture program repeats a frame in place of one that it lost, and a recorder pads a slow camera
up to the file's rate. But a still scene repeats too, once compression has removed its noise. So a
frame is a repeat only where a new one would have had to differ.
"""

import numpy as np

from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.video.evidence import UNKNOWN, Evidence

MAX_COPIES_IN_MOTION = 12
NEIGHBOURS = 3  # changed frames on each side that make a movement; a flash's edge changes two
NOISY_CHANGE, NOISY_SHARE = 0.5, 0.4  # of a frame's samples, and of a video's frames
CLEAR_MOTION_LUMA = 8  # coding a picture anew changes a block's mean by up to about 4
MAX_PADDING = 2  # repeats in a row: a camera at a third of the file's rate
MAX_MISFIT = 0.1  # of the repeats or of the new frames, whichever are fewer
MIN_CADENCE_BITS = 30.0  # far more than the choice of a rate and a phase can explain


def find_copies(evidence: Evidence) -> Bools:
    """(frames,) exact copies that a capture program wrote in place of the frames that it lost.

    They are known by a stale timecode, or by standing among frames that change.
    """
    is_copy = (evidence.change == 0) & evidence.readable & np.r_[False, evidence.readable[:-1]]
    if _noise_renews_every_frame(evidence):
        return is_copy
    steps = np.diff(evidence.timecode, prepend=UNKNOWN)
    if np.mean(steps == 1) > 0.5:
        return is_copy & (steps == 0) & (evidence.timecode != UNKNOWN)
    is_noisy = (evidence.change > NOISY_CHANGE) & _is_mostly_noisy(evidence)
    changes = np.pad(np.where(evidence.skips_detail, is_noisy, evidence.change > 0), NEIGHBOURS)
    copies = np.zeros_like(is_copy)
    for start, stop in true_spans(is_copy):
        around = np.r_[changes[start:][:NEIGHBOURS], changes[stop + NEIGHBOURS :][:NEIGHBOURS]]
        copies[start:stop] = stop - start <= MAX_COPIES_IN_MOTION and around.all()
    return copies


def find_padding(evidence: Evidence, slots: Ints) -> tuple[Bools, Floats, Floats]:
    """Where a recorder filled the file's rate by repeating the frames of a slower camera.

    In a lossy codec a repeat shows only as a stall in mid-move. But padding has a cadence: if the
    stalls keep to one, it also tells the repeats at rest, and when each true frame was taken.
    `slots` are the frames' times, in the file's frame periods.

    Returns
    -------
    is_padding : (frames,)
    shift : (frames,) when the frame was taken less when it is shown, in those periods.
    rate : (frames,) the camera's rate as a share of the file's.
    """
    is_new = evidence.motion_luma >= CLEAR_MOTION_LUMA
    if _noise_renews_every_frame(evidence):
        is_new = evidence.change > 0
    is_measured = np.isfinite(evidence.motion_luma)
    tells = _in_motion(is_new) & is_measured
    is_padding, shift, rate = np.zeros_like(is_new), np.zeros(len(slots)), np.ones(len(slots))
    stretches = [np.arange(len(slots))]
    while stretches:
        frames = stretches.pop()
        telling = frames[tells[frames]]
        if _information_bits(is_new[telling]) < MIN_CADENCE_BITS:
            continue
        if cadence := _fit_cadence(slots[telling], is_new[telling]):
            rate[frames], phase = cadence
            age = (rate[frames] * slots[frames] + phase) % 1 / rate[frames]
            is_padding[frames] = (age >= 1) & ~is_new[frames] & is_measured[frames]
            shift[frames] = 0.5 - np.minimum(age, 1)
        else:  # the camera's rate may have changed
            stretches += np.array_split(frames, 2)
    return is_padding, shift, rate


def _is_mostly_noisy(evidence: Evidence) -> bool:
    return bool(np.mean(evidence.change > NOISY_CHANGE) > NOISY_SHARE)


def _noise_renews_every_frame(evidence: Evidence) -> bool:
    return _is_mostly_noisy(evidence) and not evidence.skips_detail.any()


def _in_motion(is_new: Bools) -> Bools:
    """Frames within a run of new ones that stalls no longer than padding does.

    The first two are left out, for they may be the end of the flash that set the move off.
    """
    new = np.flatnonzero(is_new)
    in_motion = np.zeros_like(is_new)
    for first, last in true_spans(np.diff(new) <= MAX_PADDING + 1):
        if last - first + 1 >= 2 * NEIGHBOURS:
            in_motion[new[first + NEIGHBOURS - 1] : new[last]] = True
    return in_motion


def _information_bits(is_new: Bools) -> float:
    """How hard it is to guess which frames are new, if only their number is known."""
    counts = np.unique(is_new, return_counts=True)[1]
    return float(-(counts * np.log2(counts / len(is_new))).sum())


def _fit_cadence(slots: Ints, is_new: Bools) -> tuple[float, float] | None:
    """The rate and phase with which slot n is new if `(rate * n + phase) % 1 < rate`, if any fit.

    That is a pulse train whose frequency equals its duty, so the periodogram finds it near the
    share of new frames. Around that peak, the cadence with the fewest misfits wins, and of those
    the one with the widest margin.
    """
    share, span = is_new.mean(), int(np.ptp(slots)) + 1
    signal = np.bincount(slots - slots[0], is_new - share)
    power = np.abs(np.fft.fft(signal, 1 << (8 * span).bit_length()))
    rates = np.arange(len(power)) / len(power)
    peak = rates[np.argmax(power * (np.abs(rates - share) < MAX_MISFIT / 2))]
    phases = np.linspace(0, 1, 60, endpoint=False)
    fits = []
    for rate in peak + np.linspace(-0.5, 0.5, 41) / span:
        from_middle = (rate * slots + phases[:, None] - rate / 2 + 0.5) % 1 - 0.5
        margin = (rate / 2 - np.abs(from_middle)) * np.where(is_new, 1, -1)
        misfits, width = (margin <= 0).sum(axis=1), np.abs(margin).min(axis=1)
        fits.append(min(zip(misfits, -width, np.full_like(phases, rate), phases, strict=True)))
    misfit, _, rate, phase = min(fits)
    return (rate, phase) if misfit <= MAX_MISFIT * len(slots) * min(share, 1 - share) else None
