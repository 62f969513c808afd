"""From a table of trials or subjects to the design of each test.

A move starts where the last one ended, and subjects have habits. So the last move, which the EEG
may well show, predicts the target, and a drift of the EEG can follow it too. Given the last move,
the target is a free choice: labels are exchanged only among trials of one run that follow the
same move. The drift, the reaction time and the other contrasts are held fixed as well.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import mne
import numpy as np
import pandas as pd

from pollex.arrays import Bools, Floats, Ints
from pollex.config.eeg import AnalysisSettings
from pollex.eeg.record import Step
from pollex.eeg.results import BASELINE, Condition
from pollex.eeg.stats import MIN_FLIPPED, NEGLIGIBLE, Design, orthonormal, residuals

TRIALS_PER_COSINE = 20  # drifts with a period of 40 trials or more; AR(1) takes the quicker ones
MIN_CLASS_SUBJECTS = 3
MOST_AVERAGED_CLASSES = 12
MIN_RUNS_AS_FOLDS = 3
MIN_FOLD_TRIALS = 8  # labels are permuted within a fold, so it must leave them room
LARGEST_RUN_SHARE = 0.5
ORDER = "the order of the trials"
STRATA = {"run": ORDER, "from_position": "the start", "previous_move": "the last move"}
POSITION_COLUMNS = ("target", "move", "from_position", "to_position", "previous_move")
ENDS = {"target": ("", "target"), "move": ("from_position", "target")}  # columns, by contrast
NAME_COLUMNS = (*POSITION_COLUMNS, "run", "session", "trigger")  # text, even if all digits
NO_VALUE = ("", "n/a", "na", "nan")


class Untestable(Exception):
    """The analysis is left out, and the message is the reason."""


@contextmanager
def left_out_as(name: str, steps: list[Step]) -> Iterator[None]:
    """Note once why the analysis inside could not be done, and go on."""
    try:
        yield
    except Untestable as reason:
        if (step := Step(name, False, str(reason))) not in steps:
            steps.append(step)


def trial_table(epochs: mne.BaseEpochs) -> pd.DataFrame:
    """The epochs' metadata, with `target`. Without our metadata, the event is the target."""
    names = {code: name for name, code in epochs.event_id.items()}
    table = pd.DataFrame(index=range(len(epochs)))
    if epochs.metadata is not None:
        table = epochs.metadata.reset_index(drop=True)
    events = [names[code] for code in epochs.events[:, 2]]
    return table.assign(run=table.get("run", ""), target=table.get("to_position", events))


def variable(table: pd.DataFrame, name: str) -> pd.Series:
    """A column as floats if all its values are numbers, and else as text. NaN is no value."""
    cells = table[name] if name in table else pd.Series(np.nan, table.index)
    text = cells.astype("str").str.strip()
    if name in NAME_COLUMNS:
        return text
    text = text.mask(text.str.casefold().isin(NO_VALUE))
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    # PsychoPy writes None where there was no response.
    is_number = (numbers.notna() | text.isna() | (text == "None")).all()
    return numbers.where(np.isfinite(numbers)) if is_number else text


def conditions(table: pd.DataFrame, contrasts: Sequence[str]) -> dict[Condition, Bools]:
    """The rows of each average: all, each class, and the two halves of each number."""
    found = {Condition(): np.ones(len(table), dtype=bool)}
    for name in contrasts:
        cells = variable(table, name)
        if cells.dtype == float:
            halves = np.where(cells > cells.median(), "upper half", "lower half")
            cells = pd.Series(halves, cells.index).where(cells.notna())
        for level in sorted(cells.value_counts().index[:MOST_AVERAGED_CLASSES]):
            rows = (cells == level).to_numpy()
            ends = [table[end][rows].iloc[0] if end else "" for end in ENDS.get(name, ())]
            found[Condition(name, level, *ends)] = rows
    return found


def regressors(table: pd.DataFrame, names: Sequence[str]) -> Floats:
    """(n, any) a constant and the named columns. An unknown value is a class of its own."""
    blocks = [np.ones((len(table), 1))]
    for name in names:
        cells = variable(table, name)
        if cells.dtype == float:
            blocks.append(np.column_stack([(cells - cells.mean()).fillna(0), cells.isna()]))
        else:
            blocks.append(_indicators(pd.factorize(cells, use_na_sentinel=False)[0]))
    return np.hstack(blocks)


def against_baseline(rows: Ints, units: str = "trials") -> Design:
    """A one-sample test of `trials` or `subjects`, by flipping signs.

    Raises
    ------
    Untestable
    """
    count = len(rows)
    require(count, MIN_FLIPPED, units)
    ones, nothing = np.ones((count, 1)), np.empty((count, 0))
    return Design(BASELINE, (), rows, ones, nothing, np.arange(count), serial=units == "trials")


