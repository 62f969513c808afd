"""The reasoning on time, against captures whose true frame numbers are known."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pollex.video.evidence import UNKNOWN, Evidence
from pollex.video.timing import MAX_FINDINGS_OF_A_KIND, time_frames
from tests.video.captures import kinds_of, slots_of

PERIOD_S = 0.04
COUNT = 300
FRAMES = st.integers(3, COUNT - 4)


def capture(numbers, *, timecode=True, counter=False, stamps=None):
    stamps = np.arange(len(numbers)) if stamps is None else stamps
    evidence = Evidence.from_stamps(stamps * PERIOD_S)
    evidence.change[1:] = np.diff(numbers) != 0
    if timecode:
        evidence.timecode[:] = numbers + 1000
    if counter:
        evidence.counter[:] = numbers % 12
    return evidence


def timed(evidence):
    return time_frames(evidence, PERIOD_S, part_starts=np.zeros(0, int), has_fixed_rate=True)


def with_drops(drops):
    steps = np.ones(COUNT, int)
    steps[list(drops)] += np.array(list(drops.values()), int)
    return np.cumsum(steps) - 1


@given(
    drops=st.dictionaries(FRAMES, st.integers(1, 200), max_size=6),
    repeats=st.sets(FRAMES, max_size=4),
    missing=st.sets(FRAMES, max_size=10),
    corrupt=st.dictionaries(FRAMES, st.integers(0, 900) | st.integers(5000, 10**6), max_size=4),
    counter=st.booleans(),
    stamped=st.booleans(),
)
def test_no_usable_frame_gets_a_wrong_time(drops, repeats, missing, corrupt, counter, stamped):
    # A repeat beside a drop stands for a lost frame, and without timecode may stand on either side.
    repeats = {frame for frame in repeats if all(abs(frame - drop) > 20 for drop in drops)}
    numbers = with_drops(drops)
    numbers = np.sort(np.r_[numbers, numbers[list(repeats)]].astype(int))
    evidence = capture(numbers, counter=counter, stamps=None if repeats or not stamped else numbers)
    evidence.timecode[list(missing)] = UNKNOWN
    evidence.timecode[list(corrupt)] = list(corrupt.values())
    timing = timed(evidence)
    assert not len(timing.breaks)
    assert slots_of(timing) == numbers[timing.usable].tolist()
    assert timing.usable.sum() >= COUNT - 3 * (len(missing) + len(corrupt))


@given(
    drops=st.dictionaries(FRAMES, st.integers(1, 11), max_size=1),
    corrupt=FRAMES,
    by=st.integers(1, 11),
)
def test_the_counter_alone_survives_a_corrupt_reading(drops, corrupt, by):
    numbers = with_drops(drops)
    evidence = capture(numbers, timecode=False, counter=True)
    if all(abs(corrupt - drop) > 1 for drop in drops):
        evidence.counter[corrupt] = (evidence.counter[corrupt] + by) % 12
    timing = timed(evidence)
    assert slots_of(timing) == numbers[timing.usable].tolist()
    assert timing.usable.sum() >= COUNT - 2


def test_a_stuck_timecode_is_ignored():
    evidence = capture(np.arange(COUNT))
    evidence.timecode[:] = 7
    timing = timed(evidence)
    assert slots_of(timing) == list(range(COUNT))
    assert not timing.counts_frames and not timing.findings


def test_a_timecode_that_sticks_for_a_while_loses_nothing():
    evidence = capture(np.arange(COUNT))
    evidence.timecode[100:200] = evidence.timecode[100]
    timing = timed(evidence)
    assert slots_of(timing) == list(range(COUNT))
    assert timing.counts_frames


def test_a_drop_in_a_long_stretch_without_timecode_is_fenced_by_breaks():
    numbers = with_drops({150: 5})
    evidence = capture(numbers)
    evidence.timecode[100:200] = UNKNOWN
    timing = timed(evidence)
    assert timing.breaks.tolist() == [100, 200]
    assert slots_of(timing)[200:] == numbers[200:].tolist()
    assert not timing.counts_frames


def test_the_counter_places_a_drop_that_the_timecode_only_measures():
    numbers = with_drops({150: 17})
    evidence = capture(numbers, counter=True)
    evidence.timecode[100:200] = UNKNOWN
    timing = timed(evidence)
    assert slots_of(timing) == numbers.tolist()
    assert not len(timing.breaks)


def test_sources_that_contradict_each_other_give_a_break():
    timing = timed(capture(np.arange(COUNT), stamps=with_drops({150: 40})))
    assert timing.breaks.tolist() == [150]


def test_a_long_gap_needs_the_clock_to_agree():
    numbers = with_drops({150: 2000})
    evidence = capture(numbers)
    assert timed(evidence).breaks.tolist() == [150]
    evidence.clock_s[:] = numbers // 25
    assert not len(timed(evidence).breaks)
    assert slots_of(timed(evidence)) == numbers.tolist()


def test_a_counter_with_another_cycle_is_ignored():
    evidence = capture(np.arange(COUNT))
    evidence.counter[:] = np.arange(COUNT) % 10
    assert not timed(evidence).findings


def test_a_ruined_tape_gives_a_bounded_list():
    numbers = with_drops(dict.fromkeys(range(4, COUNT, 4), 1))
    timing = timed(capture(numbers))
    assert slots_of(timing) == numbers.tolist()
    assert len(kinds_of(timing)) == MAX_FINDINGS_OF_A_KIND + 1
