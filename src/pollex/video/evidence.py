"""What a file says about when its frames were taken, before any of it is believed."""

from dataclasses import dataclass, fields

import numpy as np

from pollex.arrays import Bools, Floats, Ints

UNKNOWN = -1
COUNTER_CYCLE = 12
BARELY_CHANGED = 1e-3


@dataclass(frozen=True)
class Evidence:
    """One value for each frame. The reader fills it in as it meets the frames."""

    stamp_s: Floats  # by the container; NaN where it has lost count
    readable: Bools
    change: Floats  # share of samples that differ from the frame before; 0 only for an exact copy
    skips_detail: Bools  # the codec copies from the frame before where little changed
    timecode: Ints  # in frames
    counter: Ints  # runs from 0 to 11
    clock_s: Ints  # the camcorder's time of day
    date: Ints
    recording_start: Ints  # 1 just after the record button was pressed, else 0

    @classmethod
    def from_stamps(cls, stamp_s: Floats, *, skips_detail: bool = False) -> "Evidence":
        """Nothing is known yet but the container's times."""
        count = len(stamp_s)
        unknown = np.full((5, count), UNKNOWN)
        readable, change = np.ones(count, bool), np.full(count, np.nan)
        return cls(stamp_s, readable, change, np.full(count, skips_detail), *unknown)

    @classmethod
    def joined(cls, parts: list["Evidence"]) -> "Evidence":
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))
