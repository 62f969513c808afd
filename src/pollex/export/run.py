"""One run, as every export of a path sees it."""

from dataclasses import dataclass

import pandas as pd

from pollex.motion.results import Track
from pollex.sync.timeline import Timeline

MARKER = "thumb"
SIMULATED = "Simulated data: nobody took part."


@dataclass(frozen=True)
class ExportRun:
    name: str
    track: Track  # in the frame that the user chose
    frame: str  # that frame, in words
    trials: pd.DataFrame  # trials.csv
    moves: pd.DataFrame  # every move, with or without a trial
    timeline: Timeline
    simulated: bool

    @property
    def rate_hz(self) -> float:
        """Fields in a second of camera 1's clock."""
        time_s = self.track.time_s
        return float((len(time_s) - 1) / (time_s[-1] - time_s[0]))


def describe_trial(trial: pd.Series) -> str:
    """Such as "trial 3, ok, corrected (onset), A-B". The user's own text comes last."""
    words = [f"trial {trial['trial']}", trial["status"]]
    if pd.notna(trial["corrected"]):
        words.append(f"corrected ({trial['corrected']})")
    if pd.notna(trial["move"]):
        words.append(trial["move"])
    return ", ".join(words)
