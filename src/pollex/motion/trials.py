"""Moves, cut at the flashes into trials, and those as the rows of trials.csv."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np
import pandas as pd

from pollex import intervals
from pollex.arrays import Bools, Floats, true_spans
from pollex.config.motion import TrialSettings
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.motion.kinematics import smooth_speed
from pollex.motion.results import COLUMNS, NAN, Motion, Move, Trials
from pollex.sync.timeline import Timeline

BLIND_S = 1.5  # a gap this long could hide a move there and back
PAUSE_OVER_USUAL = 3.0  # an interval between flashes this many times the usual ends a block

MoveNames = Mapping[tuple[str, str], str]


@dataclass(frozen=True)
class Trial:
    """What is known of one flash. Its status follows from that, so corrections change it too."""

    pulse_s: float
    window_s: tuple[float, float]  # in which its moves begin
    moves: range  # indices into the run's moves
    trigger: str = ""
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
        holds = {
            "excluded": "exclude" in self.corrections,
            "timing_uncertain": self.timing_uncertain,
            "tracking_lost": self.hidden,
            "no_move": np.isnan(self.onset_s),
            "multiple": len(self.moves) > 1,
            "early": self.onset_s < self.pulse_s + settings.early_s,
            "uncertain": not self.source or not self.target or self.source == self.target,
        }
        return next((status for status, true in holds.items() if true), "ok")


def move_names(positions: Sequence[str]) -> dict[tuple[str, str], str]:
    """A name of its own for each move between two of the positions, by (from, to).

    It is "A-B", or "A to B" where the positions' own hyphens would make a name mean two things.
    """
    for joint in ("-", " to "):
        names = {pair: joint.join(pair) for pair in permutations(positions, 2)}
        if len({*names.values(), *positions}) == len(names) + len(positions):
            return names
    raise PollexError(
        f"Moves between the positions {', '.join(positions)} cannot be named apart. "
        'Rename the positions that hold " to ".'
    )


def cut_trials(
    motion: Motion, rests: pd.DataFrame, timeline: Timeline, settings: TrialSettings
) -> list[Trial]:
    """One trial for each flash of the task.

    Parameters
    ----------
    motion, rests
        The run's moves, and `Positions.rests`.
    timeline
        Its flashes, their triggers, and the times that are in doubt.
    settings
        The setting `trials`.
    """
    places = _clear_classes(rests, settings).to_dict("records")
    gaps_s = _gaps_s(motion)
    watched_from_s = gaps_s[0, 1]
    trials, placed = [], []
    flashes = zip(timeline.pulse_s, timeline.trigger, motion.windows_s, motion.answers, strict=True)
    for pulse_s, trigger, (first_s, last_s), own in flashes:
        moves = motion.moves[own.start : own.stop]
        trial = Trial(pulse_s, (first_s, last_s), own, str(trigger), watched_from_s)
        end_s = max([last_s, *(move.offset_s for move in moves if not move.hidden)])
        blind_s = _blind_s(gaps_s, pulse_s, last_s, moves)
        watched_from_s = max([watched_from_s, *blind_s[:, 1]])
        before, after = places[own.start], places[own.stop]
        if intervals.overlaps(timeline.uncertain_s, first_s, end_s):
            trial = replace(trial, timing_uncertain=True)
        elif len(blind_s) or any(move.hidden for move in moves):
            trial = replace(trial, hidden=True)
        elif moves:
            trial = replace(
                trial,
                onset_s=moves[0].onset_s,
                offset_s=moves[-1].offset_s,
                source=before["departure"],
                target=after["arrival"],
                confidence=min(before["departure_confidence"], after["arrival_confidence"]),
            )
        else:
            place, confidence = before["position"], before["confidence"]
            trial = replace(trial, source=place, target=place, confidence=confidence)
        trials.append(trial)
        seen = not intervals.covers(gaps_s, first_s, last_s)
        placed.append(seen and any(rest["position"] for rest in places[own.start : own.stop + 1]))
    # With no EEG to ask, a marker that was lost cannot be told from a hand that was away.
    task = _in_task(trials, np.array(placed, bool) | (not timeline.eeg))
    return [trial for trial, kept in zip(trials, task, strict=True) if kept]


def tabulate(
    trials: Sequence[Trial],
    motion: Motion,
    rests: pd.DataFrame,
    timeline: Timeline,
    positions: Sequence[str],
    settings: TrialSettings,
) -> Trials:
    """The run's tables of trials and of moves, with their times on the EEG's clock.

    `trials` are from `cut_trials`, perhaps corrected, and `positions` are the subject's names.
    The other parameters are as there.
    """
    names = move_names(positions)
    earlier = _name_each_move(trials, motion, _clear_classes(rests, settings), names)
    rows = [_row(trial, motion, names, earlier, settings) for trial in trials]
    table = pd.DataFrame(rows, columns=list(COLUMNS)).assign(trial=np.arange(len(rows)) + 1)
    sure = np.array([not trial.timing_uncertain for trial in trials], dtype=bool)
    pulse_s, onset_s = np.where(sure, table[["pulse_s", "onset_s"]].to_numpy(float).T, NAN)
    at_pulse, at_onset = timeline.eeg_file(pulse_s), timeline.eeg_file(onset_s)
    table["eeg_file"] = files = np.where(at_pulse == "", at_onset, at_pulse)
    table["eeg_pulse_s"] = timeline.to_eeg(pulse_s)
    table["eeg_onset_s"] = np.where(at_onset == files, timeline.to_eeg(onset_s), NAN)
    table = table.mask(table.eq("")).astype(COLUMNS)
    moves, speed = _moves_table(trials, motion, timeline), smooth_speed(motion).round(2)
    return Trials(table, moves, speed, _findings(table, moves, timeline))


def _clear_classes(rests: pd.DataFrame, settings: TrialSettings) -> pd.DataFrame:
    """With the classes emptied in which the classifier is not confident."""
    confidences = {
        "position": rests["confidence"],
        "arrival": rests["arrival_confidence"],
        "departure": rests["departure_confidence"],
    }
    least = settings.min_confidence
    return rests.assign(**{end: rests[end].where(c >= least, "") for end, c in confidences.items()})


def _gaps_s(motion: Motion) -> Floats:
    """(m, 2) where no camera sees the marker, from before the video's start to after its end."""
    unknown = np.r_[True, np.isnan(motion.path[:, 0]), True]
    time_s = np.r_[-np.inf, motion.track.time_s, np.inf]
    return time_s[np.clip(true_spans(unknown) - [1, 0], 0, len(time_s) - 1)]


