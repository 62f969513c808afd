"""From triangulated points to a track: short gaps are filled and marked, long ones stay."""

import numpy as np

from pollex.arrays import Bools, Floats, true_spans
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.motion.results import Track
from pollex.motion.smoothing import smooth

FILL_CUTOFF_HZ = 15.0
MIN_SEEN_S = 1.0


def fill_gaps(time_s: Floats, xyz_mm: Floats, reprojection_px: Floats, max_fill_s: float) -> Track:
    """Interpolate gaps of up to `max_fill_s`. Measured points stay as they are."""
    period_s = float(time_s[1] - time_s[0])
    measured = np.isfinite(xyz_mm).all(axis=1)
    if measured.sum() * period_s < MIN_SEEN_S:
        raise PollexError(
            f"both cameras see the marker together for less than {MIN_SEEN_S:g} s. "
            "Check that the two videos belong to this run, and that each shows the marker."
        )
    filled = np.zeros_like(measured)
    for start, stop in true_spans(~measured):
        inner = start > 0 and stop < len(measured)
        filled[start:stop] = inner and (stop - start) * period_s <= max_fill_s + period_s / 100
    points_mm = np.where(measured[:, None], xyz_mm, np.nan)
    points_mm[filled] = smooth(xyz_mm, measured, FILL_CUTOFF_HZ, period_s)[filled]
    findings = _findings(time_s, measured, filled)
    return Track(time_s, points_mm, np.where(measured, reprojection_px, np.nan), filled, findings)


def _findings(time_s: Floats, measured: Bools, filled: Bools) -> tuple[Finding, ...]:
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
    return tuple(findings)
