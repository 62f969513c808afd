"""Faults that a stage met and dealt with, on their way to the report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """What was wrong and what was done about it. Times are on the clock of the stage's result."""

    kind: str  # a stable name for metrics.json, such as "dropped_frames"
    message: str
    start_s: float | None = None
    end_s: float | None = None
