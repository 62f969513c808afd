"""From the evidence to a time for each frame.

The container's timestamps give a first count of frame periods from each frame to the next. The
frame counter corrects it, then the timecode. Where they cannot be reconciled, or the camcorder
says that it was stopped, the time that passed is unknown: a break.
"""

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.video.count import MAX_GAP_S, MAX_UNPLACED_S, Count
from pollex.video.evidence import COUNTER_CYCLE, UNKNOWN, Evidence
from pollex.video.faults import VARIABLE_RATE, frame_findings, gap_findings
from pollex.video.source import Timing
from pollex.video.witnesses import (
    believed_counter,
    believed_timecode,
    find_repeats,
    steady_readings,
)

MAX_UNCONFIRMED_GAP_S = 60.0  # a longer one needs the camcorder's clock to agree
CLOCK_TOLERANCE_S = 1.25  # the clock shows whole seconds
STAMP_TOLERANCE_S = 0.002  # containers round to 1/1000 or 1/600 s
_DAY_S = 86400


def time_frames(
    evidence: Evidence, period_s: float, *, part_starts: Ints, has_fixed_rate: bool
) -> Timing:
    """Time each frame. At least one must be readable.

    `part_starts` are the first frames of the second and later files. With `has_fixed_rate` the
    frames were taken on a regular grid, however their timestamps waver.
    """
    repeats = find_repeats(evidence)
    frames = np.flatnonzero(evidence.readable & ~repeats)
    elapsed_s, doubts = _container_steps(evidence.stamp_s, period_s, part_starts)
    slots = np.cumsum(np.maximum(np.rint(elapsed_s / period_s), 1)).astype(np.int64) - 1
    lag_s = np.cumsum(elapsed_s) - (slots + 1) * period_s
    is_variable = not has_fixed_rate and np.ptp(lag_s) > STAMP_TOLERANCE_S

    count = Count(period_s, frames, np.diff(slots[frames], prepend=0))
    timecode = _hear_witnesses(count, evidence, doubts)
    time_s = _slots_of_all(count, len(slots)) * period_s + (lag_s if is_variable else 0)
    usable = np.zeros(len(slots), bool)
    usable[frames] = count.is_placed
    return Timing(
        time_s=time_s,
        usable=usable,
        breaks=frames[count.is_break],
        counts_frames=count.is_certain and _covers(timecode, period_s),
        findings=(
            *gap_findings(count, time_s),
            *frame_findings(count, time_s, evidence, repeats, timecode),
            *([VARIABLE_RATE] if is_variable else []),
        ),
    )


def _container_steps(
    stamp_s: Floats, period_s: float, part_starts: Ints
) -> tuple[Floats, dict[int, str]]:
    """Seconds from the frame before, and the frames at which the container cannot vouch for it."""
    elapsed_s = np.r_[period_s, np.diff(stamp_s)]
    is_odd = ~((elapsed_s > 0) & (elapsed_s <= MAX_GAP_S))
    doubts = {}
    if np.mean(np.isnan(stamp_s)) <= 0.5:  # otherwise it has no stamps to speak of
        doubts = dict.fromkeys(
            np.flatnonzero(is_odd).tolist(), "the file loses count of its frames"
        )
    for start in part_starts.tolist():
        if not abs(elapsed_s[start] / period_s - 1) < 0.5:
            is_odd[start], doubts[start] = True, "nothing ties this part to the one before"
    return np.where(is_odd, period_s, elapsed_s), doubts


def _hear_witnesses(count: Count, evidence: Evidence, doubts: dict[int, str]) -> Ints:
    """Correct the count by what the frames say. Returns the timecode that was believed."""
    frames = count.frames
    timecode = believed_timecode(evidence.timecode[frames], evidence.counter[frames], count.steps)
    counter = believed_counter(evidence.counter[frames], timecode)
    _follow_counter(count, counter, timecode)
    _follow_timecode(count, timecode)
    _follow_record_button(count, evidence.recording_start[frames])
    _follow_clock(count, evidence.clock_s[frames], evidence.date[frames])
    for frame, reason in doubts.items():
        _bridge(count, int(np.searchsorted(frames, frame)), timecode, counter, reason)
    return timecode


