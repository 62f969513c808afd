"""Label a run's fields, and cut it into trials."""

import logging
from pathlib import Path

import pandas as pd

from pollex.classify.model import read_model
from pollex.config.motion import TrialSettings
from pollex.motion.corrections import apply_corrections, read_corrections
from pollex.motion.kinematics import in_views
from pollex.motion.positions import classify_rests, positions_table
from pollex.motion.results import Layout, Motion, Positions, Trials
from pollex.motion.trials import COLUMNS, cut_trials, tabulate
from pollex.stages.store import load, save
from pollex.sync.timeline import Timeline
from pollex.tables import write_table

log = logging.getLogger(__name__)

DECIMALS = 5


def classify(
    *,
    run: str,
    motion_file: Path,
    model_file: Path,
    layout_file: Path,
    positions_file: Path,
    table_file: Path,
) -> None:
    motion = load(motion_file, Motion)
    alignment = load(layout_file, Layout).alignments[run]
    positions = classify_rests(motion, alignment, read_model(model_file))
    save(positions_file, positions)
    write_table(positions_table(motion.track, positions), table_file, DECIMALS)


def segment(
    *,
    subject: str,
    run: str,
    motion_file: Path,
    positions_file: Path,
    timeline_file: Path,
    layout_file: Path,
    corrections_file: Path | None,
    trials: TrialSettings,
    trials_file: Path,
    table_file: Path,
) -> None:
    motion, timeline = load(motion_file, Motion), load(timeline_file, Timeline)
    rests, layout = load(positions_file, Positions).rests, load(layout_file, Layout)
    motion = in_views(motion, layout.alignments[run].views)
    found = cut_trials(motion, rests, timeline, trials)
    if corrections_file:
        corrections = read_corrections(corrections_file, f"{subject}/{run}")
        found = apply_corrections(found, corrections, layout.names)
    result = tabulate(found, motion, rests, timeline, layout.names, trials)
    log.info("Trials: %s", result.table["status"].value_counts().to_dict())
    save(trials_file, result)
    write_table(result.table, table_file, DECIMALS)


def gather(*, trials_files: list[Path], table_file: Path) -> None:
    """All subjects' trials in one table. A file's place names its subject and run."""
    tables = {path.parts[-4:-2]: load(path, Trials).table for path in trials_files}
    rows = [table.assign(subject=place[0], run=place[1]) for place, table in tables.items()]
    whole = pd.concat(rows) if rows else pd.DataFrame(columns=list(COLUMNS))
    write_table(whole.reindex(columns=["subject", "run", *COLUMNS]), table_file, DECIMALS)
