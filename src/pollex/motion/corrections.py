"""corrections.csv: the user's word on single trials, keyed by the time of their pulses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

from pollex.config.loading import nearest
from pollex.dataset.naming import folded
from pollex.errors import PollexError
from pollex.motion.trials import NAN, Trial
from pollex.tables import numbers, read_table

ACTIONS = ("exclude", "relabel", "onset")
MATCH_S = 0.5


@dataclass(frozen=True)
class Correction:
    where: str  # file and line, for messages
    pulse_s: float
    action: str
    value: str | float  # a move or its target for relabel; a time for onset
    reason: str


def read_corrections(path: Path, recording: str) -> list[Correction]:
    """`recording` is "subject/run". A row may name its own, as the report's download does."""
    table = read_table(path, ("pulse_s", "action"), ("value", "reason", "recording"))
    table["action"] = table["action"].str.casefold()
    timed = table[table["action"] == "onset"]
    onsets_s = dict(zip(timed.index, numbers(timed, "value", path), strict=True))
    corrections = []
    for (line, row), pulse_s in zip(table.iterrows(), numbers(table, "pulse_s", path), strict=True):
        where = f"{path.name}, line {line}"
        if row["recording"] and folded(row["recording"]) != folded(recording):
            raise PollexError(
                f"{where} was made for {row['recording']}. "
                "Move the file to that run or, if it was renamed, empty the column recording."
            )
        if row["action"] not in ACTIONS:
            hint = nearest(row["action"], ACTIONS) or f" Use one of {', '.join(ACTIONS)}."
            raise PollexError(f"{where}: {row['action']!r} is not an action.{hint}")
        value = onsets_s.get(line, row["value"])
        corrections.append(Correction(where, pulse_s, row["action"], value, row["reason"]))
    return corrections


def apply_corrections(
    trials: Sequence[Trial], corrections: Sequence[Correction], classes: Sequence[str]
) -> list[Trial]:
    corrected = list(trials)
    earlier: dict[tuple[int, str], Correction] = {}
    for correction in corrections:
        row = _matching_row(trials, correction)
        first = earlier.setdefault((row, correction.action), correction)
        if correction.action != "exclude" and first.value != correction.value:
            raise PollexError(f"{correction.where} contradicts {first.where}. Remove one.")
        trial = corrected[row]
        if correction.action == "relabel":
            trial = _relabelled(trial, correction, classes)
        elif correction.action == "onset":
            trial = _retimed(trial, correction)
        notes = trial.corrections | {correction.action: correction.reason}
        corrected[row] = replace(trial, corrections=notes)
    return corrected


def _matching_row(trials: Sequence[Trial], correction: Correction) -> int:
    distances_s = [abs(trial.pulse_s - correction.pulse_s) for trial in trials]
    near = ""
    if trials:
        row = distances_s.index(min(distances_s))
        if distances_s[row] <= MATCH_S:
            return row
        near = f"; the nearest is at {trials[row].pulse_s:.2f} s"
    raise PollexError(
        f"{correction.where}: no pulse lies within {MATCH_S:g} s of {correction.pulse_s:g} s"
        f"{near}. Use pulse_s from this run's trials.csv."
    )


def _relabelled(trial: Trial, correction: Correction, classes: Sequence[str]) -> Trial:
    def plain(text: str) -> str:
        return re.sub(r"\s*[-–—]\s*", "-", text.casefold())

    meanings = [(f"{a}-{b}", a, b) for a, b in permutations(classes, 2)]
    meanings += [(name, trial.source, name) for name in classes]
    found = [(a, b) for text, a, b in meanings if plain(text) == plain(str(correction.value))]
    if len(found) != 1 or found[0][0] in ("", found[0][1]):
        raise PollexError(
            f"{correction.where}: {correction.value!r} does not name one move between the "
            f"positions {', '.join(classes)}. Write it as {classes[0]}-{classes[-1]}."
        )
    return replace(trial, source=found[0][0], target=found[0][1], confidence=NAN)


def _retimed(trial: Trial, correction: Correction) -> Trial:
    onset_s, (first_s, last_s) = float(correction.value), trial.window_s
    if not first_s <= onset_s <= last_s:
        raise PollexError(
            f"{correction.where}: this trial's onset must lie from {first_s:.2f} to "
            f"{last_s:.2f} s, not at {onset_s:g} s. "
            "Give it on the clock of pulse_s."
        )
    offset_s = trial.offset_s if trial.offset_s > onset_s else NAN
    return replace(trial, onset_s=onset_s, offset_s=offset_s, hidden=False)
