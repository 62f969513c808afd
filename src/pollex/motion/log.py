"""log.csv: the stimulus program's rows, joined to the trials by their times.

The program has its own clock, so the join is by the pattern of intervals between the flashes,
which practice rows and missing rows do not disturb.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pollex.arrays import Floats, Ints
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.motion.results import COLUMNS, Trials
from pollex.privacy import is_personal, without_folders
from pollex.sync.match import match_times
from pollex.tables import read_table, with_types

LOGGED_WITHIN_S = 0.02  # a program logs at the next refresh of its screen
SECONDS_PER_UNIT = np.array([1, 1e-3, 1e-6])
PACE_FACTOR = 1.5  # a column of times has about the flashes' usual interval
ROUGHLY_S = 0.5  # times of responses, or rounded ones, follow the flashes no better
CUE_NAME = re.compile("flash|lamp|pulse|led|light|stim|cue|trig", re.IGNORECASE)
TASK_NAME = re.compile(
    "cond|block|task|type|mode|phase|instruct|hand|side|target|cue|stim|resp|key|corr|acc|feedback",
    re.IGNORECASE,
)
CLOCK_TIME = r"(?:.*[ T_])?(\d{1,2})[:h](\d\d)[:.](\d\d(?:\.\d+)?)\D*(?:[+-]\d\d:?\d\d)?"
DATE = r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}"
# Columns that later tables add to those of trials.csv.
TAKEN = frozenset({*COLUMNS, "subject", "session", "run", "hand", "target", "source", "epoch"})


def join_log(trials: Trials, path: Path, wanted: Collection[str] = ()) -> Trials:
    """The trials with the log's columns, empty for a trial that has no row.

    Unless they are `wanted`, columns that may identify a person are left out: by their heading,
    for their dates, or for one text in every row. A column whose name pollex uses gets `log_`
    before it.

    Raises
    ------
    PollexError
        If neither the times nor the number of rows tell which row is which trial.
    """
    log = with_types(read_table(path, [], others=True), path).reset_index(drop=True)
    table = trials.table
    rows, how = _rows_of_trials(log, table["pulse_s"].to_numpy(), path.name)
    private = [name for name, cells in log.items() if _may_identify(str(name), cells, wanted)]
    joined = log.drop(columns=private).reindex(rows).set_axis(table.index)
    for name, cells in joined.select_dtypes("str").items():
        joined[name] = cells.map(without_folders, na_action="ignore").astype("str")
    whole = [name for name, cells in joined.select_dtypes("number").items() if _is_whole(cells)]
    joined = joined.astype(dict.fromkeys(whole, "Int64"))
    joined = joined.rename(columns=lambda name: _own_name(name, {*TAKEN, *table}, set(log)))

    message = f"{path.name} was joined {how}."
    if spare := len(log) - np.sum(rows >= 0):
        message += f" Rows that are no trial: {spare}."
    if private:
        message += f" Left out, as they may identify someone: {', '.join(map(str, private))}."
    findings = [Finding("log_joined", message)]
    if len(bare := table["trial"][rows < 0]):
        message = f"{path.name} has no row for the trials {', '.join(map(str, bare))}."
        findings.append(Finding("log_incomplete", message))
    return replace(trials, table=table.join(joined), findings=(*trials.findings, *findings))


def _rows_of_trials(log: pd.DataFrame, pulse_s: Floats, file: str) -> tuple[Ints, str]:
    """Each trial's row, or -1, and in words how that was found."""
    columns_s = {str(name): _seconds(cells, pulse_s) for name, cells in log.items()}
    times_s = {name: own for name, own in columns_s.items() if own is not None}
    matches = {name: _matched_rows(own, pulse_s) for name, own in times_s.items()}
    matches = {name: rows for name, rows in matches.items() if (rows >= 0).any()}
    if matches:
        return _best(matches, len(log), file)
    if len(log) != len(pulse_s):
        raise PollexError(
            f"{file} has {len(log)} rows for {len(pulse_s)} trials, and no column of times that "
            "matches the flashes. Check that it is this run's log; then log the time of each "
            "flash, or leave exactly one row for each trial."
        )
    # Equal counts prove little, as every run of a protocol has them.
    errors_s = [np.abs(np.diff(own - pulse_s)) for own in times_s.values()]
    if errors_s and not any(np.mean(error_s > ROUGHLY_S) < 0.2 for error_s in errors_s):
        raise PollexError(
            f"{file} has a row for each trial, but its times ({', '.join(times_s)}) do not follow "
            "the flashes. Check that it is this run's log. If it is, remove those columns."
        )
    return np.arange(len(log)), "by the order of its rows, as no column times the flashes"


