"""From the evidence to a time for each frame.

The container's timestamps give a first count of frame periods from each frame to the next. The
frame counter corrects it, then the timecode. Where they cannot be reconciled, or the camcorder
says that it was stopped, the time that passed is unknown: a break.
"""

from dataclasses import dataclass, field

import numpy as np

from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.findings import Finding
from pollex.video.evidence import (
    COUNTER_CYCLE,
    UNKNOWN,
    Evidence,
    steady_readings,
    valid_counter,
    valid_timecode,
)
from pollex.video.repeats import find_copies, find_padding
from pollex.video.source import Timing

MAX_GAP_S = 600.0  # a longer jump is taken for a new count, not for lost frames
MAX_UNPLACED_S = 1.0  # frames within so short a doubtful stretch are given up

MAX_UNCONFIRMED_GAP_S = 60.0  # a longer one needs the camcorder's clock to agree
CLOCK_TOLERANCE_S = 1.25  # the clock shows whole seconds
STAMP_TOLERANCE_S = 0.002  # containers round to 1/1000 or 1/600 s
RATE_TOLERANCE = 0.1  # a step so near the file's period is that period, rounded or jittered
RATE_FRAMES = 15  # a rate lasts for over half as many; fewer long steps are drops
SLOW_SHARE = 0.05  # of a recording's time: a slower rate for less than this counts as gaps
_DAY_S = 86400

MAX_FINDINGS_OF_A_KIND = 50