def _blind_s(gaps_s: Floats, pulse_s: float, end_s: float, moves: Sequence[Move]) -> Floats:
    """The gaps in which the answer to this flash could have passed, and left no trace."""
    until_s = moves[0].onset_s if moves else end_s
    unseen_s = np.minimum(gaps_s[:, 1], until_s) - np.maximum(gaps_s[:, 0], pulse_s)
    # A single move leaves no trace either if the place before it, or after it, is not known.
    unplaced = np.isinf(gaps_s).any(axis=1)
    if not moves:
        unplaced |= gaps_s[:, 0] < pulse_s - BLIND_S
    return gaps_s[unseen_s > np.where(unplaced, 0, BLIND_S)]


def _in_task(trials: Sequence[Trial], placed: Bools) -> Bools:
    """Which flashes belong to the task, and not to a test of the lamp or the filming of a board.

    Pauses part the flashes into blocks. A block is task if one of its flashes has a trigger or
    was answered by a move between positions. It lasts from the first to the last flash that has
    a trigger or finds the thumb `placed` at a position.
    """
    triggered = np.array([bool(trial.trigger) for trial in trials], bool)
    answered = np.array([bool(t.moves and t.source and t.target) for t in trials], bool)
    if len(trials) < 2 or not (triggered | answered).any():
        return np.ones(len(trials), bool)
    between_s = np.diff([trial.pulse_s for trial in trials])
    pauses = np.flatnonzero(between_s > PAUSE_OVER_USUAL * np.median(between_s)) + 1
    task = np.zeros(len(trials), bool)
    for block in np.split(np.arange(len(trials)), pauses):
        if (triggered | answered)[block].any():
            first, last = block[(triggered | answered | placed)[block]][[0, -1]]
            task[first : last + 1] = True
    return task


