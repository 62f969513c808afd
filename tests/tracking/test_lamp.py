import numpy as np
import pytest

from pollex.errors import PollexError
from pollex.tracking.levels import lit_share
from tests.tracking.scenes import LAMP_PX, Disc, Set, fixed_at

LAMP = fixed_at(*LAMP_PX)
SECOND_LAMP = Disc(
    fixed_at(20, 20), 4, hidden_s=((0, 1), (1.2, 2.8), (3, 4.4), (4.6, 6.3), (6.5, 9))
)
STATUS_LIGHT = Disc(
    fixed_at(20, 20), 3, hidden_s=tuple((t, t + 0.48) for t in np.arange(0, 9, 0.96))
)


def worst_error(scene, **view):
    scan = scene.scan(**view)
    return np.abs(scan.lamp - scene.lit(scan.time_s)).max()


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        pytest.param({}, 0.04, id="plain"),
        pytest.param({"lamp": Disc(LAMP, 1.8)}, 0.1, id="tiny"),
        pytest.param({"lamp": Disc(LAMP, 5, 900)}, 0.05, id="saturated"),
        pytest.param({"lamp": Disc(fixed_at(170, 20), 30, 600)}, 0.05, id="large and saturated"),
        pytest.param({"lamp": Disc(fixed_at(190, 126), 5)}, 0.05, id="in a corner"),
        pytest.param({"lamp": Disc(fixed_at(84, 70), 5), "thumb": None}, 0.05, id="amid the moves"),
        pytest.param({"flash_s": 1.0}, 0.04, id="long flash"),
        pytest.param({"flash_s": 0.02, "exposure_s": 0.004}, 0.08, id="one field"),
        pytest.param({"gain": lambda t: 0.55 + 0.06 * t}, 0.1, id="drifting exposure"),
        pytest.param(
            {"lamp": Disc(LAMP, 3, 170), "gain": lambda t: 1 + 0.2 * np.sin(0.9 * t)},
            0.15,
            id="exposure that swings by more than the flash",
        ),
        pytest.param({"behind": (STATUS_LIGHT,)}, 0.04, id="beside a status light"),
        pytest.param({"marker": None, "thumb": None}, 0.04, id="no marker"),
        pytest.param(
            {"lamp": None, "gain": lambda t: 1 + 0.3 * Set(exposure_s=0.02).lit(t)},
            0.05,
            id="only its light on the room",
        ),
    ],
)
def test_the_level_is_the_lit_share_of_each_exposure(changes, limit):
    assert worst_error(Set(**{"exposure_s": 0.02} | changes)) < limit


def test_a_flash_that_two_fields_share_is_split_in_proportion():
    scene = Set(flash_s=0.02, exposure_s=0.02)
    scan = scene.scan()
    for flash_s in scene.flashes_s:
        near = np.abs(scan.time_s - flash_s - 0.01) < 0.02
        middle_s = np.average(scan.time_s[near], weights=scan.lamp[near])
        assert middle_s == pytest.approx(flash_s + 0.01, abs=0.002)


def test_the_lamp_is_found_under_flicker_that_changes_every_field():
    scene = Set(
        lamp=Disc(LAMP, 5, 180),
        frame_period_s=1001 / 30000,
        gain=lambda t: 1 + 0.12 * np.sin(200 * np.pi * t),
        behind=(Disc(fixed_at(20, 20)),),
    )
    assert worst_error(scene) < 0.2


@pytest.mark.parametrize(("every", "length"), [(300, 9), (300, 200), (10_000, 1)])
def test_flashes_of_any_length_and_rarity_stand_out_of_the_noise(every, length):
    lit = ((np.arange(30_000) - 60) % every < length).reshape(-1, 2)
    noise = np.random.default_rng(0).normal(0, 0.4, lit.shape)
    assert np.abs(lit_share(50 + 40 * lit + noise, 0.04) - lit).max() < 0.07
    assert np.isnan(lit_share(50 + noise, 0.04)).all()


def test_a_marker_that_is_hidden_now_and_then_is_no_lamp():
    hidden_s = (1.5, 1.7), (1.9, 2.1), (4.6, 4.7), (4.9, 5.1)
    scan = Set(lamp=None, marker=Disc(hidden_s=hidden_s)).scan()
    assert np.isnan(scan.lamp).all()
    assert scan.scene.lamp_px is None
    assert "no_lamp" in {finding.kind for finding in scan.findings}


def test_two_lamps_are_both_named():
    with pytest.raises(PollexError, match=r"\[16, 16, 24, 24\] and \[152, .*tracking.cam1.lamp_px"):
        Set(behind=(SECOND_LAMP,)).scan()


@pytest.mark.parametrize(
    "view", [{"lamp_px": (153, 17, 168, 31)}, {"ignore_px": ((0, 0, 40, 40),)}]
)
def test_a_setting_chooses_between_two_lamps(view):
    assert worst_error(Set(behind=(SECOND_LAMP,)), **view) < 0.04


def test_levels_set_by_hand_scale_the_boxs_luma():
    scan = Set().scan(lamp_px=(159, 23, 162, 26), lamp_levels=(170, 250))
    assert np.median(scan.lamp[Set().lit(scan.time_s) == 1]) == pytest.approx(0.5, abs=0.02)


def test_the_lamp_can_be_switched_off():
    scan = Set().scan(lamp_px="none")
    assert np.isnan(scan.lamp).all()
    assert "no_lamp" not in {finding.kind for finding in scan.findings}


def test_a_box_outside_the_picture_is_refused():
    with pytest.raises(PollexError, match="192 by 128"):
        Set(duration_s=0.2).scan(lamp_px=(180, 0, 200, 10))


def test_a_dropout_over_the_lamp_is_unknown():
    scene = Set(damage=((12, 14, 159, 24), (12, 14, 160, 24)))
    scan = scene.scan()
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(scan.lamp)), range(24, 30))
    assert np.nanmax(np.abs(scan.lamp - scene.lit(scan.time_s))) < 0.04


def test_a_bend_in_every_pixel_is_measured_from_the_flashes_equal_lengths():
    """As when a red lamp clips the red channel alone."""

    class Red(Set):
        def lit(self, time_s):
            return np.log1p(60 * super().lit(time_s)) / np.log1p(60)

    scan = Red(exposure_s=0.02).scan()
    assert np.abs(scan.lamp - Set(exposure_s=0.02).lit(scan.time_s)).max() < 0.1
