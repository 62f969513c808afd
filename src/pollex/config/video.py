"""Settings for reading video."""

from pollex.config.section import Section


class VideoSettings(Section):
    """Reading the videos."""
