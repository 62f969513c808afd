"""What a subject's folder holds, once every file has its role."""

from dataclasses import dataclass
from pathlib import Path

from pollex.config.settings import Settings
from pollex.findings import Finding

SIMULATED_NOTE = "simulated.txt"


@dataclass(frozen=True)
class Run:
    """One recording by the cameras, and the files that go with it."""

    name: str  # its folder under the subject's results: "run-1" or "ses-1/run-1"
    session: str  # "ses-1", or empty
    settings: Settings  # with the overrides of its subject, its session and itself
    videos: dict[str, list[Path]]  # each camera's parts; the first camera gives the clock
    tracks: dict[str, Path]  # by camera, a table from DeepLabCut or SLEAP in place of the marker
    eeg_files: list[Path]  # those of the nearest folder that has any
    eeg_sidecars: list[Path]
    labels: Path | None
    corrections: Path | None
    log: Path | None
    calibration_owner: str | None  # a key of `Subject.calibrations`; None: no millimetres
    problems: list[str]  # anything here keeps this run, and no other, from being processed

    @property
    def files(self) -> list[Path]:
        """All but the calibration's."""
        videos = [part for parts in self.videos.values() for part in parts]
        tables = filter(None, (self.labels, self.corrections, self.log, *self.tracks.values()))
        return [*videos, *self.eeg_files, *self.eeg_sidecars, *tables]


@dataclass(frozen=True)
class CalibrationFiles:
    """What one calibration is made from."""

    files: list[Path]
    cameras: dict[str, str]  # each camera of the runs that use it, and the pattern of its files
    settings: Settings


@dataclass(frozen=True)
class Subject:
    """A participant's runs. Those that the config skips are absent."""

    name: str
    settings: Settings
    runs: dict[str, Run]
    sessions: dict[str, Settings]  # by `Run.session`
    calibrations: dict[str, CalibrationFiles]  # by owner: "sub-01", "sub-01/ses-1", "sub-01/run-2"
    participant: dict[str, str]  # its row of participants.tsv; an unknown value is empty
    simulated: bool
    problems: list[str]  # anything here keeps this subject, and no other, from being processed
    findings: list[Finding]  # for the reader of its report to settle
    unused: list[Path]  # files with no role, from the subject's folder

    @property
    def files(self) -> list[Path]:
        """All, with a role or without."""
        used = [file for run in self.runs.values() for file in run.files]
        used += [file for calibration in self.calibrations.values() for file in calibration.files]
        return [*used, *self.unused]
