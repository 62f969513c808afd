import numpy as np

from pollex.sync.recorder import resample

TIME_S = np.arange(100) * 0.02


def fast_move_px(time_s):
    u = np.clip((time_s - 0.813) / 0.28, 0, 1)
    return np.outer(u**3 * (10 - 15 * u + 6 * u**2), [90, 0])


def test_a_fast_move_is_followed_between_fields():
    wanted_s = TIME_S[:-1] + 0.01
    error_px = resample(TIME_S, fast_move_px(TIME_S), 0.02, wanted_s) - fast_move_px(wanted_s)
    assert np.abs(error_px).max() < 0.025  # where the jerk jumps
    assert np.sqrt(np.mean(error_px[40:55, 0] ** 2)) < 0.01


def test_no_gap_is_bridged_and_no_more_than_the_gap_is_lost():
    points_px = fast_move_px(TIME_S)
    points_px[47] = np.nan
    kept = np.arange(100) != 70
    found_px = resample(TIME_S[kept], points_px[kept], 0.02, TIME_S + 0.007)
    assert np.flatnonzero(np.isnan(found_px[:, 0])).tolist() == [46, 47, 69, 70, 99]
    assert np.nanmax(np.abs(found_px - fast_move_px(TIME_S + 0.007))) < 0.03
