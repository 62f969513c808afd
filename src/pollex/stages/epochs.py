"""The EEG as recorded, annotated and cut at the trials."""

from pathlib import Path

import pandas as pd

from pollex.motion.results import Trials
from pollex.work import read_json


def load_trials(runs: list[str], trials_files: list[Path]) -> pd.DataFrame:
    """A subject's trials in one table, with `run` as the first column."""
    tables = [read_json(path, Trials).table for path in trials_files]
    table = pd.concat(tables, keys=runs, names=["run", None])
    return table.reset_index("run").reset_index(drop=True)
