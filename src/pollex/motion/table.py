"""Trials as the rows of trials.csv, with their times on the EEG's clock and their kinematics."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.config.motion import TrialSettings
from pollex.findings import Finding
from pollex.motion.results import Motion, Trials
from pollex.motion.trials import BLIND_S, NAN, Trial, with_clear_classes

TEXT_COLUMNS = (
    "status",
    "from_position",
    "to_position",
    "move",
    "previous_move",
    "corrected",
    "reason",
)
COLUMNS = (
    *("trial", "status", "from_position", "to_position", "move", "confidence"),
    *("pulse_s", "onset_s", "offset_s", "eeg_pulse_s", "eeg_onset_s"),
    *("reaction_s", "duration_s", "amplitude_mm", "path_mm", "peak_speed_mm_s"),
    *("rest_before_s", "previous_move", "corrected", "reason"),
)


def tabulate(
    trials: Sequence[Trial],
    motion: Motion,
    rests: pd.DataFrame,
    to_eeg: Callable[[Floats], Floats],
    settings: TrialSettings,
) -> Trials:
    names = _move_names(trials, motion, with_clear_classes(rests, settings))
    rows = [_row(trial, motion, names, settings) for trial in trials]
    table = pd.DataFrame(rows, columns=list(COLUMNS))
    table = table.astype({name: "str" if name in TEXT_COLUMNS else float for name in COLUMNS})
    table = table.replace({name: {"": NAN} for name in TEXT_COLUMNS})
    table["trial"] = np.arange(len(table)) + 1
    sure = np.array([not trial.timing_uncertain for trial in trials], dtype=bool)
    for event in ("pulse_s", "onset_s"):
        table[f"eeg_{event}"] = to_eeg(table[event].where(sure).to_numpy())
    moves = _moves_table(trials, motion, to_eeg)
    findings = tuple(
        Finding("stray_move", "A move that belongs to no pulse.", move.onset_s, move.offset_s)
        for move, trial in zip(motion.moves, moves["trial"], strict=True)
        if pd.isna(trial)
    )
    return Trials(table, moves, motion.speed_mm_s, findings)


def _row(
    trial: Trial, motion: Motion, names: Sequence[str], settings: TrialSettings
) -> dict[str, object]:
    own = [motion.moves[n] for n in trial.moves]
    row: dict[str, object] = {
        "status": trial.status(settings),
        "from_position": trial.source,
        "to_position": trial.target,
        "move": _own_name(trial),
        "confidence": trial.confidence,
        "pulse_s": trial.pulse_s,
        "onset_s": trial.onset_s,
        "offset_s": trial.offset_s,
        "reaction_s": trial.onset_s - trial.pulse_s,
        "duration_s": trial.offset_s - trial.onset_s,
        "corrected": "+".join(sorted(trial.corrections)),
        "reason": "; ".join(dict.fromkeys(filter(None, trial.corrections.values()))),
    }
    if len(own) == 1 and not trial.timing_uncertain:
        row |= {key: getattr(own[0], key) for key in ("amplitude_mm", "path_mm", "peak_speed_mm_s")}
    if not np.isnan(trial.onset_s):
        row["rest_before_s"], row["previous_move"] = _before(trial, motion, names)
    return row


def _before(trial: Trial, motion: Motion, names: Sequence[str]) -> tuple[float, str]:
    """How long the thumb is known to have rested before the onset, and the move that led there."""
    earlier = (
        trial.moves[0] if trial.moves else sum(m.onset_s < trial.onset_s for m in motion.moves)
    )
    since_s, name = trial.watched_from_s, ""
    if earlier and motion.moves[earlier - 1].offset_s > since_s:
        since_s, name = motion.moves[earlier - 1].offset_s, names[earlier - 1]
    return max(trial.onset_s - since_s, 0.0), name


def _move_names(trials: Sequence[Trial], motion: Motion, rests: pd.DataFrame) -> list[str]:
    """The name of each of the run's moves, as corrected; empty where it is not clear."""
    ends = zip(motion.moves, rests["departure"], rests["arrival"].iloc[1:], strict=False)
    # One that was hidden for long may have been several.
    names = [
        "" if move.hidden and move.offset_s - move.onset_s > BLIND_S else _name(source, target)
        for move, source, target in ends
    ]
    for trial in trials:
        if "relabel" in trial.corrections and len(trial.moves) == 1:
            names[trial.moves[0]] = _own_name(trial)
    return names


def _own_name(trial: Trial) -> str:
    single = len(trial.moves) <= 1 and not np.isnan(trial.onset_s)
    return _name(trial.source, trial.target) if single or "relabel" in trial.corrections else ""


def _name(source: str, target: str) -> str:
    return f"{source}-{target}" if source and target and source != target else ""


def _moves_table(
    trials: Sequence[Trial], motion: Motion, to_eeg: Callable[[Floats], Floats]
) -> pd.DataFrame:
    onset_s = np.array([move.onset_s for move in motion.moves])
    offset_s = np.array([move.offset_s for move in motion.moves])
    numbers = {move: row + 1 for row, trial in enumerate(trials) for move in trial.moves}
    for trial in trials:
        if "onset" in trial.corrections and trial.moves:
            onset_s[trial.moves[0]] = trial.onset_s
    offset_s[offset_s < onset_s] = NAN
    return pd.DataFrame(
        {
            "onset_s": onset_s,
            "offset_s": offset_s,
            "eeg_onset_s": to_eeg(onset_s),
            "eeg_offset_s": to_eeg(offset_s),
            "trial": pd.array([numbers.get(n) for n in range(len(onset_s))], dtype="Int64"),
            "hidden": np.array([move.hidden for move in motion.moves], dtype=bool),
        }
    )
