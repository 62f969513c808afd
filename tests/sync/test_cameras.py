from dataclasses import replace

import numpy as np
import pytest

from pollex.errors import PollexError
from pollex.findings import Finding
from tests.sync.lab import Lab


def changed(lab, camera, **changes):
    setattr(lab, camera, replace(getattr(lab, camera), **changes))
    return lab


def kinds(timeline):
    return [finding.kind for finding in timeline.findings]


def assert_right(lab, timeline, marked=(), fewer_views=(), clock_ms=6, path_mm=0.04):
    """No trial but those named is in doubt, and all that are not in doubt are right."""
    errors = lab.errors(timeline)
    assert set(np.flatnonzero(errors.marked)) <= set(marked)
    sure = errors[~errors.marked]
    assert np.abs(sure.clock_ms).max() < clock_ms
    assert not (sure.path_mm > path_mm).any()
    assert sure.worst_px.max() < max(0.3, 10 * path_mm)
    assert set(np.flatnonzero(errors.views < len(timeline.cameras))) <= {*marked, *fewer_views}
    assert not (sure.eeg_ms > 10).any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("exposure_s", [0.001, 0.004, 0.02])
def test_a_clean_run(seed, exposure_s):
    lab = Lab(seed, trials=24)
    for camera in ("cam1", "cam2"):
        changed(lab, camera, exposure_s=exposure_s)
    timeline = lab.timeline()
    assert_right(lab, timeline, path_mm=0.025)
    assert np.sqrt(np.mean(lab.errors(timeline).clock_ms ** 2)) < 2.5
    assert timeline.clocks.rate_ppm[1] == pytest.approx(lab.cam2.ppm - lab.cam1.ppm, abs=3)
    assert not timeline.findings


@pytest.mark.parametrize("camera", ["cam1", "cam2"])
@pytest.mark.parametrize("period_s", [1001 / 60000, 0.04])
def test_cameras_of_different_rates(camera, period_s):
    lab = changed(Lab(4), camera, period_s=period_s)
    assert_right(lab, lab.timeline())


@pytest.mark.parametrize("camera", ["cam1", "cam2"])
@pytest.mark.parametrize("frames", [1, 12])
@pytest.mark.parametrize("after_flash_s", [-2, 0.1])
def test_a_drop_that_the_file_hides_is_placed_while_the_thumb_rests(camera, frames, after_flash_s):
    lab = Lab(5)
    lab.onset_s[8], lab.bows_mm[8] = lab.pulse_s[8] + 1, (0, 2, 0)
    changed(lab, camera, losses=((lab.pulse_s[8] + after_flash_s, 0.04 * frames, "nothing"),))
    timeline = lab.timeline(triggers=None)
    assert_right(lab, timeline, clock_ms=10)
    assert kinds(timeline) == ["hidden_drop"]
    rows = np.diff(np.flatnonzero(timeline.field_index[int(camera == "cam2")] >= 0))
    assert (rows - 1).sum() == pytest.approx(2 * frames, abs=1)


@pytest.mark.parametrize("camera", ["cam1", "cam2"])
@pytest.mark.parametrize("trial", [8, 19])
@pytest.mark.parametrize("share", [0.15, 0.5])
def test_a_hidden_drop_within_a_move_costs_that_view_of_it(camera, trial, share):
    lab = Lab(6)
    at_s = lab.onset_s[trial] + share * lab.duration_s[trial]
    timeline = changed(lab, camera, losses=((at_s, 0.08, "nothing"),)).timeline()
    # After the last move no anchor tells which camera lost the frames.
    assert_right(lab, timeline, marked=[19], fewer_views=[trial])
    assert lab.errors(timeline).views[trial] < 2


@pytest.mark.parametrize("with_eeg", [True, False])
def test_without_a_timecode_it_takes_the_eeg_to_vouch_for_the_other_view(with_eeg):
    lab = Lab(6)
    changed(lab, "cam2", losses=((lab.onset_s[8] + 0.2, 0.08, "nothing"),))
    scans = replace(lab.scan(0), counts_frames=False), lab.scan(1)
    timeline = lab.timeline("usual" if with_eeg else None, scans)
    assert_right(lab, timeline, marked=[8], fewer_views=[8], clock_ms=10)
    assert lab.errors(timeline).marked[8] != with_eeg


