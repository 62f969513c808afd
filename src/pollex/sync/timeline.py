"""One run on one clock: camera 1's, in seconds from its first field."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pollex.arrays import Floats, Ints
from pollex.findings import Finding


@dataclass(frozen=True)
class EegClock:
    """From camera 1's seconds to seconds from the EEG file's first sample."""

    trigger: str  # as the report names it, such as "Status, code 1"
    # (m, 4) start_s, end_s, offset_s, rate of each stretch that was recorded without a pause
    pieces: Floats

    def to_eeg(self, time_s: Floats) -> Floats:
        """NaN wherever the amplifier was not recording."""
        eeg_s = np.full(np.shape(time_s), np.nan)
        for start_s, end_s, offset_s, rate in self.pieces:
            inside = (time_s >= start_s) & (time_s <= end_s)
            eeg_s[inside] = offset_s + rate * time_s[inside]
        return eeg_s

    def from_eeg(self, eeg_s: Floats) -> Floats:
        """NaN wherever the EEG is not of this run."""
        time_s = np.full(np.shape(eeg_s), np.nan)
        for start_s, end_s, offset_s, rate in self.pieces:
            own_s = (eeg_s - offset_s) / rate
            time_s = np.where((own_s >= start_s) & (own_s <= end_s), own_s, time_s)
        return time_s


@dataclass(frozen=True)
class Timeline:
    """Both views of the marker at each field of camera 1, dropped fields included."""

    time_s: Floats  # (n,) evenly spaced from 0
    points_px: Floats  # (2, n, 2) NaN where that camera did not measure the marker
    field_index: Ints  # (2, n) each camera's nearest field in its file; -1 where it has none
    epipolar_px: Floats  # (n,) signed
    pulse_s: Floats  # (p,) every flash, as all recorders together place it
    uncertain_s: Floats  # (m, 2) stretches whose time is in doubt
    eeg: EegClock | None
    clocks: pd.DataFrame  # recorder, offset_s, rate_ppm, pulses, residual_rms_ms, method
    residuals: pd.DataFrame  # recorder, pulse_s, residual_ms
    findings: tuple[Finding, ...]  # the scans' too, on this clock and naming their camera
