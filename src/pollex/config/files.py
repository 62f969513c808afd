"""Settings for the names of a lab's files."""

from pydantic import Field

from pollex.config.section import Section


class FileSettings(Section):
    """Names of the input files, with or without the suffix. * is any text; case is ignored."""

    cam1: str = Field(default="cam1", min_length=1)
    """Camera 1's video, whose clock all results use; numbered parts (cam1-001) match too."""
    cam2: str = Field(default="cam2", min_length=1)
    """Camera 2's video."""
    eeg: str = Field(default="eeg*", min_length=1)
    """The EEG recording, in the run's folder or, for all runs, in the subject's."""
    labels: str = Field(default="labels", min_length=1)
    """The table of labelled rests."""
    corrections: str = Field(default="corrections", min_length=1)
    """The table of corrected trials."""
    calibration: str = Field(default="calibration", min_length=1)
    """The calibration file, or the folder with the board's pictures or videos."""
