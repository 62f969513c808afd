import numpy as np
import pytest

from pollex.sync.flashes import find_flashes

NO_BREAKS = np.empty(0, int)
TIME_S = np.arange(0, 400, 0.02)
PULSE_S = 3 + np.cumsum(np.random.default_rng(0).uniform(5, 7, 60))


def levels(exposure_s, width_s, pulse_s=PULSE_S):
    since_s = TIME_S[:, None] - pulse_s
    opens_s, closes_s = ((since_s + side * exposure_s / 2).clip(0, width_s) for side in (-1, 1))
    return (closes_s - opens_s).sum(axis=1) / exposure_s


@pytest.mark.parametrize("width_s", [0.02, 0.05, 0.2, 3.0])
@pytest.mark.parametrize("exposure_s", [0.001, 0.01, 0.02])
def test_each_edge_lies_within_its_bounds(exposure_s, width_s):
    edges, found_s = find_flashes(TIME_S, levels(exposure_s, width_s), 0.02, NO_BREAKS)
    assert np.all(np.abs(edges.time_s - PULSE_S) <= edges.half_width_s + 0.0025)
    assert edges.half_width_s.max() <= 0.0101
    assert found_s == pytest.approx(width_s, abs=0.02)


@pytest.mark.parametrize("noise", [0.01, 0.03])
@pytest.mark.parametrize("exposure_s", [0.002, 0.02])
def test_noise_does_not_pass_for_a_partly_lit_field(exposure_s, noise):
    for seed in range(20):
        lamp = levels(exposure_s, 0.2) + np.random.default_rng(seed).normal(0, noise, len(TIME_S))
        edges = find_flashes(TIME_S, lamp.clip(0, 1), 0.02, NO_BREAKS)[0]
        assert np.all(np.abs(edges.time_s - PULSE_S) <= edges.half_width_s + 0.004)


def test_nor_does_light_that_a_codec_leaks_from_the_next_field():
    lamp = levels(0.002, 0.2)
    lamp += 0.06 * (np.roll(lamp, -1) - lamp) * (np.arange(len(lamp)) % 2)
    edges = find_flashes(TIME_S, lamp, 0.02, NO_BREAKS)[0]
    assert np.all(np.abs(edges.time_s - PULSE_S) <= edges.half_width_s + 0.002)


def test_a_slow_shutter_dates_the_edge_within_the_field():
    edges = find_flashes(TIME_S, levels(0.02, 0.2), 0.02, NO_BREAKS)[0]
    assert np.std(edges.time_s - PULSE_S) < 0.0005


def test_a_flash_whose_start_was_lost_is_bounded_by_its_end():
    lamp = levels(0.004, 0.2, np.r_[-0.1, PULSE_S])
    lamp[np.abs(TIME_S - PULSE_S[5] + 0.4) < 0.5] = np.nan
    edges = find_flashes(TIME_S, lamp, 0.02, NO_BREAKS)[0][np.array([0, 6])]
    assert np.all(np.abs(edges.time_s - [-0.1, PULSE_S[5]]) < edges.half_width_s)
    assert edges.half_width_s.max() < 0.04


def test_a_break_within_a_flash_leaves_one_flash():
    breaks = np.searchsorted(TIME_S, PULSE_S[:3] + np.array([0.03, 0.1, 0.17]))
    assert len(find_flashes(TIME_S, levels(0.004, 0.2), 0.02, breaks)[0]) == len(PULSE_S)


def test_a_light_that_stays_far_longer_than_a_flash_is_not_dated():
    lamp = levels(0.004, 0.2) + levels(0.004, 1, np.array([1.0]))
    half_width_s = find_flashes(TIME_S, lamp, 0.02, NO_BREAKS)[0].half_width_s
    assert half_width_s[0] > 0.1 and half_width_s[1:].max() < 0.011


def test_a_lamp_that_burns_before_the_protocol_is_no_flash():
    lamp = np.where(TIME_S < 2, 1, levels(0.004, 0.2))
    assert len(find_flashes(TIME_S, lamp, 0.02, NO_BREAKS)[0]) == len(PULSE_S)


@pytest.mark.parametrize("level", [0.0, 1.0, np.nan])
def test_a_steady_or_unseen_lamp_has_no_flash(level):
    assert not len(find_flashes(TIME_S, np.full(len(TIME_S), level), 0.02, NO_BREAKS)[0])
