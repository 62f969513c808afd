"""The time between two videos of one board: the offset at which its two paths have one shape."""

import numpy as np

from pollex.arrays import Floats
from pollex.errors import PollexError

STEP_S = 0.02
MAX_GAP_S = 0.35  # between two sightings, for the path between them to count
MIN_OVERLAP_S = 2.0
MAX_MISMATCH = 0.15  # share of the paths' variance that no rigid motion explains
RIVAL_MISMATCH_RATIO = 1.5
RIVAL_EVIDENCE_SHARE = 0.5
RIVAL_ANGLE_DEG = 8.0


def interpolate(time_s: Floats, values: Floats, at_s: Floats) -> Floats:
    """`values` (v, ...) at other times, linearly; NaN outside them and across gaps."""
    after = np.searchsorted(time_s, at_s).clip(1, len(time_s) - 1)
    gap_s = time_s[after] - time_s[after - 1]
    share = (at_s - time_s[after - 1]) / gap_s
    share = np.where((gap_s <= MAX_GAP_S) & (abs(share - 0.5) <= 0.5 + 1e-6), share, np.nan)
    share = share.reshape(-1, *[1] * (values.ndim - 1))
    return values[after - 1] * (1 - share) + values[after] * share


def find_offset_s(times_s: list[Floats], marks_mm: list[Floats], source: str) -> float:
    """Camera 2's time minus camera 1's, from (v, 2, 3) landmarks of the board in each.

    Raises
    ------
    PollexError
        If no offset fits, or two do that would put camera 2 in different places.
    """
    paths_mm = [
        interpolate(time_s, marks - marks.mean(axis=0), np.arange(0, time_s[-1], STEP_S))
        for time_s, marks in zip(times_s, marks_mm, strict=True)
    ]
    offsets_s = np.arange(1 - len(paths_mm[0]), len(paths_mm[1])) * STEP_S
    mismatch, variance, rotations = _compare(*paths_mm)
    evidence = variance * np.log(MAX_MISMATCH / mismatch)
    if not evidence.max() > 0:
        raise PollexError(
            f"The {source} do not show the same movement of the board at any offset in time. "
            "Check that they were filmed together, with no pause or dropped frames, and that both "
            "see the board."
        )
    near = np.flatnonzero(evidence >= 0.9 * evidence.max())
    best = near[mismatch[near].argmin()]
    cosines = (np.einsum("kij,ij->k", rotations, rotations[best]) - 1) / 2
    rivals = np.flatnonzero(
        (mismatch < RIVAL_MISMATCH_RATIO * mismatch[best])
        & (evidence > RIVAL_EVIDENCE_SHARE * evidence[best])
        & (cosines < np.cos(np.radians(RIVAL_ANGLE_DEG)))
    )
    if len(rivals):
        raise PollexError(
            f"The board moves too regularly in the {source}: offsets of {offsets_s[best]:.2f} s "
            f"and {offsets_s[rivals[evidence[rivals].argmax()]]:.2f} s between them both fit. "
            "Film it again, moving it by hand to poses that do not repeat."
        )
    before, at, after = np.pad(mismatch, 1, mode="edge")[best : best + 3]
    between = (before - after) / (2 * max(before - 2 * at + after, 1e-12))
    return float(offsets_s[best] + np.clip(between, -1, 1) * STEP_S)


def _compare(first_mm: Floats, second_mm: Floats) -> tuple[Floats, Floats, Floats]:
    """For every offset at once: the mismatch, the summed variance and the best rotation.

    Kabsch's fit needs only sums over the overlap, and those are cross-correlations.
    """
    length = len(first_mm) + len(second_mm) - 1
    size = 1 << length.bit_length()

    def overlap_sums(first: Floats, second: Floats) -> Floats:
        spectrum = np.fft.rfft(first[::-1], size, axis=0) * np.fft.rfft(second, size, axis=0)
        return np.fft.irfft(spectrum, size, axis=0)[:length]

    seen1, seen2 = (np.isfinite(path[:, :1, :1]).astype(float) for path in (first_mm, second_mm))
    one, two = np.nan_to_num(first_mm), np.nan_to_num(second_mm)
    count = overlap_sums(seen1, seen2).clip(1)
    sum1, sum2 = overlap_sums(one, seen2), overlap_sums(seen1, two)
    squares = overlap_sums(one**2, seen2) + overlap_sums(seen1, two**2)
    variance = (squares - (sum1**2 + sum2**2) / count).sum(axis=(1, 2)).clip(1e-6)
    products = overlap_sums(one[..., None, :], two[..., None]).sum(axis=1)
    left, singular, right = np.linalg.svd(products - sum2.transpose(0, 2, 1) @ sum1 / count)
    handedness = np.linalg.det(left @ right)
    left[..., 2] *= handedness[:, None]
    explained = 2 * (singular[:, 0] + singular[:, 1] + handedness * singular[:, 2])
    enough = count.ravel() * STEP_S >= MIN_OVERLAP_S
    return np.where(enough, 1 - explained / variance, 1).clip(1e-6), variance, left @ right
