"""Settings for epochs, cleaning and analysis of the EEG."""

from pollex.config.section import Section


class EpochSettings(Section):
    """The stretch of EEG that is cut around each onset and each pulse."""

    tmin_s: float = -2.5
    """Start, relative to the event."""
    tmax_s: float = 2.5
    """End, relative to the event."""


class CleaningSettings(Section):
    """Cleaning the continuous EEG."""


class RejectionSettings(Section):
    """Rejecting bad epochs."""


class AnalysisSettings(Section):
    """Statistics and decoding."""
