"""Where the thumb lay in each rest, and the class of each."""

import numpy as np
import pandas as pd

from pollex.arrays import Floats, Ints
from pollex.classify.model import Model
from pollex.motion.results import Alignment, Motion, Positions

EDGE_S = 1.0  # of a rest, that tell where a move ended or began


def rest_fields(motion: Motion) -> list[Ints]:
    """The measured fields of each rest; a rest that nobody saw has none."""
    fields = np.flatnonzero(motion.track.measured & (motion.rest >= 0))
    firsts = np.searchsorted(motion.rest[fields], np.arange(len(motion.moves)) + 1)
    return np.split(fields, firsts)


def centres(xyz_mm: Floats, rests: list[Ints]) -> Floats:
    """(rests, 3) the median of each; NaN for one with no fields."""
    unseen = np.full(3, np.nan)
    return np.array([np.median(xyz_mm[rows], axis=0) if len(rows) else unseen for rows in rests])


def classify_rests(motion: Motion, alignment: Alignment, model: Model) -> Positions:
    """Let the trained classifier label every resting field, and both ends of every rest."""
    aligned_mm, rests = alignment.apply(motion), rest_fields(motion)
    time_s = motion.track.time_s
    edge = round(EDGE_S / motion.track.period_s)
    sure = (motion.rest >= 0) & ~np.isin(motion.rest, alignment.doubtful)
    resting_mm = np.where(sure[:, None], aligned_mm, np.nan)
    whole_mm = centres(resting_mm, rests)
    table = pd.DataFrame(
        {
            "start_s": [time_s[0], *(move.offset_s for move in motion.moves)],
            "end_s": [*(move.onset_s for move in motion.moves), time_s[-1]],
            "position": model.label(whole_mm),
            "confidence": model.confidence(whole_mm),
            **dict(zip(("x_mm", "y_mm", "z_mm"), whole_mm.T, strict=True)),
        }
    )
    for name, part in (("arrival", slice(edge)), ("departure", slice(-edge, None))):
        part_mm = centres(resting_mm, [rows[part] for rows in rests])
        table[name] = model.label(part_mm)
        table[f"{name}_confidence"] = model.confidence(part_mm)
    return Positions(model.label(resting_mm), aligned_mm, table)
