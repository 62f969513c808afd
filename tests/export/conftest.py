"""Results as the workflow would leave them, made from a simulated truth with no video."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pollex.export.runs import ExportRun, read_runs
from pollex.geometry.calibration import Calibration
from pollex.geometry.camera import Camera
from pollex.geometry.triangulate import Rig
from pollex.motion.results import Motion, Positions, Track, Trials, write_motion, write_positions
from pollex.simulate.optics import aim
from pollex.simulate.truth import RunTruth, draw_run
from pollex.sync.clock import Clock
from pollex.sync.timeline import Timeline, write_timeline
from pollex.work import write_json

GAP, FILLED = slice(20, 40), slice(50, 53)


@dataclass(frozen=True)
class Stored:
    files: SimpleNamespace
    run: ExportRun
    truth: RunTruth
    track: Track
    trials: pd.DataFrame


def store_run(folder, scenario, run=1, pieces=None, board_pose=None):
    """Trial 2 is corrected, for a reason that looks like a formula."""
    truth = draw_run(scenario, run)
    time_s = np.arange(int(truth.performance.duration_s * 50)) / 50
    xyz_mm, filled = truth.performance.position_mm(time_s), np.zeros(len(time_s), bool)
    xyz_mm[GAP], filled[FILLED] = np.nan, True
    errors_px = np.zeros(len(time_s))
    track = Track(time_s, xyz_mm, errors_px, filled, epipolar_px=errors_px)

    clock = None if pieces is None else Clock(np.array(pieces, float))
    to_eeg = clock.to_own if clock else lambda time_s: time_s * np.nan
    trials, moves = truth.trials.copy(), truth.moves.copy()
    for table, column in ((trials, "pulse_s"), (trials, "onset_s"), (moves, "onset_s")):
        table[f"eeg_{column}"] = to_eeg(table[column].to_numpy())
    trials.loc[1, ["corrected", "reason"]] = ["onset", '=1+1\t"<script>\n']
    begun, ended = (np.searchsorted(moves[edge], time_s) for edge in ("onset_s", "offset_s"))
    position = np.where(begun == ended, truth.performance.rest_names[ended], "")

    lenses = [aim(camera) for camera in scenario.cameras]
    cameras = tuple(
        Camera(f"cam{n}", (720, 576), lens.matrix, lens.distortions, np.zeros(3), np.zeros(3))
        for n, lens in enumerate(lenses, start=1)
    )
    results = {
        "calibration": Calibration(Rig(cameras), "calibration.toml", board_pose=board_pose),
        "timeline": Timeline(
            time_s=time_s,
            points_px=np.array([lens.project(xyz_mm) for lens in lenses]),
            field_index=np.full((2, len(time_s)), -1),
            pulse_s=truth.performance.pulse_s,
            uncertain_s=np.empty((0, 2)),
            eeg={"eeg.fif": clock} if clock else {},
            cameras=("cam1", "cam2"),
            trigger=np.full(len(trials), "S 1"),
            clocks=pd.DataFrame(),
            residuals=pd.DataFrame(),
            findings=(),
        ),
        "motion": Motion(track, (), np.empty((0, 2)), (), xyz_mm, 1.0, 5.0),
        "positions": Positions(position, xyz_mm, pd.DataFrame(), np.empty(0), np.empty(0)),
        "trials": Trials(trials, moves, np.zeros(len(time_s))),
    }
    folder.mkdir(parents=True)
    suffixes = {"timeline": "parquet", "motion": "parquet", "positions": "parquet"}
    writers = {"timeline": write_timeline, "motion": write_motion, "positions": write_positions}
    files = SimpleNamespace(
        **{name: folder / f"{name}.{suffixes.get(name, 'json')}" for name in results}
    )
    for name, result in results.items():
        writers.get(name, write_json)(getattr(files, name), result)
    by_run = SimpleNamespace(**{kind: {"run-1": path} for kind, path in vars(files).items()})
    (exported,) = read_runs(by_run, {"run-1": results["timeline"]}, simulated=True)
    return Stored(files, exported, truth, track, trials)


@pytest.fixture(scope="session")
def store():
    return store_run