def _best(matches: dict[str, Ints], count: int, file: str) -> tuple[Ints, str]:
    """A trial that starts a fixed time after the last flash matches too, but one row late."""
    cues = {name: rows for name, rows in matches.items() if CUE_NAME.search(name)}
    paired = {name: np.sum(rows >= 0) for name, rows in (cues or matches).items()}
    name, *peers = (name for name in paired if paired[name] == max(paired.values()))
    rows = matches[name]
    readings = {f"by {peer}": matches[peer] for peer in peers}
    if not cues and count == len(rows) and rows[0] == 1:
        readings["by their order"] = np.arange(count)
    for how, other in readings.items():
        if np.any((other != rows) & (other >= 0) & (rows >= 0)):
            raise PollexError(
                f"{file}: the rows go to other trials by {name} than {how}. Name the column "
                "that holds each flash's time flash_s, and remove the other columns of times."
            )
    return rows, f"by the times in {name}"


def _matched_rows(times_s: Floats, pulse_s: Floats) -> Ints:
    """Each trial's row by one column's times; all -1 unless exactly one alignment fits."""
    rows, timed = np.full(len(pulse_s), -1), np.flatnonzero(np.isfinite(times_s))
    if pairs := match_times(pulse_s, times_s[timed], LOGGED_WITHIN_S):
        flashes, logged = pairs
        rows[flashes] = timed[logged]
        # The matcher leaves out a lone pair beyond a gap, which the others' offset confirms.
        offset_s = np.interp(pulse_s, pulse_s[flashes], times_s[rows[flashes]] - pulse_s[flashes])
        near = pd.Index(times_s[timed]).get_indexer(
            pulse_s + offset_s, method="nearest", tolerance=LOGGED_WITHIN_S
        )
        lone = (rows < 0) & (near >= 0) & ~np.isin(near, logged)
        rows[lone] = timed[near[lone]]
    return rows


def _seconds(cells: pd.Series, pulse_s: Floats) -> Floats | None:
    """A column as rising seconds, NaN where it is empty; None unless it has the flashes' pace."""
    if not pd.api.types.is_numeric_dtype(cells):
        parts = cells.astype("str").str.extract(f"^{CLOCK_TIME}$").astype(float)
        cells = parts @ np.array([3600, 60, 1])
    steps = np.diff(cells.dropna())
    if min(len(steps), len(pulse_s) - 1) < 2 or np.mean(steps > 0) < 0.75:
        return None
    usual_s = np.median(np.diff(pulse_s))
    pace = np.abs(np.log(np.median(steps) * SECONDS_PER_UNIT / usual_s))
    if pace.min() > np.log(PACE_FACTOR):
        return None
    # A clock that starts afresh, as for a new block, is taken as one that paused.
    steps_s = np.where(steps > 0, steps * SECONDS_PER_UNIT[pace.argmin()], 10 * usual_s)
    times_s = np.full(len(cells), np.nan)
    times_s[cells.notna()] = np.r_[0, np.cumsum(steps_s)]
    return times_s


def _may_identify(name: str, cells: pd.Series, wanted: Collection[str]) -> bool:
    if name in wanted or f"log_{name}" in wanted:
        return False
    if is_personal(name) or cells.astype("str").str.contains(DATE, na=False).any():
        return True
    is_text = not pd.api.types.is_numeric_dtype(cells)
    is_constant = cells.nunique() == 1 and cells.notna().mean() > 0.5
    return bool(is_text and is_constant and not TASK_NAME.search(name))


def _is_whole(cells: pd.Series) -> bool:
    known = cells.dropna()
    return bool(((known % 1 == 0) & (known.abs() < 2**53)).all())


def _own_name(name: str, taken: set[str], others: set[str]) -> str:
    if name.casefold() not in taken:
        return name
    while name.casefold() in taken or name in others:
        name = f"log_{name}"
    return name
