"""On ideal footage an error can only be the methods' own, so these bounds are tight."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

import pollex
from pollex.geometry.triangulate import triangulate
from pollex.simulate.scenario import IDEAL, TINY
from pollex.simulate.subject import simulate_subject


def test_ideal_footage_gives_a_twentieth_of_a_millimetre_and_sharp_offsets(tmp_path):
    scenario = replace(TINY, look=IDEAL, natural=False, eeg=None)
    truth = simulate_subject(tmp_path, scenario).runs["run-1"]
    rig = pollex.calibrate([tmp_path / "calibration.toml"]).rig
    videos = {path.stem: path for path in sorted(tmp_path.glob("run-1/*.dv"))}
    timeline = pollex.synchronise({name: pollex.track_video([videos[name]]) for name in videos})
    for path in videos.values():
        path.unlink()
    trials, track = pollex.find_trials(timeline, rig), triangulate(timeline.points, rig).dropna()

    for column in ("pulse_s", "onset_s", "offset_s"):
        np.testing.assert_allclose(trials[column], truth.trials[column], atol=0.005)
    for column in ("amplitude_mm", "path_mm", "peak_speed_mm_s"):
        np.testing.assert_allclose(trials[column], truth.trials[column], rtol=0.02)
    got = track[["x_mm", "y_mm", "z_mm"]].to_numpy()
    want = truth.performance.position_mm(track["time_s"].to_numpy())
    got, want = got - got.mean(axis=0), want - want.mean(axis=0)
    error = Rotation.align_vectors(want, got)[0].apply(got) - want
    assert np.sqrt((error**2).sum(axis=1).mean()) < 0.05