@pytest.mark.parametrize("camera", [0, 1])
def test_a_repeat_that_stands_for_no_lost_frame_is_taken_out(camera):
    lab = Lab(22)
    scans = [replace(lab.scan(n), counts_frames=False) for n in (0, 1)]
    time_s = scans[camera].time_s
    at_s = (lab.cam1, lab.cam2)[camera].local(lab.pulse_s[8] + 3)
    scans[camera] = replace(scans[camera], time_s=time_s + 0.04 * (time_s > at_s))
    timeline = lab.timeline(scans=tuple(scans))
    assert_right(lab, timeline)
    assert kinds(timeline) == ["padded_frames"]


def test_a_break_does_not_hide_a_drop_in_the_move_before_it():
    lab = Lab(6)
    in_move_s = lab.onset_s[8] + 0.4 * lab.duration_s[8]
    losses = (in_move_s, 0.08, "nothing"), (lab.pulse_s[9] - 0.1, 1.3, "break")
    timeline = changed(lab, "cam2", losses=losses).timeline(triggers=None)
    assert_right(lab, timeline, fewer_views=[8, 9], clock_ms=10)
    assert lab.errors(timeline).views[8] == 1  # camera 1's timecode covers it


def test_a_leap_in_both_views_marks_its_move():
    lab = Lab(23)
    scans = []
    for n, camera in enumerate((lab.cam1, lab.cam2)):
        scan = lab.scan(n)
        at_s = camera.local(lab.onset_s[-1] + 0.1)
        rows = np.delete(np.arange(len(scan.time_s)), round(at_s / 0.02) + np.arange(6))
        rows = np.r_[rows, np.full(6, rows[-1])]
        scans.append(replace(scan, candidates_px=scan.candidates_px[rows], lamp=scan.lamp[rows]))
    timeline = lab.timeline(None, tuple(scans))
    assert lab.errors(timeline).marked.tolist() == [False] * 19 + [True]
    assert "unplaced_drop" in kinds(timeline)


@pytest.mark.parametrize("camera", [0, 1])
@pytest.mark.parametrize("trial", [0, 19])
def test_an_end_that_a_knock_shifts_along_the_epipolar_lines_is_left_out(camera, trial):
    lab = Lab(24)
    scans = [lab.scan(0), lab.scan(1)]
    side = 1 if trial else -1
    at_s = lab.pulse_s[trial] - 2 * side
    shifted = side * ((lab.cam1, lab.cam2)[camera].true(scans[camera].time_s) - at_s) > 0
    scans[camera].candidates_px[shifted, 0, 0] += 6
    timeline = lab.timeline(scans=tuple(scans))
    assert kinds(timeline) == ["knocked_camera"]
    path_mm = lab.errors(timeline).path_mm
    assert np.flatnonzero(np.isnan(path_mm)).tolist() == [trial]
    assert np.nanmax(path_mm) < 0.04


def test_a_lamp_that_one_camera_loses_is_reported():
    lab = Lab(25)
    timeline = changed(lab, "cam1", covered_s=((lab.pulse_s[12] - 1, lab.end_s),)).timeline()
    assert_right(lab, timeline)
    assert [f.message for f in timeline.findings] == [
        "Camera 1 shows a dark lamp at 8 of the flashes."
    ]


def test_only_the_eeg_shows_a_drop_in_both_cameras():
    lab = Lab(7)
    for camera in ("cam1", "cam2"):
        changed(lab, camera, losses=((lab.pulse_s[9] + 3, 0.2, "nothing"),))
    timeline = lab.timeline()
    assert_right(lab, timeline, marked=[9])
    assert kinds(timeline) == ["unplaced_drop"]


