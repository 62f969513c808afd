import numpy as np
import pytest

from pollex.moves import find_moves, least_move_px
from tests.motion.paths import path_mm

TIME_S = np.arange(0, 40, 0.02)
STEP = np.array([60.0, -45, 0])
STROKES = [(3.0 + 4 * n, 0.4, (-1) ** n * STEP) for n in range(8)]
MIDDLES_S = [start + duration / 2 for start, duration, _ in STROKES]


def pixels(strokes=STROKES):
    noise_px = np.random.default_rng(0).normal(0, 0.05, (len(TIME_S), 2))
    return path_mm(TIME_S, 300, strokes)[:, :2] + noise_px


@pytest.mark.parametrize("zoom", [0.3, 1, 8])
def test_moves_are_found_at_any_scale_among_twitches_and_sweeps(zoom):
    twitches = [(5.0 + 2 * n + 0.6, 0.2, (-1) ** n * STEP / 12) for n in range(14)]
    moves = find_moves(TIME_S, zoom * pixels([*STROKES, *twitches, (36, 1.5, 7 * STEP)]))
    assert moves.middle_s == pytest.approx([*MIDDLES_S, 36.75], abs=0.002)
    assert moves.extent[:8] == pytest.approx(75 * zoom, rel=0.02)
    assert moves.whole.all()


def test_a_still_marker_and_an_unseen_one_have_no_moves():
    assert least_move_px(TIME_S, pixels([])) == 3
    for points_px in (pixels([]), np.nan * pixels()):
        assert find_moves(TIME_S, points_px).rests_s(0, 40).tolist() == [[0, 40]]


def test_a_move_in_a_gap_or_in_dropped_frames_is_found_but_not_whole():
    points_px = pixels()
    points_px[(TIME_S > 6) & (TIME_S < 9)] = np.nan
    kept = (TIME_S < 15.1) | (TIME_S > 15.2)
    moves = find_moves(TIME_S[kept], points_px[kept])
    assert list(np.flatnonzero(~moves.whole)) == [1, 3]
    assert moves.start_s[1] < 6.05 < 8.95 < moves.end_s[1]


def test_a_frame_rate_that_halves_leaves_the_moves_whole():
    kept = (TIME_S < 25) | (np.arange(len(TIME_S)) % 2 == 0)
    moves = find_moves(TIME_S[kept], pixels()[kept])
    assert moves.middle_s == pytest.approx(MIDDLES_S, abs=0.002)
    assert moves.whole.all()
