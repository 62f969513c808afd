"""Moves, cut at the pulses into trials."""

from collections.abc import Sequence
from dataclasses import dataclass, field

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
    sources, targets = (clear_classes(rests, end, settings) for end in ("departure", "arrival"))
    gaps_s = _gaps_s(motion)
    trials = []
    for pulse, window_s in zip(pulse_s, move_windows_s(pulse_s, settings), strict=True):
        own = tuple(n for n, move in enumerate(motion.moves) if _begins_in(move, window_s))
        moves = [motion.moves[n] for n in own]
        end_s = max([window_s[1], *(move.offset_s for move in moves if not move.hidden)])
        if _overlaps(uncertain_s, window_s[0], end_s):
            trials.append(Trial(pulse, window_s, own, timing_uncertain=True))
        elif any(move.hidden for move in moves) or _blind(gaps_s, pulse, window_s[1], moves):
            trials.append(Trial(pulse, window_s, own, hidden=True))
        elif not own:
            rest = int(np.searchsorted(rests["start_s"], pulse).clip(1)) - 1
            place = clear_classes(rests.iloc[[rest]], "position", settings)[0]
            confidence = rests["confidence"].iloc[rest]
            trials.append(
                Trial(pulse, window_s, own, source=place, target=place, confidence=confidence)
            )
        else:
            before, after = own[0], own[-1] + 1
            confidence = min(
                rests["departure_confidence"].iloc[before], rests["arrival_confidence"].iloc[after]
            )
            trials.append(
                Trial(
                    pulse,
                    window_s,
                    own,
                    onset_s=moves[0].onset_s,
                    offset_s=moves[-1].offset_s,
                    source=sources[before],
                    target=targets[after],
                    confidence=confidence,
                )
            )
    return trials


def clear_classes(rests: pd.DataFrame, column: str, settings: TrialSettings) -> list[str]:
    """That column's classes, empty where the classifier is not confident."""
    confidence = rests["confidence" if column == "position" else f"{column}_confidence"]
    return rests[column].where(confidence >= settings.min_confidence, "").tolist()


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


def _blind(gaps_s: Floats, pulse_s: float, end_s: float, moves: Sequence[Move]) -> bool:
    """Whether the answer to this pulse could have passed unseen, and left no trace."""
    until_s = moves[0].onset_s if moves else end_s
    unseen_s = np.minimum(gaps_s[:, 1], until_s) - np.maximum(gaps_s[:, 0], pulse_s)
    # With one side of a gap unknown, a single move in it leaves no trace either.
    return bool(np.any(unseen_s > np.where(np.isinf(gaps_s).any(axis=1), 0, BLIND_S)))


def _overlaps(spans_s: Floats, start_s: float, end_s: float) -> bool:
    return any(first <= end_s and last >= start_s for first, last in spans_s)
