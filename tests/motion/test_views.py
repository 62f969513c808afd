"""The same trials from any cameras, with or without a calibration."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pollex
from pollex.errors import PollexError
from pollex.geometry.triangulate import Rig, triangulate
from pollex.motion.positions import positions_table
from pollex.motion.registration import Recorded
from pollex.motion.results import read_motion, read_positions, write_motion, write_positions
from pollex.motion.steps import segment, track_motion, train
from pollex.sync.clock import Clock
from tests.motion.paths import (
    NAMES,
    PERIOD_S,
    PLACES_MM,
    SETTINGS,
    camera,
    path_mm,
    timeline,
    true_span_s,
)

CHAIN = np.array([0, 1, 2, 0, 2, 1, 0, 1, 2, 1, 0])
MOVES = [f"{NAMES[a]}-{NAMES[b]}" for a, b in pairwise(CHAIN)]
PULSE_S = 20 + 5.003 * np.arange(len(MOVES))
TIME_S = np.arange(0, 75, PERIOD_S)
RESTS_MM = PLACES_MM[CHAIN] + np.random.default_rng(0).normal(0, 1, (len(CHAIN), 3))
STROKES = [(t + 0.3, 0.4, step) for t, step in zip(PULSE_S, np.diff(RESTS_MM, axis=0), strict=True)]
ONSETS_S = [true_span_s([stroke])[0] for stroke in STROKES]
ASIDE_MM = np.array([-50.0, 40, -10])  # where the hand lies for the first 16 s
TRUE_MM = path_mm(TIME_S, RESTS_MM[0] + ASIDE_MM, [(16, 1, -ASIDE_MM), *STROKES])
CAMERAS = {
    "cam1": camera((0.1, 0.5, 0), name="cam1"),
    "cam2": camera((0.2, -0.5, 0), name="cam2"),
    "cam3": camera((0.7, 0, 0), name="cam3"),
}
MM = ["amplitude_mm", "path_mm", "peak_speed_mm_s"]


def filmed(cameras, hidden=None, pulse_s=PULSE_S, true_mm=TRUE_MM, **known):
    """`hidden` has, for some cameras, the fields in which they do not see the marker."""
    points_px = np.array([each.project(true_mm) for each in cameras.values()])
    points_px += np.random.default_rng(1).normal(0, 0.04, points_px.shape)
    for name, fields in (hidden or {}).items():
        points_px[list(cameras).index(name), fields] = np.nan
    return timeline(pulse_s, cameras=tuple(cameras), time_s=TIME_S, points_px=points_px, **known)


def first(count):
    return dict(list(CAMERAS.items())[:count])


def rig(count):
    return Rig(tuple(first(count).values()))


def during(trial, start_s=0.2, end_s=0.5):
    return np.abs(TIME_S - PULSE_S[trial] - (start_s + end_s) / 2) < (end_s - start_s) / 2


def assert_true(trials, tolerance_s=0.005):
    assert list(trials["status"]) == ["ok"] * len(MOVES)
    assert list(trials["move"]) == MOVES
    assert list(trials["onset_s"]) == pytest.approx(ONSETS_S, abs=tolerance_s)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("calibrated", [False, True])
def test_labels_and_times_need_no_calibration_and_no_second_camera(count, calibrated):
    trials = pollex.find_trials(filmed(first(count)), rig(count) if calibrated else None)
    assert_true(trials)
    assert (trials["views"] == count).all()
    if calibrated and count > 1:
        lengths_mm = np.linalg.norm(np.diff(RESTS_MM, axis=0), axis=1)
        assert list(trials["amplitude_mm"]) == pytest.approx(lengths_mm, abs=0.1)
    else:
        assert trials[MM].isna().all(axis=None)


@pytest.mark.parametrize("calibration", [None, rig(2)], ids=["pixels", "mm"])
def test_a_move_that_one_camera_saw_whole_keeps_its_label_and_times(calibration):
    hidden = {"cam1": during(1) | during(5, 0.2, 0.5), "cam2": during(3, -1, 2) | during(5, 0.6, 1)}
    trials = pollex.find_trials(filmed(first(2), hidden), calibration)
    assert list(trials["views"]) == [2, 1, 2, 1, 2, 0, 2, 2, 2, 2]
    assert trials.loc[5, "status"] == "tracking_lost"
    assert list(trials["move"].drop(5)) == MOVES[:5] + MOVES[6:]
    assert list(trials["onset_s"].drop(5)) == pytest.approx(np.delete(ONSETS_S, 5), abs=0.003)
    assert trials.loc[[1, 3], MM].isna().all(axis=None)


@pytest.mark.parametrize("blind", ["cam1", "cam2"])
@pytest.mark.parametrize("calibration", [None, rig(2)], ids=["pixels", "mm"])
def test_a_position_that_one_camera_never_sees_costs_no_trial(blind, calibration):
    hidden = {blind: np.linalg.norm(TRUE_MM - PLACES_MM[2], axis=1) < 12}
    trials = pollex.find_trials(filmed(first(2), hidden), calibration)
    assert_true(trials)
    assert list(trials["views"]) == [1 if "C" in move else 2 for move in MOVES]
    assert trials.loc[trials["views"] == 1, MM].isna().all(axis=None)


def test_a_bent_move_in_one_view_is_timed_as_that_camera_alone_would_time_it():
    bend_mm = np.array([0, 3.0, 0])
    bends = [(t + 0.25 + 0.3 * n, 0.25, (-1) ** n * bend_mm) for t in PULSE_S for n in (0, 1)]
    true_mm = TRUE_MM + path_mm(TIME_S, 0, bends)
    true_mm[:, 2] += 0.8 * true_mm[:, 1]  # depth, which a regression on one view would add
    hidden = {"cam2": during(3, -1, 2) | during(6, -1, 2)}
    both = pollex.find_trials(filmed(first(2), hidden, true_mm=true_mm), rig(2))
    alone = pollex.find_trials(filmed(first(1), true_mm=true_mm))
    assert list(both["onset_s"][[3, 6]]) == pytest.approx(alone["onset_s"][[3, 6]], abs=0.0011)


def test_a_last_correction_along_one_cameras_sight_counts_if_the_other_is_back_in_time():
    along_mm = 4 * Rotation.from_rotvec([0.1, 0.5, 0]).as_matrix()[2]  # cam1's axis
    correction = PULSE_S[3] + 0.62, 0.25, along_mm
    true_mm = TRUE_MM + path_mm(TIME_S, 0, [correction])
    run = filmed(first(2), {"cam2": during(3, 0.2, 0.6)}, true_mm=true_mm)
    trial = pollex.find_trials(run, rig(2)).iloc[3]
    assert (trial["status"], trial["views"]) == ("ok", 1)
    true_s = true_span_s([STROKES[3], correction])
    assert list(trial[["onset_s", "offset_s"]]) == pytest.approx(true_s, abs=0.003)


def test_a_short_gap_over_an_onset_costs_no_millimetres_if_another_camera_saw_it():
    trial = pollex.find_trials(filmed(first(2), {"cam2": during(0, 0.29, 0.37)}), rig(2)).iloc[0]
    length_mm = np.linalg.norm(RESTS_MM[1] - RESTS_MM[0])
    assert (trial["status"], trial["views"]) == ("ok", 1)
    assert list(trial[MM]) == pytest.approx(length_mm * np.array([1, 1, 1.875 / 0.4]), rel=0.01)


def test_names_need_a_look_if_camera_1_never_sees_a_position():
    for blind, kinds in (("cam1", ["order_unclear"]), ("cam2", [])):
        run = filmed(first(2), {blind: np.linalg.norm(TRUE_MM - PLACES_MM[1], axis=1) < 12})
        motion = track_motion(triangulate(run.points, rig(2)), run, SETTINGS)
        findings = train([Recorded("run", motion)], {}, SETTINGS).layout.findings
        assert [finding.kind for finding in findings] == kinds


def test_a_camera_that_never_sees_the_marker_costs_no_trial():
    assert_true(pollex.find_trials(filmed(first(2), {"cam2": slice(None)}), rig(2)))


def test_a_camera_that_looks_along_a_move_does_not_claim_to_have_seen_it():
    cameras = {"cam1": CAMERAS["cam1"], "cam2": camera((0, np.pi / 2, 0), name="cam2")}
    run = filmed(cameras, {"cam1": during(2, -1, 2)})  # from C to A
    trials = pollex.find_trials(run, Rig(tuple(cameras.values())))
    assert trials.loc[2, "status"] == "tracking_lost"
    assert list(trials["move"].drop(2)) == MOVES[:2] + MOVES[3:]


def subject_trials(*runs):
    """Each run is (timeline, rig, session)."""
    recorded = [
        Recorded(str(n), track_motion(triangulate(run.points, own), run, SETTINGS), None, session)
        for n, (run, own, session) in enumerate(runs)
    ]
    learnt = train(recorded, {}, SETTINGS)
    return [
        segment(each.name, each.motion, run, learnt.model, learnt.layout, SETTINGS)[1].table
        for each, (run, *_) in zip(recorded, runs, strict=True)
    ]


def test_a_subjects_runs_may_differ_in_their_cameras_and_keep_their_own_millimetres():
    runs = (filmed({"cam2": CAMERAS["cam2"]}), None, ""), (filmed(first(3)), rig(3), "")
    lone, calibrated = subject_trials(*runs)
    assert_true(lone)
    assert_true(calibrated)
    assert calibrated[MM].notna().all(axis=None)


def test_a_camera_that_was_set_up_anew_for_a_session_gives_the_same_names():
    monday = filmed(first(1)), None, "ses-1"
    friday = filmed({"cam1": camera((0.2, 0.3, 0.2), 2500)}), None, "ses-2"
    for trials in subject_trials(monday, friday):
        assert_true(trials)
    upside_down = filmed({"cam1": camera((0, 0, np.pi))}), None, "ses-2"
    with pytest.raises(PollexError, match="Name one rest at each position"):
        subject_trials(monday, upside_down)


def test_flashes_before_the_task_are_no_trials():
    tested_s = np.r_[0.5, 1.5, 2.5, PULSE_S]  # a test of the lamp, and then a pause
    assert_true(pollex.find_trials(filmed(first(1), pulse_s=tested_s)))
    running_s, eeg = np.r_[5, 10, PULSE_S], {"eeg.edf": Clock(np.array([[18.0, 99, -18, 1]]))}
    trigger = np.array(["", "", "", *"123456789"])
    trials = pollex.find_trials(filmed(first(1), pulse_s=running_s, eeg=eeg, trigger=trigger))
    assert_true(trials)
    assert list(trials["trigger"].fillna("")) == list(trigger[2:])


def test_a_flash_with_a_trigger_is_a_trial_though_the_marker_is_lost():
    eeg = {"eeg.edf": Clock(np.array([[0.0, 99, 0, 1]]))}
    run = filmed(first(1), {"cam1": TIME_S > 57}, eeg=eeg, trigger=np.full(10, "1"))
    assert list(pollex.find_trials(run)["status"]) == ["ok"] * 8 + ["tracking_lost"] * 2


def test_each_trial_names_its_eeg_file_and_has_no_time_from_another():
    join_s = PULSE_S[4] + 0.1  # between a flash and its move
    eeg = {
        "eeg-1.edf": Clock(np.array([[PULSE_S[1] - 1, join_s, -20, 1]])),
        "eeg-2.edf": Clock(np.array([[join_s + 0.1, 99, -join_s, 1]])),
    }
    trials = pollex.find_trials(filmed(first(1), eeg=eeg))
    assert list(trials["eeg_file"].fillna("")) == ["", *["eeg-1.edf"] * 4, *["eeg-2.edf"] * 5]
    assert list(np.flatnonzero(trials["eeg_onset_s"].isna())) == [0, 4]
    assert trials.loc[5, "eeg_onset_s"] == pytest.approx(ONSETS_S[5] - join_s, abs=0.005)


def test_positions_in_pixels_claim_no_millimetres_and_survive_the_work_files(tmp_path):
    run, file = filmed(first(2), {"cam1": during(0)}), tmp_path / "work.parquet"
    write_motion(file, track_motion(triangulate(run.points, None), run, SETTINGS))
    motion = read_motion(file)
    learnt = train([Recorded("run", motion)], {}, SETTINGS)
    write_positions(file, segment("run", motion, run, learnt.model, learnt.layout, SETTINGS)[0])
    positions = read_positions(file)
    table = positions_table(motion.track, positions)
    assert table.filter(like="_mm").isna().all(axis=None)
    np.testing.assert_allclose(table[["x_px", "y_px"]], run.points_px[0], atol=0.001)
    assert list(table["position"][np.searchsorted(TIME_S, PULSE_S)]) == [m[0] for m in MOVES]
    rings_px = positions.places_px[1, 5]
    np.testing.assert_allclose(rings_px, CAMERAS["cam2"].project(PLACES_MM), atol=4)
