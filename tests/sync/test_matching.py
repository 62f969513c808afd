import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pollex.sync.match import Edges, match_times, match_trains

SEEDS = st.integers(0, 10**6)


def edges(time_s):
    return Edges(time_s - 0.008, time_s + 0.008)


def train(rng, count):
    return np.cumsum(rng.uniform(5, 7, count))


@given(SEEDS, st.integers(0, 8), st.integers(0, 3), st.integers(0, 5), st.floats(-30, 30))
def test_pairs_are_right_despite_lost_and_stray_events_and_a_step(seed, late, lost, stray, step_s):
    rng = np.random.default_rng(seed)
    true_s = train(rng, 40)
    seen = np.delete(np.arange(late, 40), rng.choice(40 - late, lost, replace=False))
    other_s = 100 + true_s[seen] * 1.0002 + abs(step_s) * (seen > 22)
    mixed_s = np.sort(np.r_[other_s, rng.choice(other_s, stray) + rng.uniform(1.5, 3, stray)])
    match = match_trains(edges(true_s + rng.uniform(-0.008, 0.008, 40)), edges(mixed_s))
    truth = dict(zip(seen, other_s, strict=True))
    right = [truth.get(i) == mixed_s[j] for i, j in zip(match.first, match.second, strict=True)]
    assert match.sure
    assert sum(right) >= len(seen) - 2
    assert len(right) - sum(right) <= 1  # beside the step; the residuals then remove it


@given(SEEDS, st.integers(5, 120), st.integers(5, 400))
def test_unrelated_trains_do_not_match(seed, count, other_count):
    rng = np.random.default_rng(seed)
    assert not match_trains(edges(train(rng, count)), edges(train(rng, other_count))).significant


def test_a_sequence_that_is_played_twice_has_two_readings():
    time_s = train(np.random.default_rng(1), 20)
    twice = edges(np.r_[time_s + 10, time_s + 500])
    match = match_trains(edges(time_s), twice)
    assert sorted(np.round([match.offset_s, match.rival_offset_s])) == [10, 500]
    assert match_trains(edges(time_s), twice, hint_s=499.5).second.tolist() == [*range(20, 40)]


def test_a_list_of_intervals_that_repeats_has_two_readings():
    time_s = np.cumsum(np.tile(np.random.default_rng(2).uniform(5, 7, 8), 5))
    assert match_trains(edges(time_s[:32]), edges(time_s[8:])).rival_offset_s is not None


@pytest.mark.parametrize("others", [0, 1])
def test_long_trains_are_matched_across_losses_and_a_pause(others):
    rng = np.random.default_rng(3)
    true_s = train(rng, 700)
    seen = np.delete(np.arange(150, 650), rng.choice(500, 20, replace=False))
    other_s = 1.0001 * true_s[seen] - 500 - 41.3 * (seen > 400)
    seen, other_s = (each[(seen < 393) | (seen > 400)] for each in (seen, other_s))
    mixed_s = np.sort(np.r_[other_s, (other_s + rng.uniform(1, 3, len(seen)))[: 999 * others]])
    i, j = match_times(true_s, mixed_s)
    right = set(zip(i, mixed_s[j], strict=True)) & set(zip(seen, other_s, strict=True))
    assert len(right) >= max(len(seen) - 4, len(i) - 1)
    assert match_times(train(rng, 700), mixed_s) is None


def test_a_long_sequence_that_is_played_twice_is_ambiguous_either_way():
    time_s = train(np.random.default_rng(4), 300)
    twice_s = np.r_[time_s, time_s + 2000]
    assert match_times(time_s, twice_s) is None
    assert match_times(twice_s, time_s) is None