@dataclass
class Count:
    """One value for each true frame: one that is readable and no repeat."""

    period_s: float
    frames: Ints  # their numbers among all frames
    steps: Ints  # frame periods since the true frame before
    is_certain: bool = True
    reasons: dict[int, str] = field(default_factory=dict)  # for each break
    fillers: Ints = field(init=False)  # repeated and unreadable frames since the one before
    is_placed: Bools = field(init=False)
    is_break: Bools = field(init=False)

    def __post_init__(self) -> None:
        self.fillers = np.diff(self.frames, prepend=-1) - 1
        self.is_placed = np.ones(len(self.frames), bool)
        self.is_break = np.zeros(len(self.frames), bool)

    def spans(self, readings: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """From each known reading to the next: first and last frame, its rise, periods counted."""
        at = np.flatnonzero(readings != UNKNOWN)
        return at[:-1], at[1:], np.diff(readings[at]), np.diff(np.cumsum(self.steps)[at])

    def correct(self, first: int, last: int, told: int, source: str) -> None:
        """The `source` tells of `told` periods from `first` to `last`, and the count differs."""
        span = slice(first + 1, last + 1)
        surplus = int(self.steps[span].sum()) - told
        has_one_gap = np.count_nonzero(self.steps[span] > 1) == 1
        if told < last - first or told * self.period_s > MAX_GAP_S:
            self.interrupt(first, last, f"the {source} starts anew")
        elif surplus > self.fillers[span].sum() + 1:  # capture programs pad to keep up with sound
            self.interrupt(first, last, f"the {source} runs on where other counts jump")
        elif surplus % COUNTER_CYCLE == 0 and has_one_gap and not self._is_short(first, last):
            self.steps[first + 1 + self.steps[span].argmax()] -= surplus  # turns of the counter
        else:
            self.steps[span] = 1
            self.steps[last] += told - (last - first)
            if told > last - first:
                self._doubt(first, last)

    def interrupt(self, first: int, last: int, reason: str) -> None:
        """An unknown time passed somewhere from `first` to `last`, unless that is known already."""
        if not self.is_break[first + 1 : last + 1].any():
            self._break_before(last, reason)
            self._doubt(first, last)

    def _doubt(self, first: int, last: int) -> None:
        """The frames between may belong to either side of a gap."""
        if self._is_short(first, last):
            self.is_placed[first + 1 : last] = False
        else:
            self.is_certain = False
            for end in (first + 1, last):
                self._break_before(end, "time was lost somewhere in a stretch without timecode")

    def _is_short(self, first: int, last: int) -> bool:
        return (last - first - 1) * self.period_s <= MAX_UNPLACED_S

    def _break_before(self, frame: int, reason: str) -> None:
        self.is_break[frame] = True
        self.reasons.setdefault(int(frame), reason)


def time_frames(
    evidence: Evidence, period_s: float, *, part_starts: Ints, has_fixed_rate: bool
) -> Timing:
    """Time each frame. At least one must be readable.

    `part_starts` are the first frames of the second and later files. With `has_fixed_rate` the
    frames were taken on a regular grid, however their timestamps waver.
    """
    elapsed_s, doubts = _container_steps(evidence.stamp_s, period_s, part_starts)
    local_period_s = np.full_like(elapsed_s, period_s)
    if not has_fixed_rate:
        local_period_s = _local_periods_s(elapsed_s, period_s)
    slots = np.cumsum(np.maximum(np.rint(elapsed_s / local_period_s), 1)).astype(np.int64) - 1
    lag_s = np.cumsum(elapsed_s) - (slots + 1) * period_s
    is_variable = not has_fixed_rate and np.ptp(lag_s) > STAMP_TOLERANCE_S
    is_padding, shift, rate = find_padding(evidence, slots)
    is_copy = find_copies(evidence) & ~is_padding
    frames = np.flatnonzero(evidence.readable & ~is_copy & ~is_padding)

    count = Count(period_s, frames, np.diff(slots[frames], prepend=0))
    timecode = _follow_readings(count, evidence, doubts)
    time_s = _slots_of_all(count, len(slots)) * period_s + (lag_s if is_variable else 0)
    time_s += (shift - shift[0]) * local_period_s
    usable = np.zeros(len(slots), bool)
    usable[frames] = count.is_placed
    camera_period_s = local_period_s / rate
    slowest_s = np.quantile(
        camera_period_s, 1 - SLOW_SHARE, weights=local_period_s, method="inverted_cdf"
    )
    return Timing(
        time_s=time_s,
        usable=usable,
        breaks=frames[count.is_break],
        counts_frames=count.is_certain and _covers(timecode, period_s),
        findings=(
            *_gap_findings(count, time_s),
            *_frame_findings(count, time_s, evidence, is_copy, timecode),
            *_rate_findings(camera_period_s, is_padding, is_variable=is_variable),
        ),
        frame_period_s=float(slowest_s),
    )


def _local_periods_s(elapsed_s: Floats, period_s: float) -> Floats:
    """(frames,) the period that holds around each frame. Phones slow down in dim light."""
    local_s = elapsed_s
    if np.abs(elapsed_s / period_s - 1).max() > RATE_TOLERANCE:
        from scipy.ndimage import median_filter  # few files need it, and it is slow to import

        local_s = median_filter(elapsed_s, RATE_FRAMES, mode="mirror")
    return np.where(np.abs(local_s / period_s - 1) > RATE_TOLERANCE, local_s, period_s)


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


def _follow_readings(count: Count, evidence: Evidence, doubts: dict[int, str]) -> Ints:
    """Correct the count by what the frames say. Returns the timecode that was believed."""
    frames = count.frames
    timecode = valid_timecode(evidence.timecode[frames], evidence.counter[frames], count.steps)
    counter = valid_counter(evidence.counter[frames], timecode)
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


def _gap_findings(count: Count, time_s: Floats) -> list[Finding]:
    """Frames that are not in the file, and breaks."""
    lost = count.steps - 1 - count.fillers
    at_s = time_s[count.frames].tolist()
    drops = [
        Finding(
            "dropped_frames",
            f"The capture lost {_frames(lost[last])}; the times after the gap allow for it.",
            at_s[last] - int(lost[last]) * count.period_s,
            at_s[last],
        )
        for last in np.flatnonzero((lost > 0) & ~count.is_break)
    ]
    breaks = [
        Finding("recording_break", f"An unknown time passed: {reason}.", at_s[last], at_s[last])
        for last, reason in sorted(count.reasons.items())
    ]
    return _bounded(drops) + _bounded(breaks)


def _frame_findings(
    count: Count, time_s: Floats, evidence: Evidence, repeats: Bools, timecode: Ints
) -> list[Finding]:
    """Frames that are in the file, and are not used or not believed."""
    unplaced, corrupt, cut_off = np.zeros((3, len(time_s)), bool)
    unplaced[count.frames] = ~count.is_placed
    if (timecode != UNKNOWN).any():
        corrupt[count.frames] = timecode != evidence.timecode[count.frames]
    cut_off[np.flatnonzero(evidence.readable)[-1] + 1 :] = True
    faults = {
        "duplicate_frames": (repeats, "Left out {}: the capture repeated the one before."),
        "unreadable_frames": (~evidence.readable & ~cut_off, "Left out {}: incomplete or damaged."),
        "truncated_end": (cut_off, "The file is cut off; left out {} at its end."),
        "unplaced_frames": (unplaced, "Left out {} that may lie on either side of a gap."),
        "corrupt_timecode": (
            corrupt,
            "Ignored the timecode of {}: it does not fit its neighbours.",
        ),
    }
    findings = []
    for kind, (mask, message) in faults.items():
        stretches = [
            Finding(
                kind,
                message.format(_frames(stop - start)),
                float(time_s[start]),
                float(time_s[stop - 1] + count.period_s),
            )
            for start, stop in true_spans(mask)
        ]
        findings += _bounded(stretches)
    return findings


def _rate_findings(period_s: Floats, is_padding: Bools, *, is_variable: bool) -> list[Finding]:
    """A rate that is not the file's own. `period_s` is the camera's, at each frame."""
    findings = []
    if is_variable:
        message = "The frame rate varies; each frame is timed by its own timestamp."
        findings.append(Finding("variable_frame_rate", message))
    if is_padding.any():
        message = (
            f"The camera took {1 / np.median(period_s[is_padding]):.4g} frames a second; left out "
            f"{_frames(is_padding.sum())} that the recorder repeated to fill the file's rate."
        )
        findings.append(Finding("padded_frame_rate", message))
    return findings


def _frames(count: int) -> str:
    return "1 frame" if count == 1 else f"{count} frames"


def _bounded(findings: list[Finding]) -> list[Finding]:
    """A ruined tape must not bury the report."""
    shown, rest = findings[:MAX_FINDINGS_OF_A_KIND], findings[MAX_FINDINGS_OF_A_KIND:]
    if rest:
        message = f"The same happens in {len(rest)} more places."
        shown.append(Finding(rest[0].kind, message, rest[0].start_s, rest[-1].end_s))
    return shown
