"""From the evidence to a time for each frame.

The container's timestamps give a first count of frame periods from each frame to the next. The
frame counter corrects it, then the timecode. Where they cannot be reconciled, or the camcorder
says that it was stopped, the time that passed is unknown: a break.
"""

from dataclasses import dataclass, field

import numpy as np

from pollex.arrays import Bools, Floats, Ints, true_spans
from pollex.findings import Finding
from pollex.video.evidence import COUNTER_CYCLE, UNKNOWN, Evidence
from pollex.video.source import Timing
from pollex.video.witnesses import (
    believed_counter,
    believed_timecode,
    find_repeats,
    steady_readings,
)

MAX_GAP_S = 600.0  # a longer jump is taken for a new count, not for lost frames
MAX_UNCONFIRMED_GAP_S = 60.0  # a longer one needs the camcorder's clock to agree
MAX_UNPLACED_S = 1.0  # frames within so short a doubtful stretch are given up
CLOCK_TOLERANCE_S = 1.25  # the clock shows whole seconds
STAMP_TOLERANCE_S = 0.0017  # containers round to 1/1000 or 1/600 s
MAX_FINDINGS_OF_A_KIND = 50
_DAY_S = 86400


@dataclass
class _Count:
    """The working count over the true frames: those that are readable and no repeats."""

    period_s: float
    steps: Ints  # frame periods since the true frame before
    fillers: Ints  # repeated and unreadable frames since then
    placed: Bools
    breaks: dict[int, str] = field(default_factory=dict)  # with the reason
    is_certain: bool = True

    def correct(self, first: int, last: int, told: int, witness: str) -> None:
        """The witness tells of `told` periods from `first` to `last`, and the count differs."""
        span = slice(first + 1, last + 1)
        surplus = int(self.steps[span].sum()) - told
        if told < last - first or told * self.period_s > MAX_GAP_S:
            self.interrupt(first, last, f"the {witness} starts anew")
        elif surplus > self.fillers[span].sum() + 1:  # capture programs pad to keep up with sound
            self.interrupt(first, last, f"the {witness} runs on where other counts jump")
        else:
            self.steps[span] = 1
            self.steps[last] += told - (last - first)
            if told > last - first:
                self.doubt(first, last)

    def interrupt(self, first: int, last: int, reason: str) -> None:
        """An unknown time passed somewhere from `first` to `last`."""
        if not any(first < known <= last for known in self.breaks):
            self.doubt(first, last)
            self.breaks[last] = reason

    def doubt(self, first: int, last: int) -> None:
        """The frames between may belong to either side of a gap."""
        if (last - first - 1) * self.period_s <= MAX_UNPLACED_S:
            self.placed[first + 1 : last] = False
        else:
            self.is_certain = False
            for end in (first + 1, last):
                self.breaks.setdefault(end, "time was lost in a stretch without timecode")


