"""Copies of a subject's results in other tools' formats, and the BIDS dataset.

MNE and ezc3d are imported by the stage that needs them, so that no other waits for them.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pollex.config.eeg import CleaningSettings
from pollex.errors import PollexError
from pollex.export.bids.dataset import Participant, write_dataset
from pollex.export.frames import DESCRIPTIONS, board_frame, positions_frame
from pollex.export.run import SIMULATED, ExportRun
from pollex.export.trc import write_trc
from pollex.geometry.result import Calibration
from pollex.motion.results import (
    Track,
    Trials,
    read_motion,
    read_positions,
)
from pollex.stages.store import load
from pollex.sync.timeline import Timeline
from pollex.tables import write_table
from pollex.work import read_json


@dataclass(frozen=True)
class RunFiles:
    """The results of one run that a path is exported from."""

    calibration: Path
    timeline: Path
    motion: Path
    positions: Path
    trials: Path


def write_paths(
    *,
    kind: Literal["c3d", "trc"],
    run_files: dict[str, RunFiles],
    frame: str,
    simulated: bool,
    export_dir: Path,
) -> None:
    """Each run's path, and beside it the table of its trials."""
    export_dir.mkdir(exist_ok=True)
    for run in _load_runs(run_files, frame, simulated):
        if kind == "c3d":
            from pollex.export.c3d import write_c3d

            write_c3d(export_dir, run)
        else:
            write_trc(export_dir / f"{run.name}.trc", run)
        write_table(run.trials, export_dir / f"{run.name}-trials.csv", decimals=5)
    notes = [SIMULATED] * simulated + [f"Coordinates are in mm. {DESCRIPTIONS[frame]}"]
    (export_dir / "README.txt").write_text("\n".join(notes) + "\n", encoding="utf-8")


def write_sets(*, epochs_files: list[Path], simulated: bool, export_dir: Path) -> None:
    """movement-epo.fif becomes movement.set, and so on. A file with no epoch gives no set."""
    import mne

    from pollex.export.eeglab import write_eeglab

    export_dir.mkdir(exist_ok=True)
    for path in epochs_files:
        epochs = mne.read_epochs(path, proj=False, preload=False, verbose="error")
        if len(epochs.events):
            name = path.name.replace("-epo.fif", ".set")
            write_eeglab(export_dir / name, epochs, simulated=simulated)


def write_bids_subject(
    *,
    label: str,
    run_files: dict[str, RunFiles],
    eeg_files: dict[str, Path],
    frame: str,
    cleaning: CleaningSettings,
    simulated: bool,
    bids_dir: Path,
) -> None:
    from pollex.eeg.read import read_eeg
    from pollex.export.bids.subject import write_subject

    recordings = (
        (read_eeg(path), [run for run in eeg_files if eeg_files[run] == path])
        for path in dict.fromkeys(eeg_files.values())
    )
    write_subject(bids_dir, label, _load_runs(run_files, frame, simulated), recordings, cleaning)


def gather_bids(
    *,
    subjects: list[str],
    participants: dict[str, Participant],
    subject_dirs: list[Path],
    bids_dir: Path,
) -> None:
    """After a failure `subjects` and `subject_dirs` hold only those who finished."""
    if not subjects:
        raise PollexError("No subject was finished, so there is no BIDS dataset.")
    write_dataset(bids_dir, {name: participants[name] for name in subjects}, subject_dirs)


def _load_runs(run_files: dict[str, RunFiles], frame: str, simulated: bool) -> list[ExportRun]:
    tracks = _tracks_in_frame(run_files, frame)
    runs = []
    for name, files in run_files.items():
        trials, timeline = read_json(files.trials, Trials), load(files.timeline, Timeline)
        words = DESCRIPTIONS[frame]
        runs.append(
            ExportRun(name, tracks[name], words, trials.table, trials.moves, timeline, simulated)
        )
    return runs


def _tracks_in_frame(run_files: dict[str, RunFiles], frame: str) -> dict[str, Track]:
    """Runs that share a calibration move as one, so a hand that drifted between them still has."""
    tracks = {name: read_motion(files.motion).track for name, files in run_files.items()}
    if frame == "calibration":
        return tracks
    positions = {
        name: read_positions(files.positions).position for name, files in run_files.items()
    }
    names = {str(name) for position in positions.values() for name in np.unique(position) if name}
    for calibration_file in dict.fromkeys(files.calibration for files in run_files.values()):
        group = [name for name, files in run_files.items() if files.calibration == calibration_file]
        if frame == "board":
            pose = board_frame(read_json(calibration_file, Calibration))
        else:
            xyz_mm = np.concatenate([tracks[run].xyz_mm for run in group])
            pose = positions_frame(xyz_mm, np.concatenate([positions[run] for run in group]), names)
        tracks |= {
            run: replace(tracks[run], xyz_mm=pose.apply(tracks[run].xyz_mm)) for run in group
        }
    return tracks
