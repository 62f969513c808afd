"""One run on one clock: the first camera's, in seconds from its first field."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pollex import intervals
from pollex.arrays import Floats, Ints, Names, Table
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.sync.clock import Clock
from pollex.sync.match import Edges, match_trains
from pollex.work import read_json, read_table, write_json, write_table


@dataclass(frozen=True)
class Timeline:
    """Every view of the marker at each field of the first camera, lost fields included."""

    cameras: tuple[str, ...]  # "cam1", ...; c in all
    time_s: Floats  # (n,) evenly spaced from 0
    points_px: Floats  # (c, n, 2) NaN where a camera has no marker, or none with a trusted time
    field_index: Ints  # (c, n) each camera's nearest field in its file; -1 where it has none
    pulse_s: Floats  # (p,) every flash, as all recorders together place it
    trigger: Names  # (p,) the code or text of its trigger; "" if it has none
    uncertain_s: Floats  # (m, 2) intervals in which the run's clock or the EEG's is not trusted
    eeg: dict[str, Clock]  # by `privacy.eeg_names`; no two cover the same time
    clocks: Table  # recorder, offset_s, rate_ppm, pulses, residual_rms_ms, method
    residuals: Table  # recorder, pulse_s, residual_ms
    findings: tuple[Finding, ...]  # the scans' too, on this clock and naming their camera
    eeg_checksums: dict[str, int] = field(default_factory=dict)  # of each file's samples

    def to_eeg(self, time_s: ArrayLike) -> Floats:
        """Seconds from the first sample of the EEG file that covers each time; NaN if none does."""
        eeg_s = np.full(np.shape(time_s), np.nan)
        for clock in self.eeg.values():
            eeg_s = np.fmax(eeg_s, clock.to_own(time_s))
        return eeg_s

    def eeg_file(self, time_s: ArrayLike) -> Names:
        """The name of the EEG file that covers each time; "" if none does."""
        names = np.full(np.shape(time_s), "")
        for name, clock in self.eeg.items():
            names = np.where(np.isfinite(clock.to_own(time_s)), name, names)
        return names

    @property
    def points(self) -> pd.DataFrame:
        """A row for each field: `time_s`, then `cam1_x_px`, `cam1_y_px` and so on."""
        columns = {
            f"{camera}_{axis}_px": values
            for camera, points_px in zip(self.cameras, self.points_px, strict=True)
            for axis, values in zip("xy", points_px.T, strict=True)
        }
        return pd.DataFrame({"time_s": self.time_s, **columns})

    @property
    def pulses(self) -> pd.DataFrame:
        """A row for each flash: `pulse_s`, `eeg_file`, `eeg_pulse_s` and `trigger`."""
        return pd.DataFrame(
            {
                "pulse_s": self.pulse_s,
                "eeg_file": self.eeg_file(self.pulse_s),
                "eeg_pulse_s": self.to_eeg(self.pulse_s),
                "trigger": self.trigger,
            }
        )


def write_timeline(path: Path, timeline: Timeline) -> None:
    """Write the fields to `path`, a .parquet file, and the pulses and clocks beside it."""
    indices = zip(timeline.cameras, timeline.field_index, strict=True)
    write_table(path, timeline.points.assign(**{f"{camera}_field": i for camera, i in indices}))
    notes = replace(timeline, time_s=np.empty(0), points_px=np.empty(0))
    write_json(path.with_suffix(".json"), replace(notes, field_index=np.empty(0, int)))


def read_timeline(path: Path) -> Timeline:
    """What `write_timeline` wrote."""
    table, notes = read_table(path), read_json(path.with_suffix(".json"), Timeline)
    return replace(
        notes,
        time_s=table["time_s"].to_numpy(),
        points_px=np.stack([table[[f"{c}_x_px", f"{c}_y_px"]] for c in notes.cameras]),
        field_index=np.stack([table[f"{camera}_field"] for camera in notes.cameras]),
    )


def compare_runs(timelines: Mapping[str, Timeline]) -> tuple[Finding, ...]:
    """A finding for each two runs, or EEG files of one tape, whose flashes come alike.

    Only the intervals between flashes tie an EEG file to its video, so such files may be swapped.

    Parameters
    ----------
    timelines
        One subject's, by the name of their run.

    Raises
    ------
    PollexError
        If one stretch of EEG fits two runs.
    """
    parts = [
        (run, file, timeline.pulses[timeline.eeg_file(timeline.pulse_s) == file], checksum)
        for run, timeline in timelines.items()
        for file, checksum in timeline.eeg_checksums.items()
    ]
    findings = []
    for (run, file, first, checksum), (other_run, other_file, second, other) in combinations(
        parts, 2
    ):
        eeg_s = [
            each.eeg_pulse_s[each.trigger != ""].agg(["min", "max"]) for each in (first, second)
        ]
        if checksum == other and len(shared_s := intervals.intersection(*eeg_s)):
            raise PollexError(
                f"{run} and {other_run} both fit the same EEG, from {shared_s[0, 0]:.0f} s of "
                f"{file} on: their flashes come at the same intervals. Give each run its own EEG "
                "file, or its place in the file under eeg.first_flash_s, or skip one."
            )
        a, b = (each.pulse_s.to_numpy() for each in (first, second))
        if match_trains(Edges(a, a), Edges(b, b)).significant:
            text = (
                f"The flashes of {run} ({file}) and {other_run} ({other_file}) come at the same "
                "intervals, so they cannot show whose EEG is whose. Check that it is not swapped."
            )
            findings.append(Finding("repeated_flashes", text))
    return tuple(findings)
