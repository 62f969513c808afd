"""Moves, cut at the pulses into trials."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pollex.arrays import Floats, true_spans
from pollex.config.motion import TrialSettings
from pollex.motion.results import Motion, Move

BLIND_S = 1.5  # a gap this long could hide a move there and back
NAN = float("nan")


@dataclass(frozen=True)
class Trial:
    """What is known of one pulse. Its status follows from that, so corrections change it too."""

    pulse_s: float
    window_s: tuple[float, float]  # in which its moves begin
    moves: tuple[int, ...]  # indices into the run's moves
    watched_from_s: float = -np.inf  # before this, a move may have passed unseen
    timing_uncertain: bool = False
    hidden: bool = False
    onset_s: float = NAN
    offset_s: float = NAN
    source: str = ""
    target: str = ""
    confidence: float = NAN
    corrections: dict[str, str] = field(default_factory=dict)  # action: the user's reason

    def status(self, settings: TrialSettings) -> str:
        unclear = not self.source or not self.target or self.source == self.target
        holds = {
            "excluded": "exclude" in self.corrections,
            "timing_uncertain": self.timing_uncertain,
            "tracking_lost": self.hidden,
            "no_move": np.isnan(self.onset_s),
            "multiple": len(self.moves) > 1,
            "early": self.onset_s < self.pulse_s + settings.early_s,
            "uncertain": unclear,
        }
        return next((status for status, true in holds.items() if true), "ok")


def cut_trials(
    motion: Motion,
    rests: pd.DataFrame,
    pulse_s: Floats,
    uncertain_s: Floats,
    settings: TrialSettings,
) -> list[Trial]:
    """One trial for each pulse. `rests` is `Positions.rests`; `uncertain_s` is (m, 2)."""
    rests = with_clear_classes(rests, settings)
    gaps_s = _gaps_s(motion)
    watched_from_s = gaps_s[0, 1]
    trials = []
    for pulse, window_s in zip(pulse_s, move_windows_s(pulse_s, settings), strict=True):
        own = tuple(n for n, move in enumerate(motion.moves) if _begins_in(move, window_s))
        moves = [motion.moves[n] for n in own]
        trial = Trial(pulse, window_s, own, watched_from_s)
        end_s = max([window_s[1], *(move.offset_s for move in moves if not move.hidden)])
        blind_s = _blind_s(gaps_s, pulse, window_s[1], moves)
        watched_from_s = max([watched_from_s, *blind_s[:, 1]])
        if _overlaps(uncertain_s, window_s[0], end_s):
            trials.append(replace(trial, timing_uncertain=True))
        elif len(blind_s) or any(move.hidden for move in moves):
            trials.append(replace(trial, hidden=True))
        else:
            trials.append(_moved(trial, moves, rests) if moves else _unmoved(trial, rests))
    return trials


def _moved(trial: Trial, moves: Sequence[Move], rests: pd.DataFrame) -> Trial:
    before, after = rests.iloc[trial.moves[0]], rests.iloc[trial.moves[-1] + 1]
    return replace(
        trial,
        onset_s=moves[0].onset_s,
        offset_s=moves[-1].offset_s,
        source=before["departure"],
        target=after["arrival"],
        confidence=min(before["departure_confidence"], after["arrival_confidence"]),
    )


def _unmoved(trial: Trial, rests: pd.DataFrame) -> Trial:
    rest = rests.iloc[max(int(np.searchsorted(rests["start_s"], trial.pulse_s)) - 1, 0)]
    place = rest["position"]
    return replace(trial, source=place, target=place, confidence=rest["confidence"])


def with_clear_classes(rests: pd.DataFrame, settings: TrialSettings) -> pd.DataFrame:
    """`Positions.rests` with the classes emptied in which the classifier is not confident."""
    confidences = {
        "position": rests["confidence"],
        "arrival": rests["arrival_confidence"],
        "departure": rests["departure_confidence"],
    }
    least = settings.min_confidence
    return rests.assign(**{end: rests[end].where(c >= least, "") for end, c in confidences.items()})


def move_windows_s(pulse_s: Floats, settings: TrialSettings) -> list[tuple[float, float]]:
    """Where pulses come so fast that windows would overlap, a move goes to one pulse only."""
    middles_s = np.r_[-np.inf, (pulse_s[:-1] + pulse_s[1:]) / 2][: len(pulse_s)]
    starts_s = np.maximum(pulse_s - settings.before_s, middles_s)
    ends_s = np.minimum(pulse_s + settings.after_s, np.r_[starts_s[1:], np.inf])
    return list(zip(starts_s.tolist(), ends_s.tolist(), strict=True))


def _begins_in(move: Move, window_s: tuple[float, float]) -> bool:
    """A hidden move may have begun at any time within its bounds."""
    latest_s = move.offset_s if move.hidden else move.onset_s
    return latest_s >= window_s[0] and move.onset_s < window_s[1]


def _gaps_s(motion: Motion) -> Floats:
    """(m, 2) where the track is unknown, from before its start to after its end."""
    unknown = np.r_[True, np.isnan(motion.track.xyz_mm[:, 0]), True]
    time_s = np.r_[-np.inf, motion.track.time_s, np.inf]
    return time_s[np.clip(true_spans(unknown) - [1, 0], 0, len(time_s) - 1)]


def _blind_s(gaps_s: Floats, pulse_s: float, end_s: float, moves: Sequence[Move]) -> Floats:
    """The gaps in which the answer to this pulse could have passed, and left no trace."""
    until_s = moves[0].onset_s if moves else end_s
    unseen_s = np.minimum(gaps_s[:, 1], until_s) - np.maximum(gaps_s[:, 0], pulse_s)
    # A single move leaves no trace either if the place before it, or after it, is not known.
    unplaced = np.isinf(gaps_s).any(axis=1)
    if not moves:
        unplaced |= gaps_s[:, 0] < pulse_s - BLIND_S
    return gaps_s[unseen_s > np.where(unplaced, 0, BLIND_S)]


def _overlaps(spans_s: Floats, start_s: float, end_s: float) -> bool:
    return any(first <= end_s and last >= start_s for first, last in spans_s)
