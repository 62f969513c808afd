from dataclasses import replace

import numpy as np
import pytest

from pollex.errors import PollexError
from pollex.geometry.checks import check_rig
from pollex.geometry.rig import StereoRig
from pollex.simulate.optics import aim, turn
from pollex.simulate.scenario import CAMERA_2
from tests.geometry.scenes import LENSES, SIZE_PX, rig_of, seen_px

PLACES_MM = np.array([[-21.0, 9, -3], [1, -15, 6], [22, 7, -4]])
TIME_S = np.arange(0, 120, 0.02)
REST = (TIME_S // 6).astype(int)
STILL = TIME_S % 6 > 0.6


def recording(seed=0, bias_px=0.0):
    """The true path, and the errors of tracking: of each field, and of each place and rest."""
    rng = np.random.default_rng(seed)
    place = np.cumsum(rng.integers(1, 3, 20)) % 3
    xyz_mm = (PLACES_MM[place] + rng.normal(0, 1, (20, 3)))[REST]
    lasting_px = rng.normal(0, bias_px, (2, 3, 2))[:, place] + rng.normal(
        0, bias_px / 3, (2, 20, 2)
    )
    return xyz_mm, lasting_px[:, REST] + rng.normal(0, 0.05, (2, len(TIME_S), 2))


def bumped(turn_deg):
    lens, bump = LENSES[1], turn(turn_deg)
    moved = replace(lens, rotation=bump @ lens.rotation, translation_mm=bump @ lens.translation_mm)
    return LENSES[0], moved


def check(points_px, rig=None, sizes_px=(SIZE_PX, SIZE_PX)):
    return check_rig(rig or rig_of(), TIME_S, points_px, STILL, sizes_px)


@pytest.mark.parametrize("bias_px", [0, 0.05, 0.15])
def test_good_runs_pass(bias_px):
    for seed in range(25):
        xyz_mm, noise_px = recording(seed, bias_px)
        kinds = {finding.kind for finding in check(seen_px(xyz_mm) + noise_px)}
        assert kinds <= ({"epipolar_offset"} if bias_px > 0.1 else set())


def test_a_reflection_in_place_of_the_marker_is_not_blamed_on_the_calibration():
    points_px = seen_px(recording()[0])
    points_px[1] = (100, 400)
    with pytest.raises(PollexError, match="Camera 2 shows no marker"):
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
        check(seen_px(recording()[0]), StereoRig(tuple(cameras)))


def test_pictures_of_another_size_stop():
    with pytest.raises(PollexError, match="Camera 2 filmed 720 × 480"):
        check(seen_px(recording()[0]), sizes_px=(SIZE_PX, (720, 480)))


def test_a_run_with_nothing_to_judge_says_so():
    (finding,) = check(np.full((2, len(TIME_S), 2), np.nan))
    assert finding.kind == "calibration_unchecked"