def of_trials(
    trials: pd.DataFrame, contrast: str, settings: AnalysisSettings, hold_reaction: bool = True
) -> Design:
    """The test of one column of `trial_table`, beyond all else that could explain it.

    Raises
    ------
    Untestable
    """
    tested = _tested(trials, contrast, settings.min_class_trials, settings.min_trials, "trials")
    own = trials.iloc[tested.rows]
    free = {contrast} if hold_reaction else {contrast, "reaction_s"}
    others = [name for name in (*STRATA, *settings.contrasts, "reaction_s") if name not in free]
    blocks = {name: regressors(own, [name]) for name in others}
    blocks[ORDER] = _cosines(trials["run"])[tested.rows]
    held, rival = _what_can_be_held(tested, blocks, settings.min_class_trials)

    keys = [pd.factorize(variable(own, name))[0] for name in STRATA if name in held]
    strata = np.unique([tested.strata, *keys], axis=1, return_inverse=True)[1].ravel()
    nuisance = np.hstack([_indicators(strata), *held.values()])
    return _checked(replace(tested, nuisance=nuisance, strata=strata, serial=True, rival=rival))


def of_subjects(participants: pd.DataFrame, contrast: str, settings: AnalysisSettings) -> Design:
    """The test of one column of participants.tsv, beyond the others in `settings.between`.

    Raises
    ------
    Untestable
    """
    tested = _tested(participants, contrast, MIN_CLASS_SUBJECTS, MIN_FLIPPED, "subjects")
    own = participants.iloc[tested.rows]
    blocks = {name: regressors(own, [name]) for name in settings.between if name != contrast}
    held, rival = _what_can_be_held(tested, blocks, 1)
    nuisance = np.hstack([tested.nuisance, *held.values()])
    return _checked(replace(tested, nuisance=nuisance, rival=rival))


def require(count: int, least: int, units: str) -> None:
    if count < least:
        raise Untestable(f"Too few {units}: {count}, and {least} are needed.")


def folds(runs: pd.Series, most: int) -> Ints:
    """Each trial's fold: whole runs if there are enough, or else blocks of consecutive trials."""
    run = pd.factorize(runs)[0]
    sizes = np.bincount(run)
    count = max(min(most, len(run) // MIN_FOLD_TRIALS), 2)
    if len(sizes) >= MIN_RUNS_AS_FOLDS and sizes.max() <= LARGEST_RUN_SHARE * len(run):
        return run * min(count, len(sizes)) // len(sizes)
    return np.arange(len(run)) * count // len(run)


def _tested(
    table: pd.DataFrame, contrast: str, least_in_class: int, least: int, units: str
) -> Design:
    """The rows whose value is known and whose class is large enough, with nothing held fixed."""
    if contrast not in table:
        raise Untestable(f"The {units} have no column {contrast}.")
    require(len(table), least, units)
    cells, levels, step = variable(table, contrast), (), 1.0
    if cells.dtype != float:
        sizes = cells.value_counts()
        levels = tuple(sorted(sizes.index[sizes >= least_in_class]))
        cells = cells.where(cells.isin(levels))
    rows = np.flatnonzero(cells.notna())
    cells = cells.iloc[rows]
    if len(rows) < least:
        fit = f"have a known {contrast}"
        if cells.dtype != float:
            fit = f"share their {contrast} with {least_in_class - 1} others or more"
        raise Untestable(
            f"Too few {units}: the test needs {least} that {fit}, and only {len(rows)} of the "
            f"{len(table)} do."
        )
    if cells.nunique() < 2:
        raise Untestable(f"The {contrast} is the same in all {units} that can be tested.")
    if levels:
        columns = np.equal.outer(cells.to_numpy(dtype=object), levels).astype(float)
    else:
        columns = (cells - cells.mean()).to_numpy()[:, None]
        step = 10.0 ** round(np.log10(cells.std()))
    count = len(rows)
    ones, together = np.ones((count, 1)), np.zeros(count, dtype=np.int64)
    return Design(contrast, levels, rows, columns, ones, np.arange(count), together, step=step)


def _what_can_be_held(
    tested: Design, blocks: Mapping[str, Floats], least: int
) -> tuple[dict[str, Floats], str]:
    """The blocks of regressors to hold fixed, and the first that leaves too little to test.

    That is less than `least` rows' worth of the tested variation. A finer classification, as the
    move is of the target, is neither held nor a rival. But the run is: its trials drift together.
    """
    held, rivals = {}, []
    for name, block in blocks.items():
        basis = orthonormal(block, tested.fixed)
        left = np.square(residuals(tested.basis, basis)).sum() / tested.df
        in_time = STRATA.get(name, name) == ORDER
        if left * len(tested.rows) >= least:
            held[name] = block
        elif in_time or left > NEGLIGIBLE or basis.shape[1] == tested.df:
            rivals.append(STRATA.get(name, name))
    return held, next(iter(rivals), "")


def _checked(design: Design) -> Design:
    if not design.df or design.error_df < 2:
        raise Untestable(f"Nothing is left of the {design.contrast} once all else is held fixed.")
    return design


def _indicators(codes: Ints) -> Floats:
    return np.eye(codes.max() + 1)[codes]


def _cosines(runs: pd.Series) -> Floats:
    """(n, any) the slowest cosines over each run's trials."""
    blocks = []
    for own in _indicators(pd.factorize(runs)[0]).T:
        phase = np.pi * (own.cumsum() - 0.5) / own.sum()
        orders = np.arange(1, own.sum() // TRIALS_PER_COSINE + 1)
        blocks.append(own[:, None] * np.cos(np.outer(phase, orders)))
    return np.hstack(blocks)