@pytest.mark.parametrize("seed", range(12))
def test_many_hidden_drops_leave_no_trial_wrong(seed):
    lab = Lab(seed)
    for camera in ("cam1", "cam2"):
        starts_s = np.sort(lab.rng.uniform(lab.pulse_s[1], lab.pulse_s[-2], 3))
        losses = [(at_s, 0.04 * lab.rng.integers(1, 13), "nothing") for at_s in starts_s]
        changed(lab, camera, losses=losses)
    timeline = lab.timeline()
    assert_right(lab, timeline, marked=range(20), clock_ms=10)
    errors = lab.errors(timeline)
    assert (errors.marked | (errors.views < 2)).sum() <= 6


@pytest.mark.parametrize("camera", ["cam1", "cam2"])
@pytest.mark.parametrize("trial", [0, 8, 16])
def test_the_other_camera_measures_a_pause(camera, trial):
    lab = Lab(8)
    timeline = changed(lab, camera, losses=((lab.pulse_s[trial] + 2, 11.313, "break"),)).timeline()
    assert_right(lab, timeline, fewer_views=[trial + 1, trial + 2], path_mm=0.06)
    assert kinds(timeline) == ["pause"]


def test_a_pause_as_long_as_one_interval_pairs_no_flash_twice():
    lab = Lab(8)
    pause = lab.pulse_s[8] + 2, lab.pulse_s[9] - lab.pulse_s[8], "break"
    timeline = changed(lab, "cam2", losses=(pause,)).timeline()
    assert_right(lab, timeline, fewer_views=[9], path_mm=0.06)
    assert kinds(timeline) == ["pause"]


def test_the_eeg_measures_a_pause_of_both_cameras_and_keeps_its_flashes():
    lab = Lab(9)
    changed(lab, "cam1", losses=((lab.pulse_s[7] + 2, 14.111, "break"),))
    changed(lab, "cam2", losses=((lab.pulse_s[7] + 3, 12.777, "break"),))
    timeline = lab.timeline()
    assert_right(lab, timeline, marked=[7, 8, 9, 10], path_mm=0.5)  # 2 ms off the true clock
    assert kinds(timeline).count("unfilmed_flash") == 2


def test_parts_that_follow_on_are_joined():
    lab = Lab(10)
    changed(lab, "cam1", losses=((lab.pulse_s[7] + 2, 0, "break"),))
    changed(lab, "cam2", losses=((lab.pulse_s[7] + 4, 0, "break"),))
    assert_right(lab, lab.timeline())


def test_an_end_that_cannot_be_placed_is_left_to_the_other_camera():
    lab = Lab(11)
    timeline = changed(lab, "cam2", losses=((lab.pulse_s[-1] - 1, 3, "break"),)).timeline()
    assert_right(lab, timeline, fewer_views=[19])
    assert np.isnan(timeline.points_px[1, timeline.time_s > timeline.pulse_s[-1]]).all()


@pytest.mark.parametrize("camera", ["cam1", "cam2"])
def test_a_camera_without_the_lamp_follows_the_motion(camera):
    lab = changed(Lab(12), camera, lamp=False)
    changed(lab, "cam2", losses=((lab.pulse_s[5] - 2, 0.12, "nothing"),))
    timeline = lab.timeline()
    assert_right(lab, timeline)
    assert kinds(timeline) == ["hidden_drop", "no_lamp"]


def test_another_blinking_light_is_not_the_lamp():
    lab = Lab(13)
    first, second = lab.scan(0), lab.scan(1)
    timeline = lab.timeline(None, (replace(first, lamp=1.0 * (first.time_s % 2.3 < 0.2)), second))
    assert_right(lab, timeline, clock_ms=10)
    assert kinds(timeline) == ["no_lamp"]


def test_no_lamp_in_either_camera():
    with pytest.raises(PollexError, match="No flashing lamp"):
        changed(changed(Lab(0), "cam1", lamp=False), "cam2", lamp=False).timeline()


def test_videos_of_two_runs():
    with pytest.raises(PollexError, match="do not match"):
        Lab(0).timeline(scans=(Lab(0).scan(0), Lab(1).scan(1)))


def test_a_calibration_that_does_not_fit_spoils_no_clock():
    lab = Lab(0)
    timeline = lab.timeline(scans=(lab.scan(1), lab.scan(0)))
    assert timeline.clocks.offset_s[1] == pytest.approx(lab.cam1.local(lab.cam2.start_s), abs=0.002)
    assert not timeline.findings