def _row(
    trial: Trial, motion: Motion, names: MoveNames, earlier: Sequence[str], settings: TrialSettings
) -> dict[str, object]:
    own = [motion.moves[n] for n in trial.moves]
    row: dict[str, object] = {
        "status": trial.status(settings),
        "from_position": trial.source,
        "to_position": trial.target,
        "move": _own_name(trial, names),
        "confidence": trial.confidence,
        "pulse_s": trial.pulse_s,
        "onset_s": trial.onset_s,
        "offset_s": trial.offset_s,
        "reaction_s": trial.onset_s - trial.pulse_s,
        "duration_s": trial.offset_s - trial.onset_s,
        "corrected": "+".join(sorted(trial.corrections)),
        "reason": "; ".join(dict.fromkeys(filter(None, trial.corrections.values()))),
        "views": min((move.views for move in own), default=0 if trial.hidden else NAN),
        "trigger": trial.trigger,
    }
    if len(own) == 1 and not trial.timing_uncertain:
        row |= {key: getattr(own[0], key) for key in ("amplitude_mm", "path_mm", "peak_speed_mm_s")}
    if not np.isnan(trial.onset_s):
        # The thumb is known to have rested since the last move, or since a gap that hid a trial.
        since_s, last = trial.watched_from_s, trial.moves.start - 1
        if last >= 0 and motion.moves[last].offset_s > since_s:
            since_s, row["previous_move"] = motion.moves[last].offset_s, earlier[last]
        row["rest_before_s"] = max(trial.onset_s - since_s, 0.0)
    return row


def _name_each_move(
    trials: Sequence[Trial], motion: Motion, rests: pd.DataFrame, names: MoveNames
) -> list[str]:
    """The name of each of the run's moves, as corrected; empty where it is not clear."""
    ends = zip(rests["departure"], rests["arrival"].iloc[1:], strict=False)
    # One that was hidden for long may have been several.
    each = [
        "" if move.hidden and move.offset_s - move.onset_s > BLIND_S else names.get(pair, "")
        for move, pair in zip(motion.moves, ends, strict=True)
    ]
    for trial in trials:
        if "relabel" in trial.corrections and len(trial.moves) == 1:
            each[trial.moves[0]] = _own_name(trial, names)
    return each


def _own_name(trial: Trial, names: MoveNames) -> str:
    single = len(trial.moves) <= 1 and not np.isnan(trial.onset_s)
    named = single or "relabel" in trial.corrections
    return names.get((trial.source, trial.target), "") if named else ""


def _moves_table(trials: Sequence[Trial], motion: Motion, timeline: Timeline) -> pd.DataFrame:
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
            "eeg_onset_s": timeline.to_eeg(onset_s),
            "eeg_offset_s": timeline.to_eeg(offset_s),
            "trial": pd.array([numbers.get(n) for n in range(len(onset_s))], dtype="Int64"),
            "hidden": np.array([move.hidden for move in motion.moves], dtype=bool),
            "eeg_file": pd.array(timeline.eeg_file(onset_s), dtype="str"),
        }
    )


def _findings(table: pd.DataFrame, moves: pd.DataFrame, timeline: Timeline) -> tuple[Finding, ...]:
    """Flashes that are no task, and stray moves while the task lasted."""
    pulse_s = table["pulse_s"]
    stray = moves[moves["trial"].isna() & moves["onset_s"].between(pulse_s.min(), pulse_s.max())]
    findings = [
        Finding("stray_move", "A move that belongs to no pulse.", move.onset_s, move.offset_s)
        for move in stray.itertuples()
    ]
    for start, stop in true_spans(~np.isin(timeline.pulse_s, pulse_s)):
        message = f"Flashes outside the task, with no trigger and no answer: {stop - start}."
        first_s, last_s = timeline.pulse_s[[start, stop - 1]].tolist()
        findings.append(Finding("no_task", f"{message} They are no trials.", first_s, last_s))
    return tuple(findings)
