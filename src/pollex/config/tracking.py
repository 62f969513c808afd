"""Settings for finding the marker and the lamp."""

from pollex.config.section import Section


class TrackingSettings(Section):
    """Finding the marker and the lamp."""
