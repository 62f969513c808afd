"""The drift of the hand, from how far each rest lies off its position."""

import numpy as np

from pollex.arrays import Bools, Floats, Ints

DRIFT_RESTS = 9  # in the running median
MIN_RESTS = 3  # at a run's start or end, to tell their drift from one rest's scatter
MIN_INNER_RESTS = 5  # between two jolts: fewer may be rests at some other place
MIN_JOLT_MM = 6.0
JOLT_OVER_USUAL = 3.0  # times the median change from one rest to the next


def steady_stretches(offsets_mm: Floats, run: Ints) -> list[Ints]:
    """The rests between jolts of the hand, within one run, if they can show their own drift."""
    changes_mm = np.linalg.norm(np.diff(offsets_mm, axis=0), axis=1)
    jolt = changes_mm > max(JOLT_OVER_USUAL * np.median(changes_mm), MIN_JOLT_MM)
    new_run = np.r_[True, np.diff(run) != 0, True]
    stretches = np.split(np.arange(len(run)), np.flatnonzero(jolt | new_run[1:-1]) + 1)
    return [
        rows
        for rows in stretches
        if len(rows) >= (MIN_RESTS if new_run[[rows[0], rows[-1] + 1]].any() else MIN_INNER_RESTS)
    ]


def running_drift(offsets_mm: Floats, usable: Bools, stretches: list[Ints]) -> Floats:
    """(m, 3) a running median within each stretch. Other rests borrow from their neighbours."""
    peers = [np.flatnonzero(usable)] * len(usable)
    for rows in stretches:
        if usable[rows].sum() >= MIN_RESTS:
            peers[rows[0] : rows[-1] + 1] = [rows[usable[rows]]] * len(rows)
    nearest = (own[np.argsort(abs(own - row), kind="stable")] for row, own in enumerate(peers))
    return np.array([np.median(offsets_mm[rows[:DRIFT_RESTS]], axis=0) for rows in nearest])


def either_side(
    rests_mm: Floats, drift_mm: Floats, run: Ints, centres_mm: Floats, near_mm: float
) -> Bools:
    """(m,) rests next to a jolt that fit a position whether they came before it or after."""
    doubtful = np.zeros(len(run), bool)
    jolt = np.linalg.norm(np.diff(drift_mm, axis=0), axis=1) > MIN_JOLT_MM
    for before in np.flatnonzero(jolt & (np.diff(run) == 0)):
        own = np.flatnonzero(run == run[before])
        for rows, across in ((own[own <= before][::-1], before + 1), (own[own > before], before)):
            off_mm = np.linalg.norm(
                (rests_mm[rows] - drift_mm[across])[:, None] - centres_mm, axis=2
            )
            doubtful[rows[np.logical_and.accumulate(off_mm.min(axis=1) < near_mm)]] = True
    return doubtful