def time_frames(
    evidence: Evidence, period_s: float, *, part_starts: Ints, has_fixed_rate: bool
) -> Timing:
    """Time each frame. `part_starts` are the first frames of the second and later files."""
    repeats = find_repeats(evidence) & evidence.readable
    frames = np.flatnonzero(evidence.readable & ~repeats)
    if not len(frames):
        frames = np.zeros(1, np.int64)
    elapsed_s, doubts = _container_steps(evidence.stamp_s, period_s, part_starts)
    slots = np.cumsum(np.maximum(np.rint(elapsed_s / period_s), 1)).astype(np.int64) - 1
    lag_s = np.cumsum(elapsed_s) - (slots + 1) * period_s
    is_variable = not has_fixed_rate and np.ptp(lag_s) > 2 * STAMP_TOLERANCE_S

    count = _Count(
        period_s,
        steps=np.diff(slots[frames], prepend=0),
        fillers=np.diff(frames, prepend=-1) - 1,
        placed=np.ones(len(frames), bool),
    )
    timecode = believed_timecode(evidence.timecode[frames], evidence.counter[frames], count.steps)
    counter = believed_counter(evidence.counter[frames], timecode)
    _follow_counter(count, counter)
    _follow_timecode(count, timecode)
    _find_pauses(count, evidence, frames)
    for frame, reason in doubts.items():
        _bridge(count, int(np.searchsorted(frames, frame)), timecode, counter, reason)

    # Fillers stand evenly between their neighbours, and run on at the ends.
    every = np.arange(len(slots))
    ahead = np.interp(every, frames, np.cumsum(count.steps) - frames)
    ahead[: frames[0]] = 0
    time_s = (every + ahead) * period_s + (lag_s if is_variable else 0)
    usable = np.zeros(len(slots), bool)
    usable[frames] = count.placed & evidence.readable[frames]

    findings = _gap_findings(count, time_s[frames])
    findings += _frame_findings(evidence, repeats, frames, count, timecode, time_s)
    if is_variable:
        message = "The frame rate varies; each frame is timed by its own timestamp."
        findings.append(Finding("variable_frame_rate", message))
    return Timing(
        time_s=time_s,
        usable=usable,
        breaks=frames[sorted(count.breaks)],
        counts_frames=count.is_certain and _covers(timecode, period_s),
        findings=tuple(findings),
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
        if not abs(elapsed_s[start] / period_s - 1) < 0.5 or stamp_s[start] == 0:
            is_odd[start], doubts[start] = (
                True,
                "a new part begins, and nothing ties it to the last",
            )
    return np.where(is_odd, period_s, elapsed_s), doubts


def _known_spans(count: _Count, readings: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """From each reading to the next: first and last frame, periods told and periods counted."""
    at = np.flatnonzero(readings != UNKNOWN)
    return at[:-1], at[1:], np.diff(readings[at]), np.diff(np.cumsum(count.steps)[at])


def _follow_counter(count: _Count, counter: Ints) -> None:
    """The counter tells a gap only up to whole turns, so the shortest one is taken."""
    first, last, told, counted = _known_spans(count, counter)
    told = last - first + (told - (last - first)) % COUNTER_CYCLE
    for i in np.flatnonzero((told - counted) % COUNTER_CYCLE):
        count.correct(int(first[i]), int(last[i]), int(told[i]), "frame counter")


def _follow_timecode(count: _Count, timecode: Ints) -> None:
    first, last, told, counted = _known_spans(count, timecode)
    for i in np.flatnonzero(told != counted):
        count.correct(int(first[i]), int(last[i]), int(told[i]), "timecode")


def _find_pauses(count: _Count, evidence: Evidence, frames: Ints) -> None:
    """Timecode counts tape, not time, and so runs on across a pause."""
    flags = evidence.recording_start[frames]
    at = np.flatnonzero(flags != UNKNOWN)
    for i in np.flatnonzero(np.diff(flags[at]) > 0):
        count.interrupt(int(at[i]), int(at[i + 1]), "the camcorder was stopped and started")

    clock_s, date = evidence.clock_s[frames], evidence.date[frames]
    at = steady_readings(clock_s)
    told_s = np.diff(clock_s[at])
    counted_s = np.diff(np.cumsum(count.steps)[at]) * count.period_s
    past_midnight = told_s < -_DAY_S + MAX_GAP_S
    told_s[past_midnight] += _DAY_S
    confirmed = np.zeros(len(frames), bool)
    if told_s.any():
        differs = (told_s < 0) | (np.abs(told_s - counted_s) > CLOCK_TOLERANCE_S)
        confirmed[at[1:][~differs]] = True
        for i in np.flatnonzero(differs):
            count.interrupt(int(at[i]), int(at[i + 1]), "the camcorder's clock jumps")
    if not past_midnight.any():
        at = steady_readings(date)
        for i in np.flatnonzero(np.diff(date[at])):
            count.interrupt(int(at[i]), int(at[i + 1]), "the camcorder's date changes")
    is_long = count.steps * count.period_s > MAX_UNCONFIRMED_GAP_S
    for last in np.flatnonzero(is_long & ~confirmed).tolist():
        count.interrupt(last - 1, last, "the gap is long enough to hide a pause")


def _bridge(count: _Count, last: int, timecode: Ints, counter: Ints, reason: str) -> None:
    """A break before `last`, unless the timecode spans it or the counter runs straight on."""
    if not 0 < last < len(timecode):
        return
    reach = round(MAX_UNPLACED_S / count.period_s)
    sides = timecode[max(last - reach, 0) : last], timecode[last : last + reach]
    by_timecode = all((side != UNKNOWN).any() for side in sides)
    by_counter = UNKNOWN not in counter[last - 1 : last + 1] and count.steps[last] == 1
    if not (by_timecode or by_counter):
        count.interrupt(last - 1, last, reason)


def _covers(timecode: Ints, period_s: float) -> bool:
    """Whether a drop would show wherever it fell. Between two readings, it would."""
    at = np.flatnonzero(timecode != UNKNOWN)
    return len(at) > 1 and max(at[0], len(timecode) - 1 - at[-1]) * period_s <= MAX_UNPLACED_S


def _gap_findings(count: _Count, time_s: Floats) -> list[Finding]:
    lost = count.steps - 1 - count.fillers
    drops = [
        Finding(
            "dropped_frames",
            f"The capture lost {_frames(lost[last])}; the time after the gap allows for it.",
            float(time_s[last] - lost[last] * count.period_s),
            float(time_s[last]),
        )
        for last in np.flatnonzero(lost > 0)
        if last not in count.breaks
    ]
    breaks = [
        Finding("recording_break", f"An unknown time passed: {reason}.", *[float(time_s[last])] * 2)
        for last, reason in sorted(count.breaks.items())
    ]
    return _bounded(drops) + _bounded(breaks)


def _frame_findings(
    evidence: Evidence, repeats: Bools, frames: Ints, count: _Count, timecode: Ints, time_s: Floats
) -> list[Finding]:
    unplaced, corrupt, cut_off = np.zeros((3, len(time_s)), bool)
    unplaced[frames] = ~count.placed
    if (timecode != UNKNOWN).any():
        corrupt[frames] = timecode != evidence.timecode[frames]
    cut_off[frames[-1] + 1 :] = ~evidence.readable[frames[-1] + 1 :]
    faults = {
        "duplicate_frames": (repeats, "Left out {} that only repeat the one before."),
        "unreadable_frames": (~evidence.readable & ~cut_off, "Left out {}, incomplete or damaged."),
        "truncated_end": (cut_off, "The file is cut off; left out {} at its end."),
        "unplaced_frames": (unplaced, "Left out {} that may lie on either side of a gap."),
        "corrupt_timecode": (corrupt, "Ignored a timecode that does not fit its neighbours in {}."),
    }
    findings = []
    for kind, (mask, message) in faults.items():
        findings += _bounded(
            [
                Finding(
                    kind,
                    message.format(_frames(stop - start)),
                    float(time_s[start]),
                    float(time_s[stop - 1] + count.period_s),
                )
                for start, stop in true_spans(mask)
            ]
        )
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
