"""What the motion stages hand on."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pollex.arrays import Bools, Floats, Ints, Names
from pollex.findings import Finding

STATUSES = (
    "excluded",
    "timing_uncertain",
    "tracking_lost",
    "no_move",
    "multiple",
    "early",
    "uncertain",
    "ok",
)


@dataclass(frozen=True)
class Track:
    """The marker at each field of camera 1, in the frame of the run's calibration."""

    time_s: Floats  # (n,) evenly spaced
    xyz_mm: Floats  # (n, 3) not smoothed; NaN where unknown
    reprojection_px: Floats  # (n,)
    filled: Bools  # (n,) interpolated across a short gap
    findings: tuple[Finding, ...] = ()

    @property
    def period_s(self) -> float:
        return float(self.time_s[1] - self.time_s[0])

    @property
    def measured(self) -> Bools:
        return ~np.isnan(self.xyz_mm[:, 0]) & ~self.filled


@dataclass(frozen=True)
class Move:
    """One displacement of the marker. Where it is hidden, its times only bound it."""

    onset_s: float
    offset_s: float
    hidden: bool = False  # a gap hides its onset, its end, or too much of its middle
    amplitude_mm: float = float("nan")
    path_mm: float = float("nan")
    peak_speed_mm_s: float = float("nan")


@dataclass(frozen=True)
class Motion:
    """A track as moves, and the rests between them: rest i ends where move i begins."""

    track: Track
    moves: tuple[Move, ...]
    rest: Ints  # (n,) the rest that each field belongs to; -1 in transit and where unknown
    speed_mm_s: Floats  # (n,) lightly smoothed, for plots; NaN where unknown

    @property
    def latest_rest(self) -> Ints:
        """(n,) as `rest`, but a field in transit or unknown counts to the rest before it."""
        return np.maximum.accumulate(self.rest).clip(min=0)


@dataclass(frozen=True)
class Alignment:
    """Takes one run to where the classifier works: the first run's frame, less the drift."""

    rotation: Floats  # (3, 3)
    shift_mm: Floats  # (rests, 3) added after the rotation
    doubtful: tuple[int, ...] = ()  # rests whose shift may be that of the other side of a jolt

    def apply(self, motion: Motion) -> Floats:
        """(n, 3) the run's track, aligned."""
        return motion.track.xyz_mm @ self.rotation.T + self.shift_mm[motion.latest_rest]

    def undo(self, aligned_mm: Floats, rest: int) -> Floats:
        """Where aligned points lie in the run's own frame, during that rest."""
        return (aligned_mm - self.shift_mm[rest]) @ self.rotation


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
    alignments: dict[str, Alignment] = field(default_factory=dict)  # by run


@dataclass(frozen=True)
class Positions:
    """The class of each field of one run."""

    position: Names  # (n,) empty in transit, where unknown, and where unlike any class
    # (n, 3) where the classifier sees the marker: in the first run's frame, less the hand's drift
    aligned_mm: Floats
    # One row for each rest: start_s, end_s, position, confidence, x_mm, y_mm, z_mm (aligned), and
    # the class just after the move before and just before the move after it: arrival,
    # arrival_confidence, departure, departure_confidence. One unseen or in doubt holds NaN and "".
    rests: pd.DataFrame


@dataclass(frozen=True)
class Trials:
    """One run, cut at its pulses."""

    table: pd.DataFrame  # trials.csv
    moves: pd.DataFrame  # every move: onset_s, offset_s, eeg_onset_s, eeg_offset_s, trial (or NA)
    speed_mm_s: Floats  # (n,) at each field
    findings: tuple[Finding, ...] = ()
