"""The trials' classes, and which relabellings and folds respect how they came about.

A move starts where the last one ended and never ends where it starts. So the start, which the EEG
may well show, predicts the target, and labels cannot be shuffled freely. Given the start, the
target is the subject's free choice: labels are exchanged only among trials with the same start.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import mne
import numpy as np
import pandas as pd

from pollex.arrays import Bools, Ints
from pollex.config.eeg import AnalysisSettings
from pollex.eeg.results import Condition, Step

MIN_RUNS_AS_FOLDS = 3
MIN_FOLD_TRIALS = 8  # labels are permuted within a fold, so it must leave them room
LARGEST_RUN_SHARE = 0.5
RARE_SHARE = 0.1  # of the trials may be set aside, where their classes are too small to test
NEARBY_TRIALS = 4  # fewer would guard better against drift, and cost much more power


class TooFewTrials(Exception):
    """The analysis is left out, and the message is the reason."""


@contextmanager
def left_out_as(name: str, steps: list[Step]) -> Iterator[None]:
    """Note once why the analysis inside could not be done, and go on."""
    try:
        yield
    except TooFewTrials as reason:
        if (step := Step(name, False, str(reason))) not in steps:
            steps.append(step)


@dataclass(frozen=True)
class Classes:
    """Labels to test, for those trials whose class is large enough."""

    rows: Ints  # into the table of trials
    labels: Ints  # 0 .. k-1
    strata: Ints  # labels may be exchanged within each
    given_start: bool  # False where the start leaves no choice, and so cannot be told apart
    set_aside: tuple[str, ...] = ()


def trial_table(epochs: mne.BaseEpochs) -> pd.DataFrame:
    """run, source and target of each epoch. Without our metadata, the event is the target."""
    metadata = {} if epochs.metadata is None else epochs.metadata
    names = {code: name for name, code in epochs.event_id.items()}
    columns = {
        "run": metadata.get("run", [""] * len(epochs)),
        "source": metadata.get("from_position", [None] * len(epochs)),
        "target": metadata.get("to_position", [names[code] for code in epochs.events[:, 2]]),
    }
    return pd.DataFrame({name: list(cells) for name, cells in columns.items()}, dtype=object)


def conditions(trials: pd.DataFrame) -> dict[Condition, Bools]:
    """The trials of all moves, of each target and of each move."""
    source, target = trials["source"].to_numpy(), trials["target"].to_numpy()
    found = {Condition(): np.ones(len(trials), dtype=bool)}
    found |= {Condition(None, name): target == name for name in sorted(set(target))}
    moves = {(start, end) for start, end in zip(source, target, strict=True) if start is not None}
    return found | {Condition(a, b): (source == a) & (target == b) for a, b in sorted(moves)}


def classes(trials: pd.DataFrame, grouping: str, settings: AnalysisSettings) -> Classes:
    """The labels by `target` or by `move`.

    Raises
    ------
    TooFewTrials
    """
    require_trials(len(trials), settings)
    groups = {key: rows for key, rows in conditions(trials).items() if key.grouping == grouping}
    small = {key: rows for key, rows in groups.items() if rows.sum() < settings.min_class_trials}
    if sum(rows.sum() for rows in small.values()) > RARE_SHARE * len(trials):
        counts = ", ".join(f"{key.label} has {rows.sum()}" for key, rows in small.items())
        raise TooFewTrials(
            f"Too few trials: each {grouping} needs {settings.min_class_trials}, and {counts}."
        )
    members = np.array([rows for key, rows in groups.items() if key not in small])
    if len(members) < 2:
        raise TooFewTrials(f"There are no two {grouping}s to compare.")
    rows = np.flatnonzero(members.any(axis=0))
    labels = members.argmax(axis=0)[rows]
    runs, sources, targets = (
        pd.factorize(trials[name])[0] + 1 for name in ("run", "source", "target")
    )
    strata = (runs * (sources.max() + 1) + sources)[rows]
    given_start = has_choice(targets, sources)  # the rare moves too were choices
    if not given_start:  # the moves go round in a cycle, so each turn holds every class once
        strata = np.arange(len(rows)) // len(members)
    return Classes(rows, labels, strata, given_start, tuple(key.label for key in small))


def require_trials(count: int, settings: AnalysisSettings) -> None:
    if count < settings.min_trials:
        raise TooFewTrials(f"Too few trials: {count}, and {settings.min_trials} are needed.")


def has_choice(labels: Ints, strata: Ints) -> bool:
    """Whether the stratum leaves the label open, in more than a few trials."""
    usual = pd.crosstab(strata, labels).max(axis=1).sum()
    return bool(len(labels) - usual > RARE_SHARE * len(labels))


def nearby(strata: Ints) -> Ints:
    """Each stratum cut into stretches of about four trials that follow each other in it.

    A subject may go to and fro between two positions for a while. If the response drifts
    meanwhile, a shuffle over the whole run takes the drift for an effect of the target.
    """
    grouped = pd.Series(strata).groupby(strata)
    sizes = grouped.transform("size").to_numpy()
    stretch = grouped.cumcount().to_numpy() * np.maximum(sizes // NEARBY_TRIALS, 1) // sizes
    return strata * len(strata) + stretch


def shuffles(strata: Ints, count: int, rng: np.random.Generator) -> Ints:
    """(1 + count, n) orders that keep each trial in its stratum. The first changes nothing."""
    grouped = np.argsort(strata, kind="stable")
    orders = np.empty((1 + count, len(strata)), dtype=np.int64)
    orders[:, grouped] = np.argsort(strata + rng.random(orders.shape), axis=1)
    orders[0] = np.arange(len(strata))
    return orders


def folds(runs: pd.Series, most: int) -> Ints:
    """Each trial's fold: whole runs if there are enough, or else blocks of consecutive trials."""
    run = pd.factorize(runs)[0]
    sizes = np.bincount(run)
    count = max(min(most, len(run) // MIN_FOLD_TRIALS), 2)
    if len(sizes) >= MIN_RUNS_AS_FOLDS and sizes.max() <= LARGEST_RUN_SHARE * len(run):
        return run * min(count, len(sizes)) // len(sizes)
    return np.arange(len(run)) * count // len(run)