@pytest.mark.parametrize("lamp", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_cameras_without_a_calibration(seed, lamp):
    lab = Lab(seed)
    lab.rig = None
    changed(lab, "cam2", lamp=lamp, losses=((lab.pulse_s[5] - 2, 0.04, "nothing"),))
    assert_right(lab, lab.timeline(), path_mm=0.15)


def test_one_camera():
    lab = Lab(26)
    losses = (lab.pulse_s[4] + 0.5, 0.2, "nothing"), (lab.pulse_s[11] + 3, 7.77, "break")
    timeline = changed(lab, "cam1", losses=losses).timeline(scans=[lab.scan(0)])
    # Nothing tells on which side of its move the drop lies, or that none follows the last flash.
    assert_right(lab, timeline, marked=[4, 11, 12, 13, 19], clock_ms=15, path_mm=0.3)
    assert lab.errors(timeline).marked[[4, 12, 19]].all()


def test_one_camera_without_eeg():
    lab = Lab(27)
    assert_right(lab, lab.timeline(None, [lab.scan(0)]), clock_ms=10)


@pytest.mark.parametrize("losers", [["cam1"], ["cam3"], ["cam1", "cam2"]])
def test_three_cameras(losers):
    lab = Lab(28)
    for camera in losers:
        changed(lab, camera, losses=((lab.onset_s[7] + 0.2, 0.12, "nothing"),))
    timeline = lab.timeline(None, [lab.scan(n) for n in range(3)])
    assert_right(lab, timeline, fewer_views=[7], clock_ms=10)
    assert lab.errors(timeline).views[7] == 3 - len(losers)


def test_an_even_lamp_is_settled_by_the_moves_or_by_hand():
    lab = Lab(14, jitter_s=0)
    assert_right(lab, lab.timeline(None), clock_ms=10)
    lab.onset_s, lab.duration_s[:] = lab.pulse_s + 0.3, 0.4
    with pytest.raises(PollexError, match="cam2_start_s"):
        lab.timeline(None)
    start_s = lab.cam1.local(lab.cam2.start_s) + 0.6
    assert_right(lab, lab.timeline(None, cam2_start_s=start_s), clock_ms=10)


def test_moves_along_the_epipolar_lines_do_not_pull_the_clock():
    lab = Lab(15, places_mm=np.array([[-20.0, 0, 0], [20, 0, 0]]), bow_mm=0)
    for camera in ("cam1", "cam2"):
        changed(lab, camera, exposure_s=0.02, noise_px=0.1)
    offset_s = lab.timeline().clocks.offset_s[1]
    assert offset_s == pytest.approx(lab.cam2.local(lab.cam1.start_s), abs=0.001)


@pytest.mark.parametrize("late_s", [0.1, 0.5, 8])
def test_a_run_that_begins_in_a_trial_keeps_its_pulse(late_s):
    lab = Lab(16)
    assert_right(
        lab, changed(lab, "cam1", start_s=lab.pulse_s[0] + late_s).timeline(), fewer_views=[0, 1]
    )


def test_flashes_of_one_field():
    lab = Lab(17, flash_s=0.02)
    assert_right(lab, lab.timeline())


def test_a_flash_within_a_drop_comes_from_the_other_recorders():
    lab = Lab(18)
    changed(lab, "cam1", losses=[(lab.pulse_s[k] - 0.1, 0.4, "count") for k in (4, 9)])
    changed(lab, "cam2", losses=[(lab.pulse_s[9] - 0.1, 0.4, "count")])
    timeline = lab.timeline()
    assert_right(lab, timeline, fewer_views=[4, 9])
    assert kinds(timeline) == ["unfilmed_flash"]


def test_a_light_that_only_one_camera_saw_out_of_rhythm_is_no_pulse():
    lab = Lab(19)
    first = lab.scan(0)
    first.lamp[np.abs(first.time_s - lab.cam1.local(lab.pulse_s[5]) - 2) < 0.1] = 1
    timeline = lab.timeline(scans=(first, lab.scan(1)))
    assert_right(lab, timeline)
    assert kinds(timeline) == ["false_flash"]


def test_a_scans_findings_move_to_the_runs_clock():
    lab = Lab(20)
    second = replace(lab.scan(1), findings=(Finding("dropouts", "Tape damage.", 50.0),))
    (finding,) = lab.timeline(scans=(lab.scan(0), second)).findings
    assert finding.message == "Camera 2: Tape damage."
    assert finding.start_s == pytest.approx(lab.cam1.local(lab.cam2.start_s + 50), abs=0.01)


def test_a_long_run_with_wandering_clocks():
    lab = Lab(21, trials=400)
    second = lab.scan(1)
    wander_s = 0.002 * np.sin(second.time_s / 700)
    timeline = lab.timeline(scans=(lab.scan(0), replace(second, time_s=second.time_s + wander_s)))
    assert_right(lab, timeline, path_mm=0.06)


@pytest.mark.parametrize("with_eeg", [True, False])
@pytest.mark.parametrize("between", [[7], [7, 8]])
def test_equal_drops_in_two_cameras_do_not_hide_the_trials_between_them(between, with_eeg):
    lab = Lab(6, trials=14)
    hidden_s = [(t + 0.1, t + 0.2) for t in lab.onset_s[between]]  # so that they are no anchors
    before_s, after_s = lab.pulse_s[between[0]] - 2, lab.pulse_s[between[-1]] + 3
    lab.cam1 = replace(lab.cam1, losses=((before_s, 0.12, "nothing"),))
    lab.cam2 = replace(lab.cam2, losses=((after_s, 0.12, "nothing"),), hidden_s=hidden_s)
    errors = lab.errors(lab.timeline("usual" if with_eeg else None))
    assert errors.worst_px[~errors.marked].max() < 1
    assert set(np.flatnonzero(errors.marked)) <= {6, *between}  # the first drop may lie in trial 6


def test_one_flash_that_fits_by_luck_does_not_measure_a_pause():
    lab = Lab(8)
    pause = lab.pulse_s[0] + 0.25, lab.pulse_s[2] - lab.pulse_s[0], "break"
    timeline = changed(lab, "cam1", losses=(pause,)).timeline(None)
    assert kinds(timeline) == ["pause"]
    assert timeline.uncertain_s.tolist() == [
        [pytest.approx(timeline.pulse_s[0] + 0.25, abs=0.03)] * 2
    ]


def test_frames_lost_with_the_start_of_the_last_flash_put_its_trial_in_doubt():
    lab = changed(Lab(26), "cam1", losses=((Lab(26).pulse_s[19] - 0.2, 0.28, "nothing"),))
    triggers = lab.triggers(lab.train(np.delete(lab.pulse_s, 4)))  # so that one more may be lost
    assert lab.errors(lab.timeline(triggers, [lab.scan(0)])).marked[19]


def test_an_eeg_that_lost_samples_casts_no_doubt_on_the_trials_before_it_started():
    lab = Lab(3)
    loss = lab.pulse_s[12] + 2, 0.3, "nothing"
    errors = lab.errors(changed(lab, "eeg", start_s=lab.pulse_s[4] - 2, losses=(loss,)).timeline())
    assert np.flatnonzero(errors.marked).tolist() == [12, 13, 19]


def test_under_two_timecodes_a_move_that_looks_late_in_one_view_is_no_drop():
    lab = Lab(15, places_mm=np.array([[-20.0, 0, 0], [20, 0, 0]]), bow_mm=0)
    first = lab.scan(0)
    lab.onset_s[[10, 19]] += 0.08
    assert set(kinds(lab.timeline(scans=(first, lab.scan(1))))) <= {"weak_sync"}


def test_flashes_that_only_a_doubtful_camera_saw_keep_their_rows_and_are_in_doubt():
    lab = changed(Lab(64, trials=16), "cam1", lamp=False)
    changed(lab, "cam2", losses=((lab.pulse_s[0] + 0.45, 0.04, "nothing"),))
    errors = lab.errors(lab.timeline(None))
    assert errors.marked[0] and not errors.marked[2:].any()
