"""The count of frame periods from each true frame to the next, while the witnesses are heard."""

from dataclasses import dataclass, field

import numpy as np

from pollex.arrays import Bools, Ints
from pollex.video.evidence import COUNTER_CYCLE, UNKNOWN

MAX_GAP_S = 600.0  # a longer jump is taken for a new count, not for lost frames
MAX_UNPLACED_S = 1.0  # frames within so short a doubtful stretch are given up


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

    def correct(self, first: int, last: int, told: int, witness: str) -> None:
        """The witness tells of `told` periods from `first` to `last`, and the count differs."""
        span = slice(first + 1, last + 1)
        surplus = int(self.steps[span].sum()) - told
        has_one_gap = np.count_nonzero(self.steps[span] > 1) == 1
        if told < last - first or told * self.period_s > MAX_GAP_S:
            self.interrupt(first, last, f"the {witness} starts anew")
        elif surplus > self.fillers[span].sum() + 1:  # capture programs pad to keep up with sound
            self.interrupt(first, last, f"the {witness} runs on where other counts jump")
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
