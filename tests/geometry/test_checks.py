from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from pollex.errors import PollexError
from pollex.geometry.background import Background
from pollex.geometry.calibration import Calibration
from pollex.geometry.checks import Footage, MisfitError, check_calibration, read_footage
from pollex.geometry.triangulate import Rig
from pollex.simulate.optics import aim, turn
from pollex.simulate.scenario import CAMERA_1, CAMERA_2, ROOM, Scenario
from pollex.simulate.subject import simulate_video
from pollex.tracking import track_video
from tests.geometry.scenes import LENSES, SIZE_PX, THREE, noisy, rig_of, seen_px, table_of

PLACES_MM = np.array([[-21.0, 9, -3], [1, -15, 6], [22, 7, -4]])
TIME_S = np.arange(0, 120, 0.02)
REST = (TIME_S // 6).astype(int)
LAMP_MM = np.array([[62.0, -60, 30]])


def recording(seed=0, bias_px=0.0):
    """The true path, and the errors of tracking: of each field, and of each place and rest."""
    rng = np.random.default_rng(seed)
    place = np.cumsum(rng.integers(1, 3, 20)) % 3
    xyz_mm = (PLACES_MM[place] + rng.normal(0, 1, (20, 3)))[REST]
    xyz_mm = gaussian_filter1d(xyz_mm, 4, axis=0)
    lasting_px = rng.normal(0, bias_px, (2, 3, 2))[:, place] + rng.normal(
        0, bias_px / 3, (2, 20, 2)
    )
    return xyz_mm, lasting_px[:, REST] + rng.normal(0, 0.05, (2, len(TIME_S), 2))


def bumped(turn_deg):
    lens, bump = LENSES[1], turn(turn_deg)
    moved = replace(lens, rotation=bump @ lens.rotation, translation_mm=bump @ lens.translation_mm)
    return LENSES[0], moved


def judge(points_px, rig=None, lamps_px=(None,) * 3, marker_mm=None, behind_board=None, **seen):
    """By default of a marker with no size, which has no side to show."""
    rig = rig or rig_of()
    usual = Footage(**{"size_px": SIZE_PX, "marker_radius_px": 0.0} | seen)
    footage = {name: replace(usual, lamp_px=lamps_px[n]) for n, name in enumerate(rig.names)}
    calibration = Calibration(rig, "test", backgrounds=behind_board or {})
    return check_calibration(calibration, table_of(points_px), footage, marker_mm)


def check(*arguments, **keywords):
    return judge(*arguments, **keywords).findings


def kinds(findings):
    return [finding.kind for finding in findings]


def lamps(lenses=LENSES):
    return seen_px(LAMP_MM, lenses)[:, 0]


@pytest.mark.parametrize("bias_px", [0, 0.05, 0.15])
def test_good_runs_pass(bias_px):
    for seed in range(25):
        xyz_mm, noise_px = recording(seed, bias_px)
        assert set(kinds(check(seen_px(xyz_mm) + noise_px))) <= (
            {"epipolar_offset"} if bias_px > 0.1 else set()
        )


def test_a_reflection_in_place_of_the_marker_is_not_blamed_on_the_calibration():
    points_px = seen_px(recording()[0])
    points_px[1] = (100, 400)
    with pytest.raises(PollexError, match="Tracking failed: cam2 shows no marker"):
        check(points_px)


def test_a_false_marker_in_some_rests_is_no_bump():
    xyz_mm, noise_px = recording()
    points_px = seen_px(xyz_mm) + noise_px
    points_px[1, (REST == 5) | (REST > 17)] = (100, 400)
    points_px[0, REST == 9] = np.nan
    assert check(points_px) == ()


@pytest.mark.parametrize("rest", [0, 2, 19])
def test_one_rest_that_is_slightly_off_is_no_bump(rest):
    for seed in range(10):
        xyz_mm, noise_px = recording(seed)
        points_px = seen_px(xyz_mm) + noise_px
        points_px[1, rest == REST, 1] += 0.4
        assert check(points_px) == ()


@pytest.mark.parametrize("turn_deg", [[0.05, 0, 0], [0, 1.5, 0], [0, 0, 1.5]])
def test_a_bump_after_calibration_stops(turn_deg):
    xyz_mm, noise_px = recording()
    with pytest.raises(PollexError, match="bumped or zoomed"):
        check(seen_px(xyz_mm, bumped(turn_deg)) + noise_px)


def test_a_harmless_shift_is_reported_and_the_limit_can_be_set():
    xyz_mm, noise_px = recording()
    points_px = seen_px(xyz_mm, bumped([0.02, 0, 0])) + noise_px
    assert [finding.kind for finding in check(points_px)] == ["epipolar_offset"]
    with pytest.raises(PollexError, match=r"limit 0\.3"):
        check(points_px, replace(rig_of(), tolerance_px=0.3))


@pytest.mark.parametrize("at_s", [20, 63, 100])
@pytest.mark.parametrize("turn_deg", [[0.01, 0, 0], [0, 0.2, 0], [1, 1, 0]])
def test_a_bump_within_the_run_is_placed(at_s, turn_deg):
    xyz_mm, noise_px = recording()
    after = (at_s < TIME_S)[:, None]
    with pytest.raises(PollexError, match="was bumped between") as error:
        check(np.where(after, seen_px(xyz_mm, bumped(turn_deg)), seen_px(xyz_mm)) + noise_px)
    words = str(error.value).split()
    assert float(words[5]) - 6 <= at_s <= float(words[8]) + 6


def test_a_step_is_not_blamed_where_the_calibration_never_fitted():
    xyz_mm, noise_px = recording()
    before_px, after_px = (seen_px(xyz_mm, bumped([tilt_deg, 0, 0])) for tilt_deg in (1, 1.1))
    with pytest.raises(PollexError, match="does not fit this run"):
        check(np.where((TIME_S > 60)[:, None], after_px, before_px) + noise_px)


def test_swapped_cameras_are_named():
    xyz_mm, noise_px = recording()
    with pytest.raises(PollexError, match="swapped"):
        check(seen_px(xyz_mm)[::-1] + noise_px)


def test_another_subjects_calibration_stops():
    xyz_mm, noise_px = recording()
    other = rig_of((LENSES[0], aim(replace(CAMERA_2, elevation_deg=18, distance_mm=510))))
    with pytest.raises(PollexError, match="another subject"):
        check(seen_px(xyz_mm) + noise_px, other)


@pytest.mark.parametrize("scale", [0.001, 0.1, 10, 25.4])
def test_a_wrong_unit_stops(scale):
    cameras = [replace(c, translation_mm=c.translation_mm * scale) for c in rig_of().cameras]
    with pytest.raises(PollexError, match="scale is not plausible"):
        check(seen_px(recording()[0]), Rig(tuple(cameras)))


def test_pictures_of_another_size_stop():
    with pytest.raises(PollexError, match="cam1 filmed 720 × 480"):
        check(seen_px(recording()[0]), size_px=(720, 480))


def test_a_run_with_nothing_to_judge_says_so():
    (finding,) = check(np.full((2, len(TIME_S), 2), np.nan))
    assert finding.kind == "calibration_unchecked"


def test_a_marker_that_shows_each_camera_another_side_blames_nothing():
    for seed in range(25):
        xyz_mm, noise_px = recording(seed, bias_px=0.4)
        xyz_mm[TIME_S > 57] += (8, 0, 3)  # the hand is put down elsewhere
        points_px = seen_px(xyz_mm) + noise_px
        points_px[1, :, 1] += 1.2
        assert check(points_px, lamps_px=lamps(), marker_radius_px=8) == ()


def test_a_camera_that_follows_something_else_is_a_fault_of_tracking():
    points_px = seen_px(recording()[0])
    points_px[1] = seen_px(recording(1)[0])[1]
    with pytest.raises(PollexError, match=r"Tracking failed.*marker_at"):
        check(points_px)


def test_with_the_lamp_in_place_a_glint_on_the_nail_is_a_fault_of_tracking():
    xyz_mm = recording()[0]
    points_px = np.stack([seen_px(xyz_mm)[0], seen_px(xyz_mm + np.array([0, 6, 0]))[1]])
    with pytest.raises(PollexError, match="Tracking failed"):
        check(points_px, lamps_px=lamps(), marker_radius_px=8)


def test_a_miss_within_the_marker_is_no_fault_of_tracking_though_the_lamp_fits():
    points_px = seen_px(recording()[0], bumped([0.14, 0, 0]))
    with pytest.raises(MisfitError, match="does not fit this run"):
        check(points_px, lamps_px=lamps(), marker_radius_px=8)


def test_a_part_of_the_run_on_another_spot_is_reported():
    points_px = seen_px(recording()[0])
    points_px[1, REST < 6] = seen_px(recording(1)[0] * 3)[1, REST < 6] + 40
    assert kinds(check(points_px, lamps_px=lamps())) == ["views_disagree"]


@pytest.mark.parametrize("moved_deg", [-12, 12])
def test_a_level_camera_that_went_round_the_thumb_is_caught_by_the_lamp(moved_deg):
    level = [replace(camera, elevation_deg=0) for camera in (CAMERA_1, CAMERA_2)]
    moved = aim(level[0]), aim(replace(level[1], azimuth_deg=level[1].azimuth_deg + moved_deg))
    xyz_mm, noise_px = recording()
    run = seen_px(xyz_mm, moved) + noise_px, rig_of(list(map(aim, level)))
    assert check(*run, marker_radius_px=8) == ()
    with pytest.raises(MisfitError, match="views of the lamp"):
        check(*run, lamps(moved), marker_radius_px=8, lamp_radius_px=8)


def test_a_lamp_for_each_camera_is_reported_and_stops_nothing():
    lamps_px = np.array([[400.0, 80], [300, 180]])
    assert kinds(check(seen_px(recording()[0]), lamps_px=lamps_px)) == ["lamp_offset"]


@pytest.mark.parametrize("calibrated_wide", [False, True])
def test_a_camera_switched_between_4_3_and_16_9_stops(calibrated_wide):
    squeeze = np.diag([0.75 if calibrated_wide else 1, 1, 1])
    lenses = [replace(lens, matrix=lens.matrix @ squeeze) for lens in LENSES]
    run = seen_px(recording()[0], lenses), rig_of(lenses)
    assert check(*run, widescreen=calibrated_wide) == ()
    with pytest.raises(MisfitError, match=f"calibrated in {'16:9' if calibrated_wide else '4:3'}"):
        check(*run, widescreen=not calibrated_wide)


@pytest.mark.parametrize("look", [0.69, 1.1])  # printed rings, and a square
@pytest.mark.parametrize("scale", [0.5, 2, 2.54])
def test_the_markers_size_shows_a_wrong_scale(scale, look):
    points_px = seen_px(recording()[0])
    radius_px = look * np.mean([3.5 * lens.px_per_mm(np.zeros((1, 3)))[0, 1] for lens in LENSES])
    assert judge(points_px, marker_mm=7, marker_radius_px=radius_px).scale_confirmed
    rig = Rig(tuple(replace(c, translation_mm=c.translation_mm * scale) for c in rig_of().cameras))
    unchecked = judge(points_px, rig, marker_radius_px=radius_px)
    assert not unchecked.scale_confirmed
    assert unchecked.marker_mm == pytest.approx(7 * scale * look, rel=0.02)
    with pytest.raises(MisfitError, match="scale is wrong by about"):
        judge(points_px, rig, marker_mm=7, marker_radius_px=radius_px)


def room(seed):
    return cv2.GaussianBlur(np.random.default_rng(seed).normal(110, 250, (700, 900)), (0, 0), 4)


def background(scene, left=0):
    part = scene[:576, left : left + 720].astype(np.float32)
    return Background.of([noisy(part, n) for n in range(3)])


def test_the_background_shows_a_camera_that_moved_and_not_furniture_that_did():
    run, scene = seen_px(recording()[0]), room(0)
    before = {"cam2": background(scene)}
    with pytest.raises(MisfitError, match=r"cam2 was moved.* (39|40|41) px"):
        judge(run, behind_board=before, background=background(scene, left=40))
    scene[:, :450] = np.roll(scene, 40, axis=1)[:, :450]
    assert judge(run, behind_board=before, background=background(scene)).background_shift_px < 1
    for unlike in (room(1), np.full_like(scene, 60)):
        agreement = judge(run, behind_board=before, background=background(unlike))
        assert agreement.background_shift_px is None


def test_of_three_cameras_the_one_that_moved_is_named():
    xyz_mm = recording()[0]
    assert check(seen_px(xyz_mm, THREE), rig_of(THREE), lamps(THREE)) == ()
    moved = *bumped([1, 1, 0]), THREE[2]
    with pytest.raises(MisfitError, match=r"^cam2 disagrees with the other cameras"):
        check(seen_px(xyz_mm, moved), rig_of(THREE), lamps(moved))


def test_a_runs_own_files_give_the_evidence(tmp_path):
    """With a calibration made while the camera pointed 30 px aside."""
    scenario = Scenario(trials=3, interval_s=1.4, jitter_s=0.1, margin_s=1, look=ROOM, eeg=None)
    videos = {"cam1": [tmp_path / "cam1.dv"]}
    truth = simulate_video(videos["cam1"][0], scenario)
    scan = track_video(videos["cam1"])
    panned = Background.of([np.roll(scan.scene.picture, 30, axis=1)])
    calibration = Calibration(rig_of(), "test", backgrounds={"cam1": panned})
    points = table_of(seen_px(truth.performance.position_mm(scan.time_s)))
    footage = read_footage(calibration, points, {"cam1": scan}, videos)["cam1"]
    assert footage.widescreen is False
    assert footage.background.shift_px(panned) == pytest.approx(30, abs=1)
    assert footage.lamp_px == pytest.approx(
        LENSES[0].project(np.array([scenario.lamp_mm]))[0], abs=0.5
    )
    radius_px = scenario.marker_mm / 2 * LENSES[0].px_per_mm(np.zeros((1, 3)))[0, 1]
    assert 0.6 < footage.marker_radius_px / radius_px < 1.3
