"""Settings for the names of a lab's files."""

from typing import Annotated

from pydantic import Field

from pollex.config.section import CameraName, CameraSection

Pattern = Annotated[str, Field(min_length=1)]


class FileSettings(CameraSection):
    """Names of the input files, with or without the suffix. * is any text; case is ignored."""

    __pydantic_extra__: dict[CameraName, Pattern] = Field(init=False)

    cam1: Pattern = "cam1"
    """Camera 1's video, whose clock all results use; numbered parts (cam1-001) match too."""
    cam2: Pattern = "cam2"
    """Camera 2's video, and likewise cam3 and so on; none leaves a camera out."""
    eeg: Pattern = "eeg*"
    """The EEG recording, in the run's folder or, for several runs, in a folder above it."""
    labels: Pattern = "labels"
    """The table of labelled rests."""
    corrections: Pattern = "corrections"
    """The table of corrected trials."""
    log: Pattern = "log"
    """The stimulus program's table, with a row for each trial."""
    calibration: Pattern = "calibration"
    """The calibration file, or the folder with the board's pictures or videos."""

    def camera(self, name: str) -> str:
        """The pattern of the videos of cam1, cam2, cam3, ..."""
        return getattr(self, name, name)
