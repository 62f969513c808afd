"""From triangulated points to a track: short gaps are filled and marked, long ones stay."""

import numpy as np

from pollex.arrays import Bools, Floats, true_spans
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.motion.results import Track
from pollex.motion.smoothing import smooth

FILL_CUTOFF_HZ = 15.0
MIN_SEEN_S = 1.0
# How far a field may lie off the cubic through its four neighbours: twice what the quickest move
# gives at 50 fields a second, or many times the usual.
SPIKE_MM, SPIKE_PERIOD_S = 0.5, 0.02
SPIKE_OVER_USUAL = 8.0
SPIKE_MISFIT = 0.25  # a step or a zigzag departs from a spike's shape by a third


def fill_gaps(time_s: Floats, xyz_mm: Floats, reprojection_px: Floats, max_fill_s: float) -> Track:
    """Interpolate gaps of up to `max_fill_s`. Measured points stay as they are, but spikes."""
    period_s = float(time_s[1] - time_s[0])
    measured = np.isfinite(xyz_mm).all(axis=1)
    if measured.sum() * period_s < MIN_SEEN_S:
        raise PollexError(
            f"both cameras see the marker together for less than {MIN_SEEN_S:g} s. "
            "Check that the two videos belong to this run, and that each shows the marker."
        )
    spikes = _spikes(xyz_mm, period_s)
    measured &= ~spikes
    filled = np.zeros_like(measured)
    for start, stop in true_spans(~measured):
        inner = start > 0 and stop < len(measured)
        filled[start:stop] = inner and (stop - start) * period_s <= max_fill_s + period_s / 100
    points_mm = np.where(measured[:, None], xyz_mm, np.nan)
    points_mm[filled] = smooth(xyz_mm, measured, FILL_CUTOFF_HZ, period_s)[filled]
    findings = _findings(time_s, measured, filled, spikes)
    return Track(time_s, points_mm, np.where(measured, reprojection_px, np.nan), filled, findings)


def _spikes(xyz_mm: Floats, period_s: float) -> Bools:
    """(n,) single fields that leave the path and return to it, as no thumb can."""
    off_mm = np.diff(xyz_mm, 4, axis=0, prepend=[[np.nan] * 3] * 3, append=[[np.nan] * 3] * 3) / 6
    own_mm = off_mm[1:-1]
    size_mm = np.linalg.norm(own_mm, axis=1)
    usual_mm = np.nanmedian(size_mm) if np.isfinite(size_mm).any() else 0.0
    limit_mm = max(SPIKE_MM * max(period_s / SPIKE_PERIOD_S, 1) ** 3, SPIKE_OVER_USUAL * usual_mm)
    # A spike puts each neighbour off by two thirds of its size, the other way.
    misfit_mm = np.linalg.norm([off_mm[:-2], off_mm[2:]] + 2 / 3 * own_mm, axis=2).max(axis=0)
    return (size_mm > limit_mm) & (misfit_mm < SPIKE_MISFIT * size_mm)


def _findings(time_s: Floats, measured: Bools, filled: Bools, spikes: Bools) -> tuple[Finding, ...]:
    findings = [
        Finding(
            "gap",
            f"No 3-D position for {time_s[stop] - time_s[start]:.2f} s; the cells are empty.",
            float(time_s[start]),
            float(time_s[stop]),
        )
        for start, stop in true_spans(~measured & ~filled)
        if start > 0 and stop < len(time_s)
    ]
    if filled.any():
        message = (
            f"Short gaps interpolated: {len(true_spans(filled))}, {filled.sum()} fields in all."
        )
        findings.append(Finding("gaps_filled", message))
    if spikes.any():
        message = f"Single fields far off the marker's path, taken as gaps: {spikes.sum()}."
        findings.append(Finding("spikes", message))
    return tuple(findings)
