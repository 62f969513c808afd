"""Settings for the three clocks."""

from pollex.config.section import Section


class SyncSettings(Section):
    """Synchronising the cameras."""


class EegSettings(Section):
    """The EEG's trigger and clock."""
