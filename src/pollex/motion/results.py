"""What the motion stages hand on."""

from dataclasses import dataclass

import pandas as pd

from pollex.arrays import Bools, Floats, Names
from pollex.findings import Finding


@dataclass(frozen=True)
class Track:
    """The marker at each field of camera 1, in the frame of the run's calibration."""

    time_s: Floats  # (n,) evenly spaced
    xyz_mm: Floats  # (n, 3) not smoothed; NaN where unknown
    reprojection_px: Floats  # (n,)
    filled: Bools  # (n,) interpolated across a short gap
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Layout:
    """Where a subject's positions lie, and how they got their names."""

    names: tuple[str, ...]  # of the positions that were visited
    centres_mm: Floats  # (k, 3) in the first run's frame
    covariances_mm2: Floats  # (k, 3, 3) as the classifier sees the classes
    centres_px: Floats  # (k, 2) in camera 1 of the first run
    # labels: by labels.csv; model: by an applied model; order: left to right in camera 1;
    # neutral: the names say nothing about the place
    naming: str
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Positions:
    """The class of each field of one run."""

    position: Names  # (n,) empty in transit, where unknown, and where unlike any class
    # (n, 3) where the classifier sees the marker: in the first run's frame, less the hand's drift
    aligned_mm: Floats
    rests: pd.DataFrame  # start_s, end_s, position, confidence, x_mm, y_mm, z_mm (aligned)


@dataclass(frozen=True)
class Trials:
    """One run, cut at its pulses."""

    table: pd.DataFrame  # trials.csv
    moves: pd.DataFrame  # every move: onset_s, offset_s, eeg_onset_s, eeg_offset_s, trial (or NA)
    speed_mm_s: Floats  # (n,) at each field
    findings: tuple[Finding, ...] = ()
