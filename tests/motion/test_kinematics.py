from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from tests.motion.paths import PERIOD_S, least_jerk, observe, path_mm, true_span_s

TIME_S = np.arange(0, 8, PERIOD_S)
STEP_MM = np.array([24.0, -18, 5])
SHAPES = {
    "quick": ([(2.013, 0.25, STEP_MM)], least_jerk, 2),
    "small": ([(2.007, 0.5, STEP_MM / 3)], least_jerk, 5),
    "slow": ([(2.0, 2.5, STEP_MM / 2)], least_jerk, 25),
    "creeping": ([(1.5, 5.0, STEP_MM / 3)], least_jerk, 25),
    "cosine": ([(2.011, 0.4, STEP_MM)], lambda share: (1 - np.cos(np.pi * share)) / 2, 3),
    "cycloid": ([(2.004, 0.4, STEP_MM)], lambda u: u - np.sin(2 * np.pi * u) / (2 * np.pi), 3),
    "overshoot": ([(2.0, 0.35, 1.25 * STEP_MM), (2.3, 0.3, -0.25 * STEP_MM)], least_jerk, 5),
    "corrected": ([(2.0, 0.35, STEP_MM), (2.42, 0.3, np.array([4.0, 6, 0]))], least_jerk, 5),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_onset_and_offset_are_true_between_fields(shape):
    strokes, profile, tolerance_ms = SHAPES[shape]
    errors_s = []
    for seed in range(8):
        (move,) = observe(TIME_S, path_mm(TIME_S, 0, strokes, profile), seed=seed).moves
        errors_s.append([move.onset_s, move.offset_s] - true_span_s(strokes, profile))
    assert np.sqrt(np.mean(np.square(errors_s), axis=0)).max() < tolerance_ms / 1000


def test_kinematics_of_a_straight_move():
    (move,) = observe(TIME_S, path_mm(TIME_S, 0, [(2, 0.4, STEP_MM)])).moves
    length_mm = np.linalg.norm(STEP_MM)
    assert (move.amplitude_mm, move.path_mm) == pytest.approx((length_mm, length_mm), rel=0.01)
    assert move.peak_speed_mm_s == pytest.approx(1.875 * length_mm / 0.4, rel=0.01)


def test_a_fidget_is_no_move():
    assert not observe(TIME_S, path_mm(TIME_S, 0, [(2, 0.2, np.array([4.0, 0, 0]))])).moves


@pytest.mark.parametrize(
    ("gap_s", "hidden"),
    [
        ((1.0, 1.8), False),  # in the rest
        ((2.15, 2.25), False),  # short, in the middle
        ((2.11, 2.29), True),
        ((1.99, 2.05), True),  # short, over the onset
        ((2.33, 2.9), True),
        ((0.5, 7.0), True),  # so long that the step across it is slow
    ],
)
def test_a_gap_hides_a_move_only_where_it_matters(gap_s, hidden):
    strokes = [(2, 0.4, STEP_MM / 2)]
    (move,) = observe(TIME_S, path_mm(TIME_S, 0, strokes), [gap_s]).moves
    assert move.hidden == hidden
    if not hidden:
        assert move.onset_s == pytest.approx(true_span_s(strokes)[0], abs=0.005)


def test_a_gap_that_hides_a_first_small_stroke_hides_the_onset():
    strokes = [(1.7, 0.25, STEP_MM / 8), (2.05, 0.4, STEP_MM)]
    (move,) = observe(TIME_S, path_mm(TIME_S, 0, strokes), [(1.0, 1.97)]).moves
    assert move.hidden


@pytest.mark.parametrize(
    ("at_s", "fields", "size_mm"),
    [(1.0, 1, 8), (1.9, 1, 3), (2.2, 1, 8), (2.5, 1, 2), (1.84, 3, 2), (2.5, 3, 2)],
)
def test_a_false_detection_neither_makes_a_move_nor_shifts_one(at_s, fields, size_mm):
    strokes = [(2, 0.4, STEP_MM)]
    xyz_mm = path_mm(TIME_S, 0, strokes)
    xyz_mm[round(at_s / PERIOD_S) :][:fields, 0] += size_mm
    motion = observe(TIME_S, xyz_mm)
    (move,) = motion.moves
    assert [move.onset_s, move.offset_s] == pytest.approx(true_span_s(strokes), abs=0.003)
    assert ("spikes" in [finding.kind for finding in motion.track.findings]) == (fields == 1)


@pytest.mark.parametrize("rate", [25, 50, 60, 120])
def test_the_quickest_move_is_timed_and_kept_whole_at_any_field_rate(rate):
    time_s = np.arange(0, 4, 1 / rate)
    for start_s in np.arange(2, 2.04, 0.008):
        strokes = [(start_s, 0.2, 1.3 * STEP_MM)]
        motion = observe(time_s, path_mm(time_s, 0, strokes))
        assert motion.track.measured.all()
        assert motion.moves[0].onset_s == pytest.approx(true_span_s(strokes)[0], abs=0.2 / rate)


def test_a_move_of_few_noisy_fields_gets_no_wild_profile():
    time_s = np.arange(0, 3, 0.04)
    for seed in range(60):
        strokes = [(1.5 + seed / 1500, 0.2, STEP_MM / 3)]
        (move,) = observe(time_s, path_mm(time_s, 0, strokes), noise_mm=0.06, seed=seed).moves
        assert move.onset_s == pytest.approx(true_span_s(strokes)[0], abs=0.012)


def test_a_strong_tremor_is_no_part_of_the_move():
    strokes = [(4, 0.4, STEP_MM)]
    tremor_mm = 1.5 * np.sin(2 * np.pi * 5 * TIME_S[:, None] + [0, 1.5, 3]) * [1, 1, 0.3]
    (move,) = observe(TIME_S, path_mm(TIME_S, 0, strokes) + tremor_mm).moves
    assert [move.onset_s, move.offset_s] == pytest.approx(true_span_s(strokes), abs=0.05)


def test_only_short_gaps_are_filled_and_they_follow_the_fastest_move():
    true_mm = path_mm(TIME_S, 0, [(2, 0.28, 1.3 * STEP_MM)])
    for start_s in np.arange(1.91, 2.3, 0.04):
        track = observe(TIME_S, true_mm, [(start_s, start_s + 0.1), (5.01, 5.13), (-1, 0.05)]).track
        assert track.filled.sum() == 5
        assert np.isnan(track.xyz_mm[:, 0]).sum() == 6 + 3
        assert np.linalg.norm(track.xyz_mm - true_mm, axis=1)[track.filled].max() < 0.8


def test_a_marker_that_never_rests_is_not_taken_to_rest():
    circle_mm = 20 * np.column_stack([np.cos(3 * TIME_S), np.sin(3 * TIME_S), 0 * TIME_S])
    assert (observe(TIME_S, circle_mm).rest[2:-2] == -1).all()


def real_strokes_mm(real):
    """A real thumb's paths at 100 Hz from one halt to the next, scaled to 30 mm."""
    lines = (real / "motion" / "hand.tsv").read_text().splitlines()
    header = next(n for n, line in enumerate(lines) if line.startswith("Frame"))
    table = pd.read_csv(real / "motion" / "hand.tsv", sep="\t", skiprows=header, index_col=False)
    xyz = table[[f"thumb_tip {axis}" for axis in "XYZ"]].replace(0, np.nan)
    xyz_mm = xyz.interpolate("cubic").to_numpy()
    speed = 100 * np.linalg.norm(np.gradient(xyz_mm, axis=0), axis=1)
    halts = signal.find_peaks(-speed, height=-20, distance=100)[0]
    strokes = [xyz_mm[a:b] - xyz_mm[a] for a, b in pairwise(halts) if b - a < 300]
    return [stroke * 30 / np.linalg.norm(stroke, axis=1).max() for stroke in strokes]


def test_onsets_of_real_speed_profiles(real):
    """Seen at half the rate with noise added, against the speed of the whole recording."""
    errors_s = []
    for stroke_mm in real_strokes_mm(real):
        xyz_mm = np.pad(stroke_mm, ((500, 500), (0, 0)), "edge")
        time_s = np.arange(len(xyz_mm)) / 100
        steady_mm = signal.sosfiltfilt(signal.butter(2, 14, fs=100, output="sos"), xyz_mm, axis=0)
        speed = np.linalg.norm(np.gradient(steady_mm, axis=0), axis=1)
        first = np.argmax(speed >= 0.1 * speed.max())
        around = slice(first - 1, first + 1)
        true_s = np.interp(0.1 * speed.max(), speed[around], time_s[around])
        errors_s.append(observe(time_s[::2], xyz_mm[::2]).moves[0].onset_s - true_s)
    assert len(errors_s) >= 5
    assert np.median(np.abs(errors_s)) < 0.008
