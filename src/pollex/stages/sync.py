"""Find the EEG's triggers, and put the three recorders on one clock."""

import logging
from pathlib import Path

from pollex.config.sync import EegSettings, SyncSettings
from pollex.errors import PollexError
from pollex.pulses.triggers import Triggers, find_trains
from pollex.stages.store import load, save
from pollex.work import read_json

log = logging.getLogger(__name__)


def find_triggers(*, eeg_file: Path, triggers_file: Path) -> None:
    """Every train of events in an EEG file. No setting enters, so none reads the file again."""
    from pollex.eeg.read import last_sample_s, pauses_s, read_eeg  # MNE is slow to import

    raw = read_eeg(eeg_file, whole_stim=False)
    trains = find_trains(raw)
    log.info("%s holds %d trains of events", eeg_file.name, len(trains))
    save(triggers_file, Triggers(eeg_file.name, last_sample_s(raw), pauses_s(raw), trains))


def synchronise(
    *,
    scan_files: list[Path],
    calibration_file: Path,
    triggers_files: list[Path],
    sync: SyncSettings,
    eeg: EegSettings,
    run: str,
    timeline_file: Path,
) -> None:
    """One run's timeline. `triggers_files` is empty for a run without EEG."""
    # These load pandas and OpenCV, which `find_triggers` can do without.
    from pollex.geometry.checks import MisfitError
    from pollex.geometry.result import Calibration
    from pollex.sync.run import build_timeline
    from pollex.tracking.scan import Scan

    first, second = (load(path, Scan) for path in scan_files)
    triggers = load(triggers_files[0], Triggers) if triggers_files else None
    calibration = read_json(calibration_file, Calibration)
    try:
        timeline = build_timeline((first, second), calibration.rig, triggers, sync, eeg, run)
    except MisfitError as error:
        raise PollexError(str(error).replace("files given", calibration.source)) from error
    log.info("Clocks:\n%s", timeline.clocks.to_string(index=False))
    for finding in timeline.findings:
        log.info("%s", finding.message)
    save(timeline_file, timeline)
