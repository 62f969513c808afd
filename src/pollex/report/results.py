"""All that the stages found out about one subject, as the report receives it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pollex.arrays import Bools, Floats
from pollex.classify.compare import Comparison
from pollex.config.settings import Settings
from pollex.eeg.results import SubjectAnalysis
from pollex.findings import Finding
from pollex.geometry.calibration import Calibration
from pollex.geometry.checks import Agreement
from pollex.motion.results import Layout, Motion, Positions, Trials
from pollex.report.drawings import Drawings
from pollex.sync.timeline import Timeline

if TYPE_CHECKING:  # the dataset's report need not wait for the readers of EEG and video
    from pollex.eeg.emg import Muscle
    from pollex.tracking.scan import Scan


@dataclass(frozen=True)
class RunResults:
    name: str
    videos: list[list[Path]]  # each camera's parts
    calibration: Calibration | None  # one object for all runs that share it
    scans: "tuple[Scan, ...]"
    timeline: Timeline
    motion: Motion
    positions: Positions
    trials: Trials
    agreement: Agreement = field(default_factory=Agreement)  # with the calibration

    def rows_within(self, start_s: float, end_s: float) -> slice:
        """The fields of a stretch of time."""
        time_s = self.timeline.time_s
        return slice(*np.searchsorted(time_s, [start_s, end_s + 1e-9]).tolist())

    def hand_px(self, camera: int) -> Floats:
        """(m, 2) where that camera saw the marker in the trials; never at set-up, or on leaving."""
        table, timeline = self.trials.table, self.timeline
        ok = table[table["status"] == "ok"]
        times_s = (ok[["onset_s", "offset_s"]] if len(ok) else table["pulse_s"]).to_numpy(float)
        rows = np.searchsorted(timeline.time_s[:-1], times_s[np.isfinite(times_s)])
        points_px = timeline.points_px[camera, rows]
        points_px = points_px[np.isfinite(points_px[:, 0])]
        return points_px if len(points_px) else self.scans[camera].scene.marker_px[None, :2]

    @property
    def moving(self) -> Bools:
        """(n,) measured in transit."""
        return self.motion.track.measured & (self.motion.rest < 0)

    @property
    def resting(self) -> Bools:
        """(n,) measured at rest."""
        return self.motion.track.measured & (self.motion.rest >= 0)


@dataclass(frozen=True)
class SubjectResults:
    name: str
    simulated: bool
    settings: Settings
    runs: tuple[RunResults, ...]
    layout: Layout
    comparison: Comparison
    analysis: SubjectAnalysis | None  # None without EEG
    findings: tuple[Finding, ...] = ()  # about its files, and its runs that failed
    muscle: "Muscle | None" = None  # None without EMG
    drawings: Drawings = field(default_factory=Drawings)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The rows of every run's trials.csv, with `run`."""
        tables = [run.trials.table.assign(run=run.name) for run in self.runs]
        return pd.concat(tables, ignore_index=True)

    @property
    def calibrations(self) -> list[tuple[list[str], Calibration]]:
        """Each calibration once, with the runs that use it."""
        distinct = {id(run.calibration): run.calibration for run in self.runs if run.calibration}
        return [
            ([run.name for run in self.runs if run.calibration is calibration], calibration)
            for calibration in distinct.values()
        ]
