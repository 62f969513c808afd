"""Settings for the stereo calibration."""

from pydantic import PositiveFloat

from pollex.config.section import Section


class BoardSettings(Section):
    """The calibration board. It has no default size: a guess would be a wrong scale."""

    corners: tuple[int, int] | None = None
    """Inner corners, across and down."""
    square_mm: PositiveFloat | None = None
    """Side of one square."""


class CalibrationSettings(Section):
    """Calibrating the cameras, or importing a calibration."""

    board: BoardSettings = BoardSettings()
