"""All settings, as one model. It gives the types, the checks, config.yaml and the manual."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from pollex.config.calibration import CalibrationSettings
from pollex.config.classifier import ClassifierSettings
from pollex.config.eeg import AnalysisSettings, CleaningSettings, EpochSettings, RejectionSettings
from pollex.config.export import ExportSettings
from pollex.config.files import FileSettings
from pollex.config.motion import GapSettings, MoveSettings, TrialSettings
from pollex.config.section import Section
from pollex.config.sync import EegSettings, SyncSettings
from pollex.config.tracking import TrackingSettings
from pollex.config.video import VideoSettings

MAX_POSITIONS = 7
DATASET_KEYS = ("data_dir", "results_dir", "subjects", "overrides")
# These act on all of a subject's trials together, so no session or run can have its own.
SUBJECT_KEYS = ("positions", "classifier", "epochs", "rejection", "analysis", "export")


class Settings(Section):
    """The whole config, or that of one subject, session or run after its overrides."""

    data_dir: Path = Path("data")
    """One folder for each subject. Left at this default and empty, a demo is simulated."""
    results_dir: Path = Path("results")
    """Where everything is written."""
    subjects: tuple[str, ...] = ()
    """The subjects to process; empty for every one that is found."""
    positions: tuple[str, ...] = Field(
        default=("A", "B", "C"), min_length=2, max_length=MAX_POSITIONS
    )
    """Names for use without labels.csv, left to right in camera 1; sets the number of classes."""
    hand: Literal["right", "left"] | None = None
    """The hand that moves, right or left; null: as participants.tsv says, or analysed as right."""
    skip: bool = False
    """Leave out a subject, a session or a run; for use under overrides."""
    files: FileSettings = FileSettings()
    video: VideoSettings = VideoSettings()
    tracking: TrackingSettings = TrackingSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    sync: SyncSettings = SyncSettings()
    eeg: EegSettings = EegSettings()
    gaps: GapSettings = GapSettings()
    moves: MoveSettings = MoveSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    trials: TrialSettings = TrialSettings()
    epochs: EpochSettings = EpochSettings()
    cleaning: CleaningSettings = CleaningSettings()
    rejection: RejectionSettings = RejectionSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    export: ExportSettings = ExportSettings()
    user: dict[str, Any] = Field(default_factory=dict)
    """Keys of your own, for rules that you add. Pollex only passes them on."""
    overrides: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Any of the above for a subject, session or run, as in {sub-02/run-3: {skip: true}}."""

    @field_validator("subjects", "positions")
    @classmethod
    def _named_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.strip() for name in names)
        if not all(names) or len({name.casefold() for name in names}) < len(names):
            raise ValueError("each name must be given once, and none may be empty")
        return names