def _follow_counter(count: Count, counter: Ints, timecode: Ints) -> None:
    """The counter tells a gap only up to whole turns, so the shortest one is taken."""
    first, last, told, counted = count.spans(counter)
    told = last - first + (told - (last - first)) % COUNTER_CYCLE
    has_timecode = np.minimum(timecode[first], timecode[last]) != UNKNOWN
    adds_nothing = has_timecode & ((timecode[last] - timecode[first] - told) % COUNTER_CYCLE == 0)
    for i in np.flatnonzero(((told - counted) % COUNTER_CYCLE != 0) & ~adds_nothing):
        count.correct(first[i], last[i], told[i], "frame counter")


def _follow_timecode(count: Count, timecode: Ints) -> None:
    first, last, told, counted = count.spans(timecode)
    for i in np.flatnonzero(told != counted):
        count.correct(first[i], last[i], told[i], "timecode")


def _follow_record_button(count: Count, recording_start: Ints) -> None:
    first, last, rise, _ = count.spans(recording_start)
    for i in np.flatnonzero(rise > 0):
        count.interrupt(first[i], last[i], "the camcorder was stopped and started")


def _follow_clock(count: Count, clock_s: Ints, date: Ints) -> None:
    """Timecode counts tape, not time, and so runs on across a pause. The clock does not."""
    first, last, told_s, counted = count.spans(steady_readings(clock_s))
    past_midnight = told_s < MAX_GAP_S - _DAY_S
    told_s[past_midnight] += _DAY_S
    is_confirmed = np.zeros(len(clock_s), bool)
    if told_s.any():
        differs = (told_s < 0) | (np.abs(told_s - counted * count.period_s) > CLOCK_TOLERANCE_S)
        is_confirmed[last[~differs]] = True
        for i in np.flatnonzero(differs):
            count.interrupt(first[i], last[i], "the camcorder's clock jumps")
    first, last, change, _ = count.spans(steady_readings(date))
    for i in np.flatnonzero((change != 0) & ~past_midnight.any()):
        count.interrupt(first[i], last[i], "the camcorder's date changes")
    is_long = count.steps[1:] * count.period_s > MAX_UNCONFIRMED_GAP_S
    for before in np.flatnonzero(is_long & ~is_confirmed[1:]).tolist():
        count.interrupt(before, before + 1, "the gap is long enough to hide a pause")


def _bridge(count: Count, last: int, timecode: Ints, counter: Ints, reason: str) -> None:
    """A break before `last`, unless the timecode spans it or the counter runs straight on."""
    if not 0 < last < len(timecode):
        return
    reach = round(MAX_UNPLACED_S / count.period_s)
    sides = timecode[max(last - reach, 0) : last], timecode[last : last + reach]
    by_timecode = all((side != UNKNOWN).any() for side in sides)
    by_counter = UNKNOWN not in counter[last - 1 : last + 1] and count.steps[last] == 1
    if not (by_timecode or by_counter):
        count.interrupt(last - 1, last, reason)


def _slots_of_all(count: Count, frame_count: int) -> Floats:
    """Fillers stand evenly between their neighbours, and run on at the ends."""
    every = np.arange(frame_count)
    ahead = np.interp(every, count.frames, np.cumsum(count.steps) - count.frames, left=0)
    return every + ahead


def _covers(timecode: Ints, period_s: float) -> bool:
    """Whether a drop would show wherever it fell. Between two readings, it would."""
    at = np.flatnonzero(timecode != UNKNOWN)
    return len(at) > 1 and bool(max(at[0], len(timecode) - 1 - at[-1]) * period_s <= MAX_UNPLACED_S)
