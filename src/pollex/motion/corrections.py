"""corrections.csv: the user's word on single trials, keyed by the time of their pulses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pollex.arrays import Floats
from pollex.config.loading import nearest
from pollex.dataset.naming import folded
from pollex.errors import PollexError
from pollex.motion.results import NAN
from pollex.motion.trials import Trial, move_names
from pollex.tables import numbers, read_table

ACTIONS = ("exclude", "relabel", "onset")
TYPED_S = 0.5  # a time that the user typed may lie this far from its flash
COPIED_S = 0.05  # and one that the report wrote: a newer pollex may time a flash otherwise
NEIGHBOURS = ("previous_pulse_s", "next_pulse_s")


@dataclass(frozen=True)
class Correction:
    where: str  # file and line, for messages
    pulse_s: float
    action: str
    value: str | float  # a move or its target for relabel; a time for onset
    reason: str
    # Times that the report wrote, by how many trials later their flashes are: -1, 0 and 1.
    copied_s: dict[int, float]


def read_corrections(path: Path, recording: str) -> list[Correction]:
    """The rows of a corrections.csv.

    `recording` is "subject/run", or empty if unknown. A row may name its own, as the report's
    download does.
    """
    table = read_table(path, ("pulse_s", "action"), ("value", "reason", "recording", *NEIGHBOURS))
    table["action"] = table["action"].str.casefold()

    def times_s(column: str, rows: pd.Series) -> dict[int, float]:
        return dict(zip(table.index[rows], numbers(table[rows], column, path), strict=True))

    onsets_s = times_s("value", table["action"] == "onset")
    downloaded = (table["recording"] != "") & table["pulse_s"].str.fullmatch(r"\d+[.,]\d{5}")
    copied_s = {
        -1: times_s(NEIGHBOURS[0], table[NEIGHBOURS[0]] != ""),
        0: times_s("pulse_s", downloaded),
        1: times_s(NEIGHBOURS[1], table[NEIGHBOURS[1]] != ""),
    }
    corrections = []
    for (line, row), pulse_s in zip(table.iterrows(), numbers(table, "pulse_s", path), strict=True):
        where = f"{path.name}, line {line}"
        if recording and row["recording"] and folded(row["recording"]) != folded(recording):
            raise PollexError(
                f"{where} was made for {row['recording']}. "
                "Move the file to that run or, if it was renamed, empty the column recording."
            )
        if row["action"] not in ACTIONS:
            hint = nearest(row["action"], ACTIONS) or f" Use one of {', '.join(ACTIONS)}."
            raise PollexError(f"{where}: {row['action']!r} is not an action.{hint}")
        value = onsets_s.get(line, row["value"])
        own_s = {later: times[line] for later, times in copied_s.items() if line in times}
        corrections.append(Correction(where, pulse_s, row["action"], value, row["reason"], own_s))
    return corrections


def apply_corrections(
    trials: Sequence[Trial], corrections: Sequence[Correction], classes: Sequence[str]
) -> list[Trial]:
    """The trials as the user has them. `classes` are the names of the subject's positions."""
    corrected, pulse_s = list(trials), np.array([trial.pulse_s for trial in trials])
    earlier: dict[tuple[int, str], Correction] = {}
    for correction in corrections:
        row = _matching_row(pulse_s, correction)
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


def _matching_row(pulse_s: Floats, correction: Correction) -> int:
    """One time alone would fit some other trial on a tape that was captured again."""
    distances_s = np.abs(pulse_s - correction.pulse_s)
    if distances_s.min(initial=np.inf) > TYPED_S:
        near = f"; the nearest is at {pulse_s[distances_s.argmin()]:.2f} s" if len(pulse_s) else ""
        raise PollexError(
            f"{correction.where}: no pulse lies within {TYPED_S:g} s of {correction.pulse_s:g} s"
            f"{near}. Use pulse_s from this run's trials.csv."
        )
    row = int(distances_s.argmin())
    for later, then_s in correction.copied_s.items():
        if not 0 <= row + later < len(pulse_s) or abs(pulse_s[row + later] - then_s) > COPIED_S:
            raise PollexError(
                f"{correction.where} was made for a video with a pulse at {then_s:.2f} s, which "
                "this one lacks there. If the tape was captured again, move the file away, run "
                "the workflow, and mark the trial in the new report. If you changed pulse_s "
                f"yourself, empty the row's recording, {' and '.join(NEIGHBOURS)}."
            )
    return row


def _relabelled(trial: Trial, correction: Correction, classes: Sequence[str]) -> Trial:
    def plain(text: str) -> str:
        return re.sub(r"\s*[-–—]\s*", "-", text.casefold())

    names = move_names(classes)
    meanings = [(name, *pair) for pair in names for name in ("-".join(pair), " to ".join(pair))]
    meanings += [(name, trial.source, name) for name in classes]
    found = [(a, b) for text, a, b in meanings if plain(text) == plain(str(correction.value))]
    if len(found) != 1 or found[0][0] in ("", found[0][1]):
        raise PollexError(
            f"{correction.where}: {correction.value!r} does not name one move between the "
            f"positions {', '.join(classes)}. Write it as {names[classes[0], classes[-1]]}."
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
