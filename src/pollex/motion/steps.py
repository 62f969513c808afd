"""From timelines to trials in three steps: a run's moves, a subject's positions, the trials."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from pollex.classify.model import Model, read_model
from pollex.config.settings import Settings
from pollex.errors import PollexError
from pollex.geometry.triangulate import Rig, triangulate
from pollex.motion.corrections import apply_corrections, read_corrections
from pollex.motion.kinematics import find_motion, in_views
from pollex.motion.labels import read_labels
from pollex.motion.log import join_log
from pollex.motion.positions import Training, apply_model, classify_rests, learn_positions
from pollex.motion.registration import Recorded
from pollex.motion.results import XYZ, Layout, Motion, Positions, Trials
from pollex.motion.track import make_track
from pollex.motion.trials import cut_trials, tabulate
from pollex.sync.timeline import Timeline

File = str | PathLike[str]


def find_trials(
    timeline: Timeline,
    rig: Rig | None = None,
    settings: Settings | None = None,
    *,
    labels: File | None = None,
    corrections: File | None = None,
    log: File | None = None,
) -> pd.DataFrame:
    """One run's trials, with the positions learnt from that run alone.

    Parameters
    ----------
    timeline
        From `pollex.synchronise`.
    rig
        The calibrated cameras. Without them, the columns in millimetres are empty.
    settings
        The defaults if None.
    labels, corrections, log
        The run's labels.csv, corrections.csv and log.csv, if it has them.

    Returns
    -------
    A row for each flash of the task, with the columns of trials.csv.

    Examples
    --------
    >>> scans = {"cam1": pollex.track_video(["cam1.dv"])}
    >>> pollex.find_trials(pollex.synchronise(scans)).query("status == 'ok'")
    """
    settings = settings or Settings()
    motion = track_motion(triangulate(timeline.points, rig), timeline, settings)
    files = {"run": Path(labels)} if labels else {}
    training = train([Recorded("run", motion, rig.cameras[0] if rig else None)], files, settings)
    marks = Path(corrections) if corrections else None
    _, trials = segment("run", motion, timeline, training.model, training.layout, settings, marks)
    return (join_log(trials, Path(log)) if log else trials).table


def track_motion(points: pd.DataFrame, timeline: Timeline, settings: Settings) -> Motion:
    """A run's moves. `points` is what `triangulate` makes of the timeline's."""
    track = make_track(
        points["time_s"].to_numpy(),
        {name: points[[f"{name}_x_px", f"{name}_y_px"]].to_numpy() for name in timeline.cameras},
        points[XYZ].to_numpy(),
        points["reprojection_px"].to_numpy(),
        points["epipolar_px"].to_numpy(),
        max_fill_s=settings.gaps.max_fill_s,
        min_mm=settings.moves.min_mm,
    )
    return find_motion(track, timeline.pulse_s, settings.gaps, settings.moves, settings.trials)


def train(runs: Sequence[Recorded], labels: Mapping[str, Path], settings: Settings) -> Training:
    """A subject's positions. `labels` has the labels.csv of each run that has one, by its name."""
    if model_file := settings.classifier.model:
        return apply_model(runs, read_model(model_file), str(model_file))
    rows = {}
    for run, path in labels.items():
        try:
            rows[run] = read_labels(path, run)
        except PollexError as error:
            raise PollexError(f"{run}/{str(error).removeprefix(f'{run}/')}") from None
    return learn_positions(runs, rows, settings.positions, settings.classifier)


def segment(
    run: str,
    motion: Motion,
    timeline: Timeline,
    model: Model,
    layout: Layout,
    settings: Settings,
    corrections: Path | None = None,
    subject: str = "",
) -> tuple[Positions, Trials]:
    """The position in each field of a run, and its trials.

    Parameters
    ----------
    run, motion, timeline
        The run's name in `layout`, its moves and its flashes.
    model, layout
        From `train`.
    settings
        Of which `trials` is read.
    corrections
        The run's corrections.csv.
    subject
        If it is given, corrections that were made for another recording are refused.
    """
    alignment, rules = layout.alignments[run], settings.trials
    motion = in_views(motion, alignment.views)
    positions = classify_rests(motion, alignment, model)
    trials = cut_trials(motion, positions.rests, timeline, rules)
    if corrections:
        rows = read_corrections(corrections, subject and f"{subject}/{run}")
        trials = apply_corrections(trials, rows, layout.names)
    return positions, tabulate(trials, motion, positions.rests, timeline, layout.names, rules)
