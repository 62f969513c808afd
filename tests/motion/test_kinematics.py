import numpy as np
import pytest
from scipy import special

from tests.motion.paths import PERIOD_S, least_jerk, observe, path_mm, true_span_s
from tests.motion.strokes import real_strokes

TIME_S = np.arange(0, 8, PERIOD_S)
STEP_MM = np.array([24.0, -18, 5])
SHAPES = {
    "quick": ([(2.013, 0.25, STEP_MM)], least_jerk, 2),
    "small": ([(2.007, 0.5, STEP_MM / 3)], least_jerk, 5),
    "slow": ([(2.0, 2.5, STEP_MM / 2)], least_jerk, 25),
    "creeping": ([(1.5, 5.0, STEP_MM / 3)], least_jerk, 25),
    "cosine": ([(2.011, 0.4, STEP_MM)], lambda share: (1 - np.cos(np.pi * share)) / 2, 3),
    "cycloid": ([(2.004, 0.4, STEP_MM)], lambda u: u - np.sin(2 * np.pi * u) / (2 * np.pi), 3),
    "damped": ([(2.0, 0.6, STEP_MM)], lambda u: special.gammainc(3, 14 * u), 3),
    "lognormal": ([(2.0, 0.7, STEP_MM)], lambda u: special.ndtr(3 * np.log(3 * u + 1e-9)), 3),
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


@pytest.mark.parametrize(("rate", "every"), [(60, 2), (120, 4)])
def test_a_frame_rate_that_falls_loses_no_move(rate, every):
    time_s, strokes = np.arange(0, 6, 1 / rate), [(4, 0.4, STEP_MM)]
    xyz_mm = path_mm(time_s, 0, strokes)
    xyz_mm[(time_s > 2) & (np.arange(len(time_s)) % every > 0)] = np.nan
    (move,) = observe(time_s, xyz_mm).moves
    assert [move.onset_s, move.offset_s] == pytest.approx(true_span_s(strokes), abs=0.004)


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


def natural_strokes(start_s, step_mm, rng):
    """A throw that misses, a correction and a slow tail."""
    duration_s, miss_mm = rng.uniform(0.28, 0.55), 0.15 * step_mm + rng.normal(0, 1, 3)
    return [
        (start_s, duration_s, 0.95 * step_mm - miss_mm),
        (start_s + 0.8 * duration_s, 0.25, miss_mm),
        (start_s + 0.5 * duration_s, 1.0, 0.05 * step_mm),
    ]


def test_natural_moves_of_a_trembling_thumb_are_timed_without_bias():
    rng, time_s = np.random.default_rng(0), np.arange(0, 66, PERIOD_S)
    moves = [natural_strokes(2 + 4.003 * n, (-1) ** n * STEP_MM, rng) for n in range(16)]
    xyz_mm = path_mm(time_s, 0, [stroke for move in moves for stroke in move])
    xyz_mm += 0.08 * np.sin(2 * np.pi * 9 * time_s[:, None] + [0, 1, 2])
    found = observe(time_s, xyz_mm, noise_mm=0.03).moves
    errors_s = np.array([(m.onset_s, m.offset_s) for m in found]) - list(map(true_span_s, moves))
    assert abs(errors_s[:, 0].mean()) < 0.001
    assert (np.sqrt(np.mean(errors_s**2, axis=0)) < [0.002, 0.004]).all()


@pytest.mark.parametrize("at_s", [1.97, 2.43, 2.47])
def test_a_small_jump_of_the_markers_centre_is_no_end_of_the_move(at_s):
    strokes = [(2, 0.4, STEP_MM), (2.2, 1.0, STEP_MM / 15)]
    xyz_mm = path_mm(TIME_S, 0, [*strokes, (at_s, 0.001, np.array([0.6, 0, 0]))])
    (move,) = observe(TIME_S, xyz_mm).moves
    assert [move.onset_s, move.offset_s] == pytest.approx(true_span_s(strokes), abs=0.006)


def test_tracking_that_leaps_to_another_spot_gives_no_onset():
    xyz_mm = path_mm(TIME_S, 0, [(2, 0.4, STEP_MM)])
    xyz_mm[(TIME_S > 1.9) & (TIME_S < 2.1)] += [0, 9, 0]
    (move,) = observe(TIME_S, xyz_mm).moves
    assert move.hidden


def test_a_second_move_that_begins_in_the_tail_of_the_first_is_one_of_its_own():
    rng = np.random.default_rng(1)
    first, second = natural_strokes(2, STEP_MM, rng), natural_strokes(3, -STEP_MM, rng)
    moves = observe(TIME_S, path_mm(TIME_S, 0, first + second)).moves
    onsets_s = [true_span_s(first)[0], true_span_s(second)[0]]
    assert [move.onset_s for move in moves] == pytest.approx(onsets_s, abs=0.005)


def test_a_twitch_that_runs_into_a_later_shift_of_the_hand_is_no_second_answer():
    twitch, shift = (3.8, 0.4, np.array([0, 2.0, 0])), (4.02, 0.7, np.array([8.0, 0, 0]))
    xyz_mm = path_mm(TIME_S, 0, [(1.4, 0.4, STEP_MM), twitch, shift])
    motion = observe(TIME_S, xyz_mm, pulse_s=[1.0])
    assert motion.moves[1].onset_s < 4
    assert motion.answers == [range(1)]


@pytest.mark.parametrize(("faster", "tolerance_ms"), [(1, 8), (3, 3), (5, 2)])
def test_onsets_of_a_real_thumbs_strokes(real, faster, tolerance_ms):
    """As recorded they last 1.3 s or more; the task's moves are three to five times as quick."""
    time_s, errors_s = np.arange(0, 9, PERIOD_S), []
    for number, stroke in enumerate(real_strokes(real / "motion" / "hand.tsv", faster)):
        start_s = 3 + 0.0037 * number
        (move,) = observe(time_s, stroke.at(time_s - start_s), noise_mm=0.03, seed=number).moves
        errors_s.append(move.onset_s - start_s - stroke.onset_s)
    assert len(errors_s) > 25
    assert np.sqrt(np.mean(np.square(errors_s))) < tolerance_ms / 1000
